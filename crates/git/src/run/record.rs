//! What is stored about the latest run.

use std::io;
use std::path::{Path, PathBuf};

use cofferdam_diagnostic::log;
use cofferdam_store::files;
use serde::{Deserialize, Serialize};

use crate::disk::stored;
use crate::error::{GitError, Result};
use crate::inspect::disarm;
use crate::inspect::held::Versions;
use crate::inspect::survey::{Inventory, Survey, Surveyor};
use crate::refs::table::differing_keys;
use crate::sides::census::has_objects;
use crate::state::checkout::{self, Checkout};
use crate::summary::{Change, Summary};

pub(super) const FILE: &str = "run.json";

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Record {
    pub(super) workspace: PathBuf,
    #[serde(rename = "units")]
    pub(super) checkouts: Vec<Checkout>,
    /// The folders in the workspace that the sandbox cannot reach.
    #[serde(with = "crate::disk::spelling::paths")]
    pub(super) masked: Vec<PathBuf>,
    /// Until the workspace has been compared with it.
    pub(super) inventory: Option<Inventory>,
    pub(super) summary: Summary,
    /// The nested git dirs that the inspection found new.
    #[serde(skip)]
    pub(super) made_inside: Vec<PathBuf>,
    /// Whether the host has everything.
    pub(super) finished: bool,
}

impl Record {
    /// One that is damaged or missing is made anew, as that of a run that has not finished. `None`
    /// if there is no sign of a run.
    pub(super) fn load_or_rebuild(store: &Path) -> Result<Option<Self>> {
        if let Some(record) = stored::load(&store.join(FILE))? {
            return Ok(Some(record));
        }
        let mut checkouts = Vec::new();
        for folder in checkout::folders(store) {
            let git_dir = checkout::private(&folder);
            files::unlock(&git_dir);
            match (Checkout::load(&folder)?, has_objects(&git_dir)) {
                (None, true) => return Err(GitError::Unplaced { git_dir }),
                // That of a submodule that has since been removed.
                (Some(it), false) if !it.repository.common_dir.exists() => {}
                (checkout, _) => checkouts.extend(checkout),
            }
        }
        checkouts.sort_by(|one, other| one.repository.worktree.cmp(&other.repository.worktree));
        let Some(first) = checkouts.first() else {
            return Ok(None);
        };
        let mut record = Self {
            workspace: first.repository.worktree.clone(),
            checkouts,
            ..Self::default()
        };
        record.summary.warnings.push(
            "the record of the last run was lost, so the workspace was not inspected; check its nested \
             repositories, hooks and agents' settings before the host runs them"
                .into(),
        );
        Ok(Some(record))
    }

    pub(super) fn save(&self, store: &Path) -> Result<()> {
        stored::save(&store.join(FILE), self)
    }

    fn survey(&self, surveyor: &mut Surveyor) -> Survey {
        let git_dirs = self
            .checkouts
            .iter()
            .map(|checkout| &checkout.repository.common_dir);
        surveyor.take(
            &self.workspace,
            &git_dirs.chain(&self.masked).cloned().collect::<Vec<_>>(),
        )
    }

    /// Returns the files that have several names.
    pub(super) fn take_inventory(
        &mut self,
        surveyor: &mut Surveyor,
        copies: Vec<(PathBuf, PathBuf, Versions)>,
    ) -> Vec<PathBuf> {
        let _step = log::step("survey the workspace");
        let survey = self.survey(surveyor);
        let mut hazards = disarm::hazards(&self.workspace, &survey);
        hazards.extend(copies.iter().map(|(folder, ..)| disarm::sealed_key(folder)));
        self.inventory = Some(Inventory {
            hazards,
            git_dirs: Some(survey.git_dirs),
            sensitive: survey.sensitive,
            settings: Some(Versions::of_settings(&self.workspace)),
            copies,
        });
        survey.linked
    }

    pub(super) fn disarm_in_use(&mut self, git_dir: &Path) {
        if let Some(inventory) = &self.inventory {
            let outcomes = disarm::disarm_in_use(&self.workspace, git_dir, &inventory.hazards);
            self.note_disarmed(outcomes);
        }
    }

    fn note_disarmed(&mut self, outcomes: Vec<(PathBuf, io::Result<()>)>) {
        let Summary {
            warnings, disarmed, ..
        } = &mut self.summary;
        for (path, outcome) in outcomes {
            let shown = path
                .strip_prefix(&self.workspace)
                .unwrap_or(&path)
                .display()
                .to_string();
            let (list, text) = match outcome {
                Ok(()) => (&mut *disarmed, shown),
                Err(error) => (
                    &mut *warnings,
                    format!("could not disarm {shown}, so run nothing there: {error}"),
                ),
            };
            if !list.contains(&text) {
                list.push(text);
            }
        }
    }

    fn hold(&mut self, inventory: &Inventory) {
        let settings = inventory
            .settings
            .iter()
            .flat_map(|it| it.hold_settings(&self.workspace));
        let copies = inventory.copies.iter();
        let hooks = copies
            .flat_map(|(folder, copy, given)| given.hold_copied(&self.workspace, folder, copy));
        for (path, outcome) in settings.chain(hooks) {
            let shown = path.display().to_string();
            match outcome {
                Ok(()) => self.summary.held.push(shown),
                Err(error) => self.summary.warnings.push(format!(
                    "could not set the change to {shown} aside: {error}"
                )),
            }
        }
    }

    /// Compares the workspace with the inventory, once, and disarms what is new.
    pub(super) fn inspect(&mut self, surveyor: &mut Surveyor) {
        let Some(inventory) = self.inventory.take() else {
            return;
        };
        let _step = log::step("inspect the workspace");
        for checkout in &self.checkouts {
            files::unlock(&checkout.private());
        }
        self.hold(&inventory);
        let survey = self.survey(surveyor);
        if let Some(known) = &inventory.git_dirs {
            let new = survey.git_dirs.iter().filter(|it| !known.contains(it));
            self.made_inside = new.cloned().collect();
        }
        let mut unreadable = Vec::new();
        self.note_disarmed(disarm::disarm(
            &self.workspace,
            &survey,
            &inventory.hazards,
            &self.checkouts,
            &mut unreadable,
        ));
        let inner = unreadable
            .iter()
            .filter_map(|it| it.strip_prefix(&self.workspace).ok());
        self.summary.inner_worktrees = inner.map(|it| it.display().to_string()).collect();
        let Summary {
            warnings,
            sensitive_files,
            ..
        } = &mut self.summary;
        for (folder, error) in &survey.unlisted {
            let shown = folder.display();
            warnings.push(format!(
                "could not check {shown}, so run no git there: {error}"
            ));
        }
        let (before, after) = (&inventory.sensitive, &survey.sensitive);
        for path in differing_keys(before, after) {
            let change = match (before.contains_key(path), after.contains_key(path)) {
                (false, _) => Change::Added,
                (_, false) => Change::Removed,
                _ => Change::Changed,
            };
            sensitive_files.insert(path.clone(), change);
        }
    }
}
