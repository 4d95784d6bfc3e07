//! Merges the two indexes path by path, so that neither side's staging undoes the other's.

mod agreed;
pub(super) mod gitlinks;
mod listed;

use self::agreed::Agreed;
use self::listed::{Listed, mask, masked};
use super::pair::Pair;
use super::round::{Mode, Round};
use crate::disk::path_of;
use crate::error::{GitError, Result};
use crate::refs::names::Oid;
use crate::sides::index::{self, Changes, Draft, Entry, IndexFile};
use crate::state::checkout::Checkout;

#[derive(Default)]
pub(super) struct Staging {
    agreed: Agreed,
    inside: Option<Listed>,
    /// The sandbox's index, if it could not be listed, with the reason.
    damaged: Option<(IndexFile, String)>,
    host: Option<Listed>,
    /// Whether the last exchange left nothing to do.
    settled: bool,
    /// Whether it found the host's index locked.
    pub(super) host_locked: bool,
}

#[derive(Default)]
pub(super) struct Staged {
    /// False if there was nothing to compare.
    compared: bool,
    outward: Changes,
    inward: Changes,
}

impl Staged {
    pub(super) fn blobs(&self) -> impl Iterator<Item = Oid> {
        self.outward.values().flatten().flat_map(Entry::blobs)
    }
}

impl Staging {
    /// The sandbox gets the host's file, with its stat data, so its first `git status` reads no
    /// content.
    pub(super) fn start(pair: &mut Pair, notices: &mut Vec<String>) -> Result<Self> {
        let mut file = pair.host.index()?;
        pair.private
            .give_shared_indexes(&pair.checkout.repository.git_dir)?;
        let host = Listed::of_host(pair, file.clone())?;
        let masked = masked(pair, &host.listing);
        if let Some(first) = masked.first() {
            let first = path_of(first).display();
            notices.push(format!(
                "{first} is hidden but tracked, so git inside can still show it"
            ));
            let draft = Draft::of(&file, &pair.quarantine)?;
            mask(&draft, &masked)?;
            file = draft.file()?;
        }
        pair.private.give_index(&file)?;
        Ok(Self {
            agreed: Agreed::start(&pair.checkout, host.listing.entries.clone())?,
            inside: Some(Listed {
                file,
                listing: host.listing.clone(),
            }),
            host: Some(host),
            settled: true,
            ..Self::default()
        })
    }

    /// Takes up what a process that has died last agreed on.
    pub(super) fn resume(checkout: &Checkout) -> Result<Self> {
        Ok(Self {
            agreed: Agreed::load(checkout)?,
            ..Self::default()
        })
    }

    /// Closes the gitlinks that the host's index holds.
    pub(super) fn close_gitlinks(&mut self, pair: &mut Pair) -> Result<()> {
        if std::mem::take(&mut self.host_locked) {
            self.follow_host(pair, pair.host.index()?)?;
        }
        self.send(pair, Changes::new()).map(drop)
    }

    pub(super) fn is_behind(&self, round: &Round) -> bool {
        let is_known = |file| self.settled && self.inside.as_ref().is_some_and(|it| it.is_of(file));
        round
            .inside
            .index
            .as_ref()
            .is_some_and(|file| !is_known(file))
    }

    fn follow_host(&mut self, pair: &mut Pair, file: IndexFile) -> Result<()> {
        if !self.host.as_ref().is_some_and(|host| host.is_of(&file)) {
            (self.host, self.settled) = (None, false);
            self.host
                .insert(Listed::of_host(pair, file)?)
                .share(&self.agreed.entries);
        }
        Ok(())
    }

    /// Waits for the disk, so it comes after the refs.
    pub(super) fn save(&mut self, checkout: &Checkout) -> Result<()> {
        for side in [&mut self.inside, &mut self.host].into_iter().flatten() {
            side.share(&self.agreed.entries);
        }
        self.agreed.save(checkout)
    }

    fn follow_inside(&mut self, pair: &mut Pair, round: &mut Round) -> Result<()> {
        // An index that has gone is damage, and not a request to unstage everything.
        let file = round
            .inside
            .index
            .clone()
            .or_else(|| self.agreed.entries.is_empty().then(IndexFile::absent));
        if let (Some(inside), Some(file)) = (&mut self.inside, &file)
            && inside.is_of(file)
        {
            // One copy of its bytes is enough.
            inside.file.bytes = file.bytes.clone();
            return Ok(());
        }
        (self.inside, self.settled) = (None, false);
        let Some(file) = file else { return Ok(()) };
        self.damaged
            .take_if(|(damaged, _)| damaged.bytes != file.bytes || round.mode != Mode::Live);
        if self.damaged.is_none() {
            pair.quarantine
                .take_shared_indexes(&pair.private.top, &pair.private.admin)?;
            match Listed::of(pair, file.clone()) {
                Ok(listed) => self.inside = Some(listed),
                Err(GitError::Failed { stderr: why, .. } | GitError::BadIndex(why)) => {
                    self.damaged = Some((file, why))
                }
                Err(error) => return Err(error),
            }
        }
        round
            .warnings
            .extend(self.damaged.iter().map(|(_, why)| format!("index: {why}")));
        Ok(())
    }

