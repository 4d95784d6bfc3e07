//! The sandbox's side of one worktree: the private git dir, handled as untrusted bytes while it is in use.
//!
//! The host's git is never pointed at it. Writes take git's own locks, so they are safe beside a running git.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::config::Config;
use crate::confined::{Confined, is_refusal};
use crate::error::Result;
use crate::files;
use crate::index::IndexFile;
use crate::names::{Head, Oid, Scope};
use crate::packed::Packed;
use crate::refs::{REF_LIMIT, Refs};

pub(crate) const TABLE_LIMIT: u64 = 256 << 20;
pub(crate) const TEXT_LIMIT: u64 = 4 << 20;
pub(crate) const STASH_LOG: &str = "logs/refs/stash";
/// Where a rebase or a merge keeps the changes that it has put aside.
const AUTOSTASHES: [&str; 3] = ["rebase-merge/autostash", "rebase-apply/autostash", "MERGE_AUTOSTASH"];

pub(crate) struct Private {
    pub(crate) top: Confined,
    /// The worktree's own folder in it.
    pub(crate) admin: PathBuf,
    scope: Scope,
    packed: Arc<Packed>,
    packed_stamp: Option<(u64, u64, i64, i64)>,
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
}

impl Private {
    /// `packed` is what its `packed-refs` is expected to hold.
    pub(crate) fn open(top: &Path, admin: &Path, scope: Scope, packed: Arc<Packed>) -> Result<Self> {
        Ok(Self {
            top: Confined::open(top)?,
            admin: admin.to_owned(),
            scope,
            packed,
            packed_stamp: None,
            shallow: Vec::new(),
            config: Default::default(),
        })
    }

    /// Reads in the reverse of the order in which git writes, so the index is no older than the refs.
    pub(crate) fn read(&mut self) -> Result<Inside> {
        let mut damage = Vec::new();
        let head = tolerate(self.top.read(self.admin.join("HEAD"), REF_LIMIT), "HEAD", &mut damage)?;
        let head = head.and_then(|content| Head::parse(&content));
        if head.is_none() && damage.is_empty() {
            damage.push("HEAD: it names no branch and no commit".into());
        }
        let folder = tolerate(files::optional(self.top.folder("refs")), "refs", &mut damage)?;
        let mut refs = folder.map(|top| Refs::read_loose(&top, &self.scope)).transpose()?.unwrap_or_default();
        let packed = tolerate(self.top.read("packed-refs", TABLE_LIMIT), "packed-refs", &mut damage)?;
        self.packed_stamp = None;
        refs.packed = self.packed.refresh(packed.unwrap_or_default(), &self.scope);
        damage.extend(refs.broken.iter().take(10).map(|(name, why)| format!("{name}: {why}")));

        let log = tolerate(self.top.read(STASH_LOG, TEXT_LIMIT), STASH_LOG, &mut damage)?.unwrap_or_default();
        let mut stashes = autostashes(&self.top, &self.admin);
        let named = |oid: Oid| (format!("stash/{}", oid.short()), oid);
        stashes.extend(String::from_utf8_lossy(&log).lines().filter_map(stash_of).map(named));
        let index =
            tolerate(self.top.read_dated(self.admin.join("index"), TABLE_LIMIT), "index", &mut damage)?;
        let index = index.map(|(bytes, modified)| IndexFile { bytes, modified });
        Ok(Inside { head, refs, stashes, other_heads: self.other_heads()?, index, damage })
    }

    fn other_heads(&self) -> io::Result<Vec<Head>> {
        let admins =
            self.top.entries("worktrees")?.into_iter().map(|entry| Path::new("worktrees").join(entry.name));
        let read = |admin: PathBuf| Head::parse(&self.top.read(admin.join("HEAD"), REF_LIMIT).ok()??);
        Ok(admins.filter(|admin| *admin != self.admin).filter_map(read).collect())
    }

    /// Its settings. A file that git cannot parse holds none.
    pub(crate) fn config(&mut self) -> &Config {
        let content = self.top.read("config", TEXT_LIMIT).ok().flatten().unwrap_or_default();
        if content != self.config.0 {
            let parsed = Config::parse(&content).unwrap_or_default();
            self.config = (content, parsed);
        }
        &self.config.1
    }

    /// Fails if the ref is locked, or is no longer at `old`.
    pub(crate) fn update(&mut self, name: &str, old: Option<&Oid>, new: Option<&Oid>) -> io::Result<()> {
        let lock = self.top.lock(name)?;
        let current = match self.top.read(name, REF_LIMIT) {
            Ok(Some(content)) => Oid::parse(String::from_utf8_lossy(&content).trim()),
            _ => self.packed_refs()?.get(name).cloned(),
        };
        if current.as_ref() != old {
            return Err(io::ErrorKind::ResourceBusy.into());
        }
        if let Some(new) = new {
            return lock.commit(format!("{new}\n").as_bytes(), None);
        }
        let packed_lock = self.top.lock("packed-refs")?;
        let packed = self.packed_refs()?;
        if packed.get(name).is_some() {
            packed_lock.commit(&without_ref(packed.packed.source(), name), None)?;
        }
        // A log that is left behind would be in the way of a ref below this name.
        let _ = self.top.lock(Path::new("logs").join(name)).and_then(|log| log.delete());
        lock.delete()
    }

