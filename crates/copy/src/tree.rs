//! One copied folder or file, and what is known of it during a run.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;

use cofferdam_git::Tracking;
use cofferdam_replica::{Name, Stamp, join};
use cofferdam_store::digest;

use crate::content::Side;
use crate::layout::{Part, Purpose};
use crate::ledger::Ledger;
use crate::rules::Rules;

/// So that a flood of them costs no memory.
const MAX_TOLD: usize = 20;

pub(crate) struct Tree {
    pub(crate) part: Part,
    /// It differs from sandbox to sandbox.
    pub(crate) key: String,
    pub(crate) ledger: Ledger,
    /// As the present session has listed it.
    pub(crate) inside: BTreeMap<Name, Stamp>,
    /// The folders inside whose content is not listed.
    pub(crate) unentered: Vec<Name>,
    /// What the host has ignored in this run. No ignore file of the sandbox's lets it in.
    pub(crate) withheld: BTreeSet<Name>,
    pub(crate) checkouts: Vec<Tracking>,
    pub(crate) notices: Vec<String>,
    /// Why something that should have come back in the last pass has not.
    pub(crate) shortfall: Option<String>,
    told: BTreeSet<String>,
}

impl Tree {
    pub(crate) fn new(part: Part, folder: &Path) -> Self {
        let key = digest(format!("{folder:?} {:?} {:?}", part.source, part.place), 12);
        Self {
            ledger: Ledger::load(folder.join(format!("ledger-1-{key}"))),
            part,
            key,
            inside: BTreeMap::new(),
            unentered: Vec::new(),
            withheld: BTreeSet::new(),
            checkouts: Vec::new(),
            notices: Vec::new(),
            shortfall: None,
            told: BTreeSet::new(),
        }
    }

    pub(crate) fn side(&self) -> Side<'_> {
        Side {
            top: &self.part.source,
            form: self.part.place.form,
        }
    }

    pub(crate) fn is_workspace(&self) -> bool {
        matches!(self.part.purpose, Purpose::Workspace(_))
    }

    /// Reads what git tracks by now.
    pub(crate) fn refresh(&mut self) -> io::Result<()> {
        if let Purpose::Workspace(worktree) = &self.part.purpose
            && let Some(repository) = &worktree.repository
        {
            Tracking::refresh(&mut self.checkouts, repository).map_err(io::Error::other)?;
        }
        Ok(())
    }

    pub(crate) fn rules(&self) -> Rules<'_> {
        Rules::new(&self.part, &self.checkouts, self.ledger.entries())
    }

    /// Those of the host's paths that a mask would cover, were it made now.
    pub(crate) fn hidden<'a>(
        &self,
        names: impl Iterator<Item = &'a Name>,
    ) -> io::Result<BTreeSet<Name>> {
        let Purpose::Workspace(worktree) = &self.part.purpose else {
            return Ok(BTreeSet::new());
        };
        let paths = BTreeMap::from_iter(names.map(|it| (join(&worktree.top, it), it)));
        let hidden = (worktree.hiding).among(paths.keys(), &worktree.top, &self.checkouts);
        let hidden = hidden.map_err(io::Error::other)?;
        Ok(hidden
            .iter()
            .filter_map(|it| paths.get(it).copied().cloned())
            .collect())
    }

    pub(crate) fn shown(&self, name: &[u8]) -> String {
        let path = match self.is_workspace() {
            true => cofferdam_replica::path_of(name).to_owned(),
            false => join(&self.part.place.top, name),
        };
        format!(
            "{:.300}",
            path.display().to_string().escape_debug().to_string()
        )
    }

    /// Each is told once.
    pub(crate) fn tell(&mut self, text: String) {
        if self.told.len() < MAX_TOLD && self.told.insert(text.clone()) {
            self.notices.push(text);
            if self.told.len() == MAX_TOLD {
                let top = self.part.place.top.display();
                self.notices
                    .push(format!("further such files in {top} are not named"));
            }
        }
    }
}
