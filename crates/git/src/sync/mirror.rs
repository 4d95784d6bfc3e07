//! The order in which one worktree's objects, index, refs, HEAD and pushes are synced.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use cofferdam_diagnostic::log::OrLog;
use rustix::fs::OFlags;

use super::pair::Pair;
use super::pushes::{Pushes, Question};
use super::repair::Repair;
use super::round::{Mode, Round};
use super::staging::Staging;
use super::{branches, head, parking, report, rescue, rewinds, sparse};
use crate::checkpoint::KnownHead;
use crate::disk::spelling;
use crate::error::{GitError, Result};
use crate::objects::delivery::Refusal;
use crate::objects::lfs::LargeFiles;
use crate::objects::pin;
use crate::refs::names::Oid;
use crate::refs::packed::Packed;
use crate::repo::config::Config;
use crate::setup::{first_refs, git_dir};
use crate::sides::host::Host;
use crate::sides::original::Original;
use crate::state::checkout::Checkout;
use crate::state::journal::Journal;
use crate::state::ledger::Ledger;
use crate::summary::Summary;

pub(crate) struct Mirror {
    pair: Pair,
    staging: Staging,
    pushes: Pushes,
    large_files: LargeFiles,
    repair: Repair,
    /// Those of the last sync.
    warnings: Vec<String>,
}

impl Mirror {
    /// Gives a renewed private git dir the host's refs and index.
    pub(crate) fn start(
        checkout: Checkout,
        config: Config,
        mut journal: Journal,
        notices: &mut Vec<String>,
    ) -> Result<Self> {
        let mut host = Host::new(&checkout);
        let state = host.read()?;
        let first_refs = first_refs::give(&checkout, &state, &mut journal.ledger)?;
        let mut pair = Pair::open(checkout, host, config, journal, first_refs)?;
        if pair.journal.ledger.unsynced.is_empty() {
            pin::clear(&pair.checkout)?;
        }
        pair.private
            .extend_shallow(&pair.checkout.repository.common_dir)?;
        let staging = Staging::start(&mut pair, notices)?;
        pair.lend_commits(&state)?;
        pair.pin.lend_staged(state.head_commit())?;
        pair.journal.save()?;
        Ok(Self::new(pair, staging))
    }

    /// Takes over from a process that has died.
    pub(crate) fn resume(checkout: Checkout, store: &Path) -> Result<Self> {
        if !checkout.repository.common_dir.join("objects").exists() {
            let path = checkout.repository.common_dir;
            return Err(GitError::RepositoryGone {
                path,
                store: store.to_owned(),
            });
        }
        let journal = Journal::open(&checkout.folder)?;
        // Without them more refs look new, and those are only parked.
        let first_refs = crate::disk::read(&checkout.first_refs())?.unwrap_or_default();
        let first_refs = Packed::parse(first_refs, &checkout.scope());
        let (config, staging) = (
            checkout.repository.config()?.all,
            Staging::resume(&checkout)?,
        );
        let host = Host::new(&checkout);
        host.release_index()?;
        Ok(Self::new(
            Pair::open(checkout, host, config, journal, first_refs)?,
            staging,
        ))
    }

    fn new(pair: Pair, staging: Staging) -> Self {
        let large_files = LargeFiles::new(&pair.checkout.repository, &pair.config);
        Self {
            pair,
            staging,
            large_files,
            repair: Repair::default(),
            pushes: Pushes::default(),
            warnings: Vec::new(),
        }
    }

    /// Returns whether it met a lock, so that another should follow.
    pub(crate) fn sync(&mut self, mode: Mode) -> Result<bool> {
        let mut round = Round::begin(&mut self.pair, mode)?;
        let exchanged = self.exchange(&mut round);
        let pair = &mut self.pair;
        round.unfinished |= std::mem::take(&mut pair.host.has_guessed);
        // What has failed may have done so for want of the objects that this brings back.
        let is_troubled = exchanged.is_err() || round.unfinished;
        let repaired = self.repair.run(pair, &mut round, is_troubled);
        let saved = pair.journal.save().and(self.staging.save(&pair.checkout));
        self.warnings = round.warnings;
        exchanged
            .and(repaired)
            .and(saved)
            .map(|()| round.unfinished)
    }

