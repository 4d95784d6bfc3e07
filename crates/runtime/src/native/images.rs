//! Where the native runtime's images come from, and when they go. One that it lacks comes from an
//! engine that is there, or else from a registry.

use std::path::PathBuf;
use std::process::Stdio;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use cofferdam_depot::{DepotError, Stored};
use cofferdam_store::{StoreError, child};

use super::Native;
use crate::builder::{OWN_IMAGES, Transferred};
use crate::engine::Lender;
use crate::error::EngineError;

type Result<T> = std::result::Result<T, EngineError>;

/// For an engine to hand an image over.
const LENDING_LIMIT: Duration = Duration::from_secs(1800);

impl Native {
    pub(super) fn stored(&self, reference: &str) -> Result<Stored> {
        self.find_or_borrow(reference)?
            .ok_or_else(|| unknown(reference, "the native runtime does not have it"))
    }

    /// An engine's image comes first, since a registry may have a stranger's under the same name.
    pub(super) fn find_or_borrow(&self, reference: &str) -> Result<Option<Stored>> {
        let found = self.depot().find(reference);
        let found = found.map_err(|why| unknown(reference, why))?;
        if found.is_some() || is_own(reference) || reference.contains("-archive:") {
            return Ok(found);
        }
        Lender::find().map_or(Ok(None), |lender| self.borrow(&lender, reference))
    }

    pub(super) fn borrow(&self, lender: &Lender, reference: &str) -> Result<Option<Stored>> {
        let Some(id) = lender.image_id(reference) else {
            return Ok(None);
        };
        let (depot, digits) = (self.depot(), id.trim_start_matches("sha256:"));
        let name = match digits.starts_with(reference.trim_start_matches("sha256:")) {
            true => format!("{OWN_IMAGES}:lent-{digits}"),
            false => reference.to_owned(),
        };
        // Nothing in an archive proves a registry's digest, so such an image is pulled.
        if name.contains('@') {
            return Ok(None);
        }
        if depot.find(&id)?.is_some() {
            depot.tag_loosely(&id, &name)?;
            return Ok(depot.find(&id)?);
        }
        self.probe()?;
        tracing::debug!("import {reference}");
        let mut saving = (lender.save(&id).stdin(Stdio::null()))
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .map_err(StoreError::from)?;
        let (archive, (reading, read)) = (saving.stdout.take(), mpsc::channel::<()>());
        let timer = std::thread::spawn(move || {
            let is_late = read.recv_timeout(LENDING_LIMIT) == Err(RecvTimeoutError::Timeout);
            child::kill(&mut saving);
            is_late
        });
        let imported = archive.map(|mut it| depot.import(&mut it, &name, &|_, _| {}));
        drop(reading);
        if timer.join().is_ok_and(|is_late| is_late) {
            return Err(DepotError::Late(format!("cannot get {reference} from the engine")).into());
        }
        Ok(imported.transpose()?)
    }

    pub(super) fn fetch(
        &self,
        reference: &str,
        limit: Duration,
        report: Transferred<'_>,
    ) -> Result<String> {
        let digits = reference.trim_start_matches("sha256:");
        if reference.starts_with("localhost/")
            || (digits.len() >= 12 && digits.bytes().all(|it| it.is_ascii_hexdigit()))
        {
            return Ok(self.stored(reference)?.id);
        }
        self.probe()?;
        let pulled = self
            .depot()
            .pull(reference, Instant::now().checked_add(limit), report);
        Ok(pulled.map_err(|why| unknown(reference, why))?.id)
    }

    /// Asks whoever gave us that name what it means now.
    pub(super) fn fetch_again(
        &self,
        reference: &str,
        limit: Duration,
        report: Transferred<'_>,
    ) -> Result<()> {
        let depot = self.depot();
        let known = depot.find(reference)?;
        let Some(known) = known.filter(|_| !is_own(reference) && !reference.contains('@')) else {
            return Ok(());
        };
        if !depot.is_loose(reference)? {
            return Ok(());
        }
        let lent = Lender::find().map(|lender| self.borrow(&lender, reference));
        if lent.transpose()?.flatten().is_none() && !known.digests.is_empty() {
            self.fetch(reference, limit, report)?;
        }
        Ok(())
    }

    /// The name under which the lender has an image of ours, or can pull it.
    pub(super) fn name_for(&self, lender: &Lender, reference: &str) -> Result<String> {
        let Stored { id, digests, .. } = self.stored(reference)?;
        if lender.image_id(reference).as_ref() == Some(&id) {
            return Ok(reference.into());
        }
        let name = lender.name_of(&id).or(digests.into_iter().next());
        name.ok_or_else(|| EngineError::NotNative {
            what: format!("a Dockerfile on the base {reference}, which only the native runtime has, and the Dockerfile's builder does not"),
        })
    }

    /// The layers of every container, running or not.
    pub(super) fn used_layers(&self) -> Vec<PathBuf> {
        self.containers().flat_map(|(_, it)| it.layers).collect()
    }

    /// Returns the names of the pulled and lent images that go.
    pub(super) fn collect_images(&self, kept: &[String], dry_run: bool) -> Result<Vec<String>> {
        let (depot, used) = (self.depot(), self.used_layers());
        let keys = used
            .iter()
            .filter_map(|it| Some(it.parent()?.file_name()?.to_str()?.to_owned()));
        let keys = Vec::from_iter(keys);
        let spare = depot.spare_names(kept, &keys)?;
        if !dry_run {
            crate::guest::install(&self.folders)?;
            spare.iter().try_for_each(|name| depot.untag(name))?;
            depot.collect(kept, &keys, false)?;
        }
        Ok(spare)
    }
}

fn is_own(reference: &str) -> bool {
    reference.starts_with(&format!("{OWN_IMAGES}:"))
}

pub(super) fn unknown(reference: &str, why: impl ToString) -> EngineError {
    EngineError::UnknownImage {
        reference: reference.into(),
        why: why.to_string(),
    }
}
