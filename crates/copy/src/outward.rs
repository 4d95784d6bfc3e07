//! Brings the sandbox's changes to the host. No edit of the host's is overwritten.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io;

use cofferdam_replica::protocol::{Reply, Request, receive_content};
use cofferdam_replica::{Kind, Name, Stamp, is_within};

use crate::drafts::{Draft, Drafts};
use crate::ledger::Agreed;
use crate::rules::{ASIDE, IGNORE_FILE, Verdict, split};
use crate::session::{MAX_NAMES, Session, too_many};
use crate::tree::Tree;

/// A new ignore file can open a folder, which holds another.
const MAX_ROUNDS: usize = 8;
const MAX_UNLISTED: usize = 1000;
const MAX_ASIDE: u32 = 1000;

pub(crate) struct Fetched {
    drafts: Drafts,
    files: BTreeMap<Name, Draft>,
    /// Folders inside of which nothing is known.
    unlisted: Vec<Name>,
}

pub(crate) fn aside_name(name: &[u8], number: u32) -> Name {
    match number {
        1 => [name, ASIDE.as_bytes()].concat(),
        _ => [name, format!("{ASIDE}-{number}").as_bytes()].concat(),
    }
}

impl Tree {
    /// Returns the names that have changed on the host.
    pub(crate) fn pull(&mut self, session: &mut Session) -> io::Result<BTreeSet<Name>> {
        self.shortfall = None;
        self.refresh()?;
        let mut landed = BTreeSet::new();
        for _ in 0..MAX_ROUNDS {
            let mut fetched = Fetched {
                drafts: Drafts::new(&self.part.source, &self.key),
                files: BTreeMap::new(),
                unlisted: Vec::new(),
            };
            self.list_inside(session, Some(&mut fetched))?;
            let mut wanted = self.wanted(&fetched)?;
            let is_rule = |name: &Name| split(name).1 == IGNORE_FILE.as_bytes();
            if self.is_workspace() && wanted.iter().any(is_rule) {
                wanted.retain(is_rule);
                self.bring(session, wanted, &mut fetched, &mut landed)?;
                wanted = self.wanted(&fetched)?;
            }
            self.bring(session, wanted, &mut fetched, &mut landed)?;
            if !self.choose_unentered() {
                break;
            }
        }
        Ok(landed)
    }

    pub(crate) fn list_inside(
        &mut self,
        session: &mut Session,
        fetched: Option<&mut Fetched>,
    ) -> io::Result<()> {
        session.ask(&Request::List {
            place: self.part.place.clone(),
            unentered: self.unentered.clone(),
        })?;
        self.hear(session, fetched)
    }

    pub(crate) fn note_inside(&mut self, name: Name, stamp: Option<Stamp>) {
        match stamp {
            Some(stamp) => self.inside.insert(name, stamp),
            None => self.inside.remove(&name),
        };
    }

    fn hear(&mut self, session: &mut Session, mut fetched: Option<&mut Fetched>) -> io::Result<()> {
        while let Some(reply) = session.reply()? {
            match (reply, &mut fetched) {
                (
                    Reply::Entry {
                        name,
                        stamp,
                        has_content,
                    },
                    fetched,
                ) => {
                    match (stamp.filter(|_| has_content), fetched) {
                        (Some(stamp), Some(it)) => match it.drafts.receive(session, stamp)? {
                            Ok(draft) => drop(it.files.insert(name.clone(), draft)),
                            Err(error) => self.fall_short(&name, &error),
                        },
                        (Some(_), None) => drop(receive_content(&mut session.from, |_| Ok(()))?),
                        (None, _) => {}
                    }
                    self.note_inside(name, stamp);
                }
                (Reply::Fault { name, why }, Some(it)) if it.unlisted.len() < MAX_UNLISTED => {
                    let (shown, why) = (self.shown(&name), why.escape_debug().to_string());
                    self.tell(format!(
                        "{shown} cannot be read inside, and does not come back: {why:.200}"
                    ));
                    it.unlisted.push(name);
                }
                (Reply::Fault { .. }, Some(_)) => {
                    return Err(io::Error::other(
                        "too many of the sandbox's files cannot be read",
                    ));
                }
                _ => {}
            }
        }
        // Each answer is bounded, and so must their sum be.
        match self.inside.keys().map(|it| it.len() + 64).sum::<usize>() > 2 * MAX_NAMES {
            true => Err(too_many()),
            false => Ok(()),
        }
    }

    fn fall_short(&mut self, name: &[u8], error: &io::Error) {
        self.shortfall = Some(format!("{} has not come back: {error}", self.shown(name)));
    }

    /// What has changed inside, and may cross.
    fn wanted(&mut self, fetched: &Fetched) -> io::Result<Vec<Name>> {
        let (mut rules, mut wanted, mut refused) = (self.rules(), Vec::new(), Vec::new());
        for (name, stamp) in &self.inside {
            if self.ledger.get(name).inside != Some(*stamp) {
                match rules.judge(name, stamp.kind == Kind::Folder) {
                    Verdict::Crosses => wanted.push(name.clone()),
                    Verdict::Refused(why)
                        if !refused
                            .last()
                            .is_some_and(|it: &(Name, _)| is_within(name, &it.0)) =>
                    {
                        refused.push((name.clone(), why));
                    }
                    _ => {}
                }
            }
        }
        for (name, why) in refused {
            self.tell(format!("{} stays inside: {why}", self.shown(&name)));
        }
        let is_new = |name: &&Name| !self.ledger.entries().contains_key(*name);
        let hidden = self.hidden(wanted.iter().filter(is_new))?;
        wanted.retain(|it| !hidden.contains(it));
        let gone = self.ledger.entries().iter().filter(|(name, agreed)| {
            agreed.inside.is_some()
                && !self.inside.contains_key(*name)
                && !(fetched.unlisted.iter().chain(&self.unentered)).any(|it| is_within(name, it))
        });
        wanted.extend(gone.map(|it| it.0.clone()));
        Ok(wanted)
    }

