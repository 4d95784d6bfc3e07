//! A bare repository of the host's own, where the sandbox's objects are sorted before any reaches
//! the host.
//!
//! Only object bytes are copied in: never a pack index, a commit graph, alternates or settings.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};

use cofferdam_diagnostic::log::OrLog;
use cofferdam_store::confined::is_refusal;
use cofferdam_store::{Confined, files};

use crate::disk;
use crate::error::{GitError, Result};
use crate::refs::names::{Oid, is_hex};
use crate::repo::command::Git;
use crate::repo::repository::Repository;
use crate::state::checkout::Checkout;

const SHARED_INDEX_LIMIT: u64 = 256 << 20;
const LOOSE_LIMIT: u64 = 4 << 30;
pub(crate) const PACK_LIMIT: u64 = 32 << 30;
/// As in git, a transfer of more objects is kept as a pack.
const UNPACK_LIMIT: u32 = 100;

pub(crate) struct Quarantine {
    path: PathBuf,
    repository: Repository,
    partial: bool,
    /// The files that have been taken, relative to the private git dir.
    taken: BTreeSet<PathBuf>,
    /// Whether one of them could not be read.
    incomplete: bool,
}

/// Why an object, or one that it leads to, stays off the host.
#[derive(Debug, Clone)]
pub(crate) struct Refusal {
    pub(crate) why: String,
    /// False if the sandbox does not have the object either.
    pub(crate) holds_work: bool,
}

