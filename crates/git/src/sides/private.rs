//! The sandbox's side of one worktree: the private git dir, handled as untrusted bytes while it is
//! in use.
//!
//! The host's git is never pointed at it. Writes take git's own locks, so they are safe beside a
//! running git.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use cofferdam_diagnostic::log::OrLog;
use cofferdam_store::confined::{is_refusal, read_up_to, refusal};
use cofferdam_store::{Confined, files};
use rustix::fs::OFlags;

use super::index::IndexFile;
use crate::disk::lock::{self, LockFile};
use crate::disk::{self, Stamp, spelling};
use crate::error::Result;
use crate::refs::loose::LooseRefs;
use crate::refs::names::{BRANCHES, Head, Oid, Scope};
use crate::refs::packed::Packed;
use crate::refs::table::{REF_LIMIT, Refs};
use crate::repo::config::Config;
use crate::state::checkout::Checkout;

/// How much larger than twice the host's an index or `packed-refs` may be, in MiB.
const TABLE_SLACK: u64 = 64;
pub(crate) const TEXT_LIMIT: u64 = 4 << 20;
const MAX_WORKTREES: usize = 1000;
pub(crate) const STASH_LOG: &str = "logs/refs/stash";
/// Where a rebase or a merge keeps the changes that it has put aside.
const AUTOSTASHES: [&str; 3] = [
    "rebase-merge/autostash",
    "rebase-apply/autostash",
    "MERGE_AUTOSTASH",
];

pub(crate) struct Private {
    pub(crate) path: PathBuf,
    pub(crate) top: Confined,
    /// The worktree's own folder in it.
    pub(crate) admin: PathBuf,
    scope: Scope,
    loose: LooseRefs,
    packed: Arc<Packed>,
    /// The stamp of the file that `packed` was read from, and whether it had settled by then.
    packed_stamp: Option<(Stamp, bool)>,
    /// The index, if it had settled when it was read.
    index: Option<(Stamp, IndexFile)>,
    /// The most bytes of an index or of `packed-refs`.
    pub(super) table_limit: u64,
    config: (Vec<u8>, Config),
    /// The host's list of shallow commits, as it was last passed on.
    shallow: Vec<u8>,
}

pub(crate) struct Inside {
    /// `None` if it is damaged.
    pub(crate) head: Option<Head>,
    pub(crate) refs: Refs,
    /// By the name that each is parked under.
    pub(crate) stashes: BTreeMap<String, Oid>,
    /// Those of the worktrees that were added inside.
    pub(crate) other_heads: Vec<Head>,
    pub(crate) index: Option<IndexFile>,
    /// What could not be read, for people.
    pub(crate) damage: Vec<String>,
    /// Whether a part of that may have led to commits.
    pub(crate) in_doubt: bool,
}

impl Private {
    /// `packed` is what its `packed-refs` is expected to hold.
    pub(crate) fn open(checkout: &Checkout, packed: Arc<Packed>, given: &Config) -> Result<Self> {
        let index = files::optional(fs_err::metadata(checkout.repository.git_dir.join("index")))?;
        let hosts = index
            .map_or(0, |found| found.len())
            .max(packed.source().len() as u64);
        fs_err::create_dir_all(checkout.private())?;
        Ok(Self {
            path: checkout.private(),
            top: Confined::open(&checkout.private())?,
            admin: checkout.repository.admin().to_owned(),
            scope: checkout.scope(),
            index: None,
            loose: LooseRefs::default(),
            table_limit: (TABLE_SLACK + 2 * (hosts >> 20)) << 20,
            packed,
            packed_stamp: None,
            shallow: Vec::new(),
            config: (given.render(), given.clone()),
        })
    }

