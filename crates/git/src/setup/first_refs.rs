//! The refs that a run starts with: the host's, and those that earlier runs left parked.

use std::collections::BTreeMap;
use std::sync::Arc;

use cofferdam_diagnostic::log::OrLog;
use cofferdam_store::{Confined, files};

use crate::disk::{lock, spelling};
use crate::error::{GitError, Result};
use crate::refs::names::{Head, Oid, pointer_to};
use crate::refs::packed::Packed;
use crate::sides::host::HostState;
use crate::sides::private::{STASH_LOG, TEXT_LIMIT, autostashes, stash_of};
use crate::state::checkout::Checkout;
use crate::state::ledger::{Heads, Ledger};

const UNSYNCED: &str = "refs/unsynced/";

/// Writes the refs and HEAD, and starts the ledger on a new run. The container may be running.
pub(crate) fn give(
    checkout: &Checkout,
    host: &HostState,
    ledger: &mut Ledger,
) -> Result<Arc<Packed>> {
    let head = host.head.clone().ok_or_else(|| GitError::Layout {
        path: checkout.repository.git_dir.join("HEAD"),
        why: "it names no branch and no commit",
        remedy: "check out a branch or a commit",
    })?;
    ledger.made.retain(|name| host.refs.get(name).is_some());
    ledger.pushable.retain(|name| ledger.made.contains(name));
    match &head {
        Head::Branch(name) if ledger.made.contains(name) => {
            ledger.pushable.insert(name.clone());
        }
        Head::Branch(name) => ledger.started_on = Some(name.clone()),
        _ => {}
    }
    // Were an own branch packed too, deleting its file would look like a reset to this commit.
    let first = host.refs.pack(ledger.owned());
    let own: BTreeMap<String, Oid> = ledger
        .owned()
        .filter_map(|name| Some((name.clone(), host.refs.get(name)?.clone())))
        .collect();
    files::save(&checkout.first_refs(), first.source())?;

    let private = Confined::open(&checkout.private())?;
    lock::write(&private, "packed-refs", first.source())?;
    for (name, target) in host
        .refs
        .symbolic
        .iter()
        .filter(|(_, target)| host.refs.get(target).is_some())
    {
        lock::write(&private, spelling::os(name), pointer_to(target))?;
    }
    for (name, oid) in &own {
        lock::write(&private, spelling::os(name), format!("{oid}\n"))?;
    }
    restore_parked(checkout, &private, host, ledger)?;
    lock::write(
        &private,
        checkout.repository.admin().join("HEAD"),
        head.render(),
    )?;

    ledger.start = host.refs.resolve(&head).cloned();
    ledger.heads = Some(Heads {
        inside: head.clone(),
        commit: ledger.start.clone(),
        host: head,
    });
    ledger.agreed = own
        .into_iter()
        .map(|(name, oid)| (name, Some(oid)))
        .collect();
    ledger.abandoned.clear();
    ledger.upstreams.clear();
    Ok(first)
}

/// Gives back the stashes, and the tags and branches whose names the host has no use for.
fn restore_parked(
    checkout: &Checkout,
    private: &Confined,
    host: &HostState,
    ledger: &mut Ledger,
) -> Result<()> {
    // That of an operation that was dropped is forgotten here, and so stays on the host for good.
    let pending = autostashes(private, checkout.repository.admin());
    ledger.parked.retain(|name, parked| {
        let wanted = name.starts_with("stash/")
            || pending.contains_key(name)
            || (name.starts_with("refs/") && host.refs.has_room_for(name));
        wanted && host.refs.get(&parked.at) == Some(&parked.oid)
    });
    let parked = ledger
        .parked
        .iter()
        .filter(|(name, _)| name.starts_with("refs/"));
    for (name, parked) in parked {
        // A name can clash with another of these. Its work is still where it was kept.
        lock::write(private, spelling::os(name), format!("{}\n", parked.oid))
            .or_log("give back a parked ref");
    }
    for (name, (oid, _)) in &ledger.unsynced {
        let bare = name.strip_prefix(UNSYNCED).or(name.strip_prefix("refs/"));
        let path = spelling::os(&format!("{UNSYNCED}{}", bare.unwrap_or(name)));
        let content = format!("{oid}\n");
        // Nothing else leads to it, so it gets another name if need be.
        if private.stat(&path).is_ok() || lock::write(private, path, &content).is_err() {
            lock::write(private, format!("{UNSYNCED}{oid}"), content)?;
        }
    }
    let log = private.read(STASH_LOG, TEXT_LIMIT)?.unwrap_or_default();
    let log = spelling::spell(&log);
    let kept = |line: &&str| {
        stash_of(line).is_some_and(|oid| {
            ledger
                .parked
                .contains_key(&format!("stash/{}", oid.short()))
        })
    };
    let lines: Vec<&str> = log.split_inclusive('\n').filter(kept).collect();
    lock::write(private, STASH_LOG, spelling::bytes(&lines.concat()))?;
    if let Some(top) = lines.last().and_then(|line| stash_of(line)) {
        lock::write(private, "refs/stash", format!("{top}\n"))?;
    }
    Ok(())
}
