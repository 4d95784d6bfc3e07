//! A runtime with no engine: the guest makes the container from the kernel's own parts.

mod blueprint;
mod build;
mod builder;
mod containers;
mod errand;
mod host;
mod images;
mod sweeper;
mod test_container;

use std::collections::BTreeMap;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use cofferdam_depot::{Depot, Work};
use cofferdam_spec::Spec;
use cofferdam_store::child::Child;
use cofferdam_store::{Folders, StoreError, files};
use cofferdam_wire::native::{self, Ids};
use cofferdam_wire::{COVER_HIDDEN, COVER_READ_ONLY, Setup};

use crate::attached::Started;
use crate::builder::{Builder, Transferred};
use crate::error::EngineError;
use crate::guest;
use crate::runtime::{Cover, Description, Endpoint, Pending, Runtime};

pub(crate) const NAME: &str = "native";
const DEADLINE: Duration = Duration::from_secs(600);
const PULL_DEADLINE: Duration = Duration::from_secs(3600);

#[derive(Clone)]
pub(crate) struct Native {
    /// Only the cache and the state count.
    folders: Folders,
    ids: Arc<OnceLock<Ids>>,
}

impl Native {
    pub(crate) fn at(address: Option<&BTreeMap<String, String>>) -> Result<Self, EngineError> {
        if !cfg!(target_os = "linux") {
            return Err(EngineError::NotNative {
                what: "any system but Linux".into(),
            });
        }
        let mut folders = Folders::of_user()?;
        for (name, folder) in [("cache", &mut folders.cache), ("state", &mut folders.state)] {
            if let Some(path) = address.and_then(|it| it.get(name)) {
                *folder = path.into();
            }
        }
        Ok(Self {
            folders,
            ids: Arc::default(),
        })
    }

    fn ids(&self) -> &Ids {
        self.ids.get_or_init(host::ids)
    }

    /// The files of an image have other owners under other ids, so each set has its own.
    fn depot(&self) -> Depot {
        let name = match self.ids() {
            Ids::Subordinate {
                first_uid,
                first_gid,
                ..
            } => format!("ids-{first_uid}-{first_gid}"),
            Ids::All => "all-ids".into(),
            Ids::Own | Ids::OwnAsRoot => "one-id".into(),
        };
        let this = self.clone();
        let worker = move |work, folder: &Path| {
            let verb = match work {
                Work::Unpack => native::UNPACK,
                Work::Pack => native::PACK,
                Work::Remove => native::REMOVE,
            };
            this.worker(verb, folder)
        };
        Depot::new(
            self.folders.cache.join("images").join(name),
            Arc::new(worker),
        )
    }

    /// The ids under which an image's files are made and read.
    fn building_ids(&self) -> Ids {
        match self.ids() {
            Ids::Own => Ids::OwnAsRoot,
            ids => ids.clone(),
        }
    }

    fn launcher(&self, verb: &str) -> Command {
        let mut command = Command::new(guest::path(&self.folders));
        command.args([native::ROLE, verb]).process_group(0);
        command
    }

    fn worker(&self, verb: &str, folder: &Path) -> Command {
        let mut command = self.launcher(verb);
        command
            .arg(serde_json::json!(self.building_ids()).to_string())
            .arg(folder);
        command
    }

    fn finish(&self, command: Command) -> Result<(), EngineError> {
        guest::install(&self.folders)?;
        let ended = Child::new(command, DEADLINE).run();
        match ended.map_err(|error| StoreError::from(std::io::Error::other(error)))? {
            ended if ended.status.success() => Ok(()),
            ended => Err(self.failure(String::from_utf8_lossy(&ended.stderr).trim())),
        }
    }

    /// From the launcher's words.
    fn failure(&self, words: &str) -> EngineError {
        let why = words.replace("guest: ", "");
        if why.starts_with(native::LINK_IN_THE_WAY) {
            EngineError::LinkInTheWay { why }
        } else if why.contains(native::NO_NAMESPACE) {
            let cure = host::cure(&guest::path(&self.folders));
            EngineError::NoNamespace { why, cure }
        } else {
            EngineError::NotLaunched { why }
        }
    }

