//! The objects that one sandbox borrows: links to the published packs, and packs of what only its
//! own worktree has. A gc on the host takes none of them.

use std::collections::BTreeSet;
use std::path::PathBuf;

use cofferdam_diagnostic::log::OrLog;
use cofferdam_store::files;

use super::published::{self, Published};
use crate::disk;
use crate::error::Result;
use crate::refs::names::{Oid, PARKING};
use crate::refs::table::Refs;
use crate::state::checkout::Checkout;

pub(crate) struct Pin {
    checkout: Checkout,
    is_partial: bool,
    /// The commits that have been lent beside the published ones.
    lent: BTreeSet<String>,
}

/// Lets go of all. The container may be running, and no command.
pub(crate) fn clear(checkout: &Checkout) -> Result<()> {
    let packs = [checkout.pin.join("pack")];
    for path in files::children(&checkout.pin) {
        files::remove_around(&path, &packs)?;
    }
    Ok(())
}

impl Pin {
    pub(crate) fn new(checkout: &Checkout, is_partial: bool) -> Self {
        Self {
            checkout: checkout.clone(),
            is_partial,
            lent: BTreeSet::new(),
        }
    }

    fn packs(&self) -> PathBuf {
        self.checkout.pin.join("pack")
    }

    /// Lends all that the host's refs and this HEAD lead to.
    pub(crate) fn lend_commits(&mut self, refs: &Refs, head: Option<&Oid>) -> Result<()> {
        let Checkout {
            repository,
            published,
            pin,
            ..
        } = &self.checkout;
        let (parked, shared): (Vec<_>, Vec<_>) =
            refs.tips().partition(|(name, _)| name.starts_with(PARKING));
        let tips = BTreeSet::from_iter(shared.into_iter().map(|(_, tip)| tip));
        let published = Published::open(published, repository, self.is_partial)?;
        published.extend(&tips)?;
        fs_err::create_dir_all(self.packs())?;
        // Git looks for an index first, so that comes last.
        let mut packs = Vec::from_iter(files::children(&published.packs()));
        packs.sort_by_key(|path| path.extension().is_some_and(|it| it == "idx"));
        for pack in packs {
            let link = self.packs().join(pack.file_name().unwrap_or_default());
            if !link.exists() && fs_err::hard_link(&pack, &link).is_err() {
                // A copy that is cut short must not pass for the pack.
                let draft = self.packs().join("draft");
                fs_err::copy(pack, &draft)?;
                fs_err::rename(draft, link)?;
            }
        }
        drop(published);

        let own = parked
            .into_iter()
            .map(|(_, tip)| tip)
            .chain(head.map(Oid::as_str));
        let own =
            Vec::from_iter(own.filter(|tip| !tips.contains(tip) && !self.lent.contains(*tip)));
        if !own.is_empty() {
            let known = tips
                .iter()
                .copied()
                .chain(self.lent.iter().map(String::as_str));
            let (objects, whole) =
                published::list_new(repository, &own, known, self.is_partial, pin)?;
            published::pack(repository, objects, &self.packs(), self.is_partial)?;
            self.lent.extend(whole.into_iter().map(str::to_owned));
        }
        Ok(())
    }

    /// Lends what the host's index of this worktree has beyond `head`.
    pub(crate) fn lend_staged(&self, head: Option<&Oid>) -> Result<()> {
        let Checkout {
            repository,
            pin,
            folder,
            ..
        } = &self.checkout;
        let committed = head
            .map(|head| format!("^{head}^{{tree}}\n"))
            .unwrap_or_default();
        // Git reads every tree for its answer, which is usually that of the last start.
        let state = || -> Result<_> {
            let index = disk::read(&repository.git_dir.join("index"))?.unwrap_or_default();
            Ok(committed.clone() + &cofferdam_store::digest(index, 40))
        };
        let (note, before) = (folder.join("nothing-staged"), state()?);
        if disk::read(&note)?.is_some_and(|it| it == before.as_bytes()) {
            return Ok(());
        }
        let objects = published::list(
            repository,
            &[published::LENIENT, "--single-worktree", "--indexed-objects"],
            committed.clone(),
            pin,
        )?;
        if objects.metadata()?.len() == 0 && state()? == before {
            fs_err::write(note, before).or_log("note that nothing is staged");
        }
        published::pack(repository, objects, &self.packs(), self.is_partial)
    }
}
