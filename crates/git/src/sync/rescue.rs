//! Shows, after the last sync, that the host has every commit that the sandbox has not dropped.
//! What it lacks is parked.

use std::collections::BTreeSet;

use cofferdam_diagnostic::log::OrLog;

use super::pair::Pair;
use super::parking;
use super::round::Round;
use crate::error::{GitError, Result};
use crate::refs::decide::Reason;
use crate::refs::names::{Head, Oid, REMOTES};
use crate::sides::census::{self, Census};

/// They hold what a remote has.
const FETCHED: [&str; 2] = [REMOTES, "refs/prefetch/"];

pub(super) fn rescue(pair: &mut Pair, round: &mut Round) -> Result<()> {
    if !census::has_objects(&pair.private.path) {
        return Ok(());
    }
    let is_known = |name: &str, oid: &str| {
        FETCHED.iter().any(|top| name.starts_with(top))
            || round.agreed.get(name).is_some_and(|it| it.as_str() == oid)
    };
    let Census { tips, in_doubt } = Census::take(&pair.private, is_known)?;
    let stashes = round.inside.stashes.values().cloned();
    let mut suspects = BTreeSet::from_iter(tips.into_iter().map(|(_, oid)| oid).chain(stashes));
    // Nothing tells a commit that was dropped from one whose ref was lost, so then all count.
    if in_doubt || round.inside.in_doubt || suspects.iter().any(|it| round.is_missing(it)) {
        pair.fill_quarantine()?;
        if let Some(path) = pair.quarantine.unread() {
            return Err(GitError::InDoubt {
                why: "its refs are damaged, and a file of its objects cannot be read".into(),
                git_dir: pair.private.path.join(path),
            });
        }
        suspects.extend(pair.quarantine.commits()?);
    }
    let safe = accounted_for(pair, round);
    suspects.retain(|oid| !safe.contains(oid.as_str()));
    if suspects.is_empty() {
        return Ok(());
    }
    let revisions = (suspects.iter().map(|oid| format!("{oid}\n")))
        .chain(safe.iter().map(|oid| format!("^{oid}\n")))
        .collect::<String>();
    pair.fill_quarantine()?;
    let tips = (tips_of(pair, &revisions).or_else(|_| tips_of(pair, &revisions)))
        .or_log("tell which commits the host lacks")
        .unwrap_or(suspects);
    let (known, start) = (round.known_commits(), pair.journal.ledger.start.as_ref());
    round
        .refused
        .extend(pair.quarantine.deliver(&tips, &known, start)?);
    let named = tips
        .into_iter()
        .map(|oid| (format!("rescued/{}", oid.short()), oid));
    let arrived = Vec::from_iter(named.filter(|(name, oid)| !round.hold_back(pair, name, oid)));
    parking::keep(pair, round, arrived, Reason::Rescued)
}

/// The commits that the host has or once took, and those that it is on record as lacking.
fn accounted_for<'a>(pair: &'a Pair, round: &'a Round) -> BTreeSet<&'a str> {
    let ledger = &pair.journal.ledger;
    let followed = ledger.heads.iter().filter_map(|heads| match &heads.inside {
        Head::Detached(oid) => Some(oid),
        Head::Branch(_) => None,
    });
    let others = (ledger.unsynced.values().map(|(oid, _)| oid))
        .chain(ledger.agreed.values().flatten())
        .chain(followed)
        .chain(round.host.head_commit());
    let tips = round.host.refs.tips().map(|(_, oid)| oid);
    tips.chain(others.map(Oid::as_str)).collect()
}

/// Those of the commits in a range that are no other's parent.
fn tips_of(pair: &Pair, revisions: &str) -> Result<BTreeSet<Oid>> {
    let git = pair.quarantine.git().bounded();
    let git = git.args(["rev-list", "--parents", "--ignore-missing", "--stdin"]);
    let listed = git.input(revisions).text()?;
    let parents = BTreeSet::from_iter(listed.lines().flat_map(|line| line.split(' ').skip(1)));
    let commits = listed.lines().filter_map(|line| line.split(' ').next());
    Ok(commits
        .filter(|it| !parents.contains(it))
        .filter_map(Oid::parse)
        .collect())
}
