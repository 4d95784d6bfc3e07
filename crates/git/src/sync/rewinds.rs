//! Whether a push would take commits from a remote.

use cofferdam_diagnostic::log::OrLog;

use super::pair::Pair;
use crate::disk::spelling;
use crate::error::Result;
use crate::refs::names::{BRANCHES, Oid, REMOTES, short_branch};

/// A repository that was not cloned does not know its remote's default branch.
const USUAL_DEFAULTS: [&str; 2] = ["main", "master"];

/// A push that is allowed can still fail, so the remote may be a few behind.
const SENT_KEPT: usize = 16;

/// Why the remote's branch `name` may not move from `old` to `new`, if it may not.
pub(super) fn loss(pair: &mut Pair, pushed: &[String; 3]) -> Result<Option<String>> {
    let [name, old, new] = pushed;
    let creates = old.bytes().all(|digit| digit == b'0');
    let why = if creates { None } else { judge(pair, pushed)? };
    if let (None, true, Some(new)) = (&why, name.starts_with(BRANCHES), Oid::parse(new)) {
        let sent = pair.journal.ledger.sent.entry(name.clone()).or_default();
        sent.insert(0, new);
        sent.truncate(SENT_KEPT);
        pair.journal.save()?;
    }
    Ok(why)
}

fn judge(pair: &mut Pair, [name, old, new]: &[String; 3]) -> Result<Option<String>> {
    let (Some(old), Some(new)) = (Oid::parse(old), Oid::parse(new)) else {
        return Ok(Some("its commits are not this repository's".into()));
    };
    if pair.host.contains(&new, &old) {
        return Ok(None);
    }
    let branch = short_branch(name);
    let leads_here = |(head, target): (&String, &String)| {
        let remote = head
            .strip_suffix("HEAD")
            .filter(|it| it.starts_with(REMOTES));
        remote.is_some_and(|remote| *target == format!("{remote}{branch}"))
    };
    let is_default = pair.host.read()?.refs.symbolic.iter().any(leads_here);
    // It may have come from a second repository inside, which the host never sees.
    let sent = pair.journal.ledger.sent.get(name);
    let is_own = sent.is_some_and(|sent| sent.contains(&old));
    let why = if is_default || USUAL_DEFAULTS.contains(&branch) {
        "a sandbox may not rewind the default branch"
    } else if is_own || was_in(pair, name, &old).or_log("read a branch's past") == Some(true) {
        return Ok(None);
    } else {
        "it would drop commits that this branch has never had"
    };
    Ok(Some(format!("{why}; fetch, then merge or rebase")))
}

/// Whether the commit has been in the host's branch at some time. To have fetched it is not enough.
fn was_in(pair: &Pair, name: &str, commit: &Oid) -> Result<bool> {
    let git = || pair.checkout.repository.git();
    let past = git()
        .args(["rev-list", "--walk-reflogs", name, "--"].map(spelling::os))
        .text()?;
    let start = pair.journal.ledger.start.iter().map(Oid::as_str);
    let left_out = past.lines().chain(start).map(|tip| format!("^{tip}\n"));
    let beyond = git().args(["rev-list", "-1", commit.as_str(), "--stdin"]);
    Ok(beyond.input(String::from_iter(left_out)).text()?.is_empty())
}
