//! Moves refs in both directions.

use std::collections::BTreeSet;

use super::{Mirror, Round};
use crate::decide::{self, Reason, Sides, Step};
use crate::error::Result;
use crate::host::Update;
use crate::ledger::Ledger;
use crate::names::{Head, Oid};

/// A sandbox can make refs much faster than the host can take them.
const MAX_OFFERS: usize = 10_000;

impl Round {
    fn sides(&self, name: &str) -> Sides<'_> {
        Sides {
            agreed: self.agreed.get(name),
            inside: self.inside.refs.get(name),
            host: self.host.refs.get(name),
        }
    }

    fn offers(&self) -> impl Iterator<Item = (&String, &Oid)> {
        let offered = self.names.iter().filter(|name| decide::is_offered(name, self.sides(name)));
        offered.filter_map(|name| Some((name, self.inside.refs.get(name)?)))
    }
}

impl Mirror {
    /// The tips that the host must have before any of its refs can change.
    pub(super) fn offered_objects(&self, round: &Round) -> BTreeSet<Oid> {
        let offers = round.offers().chain(round.strays.iter().map(|(name, (oid, _))| (name, oid)));
        let fresh = offers.filter(|(name, oid)| !self.is_parked(name, oid, round)).map(|(_, oid)| oid);
        fresh.chain(self.new_head_commit(round)).cloned().collect()
    }

    /// The branches that a push may move, given that it creates those in `creating` on the remote.
    pub(crate) fn pushable(&mut self, creating: &[String]) -> Result<Vec<String>> {
        let Ledger { made, pushable, started_on, .. } = &mut self.ledger;
        pushable.extend(creating.iter().filter(|name| made.contains(*name)).cloned());
        let names = pushable.iter().chain(started_on.iter()).cloned().collect();
        self.save()?;
        Ok(names)
    }

    fn agree(&mut self, round: &mut Round, name: &str, value: Option<Oid>) {
        if value.is_none() {
            self.ledger.made.remove(name);
            self.ledger.pushable.remove(name);
        }
        round.agreed.set(name, value.clone());
        self.ledger.agreed.insert(name.to_owned(), value);
    }

    /// Moves the host's branches. Returns the refs that the sandbox is to take from the host.
    pub(super) fn send_refs(&mut self, round: &mut Round) -> Result<Vec<String>> {
        let (mut incoming, mut updates, mut in_use) = (Vec::new(), Vec::new(), None);
        self.ledger.unsynced.clear();
        let excess: BTreeSet<String> =
            round.offers().skip(MAX_OFFERS).map(|(name, _)| name.clone()).collect();
        for name in round.names.clone() {
            let sides = round.sides(&name);
            let (inside, host) = (sides.inside.cloned(), sides.host.cloned());
            let offer = inside.as_ref().filter(|_| decide::is_offered(&name, sides));
            if let Some(oid) = offer.filter(|_| excess.contains(&name)) {
                self.ledger
                    .unsynced
                    .insert(name.clone(), (oid.clone(), format!("over {MAX_OFFERS} refs have changed")));
            }
            if offer.is_some_and(|oid| excess.contains(&name) || self.hold_back(&name, oid, round)) {
                round.stuck.insert(name);
                continue;
            }
            let reason = match decide::step(&name, sides, self.ledger.owns(&name), |tip, below| {
                self.host.contains(tip, below)
            }) {
                Step::Outward => {
                    let in_use = match &in_use {
                        Some(known) => known,
                        None => in_use.insert(self.host.branches_in_use(round.host.head.as_ref())?),
                    };
                    let obstacle = self.obstacle(&name, round, in_use);
                    updates.extend(obstacle.is_none().then(|| Update {
                        name: name.clone(),
                        old: host,
                        new: inside.clone(),
                    }));
                    obstacle
                }
                Step::Park(reason) => Some(reason),
                Step::Agree => {
                    self.agree(round, &name, host);
                    None
                }
                Step::Inward => {
                    incoming.push(name.clone());
                    None
                }
                Step::Leave => None,
            };
            round.strays.extend(inside.zip(reason).map(|stray| (name, stray)));
        }
        for (Update { name, old, new }, outcome) in self.update_host(updates, round)? {
            if outcome.is_ok() {
                if old.is_none() {
                    self.ledger.made.insert(name.clone());
                }
                self.agree(round, &name, new);
            } else {
                round.strays.extend(new.map(|oid| (name.clone(), (oid, Reason::Locked))));
                round.stuck.insert(name);
            }
        }
        Ok(incoming)
    }

