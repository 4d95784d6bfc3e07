//! What is stored about the latest run.

use std::path::{Path, PathBuf};

use cofferdam_diagnostic::log;
use cofferdam_store::files;
use serde::{Deserialize, Serialize};

use crate::disk::stored;
use crate::error::Result;
use crate::inspect::disarm;
use crate::inspect::survey::{Inventory, Survey, Surveyor};
use crate::refs::table::differing_keys;
use crate::state::checkout::Checkout;
use crate::summary::{Change, Summary};

const FILE: &str = "run.json";

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Record {
    pub(super) workspace: PathBuf,
    #[serde(rename = "units")]
    pub(super) checkouts: Vec<Checkout>,
    /// The folders in the workspace that the sandbox cannot reach.
    pub(super) masked: Vec<PathBuf>,
    /// Until the workspace has been compared with it.
    pub(super) inventory: Option<Inventory>,
    pub(super) summary: Summary,
    /// Whether the host has everything.
    pub(super) finished: bool,
}

impl Record {
    pub(super) fn load(store: &Path) -> Result<Option<Self>> {
        stored::load(&store.join(FILE))
    }

    pub(super) fn save(&self, store: &Path) -> Result<()> {
        stored::save(&store.join(FILE), self)
    }

    pub(super) fn remove(store: &Path) -> Result<()> {
        Ok(files::remove(&store.join(FILE))?)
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

    pub(super) fn take_inventory(&mut self, surveyor: &mut Surveyor) {
        let _step = log::step("survey the workspace");
        let survey = self.survey(surveyor);
        let hazards = disarm::hazards(&self.workspace, &survey);
        self.inventory = Some(Inventory {
            hazards,
            sensitive: survey.sensitive,
        });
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
        let survey = self.survey(surveyor);
        let Summary {
            warnings,
            disarmed,
            sensitive_files,
            ..
        } = &mut self.summary;
        for (folder, error) in &survey.unlisted {
            let shown = folder.display();
            warnings.push(format!(
                "could not check {shown}, so run no git there: {error}"
            ));
        }
        for (path, outcome) in disarm::disarm(
            &self.workspace,
            &survey,
            &inventory.hazards,
            &self.checkouts,
        ) {
            let shown = path
                .strip_prefix(&self.workspace)
                .unwrap_or(&path)
                .display();
            match outcome {
                Ok(()) => disarmed.push(shown.to_string()),
                Err(error) => warnings.push(format!(
                    "could not disarm {shown}, so run no git there: {error}"
                )),
            }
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
