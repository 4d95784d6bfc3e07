//! What a worktree has beyond its commits, and how far those are ahead.

use std::path::{Path, PathBuf};
use std::time::Duration;

use cofferdam_store::Confined;

use super::Task;
use crate::disk::path_of;
use crate::error::Result;
use crate::inspect::held;
use crate::repo::command::records;

/// A list of sandboxes must not wait long on one of them.
const GLANCE: Duration = Duration::from_secs(5);
const FULL_LOOK: Duration = Duration::from_secs(300);
/// Each costs two runs of git. Further ones count as the untracked files that they are.
const MAX_HELD: usize = 32;

#[derive(Debug, Clone, Default)]
pub struct Progress {
    pub ahead: Option<u64>,
    pub uncommitted: u64,
    /// One of the files that are unmerged.
    pub conflict: Option<String>,
}

pub(super) struct Pending {
    pub(super) path: PathBuf,
    /// The two letters of `git status`.
    pub(super) code: [u8; 2],
    /// The task's version, if that waits beside the file.
    pub(super) held: Option<Vec<u8>>,
}

impl Pending {
    pub(super) fn is_untracked(&self) -> bool {
        self.code == *b"??"
    }
}

impl Task {
    pub fn progress(&self) -> Result<Progress> {
        let pending = self.pending_within(GLANCE)?;
        let is_unmerged =
            |it: &&Pending| it.code.contains(&b'U') || matches!(&it.code, b"AA" | b"DD");
        let usual = self.repository.is_linked().then_some("main-worktree/HEAD");
        let landed = self.origin.landings.iter().map(|it| it.commit.as_str());
        let onto = self.origin.onto.as_deref().or(usual);
        let known = Vec::from_iter(landed.chain(onto.or(self.origin.start.as_deref())));
        let count = self.git().deadline(GLANCE);
        let count = count.args(["rev-list", "--count", "--ignore-missing", "HEAD", "--not"]);
        let ahead = match known[..] {
            [] => None,
            _ => count.args(known).args(["--"]).text()?.parse().ok(),
        };
        Ok(Progress {
            ahead,
            uncommitted: pending.len() as u64,
            conflict: pending
                .iter()
                .find(is_unmerged)
                .map(|it| it.path.display().to_string()),
        })
    }

    /// The paths of all that is not committed, in submodules too.
    pub(super) fn uncommitted(&self) -> Result<Vec<String>> {
        let mut paths = Vec::from_iter(
            self.pending()?
                .iter()
                .map(|it| it.path.display().to_string()),
        );
        for (folder, submodule) in self.submodules()? {
            let inner = submodule.uncommitted()?.into_iter();
            paths.extend(inner.map(|path| format!("{}/{path}", folder.display())));
        }
        Ok(paths)
    }

    /// As the sandbox would see it: without what is hidden, and with held changes in their place.
    pub(super) fn pending(&self) -> Result<Vec<Pending>> {
        self.pending_within(FULL_LOOK)
    }

    fn pending_within(&self, deadline: Duration) -> Result<Vec<Pending>> {
        let (mut pending, hooks) = (self.status(deadline)?, self.hooks_folder());
        let is_hook = |path: &Path| hooks.as_ref().is_some_and(|it| path.starts_with(it));
        let waiting = |it: &Pending| {
            let path = it.path.with_extension("");
            let is_held = it.is_untracked() && it.path.extension()? == held::SUFFIX;
            (is_held && (held::is_setting(&path) || is_hook(&path))).then_some(path)
        };
        let waiting = Vec::from_iter(pending.iter().filter_map(waiting).take(MAX_HELD));
        pending.retain(|it| {
            let is_hidden =
                it.is_untracked() && self.hidden.iter().any(|top| it.path.starts_with(top));
            // The sandbox works on a copy of these, so the host's lag behind its commits.
            !(is_hidden || (is_hook(&it.path) && it.code[0] == b' '))
        });
        let top = Confined::open(&self.repository.worktree)?;
        for path in waiting {
            let beside = path.with_added_extension(held::SUFFIX);
            let Ok(Some(content)) = top.read(&beside, 1 << 20) else {
                continue;
            };
            pending.retain(|it| it.path != path && it.path != beside);
            if !self.is_committed(&path, &content)? {
                pending.push(Pending {
                    path,
                    code: *b" M",
                    held: Some(content),
                });
            }
        }
        Ok(pending)
    }

    pub(super) fn status(&self, deadline: Duration) -> Result<Vec<Pending>> {
        // To see into a submodule, git would obey that one's settings.
        let args = [
            "status",
            "--porcelain",
            "-z",
            "--no-renames",
            "-uall",
            "--ignore-submodules=dirty",
        ];
        let scratch = tempfile::tempdir()?;
        let git = self
            .git()
            .set(&format!("lfs.storage={}", scratch.path().display()));
        let listed = git.deadline(deadline).args(args).run()?;
        let parse = |record: &[u8]| {
            let ([x, y, _], path) = record.split_first_chunk()?;
            Some(Pending {
                path: path_of(path).to_owned(),
                code: [*x, *y],
                held: None,
            })
        };
        Ok(records(&listed).filter_map(parse).collect())
    }

    fn is_committed(&self, path: &Path, content: &[u8]) -> Result<bool> {
        let id = self
            .git()
            .args(["hash-object", "--stdin"])
            .input(content)
            .text()?;
        let committed = self
            .git()
            .args(["ls-tree", "HEAD", "--"])
            .args([path])
            .text();
        Ok(committed.is_ok_and(|line| line.split([' ', '\t']).nth(2) == Some(&id)))
    }
}