    /// Reads in the reverse of the order in which git writes, so the index is no older than the
    /// refs.
    pub(crate) fn read(&mut self) -> Result<Inside> {
        let mut damage = Vec::new();
        let head = tolerate(
            self.top.read(self.admin.join("HEAD"), REF_LIMIT),
            "HEAD",
            &mut damage,
        )?;
        let head = head.and_then(|content| Head::parse(&content));
        if head.is_none() && damage.is_empty() {
            damage.push("HEAD: it names no branch and no commit".into());
        }
        let folder = files::optional(self.top.folder("refs"))
            .and_then(|top| top.ok_or_else(|| refusal("it is missing")));
        let loose = folder
            .and_then(|top| self.loose.read(&top, &self.scope))
            .map(Some);
        let loose = tolerate(loose, "refs", &mut damage)?;
        self.packed_stamp.take_if(|(_, settled)| !*settled);
        let packed = tolerate(self.packed_refs().map(Some), "packed-refs", &mut damage)?;
        if packed
            .as_ref()
            .is_some_and(|it| it.is_damaged || it.source().is_empty())
        {
            damage.push("packed-refs: it is missing, or has a line that is no ref".into());
        }
        // Alone, the packed ones may be out of date.
        let packed = packed.filter(|_| loose.is_some()).unwrap_or_default();
        let refs = Refs {
            packed,
            ..loose.unwrap_or_default()
        };
        damage.extend(
            refs.broken
                .iter()
                .take(10)
                .map(|(name, why)| format!("{name}: {why}")),
        );

        if let Some(Head::Branch(name)) = &head
            && damage.is_empty()
            && refs.get(name).is_none()
            && self
                .top
                .stat(Path::new("logs").join(spelling::os(name)))
                .is_ok()
        {
            damage.push(format!("{name}: it has a log, and is missing"));
        }

        let log = tolerate(self.top.read(STASH_LOG, TEXT_LIMIT), STASH_LOG, &mut damage)?
            .unwrap_or_default();
        let logged = Vec::from_iter(String::from_utf8_lossy(&log).lines().filter_map(stash_of));
        let top = tolerate(
            self.top.read("refs/stash", REF_LIMIT),
            "refs/stash",
            &mut damage,
        )?;
        if top.is_some_and(|top| {
            logged
                .last()
                .is_none_or(|it| !top.starts_with(it.as_str().as_bytes()))
        }) {
            damage.push(format!("{STASH_LOG}: it does not end at refs/stash"));
        }
        let in_doubt = !damage.is_empty();
        let mut stashes = autostashes(&self.top, &self.admin);
        let named = |oid: Oid| (format!("stash/{}", oid.short()), oid);
        stashes.extend(logged.into_iter().map(named));
        let index = tolerate(self.read_index(), "index", &mut damage)?;
        Ok(Inside {
            head,
            refs,
            stashes,
            other_heads: self.other_heads()?,
            index,
            damage,
            in_doubt,
        })
    }

    fn read_index(&mut self) -> io::Result<Option<IndexFile>> {
        let Some(file) =
            files::optional(self.top.file(self.admin.join("index"), self.table_limit))?
        else {
            return Ok(None);
        };
        let found = file.metadata()?;
        let stamp = Stamp::settled(&found);
        let index = match self.index.take() {
            Some((known, index)) if Some(known) == stamp => index,
            _ => IndexFile {
                bytes: read_up_to(&file, self.table_limit)?.into(),
                modified: found.modified()?,
            },
        };
        self.index = stamp.map(|stamp| (stamp, index.clone()));
        Ok(Some(index))
    }

    /// The folder of each linked worktree.
    pub(super) fn worktrees(&self) -> io::Result<Vec<PathBuf>> {
        let entries = self.top.entries("worktrees")?;
        if entries.len() > MAX_WORKTREES {
            return Err(io::Error::other(format!(
                "the sandbox has over {MAX_WORKTREES} worktrees"
            )));
        }
        Ok(Vec::from_iter(
            entries
                .into_iter()
                .map(|it| Path::new("worktrees").join(it.name)),
        ))
    }

    fn other_heads(&self) -> io::Result<Vec<Head>> {
        let admins = self.worktrees()?.into_iter();
        let read =
            |admin: PathBuf| Head::parse(&self.top.read(admin.join("HEAD"), REF_LIMIT).ok()??);
        Ok(admins
            .filter(|admin| *admin != self.admin)
            .filter_map(read)
            .collect())
    }

