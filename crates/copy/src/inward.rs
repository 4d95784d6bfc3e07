//! Sends the host's changes in.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io;

use cofferdam_replica::protocol::{self, Reply, Request};
use cofferdam_replica::{Kind, Listing, Name, Stamp, is_within, list};
use cofferdam_store::files;

use crate::content::Hasher;
use crate::layout::Purpose;
use crate::ledger::Agreed;
use crate::outward::aside_name;
use crate::rules::{ASIDE, Verdict, holes, split};
use crate::session::Session;
use crate::tree::Tree;

/// Each with what the host has there.
type Changes = BTreeMap<Name, Option<Stamp>>;

impl Tree {
    /// Makes the sandbox's side as the host's is. No command may have run since all came back.
    pub(crate) fn give(&mut self, session: &mut Session) -> io::Result<()> {
        let source = &self.part.source;
        if matches!(self.part.purpose, Purpose::Bound) && files::real(source) != *source {
            return Err(io::Error::other(format!(
                "{} has become a link",
                source.display()
            )));
        }
        self.refresh()?;
        let host = self.list_host();
        let apart = holes(&self.part).map(<[u8]>::to_vec);
        self.unentered = apart.chain(self.withheld.iter().cloned()).collect();
        if matches!(self.part.purpose, Purpose::Git) {
            session.ask(&Request::Unlock(self.part.place.clone()))?;
            while session.reply()?.is_some() {}
        }
        self.list_inside(session, None)?;
        let mut changes = self.changes(&host);
        let is_whole = matches!(
            self.part.purpose,
            Purpose::Workspace(_) | Purpose::Git | Purpose::Relay | Purpose::Bound
        );
        let mut rules = self.rules();
        for (name, stamp) in &self.inside {
            let mut crosses = || rules.judge(name, stamp.kind == Kind::Folder) == Verdict::Crosses;
            if is_whole && !host.entries.contains_key(name) && crosses() {
                changes.insert(name.clone(), None);
            }
        }
        for (name, agreed) in self.ledger.entries() {
            if agreed.inside != self.inside.get(name).copied() || agreed.aside.is_some() {
                changes.insert(name.clone(), host.entries.get(name).copied());
            }
        }
        self.send(session, changes, true)?;
        match self.shortfall.take() {
            Some(why) if !self.is_workspace() => return Err(io::Error::other(why)),
            Some(why) => self.tell(why),
            None => {}
        }
        Ok(())
    }

    /// Returns the names that were sent and taken. It asks nothing unless the host has a change.
    pub(crate) fn push(&mut self, session: &mut Session) -> io::Result<BTreeSet<Name>> {
        let host = self.list_host();
        let mut changes = self.changes(&host);
        // The sandbox keeps its own version until the user has dealt with it.
        changes.retain(|name, _| {
            let aside = self.ledger.get(name).aside;
            aside.is_none_or(|(number, _)| self.side().stamp(&aside_name(name, number)).is_none())
        });
        let (is_given, earlier) = (
            matches!(self.part.purpose, Purpose::Given),
            self.shortfall.take(),
        );
        let taken = self.send(session, changes, is_given);
        if let Some(why) = std::mem::replace(&mut self.shortfall, earlier) {
            self.tell(why);
        }
        taken
    }

    fn list_host(&mut self) -> Listing {
        let (mut rules, mut ignored) = (self.rules(), Vec::new());
        let is_aside = |name: &[u8]| {
            let last = String::from_utf8_lossy(split(name).1);
            last.trim_end_matches(|it: char| it.is_ascii_digit() || it == '-')
                .ends_with(ASIDE)
        };
        let listing = list(
            &self.part.source,
            self.part.place.form,
            |name, is_folder| {
                let verdict = rules.judge(name, is_folder);
                ignored.extend((verdict == Verdict::Ignored).then(|| name.to_vec()));
                let is_new = !self.ledger.entries().contains_key(name);
                let is_withheld = || {
                    let mut above = std::iter::successors(Some(name), |it| split(it).0);
                    above.any(|it| self.withheld.contains(it)) || is_aside(name)
                };
                let crosses = verdict == Verdict::Crosses && !(is_new && is_withheld());
                (crosses, crosses)
            },
        );
        self.withheld.extend(ignored);
        for (name, why) in &listing.unlisted {
            self.tell(format!("{} is not copied in: {why}", self.shown(name)));
        }
        listing
    }

