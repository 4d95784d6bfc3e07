//! Removes what nothing needs.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use cofferdam_store::{Lock, files};

use crate::index::Index;
use crate::{Depot, Result, layers};

impl Depot {
    /// Removes the images that have no name and are not used, and then the layers and drafts that
    /// nothing needs. It does nothing while anyone holds the depot.
    ///
    /// Returns what went: an image as its ID, and the others as `layers/KEY` and `drafts/NAME`.
    pub fn collect(
        &self,
        used_ids: &[String],
        used_layers: &[String],
        dry_run: bool,
    ) -> Result<Vec<String>> {
        if !self.layers_folder().is_dir() {
            return Ok(Vec::new());
        }
        let Some(alone) = Lock::try_take(&self.root.join("hold"))? else {
            return Ok(Vec::new());
        };
        let mut index = self.index()?;
        let mut gone = drop_unused(&mut index, used_ids);
        let mut needed = BTreeSet::from_iter(used_layers.iter().cloned());
        for id in &index.images {
            needed.extend(
                self.record(id)?
                    .into_iter()
                    .flat_map(|record| record.layers),
            );
        }
        let mut folders = Vec::from_iter(self.inside("layers"));
        folders.retain(|layer| {
            !needed.contains(&*layer.file_name().unwrap_or_default().to_string_lossy())
        });
        folders.extend(self.inside("drafts"));
        folders.sort();
        let shown = |path: &Path| {
            path.strip_prefix(&self.root)
                .unwrap_or(path)
                .display()
                .to_string()
        };
        gone.extend(folders.iter().map(|path| shown(path)));
        if dry_run {
            return Ok(gone);
        }
        self.save_index(&index)?;
        let trash = self.root.join("trash");
        fs_err::create_dir_all(&trash)?;
        for folder in folders {
            fs_err::rename(folder, trash.join(layers::new_key()))?;
        }
        // After a power cut, a half-removed layer must not be back under its key.
        fs_err::File::open(self.layers_folder())?.sync_all()?;
        self.remove_stray_files(&index)?;
        // The slow part keeps nobody waiting.
        drop(alone);
        let _emptying = Lock::wait(&trash)?;
        let outcomes = Vec::from_iter(self.inside("trash").map(|path| self.discard(&path)));
        outcomes.into_iter().collect::<Result<()>>().map(|()| gone)
    }

    /// The pulled and imported names of images that nothing uses, and no other image stands on.
    pub fn spare_names(&self, used_ids: &[String], used_layers: &[String]) -> Result<Vec<String>> {
        let index = self.index()?;
        let (loose, given): (Vec<_>, Vec<_>) =
            (index.names.iter()).partition(|(name, _)| index.loose.contains(*name));
        let used = used_ids.iter().filter_map(|id| index.resolve(id));
        let layers_of =
            |id: &str| Result::<_>::Ok(self.record(id)?.map(|it| it.layers).unwrap_or_default());
        let mut needed = BTreeSet::from_iter(used_layers.iter().cloned());
        for id in used.chain(given.into_iter().map(|(_, id)| id)) {
            needed.extend(layers_of(id)?);
        }
        let mut spare = Vec::new();
        for (name, id) in loose {
            if layers_of(id)?
                .last()
                .is_none_or(|top| !needed.contains(top))
            {
                spare.push(name.clone());
            }
        }
        Ok(spare)
    }

    /// With them go the halves of files that killed processes left.
    fn remove_stray_files(&self, index: &Index) -> Result<()> {
        let records = BTreeSet::from_iter(index.images.iter().map(|id| self.record_file(id)));
        let is_half_an_index = |file: &PathBuf| {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            name.strip_prefix("index.json")
                .is_some_and(|rest| !rest.is_empty())
        };
        let stray = (self.inside("images").filter(|file| !records.contains(file)))
            .chain(
                self.inside("recipes")
                    .filter(|file| self.built(file).is_none()),
            )
            .chain(self.inside("locks"))
            .chain(files::children(&self.root).filter(is_half_an_index));
        for file in stray {
            fs_err::remove_file(file)?;
        }
        Ok(())
    }

    fn inside(&self, folder: &str) -> impl Iterator<Item = PathBuf> + use<> {
        files::children(&self.root.join(folder))
    }
}

/// Returns the IDs that it takes out.
fn drop_unused(index: &mut Index, used_ids: &[String]) -> Vec<String> {
    index
        .archives
        .retain(|file, loaded| loaded.is_current(file));
    let kept = (used_ids.iter().filter_map(|id| index.resolve(id)))
        .chain(index.names.values())
        .chain(index.archives.values().map(|loaded| &loaded.id));
    let kept = BTreeSet::from_iter(kept.cloned());
    index.digests.retain(|_, id| kept.contains(id));
    index
        .images
        .extract_if(.., |id| !kept.contains(id))
        .collect()
}