    /// Its settings. A file that git cannot parse holds none.
    pub(crate) fn config(&mut self) -> Config {
        let read = self
            .top
            .read("config", TEXT_LIMIT)
            .or_log("read the sandbox's settings");
        let content = read.flatten().unwrap_or_default();
        if content != self.config.0 {
            let Some(parsed) = Config::parse(&content).or_log("parse the sandbox's settings")
            else {
                return Config::default();
            };
            self.config = (content, parsed);
        }
        self.config.1.clone()
    }

    /// Fails if the ref is locked, or is no longer at `old`.
    pub(crate) fn update(
        &mut self,
        name: &str,
        old: Option<&Oid>,
        new: Option<&Oid>,
    ) -> io::Result<()> {
        let path = spelling::os(name);
        let lock = LockFile::take(&self.top, &path)?;
        let current = match self.top.read(&path, REF_LIMIT) {
            Ok(Some(content)) => Oid::parse(String::from_utf8_lossy(&content).trim()),
            _ => self.packed_refs()?.get(name).cloned(),
        };
        if current.as_ref() != old {
            return Err(io::ErrorKind::ResourceBusy.into());
        }
        if let Some(new) = new {
            if name.starts_with(BRANCHES) {
                self.log_move(path.as_ref(), old, new)
                    .or_log("add to a reflog");
            }
            return lock.commit(format!("{new}\n").as_bytes(), None);
        }
        let packed_lock = LockFile::take(&self.top, "packed-refs")?;
        let packed = self.packed_refs()?;
        if packed.get(name).is_some() {
            packed_lock.commit(&without_ref(packed.source(), name), None)?;
        }
        // A log that is left behind would be in the way of a ref below this name.
        LockFile::take(&self.top, Path::new("logs").join(path))
            .and_then(LockFile::delete)
            .or_log("delete a reflog");
        lock.delete()
    }

    /// A branch's log is what tells of it if its file is lost.
    fn log_move(&self, name: &Path, old: Option<&Oid>, new: &Oid) -> io::Result<()> {
        let old = old.map_or_else(|| "0".repeat(new.as_str().len()), Oid::to_string);
        let time = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let line = format!("{old} {new} cofferdam <> {time} +0000\tmoved on the host\n");
        let flags = OFlags::WRONLY | OFlags::APPEND | OFlags::CREATE;
        self.top
            .open_file(Path::new("logs").join(name), flags)?
            .write_all(line.as_bytes())
    }

    /// A fetch on the host can move thousands of refs, and each must be looked up under its lock.
    /// So within one sync, even a stamp that has not settled counts.
    fn packed_refs(&mut self) -> io::Result<Arc<Packed>> {
        let Some(file) = files::optional(self.top.file("packed-refs", self.table_limit))? else {
            return Ok(Arc::default());
        };
        let found = file.metadata()?;
        if self
            .packed_stamp
            .is_none_or(|(known, _)| known != Stamp::of(&found))
        {
            let stamp = (Stamp::of(&found), Stamp::settled(&found).is_some());
            self.packed
                .refresh(read_up_to(&file, self.table_limit)?, &self.scope);
            self.packed_stamp = Some(stamp);
        }
        Ok(self.packed.clone())
    }

    /// Adds the commits at which a shallow fetch on the host has cut history off.
    pub(crate) fn extend_shallow(&mut self, common_dir: &Path) -> io::Result<()> {
        let hosts = disk::read(&common_dir.join("shallow"))?.unwrap_or_default();
        let added = &lines(&hosts) - &lines(&self.shallow);
        if !added.is_empty() {
            let lock = LockFile::take(&self.top, "shallow")?;
            let all = &added | &lines(&self.top.read("shallow", TEXT_LIMIT)?.unwrap_or_default());
            lock.commit(&all.into_iter().flatten().collect::<Vec<u8>>(), None)?;
        }
        self.shallow = hosts;
        Ok(())
    }

