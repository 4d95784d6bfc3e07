//! Gives the host again what a gc has taken between the arrival of objects and that of the ref, or
//! the index, that leads to them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use cofferdam_diagnostic::log::OrLog;

use super::pair::Pair;
use super::round::{Mode, Round};
use crate::disk::Stamp;
use crate::error::Result;
use crate::objects::delivery::host_has;
use crate::refs::names::Oid;
use crate::repo::command::records;
use crate::repo::repository::Repository;
use crate::retry::Retry;
use crate::sides::census::has_objects;
use crate::sides::host::{Host, HostState};
use crate::state::checkout::Checkout;
use crate::state::journal::Journal;
use crate::state::ledger::Ledger;

/// The live checks take a tenth of the time at most.
const REST: u32 = 9;

#[derive(Default)]
pub(super) struct Repair {
    /// Those of the host's folders of objects, when nothing was missing.
    whole_at: Option<Vec<Stamp>>,
    next: Retry,
}

impl Repair {
    /// `is_troubled` says that this sync has failed at something.
    pub(super) fn run(
        &mut self,
        pair: &mut Pair,
        round: &mut Round,
        is_troubled: bool,
    ) -> Result<()> {
        let is_routine = round.mode == Mode::Live && !is_troubled;
        if (is_routine && !self.next.is_due()) || !has_objects(&pair.private.path) {
            return Ok(());
        }
        let (began, stamps) = (Instant::now(), stamps(&pair.checkout.repository));
        if round.mode == Mode::Live && stamps.is_some() && stamps == self.whole_at {
            return Ok(());
        }
        self.whole_at = None;
        if restore(pair, round)? {
            self.whole_at = stamps;
        }
        self.next.pause(began, REST);
        Ok(())
    }
}

/// Returns whether nothing was missing.
fn restore(pair: &mut Pair, round: &mut Round) -> Result<bool> {
    let (repository, partial) = (
        pair.checkout.repository.clone(),
        pair.config.is_partial_clone(),
    );
    let (tips, start) = (
        tips(&pair.journal.ledger, &round.host),
        pair.journal.ledger.start.clone(),
    );
    let mut wanted = BTreeSet::from_iter(tips.values().cloned());
    if !partial {
        wanted.extend(
            staged(&repository)
                .or_log("list what is staged")
                .unwrap_or_default(),
        );
    }
    // Looked for before the check: one that starts later finds the refs in place.
    if round.mode == Mode::Last
        && !wanted.is_empty()
        && repository.common_dir.join("gc.pid").exists()
    {
        pair.fill_quarantine()?;
        let sheltered = pair.quarantine.shelter(&wanted, start.as_ref());
        if let Err(error) = sheltered {
            round.unfinished = true;
            for (name, oid) in &tips {
                let why = format!("a gc on the host may take it: {error}");
                pair.journal
                    .ledger
                    .unsynced
                    .insert(name.clone(), (oid.clone(), why));
            }
        }
    }
    if wanted.is_empty() || host_has(&repository, partial, &wanted, start.as_ref()) {
        return Ok(true);
    }
    pair.fill_quarantine()?;
    let known = start.iter().cloned().collect();
    let refused = pair.quarantine.deliver(&wanted, &known, start.as_ref())?;
    round.unfinished |= refused.is_empty();
    round.refused.extend(refused);
    for (name, oid) in &tips {
        round.hold_back(pair, name, oid);
    }
    Ok(false)
}

/// What the sandbox's work is at on the host, by ref.
fn tips(ledger: &Ledger, host: &HostState) -> BTreeMap<String, Oid> {
    let parked = ledger
        .parked
        .values()
        .chain(ledger.abandoned.iter().map(|(_, it)| it));
    let places = ledger.owned().chain(parked.map(|parked| &parked.at));
    let refs = places.filter_map(|name| Some((name.as_str(), host.refs.get(name)?)));
    let detached = host.head.as_ref().filter(|head| head.branch().is_none());
    let head = detached.and(host.head_commit()).map(|oid| ("HEAD", oid));
    (refs.chain(head))
        .filter(|(_, tip)| Some(*tip) != ledger.start.as_ref())
        .map(|(name, tip)| (name.to_owned(), tip.clone()))
        .collect()
}

/// The files that the host's index has, and its HEAD has not.
fn staged(repository: &Repository) -> Result<Vec<Oid>> {
    let options = [
        "--cached",
        "--ita-invisible-in-index",
        "--ignore-submodules",
        "-z",
        "HEAD",
    ];
    let listed = repository
        .git()
        .bounded()
        .args(["diff-index"])
        .args(options)
        .run()?;
    let blob = |change: &[u8]| Oid::parse(str::from_utf8(change).ok()?.split(' ').nth(3)?);
    Ok(records(&listed).step_by(2).filter_map(blob).collect())
}

/// They change with any deletion. `None` while one could change unseen.
fn stamps(repository: &Repository) -> Option<Vec<Stamp>> {
    let top = repository.common_dir.join("objects");
    let folders = cofferdam_store::files::children(&top).chain([top]);
    folders
        .map(|folder| Stamp::settled(&folder.metadata().ok()?))
        .collect()
}

/// Whether the host has lost a part of what a run that has ended gave it.
pub(crate) fn is_due(checkout: &Checkout) -> Result<bool> {
    let repository = &checkout.repository;
    if !has_objects(&checkout.private()) || !repository.common_dir.join("objects").exists() {
        return Ok(false);
    }
    let ledger = Journal::open(&checkout.folder)?.ledger;
    let tips = BTreeSet::from_iter(tips(&ledger, &Host::new(checkout).read()?).into_values());
    let partial = ledger.given.is_partial_clone();
    Ok(!tips.is_empty() && !host_has(repository, partial, &tips, ledger.start.as_ref()))
}
