//! Keeps work that may not move a branch under `refs/cofferdam/`.

use std::collections::BTreeMap;

use super::pair::Pair;
use super::round::{Mode, Round};
use crate::error::Result;
use crate::refs::decide::{self, Reason};
use crate::refs::names::Oid;
use crate::state::ledger::{Parked, Update};

/// Gives each stray a ref on the host, and takes back those that are no longer needed.
pub(super) fn park(pair: &mut Pair, round: &mut Round) -> Result<()> {
    let mut updates = release(pair, round);
    let (mut planned, mut taken) = (Vec::new(), None);
    for (name, (oid, reason)) in round.strays.clone() {
        if pair.journal.ledger.is_parked(&name, &oid, &round.host.refs) {
            pair.journal
                .ledger
                .parked
                .entry(name)
                .and_modify(|parked| parked.reason = reason);
        } else if !round.hold_back(pair, &name, &oid) {
            let taken = taken.get_or_insert_with(|| round.host.refs.clone());
            let at = match pair.journal.ledger.parked.get(&name) {
                Some(earlier) if taken.get(&earlier.at) == Some(&earlier.oid) => earlier.at.clone(),
                _ => decide::parking_place(&pair.checkout.scope().parking, &name, &oid, taken),
            };
            updates.push(Update {
                name: at.clone(),
                old: taken.get(&at).cloned(),
                new: Some(oid.clone()),
            });
            taken.set(&at, Some(oid.clone()));
            planned.push((name, Parked { at, oid, reason }));
        }
    }
    let outcomes = round.update_host(pair, &updates)?;
    let failure = outcomes.into_iter().find_map(|(_, failure)| failure);
    let ledger = &mut pair.journal.ledger;
    for (name, parked) in planned {
        if round.host.refs.get(&parked.at) == Some(&parked.oid) {
            ledger.parked.insert(name, parked);
        } else {
            ledger
                .unsynced
                .insert(name, (parked.oid, failure.clone().unwrap_or_default()));
        }
    }
    Ok(())
}

/// A parked ref goes once a branch holds its work, or its stash is dropped. Any other stays for
/// good.
fn release(pair: &mut Pair, round: &Round) -> Vec<Update> {
    // Damage can look like a deletion.
    let in_doubt = round.inside.in_doubt;
    let over = |name: &String| {
        !round.strays.contains_key(name)
            && !round.stuck.contains(name)
            && (!in_doubt || round.mode == Mode::Last)
    };
    let (ledger, mut deletions) = (&mut pair.journal.ledger, Vec::new());
    for (name, parked) in ledger
        .parked
        .extract_if(.., |name, _| over(name))
        .collect::<Vec<_>>()
    {
        if round.host.refs.get(&parked.at) != Some(&parked.oid) {
            continue;
        }
        let branches = [&name].into_iter().chain(ledger.owned());
        let tips = branches
            .filter_map(|name| round.host.refs.get(name))
            .collect();
        if (parked.reason == Reason::Stash && !in_doubt)
            || pair.host.any_contains(&tips, &parked.oid)
        {
            deletions.push(Update {
                name: parked.at,
                old: Some(parked.oid),
                new: None,
            });
        } else {
            ledger.abandoned.push((name, parked));
        }
    }
    deletions
}

/// Keeps the commit that the run began at, if the sandbox has taken it off every branch.
pub(super) fn keep_start(pair: &mut Pair, round: &mut Round) -> Result<()> {
    let ledger = &pair.journal.ledger;
    let Some(start) = ledger.start.clone() else {
        return Ok(());
    };
    let branch = ledger
        .started_on
        .as_ref()
        .and_then(|name| round.host.refs.get(name));
    let mut tips = branch.into_iter().chain(round.host.head_commit());
    if tips.any(|tip| *tip == start || pair.host.contains(tip, &start)) {
        return Ok(());
    }
    let holders = pair.checkout.repository.git().args([
        "for-each-ref",
        "--count=1",
        "--contains",
        start.as_str(),
    ]);
    // It fails for a commit that the host has pruned.
    if holders.run().is_ok_and(|listed| listed.is_empty()) {
        let name = format!("before/{}", start.short());
        keep(pair, round, vec![(name, start)], Reason::Rewritten)?;
    }
    Ok(())
}

/// Parks for good commits that the host has.
pub(super) fn keep(
    pair: &mut Pair,
    round: &mut Round,
    named: Vec<(String, Oid)>,
    reason: Reason,
) -> Result<()> {
    let parking = pair.checkout.scope().parking;
    let mut names = BTreeMap::new();
    let updates = Vec::from_iter(named.into_iter().map(|(name, oid)| {
        let at = decide::parking_place(&parking, &name, &oid, &round.host.refs);
        names.insert(oid.clone(), name);
        Update {
            old: round.host.refs.get(&at).cloned(),
            name: at,
            new: Some(oid),
        }
    }));
    for (Update { name: at, new, .. }, failure) in round.update_host(pair, &updates)? {
        let Some((oid, name)) = new.and_then(|oid| names.remove_entry(&oid)) else {
            continue;
        };
        let ledger = &mut pair.journal.ledger;
        match failure {
            Some(why) => drop(ledger.unsynced.insert(name, (oid, why))),
            None => ledger.abandoned.push((name, Parked { at, oid, reason })),
        }
    }
    Ok(())
}
