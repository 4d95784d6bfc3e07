//! Archives of npm packages, downloaded once and kept.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use cofferdam_diagnostic::log::{self, OrLog, without_logins};
use cofferdam_store::child::Child;
use cofferdam_store::{files, text};
use ring::digest::{Context, SHA512};
use serde::Deserialize;

use crate::RegistryError;
use crate::error::Fault;
use crate::transfer::{self, Limit};

const NPM_DEADLINE: Duration = Duration::from_secs(10);
const MANIFEST: Limit = Limit {
    what: "its manifest",
    mebibytes: 4,
};
const ARCHIVE: Limit = Limit {
    what: "its archive",
    mebibytes: 1024,
};
const KEPT_UNUSED: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// It sends no login, so it serves only public packages.
#[derive(Debug)]
pub struct Npm {
    registry: String,
    folder: PathBuf,
}

#[derive(Deserialize)]
struct Manifest {
    version: String,
    dist: Dist,
}

#[derive(Deserialize)]
struct Dist {
    tarball: String,
    integrity: String,
}

impl Npm {
    /// With the registry of the user's own npm, if there is one. A project's `.npmrc` has no say.
    pub fn of_user(cache: &Path) -> Option<Self> {
        let variables = ["npm_config_registry", "NPM_CONFIG_REGISTRY"].map(std::env::var);
        let settings = || text::read(&std::env::home_dir()?.join(".npmrc")).ok();
        let named = variables.into_iter().flatten().find(|url| !url.is_empty());
        let registry = named
            .or_else(|| registry_in(&settings()?).map(str::to_owned))
            .or_else(ask_npm)?;
        transfer::checked_url(&registry).or_log("use npm's registry")?;
        Some(Self {
            registry: registry.trim_end_matches('/').to_owned(),
            folder: cache.join("npm-1"),
        })
    }

    /// The version that a tag, such as `latest`, means now.
    pub fn resolve(
        &self,
        package: &str,
        tag: &str,
        limit: Duration,
    ) -> Result<String, RegistryError> {
        let manifest = transfer::once(limit, self.manifest(package, tag));
        Ok(manifest.map_err(|fault| fault.about(package))?.version)
    }

    /// The archive, if it has been downloaded.
    pub fn kept(&self, package: &str, version: &str) -> Option<PathBuf> {
        let path = self.path(package, version);
        let file = files::optional(fs_err::File::open(&path)).or_log("open a kept package")??;
        file.file()
            .set_modified(SystemTime::now())
            .or_log("mark a package as used");
        Some(path)
    }

    /// The archive appears whole and checked, or not at all.
    pub fn download(
        &self,
        package: &str,
        version: &str,
        limit: Duration,
    ) -> Result<PathBuf, RegistryError> {
        let _timed = log::step("download an npm package");
        tracing::debug!(
            "download {package}@{version} from {}",
            without_logins(&self.registry)
        );
        let path = self.path(package, version);
        transfer::once(limit, self.save(package, version, &path))
            .map_err(|fault| fault.about(package))?;
        self.remove_unused();
        Ok(path)
    }

    async fn manifest(&self, package: &str, version: &str) -> Result<Manifest, Fault> {
        let url = transfer::checked_url(&format!("{}/{package}/{version}", self.registry))?;
        let bytes = transfer::body(transfer::client()?.get(url).send().await?, MANIFEST).await?;
        serde_json::from_slice(&bytes)
            .map_err(|error| Fault::Invalid(format!("its manifest: {error}")))
    }

    async fn save(&self, package: &str, version: &str, path: &Path) -> Result<(), Fault> {
        let Manifest {
            version: served,
            dist,
        } = self.manifest(package, version).await?;
        if served != version {
            return Err(Fault::Invalid(format!("{version} is not one version")));
        }
        let request = transfer::client()?.get(transfer::checked_url(&dist.tarball)?);
        let mut response = request.send().await?.error_for_status()?;
        fs_err::create_dir_all(&self.folder)?;
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        let (mut hash, mut size) = (Context::new(&SHA512), 0);
        while let Some(chunk) = response.chunk().await? {
            size += chunk.len() as u64;
            ARCHIVE.check(size)?;
            hash.update(&chunk);
            file.write_all(&chunk)?;
        }
        let actual = format!("sha512-{}", BASE64_STANDARD.encode(hash.finish()));
        if !dist.integrity.split(' ').any(|expected| expected == actual) {
            return Err(Fault::Digest {
                expected: dist.integrity,
                actual,
            });
        }
        file.as_file().sync_all()?;
        file.persist(path).map_err(|error| error.error)?;
        Ok(())
    }

    fn path(&self, package: &str, version: &str) -> PathBuf {
        let name = cofferdam_store::digest(format!("{}\n{package}\n{version}", self.registry), 32);
        self.folder.join(format!("{name}.tgz"))
    }

    fn remove_unused(&self) {
        for path in files::children(&self.folder) {
            let age = path
                .metadata()
                .ok()
                .and_then(|found| found.modified().ok()?.elapsed().ok());
            if age.is_some_and(|age| age > KEPT_UNUSED) {
                fs_err::remove_file(&path).or_log("remove an unused package");
            }
        }
    }
}

fn ask_npm() -> Option<String> {
    let mut npm = Command::new("npm");
    // Outside any project, whose files choose settings, and for a version manager the program too.
    npm.args(["config", "get", "registry", "--no-update-notifier"])
        .current_dir("/");
    let output = Child::new(npm, NPM_DEADLINE)
        .run()
        .or_log("ask npm for its registry")?;
    Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

fn registry_in(npmrc: &str) -> Option<&str> {
    let mut settings = npmrc.lines().filter_map(|line| line.split_once('='));
    let (_, url) = settings.rfind(|(key, _)| key.trim() == "registry")?;
    Some(url.trim().trim_matches(['"', '\'']))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_last_general_registry_of_an_npmrc_counts() {
        let npmrc = "registry=https://a\nregistry = \"https://b/\"\n@x:registry=https://c\n;registry=https://d";
        assert_eq!(registry_in(npmrc), Some("https://b/"));
        assert_eq!(registry_in("fund=false"), None);
    }
}
