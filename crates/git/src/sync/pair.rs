//! The parts of one worktree that every job of a sync works on.

use std::sync::Arc;

use cofferdam_diagnostic::log::OrLog;

use crate::error::Result;
use crate::objects::pin::Pin;
use crate::objects::quarantine::Quarantine;
use crate::refs::packed::Packed;
use crate::repo::config::Config;
use crate::sides::host::Host;
use crate::sides::private::Private;
use crate::state::checkout::Checkout;
use crate::state::journal::Journal;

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
            private: Private::open(&checkout, first_refs.clone())?,
            quarantine: Quarantine::create(&checkout, config.is_partial_clone())?,
            pin: Pin::new(&checkout.repository, checkout.pin.clone()),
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

    /// The user was told at the start if this cannot work.
    pub(super) fn pin_new_objects(&mut self) {
        self.pin.extend().or_log("pin the host's objects");
    }
}