impl Quarantine {
    /// Starts empty. It borrows the host's objects, and the pinned ones.
    pub(crate) fn create(checkout: &Checkout, partial: bool) -> Result<Self> {
        let (
            path,
            Checkout {
                repository, pin, ..
            },
        ) = (checkout.quarantine(), checkout);
        files::remove(&path)?;
        disk::make_bare(&path, &repository.object_format)?;
        let objects = repository.common_dir.join("objects");
        fs_err::write(
            path.join("objects/info/alternates"),
            [disk::bytes_of(&objects), b"\n", disk::bytes_of(pin), b"\n"].concat(),
        )?;
        Ok(Self {
            path,
            repository: repository.clone(),
            partial,
            taken: BTreeSet::new(),
            incomplete: false,
        })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn oid_length(&self) -> usize {
        self.repository.oid_length()
    }

    pub(crate) fn git(&self) -> Git {
        Git::on(&self.path).without_settings()
    }

    /// Makes the next [`Self::fill`] take every file again.
    pub(crate) fn distrust(&mut self) {
        self.taken.clear();
        self.incomplete = false;
    }

    /// Takes what is new in the private git dir. Git packs an object before it deletes it, so packs
    /// come last.
    pub(crate) fn fill(&mut self, top: &Confined) -> Result<()> {
        let objects = Path::new("objects");
        for folder in top.entries(objects)? {
            let Some(prefix) = folder
                .name
                .to_str()
                .filter(|name| name.len() == 2 && is_hex(name))
            else {
                continue;
            };
            for file in top.entries(objects.join(prefix))? {
                if file
                    .name
                    .to_str()
                    .is_some_and(|rest| rest.len() + 2 == self.oid_length() && is_hex(rest))
                {
                    let path = objects.join(prefix).join(file.name);
                    self.copy(top, &path, &path, LOOSE_LIMIT)?;
                }
            }
        }
        for file in top.entries("objects/pack")? {
            let path = objects.join("pack").join(&file.name);
            let finished = file
                .name
                .to_str()
                .is_some_and(|name| name.ends_with(".pack") && !name.starts_with('.'));
            if finished && let Some(pack) = self.open_new(top, &path, PACK_LIMIT)? {
                self.taken.insert(path);
                let limit = format!("--max-input-size={PACK_LIMIT}");
                let indexed = self
                    .git()
                    .args(["index-pack", "--stdin", &limit])
                    .input_file(pack)
                    .run();
                self.incomplete |= indexed.or_log("take a pack").is_none();
            }
        }
        match disk::read(&self.repository.common_dir.join("shallow"))? {
            Some(shallow) => Ok(fs_err::write(self.path.join("shallow"), shallow)?),
            None => Ok(files::remove(&self.path.join("shallow"))?),
        }
    }

    /// Takes the other halves of a split index from a git dir.
    pub(crate) fn take_shared_indexes(&mut self, top: &Confined, admin: &Path) -> Result<()> {
        for file in top.entries(admin)? {
            if file
                .name
                .to_str()
                .and_then(|name| name.strip_prefix("sharedindex."))
                .and_then(Oid::parse)
                .is_some()
            {
                self.copy(
                    top,
                    &admin.join(&file.name),
                    file.name.as_ref(),
                    SHARED_INDEX_LIMIT,
                )?;
            }
        }
        Ok(())
    }

    /// `None` for a file that has been taken, or cannot be.
    fn open_new(
        &mut self,
        top: &Confined,
        path: &Path,
        limit: u64,
    ) -> Result<Option<std::fs::File>> {
        if self.taken.contains(path) {
            return Ok(None);
        }
        match files::optional(top.file(path, limit)) {
            Err(error) if is_refusal(&error) => {
                self.incomplete = true;
                Ok(None)
            }
            file => Ok(file?),
        }
    }

    fn copy(&mut self, top: &Confined, from: &Path, to: &Path, limit: u64) -> Result<()> {
        let Some(source) = self.open_new(top, from, limit)? else {
            return Ok(());
        };
        let to = self.path.join(to);
        fs_err::create_dir_all(to.parent().unwrap_or(&self.path))?;
        io::copy(&mut source.take(limit), &mut fs_err::File::create(&to)?)?;
        self.taken.insert(from.to_owned());
        Ok(())
    }

    /// Gives the host `wanted` and all that they lead to, checked by its own git. `known` are
    /// commits that it has in full. A refused object holds back only those that lead to it.
    pub(crate) fn deliver(
        &self,
        wanted: &BTreeSet<Oid>,
        known: &BTreeSet<Oid>,
    ) -> Result<BTreeMap<Oid, Refusal>> {
        let mut refused = BTreeMap::new();
        let all: Vec<&Oid> = wanted.iter().collect();
        if all.is_empty()
            || self
                .transfer(&all, known, true)
                .or_log("deliver all objects at once")
                .is_some()
        {
            return Ok(refused);
        }
        let (missing, present): (Vec<&Oid>, Vec<&Oid>) = {
            let listed = self
                .git()
                .args(["cat-file", "--batch-check"])
                .input(lines(&all, &BTreeSet::new()))
                .text()?;
            let missing: BTreeSet<Oid> = listed
                .lines()
                .filter_map(|line| Oid::parse(line.strip_suffix(" missing")?))
                .collect();
            all.iter().partition(|oid| missing.contains(oid))
        };
        let lost = Refusal {
            why: "the object is missing".into(),
            holds_work: self.incomplete,
        };
        refused.extend(missing.into_iter().map(|oid| (oid.clone(), lost.clone())));
        let mut pending = vec![&present[..]];
        while let Some(group) = pending.pop().filter(|group| !group.is_empty()) {
            // The second way also sends what only the pin still has, after a gc on the host.
            match (
                self.transfer(group, known, true)
                    .or_else(|_| self.transfer(group, known, false)),
                group,
            ) {
                (Ok(()), _) => {}
                (Err(GitError::Failed { stderr, .. }), [oid]) => {
                    refused.insert(
                        (*oid).clone(),
                        Refusal {
                            why: stderr,
                            holds_work: true,
                        },
                    );
                }
                (Err(GitError::Failed { .. }), _) => {
                    pending.extend(group.chunks(group.len().div_ceil(2)))
                }
                (Err(error), _) => return Err(error),
            }
        }
        Ok(refused)
    }

    fn transfer(&self, wanted: &[&Oid], known: &BTreeSet<Oid>, local: bool) -> Result<()> {
        let revisions = lines(wanted, known);
        let mut pack = tempfile::tempfile_in(&self.path)?;
        let packer = self.git().args([
            "pack-objects",
            "--quiet",
            "--revs",
            "--stdout",
            "--window=0",
        ]);
        let packer = packer
            .args(local.then_some("--local"))
            .args(self.partial.then_some("--missing=allow-any"));
        packer
            .input(revisions.clone())
            .output_file(pack.try_clone()?)
            .run()?;

        let mut count = [0; 4];
        std::os::unix::fs::FileExt::read_exact_at(&pack, &mut count, 8)?;
        pack.rewind()?;
        let receiver: &[&str] = match u32::from_be_bytes(count) {
            0 => &[],
            _ if self.partial => &["index-pack", "--stdin", "--fsck-objects", "--promisor"],
            1..UNPACK_LIMIT => &["unpack-objects", "-q", "--strict"],
            _ => &["index-pack", "--stdin", "--strict"],
        };
        if !receiver.is_empty() {
            self.repository
                .git()
                .args(receiver)
                .input_file(pack)
                .run()?;
        }
        self.check(revisions)
    }

    /// Whether the host has all that `tips` lead to, down to `known`.
    pub(crate) fn host_has(&self, tips: &BTreeSet<Oid>, known: Option<&Oid>) -> bool {
        self.check(lines(
            &tips.iter().collect::<Vec<_>>(),
            &known.cloned().into_iter().collect(),
        ))
        .is_ok()
    }

    fn check(&self, revisions: String) -> Result<()> {
        let checker = self
            .repository
            .git()
            .args(["rev-list", "--objects", "--quiet"]);
        checker
            .args(self.partial.then_some("--missing=allow-promisor"))
            .args(["--stdin"])
            .input(revisions)
            .run()
            .map(drop)
    }
}

fn lines(wanted: &[&Oid], known: &BTreeSet<Oid>) -> String {
    wanted
        .iter()
        .map(|oid| format!("{oid}\n"))
        .chain(known.iter().map(|oid| format!("^{oid}\n")))
        .collect()
}