    /// Files in it may belong to subordinate ids.
    fn delete(&self, folder: &Path) -> Result<(), EngineError> {
        match folder.exists() {
            true => self.finish(self.worker(native::REMOVE, folder)),
            false => Ok(()),
        }
    }

    /// Enters a user namespace, so that a refusal is explained before any download.
    fn probe(&self) -> Result<(), EngineError> {
        self.finish(self.worker(native::REMOVE, Path::new("")))
    }

    fn volume_folder(&self) -> PathBuf {
        self.folders.state.join("volumes")
    }
}

impl Runtime for Native {
    fn endpoint(&self) -> Endpoint {
        let places = [
            ("cache", &self.folders.cache),
            ("state", &self.folders.state),
        ];
        Endpoint {
            name: NAME.into(),
            address: Some(
                places
                    .map(|(name, path)| (name.into(), path.display().to_string()))
                    .into(),
            ),
        }
    }

    fn version(&self) -> Result<String, EngineError> {
        self.probe()?;
        let ids = match self.ids() {
            Ids::All => "as root",
            Ids::Subordinate { .. } => "with subordinate ids",
            Ids::Own | Ids::OwnAsRoot => "with one id",
        };
        Ok(format!(
            "on Linux {}, {ids}",
            rustix::system::uname().release().to_string_lossy()
        ))
    }

    fn check(&self, spec: &Spec, _: &Folders) -> Result<(), EngineError> {
        blueprint::check(spec, self.ids())
    }

    fn check_installed(&self, _: &Spec) -> Result<(), EngineError> {
        Ok(())
    }

    fn describe(&self, spec: &Spec, folders: &Folders) -> Result<Description, EngineError> {
        self.description(spec, folders)
    }

    fn image_to_run(
        &self,
        reference: &str,
        report: Transferred<'_>,
    ) -> Result<String, EngineError> {
        match self.find_or_borrow(reference)? {
            Some(image) => Ok(image.id),
            None => self.fetch(reference, PULL_DEADLINE, report),
        }
    }

    fn start<'a>(
        &'a self,
        description: &'a Description,
        _: &'a Folders,
        reuse: bool,
        setup: Setup,
    ) -> Pending<'a, Result<Started, EngineError>> {
        Box::pin(self.begin(description, reuse, setup))
    }

    fn cover(
        &self,
        _: &Spec,
        description: &Description,
        covers: &[Cover],
    ) -> Result<(), EngineError> {
        let guest = self
            .guest_of(&description.container)
            .ok_or(EngineError::CannotCover)?;
        let mut command = self.launcher(native::COVER);
        command.arg(guest.as_raw_pid().to_string());
        for Cover { target, hides } in covers {
            let letter = if *hides {
                COVER_HIDDEN
            } else {
                COVER_READ_ONLY
            };
            let path = target.to_str().ok_or_else(|| EngineError::Unmountable {
                path: target.clone(),
            })?;
            command.arg(format!("{letter}{path}"));
        }
        self.finish(command)
    }

    fn stop(&self, container: &str) -> Result<(), EngineError> {
        self.end(container)
    }

    fn remove(&self, container: &str) -> Result<(), EngineError> {
        self.end(container)?;
        self.delete(&self.container_folder(container))
    }

    fn list(&self) -> Result<Vec<(String, PathBuf)>, EngineError> {
        let all = self.containers();
        Ok(all
            .filter_map(|(name, blueprint)| Some((name, blueprint.state?)))
            .collect())
    }

    fn volumes(&self, prefix: &str) -> Result<Vec<String>, EngineError> {
        let names = files::children(&self.volume_folder())
            .filter_map(|it| it.file_name()?.to_str().map(str::to_owned));
        Ok(names.filter(|name| name.starts_with(prefix)).collect())
    }

    fn remove_volume(&self, name: &str) -> Result<(), EngineError> {
        self.delete(&self.volume_folder().join(name))
    }

    fn inspect(&self, container: &str) -> Result<String, EngineError> {
        let file = self.container_folder(container).join(native::BLUEPRINT);
        Ok(fs_err::read_to_string(file).map_err(StoreError::from)?)
    }

    fn builder(&self) -> Result<&dyn Builder, EngineError> {
        Ok(self)
    }
}
