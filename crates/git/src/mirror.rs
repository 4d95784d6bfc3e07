//! Keeps one worktree's private git dir and the host's repository in step.
//!
//! A sync compares each side with what they last agreed on, so it needs no record of what happened in
//! between, and the same code recovers from a crash.

mod branches;
mod head;
mod parking;
mod pushes;
mod staging;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use self::pushes::Pushes;
use self::staging::Staging;
use crate::config::Config;
use crate::decide::Reason;
use crate::error::{GitError, Result};
use crate::host::{Host, HostState, Update};
use crate::ledger::{Heads, Intent, Ledger, Unit};
use crate::names::{BRANCHES, Oid};
use crate::packed::Packed;
use crate::pin::Pin;
use crate::private::{Inside, Private};
use crate::quarantine::{Quarantine, Refusal};
use crate::refs::Refs;
use crate::{files, lfs, seed};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    /// Waits for nothing.
    Live,
    /// Waits for remotes, and tries again what was refused before.
    Asked,
    /// Like `Asked`, but the container has ended, so nothing goes inward.
    Last,
}

pub(crate) struct Mirror {
    pub(crate) unit: Unit,
    pub(crate) ledger: Ledger,
    saved: Ledger,
    config: Config,
    first_refs: Arc<Packed>,
    host: Host,
    private: Private,
    quarantine: Quarantine,
    pin: Pin,
    staging: Staging,
    pushes: Pushes,
    /// What the last sync could not read or pass on, for people.
    pub(crate) warnings: Vec<String>,
    /// Whether the last sync met a lock, so that another should follow.
    pub(crate) unfinished: bool,
    /// Whether it was the host's index that was locked.
    pub(crate) index_locked: bool,
}

/// One sync's view of both sides. It follows the changes that the sync makes.
struct Round {
    inside: Inside,
    host: HostState,
    agreed: Refs,
    /// Whether the private git dir may be written to.
    inward: bool,
    /// The refs that need a decision.
    names: BTreeSet<String>,
    /// Commits that have no ref to go to on the host, by a name that is no ref's.
    strays: BTreeMap<String, (Oid, Reason)>,
    refused: BTreeMap<Oid, Refusal>,
    /// The branches that could not move this time.
    stuck: BTreeSet<String>,
}

impl Mirror {
    /// Gives a furnished private git dir the host's refs and index.
    pub(crate) fn start(
        unit: Unit,
        config: Config,
        mut ledger: Ledger,
        notices: &mut Vec<String>,
    ) -> Result<Self> {
        let mut host = Host::new(&unit);
        let first_refs = seed::fill(&unit, &host.read()?, &mut ledger)?;
        let mut mirror = Self::new(unit, host, config, ledger, first_refs)?;
        let pinned = if mirror.ledger.unsynced.is_empty() { mirror.pin.renew() } else { mirror.pin.extend() };
        if let Err(error) = pinned {
            notices
                .push(format!("a `git gc` on the host could take objects that the sandbox needs: {error}"));
        }
        mirror.private.extend_shallow(&mirror.unit.repository.common_dir)?;
        mirror.seed_index(notices)?;
        files::save(&mirror.unit.ledger(), &mirror.ledger)?;
        Ok(mirror)
    }

    /// Takes over from a process that has died.
    pub(crate) fn resume(unit: Unit, store: PathBuf) -> Result<Self> {
        if !unit.repository.common_dir.join("objects").exists() {
            return Err(GitError::RepositoryGone { path: unit.repository.common_dir, store });
        }
        let ledger = files::load(&unit.ledger())?.unwrap_or_default();
        let first_refs = Packed::parse(fs_err::read(unit.first_refs())?, &unit.scope());
        let config = unit.repository.config()?.all;
        let host = Host::new(&unit);
        let mut mirror = Self::new(unit, host, config, ledger, first_refs)?;
        mirror.staging.load(&mirror.unit)?;
        mirror.host.release_index()?;
        Ok(mirror)
    }

    fn new(unit: Unit, host: Host, config: Config, ledger: Ledger, first_refs: Arc<Packed>) -> Result<Self> {
        let repository = &unit.repository;
        Ok(Self {
            host,
            private: Private::open(&unit.private(), repository.admin(), unit.scope(), first_refs.clone())?,
            quarantine: Quarantine::create(
                unit.quarantine(),
                repository,
                &unit.pin,
                config.is_partial_clone(),
            )?,
            pin: Pin::new(repository, unit.pin.clone()),
            staging: Staging::default(),
            pushes: Pushes::default(),
            saved: ledger.clone(),
            warnings: Vec::new(),
            unfinished: false,
            index_locked: false,
            unit,
            ledger,
            config,
            first_refs,
        })
    }

