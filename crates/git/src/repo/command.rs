//! Runs the host's git, with nothing switched on that would run other programs or touch other
//! repositories.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Output};
use std::time::Duration;

use cofferdam_store::child::{Child, ChildError};

use crate::disk::spelling;
use crate::error::{GitError, Result};

/// How much of what git says goes into an error.
const STDERR_LIMIT: usize = 4 << 10;

/// For a command whose work does not grow with the history.
pub(crate) const BRIEF: Duration = Duration::from_secs(120);

/// A hook that starts cofferdam has these set, and they would redirect every call.
const REDIRECTIONS: [&str; 13] = [
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_CONFIG",
    "GIT_DIR",
    "GIT_GLOB_PATHSPECS",
    "GIT_ICASE_PATHSPECS",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_NOGLOB_PATHSPECS",
    "GIT_OBJECT_DIRECTORY",
    "GIT_QUARANTINE_PATH",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
];

pub(crate) struct Git {
    child: Child,
    verb: String,
}

impl Git {
    /// Finds its repository from `folder`, and sees the user's settings as they are.
    pub(crate) fn within(folder: &Path) -> Self {
        let mut command = Command::new("git");
        for name in REDIRECTIONS {
            command.env_remove(name);
        }
        // In a group of its own, git outlives a signal to ours, and so leaves no lock behind.
        command.current_dir(folder).process_group(0).envs([
            ("GIT_LITERAL_PATHSPECS", "1"),
            ("GIT_NO_REPLACE_OBJECTS", "1"),
            ("GIT_TERMINAL_PROMPT", "0"),
            ("LC_ALL", "C"),
        ]);
        Self {
            child: Child::new(command, Duration::from_secs(1800)),
            verb: String::new(),
        }
    }

    /// Acts on one of the host's git dirs, without hooks and without the network.
    pub(crate) fn on(git_dir: &Path) -> Self {
        let git = Self::within(Path::new("/"))
            .env("GIT_DIR", git_dir)
            .without_hooks();
        git.env("GIT_NO_LAZY_FETCH", "1")
            .env("GIT_ALLOW_PROTOCOL", "")
    }

    pub(crate) fn without_hooks(self) -> Self {
        self.set("core.hooksPath=/dev/null")
            .set("core.fsmonitor=false")
            .set("gc.auto=0")
            .set("maintenance.auto=false")
    }

    /// Leaves out the user's settings, and with them every filter that a path could select.
    pub(crate) fn without_settings(mut self) -> Self {
        self.child
            .command
            .env_remove("GIT_CONFIG_COUNT")
            .env_remove("GIT_CONFIG_PARAMETERS");
        self.env("GIT_CONFIG_GLOBAL", "/dev/null")
            .env("GIT_CONFIG_NOSYSTEM", "1")
    }

    pub(crate) fn set(mut self, setting: &str) -> Self {
        self.child.command.args(["-c", setting]);
        self
    }

    pub(crate) fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.child.command.env(name, value);
        self
    }

    pub(crate) fn work_tree(mut self, folder: &Path) -> Self {
        self.child.command.current_dir(folder);
        self.env("GIT_WORK_TREE", folder)
    }

    pub(crate) fn args(mut self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        for arg in args {
            if self.verb.is_empty() {
                self.verb = arg.as_ref().to_string_lossy().into_owned();
            }
            self.child.command.arg(arg);
        }
        self
    }

    pub(crate) fn input(self, input: impl Into<Vec<u8>>) -> Self {
        Self {
            child: self.child.input(input.into()),
            ..self
        }
    }

    pub(crate) fn input_file(mut self, file: File) -> Self {
        self.child.command.stdin(file);
        self
    }

    pub(crate) fn output_file(mut self, file: File) -> Self {
        self.child.command.stdout(file);
        self
    }

    /// A filter that wrote to a pipe would fail once we were gone.
    pub(crate) fn errors_to(mut self, file: File) -> Self {
        self.child.command.stderr(file);
        self
    }

    pub(crate) fn deadline(self, deadline: Duration) -> Self {
        Self {
            child: self.child.deadline(deadline),
            ..self
        }
    }

    /// For a command that unfolds a sandbox's trees. A few small ones can stand for billions of
    /// paths.
    pub(crate) fn bounded(self) -> Self {
        Self {
            child: self.child.limit(256 << 20),
            ..self
        }
        .memory(1 << 30)
        .deadline(BRIEF)
    }

    pub(crate) fn memory(self, bytes: u64) -> Self {
        Self {
            child: self.child.memory(bytes),
            ..self
        }
    }

    /// For output that holds the names of refs.
    pub(crate) fn spelled(self) -> Result<String> {
        Ok(spelling::spell(self.run()?.trim_ascii_end()).into_owned())
    }

    /// For a command that takes locks. `release` is called if git had no chance to remove them.
    pub(crate) fn run_locking(self, release: impl FnOnce() -> Result<()>) -> Result<()> {
        let Self { child, verb } = self;
        let outcome = child.deadline(BRIEF).run();
        // A wrapper tells of a signal as a shell does. Git's own statuses end at 129.
        let has_tidied = |it: &Output| {
            it.status
                .code()
                .is_some_and(|code| !(130..255).contains(&code))
        };
        if !outcome
            .as_ref()
            .map_or_else(|error| matches!(error, ChildError::Spawn(_)), has_tidied)
        {
            release()?;
        }
        judge(verb, outcome, &[0]).map(drop)
    }

    pub(crate) fn text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.run()?)
            .trim_end_matches('\n')
            .to_owned())
    }

    pub(crate) fn run(self) -> Result<Vec<u8>> {
        Ok(self.output(&[0])?.stdout)
    }

    /// For a command that says yes with status 0, and no with 1.
    pub(crate) fn answer(self) -> Result<bool> {
        Ok(self.output(&[0, 1])?.status.success())
    }

    /// As [`Self::answer`], with what it printed.
    pub(crate) fn reply(self) -> Result<(bool, Vec<u8>)> {
        let Output { status, stdout, .. } = self.output(&[0, 1])?;
        Ok((status.success(), stdout))
    }

    fn output(self, expected: &[i32]) -> Result<Output> {
        judge(self.verb, self.child.run(), expected)
    }
}

fn judge(
    verb: String,
    outcome: std::result::Result<Output, ChildError>,
    expected: &[i32],
) -> Result<Output> {
    let stderr = match outcome {
        Ok(output)
            if output
                .status
                .code()
                .is_some_and(|code| expected.contains(&code)) =>
        {
            return Ok(output);
        }
        Ok(Output {
            status, mut stderr, ..
        }) => {
            stderr.truncate(STDERR_LIMIT);
            match String::from_utf8_lossy(&stderr).trim() {
                "" => status.to_string(),
                said => said.replace('\n', "; "),
            }
        }
        Err(ChildError::Spawn(error)) => return Err(GitError::Missing(error)),
        Err(ChildError::Io(error)) => return Err(GitError::Storage(error)),
        Err(limit) => limit.to_string(),
    };
    Err(GitError::Failed { verb, stderr })
}

/// The records of `-z` output.
pub(crate) fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output
        .split(|byte| *byte == 0)
        .filter(|record| !record.is_empty())
}

/// The input for `-z --stdin`.
pub(crate) fn terminated(records: impl IntoIterator<Item: AsRef<[u8]>>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for record in records {
        bytes.extend_from_slice(record.as_ref());
        bytes.push(0);
    }
    bytes
}
