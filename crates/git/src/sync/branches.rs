//! Moves refs in both directions.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use cofferdam_diagnostic::log::OrLog;

use super::pair::Pair;
use super::round::Round;
use crate::error::Result;
use crate::inspect::embedded;
use crate::refs::decide::{self, Reason, Step};
use crate::refs::names::{Head, Oid};
use crate::state::ledger::Update;

/// A sandbox can make refs much faster than the host can take them.
const MAX_OFFERS: usize = 10_000;

/// Moves the host's branches. Returns the refs that the sandbox is to take from the host.
pub(super) fn send(pair: &mut Pair, round: &mut Round) -> Result<Vec<String>> {
    hold_back_offers(pair, round);
    let (mut incoming, mut outgoing) = (Vec::new(), Vec::new());
    for name in &round.names - &round.stuck {
        let (sides, owned) = (round.sides(&name), pair.journal.ledger.owns(&name));
        let (inside, host) = (sides.inside.cloned(), sides.host.cloned());
        match decide::step(&name, sides, owned, |tip, below| {
            pair.host.contains(tip, below)
        }) {
            Step::Outward => outgoing.push(Update {
                name,
                old: host,
                new: inside,
            }),
            Step::Park(reason) => round.strays.extend(inside.map(|oid| (name, (oid, reason)))),
            Step::Agree => round.agree(&mut pair.journal.ledger, &name, host),
            Step::Inward => incoming.push(name),
            Step::Leave => {}
        }
    }
    if !outgoing.is_empty() {
        move_on_host(pair, round, outgoing)?;
    }
    Ok(incoming)
}

/// Marks as stuck the refs whose objects were refused, and those past [`MAX_OFFERS`].
fn hold_back_offers(pair: &mut Pair, round: &mut Round) {
    pair.journal.ledger.unsynced.clear();
    let offers: Vec<_> = round
        .offers()
        .map(|(name, oid)| (name.clone(), oid.clone()))
        .collect();
    let mut count = 0;
    for (name, oid) in offers {
        count += usize::from(!pair.journal.ledger.is_parked(&name, &oid, &round.host.refs));
        if count > MAX_OFFERS {
            let why = format!("over {MAX_OFFERS} refs have changed");
            pair.journal
                .ledger
                .unsynced
                .insert(name.clone(), (oid, why));
            round.stuck.insert(name);
        } else if round.hold_back(pair, &name, &oid) {
            round.stuck.insert(name);
        }
    }
}

fn move_on_host(pair: &mut Pair, round: &mut Round, outgoing: Vec<Update>) -> Result<()> {
    let in_use = pair.host.branches_in_use(round.host.head.as_ref())?;
    let (mut updates, mut verdicts) = (Vec::new(), BTreeMap::new());
    for update in outgoing {
        let mut hazard = |pair: &mut Pair| {
            let commits = (update.old.clone(), update.new.clone()?);
            *verdicts
                .entry(commits)
                .or_insert_with_key(|(old, new)| hazard(pair, round, old.as_ref(), new))
        };
        let reason = obstacle(pair, round, &update.name, &in_use).or_else(|| hazard(pair));
        if reason == Some(Reason::Locked) {
            round.unfinished = true;
            round.stuck.insert(update.name.clone());
        }
        match reason {
            Some(reason) => round
                .strays
                .extend(update.new.map(|oid| (update.name, (oid, reason)))),
            None => updates.push(update),
        }
    }
    for (Update { name, old, new }, failure) in round.update_host(pair, &updates)? {
        if failure.is_none() {
            if old.is_none() {
                pair.journal.ledger.made.insert(name.clone());
            }
            round.agree(&mut pair.journal.ledger, &name, new);
        } else {
            round
                .strays
                .extend(new.map(|oid| (name.clone(), (oid, Reason::Locked))));
            round.stuck.insert(name);
        }
    }
    Ok(())
}

fn obstacle(pair: &Pair, round: &Round, name: &str, in_use: &BTreeSet<String>) -> Option<Reason> {
    let is_on = |head: Option<&Head>| head.and_then(Head::branch) == Some(name);
    let was_on = is_on(pair.journal.ledger.heads.as_ref().map(|heads| &heads.host));
    let host_switched_to_it =
        is_on(round.host.head.as_ref()) && !was_on && !is_on(round.inside.head.as_ref());
    if in_use.contains(name) || host_switched_to_it {
        return Some(Reason::CheckedOut);
    }
    (round.host.refs.get(name).is_none() && !round.is_fit_name(pair, name))
        .then_some(Reason::AmbiguousName)
}

fn hazard(pair: &mut Pair, round: &Round, old: Option<&Oid>, new: &Oid) -> Option<Reason> {
    let ledger = &pair.journal.ledger;
    let began = ledger
        .started_on
        .as_ref()
        .and_then(|name| round.host.refs.get(name));
    let old = old.or(began).or(ledger.start.as_ref());
    if pair.armed.contains(new) {
        return Some(Reason::Armed);
    } else if pair.unjudged.get(new).is_some_and(|it| !it.is_due()) {
        return Some(Reason::Locked);
    }
    let tried = Instant::now();
    match embedded::is_armed(&pair.checkout.repository, old, new).or_log("look into a commit") {
        Some(false) => None,
        Some(true) => pair.armed.insert(new.clone()).then_some(Reason::Armed),
        None => {
            pair.unjudged.entry(new.clone()).or_default().failed(tried);
            Some(Reason::Locked)
        }
    }
}

pub(super) fn receive(pair: &mut Pair, round: &mut Round, names: Vec<String>, index_arrived: bool) {
    if !names.is_empty() {
        if !round.lend_commits(pair) {
            return;
        }
        let extended = pair
            .private
            .extend_shallow(&pair.checkout.repository.common_dir);
        round.unfinished |= extended
            .or_log("pass on the host's shallow commits")
            .is_none();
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
        match pair
            .private
            .update(&name, round.inside.refs.get(&name), new.as_ref())
        {
            Ok(()) => {
                round.inside.refs.set(&name, new.clone());
                round.agree(&mut pair.journal.ledger, &name, new);
            }
            Err(error) => {
                tracing::debug!("cannot move the sandbox's {name}: {error}");
                round.unfinished = true;
            }
        }
    }
}
