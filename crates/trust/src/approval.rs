//! Builds run outside the broker, so what a sandbox may have changed is built only once the user
//! agrees.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use cofferdam_store::{Folders, Keyed};

use crate::stored::{Approved, Build, OLD_NAMED, OLD_RECORDS, OldApproval, OldRecord};
use crate::writes::Writes;
use crate::{Inputs, TrustError};

/// What one build of a worktree may read.
#[derive(Debug, Clone)]
pub struct Approval {
    folders: Folders,
    file: Keyed<Approved>,
    key: PathBuf,
    approved: Approved,
}

impl Approval {
    /// For a configuration, or with `None` for the files that the command line names.
    ///
    /// It ends the periods whose supervisor was killed, and takes over what older versions stored.
    pub fn open(folders: &Folders, root: &Path, config: Option<&Path>) -> Result<Self, TrustError> {
        Writes::recover(folders)?;
        let mut approval = Self::unread(folders, root, config);
        approval.approved = approval.file.load()?;
        if approval.approved.builds.contains_key(&approval.key) {
            return Ok(approval);
        }
        let old = match config {
            Some(config) => {
                Keyed::<OldRecord>::new(&folders.state.join(OLD_RECORDS), config)
                    .load()?
                    .approval
            }
            None => {
                Keyed::<Option<OldApproval>>::new(&folders.state.join(OLD_NAMED), root).load()?
            }
        };
        if let Some(OldApproval { mut known, build }) = old {
            known.extend(approval.known());
            approval.update(|approved, key| {
                approved.known = known.clone();
                approved.builds.insert(key.to_owned(), build.clone());
            })?;
        }
        Ok(approval)
    }

    /// One that has read nothing, for a workspace that may have no use for it.
    pub fn unread(folders: &Folders, root: &Path, config: Option<&Path>) -> Self {
        let key = config.map(Path::to_owned).unwrap_or_default();
        Self {
            folders: folders.clone(),
            file: Approved::file(folders, root),
            key,
            approved: Approved::default(),
        }
    }

    /// The content that each file had when it was last built or agreed to.
    pub fn known(&self) -> &Inputs {
        &self.approved.known
    }

    /// What the last build read.
    pub fn used(&self) -> impl Iterator<Item = &PathBuf> {
        self.build().into_iter().flat_map(|build| &build.used)
    }

    /// What a build was refused for.
    pub fn held(&self) -> impl Iterator<Item = &PathBuf> {
        self.build().into_iter().flat_map(|build| &build.suspect)
    }

    /// Of the files in use and `more`: those that a sandbox may have changed since they were
    /// approved.
    pub fn suspects(&self, more: &Inputs) -> Result<BTreeSet<PathBuf>, TrustError> {
        let mut now = Inputs::of(self.used(), self.known())?;
        now.extend(more);
        let paths = now.paths().chain(self.used().map(PathBuf::as_path));
        let changed: BTreeSet<&Path> = paths
            .filter(|path| now.content(path) != self.known().content(path))
            .collect();
        if changed.is_empty() {
            return Ok(BTreeSet::new());
        }
        let mut suspects = Writes::suspects(&self.folders, &changed, &now)?;
        suspects.extend(
            self.held()
                .filter(|path| changed.contains(path.as_path()))
                .cloned(),
        );
        Ok(suspects)
    }

    /// Remembers that a build was refused for these.
    pub fn hold(&mut self, suspects: &BTreeSet<PathBuf>) -> Result<(), TrustError> {
        if suspects.is_empty() {
            return Ok(());
        }
        self.update(|approved, key| {
            approved
                .builds
                .entry(key.to_owned())
                .or_default()
                .suspect
                .extend(suspects.clone());
        })
    }

    /// Lets `inputs` be built, now and later, without what was used before and is not among them.
    pub fn approve(&mut self, inputs: &Inputs) -> Result<(), TrustError> {
        let paths: BTreeSet<PathBuf> = inputs.paths().map(Path::to_owned).collect();
        let covered: BTreeSet<PathBuf> = paths.iter().chain(self.used()).cloned().collect();
        self.update(|approved, key| {
            let build = approved.builds.entry(key.to_owned()).or_default();
            build.suspect.retain(|path| !covered.contains(path));
            // The command line may name other files each time.
            if key != Path::new("") {
                build.used = paths.clone();
            }
            let is_used = |path: &Path| {
                approved
                    .builds
                    .values()
                    .any(|build| build.used.contains(path))
            };
            approved
                .known
                .retain(|path| is_used(path) || path.symlink_metadata().is_ok());
            approved.known.extend(inputs);
        })?;
        Writes::settle(&self.folders, &covered, inputs)
    }

    fn build(&self) -> Option<&Build> {
        self.approved.builds.get(&self.key)
    }

    /// A warm start changes nothing, and so writes nothing.
    fn update(&mut self, change: impl Fn(&mut Approved, &Path)) -> Result<(), TrustError> {
        let mut changed = self.approved.clone();
        change(&mut changed, &self.key);
        if changed != self.approved {
            self.file.update(|approved| change(approved, &self.key))?;
            self.approved = changed;
        }
        Ok(())
    }
}
