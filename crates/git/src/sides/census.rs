//! All that leads to a commit in a private git dir, whether or not the sync follows it. Nothing may
//! be running in the sandbox.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use cofferdam_store::Confined;
use cofferdam_store::confined::is_refusal;
use walkdir::WalkDir;

use super::private::{Private, TEXT_LIMIT, autostashes, stash_of};
use crate::disk::{bytes_of, spelling};
use crate::refs::loose::LooseRefs;
use crate::refs::names::{Head, Oid, Scope};
use crate::refs::packed::Packed;
use crate::refs::table::{REF_LIMIT, Refs};

const MAX_TIPS: usize = 1_000_000;
/// What git writes to a reflog when it makes no commit.
const MOVES: [&str; 4] = ["clone:", "checkout:", "reset:", "fetch"];

#[derive(Default)]
pub(crate) struct Census {
    /// By the name of the ref. Any other has none.
    pub(crate) tips: BTreeSet<(String, Oid)>,
    /// Whether a file that may have led to commits could not be read.
    pub(crate) in_doubt: bool,
}

impl Census {
    /// `is_known` picks the refs that need not be listed.
    pub(crate) fn take(
        private: &Private,
        is_known: impl Fn(&str, &str) -> bool,
    ) -> io::Result<Self> {
        let (mut census, top) = (Self::default(), &private.top);
        let mut refs = census.loose(top, Path::new(""))?;
        let packed = census.readable(top.read("packed-refs", private.table_limit))?;
        refs.packed = Packed::parse(packed.unwrap_or_default(), &Scope::ALL);
        census.add(&refs, is_known);
        census.follow_logs(private, &refs);
        for admin in private.worktrees()?.into_iter().chain([PathBuf::new()]) {
            if admin != Path::new("") {
                let own = census.loose(top, &admin)?;
                census.add(&own, |_, _| false);
            }
            let head = census.readable(top.read(admin.join("HEAD"), REF_LIMIT))?;
            match head.and_then(|head| Head::parse(&head)) {
                Some(Head::Detached(oid)) => drop(census.tips.insert(("HEAD".into(), oid))),
                head => census.in_doubt |= head.is_none(),
            }
            census.tips.extend(autostashes(top, &admin));
            if census.tips.len() > MAX_TIPS {
                return Err(io::Error::other(format!(
                    "the sandbox has over {MAX_TIPS} refs"
                )));
            }
        }
        Ok(census)
    }

    fn readable<T>(&mut self, read: io::Result<Option<T>>) -> io::Result<Option<T>> {
        match read {
            Err(error) if is_refusal(&error) => {
                self.in_doubt = true;
                Ok(None)
            }
            read => read,
        }
    }

    fn loose(&mut self, top: &Confined, admin: &Path) -> io::Result<Refs> {
        let folder = cofferdam_store::files::optional(top.folder(admin.join("refs")));
        let read = |folder: Confined| LooseRefs::default().read(&folder, &Scope::ALL);
        let refs = folder.and_then(|folder| folder.map(read).transpose());
        Ok(self.readable(refs)?.unwrap_or_default())
    }

    fn add(&mut self, refs: &Refs, is_known: impl Fn(&str, &str) -> bool) {
        self.in_doubt |= !refs.broken.is_empty();
        let tips = refs.tips().filter(|(name, oid)| !is_known(name, oid));
        self.tips
            .extend(tips.filter_map(|(name, oid)| Some((name.into(), Oid::parse(oid)?))));
    }

    /// Git deletes a branch's log along with it. So a log that is left tells of a file that was
    /// lost.
    fn follow_logs(&mut self, private: &Private, refs: &Refs) {
        let logs = private.path.join("logs");
        let walk = WalkDir::new(logs.join("refs/heads")).follow_root_links(false);
        for log in walk.into_iter().flatten().take(MAX_TIPS) {
            let path = log.path().strip_prefix(&logs).unwrap_or(log.path());
            let name = spelling::spell(bytes_of(path));
            if !refs.loose.contains_key(&*name)
                && let Ok(file) = private.top.file(Path::new("logs").join(path), u64::MAX)
                && let Some(last) = last_logged(&file).filter(|it| refs.get(&name) != Some(it))
            {
                self.tips.insert((String::new(), last));
            }
        }
    }
}

fn last_logged(log: &File) -> Option<Oid> {
    let mut tail = [0; 4096];
    let start = log.metadata().ok()?.len().saturating_sub(tail.len() as u64);
    let length = log.read_at(&mut tail, start).ok()?;
    String::from_utf8_lossy(&tail[..length])
        .lines()
        .rev()
        .find_map(stash_of)
}

/// False only if nothing was committed, staged or fetched in it.
pub(crate) fn has_objects(git_dir: &Path) -> bool {
    let objects = git_dir.join("objects");
    let walk = WalkDir::new(&objects)
        .follow_root_links(false)
        .max_depth(2)
        .into_iter();
    walk.filter_entry(|it| it.path() != objects.join("info"))
        .any(|entry| match entry {
            Ok(entry) => entry.file_type().is_file(),
            Err(error) => error
                .io_error()
                .is_none_or(|it| it.kind() != io::ErrorKind::NotFound),
        })
}

/// The git dir of a submodule that was cloned and committed to inside, and that no worktree has
/// taken over.
pub(crate) fn stranded_submodule(private: &Path) -> Option<PathBuf> {
    let is_bulk = |path: &Path| {
        ["objects", "refs", "lfs", "logs"]
            .iter()
            .any(|it| path.ends_with(it))
            && path.with_file_name("HEAD").exists()
    };
    let walk = WalkDir::new(private).into_iter();
    let folders = walk.filter_entry(|it| it.file_type().is_dir() && !is_bulk(it.path()));
    let has_commits = |git_dir: &PathBuf| {
        let log = Confined::open(git_dir).and_then(|it| it.read("logs/HEAD", TEXT_LIMIT));
        let is_move = |line: &str| {
            line.split_once('\t')
                .is_none_or(|(_, why)| MOVES.iter().any(|it| why.starts_with(it)))
        };
        !log.is_ok_and(|log| log.is_some_and(|it| spelling::spell(&it).lines().all(is_move)))
    };
    (folders.flatten().map(walkdir::DirEntry::into_path))
        .filter(|path| path != private && path.join("HEAD").exists() && has_objects(path))
        .find(has_commits)
}
