//! Keeps a ledger on the disk, so that neither a kill nor a power cut loses what a sandbox owns.
//!
//! A commit must not wait for the disk on its way to the host. So the ledger that announces a
//! change is only a draft beside the saved one. A kill leaves that draft whole, and a power cut may
//! not: then the saved one counts, and work that it does not know to be the sandbox's is parked.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cofferdam_store::files;

use super::ledger::{Heads, Intent, Ledger, Update};
use crate::disk::stored;
use crate::error::Result;

const SAVED: &str = "ledger.json";
const DRAFT: &str = "ledger-draft.json";

pub(crate) struct Journal {
    pub(crate) ledger: Ledger,
    folder: PathBuf,
    /// What the disk holds. `None` while a draft stands in for it.
    saved: Option<Ledger>,
}

impl Journal {
    pub(crate) fn open(folder: &Path) -> Result<Self> {
        let draft: Option<Ledger> = stored::load(&folder.join(DRAFT))?;
        let saved = match draft {
            Some(_) => None,
            None => {
                files::remove(&folder.join(DRAFT))?;
                Some(stored::load(&folder.join(SAVED))?.unwrap_or_default())
            }
        };
        let ledger = draft.or_else(|| saved.clone()).unwrap_or_default();
        Ok(Self {
            ledger,
            folder: folder.to_owned(),
            saved,
        })
    }

    /// Records changes to the host's refs before they are made.
    pub(crate) fn announce(&mut self, updates: &[Update], heads: Option<Heads>) -> Result<()> {
        self.ledger.intent = Some(Intent {
            began: SystemTime::now(),
            updates: updates.to_vec(),
            heads,
        });
        let written = self.draft();
        self.ledger.intent = None;
        written
    }

    /// Does not wait for the disk. A [`Self::save`] is to follow.
    pub(crate) fn draft(&mut self) -> Result<()> {
        if self.saved.as_ref() != Some(&self.ledger) {
            self.saved = None;
            files::replace_cache(&self.folder.join(DRAFT), &stored::encode(&self.ledger)?)?;
        }
        Ok(())
    }

    pub(crate) fn save(&mut self) -> Result<()> {
        if self.saved.as_ref() != Some(&self.ledger) {
            stored::save(&self.folder.join(SAVED), &self.ledger)?;
            files::remove(&self.folder.join(DRAFT))?;
            self.saved = Some(self.ledger.clone());
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_whole_draft_counts_and_a_torn_one_does_not() {
        let folder = tempfile::tempdir().unwrap();
        let reopened = || Journal::open(folder.path()).unwrap().ledger;
        let mut journal = Journal::open(folder.path()).unwrap();
        journal.ledger.made.insert("refs/heads/saved".into());
        journal.save().unwrap();
        journal.announce(&[], None).unwrap();
        assert!(reopened().intent.is_some());
        journal.save().unwrap();
        assert_eq!(reopened(), journal.ledger);

        journal.announce(&[], None).unwrap();
        std::fs::write(folder.path().join(DRAFT), "").unwrap();
        assert_eq!(reopened(), journal.ledger);
    }
}