    pub(super) fn compare(&mut self, pair: &mut Pair, round: &mut Round) -> Result<Staged> {
        if round.host.head.is_none() {
            return Ok(Staged::default());
        }
        self.follow_host(pair, pair.host.index()?)?;
        self.follow_inside(pair, round)?;
        let (Some(host), false) = (&self.host, self.settled) else {
            return Ok(Staged::default());
        };
        let Some(inside) = &self.inside else {
            return Ok(Staged {
                compared: true,
                ..Staged::default()
            });
        };
        let [mut outward, mut inward] =
            [inside, host].map(|side| side.listing.entries.changes_since(&self.agreed.entries));
        // Both sides staged the one file that they share, so the later one has seen more.
        if host.file.modified > inside.file.modified {
            outward.retain(|path, _| !inward.contains_key(path));
        } else {
            inward.retain(|path, _| !outward.contains_key(path));
        }
        Ok(Staged {
            compared: true,
            outward,
            inward,
        })
    }

    /// Returns whether the sandbox's index now holds all that the host has staged.
    pub(super) fn exchange(
        &mut self,
        pair: &mut Pair,
        round: &mut Round,
        staged: Staged,
    ) -> Result<bool> {
        let Staged {
            compared,
            outward,
            inward,
        } = staged;
        self.host_locked = false;
        if self.agreed.was_lost {
            round.warnings.push(
                "index: the record of it was damaged, so removals may be unstaged; check `git status`"
                    .into(),
            );
        }
        if !compared {
            return Ok(true);
        }
        // A partial clone's index names blobs that neither side has fetched.
        let partial = pair.config.is_partial_clone();
        let absent = |blob: Oid| {
            round
                .refused
                .get(&blob)
                .is_some_and(|refusal| refusal.holds_work || !partial)
        };
        let (outward, unfit): (Changes, Changes) =
            outward.into_iter().partition(|(path, entry)| {
                // Once it was tracked, the next run would show a credential file.
                let is_hidden = pair.checkout.hidden.iter().any(|it| it == path_of(path))
                    && self.agreed.entries.get(path).is_none();
                index::is_safe_path(path)
                    && !is_hidden
                    && !entry.iter().flat_map(Entry::blobs).any(absent)
            });
        let mut refused: Vec<Vec<u8>> = unfit.into_keys().collect();
        refused.extend(self.send(pair, outward)?);
        let mut arrived = inward.is_empty();
        if !arrived && round.inward {
            arrived = self.receive(pair, round, inward)?;
            round.unfinished |= !arrived;
        }
        if let Some(first) = refused.first() {
            let (count, first) = (refused.len(), path_of(first).display());
            round.warnings.push(format!(
                "index: {count} not staged on the host, for a bad or hidden path, or a bad object, such as {first}"
            ));
        }
        round.unfinished |= self.host_locked;
        self.settled = arrived && !self.host_locked && refused.is_empty();
        Ok(arrived)
    }

    /// Also closes gitlinks. Returns the paths that git dropped.
    fn send(&mut self, pair: &mut Pair, changes: Changes) -> Result<Vec<Vec<u8>>> {
        let Some(mut host) = self.host.take() else {
            return Ok(Vec::new());
        };
        if host.lacks_any(&changes) || !gitlinks::exposed(pair, &host.listing).is_empty() {
            let mut new = host.edited(pair, |draft| draft.apply(&changes))?;
            let closing = Vec::from_iter(gitlinks::exposed(pair, &new.listing));
            if !closing.is_empty() {
                new = new.edited(pair, |draft| draft.flag("--assume-unchanged", &closing))?;
                pair.journal.ledger.closed_gitlinks.extend(closing);
                pair.journal.save()?;
            }
            if !pair.host.replace_index(&host.file, &new.file)? {
                self.host_locked = true;
                return Ok(Vec::new());
            }
            host = new;
        }
        let dropped = self.agreed.take(changes, &host.listing.entries);
        self.host = Some(host);
        Ok(dropped)
    }

    fn receive(&mut self, pair: &mut Pair, round: &Round, changes: Changes) -> Result<bool> {
        let Some(mut inside) = self.inside.take() else {
            return Ok(false);
        };
        if inside.lacks_any(&changes) {
            pair.lend_staged(&round.host)?;
            let mut new = inside.edited(pair, |draft| draft.apply(&changes))?;
            let masked = masked(pair, &new.listing);
            if !masked.is_empty() {
                let file = new.edited(pair, |draft| mask(draft, &masked))?.file;
                new.file = file;
            }
            if let Err(error) = pair.private.replace_index(&inside.file, &new.file) {
                tracing::debug!("cannot change the sandbox's index: {error}");
                return Ok(false);
            }
            inside = new;
        }
        self.agreed.take(changes, &inside.listing.entries);
        self.inside = Some(inside);
        Ok(true)
    }
}
