//! Merges the two indexes path by path, so that neither side's staging undoes the other's.

mod first;

use std::collections::BTreeSet;
use std::path::Path;

use super::{Mirror, Round};
use crate::config::Config;
use crate::confined::Confined;
use crate::error::{GitError, Result};
use crate::files::{self, bytes_of, path_of};
use crate::index::{self, Changes, Draft, Entries, Entry, IndexFile, Listing};
use crate::names::Oid;
use crate::private::{Inside, TEXT_LIMIT};
use crate::refs::differing_keys;

#[derive(Default)]
pub(super) struct Staging {
    /// What both sides started with, until it is listed into `agreed`.
    unlisted: Option<IndexFile>,
    /// Whether git could not list that, so that `agreed` began empty.
    first_damaged: bool,
    agreed: Entries,
    /// Whether `agreed` differs from its file.
    unsaved: bool,
    inside: Option<Known>,
    host: Option<Known>,
    /// Whether the last exchange left nothing to do.
    settled: bool,
}

struct Known {
    file: IndexFile,
    listing: Listing,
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

fn is_current(known: Option<&Known>, file: &IndexFile) -> bool {
    known.is_some_and(|known| known.file.bytes == file.bytes)
}

/// Git then neither reads these files, nor writes them back in a reset.
fn mask(draft: &Draft<'_>, paths: &[&Vec<u8>]) -> Result<()> {
    draft.flag("--assume-unchanged", paths)?;
    draft.flag("--skip-worktree", paths)
}

impl Staging {
    pub(super) fn is_behind(&self, inside: &Inside) -> bool {
        let changed = |file| !self.settled || !is_current(self.inside.as_ref(), file);
        !self.is_untouched(inside.index.as_ref()) && inside.index.as_ref().is_some_and(changed)
    }

    /// Counts as agreed the changes that `result` shows, and returns the paths of the others.
    fn agree(&mut self, changes: Changes, result: &Entries) -> Vec<Vec<u8>> {
        let (made, missed): (Changes, Changes) =
            changes.into_iter().partition(|(path, entry)| result.get(path) == entry.as_ref());
        self.unsaved |= !made.is_empty();
        for (path, entry) in made {
            match entry {
                Some(entry) => self.agreed.insert(path, entry),
                None => self.agreed.remove(&path),
            };
        }
        missed.into_keys().collect()
    }
}

impl Mirror {
    fn draft(&self, file: &IndexFile) -> Result<Draft<'_>> {
        Draft::of(file, &self.quarantine, self.config.is_on("core.sparsecheckout"))
    }

    /// Lists an index that may be damaged. One failure does not show that: git may have been killed.
    fn list_suspect(&self, file: &IndexFile) -> Result<Listing> {
        let draft = self.draft(file)?;
        draft.list().or_else(|_| draft.list())
    }

    fn list_host(&mut self, file: IndexFile) -> Result<Known> {
        self.quarantine
            .take_shared_indexes(&Confined::open(&self.unit.repository.git_dir)?, Path::new(""))?;
        Ok(Known { listing: self.draft(&file)?.list()?, file })
    }

    fn follow_host(&mut self, file: IndexFile) -> Result<()> {
        if !is_current(self.staging.host.as_ref(), &file) {
            self.staging.host = Some(self.list_host(file)?);
            self.staging.settled = false;
        }
        self.list_first()
    }

