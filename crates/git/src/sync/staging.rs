//! Merges the two indexes path by path, so that neither side's staging undoes the other's.

mod agreed;
pub(super) mod gitlinks;
mod listed;

use self::agreed::Agreed;
use self::listed::{Listed, draft, mask, masked};
use super::pair::Pair;
use super::round::{Mode, Round};
use crate::disk::path_of;
use crate::error::{GitError, Result};
use crate::refs::names::Oid;
use crate::sides::index::{self, Changes, Entry, IndexFile};
use crate::state::checkout::Checkout;

#[derive(Default)]
pub(super) struct Staging {
    agreed: Agreed,
    /// Whether git could not list the first index, so that nothing was agreed at first.
    first_damaged: bool,
    inside: Option<Listed>,
    /// The sandbox's index, if git could not list it, with the reason.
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
    /// content. Listing a large one is slow, so that waits where it safely can.
    pub(super) fn start(pair: &mut Pair, notices: &mut Vec<String>) -> Result<Self> {
        let mut file = pair.host.index()?;
        let is_split = pair
            .private
            .give_shared_indexes(&pair.checkout.repository.git_dir)?;
        // Masks and gitlinks must be seen to before a command runs, and git may delete a shared
        // index.
        if pair.checkout.hidden.is_empty() && !file.may_hold_gitlink() && !is_split {
            pair.private.give_index(&file)?;
            return Ok(Self {
                agreed: Agreed::start_unlisted(&pair.checkout, file)?,
                ..Self::default()
            });
        }
        let host = Listed::of_host(pair, file.clone())?;
        let masked = masked(pair, &host.listing);
        if let Some(first) = masked.first() {
            let first = path_of(first).display();
            notices.push(format!(
                "{first} is hidden but tracked, so git inside can still show it"
            ));
            let draft = draft(pair, &file)?;
            mask(&draft, &masked)?;
            file = draft.into_file()?;
        }
        pair.private.give_index(&file)?;
        Ok(Self {
            agreed: Agreed::start_listed(&pair.checkout, host.listing.entries.clone())?,
            inside: Some(Listed {
                file,
                listing: host.listing.clone(),
            }),
            host: Some(host),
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

    /// Lists the first index now, so that the first change need not wait for that.
    pub(super) fn list_ahead(&mut self, pair: &mut Pair) -> Result<()> {
        if self.agreed.unlisted.is_some() && pair.checkout.repository.git_dir.exists() {
            self.follow_host(pair, pair.host.index()?)?;
        }
        Ok(())
    }

    pub(super) fn is_behind(&self, round: &Round) -> bool {
        let Some(file) = &round.inside.index else {
            return false;
        };
        let is_known = self.settled
            && self
                .inside
                .as_ref()
                .is_some_and(|inside| inside.is_of(file));
        !is_known && !self.agreed.is_untouched(Some(file))
    }

    fn follow_host(&mut self, pair: &mut Pair, file: IndexFile) -> Result<()> {
        if !self.host.as_ref().is_some_and(|host| host.is_of(&file)) {
            self.host = Some(Listed::of_host(pair, file)?);
            self.settled = false;
        }
        let Some(first) = self.agreed.unlisted.clone() else {
            return Ok(());
        };
        self.inside = match &self.host {
            Some(host) if host.is_of(&first) => Some(Listed {
                file: first,
                listing: host.listing.clone(),
            }),
            // It was damaged, and the host's has been made anew. Commits must not wait on it for
            // ever.
            _ => match Listed::of_suspect(pair, first) {
                Err(GitError::Failed { .. }) => None,
                listed => Some(listed?),
            },
        };
        self.first_damaged = self.inside.is_none();
        self.agreed.entries = self
            .inside
            .as_ref()
            .map(|it| it.listing.entries.clone())
            .unwrap_or_default();
        self.agreed.unlisted = None;
        Ok(())
    }

    fn follow_inside(&mut self, pair: &mut Pair, round: &mut Round) -> Result<()> {
        // An index that has gone is damage, and not a request to unstage everything.
        let file = round
            .inside
            .index
            .clone()
            .or_else(|| self.agreed.entries.is_empty().then(IndexFile::absent));
        if self
            .inside
            .as_ref()
            .zip(file.as_ref())
            .is_some_and(|(inside, file)| inside.is_of(file))
        {
            return Ok(());
        }
        (self.inside, self.settled) = (None, false);
        let Some(file) = file else { return Ok(()) };
        self.damaged
            .take_if(|(damaged, _)| damaged.bytes != file.bytes || round.mode != Mode::Live);
        if self.damaged.is_none() {
            pair.quarantine
                .take_shared_indexes(&pair.private.top, &pair.private.admin)?;
            match Listed::of_suspect(pair, file.clone()) {
                Ok(listed) => self.inside = Some(listed),
                Err(GitError::Failed { stderr, .. }) => self.damaged = Some((file, stderr)),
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
        let file = pair.host.index()?;
        if self.agreed.is_untouched(Some(&file))
            && self.agreed.is_untouched(round.inside.index.as_ref())
        {
            return Ok(Staged::default());
        }
        self.follow_host(pair, file)?;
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
            [inside, host].map(|side| side.changes_since(&self.agreed.entries));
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
        if self.first_damaged {
            round.warnings.push(
                "index: it was damaged when the run began, so removals may be unstaged; \
                 check `git status`"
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
                    && !self.agreed.entries.contains_key(path);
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
        self.agreed.save(&pair.checkout)?;
        Ok(arrived)
    }

    /// Also closes gitlinks. Returns the paths that git dropped.
    fn send(&mut self, pair: &mut Pair, changes: Changes) -> Result<Vec<Vec<u8>>> {
        let Some(mut host) = self.host.take() else {
            return Ok(Vec::new());
        };
        if host.lacks_any(&changes) || !gitlinks::exposed(pair, &host.listing).is_empty() {
            let draft = draft(pair, &host.file)?;
            let mut listing = draft.apply(&changes)?;
            let closing = gitlinks::exposed(pair, &listing);
            draft.flag("--assume-unchanged", &closing.iter().collect::<Vec<_>>())?;
            let file = draft.into_file()?;
            listing.open_gitlinks.retain(|path| !closing.contains(path));
            pair.journal.ledger.closed_gitlinks.extend(closing);
            pair.journal.save()?;
            if !pair.host.replace_index(&host.file, &file)? {
                self.host_locked = true;
                return Ok(Vec::new());
            }
            host = Listed { file, listing };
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
            let draft = draft(pair, &inside.file)?;
            let listing = draft.apply(&changes)?;
            mask(&draft, &masked(pair, &listing))?;
            let file = draft.into_file()?;
            if let Err(error) = pair.private.replace_index(&inside.file, &file) {
                tracing::debug!("cannot change the sandbox's index: {error}");
                return Ok(false);
            }
            inside = Listed { file, listing };
        }
        self.agreed.take(changes, &inside.listing.entries);
        self.inside = Some(inside);
        Ok(true)
    }
}
