//! Host programs that the sandbox may run, each only with arguments that begin as the user said.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::Duration;

use cofferdam_store::child::{Child, ChildError};
use cofferdam_store::files;
use cofferdam_wire::{Answer, GUEST_PATH};
use serde::{Deserialize, Serialize};

use crate::off_loop::off_loop;
use crate::state::SandboxFolder;

const DEADLINE: Duration = Duration::from_secs(60);
const OUTPUT_LIMIT: usize = 1 << 20;
/// As a shell says that it cannot run something.
pub(crate) const REFUSED: u8 = 126;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostCommand {
    /// Where the stub is: as the user spelt it, and in its folder's real path.
    pub paths: [PathBuf; 2],
    /// The real path, fixed before the sandbox starts.
    pub program: PathBuf,
    /// A call's arguments must begin with one of these. Each word comes with its real path, if it
    /// is a path.
    pub prefixes: Vec<Vec<(String, Option<PathBuf>)>>,
}

pub(super) fn stub(folder: &SandboxFolder, number: usize) -> PathBuf {
    folder.path().join(format!("stub-{number}"))
}

pub(crate) fn write_stubs(folder: &SandboxFolder, commands: &[HostCommand]) -> io::Result<()> {
    for number in 0..commands.len() {
        let script = format!("#!/bin/sh\nexec {GUEST_PATH} host-command {number} \"$@\"\n");
        files::replace(&stub(folder, number), script.as_bytes(), 0o755)?;
    }
    Ok(())
}

pub(crate) fn refusal(why: &str) -> Answer {
    Answer {
        status: REFUSED,
        stdout: Vec::new(),
        stderr: format!("cofferdam: {why}\n").into(),
    }
}

impl HostCommand {
    /// The arguments to run it with, if the call is allowed. Those of the prefix are in the user's
    /// own spelling.
    pub(crate) fn admit(&self, args: &[String]) -> Option<Vec<String>> {
        let is_same = |((word, real), arg): (&(String, Option<PathBuf>), &String)| match real {
            Some(real) => [Path::new(word), real].contains(&Path::new(arg)),
            None => word == arg,
        };
        self.prefixes.iter().find_map(|prefix| {
            let rest = args.get(prefix.len()..)?;
            let words = prefix.iter().map(|(word, _)| word).chain(rest);
            (prefix.iter().zip(args).all(is_same)).then(|| words.cloned().collect())
        })
    }

    pub(crate) async fn run(&self, args: &[String]) -> Answer {
        match self.execute(args).await {
            Ok(Output {
                status,
                stdout,
                stderr,
            }) => {
                let code = status.code().or(status.signal().map(|signal| 128 + signal));
                Answer {
                    status: code
                        .and_then(|code| code.try_into().ok())
                        .unwrap_or(u8::MAX),
                    stdout,
                    stderr,
                }
            }
            Err(error) => refusal(&format!(
                "cannot run {} on the host: {error}",
                self.program.display()
            )),
        }
    }

    /// Dropping the future kills the program.
    async fn execute(&self, args: &[String]) -> Result<Output, ChildError> {
        let mut command = Command::new(&self.program);
        // Not in the worktree, whose files the sandbox controls.
        command.args(args).current_dir("/");
        let (cancel, _wanted) = io::pipe()?;
        let shown = format!("{} for the sandbox", self.program.display());
        let child = Child::new(command, DEADLINE)
            .limit(OUTPUT_LIMIT)
            .cancel_on(cancel)
            .shown_as(shown);
        off_loop(|| child.run()).await
    }
}
