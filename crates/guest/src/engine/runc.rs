//! Stands in for runc, so that inner containers and the steps of builds trust the broker.
//!
//! It adds variables, and files under /dev, of which nothing reaches an image.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use cofferdam_wire::{Environment, GUEST_PATH};
use serde_json::{Value, json};

use crate::network::{ADDING, BUNDLE, EXTRA, REPLACING};

pub(crate) const ROLE: &str = "runc";
const FOLDER: &str = "/.cofferdam/engine";
const INSIDE: &str = "/dev/.cofferdam";

pub(super) fn install(env: &mut Environment) -> io::Result<()> {
    let path = env.get("PATH").cloned().unwrap_or_default();
    let mut all = std::env::split_paths(&path).map(|it| it.join("runc"));
    // Without it, the engine says what it lacks.
    let Some(real) = all.find(|it| it.is_file()) else {
        return Ok(());
    };
    let (own, trusted) = (Path::new(FOLDER), Path::new(FOLDER).join("trusted"));
    fs_err::create_dir_all(&trusted)?;
    fs_err::copy(BUNDLE, trusted.join("bundle.pem"))?;
    fs_err::copy(EXTRA, trusted.join("extra.pem"))?;
    let apt = format!("Acquire::https::CAInfo \"{INSIDE}/bundle.pem\";\n");
    fs_err::write(trusted.join("apt.conf"), apt)?;
    // It is there already in a container that has run before.
    let _ = std::os::unix::fs::symlink(real, own.join("real"));
    let script = format!("#!/bin/sh\nexec {GUEST_PATH} {ROLE} \"$@\"\n");
    fs_err::write(own.join("runc"), script)?;
    fs_err::set_permissions(own.join("runc"), Permissions::from_mode(0o755))?;
    env.insert("PATH".into(), format!("{FOLDER}:{}", path.display()).into());
    Ok(())
}

/// It returns only if it fails.
pub(crate) fn run(args: &[String]) -> io::Result<()> {
    let value = |flag: &str| {
        args.windows(2)
            .find(|it| it[0] == flag)
            .map(|it| PathBuf::from(&it[1]))
    };
    if let Some(bundle) = value("--bundle") {
        edit(&bundle.join("config.json"), |config| {
            add_variables(config.get_mut("process")?)?;
            let mounts = config.get_mut("mounts")?.as_array_mut()?;
            mounts.iter_mut().for_each(freeze_sysfs);
            mounts.push(json!({
                "destination": INSIDE,
                "type": "bind",
                "source": Path::new(FOLDER).join("trusted"),
                "options": ["rbind", "ro"],
            }));
            Some(())
        })?;
    } else if let Some(process) = value("--process") {
        edit(&process, add_variables)?;
    }
    Err(
        Command::new(fs_err::read_link(Path::new(FOLDER).join("real"))?)
            .args(args)
            .exec(),
    )
}

fn edit(file: &Path, change: impl FnOnce(&mut Value) -> Option<()>) -> io::Result<()> {
    let mut value = serde_json::from_slice(&fs_err::read(file)?)?;
    change(&mut value);
    fs_err::write(file, value.to_string())
}

/// A privileged container asks for a writable one, which the kernel refuses beside our read-only one.
fn freeze_sysfs(mount: &mut Value) {
    if mount["type"] == "sysfs" {
        mount["options"] = json!(["nosuid", "noexec", "nodev", "ro"]);
    }
}

/// Those that the container has already stay as they are.
fn add_variables(process: &mut Value) -> Option<()> {
    let env = process.get_mut("env")?.as_array_mut()?;
    let files = [
        (&REPLACING[..], "bundle.pem"),
        (&ADDING, "extra.pem"),
        (&["APT_CONFIG"], "apt.conf"),
    ];
    for (names, file) in files {
        for name in names {
            let mut set = env.iter().filter_map(|it| it.as_str()?.split('=').next());
            if set.all(|it| it != *name) {
                env.push(format!("{name}={INSIDE}/{file}").into());
            }
        }
    }
    Some(())
}
