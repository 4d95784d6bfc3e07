//! The record that a container may hold work which the host lacks, and the way to fetch that.

use std::io;
use std::path::PathBuf;

use cofferdam_copy::{Carrier, Dial, Layout, Worktree};
use cofferdam_diagnostic::Failure;
use cofferdam_diagnostic::log::{self, OrLog};
use cofferdam_runtime::{Connect, Description, Endpoint, Runtime, Started};
use cofferdam_spec::{HOME, Mount, Name, Role};
use cofferdam_store::{Folders, Listings, StoreError, files, versioned};
use cofferdam_trust::WritePeriod;
use cofferdam_wire::{Setup, Transport};
use serde::{Deserialize, Serialize};

use super::{EVERYTHING, dial};
use crate::error::SandboxError;
use crate::off_loop::off_loop;
use crate::plan::Plan;
use crate::state::SandboxFolder;

const FILE: &str = "away.json";

/// It is stored from before the first command until all has come back.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Away {
    folder: PathBuf,
    endpoint: Endpoint,
    container: String,
    transport: Transport,
    /// The guest's own.
    mounts: Vec<Mount>,
    mark: String,
    pub(crate) layout: Layout,
}

impl Away {
    pub(crate) fn new(plan: &Plan, description: &Description) -> Self {
        let worktrees = plan.each_isolation(|it| Worktree {
            top: it.workspace.to_owned(),
            repository: it.repository.cloned(),
            hiding: it.hide.clone(),
            empty_file: it.empty_file(),
        });
        let own = description
            .mounts
            .iter()
            .filter(|it| it.role == Role::Guest);
        Self {
            folder: plan.folder().copy(),
            endpoint: plan.endpoint.clone(),
            container: description.container.clone(),
            transport: description.transport,
            mounts: own.cloned().collect(),
            mark: format!("{:032x}", fastrand::u128(..)),
            layout: Layout::new(&description.mounts, &worktrees),
        }
    }

    pub(super) fn carrier(&self, dial: Dial) -> io::Result<Carrier> {
        Carrier::new(&self.layout, &self.folder, self.mark.clone(), dial)
    }

    pub(crate) fn save(&self) -> Result<(), StoreError> {
        versioned::save(&self.folder.join(FILE), self)
    }

    pub(crate) fn clear(folder: &SandboxFolder) -> Result<(), StoreError> {
        Ok(files::remove(&folder.copy().join(FILE))?)
    }

    /// Brings back what the last run left in its container, if anything. Returns what to tell the
    /// user. It comes before git's recovery, which inspects what it has brought.
    pub(crate) fn fetch(
        connect: Connect,
        folders: &Folders,
        folder: &SandboxFolder,
    ) -> Result<Vec<String>, Failure> {
        let file = folder.copy().join(FILE);
        let Some(away): Option<Self> = versioned::load(&file)? else {
            return Ok(Vec::new());
        };
        let _step = log::step("fetch the work that is left in the container");
        let stuck = |why: String| SandboxError::NotBack {
            name: folder.name.clone(),
            why,
            file: file.clone(),
        };
        let runtime = connect(&away.endpoint).map_err(|it| stuck(it.to_string()))?;
        let period = WritePeriod::begin(
            folders,
            away.layout.workspaces(),
            Listings::default(),
            &away.folder.join("last-period"),
        );
        let period = period.map_err(StoreError::from)?;
        let fetched = std::thread::scope(|scope| {
            // The caller's thread may belong to an event loop.
            let work = scope.spawn(log::carried(|| {
                runtime.stop(&away.container).map_err(io::Error::other)?;
                let mut event_loop = tokio::runtime::Builder::new_current_thread();
                let fetching = away.fetch_from(runtime.as_ref(), folders, &folder.name);
                event_loop.enable_all().build()?.block_on(fetching)
            }));
            work.join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        });
        period.end().or_log("note what has come back");
        let told = fetched.map_err(|it| stuck(it.to_string()))?;
        Self::clear(folder)?;
        Ok(told)
    }

    async fn fetch_from(
        &self,
        runtime: &dyn Runtime,
        folders: &Folders,
        name: &Name,
    ) -> io::Result<Vec<String>> {
        let lost = vec![format!(
            "the container of {name} is gone, and with it whatever had not come back: edits since \
             the last checkpoint, and a commit of its last moment"
        )];
        let setup = Setup {
            uid: rustix::process::geteuid().as_raw(),
            gid: rustix::process::getegid().as_raw(),
            home: HOME.into(),
            ..Setup::default()
        };
        let stopped = Description {
            container: self.container.clone(),
            mounts: self.mounts.clone(),
            transport: self.transport,
            kept: true,
            lent: Vec::new(),
            files: Vec::new(),
            walls: Default::default(),
            argv: Vec::new(),
        };
        let reopened = runtime.reopen(&stopped, folders, setup).await;
        let Some(Started {
            channel,
            incoming,
            attached,
            ..
        }) = reopened.map_err(io::Error::other)?
        else {
            return Ok(lost);
        };
        let mut carrier = self.carrier(dial(&channel))?;
        let fetched = off_loop(move || {
            if !carrier.is_same_storage()? {
                return Ok(lost);
            }
            let pulled = EVERYTHING.map(|it| carrier.pull(it).map(drop));
            pulled.into_iter().collect::<io::Result<()>>()?;
            Ok(carrier.take_notices())
        });
        let fetched = fetched.await;
        drop(incoming);
        attached.exit().await;
        fetched
    }
}
