//! Keeps work that may not move a branch under `refs/cofferdam/`.

use super::{Mirror, Round};
use crate::decide::{self, Reason};
use crate::error::{GitError, Result};
use crate::host::Update;
use crate::ledger::Parked;
use crate::names::Oid;

impl Mirror {
    pub(super) fn is_parked(&self, name: &str, oid: &Oid, round: &Round) -> bool {
        self.ledger
            .parked
            .get(name)
            .is_some_and(|parked| parked.oid == *oid && round.host.refs.get(&parked.at) == Some(oid))
    }

    /// Gives each stray a ref on the host, and takes back those that are no longer needed.
    pub(super) fn park(&mut self, round: &mut Round) -> Result<()> {
        let mut updates = self.release_parked(round);
        let (mut planned, mut taken) = (Vec::new(), None);
        for (name, (oid, reason)) in round.strays.clone() {
            if self.is_parked(&name, &oid, round) {
                self.ledger.parked.entry(name).and_modify(|parked| parked.reason = reason);
            } else if !self.hold_back(&name, &oid, round) {
                let taken = taken.get_or_insert_with(|| round.host.refs.clone());
                let earlier =
                    self.ledger.parked.get(&name).filter(|parked| taken.get(&parked.at) == Some(&parked.oid));
                let free = || decide::parking_place(&self.unit.scope().parking, &name, &oid, taken);
                let at = earlier.map_or_else(free, |parked| parked.at.clone());
                updates.push(Update {
                    name: at.clone(),
                    old: taken.get(&at).cloned(),
                    new: Some(oid.clone()),
                });
                taken.set(&at, Some(oid.clone()));
                planned.push((name, Parked { at, oid, reason }));
            }
        }
        let outcomes = self.update_host(updates, round)?;
        let failure =
            outcomes.iter().find_map(|(_, outcome)| outcome.as_ref().err().map(GitError::to_string));
        for (name, parked) in planned {
            if round.host.refs.get(&parked.at) == Some(&parked.oid) {
                self.ledger.parked.insert(name, parked);
            } else {
                self.ledger.unsynced.insert(name, (parked.oid, failure.clone().unwrap_or_default()));
            }
        }
        Ok(())
    }

    /// A parked ref goes once a branch holds its work, or its stash is dropped. Any other stays for good.
    fn release_parked(&mut self, round: &Round) -> Vec<Update> {
        let over = |name: &String| {
            !round.strays.contains_key(name) && !round.stuck.contains(name) && round.inside.head.is_some()
        };
        let mut deletions = Vec::new();
        for (name, parked) in self.ledger.parked.extract_if(.., |name, _| over(name)).collect::<Vec<_>>() {
            if round.host.refs.get(&parked.at) != Some(&parked.oid) {
                continue;
            }
            let tips: Vec<&Oid> = [&name]
                .into_iter()
                .chain(self.ledger.owned())
                .filter_map(|name| round.host.refs.get(name))
                .collect();
            if parked.reason == Reason::Stash || tips.iter().any(|tip| self.host.contains(tip, &parked.oid)) {
                deletions.push(Update { name: parked.at, old: Some(parked.oid), new: None });
            } else {
                self.ledger.abandoned.push((name, parked));
            }
        }
        deletions
    }
}
