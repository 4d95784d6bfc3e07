//! Installs the distribution's packages for a command that is not root, and is not to become it.
//!
//! A second copy of the guest does it. Of the command, nothing but bare names reaches apt.

mod apt;
mod reach;

use std::io::{self, Write};
use std::process::ExitCode;

use cofferdam_wire::Job;
use cofferdam_wire::package::{self, Fate};

use self::apt::Apt;
use self::reach::Reach;
use crate::privileges::User;

pub(crate) const ROLE: &str = "run-apt";
/// In place of the user's ids, where the installer has no right that the user lacks.
const AS_USER: &str = "as-user";

pub(crate) fn job(names: Vec<String>, User { account, sudo, .. }: &User) -> Job {
    let ids = [account.uid, account.gid].into_iter();
    let ids = ids.chain(account.groups.iter().copied());
    let who = match (account.uid, sudo) {
        // Such a user owns apt's files, so apt must not get capabilities.
        (0, _) => AS_USER.to_owned(),
        (_, true) => String::new(),
        (_, false) => Vec::from_iter(ids.map(|id| id.to_string())).join(","),
    };
    let ours = ["/proc/self/exe".to_owned(), ROLE.to_owned(), who];
    Job {
        argv: ours.into_iter().chain(names).map(Into::into).collect(),
        cwd: "/".into(),
        as_root: account.uid != 0,
        ..Job::default()
    }
}

/// `who` is [`AS_USER`], the ids that must have no say in what runs, or nothing.
pub(crate) fn run(who: &str, names: &[String]) -> io::Result<ExitCode> {
    if !names.iter().all(|name| package::is_name(name)) {
        return Err(io::Error::other("only bare names are taken"));
    }
    let apt = Apt::find(who == AS_USER)?;
    let reach = match who {
        "" | AS_USER => None,
        ids => Some(Reach::of(ids)?),
    };
    if let Some(reach) = &reach {
        reach.check_system()?;
    }
    let say = |fate: Fate, name: &str| writeln!(io::stdout(), "{}", fate.line(name));
    let present = apt.installed()?;
    let (present, missing): (Vec<_>, Vec<_>) = names.iter().partition(|it| present.contains(*it));
    for name in present {
        say(Fate::Present, name)?;
    }
    if missing.is_empty() {
        return Ok(ExitCode::SUCCESS);
    }
    if let Some(reach) = &reach {
        reach.check_trees(&apt.local_sources()?)?;
    }
    // A dead source need not matter, unless a name is then not found.
    let updated = apt.update();
    let offered = apt.offered()?;
    let (known, unknown): (Vec<_>, Vec<_>) =
        missing.into_iter().partition(|it| offered.contains(*it));
    if !known.is_empty() {
        apt.install(&known)?;
    }
    for name in known {
        say(Fate::Installed, name)?;
    }
    if unknown.is_empty() {
        return Ok(ExitCode::SUCCESS);
    }
    updated?;
    for name in unknown {
        say(Fate::Unknown, name)?;
    }
    Ok(ExitCode::FAILURE)
}