    pub(crate) fn sync(&mut self, mode: Mode) -> Result<()> {
        let mut round = self.begin(mode)?;
        self.unfinished = false;
        self.warnings = std::mem::take(&mut round.inside.damage);
        let mut wanted = self.offered_objects(&round);
        if !wanted.is_empty() || self.staging.is_behind(&round.inside) {
            self.quarantine.fill(&self.private)?;
            lfs::deliver(&self.private.top, &lfs::objects(&self.unit.repository, &self.config))?;
        }
        let staged = self.compare_indexes(&round)?;
        wanted.extend(staged.blobs());
        round.refused = self.deliver(&wanted, &round, mode)?;

        // The index goes first, so that no commit on either side can undo the other side's last one.
        let index_arrived = self.exchange_indexes(staged, &round)?;
        let incoming = self.send_refs(&mut round)?;
        let follow = self.send_head(&mut round)?;
        if round.inward {
            self.receive_refs(&mut round, incoming, index_arrived);
        }
        self.settle_head(&mut round, follow, index_arrived);
        self.park(&mut round)?;
        self.save()?;
        self.confirm_pushes(&mut round, mode)?;
        if mode == Mode::Last {
            self.repair(&round)?;
            self.check_sparse();
        }
        self.save()
    }

    fn begin(&mut self, mode: Mode) -> Result<Round> {
        if let Some(intent) = &self.ledger.intent {
            self.host.release_refs(&intent.updates, intent.began)?;
        }
        let (inside, host) = (self.private.read()?, self.host.read()?);
        self.resolve_intent(&host);
        let agreed =
            Refs { packed: self.first_refs.clone(), loose: self.ledger.agreed.clone(), ..Refs::default() };
        let names = &agreed.differences(&inside.refs) | &agreed.differences(&host.refs);
        let stashes = inside.stashes.iter().map(|(name, oid)| (name.clone(), (oid.clone(), Reason::Stash)));
        let detached = inside.other_heads.iter().filter(|head| mode == Mode::Last && head.branch().is_none());
        let detached = detached.filter_map(|head| inside.refs.resolve(head));
        let detached =
            detached.map(|oid| (format!("worktrees/{}", oid.short()), (oid.clone(), Reason::Detached)));
        Ok(Round {
            inward: mode != Mode::Last && inside.head.is_some(),
            strays: stashes.chain(detached).collect(),
            refused: BTreeMap::new(),
            stuck: BTreeSet::new(),
            names,
            inside,
            host,
            agreed,
        })
    }

    /// Counts as agreed those changes of an interrupted sync that the host shows.
    fn resolve_intent(&mut self, host: &HostState) {
        let Some(Intent { updates, heads, .. }) = self.ledger.intent.take() else { return };
        for Update { name, old, new } in updates {
            if name.starts_with(BRANCHES) && host.refs.get(&name) == new.as_ref() {
                if old.is_none() {
                    self.ledger.made.insert(name.clone());
                }
                self.ledger.agreed.insert(name, new);
            }
        }
        if let Some(heads) = heads.filter(|heads| host.head.as_ref() == Some(&heads.host)) {
            self.ledger.heads = Some(heads);
        }
    }

    /// Records changes to the host's refs before they are made, for [`Self::resolve_intent`].
    fn intend(&mut self, updates: &[Update], heads: Option<Heads>) -> Result<()> {
        self.ledger.intent = Some(Intent { began: SystemTime::now(), updates: updates.to_vec(), heads });
        let saved = self.save();
        self.ledger.intent = None;
        saved
    }

    fn save(&mut self) -> Result<()> {
        if self.ledger != self.saved {
            files::save(&self.unit.ledger(), &self.ledger)?;
            self.saved = self.ledger.clone();
        }
        Ok(())
    }

    fn deliver(
        &mut self,
        wanted: &BTreeSet<Oid>,
        round: &Round,
        mode: Mode,
    ) -> Result<BTreeMap<Oid, Refusal>> {
        let head = round.host.head.as_ref().and_then(|head| round.host.refs.resolve(head));
        let moving = round.names.iter().filter(|name| round.inside.refs.get(name) != round.agreed.get(name));
        let known = moving.filter_map(|name| round.host.refs.get(name)).chain(head).cloned().collect();
        let refused = self.quarantine.deliver(wanted, &known)?;
        if refused.is_empty() || mode == Mode::Live {
            return Ok(refused);
        }
        self.quarantine.distrust();
        self.quarantine.fill(&self.private)?;
        self.quarantine.deliver(&refused.into_keys().collect(), &known)
    }

    /// A gc on the host can take objects between their arrival and that of the ref that leads to them.
    fn repair(&mut self, round: &Round) -> Result<()> {
        let places = self.ledger.owned().chain(self.ledger.parked.values().map(|parked| &parked.at));
        let head = round.host.head.as_ref().and_then(|head| round.host.refs.resolve(head));
        let tips = places.filter_map(|name| round.host.refs.get(name)).chain(head);
        let tips: BTreeSet<Oid> =
            tips.filter(|tip| Some(*tip) != self.ledger.start.as_ref()).cloned().collect();
        if !tips.is_empty() && !self.quarantine.host_has(&tips, self.ledger.start.as_ref()) {
            self.quarantine.fill(&self.private)?;
            let refused = self.quarantine.deliver(&tips, &BTreeSet::new())?;
            self.warnings.extend(
                refused
                    .iter()
                    .map(|(oid, refusal)| format!("{oid} is incomplete on the host: {}", refusal.why)),
            );
        }
        Ok(())
    }

    /// Where the host's HEAD is now.
    pub(crate) fn host_state(&mut self) -> Result<HostState> {
        self.host.read()
    }
}
