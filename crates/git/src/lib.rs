//! A private git dir for the sandbox, kept in step with the host's repository.

use std::path::{Path, PathBuf};
use std::process::Command;

use cofferdam_diagnostic::Failure;

#[derive(Debug)]
pub struct Repository {
    worktree: PathBuf,
    common_dir: PathBuf,
}

impl Repository {
    pub fn discover(folder: &Path) -> Result<Option<Self>, Failure> {
        let args = ["rev-parse", "--path-format=absolute", "--show-toplevel", "--git-common-dir"];
        let output = Command::new("git").args(args).current_dir(folder).output();
        let text =
            output.map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default();
        let mut lines = text.lines().map(PathBuf::from);
        Ok(lines.next().zip(lines.next()).map(|(worktree, common_dir)| Self { worktree, common_dir }))
    }

    pub fn worktree(&self) -> &Path {
        &self.worktree
    }

    pub fn git_dir(&self) -> &Path {
        &self.common_dir
    }

    pub fn common_dir(&self) -> &Path {
        &self.common_dir
    }
}