    fn packed_refs(&mut self) -> io::Result<Refs> {
        let found = files::optional(self.top.file("packed-refs", TABLE_LIMIT))?
            .map(|file| file.metadata())
            .transpose()?;
        let stamp = found.map(|found| (found.ino(), found.size(), found.ctime(), found.ctime_nsec()));
        // A fetch on the host can move thousands of refs, and each must be looked up under its lock.
        if stamp.is_none() || stamp != self.packed_stamp {
            self.packed.refresh(self.top.read("packed-refs", TABLE_LIMIT)?.unwrap_or_default(), &self.scope);
            self.packed_stamp = stamp;
        }
        Ok(Refs { packed: self.packed.clone(), ..Refs::default() })
    }

    /// Adds the commits at which a shallow fetch on the host has cut history off.
    pub(crate) fn extend_shallow(&mut self, common_dir: &Path) -> io::Result<()> {
        let hosts = files::read(&common_dir.join("shallow"))?.unwrap_or_default();
        let added = &lines(&hosts) - &lines(&self.shallow);
        if !added.is_empty() {
            let lock = self.top.lock("shallow")?;
            let all = &added | &lines(&self.top.read("shallow", TEXT_LIMIT)?.unwrap_or_default());
            lock.commit(&all.into_iter().flatten().collect::<Vec<u8>>(), None)?;
        }
        self.shallow = hosts;
        Ok(())
    }

    /// Whether a fetch inside has cut history off where the host's is not.
    pub(crate) fn is_shallower(&self, common_dir: &Path) -> bool {
        let [own, hosts] = [self.top.read("shallow", TEXT_LIMIT), files::read(&common_dir.join("shallow"))]
            .map(|list| lines(&list.ok().flatten().unwrap_or_default()));
        !own.is_subset(&hosts)
    }

    /// False if HEAD is locked, or is no longer `old`.
    pub(crate) fn replace_head(&self, old: &Head, new: &Head) -> bool {
        let path = self.admin.join("HEAD");
        let unchanged = || {
            self.top.read(&path, REF_LIMIT).ok().flatten().and_then(|head| Head::parse(&head)).as_ref()
                == Some(old)
        };
        self.top
            .lock(&path)
            .is_ok_and(|lock| unchanged() && lock.commit(new.render().as_bytes(), None).is_ok())
    }

    /// False if the index is locked, or is no longer `old`.
    pub(crate) fn replace_index(&self, old: &IndexFile, new: &IndexFile) -> bool {
        let path = self.admin.join("index");
        let unchanged =
            || self.top.read(&path, TABLE_LIMIT).is_ok_and(|bytes| bytes.unwrap_or_default() == old.bytes);
        self.top
            .lock(&path)
            .is_ok_and(|lock| unchanged() && lock.commit(&new.bytes, Some(new.modified)).is_ok())
    }
}

fn lines(list: &[u8]) -> BTreeSet<Vec<u8>> {
    list.split_inclusive(|byte| *byte == b'\n').map(<[u8]>::to_vec).collect()
}

pub(crate) fn autostashes(top: &Confined, admin: &Path) -> BTreeMap<String, Oid> {
    let read =
        |name| Oid::parse(String::from_utf8_lossy(&top.read(admin.join(name), REF_LIMIT).ok()??).trim());
    AUTOSTASHES.into_iter().filter_map(read).map(|oid| (format!("autostash/{}", oid.short()), oid)).collect()
}

/// The commit in one line of the stash's log.
pub(crate) fn stash_of(line: &str) -> Option<Oid> {
    Oid::parse(line.split(' ').nth(1)?)
}

/// A file that is refused counts as absent, and is noted.
fn tolerate<T>(read: io::Result<Option<T>>, name: &str, damage: &mut Vec<String>) -> io::Result<Option<T>> {
    match read {
        Err(error) if is_refusal(&error) => {
            damage.push(format!("{name}: {error}"));
            Ok(None)
        }
        read => read,
    }
}

fn without_ref(packed: &[u8], name: &str) -> Vec<u8> {
    let (ending, mut dropping) = (format!(" {name}\n"), false);
    let kept = packed.split_inclusive(|byte| *byte == b'\n').filter(|line| {
        // A line that starts with `^` belongs to the tag above it.
        dropping = line.ends_with(ending.as_bytes()) || (dropping && line.starts_with(b"^"));
        !dropping
    });
    kept.collect::<Vec<_>>().concat()
}
