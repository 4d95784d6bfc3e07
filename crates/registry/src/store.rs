//! Downloaded Features, unpacked and kept by digest.

use std::path::{Path, PathBuf};
use std::time::Instant;

use cofferdam_devcontainer::config::FeatureRef;
use cofferdam_store::files;

use crate::error::Fault;
use crate::package::METADATA_FILE;
use crate::{RegistryError, archive, digest, oci, transfer};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Freshness {
    /// Only what has been downloaded.
    #[default]
    Offline,
    /// A tag or URL means what it meant when it was last downloaded.
    Cached,
    /// Asks again what each tag and URL means.
    Refresh,
}

#[derive(Debug, Clone)]
pub struct Store {
    root: PathBuf,
    freshness: Freshness,
    deadline: Option<Instant>,
}

#[derive(Debug, Clone)]
pub struct Fetched {
    pub folder: PathBuf,
    /// Of the manifest, or of the tarball.
    pub digest: String,
}

impl Store {
    pub fn new(cache: &Path, freshness: Freshness) -> Self {
        Self {
            root: cache.join("published-features/v1"),
            freshness,
            deadline: None,
        }
    }

    /// No download goes on past `deadline`.
    pub fn until(self, deadline: Option<Instant>) -> Self {
        Self { deadline, ..self }
    }

    /// `pin` is a well-formed digest from a lockfile. One in the reference itself comes first.
    pub fn fetch(
        &self,
        reference: &FeatureRef,
        pin: Option<&str>,
    ) -> Result<Fetched, RegistryError> {
        self.find_or_download(reference, pin)
            .map_err(|fault| fault.about(reference))
    }

    fn find_or_download(
        &self,
        reference: &FeatureRef,
        pin: Option<&str>,
    ) -> Result<Fetched, Fault> {
        // Content is kept per source, so that a pin cannot borrow what another source served.
        let (source, pin) = match reference {
            FeatureRef::Oci(oci) => (oci.resource(), oci.digest.as_deref().or(pin)),
            other => (other.to_string(), pin),
        };
        let file_name = |digest: &str| digest.replace(':', "-");
        let shelf = self.root.join(file_name(&digest(source.as_bytes())));
        let fetched = |digest: String| Fetched {
            folder: shelf.join(file_name(&digest)),
            digest,
        };
        let last_seen = shelf.join(format!(
            "name-{}",
            file_name(&digest(reference.to_string().as_bytes()))
        ));
        let known = match (pin, self.freshness) {
            (Some(pin), _) => Some(pin.to_owned()),
            (None, Freshness::Refresh) => None,
            // A power cut may have left it empty, which would name the shelf itself.
            (None, _) => fs_err::read_to_string(&last_seen)
                .ok()
                .filter(|digest| !digest.is_empty()),
        };
        if let Some(cached) = known.map(fetched).filter(|cached| cached.folder.is_dir()) {
            return Ok(cached);
        }
        let (actual, bytes) = match reference {
            _ if self.freshness == Freshness::Offline => return Err(Fault::NotCached),
            FeatureRef::Oci(oci) => oci::pull(oci, pin, self.deadline)?,
            FeatureRef::Tarball(url) => {
                transfer::download(url, self.deadline).map(|bytes| (digest(&bytes), bytes))?
            }
            FeatureRef::Local(_) => {
                return Err(Fault::Invalid("a folder cannot be downloaded".into()));
            }
        };
        if let Some(expected) = pin.filter(|pin| *pin != actual) {
            return Err(Fault::Digest {
                expected: expected.to_owned(),
                actual,
            });
        }
        let fetched = fetched(actual);
        fs_err::create_dir_all(&shelf)?;
        install(&bytes, &shelf, &fetched.folder)?;
        if pin.is_none() {
            files::replace_cache(&last_seen, fetched.digest.as_bytes())?;
        }
        Ok(fetched)
    }
}

/// The folder appears whole or not at all, also when several processes download it at once.
fn install(bytes: &[u8], shelf: &Path, folder: &Path) -> Result<(), Fault> {
    let staging = tempfile::tempdir_in(shelf)?;
    let unpacked = staging.path().join("feature");
    fs_err::create_dir(&unpacked)?;
    archive::unpack(bytes, &unpacked)?;
    if !unpacked.join(METADATA_FILE).is_file() {
        return Err(Fault::Invalid(format!(
            "its archive has no {METADATA_FILE} at the top"
        )));
    }
    match fs_err::rename(unpacked, folder) {
        Err(error) if !folder.is_dir() => Err(error.into()),
        _ => Ok(()),
    }
}
