//! The parts of one worktree that every job of a sync works on.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::error::Result;
use crate::objects::pin::Pin;
use crate::objects::quarantine::Quarantine;
use crate::refs::names::Oid;
use crate::refs::packed::Packed;
use crate::repo::config::Config;
use crate::retry::Retry;
use crate::sides::host::{Host, HostState};
use crate::sides::private::Private;
use crate::state::checkout::Checkout;
use crate::state::journal::Journal;
use crate::state::ledger::Update;

/// The host's git dir and the sandbox's, with what lies between them.
pub(super) struct Pair {
    pub(super) checkout: Checkout,
    /// The host's settings.
    pub(super) config: Config,
    pub(super) journal: Journal,
    pub(super) first_refs: Arc<Packed>,
    pub(super) host: Host,
    pub(super) private: Private,
    pub(super) quarantine: Quarantine,
    pub(super) pin: Pin,
    /// The commits that are known to hold an armed repository.
    pub(super) armed: BTreeSet<Oid>,
    /// Those that git has failed to look into.
    pub(super) unjudged: BTreeMap<Oid, Retry>,
}

impl Pair {
    pub(super) fn open(
        checkout: Checkout,
        host: Host,
        config: Config,
        journal: Journal,
        first_refs: Arc<Packed>,
    ) -> Result<Self> {
        Ok(Self {
            private: Private::open(&checkout, first_refs.clone(), &journal.ledger.given)?,
            quarantine: Quarantine::create(&checkout, config.is_partial_clone())?,
            pin: Pin::new(&checkout, config.is_partial_clone()),
            armed: BTreeSet::new(),
            unjudged: BTreeMap::new(),
            checkout,
            config,
            journal,
            first_refs,
            host,
        })
    }

    pub(super) fn fill_quarantine(&mut self) -> Result<()> {
        self.quarantine.fill(&self.private.top)
    }

    /// A git that is killed may have made its changes all the same.
    pub(super) fn update_host(&mut self, updates: &[Update]) -> Result<()> {
        self.host.update(updates).or_else(|error| {
            let refs = self.host.read()?.refs;
            let is_made = |update: &Update| refs.get(&update.name) == update.new.as_ref();
            updates.iter().all(is_made).then_some(()).ok_or(error)
        })
    }

    /// Whatever the host has, and the sandbox is about to be given.
    pub(super) fn lend_commits(&mut self, host: &HostState) -> Result<()> {
        self.pin.lend_commits(&host.refs, host.head_commit())
    }

    /// The same for the host's index.
    pub(super) fn lend_staged(&mut self, host: &HostState) -> Result<()> {
        self.lend_commits(host)?;
        self.pin.lend_staged(host.head_commit())
    }
}