    /// Returns whether a folder that was passed over must be listed after all.
    fn choose_unentered(&mut self) -> bool {
        let mut rules = self.rules();
        let folders = self.inside.iter().filter(|it| it.1.kind == Kind::Folder);
        let mut closed: Vec<Name> = Vec::new();
        for (name, _) in folders {
            let is_covered = closed.last().is_some_and(|it| is_within(name, it));
            if !is_covered && rules.judge(name, true) != Verdict::Crosses {
                closed.push(name.clone());
            }
        }
        let is_opened = |name: &Name| {
            self.inside.contains_key(name) && rules.judge(name, true) == Verdict::Crosses
        };
        let opened = self.unentered.iter().any(is_opened);
        self.unentered = closed;
        opened
    }

    fn bring(
        &mut self,
        session: &mut Session,
        mut wanted: Vec<Name>,
        fetched: &mut Fetched,
        landed: &mut BTreeSet<Name>,
    ) -> io::Result<()> {
        let is_missing =
            |name: &&Name| self.inside.contains_key(*name) && !fetched.files.contains_key(*name);
        let names = Vec::from_iter(wanted.iter().filter(is_missing).cloned());
        if !names.is_empty() {
            let place = self.part.place.clone();
            session.ask(&Request::Get { place, names })?;
            self.hear(session, Some(fetched))?;
        }
        // Without all its objects, git's sync would take a ref for damaged.
        if self.shortfall.is_some() && !self.is_workspace() {
            return Ok(());
        }
        let form = self.part.place.form;
        wanted.sort_by_cached_key(|name| {
            let is_gone = !self.inside.contains_key(name);
            (
                form.rank(name, is_gone),
                Reverse(if is_gone { name.len() } else { 0 }),
            )
        });
        for name in wanted {
            let draft = fetched.files.remove(&name);
            if draft.is_none() && self.inside.contains_key(&name) {
                continue;
            }
            match self.settle(&mut fetched.drafts, &name, draft.as_ref()) {
                Ok(true) => drop(landed.insert(name)),
                Ok(false) => {}
                Err(error) => self.fall_short(&name, &error),
            }
        }
        Ok(())
    }

    /// Returns whether the host's file has changed.
    fn settle(
        &mut self,
        drafts: &mut Drafts,
        name: &[u8],
        draft: Option<&Draft>,
    ) -> io::Result<bool> {
        let agreed = self.ledger.get(name);
        let (inside, content) = (draft.map(|it| it.inside), draft.map(|it| it.content));
        if content == agreed.content && agreed.aside.is_none() {
            self.ledger.set(name, Agreed { inside, ..agreed });
            return Ok(false);
        }
        let (mut host, hosts) = match self.side().stamp(name) {
            stamp if stamp == agreed.host && stamp.is_some() => (stamp, agreed.content),
            _ => self.side().digest(name)?.unzip(),
        };
        let is_due = hosts != content;
        if is_due {
            let landed = match hosts == agreed.content || !self.is_workspace() {
                true => drafts.land(&self.side(), name, host, draft),
                false => Err(io::ErrorKind::ResourceBusy.into()),
            };
            host = match (landed, draft) {
                (Err(error), Some(draft))
                    if error.kind() == io::ErrorKind::ResourceBusy && self.is_workspace() =>
                {
                    return self.set_aside(drafts, name, draft).map(|()| false);
                }
                // An edited file goes in again. A folder that still holds something does not.
                (Err(error), None) if error.kind() == io::ErrorKind::ResourceBusy => {
                    host.filter(|it| it.kind == Kind::Folder)
                }
                (landed, _) => landed?,
            };
        }
        let aside = None;
        self.ledger.set(
            name,
            Agreed {
                host,
                inside,
                content,
                aside,
            },
        );
        Ok(is_due)
    }

    fn set_aside(&mut self, drafts: &mut Drafts, name: &[u8], draft: &Draft) -> io::Result<()> {
        let agreed = self.ledger.get(name);
        for number in agreed.aside.map_or(1, |it| it.0)..MAX_ASIDE {
            let spare = aside_name(name, number);
            let (stamp, found) = self.side().digest(&spare)?.unzip();
            if found != Some(draft.content) {
                if found.is_some() && found.map(|it| (number, it)) != agreed.aside {
                    continue;
                }
                drafts.land(&self.side(), &spare, stamp, Some(draft))?;
            }
            let (inside, aside) = (Some(draft.inside), Some((number, draft.content)));
            self.ledger.set(
                name,
                Agreed {
                    inside,
                    aside,
                    ..agreed
                },
            );
            let [name, spare] = [name, &spare].map(|it| self.shown(it));
            self.tell(format!(
                "{name} changed on both sides; yours stays, and the sandbox's is {spare}"
            ));
            return Ok(());
        }
        Err(io::Error::other("too many of its versions are set aside"))
    }
}
