//! Host programs that the sandbox may run, each only with arguments that begin as the user said.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use cofferdam_runtime::Mount;
use cofferdam_wire::{Answer, GUEST_PATH};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::state::SandboxFolder;

const DEADLINE: Duration = Duration::from_secs(60);
const OUTPUT_LIMIT: u64 = 1 << 20;
/// As a shell says that it cannot run something.
const REFUSED: u8 = 126;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct HostCommand {
    /// Where the stub is, as the user spelt it.
    pub(crate) path: PathBuf,
    /// The real path, fixed before the sandbox starts.
    pub(crate) program: PathBuf,
    /// A call's arguments must begin with one of these.
    pub(crate) prefixes: Vec<Vec<String>>,
}

fn stub(folder: &SandboxFolder, number: usize) -> PathBuf {
    folder.path().join(format!("stub-{number}"))
}

pub(crate) fn mounts(folder: &SandboxFolder, commands: &[HostCommand]) -> Vec<Mount> {
    let bind = |(number, command): (usize, &HostCommand)| Mount::Bind {
        source: stub(folder, number),
        target: command.path.clone(),
        read_only: true,
    };
    commands.iter().enumerate().map(bind).collect()
}

pub(crate) fn write_stubs(folder: &SandboxFolder, commands: &[HostCommand]) -> io::Result<()> {
    (0..commands.len()).try_for_each(|number| {
        let path = stub(folder, number);
        fs_err::write(&path, format!("#!/bin/sh\nexec {GUEST_PATH} host-command {number} \"$@\"\n"))?;
        fs_err::set_permissions(path, Permissions::from_mode(0o755))
    })
}

pub(crate) fn refusal(why: &str) -> Answer {
    Answer { status: REFUSED, stdout: Vec::new(), stderr: format!("cofferdam: {why}\n").into() }
}

impl HostCommand {
    pub(crate) fn allows(&self, args: &[String]) -> bool {
        self.prefixes.iter().any(|prefix| args.starts_with(prefix))
    }

    pub(crate) async fn run(&self, args: &[String]) -> Answer {
        match tokio::time::timeout(DEADLINE, execute(&self.program, args)).await {
            Ok(Ok(answer)) => answer,
            Ok(Err(error)) => refusal(&format!("cannot run {} on the host: {error}", self.path.display())),
            Err(_) => {
                refusal(&format!("{} took over {} s on the host", self.path.display(), DEADLINE.as_secs()))
            }
        }
    }
}

async fn execute(program: &Path, args: &[String]) -> io::Result<Answer> {
    let mut command = tokio::process::Command::new(program);
    // Not in the worktree, whose files the sandbox controls.
    command.args(args).current_dir("/").stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.kill_on_drop(true).spawn()?;
    let (stdout, stderr) = tokio::try_join!(collect(child.stdout.take()), collect(child.stderr.take()))?;
    let ended = child.wait().await?;
    let status =
        ended.code().or(ended.signal().map(|signal| 128 + signal)).and_then(|code| code.try_into().ok());
    Ok(Answer { status: status.unwrap_or(u8::MAX), stdout, stderr })
}

async fn collect(pipe: Option<impl AsyncRead + Unpin>) -> io::Result<Vec<u8>> {
    let (mut limited, mut bytes) = (pipe.ok_or(io::ErrorKind::NotConnected)?.take(OUTPUT_LIMIT), Vec::new());
    limited.read_to_end(&mut bytes).await?;
    if limited.limit() == 0 { Err(io::Error::other("it printed over 1 MiB")) } else { Ok(bytes) }
}