    /// Whether a fetch inside has cut history off where the host's is not.
    pub(crate) fn is_shallower(&self, common_dir: &Path) -> bool {
        let [own, hosts] = [
            self.top.read("shallow", TEXT_LIMIT),
            disk::read(&common_dir.join("shallow")),
        ]
        .map(|list| lines(&list.ok().flatten().unwrap_or_default()));
        !own.is_subset(&hosts)
    }

    /// Fails if HEAD is locked, or is no longer `old`.
    pub(crate) fn replace_head(&self, old: &Head, new: &Head) -> io::Result<()> {
        let path = self.admin.join("HEAD");
        let lock = LockFile::take(&self.top, &path)?;
        if self
            .top
            .read(&path, REF_LIMIT)?
            .and_then(|head| Head::parse(&head))
            .as_ref()
            != Some(old)
        {
            return Err(io::ErrorKind::ResourceBusy.into());
        }
        lock.commit(&new.render(), None)
    }

    /// Fails if the index is locked, or is no longer `old`.
    pub(crate) fn replace_index(&self, old: &IndexFile, new: &IndexFile) -> io::Result<()> {
        let path = self.admin.join("index");
        let lock = LockFile::take(&self.top, &path)?;
        if self.top.read(&path, self.table_limit)?.unwrap_or_default() != *old.bytes {
            return Err(io::ErrorKind::ResourceBusy.into());
        }
        lock.commit(&new.bytes, Some(new.modified))
    }

    pub(crate) fn give_index(&self, file: &IndexFile) -> io::Result<()> {
        if file.bytes.is_empty() {
            return Ok(());
        }
        LockFile::take(&self.top, self.admin.join("index"))?
            .commit(&file.bytes, Some(file.modified))
    }

    /// Copies the other halves of a split index from the host's git dir.
    pub(crate) fn give_shared_indexes(&self, git_dir: &Path) -> io::Result<()> {
        for path in files::children(git_dir) {
            let name = path.file_name().unwrap_or_default();
            if name.as_encoded_bytes().starts_with(b"sharedindex.") {
                lock::write(&self.top, self.admin.join(name), fs_err::read(&path)?)?;
            }
        }
        Ok(())
    }
}

fn lines(list: &[u8]) -> BTreeSet<Vec<u8>> {
    list.split_inclusive(|byte| *byte == b'\n')
        .map(<[u8]>::to_vec)
        .collect()
}

pub(crate) fn autostashes(top: &Confined, admin: &Path) -> BTreeMap<String, Oid> {
    let read = |name| {
        Oid::parse(String::from_utf8_lossy(&top.read(admin.join(name), REF_LIMIT).ok()??).trim())
    };
    AUTOSTASHES
        .into_iter()
        .filter_map(read)
        .map(|oid| (format!("autostash/{}", oid.short()), oid))
        .collect()
}

/// The commit in one line of the stash's log.
pub(crate) fn stash_of(line: &str) -> Option<Oid> {
    Oid::parse(line.split(' ').nth(1)?)
}

/// A file that is refused counts as absent, and is noted.
fn tolerate<T>(
    read: io::Result<Option<T>>,
    name: &str,
    damage: &mut Vec<String>,
) -> io::Result<Option<T>> {
    match read {
        Err(error) if is_refusal(&error) => {
            damage.push(format!("{name}: {error}"));
            Ok(None)
        }
        read => read,
    }
}

fn without_ref(packed: &[u8], name: &str) -> Vec<u8> {
    let (ending, mut dropping) = ([b" ", &*spelling::bytes(name), b"\n"].concat(), false);
    let kept = packed
        .split_inclusive(|byte| *byte == b'\n')
        .filter(|line| {
            // A line that starts with `^` belongs to the tag above it.
            dropping = line.ends_with(&ending) || (dropping && line.starts_with(b"^"));
            !dropping
        });
    kept.collect::<Vec<_>>().concat()
}
