//! The manifests and blobs of images.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use ring::digest::{Context, SHA256};

use super::repository::{Content, Repository, Right, Shown};
use crate::credentials::Login;
use crate::error::Fault;
use crate::transfer::{DEADLINE, with_retries_for};

const IMAGE_TYPES: &str = "application/vnd.oci.image.index.v1+json, \
    application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, \
    application/vnd.docker.distribution.manifest.v2+json";
/// A layer may be many gigabytes, on a slow line.
const BLOB_DEADLINE: Duration = Duration::from_secs(6 * 3600);

/// One repository of images, which several threads may use at once. The names, tags and digests
/// that it is given must be well-formed.
pub struct Remote {
    registry: String,
    name: String,
    right: Right,
    deadline: Option<Instant>,
    /// Once one has proved necessary.
    login: OnceLock<Login>,
    shown: Mutex<Shown>,
}

impl Remote {
    pub fn for_pull(registry: &str, name: &str, deadline: Option<Instant>) -> Self {
        Self {
            registry: registry.to_owned(),
            name: name.to_owned(),
            right: Right::Pull,
            deadline,
            login: OnceLock::new(),
            shown: Mutex::default(),
        }
    }

    pub fn for_push(registry: &str, name: &str, deadline: Option<Instant>) -> Result<Self, Fault> {
        Ok(Self {
            right: Right::Push,
            login: super::login_to_push(registry)?.map_or_else(OnceLock::new, OnceLock::from),
            ..Self::for_pull(registry, name, deadline)
        })
    }

    /// An index or a manifest. `version` is a tag or a digest.
    pub fn manifest(&self, version: &str) -> Result<Vec<u8>, Fault> {
        self.call(DEADLINE, async |repository| {
            repository.manifest(version).await
        })
    }

    /// Fills an empty file with a blob, and checks it. `progress` takes the bytes so far.
    pub fn download(
        &self,
        digest: &str,
        size: u64,
        file: &File,
        progress: &dyn Fn(u64),
    ) -> Result<(), Fault> {
        self.call(BLOB_DEADLINE, async |repository| {
            let mut response = repository.get(&format!("blobs/{digest}")).await?;
            if !response.status().is_success() {
                return Err(Fault::from_status(response.status().as_u16()));
            }
            let (mut hash, mut done) = (Context::new(&SHA256), 0);
            let other_size = || {
                Fault::Invalid(format!(
                    "{digest} is not of the size that its manifest gives"
                ))
            };
            while let Some(chunk) = response.chunk().await? {
                if chunk.len() as u64 > size - done {
                    return Err(other_size());
                }
                file.write_all_at(&chunk, done)?;
                hash.update(&chunk);
                done += chunk.len() as u64;
                progress(done);
            }
            let digits = String::from_iter(
                hash.finish()
                    .as_ref()
                    .iter()
                    .map(|byte| format!("{byte:02x}")),
            );
            match format!("sha256:{digits}") {
                actual if actual != digest => Err(Fault::Digest {
                    expected: digest.to_owned(),
                    actual,
                }),
                _ if done != size => Err(other_size()),
                _ => Ok(()),
            }
        })
    }

    /// Sends a whole file as a blob, unless the repository has it.
    pub fn upload(&self, digest: &str, file: &File) -> Result<(), Fault> {
        self.call(BLOB_DEADLINE, async |repository| {
            if repository.has_blob(digest).await? {
                return Ok(());
            }
            repository.upload(digest, Content::File(file)).await
        })
    }

    /// It must be an OCI image manifest.
    pub fn put_manifest(&self, tag: &str, bytes: &[u8]) -> Result<(), Fault> {
        self.call(DEADLINE, async |repository| {
            repository.put_manifest(tag, bytes).await
        })
    }

    /// Each call starts with the token and the login that served the last one.
    fn call<T>(
        &self,
        most: Duration,
        work: impl AsyncFn(&mut Repository<'_>) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let call_as = |login: Option<&Login>| {
            with_retries_for(most, self.deadline, async || {
                let mut repository =
                    Repository::new(&self.registry, &self.name, login, self.right)?;
                repository.accepted = IMAGE_TYPES;
                repository.shown = self.shown().clone();
                let outcome = work(&mut repository).await?;
                *self.shown() = repository.shown;
                if let Some(login) = login {
                    self.login.get_or_init(|| login.clone());
                }
                Ok(outcome)
            })
        };
        match (self.login.get(), self.right) {
            (None, Right::Pull) => super::with_login_if_needed(&self.registry, call_as),
            (login, _) => call_as(login),
        }
    }

    fn shown(&self) -> MutexGuard<'_, Shown> {
        self.shown.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
