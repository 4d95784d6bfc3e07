//! Fetches an image from its registry.

use std::io::{Read, Seek};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use cofferdam_diagnostic::log;
use cofferdam_registry::{Fault, Remote};

use crate::error::check_digest;
use crate::index::Index;
use crate::install::Supply;
use crate::manifest::{Config, Descriptor, Document, MAX_DOCUMENT};
use crate::reference::{self, Name};
use crate::{Depot, DepotError, Progress, Result, Stored, stream};

impl Depot {
    /// Asks the registry what a name means now, and fetches what is missing. An archive is loaded,
    /// unless it is unchanged; the deadline does not bind that.
    pub fn pull(
        &self,
        reference: &str,
        deadline: Option<Instant>,
        progress: Progress<'_>,
    ) -> Result<Stored> {
        let _timed = log::step("pulling an image");
        if let Some(file) = reference::archive_file(reference) {
            return self.load(reference, &file, progress);
        }
        let name = match Name::parse(reference) {
            Err(_) if reference::id_digits(reference).is_some() => {
                return self
                    .find(reference)?
                    .ok_or_else(|| DepotError::NotFound(reference.to_owned()));
            }
            name => name?,
        };
        let remote = Remote::for_pull(&name.registry, &name.repository, deadline);
        let failed = |fault| DepotError::from_registry(reference, fault);
        // Below the top, what is missing is a flaw of the image.
        let lacking = |digest: &str, fault| match fault {
            Fault::NotFound => {
                DepotError::invalid(reference, format!("its registry lacks {digest}"))
            }
            fault => failed(fault),
        };
        let top = remote.manifest(name.version()).map_err(failed)?;
        let digest = stream::digest(&top);
        if let Some(expected) = &name.digest {
            check_digest(reference, expected, digest.clone())?;
        }
        let _hold = self.hold()?;
        let give_names = |index: &mut Index, id: &str| {
            index.name_loosely(name.key(), id);
            index.digests.insert(name.at(&digest), id.to_owned());
        };
        // So an image that was pushed from here keeps its ID.
        let (digests, end) = (self.index()?.digests, format!("@{digest}"));
        if let Some((_, id)) = digests.iter().find(|(at, _)| at.ends_with(&end))
            && let Some(record) = self.record(id)?
        {
            return self.enter(id, record, |index| give_names(index, id));
        }
        let manifest = Document::parse(reference, &top)?.resolve(reference, |digest| {
            remote
                .manifest(digest)
                .map_err(|fault| lacking(digest, fault))
        })?;
        if manifest.config.size > MAX_DOCUMENT {
            return Err(DepotError::invalid(
                reference,
                "its configuration is too large",
            ));
        }
        let download = |blob: &Descriptor, progress: &dyn Fn(u64)| {
            let mut file = self.scratch_file()?;
            let fetched = remote.download(&blob.digest, blob.size, &file, progress);
            fetched.map_err(|fault| lacking(&blob.digest, fault))?;
            file.rewind()?;
            Result::<_>::Ok(file)
        };
        let mut bytes = Vec::new();
        download(&manifest.config, &|_| {})?.read_to_end(&mut bytes)?;
        let config = Config::parse(reference, &bytes, manifest.layers.len())?;
        let supply = Supply {
            image: reference,
            sizes: manifest.layers.iter().map(|layer| layer.size).collect(),
            deadline,
            open: &|at, done| {
                Ok(Box::new(download(&manifest.layers[at], &|size| {
                    done.store(size, Relaxed)
                })?))
            },
        };
        let id = config.id.clone();
        let record = self.install(config, &supply, progress)?;
        self.enter(&id, record, |index| give_names(index, &id))
    }
}