    fn obstacle(&self, name: &str, round: &Round, in_use: &BTreeSet<String>) -> Option<Reason> {
        let is_on = |head: Option<&Head>| head.and_then(Head::branch) == Some(name);
        let was_on = is_on(self.ledger.heads.as_ref().map(|heads| &heads.host));
        let host_switched_to_it =
            is_on(round.host.head.as_ref()) && !was_on && !is_on(round.inside.head.as_ref());
        if in_use.contains(name) || host_switched_to_it {
            return Some(Reason::CheckedOut);
        }
        (round.host.refs.get(name).is_none() && !self.is_fit_name(name, round))
            .then_some(Reason::AmbiguousName)
    }

    pub(super) fn is_fit_name(&self, name: &str, round: &Round) -> bool {
        let remotes: Vec<String> =
            self.config.each("remote", "url").map(|(remote, _)| remote.to_owned()).collect();
        decide::is_fit_name(name, &round.host.refs, &remotes)
    }

    /// Whether the host refused this object. If so, that is recorded.
    pub(super) fn hold_back(&mut self, name: &str, oid: &Oid, round: &Round) -> bool {
        let Some(refusal) = round.refused.get(oid) else { return false };
        if refusal.holds_work {
            let mut why = refusal.why.clone();
            if self.private.is_shallower(&self.unit.repository.common_dir) {
                why += "; if a shallow fetch has cut its history, run `git fetch --unshallow` inside";
            }
            self.ledger.unsynced.insert(name.to_owned(), (oid.clone(), why));
        } else {
            self.warnings.push(format!("{name}: {}", refusal.why));
        }
        true
    }

    /// Tries them as one transaction, and then in halves, so that a failure holds back no other.
    pub(super) fn update_host(
        &mut self,
        updates: Vec<Update>,
        round: &mut Round,
    ) -> Result<Vec<(Update, Result<()>)>> {
        let (mut outcomes, mut pending) = (Vec::new(), vec![&updates[..]]);
        if !updates.is_empty() {
            self.intend(&updates, None)?;
        }
        while let Some(group) = pending.pop().filter(|group| !group.is_empty()) {
            match (self.host.update(group), group) {
                (Ok(()), _) => {
                    group.iter().for_each(|update| round.host.refs.set(&update.name, update.new.clone()));
                    outcomes.extend(group.iter().map(|update| (update.clone(), Ok(()))));
                }
                (Err(error), [update]) => {
                    self.unfinished = true;
                    outcomes.push((update.clone(), Err(error)));
                }
                (Err(_), _) => pending.extend(group.chunks(group.len().div_ceil(2))),
            }
        }
        Ok(outcomes)
    }

    pub(super) fn receive_refs(&mut self, round: &mut Round, names: Vec<String>, index_arrived: bool) {
        if !names.is_empty() {
            // The user was told at the start if this cannot work.
            let _ = self.pin.extend();
            self.unfinished |= self.private.extend_shallow(&self.unit.repository.common_dir).is_err();
        }
        for name in names {
            let is_on = |head: &Head| head.branch() == Some(&name);
            // A branch that is checked out may move only along with its files and its index.
            let current = round.inside.head.as_ref().is_some_and(is_on);
            let followed = index_arrived && round.host.head.as_ref().is_some_and(is_on);
            if (current && !followed)
                || round.inside.other_heads.iter().any(is_on)
                || round.inside.refs.symbolic.contains_key(&name)
            {
                continue;
            }
            let new = round.host.refs.get(&name).cloned();
            if self.private.update(&name, round.inside.refs.get(&name), new.as_ref()).is_ok() {
                round.inside.refs.set(&name, new.clone());
                self.agree(round, &name, new);
            } else {
                self.unfinished = true;
            }
        }
    }
}
