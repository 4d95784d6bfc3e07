//! Makes a tree of the worktree as it is, without touching its index.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::Task;
use super::status::Pending;
use crate::disk::{bytes_of, path_of};
use crate::error::Result;
use crate::repo::command::{Git, records, terminated};

/// Of one file, and of all.
const LIMITS: (u64, u64) = (128 << 20, 1 << 30);
const ATTRIBUTES: &str = "attributes";
/// So many fit on a command line.
const PATHS_AT_ONCE: usize = 200;

pub(super) struct Snapshot<'a> {
    task: &'a Task,
    scratch: TempDir,
    /// Otherwise its objects go with it.
    is_kept: bool,
    pub(super) tree: String,
    /// What is too large, and repositories of their own.
    pub(super) omitted: Vec<PathBuf>,
}

impl<'a> Snapshot<'a> {
    /// HEAD, with these changes.
    pub(super) fn take(task: &'a Task, pending: &[Pending], is_kept: bool) -> Result<Self> {
        let scratch = tempfile::tempdir()?;
        fs_err::create_dir_all(scratch.path().join("objects/info"))?;
        fs_err::create_dir(scratch.path().join("empty"))?;
        let objects = task.repository.common_dir.join("objects");
        fs_err::write(
            scratch.path().join("objects/info/alternates"),
            bytes_of(&objects),
        )?;
        let mut snapshot = Self {
            task,
            scratch,
            is_kept,
            tree: String::new(),
            omitted: Vec::new(),
        };
        let head = task.head()?.unwrap_or("--empty".into());
        snapshot.git().args(["read-tree", &head]).run()?;

        let (mut gone, mut present, mut total) = (Vec::new(), Vec::new(), 0);
        for Pending { path, held, code } in pending {
            let found = task.repository.worktree.join(path).symlink_metadata().ok();
            let is_submodule =
                *code != *b"??" && task.repository.worktree.join(path).join(".git").exists();
            match (held, found) {
                (Some(content), _) => snapshot.put(path, content)?,
                (None, None) => gone.push(bytes_of(path)),
                _ if code[1] == b'D' => gone.push(bytes_of(path)),
                (None, Some(found)) if found.is_file() || found.is_symlink() || is_submodule => {
                    if found.len() > LIMITS.0 || total + found.len() > LIMITS.1 {
                        snapshot.omitted.push(path.clone());
                    } else {
                        total += found.len();
                        present.push(bytes_of(path));
                    }
                }
                _ => snapshot.omitted.push(path.clone()),
            }
        }
        for (how, paths) in [
            (&["--force-remove"][..], gone),
            (&["--add", "--remove", "--replace"], present),
        ] {
            if !paths.is_empty() {
                let git = snapshot.git().args(["update-index", "-z"]).args(how);
                git.args(["--stdin"]).input(terminated(paths)).run()?;
            }
        }
        snapshot.tree = snapshot.git().args(["write-tree", "--missing-ok"]).text()?;
        Ok(snapshot)
    }

    fn put(&self, path: &Path, content: &[u8]) -> Result<()> {
        let beside = self
            .task
            .repository
            .worktree
            .join(path)
            .with_added_extension("held");
        let is_program = beside
            .symlink_metadata()
            .is_ok_and(|it| it.mode() & 0o100 != 0);
        let mode = if is_program { "100755" } else { "100644" };
        let id = self
            .git()
            .args(["hash-object", "-w", "--stdin"])
            .input(content)
            .text()?;
        let git = self.git().args([
            "update-index",
            "--add",
            "--replace",
            "--cacheinfo",
            mode,
            &id,
        ]);
        git.args([path]).run().map(drop)
    }

    fn git(&self) -> Git {
        let git = self
            .task
            .git()
            .set("core.splitIndex=false")
            .set("core.sparseCheckout=false");
        let git = git
            .set("core.safecrlf=false")
            .env("GIT_INDEX_FILE", self.scratch.path().join("index"));
        if self.is_kept {
            return git;
        }
        git.set(&format!("lfs.storage={}", self.scratch.path().display()))
            .env("GIT_OBJECT_DIRECTORY", self.scratch.path().join("objects"))
    }

    /// Has [`Self::compare`] show these as text, whatever bytes they hold.
    pub(super) fn take_as_text(&self, paths: &[&Path]) -> Result<()> {
        let lines = paths.iter().map(|path| format!("{} diff\n", pattern(path)));
        let file = self.scratch.path().join(ATTRIBUTES);
        Ok(fs_err::write(file, String::from_iter(lines))?)
    }

    /// Compares a commit with it. No attribute of the worktree's can pass a text off as binary.
    pub(super) fn compare(&self, base: &str, options: &[&str]) -> Result<Vec<u8>> {
        self.diff_tree()
            .args(options)
            .args([base, &self.tree])
            .run()
    }

    /// Which of these are text in the commit.
    pub(super) fn texts(&self, commit: &str, paths: &[&Path]) -> Result<Vec<PathBuf>> {
        let mut texts = Vec::new();
        for some in paths.chunks(PATHS_AT_ONCE) {
            let git =
                self.diff_tree()
                    .args(["-z", "--numstat", &self.task.empty_tree()?, commit, "--"]);
            let counts = git.args(some).run()?;
            let counted = records(&counts).filter(|it| !it.starts_with(b"-"));
            texts.extend(
                counted
                    .filter_map(|it| it.splitn(3, |byte| *byte == b'\t').last())
                    .map(|it| path_of(it).to_owned()),
            );
        }
        Ok(texts)
    }

    fn diff_tree(&self) -> Git {
        let attributes = self.scratch.path().join(ATTRIBUTES);
        let empty = self.scratch.path().join("empty");
        let git = self
            .git()
            .work_tree(&empty)
            .env("GIT_INDEX_FILE", empty.join("index"));
        let plain = [
            "diff-tree",
            "-r",
            "--no-ext-diff",
            "--no-textconv",
            "--no-color",
            "--ignore-submodules=none",
        ];
        git.set("core.quotePath=false")
            .set(&format!("core.attributesFile={}", attributes.display()))
            .args(plain)
    }
}

/// Matches just this path in a file of attributes.
fn pattern(path: &Path) -> String {
    let quoted = bytes_of(path).iter().map(|byte| match byte {
        b'*' | b'?' | b'[' | b'\\' => format!(r"\\\{byte:03o}"),
        b' '..=b'~' if *byte != b'"' => char::from(*byte).to_string(),
        _ => format!(r"\{byte:03o}"),
    });
    format!("\"/{}\"", String::from_iter(quoted))
}
