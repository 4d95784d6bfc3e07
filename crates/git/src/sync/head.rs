//! Keeps both HEADs at one commit, since both sides share the files. The host is attached only to
//! an own branch.

use super::pair::Pair;
use super::round::Round;
use crate::error::Result;
use crate::refs::decide::Reason;
use crate::refs::names::Head;
use crate::state::ledger::{Heads, Update};

/// What is left to do once the host's HEAD has been seen to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Follow {
    /// The two correspond.
    Record,
    /// The sandbox's HEAD follows the host's.
    Host,
    /// They differ for now.
    Nothing,
}

pub(super) fn send(pair: &mut Pair, round: &mut Round) -> Result<Follow> {
    let (Some(inside), Some(last)) = (round.inside.head.clone(), pair.journal.ledger.heads.clone())
    else {
        return Ok(Follow::Nothing);
    };
    let (commit, switched) = (round.head_commit().cloned(), inside != last.inside);
    // Its branch only looks unborn.
    if switched && commit.is_none() && round.inside.in_doubt {
        return Ok(Follow::Nothing);
    }
    let host = round.host.head.clone();
    let host_moved = host.as_ref() != Some(&last.host);
    if !switched && host_moved && host.is_some() {
        return Ok(Follow::Host);
    } else if !switched && (commit == last.commit || host_moved) {
        return Ok(Follow::Record);
    }
    let refused = commit
        .as_ref()
        .is_some_and(|commit| round.refused.contains_key(commit));
    if refused
        || inside
            .branch()
            .is_some_and(|name| round.stuck.contains(name))
    {
        return Ok(stray(round, &inside));
    }
    let Some(host) = host else {
        return Ok(stray(round, &inside));
    };
    let target = counterpart(pair, &inside, &host, round)?;
    if target == host {
        return Ok(Follow::Record);
    } else if host_moved {
        round
            .warnings
            .push("HEAD moved on both sides; check out the same branch or commit on both".into());
        return Ok(stray(round, &inside));
    }
    let from = round.host.refs.resolve(&host).cloned();
    let update = Update {
        name: "HEAD".into(),
        old: from.clone(),
        new: commit.clone(),
    };
    pair.journal.announce(
        &[update],
        Some(Heads {
            inside: inside.clone(),
            commit,
            host: target.clone(),
        }),
    )?;
    if let Err(error) = pair.host.set_head(&target, from.as_ref()) {
        round.unfinished = true;
        round.warnings.push(format!("HEAD: {error}"));
        return Ok(stray(round, &inside));
    }
    round.host.head = Some(target);
    Ok(Follow::Record)
}

/// Where the host's HEAD belongs, given the sandbox's.
fn counterpart(pair: &Pair, inside: &Head, host: &Head, round: &Round) -> Result<Head> {
    let Head::Branch(name) = inside else {
        return Ok(inside.clone());
    };
    let (commit, hosts) = (round.inside.refs.get(name), round.host.refs.get(name));
    let attach = if inside == host {
        // A user who has committed to the branch stays on it.
        commit == hosts || hosts != round.agreed.get(name)
    } else {
        let own =
            pair.journal.ledger.owns(name) || (commit.is_none() && round.is_fit_name(pair, name));
        commit == hosts && own && !pair.host.branches_in_use(Some(host))?.contains(name)
    };
    Ok(if attach {
        inside.clone()
    } else {
        commit.cloned().map_or_else(|| host.clone(), Head::Detached)
    })
}

pub(super) fn settle(pair: &mut Pair, round: &mut Round, follow: Follow, index_arrived: bool) {
    let (Some(mut inside), Some(host)) = (round.inside.head.clone(), round.host.head.clone())
    else {
        return;
    };
    match follow {
        Follow::Record => {}
        Follow::Host if round.inward && index_arrived => {
            let commit = round.host.refs.resolve(&host);
            let same = round.inside.refs.resolve(&host) == commit;
            let target = commit
                .filter(|_| !same)
                .cloned()
                .map_or_else(|| host.clone(), Head::Detached);
            if !round.lend_commits(pair) {
                return;
            }
            if target != inside
                && let Err(error) = pair.private.replace_head(&inside, &target)
            {
                tracing::debug!("cannot move the sandbox's HEAD: {error}");
                round.unfinished = true;
                return;
            }
            inside = target;
        }
        Follow::Host | Follow::Nothing => return,
    }
    pair.journal.ledger.heads = Some(Heads {
        commit: round.inside.refs.resolve(&inside).cloned(),
        inside,
        host,
    });
}

/// A detached HEAD that the host does not follow is parked. A branch looks after itself.
fn stray(round: &mut Round, inside: &Head) -> Follow {
    if let Head::Detached(commit) = inside {
        round
            .strays
            .insert("HEAD".into(), (commit.clone(), Reason::Diverged));
    }
    Follow::Nothing
}