    fn exchange(&mut self, round: &mut Round) -> Result<()> {
        let Self {
            pair,
            staging,
            pushes,
            large_files,
            ..
        } = self;
        let mode = round.mode;
        let mut wanted = round.offered_objects(&pair.journal.ledger);
        let has_news = !wanted.is_empty() || staging.is_behind(round);
        if has_news {
            pair.fill_quarantine()?;
        }
        if has_news || mode != Mode::Live {
            large_files.deliver(&pair.private.top, mode != Mode::Live)?;
        }
        round.warnings.extend(large_files.warnings());
        let staged = staging.compare(pair, round)?;
        wanted.extend(staged.blobs());
        round.refused = deliver(pair, round, &wanted)?;

        // The index goes first, so that no commit on either side can undo the other side's last
        // one.
        let index_arrived = staging.exchange(pair, round, staged)?;
        let incoming = branches::send(pair, round)?;
        let follow = head::send(pair, round)?;
        if round.inward {
            branches::receive(pair, round, incoming, index_arrived);
        }
        head::settle(pair, round, follow, index_arrived);
        parking::park(pair, round)?;
        pair.journal.save()?;
        pushes.confirm(pair, round)?;
        if mode == Mode::Last {
            rescue::rescue(pair, round)?;
            parking::keep_start(pair, round)?;
            if let Err(error) = sparse::restore(pair, round) {
                let remedy = "`git ls-files -dz | xargs -0 git restore --` brings them back";
                round.warnings.push(format!(
                    "a sparse checkout took files away ({error}); {remedy}"
                ));
            }
            if large_files.gave_up {
                return Err(GitError::InDoubt {
                    why: "it has too many LFS files, or too many that do not match their names"
                        .into(),
                    git_dir: pair.private.path.join("lfs"),
                });
            }
        }
        Ok(())
    }

    /// The branches that a push may move, given that it creates those in `creating` on the remote.
    pub(crate) fn pushable(&mut self, creating: &[String]) -> Result<Vec<String>> {
        let Ledger {
            made,
            pushable,
            started_on,
            ..
        } = &mut self.pair.journal.ledger;
        pushable.extend(creating.iter().filter(|name| made.contains(*name)).cloned());
        let names = pushable.iter().chain(started_on.iter()).cloned().collect();
        self.pair.journal.save()?;
        Ok(names)
    }

    pub(crate) fn loss(&mut self, pushed: &[String; 3]) -> Result<Option<String>> {
        rewinds::loss(&mut self.pair, pushed)
    }

    /// Keeps a path that is masked from now on out of both indexes.
    pub(crate) fn hide(&mut self, path: &Path) {
        let checkout = &mut self.pair.checkout;
        if let Ok(relative) = path.strip_prefix(&checkout.repository.worktree) {
            checkout.hidden.push(relative.to_owned());
            let rules = self
                .pair
                .private
                .top
                .open_file("info/exclude", OFlags::WRONLY | OFlags::APPEND);
            let added = rules.and_then(|mut file| file.write_all(&git_dir::ignore_rule(relative)));
            added.or_log("have git inside ignore a mask");
        }
    }

    pub(crate) fn replicate(&mut self, original: Arc<dyn Original>) {
        self.pair.private.original = Some(original);
    }

    pub(crate) fn host_head(&mut self) -> Option<KnownHead> {
        let state = self.pair.host.read().or_log("read the host's HEAD")?;
        let branch = state.head.as_ref()?.branch().map(spelling::bytes);
        let branch = branch.map(|name| String::from_utf8_lossy(&name).into_owned());
        Some((branch, state.head_commit()?.to_string()))
    }

    pub(crate) fn question(&self) -> Option<Question> {
        self.pushes.question.clone()
    }

    /// Returns whether another git was in the way.
    pub(crate) fn close_gitlinks(&mut self) -> Result<bool> {
        self.staging.close_gitlinks(&mut self.pair)?;
        Ok(self.staging.host_locked)
    }

    pub(crate) fn open_gitlinks(&mut self) -> Result<()> {
        super::staging::gitlinks::open(&mut self.pair)
    }

    /// Fails if the last attempt found the host's index locked.
    pub(crate) fn refuse_if_locked(&self, why: &'static str, remedy: &'static str) -> Result<()> {
        if self.staging.host_locked {
            let path = self.pair.checkout.repository.git_dir.join("index.lock");
            return Err(GitError::Layout { path, why, remedy });
        }
        Ok(())
    }

    /// Adds this worktree's part.
    pub(crate) fn report(&mut self, workspace: &Path, summary: &mut Summary) -> Result<()> {
        let work = report::work(&mut self.pair, &self.pushes)?;
        let path = self
            .pair
            .checkout
            .repository
            .worktree
            .strip_prefix(workspace)
            .unwrap_or(Path::new(""));
        for text in &self.warnings {
            summary.warnings.push(format!(
                "in the sandbox's {}, {text}",
                path.join(".git").display()
            ));
        }
        if path.as_os_str().is_empty() {
            summary.repository = Some(work);
        } else {
            summary
                .submodules
                .insert(path.to_string_lossy().into_owned(), work);
        }
        Ok(())
    }
}

fn deliver(
    pair: &mut Pair,
    round: &Round,
    wanted: &BTreeSet<Oid>,
) -> Result<BTreeMap<Oid, Refusal>> {
    let (known, start) = (round.known_commits(), pair.journal.ledger.start.clone());
    if wanted.is_empty()
        || (round.mode == Mode::Live && pair.quarantine.deliver_quickly(wanted, &known))
    {
        return Ok(BTreeMap::new());
    }
    let refused = pair.quarantine.deliver(wanted, &known, start.as_ref())?;
    if refused.is_empty() || round.mode == Mode::Live {
        return Ok(refused);
    }
    pair.quarantine.distrust();
    pair.fill_quarantine()?;
    pair.quarantine
        .deliver(&refused.into_keys().collect(), &known, start.as_ref())
}