    fn changes(&self, host: &Listing) -> Changes {
        let is_known = |name: &Name| !host.unlisted.iter().any(|it| is_within(name, &it.0));
        let gone = self.ledger.entries().iter().filter(|(name, agreed)| {
            agreed.host.is_some() && !host.entries.contains_key(*name) && is_known(name)
        });
        let changed = (host.entries.iter())
            .filter(|(name, stamp)| self.ledger.get(name).host != Some(**stamp));
        (gone.map(|(name, _)| (name.clone(), None)))
            .chain(changed.map(|(name, stamp)| (name.clone(), Some(*stamp))))
            .collect()
    }

    fn send(
        &mut self,
        session: &mut Session,
        mut changes: Changes,
        by_force: bool,
    ) -> io::Result<BTreeSet<Name>> {
        let present = changes.iter().filter(|it| it.1.is_some()).map(|it| it.0);
        for name in self.hidden(present)? {
            changes.remove(&name);
        }
        let form = self.part.place.form;
        let mut changes = Vec::from_iter(changes);
        // What is in a folder goes before the folder does.
        changes.sort_by_key(|(name, stamp)| {
            let depth = stamp.map_or(name.len(), |_| 0);
            (form.rank(name, stamp.is_none()), Reverse(depth))
        });
        let (mut sent, mut taken) = (BTreeMap::new(), BTreeSet::new());
        let mut is_entered = false;
        for (name, host) in changes {
            let agreed = self.ledger.get(&name);
            let is_as_agreed = agreed.aside.is_none()
                && agreed.inside.is_some()
                && (!by_force || agreed.inside == self.inside.get(&name).copied());
            if is_as_agreed
                && host.is_some()
                && let Ok(Some((stamp, content))) = self.side().digest(&name)
                && Some(content) == agreed.content
            {
                let host = Some(stamp);
                self.ledger.set(&name, Agreed { host, ..agreed });
                taken.insert(name);
                continue;
            }
            if !std::mem::replace(&mut is_entered, true) {
                protocol::send(&mut session.to, &Request::Enter(self.part.place.clone()))?;
            }
            match self.put(session, &name, host, (!by_force).then_some(agreed.inside))? {
                Ok(agreed) => drop(sent.insert(name, agreed)),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(why) => self.tell(format!("{} is not copied in: {why}", self.shown(&name))),
            }
        }
        if is_entered {
            session.ask(&Request::Leave)?;
            self.note_taken(session, sent, &mut taken)?;
        }
        Ok(taken)
    }

    /// The outer error is the connection's.
    fn put(
        &self,
        session: &mut Session,
        name: &Name,
        host: Option<Stamp>,
        only_if: Option<Option<Stamp>>,
    ) -> io::Result<io::Result<Agreed>> {
        let opened = match host.map(|it| self.side().open(name, it)).transpose() {
            Ok(opened) => opened,
            Err(error) => return Ok(Err(error)),
        };
        let (name, kind) = (name.clone(), opened.as_ref().map(|it| it.0.kind));
        protocol::send(
            &mut session.to,
            &Request::Put {
                name,
                kind,
                only_if,
            },
        )?;
        let Some((stamp, content)) = opened else {
            return Ok(Ok(Agreed::default()));
        };
        let mut hasher = Hasher::new(stamp.kind);
        let read = protocol::send_content(&mut session.to, content, |it| hasher.add(it))?;
        Ok(read.map(|()| Agreed {
            host: Some(stamp),
            content: Some(hasher.finish()),
            ..Agreed::default()
        }))
    }

    fn note_taken(
        &mut self,
        session: &mut Session,
        mut sent: BTreeMap<Name, Agreed>,
        taken: &mut BTreeSet<Name>,
    ) -> io::Result<()> {
        while let Some(reply) = session.reply()? {
            match reply {
                Reply::Entry {
                    name,
                    stamp: inside,
                    ..
                } if let Some(agreed) = sent.remove(&name) => {
                    self.ledger.set(&name, Agreed { inside, ..agreed });
                    self.note_inside(name.clone(), inside);
                    taken.insert(name);
                }
                Reply::Fault { name, why } => {
                    let (name, why) = (self.shown(&name), why.escape_debug().to_string());
                    self.shortfall = Some(format!("{name} is not copied in: {why:.200}"));
                }
                _ => {}
            }
        }
        Ok(())
    }
}
