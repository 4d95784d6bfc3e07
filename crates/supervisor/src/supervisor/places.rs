//! Makes what the container mounts, and the mount points, which an engine would make as root.

use std::io;
use std::path::Path;

use cofferdam_diagnostic::log::OrLog;
use cofferdam_spec::{HOME, Mount, Role};
use cofferdam_store::{Confined, files};

use crate::bridge::{self, Relay};
use crate::plan::Plan;

/// The home is another mount than the workspace, so pnpm would put its store in the workspace.
const STORE_SETTINGS: [(&str, &str); 2] = [
    (
        ".config/pnpm/rc",
        "store-dir=/home/agent/.local/share/pnpm/store\n",
    ),
    (
        ".config/pnpm/config.yaml",
        "storeDir: /home/agent/.local/share/pnpm/store\n",
    ),
];

pub(super) fn make(plan: &Plan) -> io::Result<Relay> {
    let folder = plan.folder();
    fs_err::create_dir_all(folder.home())?;
    for mount in &plan.spec.mounts {
        if let (Role::Cache | Role::Private, Some(source)) = (mount.role, mount.writable_source()) {
            fs_err::create_dir_all(source)?;
        }
        match (
            mount.target.strip_prefix(HOME),
            mount.target.strip_prefix(&plan.workspace),
        ) {
            (Ok(place), _) if mount.role == Role::Cache => {
                drop(files::force_folder(&folder.home(), place)?)
            }
            (Ok(place), _) => make_point(&folder.home(), place, mount),
            (_, Ok(place)) => make_point(&plan.workspace, place, mount),
            _ => {}
        }
    }
    for service in &plan.services.all {
        let [log, _] = folder.service_logs(&service.side.name);
        fs_err::create_dir_all(log.with_file_name(""))?;
        make_for_service(&plan.workspace, &service.mounts)?;
    }
    let home = Confined::open(&folder.home())?;
    for (path, text) in STORE_SETTINGS
        .iter()
        .filter(|(path, _)| home.stat(path).is_err())
    {
        home.put(path, text.as_bytes(), 0o644)
            .or_log("give pnpm a store");
    }
    bridge::write_stubs(&folder, &plan.bridges.host_commands)?;
    Relay::open(&folder, &plan.bridges.relays)
}

/// The parts of the workspace that it binds, and the points of what is mounted in those.
fn make_for_service(workspace: &Path, mounts: &[Mount]) -> io::Result<()> {
    let views = mounts.iter().filter(|it| it.role == Role::View);
    let views = Vec::from_iter(
        views.filter_map(|it| Some((it.bind()?.0.strip_prefix(workspace).ok()?, &it.target))),
    );
    for (part, _) in views
        .iter()
        .filter(|(part, _)| !workspace.join(part).exists())
    {
        Confined::open(workspace)?.make_folder(part)?;
    }
    for mount in mounts {
        let around = views
            .iter()
            .filter(|(_, top)| mount.target.starts_with(top) && mount.target != **top);
        if let Some((part, top)) = around.max_by_key(|(_, top)| top.as_os_str().len()) {
            let below = mount.target.strip_prefix(top).unwrap_or(top);
            make_point(workspace, &part.join(below), mount);
        }
    }
    Ok(())
}

/// If a link is in the way, the engine makes the point where that leads inside.
fn make_point(top: &Path, place: &Path, mount: &Mount) {
    let make = || {
        let top = Confined::open(top)?;
        match mount.bind() {
            _ if top.stat(place).is_ok() => Ok(()),
            Some((source, _)) if source.exists() && !source.is_dir() => {
                top.put(place, b"", 0o644).map(drop)
            }
            _ => top.make_folder(place).map(drop),
        }
    };
    make().or_log("make a mount point");
}

pub(super) fn give_login(folder: &Path, file: &Path, stand_in: &[u8]) -> io::Result<()> {
    files::remove(folder)?;
    fs_err::create_dir(folder)?;
    Confined::open(folder)?.put(file, stand_in, 0o600).map(drop)
}
