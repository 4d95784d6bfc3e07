//! A container is a folder. It runs while its launcher holds the lock on that.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use cofferdam_diagnostic::log::OrLog;
use cofferdam_store::{Lock, StoreError, files, make_private};
use cofferdam_wire::native::{BLUEPRINT, Blueprint, LAYER, PID_FILE};
use cofferdam_wire::walls::Unfit;
use cofferdam_wire::{Setup, ToGuest};
use rustix::process::{Pid, Signal, kill_process};

use super::Native;
use crate::attached::{self, NotMet, Started};
use crate::error::EngineError;
use crate::runtime::{Description, Runtime};
use crate::{guest, rights};

impl Native {
    pub(super) fn container_folder(&self, container: &str) -> PathBuf {
        self.folders.cache.join("containers").join(container)
    }

    pub(super) fn containers(&self) -> impl Iterator<Item = (String, Blueprint)> {
        files::children(&self.container_folder("")).filter_map(|folder| {
            let blueprint =
                serde_json::from_slice(&std::fs::read(folder.join(BLUEPRINT)).ok()?).ok()?;
            Some((folder.file_name()?.to_str()?.to_owned(), blueprint))
        })
    }

    /// `None` unless it runs. The launcher is the guest's parent, and empties the file before the
    /// number can be another's.
    pub(super) fn guest_of(&self, container: &str) -> Option<Pid> {
        let folder = Some(self.container_folder(container)).filter(|it| Lock::is_held(it))?;
        Pid::from_raw(
            std::fs::read_to_string(folder.join(PID_FILE))
                .ok()?
                .parse()
                .ok()?,
        )
    }

    pub(super) fn end(&self, container: &str) -> Result<(), EngineError> {
        let folder = self.container_folder(container);
        let began = std::time::Instant::now();
        while Lock::is_held(&folder) {
            if let Some(guest) = self.guest_of(container) {
                kill_process(guest, Signal::KILL).or_log("kill the guest");
            }
            if began.elapsed() > super::DEADLINE {
                return Err(EngineError::NotLaunched {
                    why: format!("the container {container} does not end"),
                });
            }
            std::thread::sleep(began.elapsed() / 4);
        }
        Ok(())
    }

    pub(super) async fn begin(
        &self,
        description: &Description,
        reuse: bool,
        mut setup: Setup,
    ) -> Result<Started, EngineError> {
        let (this, described) = (self.clone(), description.clone());
        let prepared = tokio::task::spawn_blocking(move || this.prepare(&described, reuse)).await;
        let fresh = prepared.map_err(|panic| StoreError::from(std::io::Error::other(panic)))??;
        setup.borrowed.clone_from(&description.lent);
        let mut command = Command::new(&description.argv[0]);
        command.args(&description.argv[1..]).process_group(0);
        tracing::debug!("run {}", description.argv.join(" "));
        let (socket, setup) = (
            rights::channel_socket(&description.mounts),
            ToGuest::Setup(Box::new(setup)),
        );
        let failed = match attached::start(command, socket.as_deref(), &setup, fresh).await {
            Ok(started) => return Ok(started),
            Err(failed) => self.unmet(failed),
        };
        // Kept, its layer could be refused again and again.
        if matches!(
            failed,
            EngineError::WallMissing { .. } | EngineError::LinkInTheWay { .. }
        ) {
            let (this, container) = (self.clone(), description.container.clone());
            tokio::task::spawn_blocking(move || {
                Runtime::remove(&this, &container).or_log("remove the container")
            })
            .await
            .or_log("wait for that");
        }
        Err(failed)
    }

    pub(super) fn unmet(&self, failed: NotMet) -> EngineError {
        match failed {
            NotMet::Child(words) => self.failure(&words),
            NotMet::Guest(Unfit::Other(why)) => EngineError::NotLaunched { why },
            NotMet::Guest(unfit) => unfit.into(),
        }
    }

    /// Returns whether the container is a new one.
    fn prepare(&self, description: &Description, reuse: bool) -> Result<bool, EngineError> {
        guest::install(&self.folders)?;
        if let Some(socket) = rights::channel_socket(&description.mounts) {
            fs_err::create_dir_all(socket.with_file_name("")).map_err(StoreError::from)?;
        }
        let folder = self.container_folder(&description.container);
        if reuse && folder.join(LAYER).exists() {
            return Ok(false);
        }
        Runtime::remove(self, &description.container)?;
        // Volumes and layers may hold setuid files.
        make_private(&self.folders.state)?;
        fs_err::create_dir_all(&folder).map_err(StoreError::from)?;
        for (path, text) in &description.files {
            files::replace_cache(path, text.as_bytes()).map_err(StoreError::from)?;
        }
        Ok(true)
    }
}
