//! Moves objects from the quarantine to the host, whose own git checks them.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Seek;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use cofferdam_diagnostic::log::OrLog;

use super::quarantine::{MEMORY_LIMIT, Quarantine};
use crate::error::{GitError, Result};
use crate::refs::names::Oid;
use crate::repo::repository::Repository;

/// As in git, a transfer of more objects is kept as a pack.
const UNPACK_LIMIT: u32 = 100;
/// How long one sync may spend on telling the bad from the good, by halves.
pub(crate) const SORTING_TIME: Duration = Duration::from_secs(30);

/// Why an object, or one that it leads to, stays off the host.
#[derive(Debug, Clone)]
pub(crate) struct Refusal {
    pub(crate) why: String,
    /// False if the sandbox does not have the object either.
    pub(crate) holds_work: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Load {
    /// What neither the host nor the pin has.
    New,
    Whole,
    /// The whole, in a pack that the host cannot have had before.
    FreshPack,
}

impl Quarantine {
    /// Gives the host `wanted` and all that they lead to. `known` are commits that it should have
    /// in full, and `start` is the run's first. A refused object holds back only those that lead to
    /// it.
    pub(crate) fn deliver(
        &self,
        wanted: &BTreeSet<Oid>,
        known: &BTreeSet<Oid>,
        start: Option<&Oid>,
    ) -> Result<BTreeMap<Oid, Refusal>> {
        let (mut refused, all) = (BTreeMap::new(), Vec::from_iter(wanted));
        let at_once = || self.transfer(&all, known, Load::New);
        if all.is_empty() || at_once().or_log("deliver all objects at once").is_some() {
            return Ok(refused);
        }
        // A gc on the host may have taken a part of what an earlier sync gave it.
        let floor = floor(&self.repository, start);
        let is_known = known.is_empty() || self.check(lines(known, &floor)).is_ok();
        let known = if is_known { known } else { &floor };

        let git = self.git().args(["cat-file", "--batch-check"]);
        let listed = git.input(lines(wanted, [])).text()?;
        let missing = listed
            .lines()
            .filter_map(|line| line.strip_suffix(" missing"));
        let lost = Refusal {
            why: "the object is missing".into(),
            holds_work: self.unread().is_some(),
        };
        refused.extend(missing.filter_map(|oid| Some((Oid::parse(oid)?, lost.clone()))));
        let present = Vec::from_iter(wanted.iter().filter(|oid| !refused.contains_key(*oid)));

        let (mut pending, began) = (vec![&present[..]], Instant::now());
        while let Some(group) = pending.pop().filter(|group| !group.is_empty()) {
            // The second way also sends what only the pin still has.
            let new = self.transfer(group, known, Load::New);
            match new.or_else(|_| self.transfer(group, known, Load::Whole)) {
                Err(GitError::Failed { .. })
                    if group.len() > 1 && began.elapsed() < SORTING_TIME =>
                {
                    pending.extend(group.chunks(group.len().div_ceil(2)));
                }
                Err(GitError::Failed { stderr: why, .. }) => {
                    let refusal = Refusal {
                        why,
                        holds_work: true,
                    };
                    refused.extend(group.iter().map(|oid| ((*oid).clone(), refusal.clone())));
                }
                outcome => outcome?,
            }
        }
        Ok(refused)
    }

    /// As [`Self::deliver`], for the usual case. It spares the walk that shows the host's history to
    /// be whole, which grows with the repository: git takes no object that leads to one it lacks.
    pub(crate) fn deliver_quickly(&self, wanted: &BTreeSet<Oid>, known: &BTreeSet<Oid>) -> bool {
        let attempt = || {
            self.send(lines(wanted, known), Load::New)?;
            let git = self.repository.git().args(["cat-file", "--batch-check"]);
            git.input(lines(wanted, [])).text()
        };
        // A partial clone's git checks no links.
        !self.partial
            && attempt()
                .or_log("deliver objects")
                .is_some_and(|it| !it.contains("missing"))
    }

    /// Puts `tips`, which refs lead to by now, out of the reach of a gc that is under way. It deletes
    /// only the packs that it found before it read the refs.
    pub(crate) fn shelter(&self, tips: &BTreeSet<Oid>, start: Option<&Oid>) -> Result<()> {
        self.transfer(
            &Vec::from_iter(tips),
            &floor(&self.repository, start),
            Load::FreshPack,
        )
    }

    fn transfer(&self, wanted: &[&Oid], known: &BTreeSet<Oid>, load: Load) -> Result<()> {
        let revisions = lines(wanted.iter().copied(), known);
        self.send(revisions.clone(), load)?;
        self.check(revisions)
    }

    fn send(&self, revisions: String, load: Load) -> Result<()> {
        let mut pack = tempfile::tempfile_in(self.path())?;
        let options: &[&str] = match load {
            Load::New => &["--local"],
            Load::Whole => &[],
            Load::FreshPack => &["--no-reuse-object", "--compression=1"],
        };
        let packer = [
            "pack-objects",
            "--quiet",
            "--revs",
            "--stdout",
            "--window=0",
        ];
        self.git()
            .args(packer)
            .args(options)
            .args(self.partial.then_some("--missing=allow-any"))
            .input(revisions)
            .output_file(pack.try_clone()?)
            .run()?;

        let mut count = [0; 4];
        pack.read_exact_at(&mut count, 8)?;
        pack.rewind()?;
        let receiver: &[&str] = match u32::from_be_bytes(count) {
            0 => &[],
            _ if self.partial => &["index-pack", "--stdin", "--fsck-objects", "--promisor"],
            1..UNPACK_LIMIT if load != Load::FreshPack => &["unpack-objects", "-q", "--strict"],
            _ => &["index-pack", "--stdin", "--strict"],
        };
        if !receiver.is_empty() {
            let git = self.repository.git().memory(MEMORY_LIMIT);
            git.args(receiver).input_file(pack).run()?;
        }
        Ok(())
    }

    fn check(&self, revisions: String) -> Result<()> {
        check(&self.repository, self.partial, revisions)
    }
}

/// Whether the host has all that `tips` lead to, down to the run's `start`.
pub(crate) fn host_has(
    repository: &Repository,
    partial: bool,
    tips: &BTreeSet<Oid>,
    start: Option<&Oid>,
) -> bool {
    let has = |floor: Option<&Oid>| check(repository, partial, lines(tips, floor)).is_ok();
    has(start) || (start.is_some() && floor(repository, start).is_empty() && has(None))
}

/// `start`, unless the host has pruned it.
fn floor(repository: &Repository, start: Option<&Oid>) -> BTreeSet<Oid> {
    let is_gone = |oid: &Oid| {
        let git = repository.git().args(["cat-file", "-e", oid.as_str()]);
        git.answer().is_ok_and(|exists| !exists)
    };
    start
        .filter(|oid| !is_gone(oid))
        .cloned()
        .into_iter()
        .collect()
}

fn check(repository: &Repository, partial: bool, revisions: String) -> Result<()> {
    let git = repository.git().args(["rev-list", "--objects", "--quiet"]);
    git.args(partial.then_some("--missing=allow-promisor"))
        .args(["--stdin"])
        .input(revisions)
        .run()
        .map(drop)
}

fn lines<'a>(
    wanted: impl IntoIterator<Item = &'a Oid>,
    known: impl IntoIterator<Item = &'a Oid>,
) -> String {
    let wanted = wanted.into_iter().map(|oid| format!("{oid}\n"));
    wanted
        .chain(known.into_iter().map(|oid| format!("^{oid}\n")))
        .collect()
}