    /// The tracked paths that are hidden. Git inside would otherwise commit them as empty or deleted.
    fn masked<'a>(&self, listing: &'a Listing) -> Vec<&'a Vec<u8>> {
        let under = |top: &Path| {
            let (top, start) = (top.to_owned(), bytes_of(top).to_vec());
            let near =
                listing.entries.range(start.clone()..).take_while(move |(path, _)| path.starts_with(&start));
            near.filter(move |(path, entry)| entry.is_merged() && path_of(path).starts_with(&top))
                .map(|(path, _)| path)
        };
        self.unit.hidden.iter().flat_map(|top| under(top)).collect()
    }

    pub(super) fn compare_indexes(&mut self, round: &Round) -> Result<Staged> {
        if round.host.head.is_none() {
            return Ok(Staged::default());
        }
        let file = self.host.index()?;
        if self.staging.is_untouched(Some(&file)) && self.staging.is_untouched(round.inside.index.as_ref()) {
            return Ok(Staged::default());
        }
        self.follow_host(file)?;
        self.list_inside(round)?;
        let (Some(host), false) = (&self.staging.host, self.staging.settled) else {
            return Ok(Staged::default());
        };
        let changes = |known: &Known| -> Changes {
            let paths = differing_keys(&self.staging.agreed, &known.listing.entries);
            paths.into_iter().map(|path| (path.clone(), known.listing.entries.get(path).cloned())).collect()
        };
        let Some(inside) = &self.staging.inside else {
            return Ok(Staged { compared: true, ..Staged::default() });
        };
        let (mut outward, mut inward) = (changes(inside), changes(host));
        // Both sides staged the one file that they share, so the later one has seen more.
        if host.file.modified > inside.file.modified {
            outward.retain(|path, _| !inward.contains_key(path));
        } else {
            inward.retain(|path, _| !outward.contains_key(path));
        }
        Ok(Staged { compared: true, outward, inward })
    }

    fn list_inside(&mut self, round: &Round) -> Result<()> {
        // An index that has gone is damage, and not a request to unstage everything.
        let file =
            round.inside.index.clone().or_else(|| self.staging.agreed.is_empty().then(IndexFile::absent));
        if file.as_ref().is_some_and(|file| is_current(self.staging.inside.as_ref(), file)) {
            return Ok(());
        }
        (self.staging.inside, self.staging.settled) = (None, false);
        let Some(file) = file else { return Ok(()) };
        self.quarantine.take_shared_indexes(&self.private.top, &self.private.admin)?;
        match self.list_suspect(&file) {
            Ok(listing) => self.staging.inside = Some(Known { file, listing }),
            Err(GitError::Failed { stderr, .. }) => self.warnings.push(format!("index: {stderr}")),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Returns whether the sandbox's index now holds all that the host has staged.
    pub(super) fn exchange_indexes(&mut self, staged: Staged, round: &Round) -> Result<bool> {
        let Staged { compared, outward, inward } = staged;
        self.index_locked = false;
        if self.staging.first_damaged {
            self.warnings.push(
                "index: it was damaged when the run began, so removals may be unstaged; check `git status`"
                    .into(),
            );
        }
        if !compared {
            return Ok(true);
        }
        // A partial clone's index names blobs that neither side has fetched.
        let partial = self.config.is_partial_clone();
        let absent =
            |blob: Oid| round.refused.get(&blob).is_some_and(|refusal| refusal.holds_work || !partial);
        let (outward, unfit): (Changes, Changes) = outward.into_iter().partition(|(path, entry)| {
            index::is_safe_path(path) && !entry.iter().flat_map(Entry::blobs).any(absent)
        });
        let mut refused: Vec<Vec<u8>> = unfit.into_keys().collect();
        refused.extend(self.send_entries(outward)?);
        let arrived = inward.is_empty() || (round.inward && self.receive_entries(inward)?);
        if let Some(first) = refused.first() {
            let (count, first) = (refused.len(), path_of(first).display());
            self.warnings.push(format!(
                "index: {count} not staged on the host, for a bad path or object, such as {first}"
            ));
        }
        self.unfinished |= self.index_locked || (!arrived && round.inward);
        self.staging.settled = arrived && !self.index_locked && refused.is_empty();
        if self.staging.unsaved {
            files::write_atomically(&self.unit.agreed_index(), &index::serialize(&self.staging.agreed))?;
            self.staging.unsaved = false;
        }
        Ok(arrived)
    }

    /// Also closes gitlinks: the host's `git status` would obey the settings of a repository planted in one.
    /// Returns the paths that git dropped.
    fn send_entries(&mut self, changes: Changes) -> Result<Vec<Vec<u8>>> {
        let Some(host) = self.staging.host.take() else { return Ok(Vec::new()) };
        let exposed = |listing: &Listing| -> BTreeSet<Vec<u8>> {
            let foreign = |path: &&Vec<u8>| !self.unit.submodules.iter().any(|known| known == path_of(path));
            listing.open_gitlinks.iter().filter(foreign).cloned().collect()
        };
        let needed = changes.iter().any(|(path, entry)| host.listing.entries.get(path) != entry.as_ref());
        let host = if needed || !exposed(&host.listing).is_empty() {
            let draft = self.draft(&host.file)?;
            let mut listing = draft.apply(&changes)?;
            let closing = exposed(&listing);
            draft.flag("--assume-unchanged", &closing.iter().collect::<Vec<_>>())?;
            let file = draft.into_file()?;
            listing.open_gitlinks.retain(|path| !closing.contains(path));
            self.ledger.closed_gitlinks.extend(closing);
            self.save()?;
            if !self.host.replace_index(&host.file, &file)? {
                self.index_locked = true;
                return Ok(Vec::new());
            }
            Known { file, listing }
        } else {
            host
        };
        let dropped = self.staging.agree(changes, &host.listing.entries);
        self.staging.host = Some(host);
        Ok(dropped)
    }

    fn receive_entries(&mut self, changes: Changes) -> Result<bool> {
        let Some(mut inside) = self.staging.inside.take() else { return Ok(false) };
        if changes.iter().any(|(path, entry)| inside.listing.entries.get(path) != entry.as_ref()) {
            let _ = self.pin.extend();
            let draft = self.draft(&inside.file)?;
            let listing = draft.apply(&changes)?;
            mask(&draft, &self.masked(&listing))?;
            let file = draft.into_file()?;
            if !self.private.replace_index(&inside.file, &file) {
                return Ok(false);
            }
            inside = Known { file, listing };
        }
        self.staging.agree(changes, &inside.listing.entries);
        self.staging.inside = Some(inside);
        Ok(true)
    }

    /// Sparse patterns do not cross, and the next run starts from the host's.
    pub(super) fn check_sparse(&mut self) {
        const PATTERNS: &str = "info/sparse-checkout";
        let inside = |name| self.private.top.read(self.private.admin.join(name), TEXT_LIMIT).ok().flatten();
        let hosts = || files::read(&self.unit.repository.git_dir.join(PATTERNS)).ok().flatten();
        if inside(PATTERNS).is_none_or(|patterns| Some(patterns) == hosts()) {
            return;
        }
        let own = inside("config.worktree").and_then(|file| Config::parse(&file).ok()).unwrap_or_default();
        if Config([self.private.config().0.clone(), own.0].concat()).is_on("core.sparsecheckout") {
            self.warnings.push(
                "the sparse checkout was changed, so the files that it took away now count as deleted; \
                 `git ls-files -dz | xargs -0 git restore --` brings them back"
                    .into(),
            );
        }
    }

    /// Lets the host's git look into gitlinks again, now that what lies in them is harmless.
    pub(crate) fn open_gitlinks(&mut self) -> Result<()> {
        if self.ledger.closed_gitlinks.is_empty() || !self.unit.repository.git_dir.exists() {
            return Ok(());
        }
        let host = self.list_host(self.host.index()?)?;
        // A `.git` file that leads nowhere would make `git status` fail.
        let dangling = |path: &[u8]| {
            let marker = self.unit.repository.worktree.join(path_of(path)).join(".git");
            marker.is_file() && files::read_pointer(&marker, "gitdir: ").is_none_or(|target| !target.exists())
        };
        let tracked = |path: &&Vec<u8>| host.listing.entries.get(*path).is_some_and(Entry::is_gitlink);
        let (kept, opened): (Vec<_>, Vec<_>) =
            self.ledger.closed_gitlinks.iter().filter(tracked).partition(|path| dangling(path));
        let draft = self.draft(&host.file)?;
        draft.flag("--no-assume-unchanged", &opened)?;
        if opened.is_empty() || self.host.replace_index(&host.file, &draft.into_file()?)? {
            self.ledger.closed_gitlinks = kept.into_iter().cloned().collect();
        }
        self.save()
    }
}
