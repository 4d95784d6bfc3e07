//! `userEnvProbe`: the variables that the user's shell sets in its start-up files, for later
//! commands.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use cofferdam_wire::Environment;
use rustix::process::{Pid, Signal, kill_process};

use crate::places::Places;

const DEADLINE: Duration = Duration::from_secs(10);
/// These describe the probing shell itself.
const TRANSIENT: [&str; 6] = ["_", "PWD", "OLDPWD", "SHLVL", "PS1", "HOME"];

/// Runs the shell with `flags`. The variables in `kept` stay as they are, but for additions to
/// PATH.
pub(crate) fn run(flags: &str, kept: &[String]) -> io::Result<()> {
    let file = Places::of_our_guest().shell_variables;
    let dump = file.with_extension(std::process::id().to_string());
    File::create(&dump)?;
    let asked = ask_shell(flags, &dump);
    let after = read(&dump);
    fs_err::remove_file(&dump)?;
    asked?;
    // Only what the shell changed, so the variables that a run was given are not left in the file.
    let mut result = read(&file);
    for (name, value) in after {
        let before = std::env::var_os(&name);
        if name == "PATH" {
            result.insert(name, merge_paths(&value, &before.unwrap_or_default()));
        } else if before.as_ref() != Some(&value)
            && !TRANSIENT.contains(&name.as_str())
            && !kept.contains(&name)
        {
            result.insert(name, value);
        }
    }
    let pairs = result
        .iter()
        .flat_map(|(name, value)| [name.as_bytes(), b"=", value.as_bytes(), b"\0"]);
    crate::files::overwrite(&file, &pairs.collect::<Vec<_>>().concat(), 0)
}

fn ask_shell(flags: &str, dump: &Path) -> io::Result<()> {
    let mut command = Command::new(std::env::var_os("SHELL").unwrap_or_else(|| "/bin/sh".into()));
    let quoted = dump.to_string_lossy().replace('\'', r"'\''");
    command.args([flags, &format!("exec cat /proc/self/environ >>'{quoted}'")]);
    let mut shell = command
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;
    let pid = Pid::from_child(&shell);
    let (done, ended) = std::sync::mpsc::channel();
    std::thread::spawn(move || done.send(shell.wait()));
    match ended.recv_timeout(DEADLINE) {
        Ok(status) => status.map(drop),
        Err(_) => {
            kill_process(pid, Signal::KILL)?;
            Err(io::Error::other(
                "the shell's start-up files did not finish in 10 s",
            ))
        }
    }
}

/// A file that is missing holds no variables.
pub(crate) fn read(path: &Path) -> Environment {
    let bytes = std::fs::read(path).unwrap_or_default();
    let pair = |pair: &[u8]| {
        let (name, value) = pair.split_at(pair.iter().position(|&byte| byte == b'=')?);
        Some((
            String::from_utf8(name.to_vec()).ok()?,
            OsString::from_vec(value[1..].to_vec()),
        ))
    };
    bytes.split(|&byte| byte == 0).filter_map(pair).collect()
}

/// Debian's login shell starts PATH afresh, which would lose the Features' folders. So only its
/// additions count.
fn merge_paths(probed: &OsStr, before: &OsStr) -> OsString {
    let before: Vec<_> = std::env::split_paths(before).collect();
    let added = std::env::split_paths(probed).filter(|folder| !before.contains(folder));
    std::env::join_paths(added.chain(before.iter().cloned())).unwrap_or_else(|_| probed.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_shell_adds_to_the_path_and_takes_nothing_away() {
        assert_eq!(
            merge_paths("/own:/usr/bin".as_ref(), "/feature:/usr/bin".as_ref()),
            "/own:/feature:/usr/bin"
        );
    }
}
