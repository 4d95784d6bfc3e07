//! All that a supervisor needs to know, as data.

mod network;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use cofferdam_diagnostic::Failure;
use cofferdam_git::{Hiding, IsolationPlan, Repository};
use cofferdam_runtime::{Description, Endpoint, Runtime};
use cofferdam_spec::{Mount, Spec};
use cofferdam_store::Folders;
use cofferdam_wire::ProjectSetup;
use serde::{Deserialize, Serialize};

pub use self::network::{Network, Publish};
use crate::bridge::Bridges;
use crate::state::{Kept, SandboxFolder};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Plan {
    /// Its mounts are not merged yet, and lack git's, which depend on the moment of the start.
    pub spec: Spec,
    pub endpoint: Endpoint,
    pub kept: Kept,
    pub folders: Folders,
    pub workspace: PathBuf,
    pub repository: Option<Repository>,
    pub hide: Hiding,
    pub network: Network,
    /// Of each secret that is read from a variable. They are compared at a join, and never stored.
    pub secret_digests: BTreeMap<String, String>,
    pub bridges: Bridges,
    /// The groups that the spec's devices are open to.
    pub groups: Vec<u32>,
    pub project: ProjectSetup,
    /// Whether the first command has hooks that say what it is doing. Any other is always working.
    pub reports_state: bool,
    /// Whether commands may have the distribution's packages installed.
    pub installs: bool,
    /// The user's shell command that tells them of a detached command.
    pub notify: Option<String>,
}

impl Plan {
    /// How the runtime would run it now. Nothing is changed.
    pub fn describe(&self, runtime: &dyn Runtime) -> Result<Description, Failure> {
        self.describe_with(self.isolation(&self.folder().git()).mounts()?, runtime)
    }

    pub(crate) fn describe_with(
        &self,
        git: Vec<Mount>,
        runtime: &dyn Runtime,
    ) -> Result<Description, Failure> {
        let mounts = cofferdam_spec::merge(&[self.spec.mounts.clone(), git].concat())?;
        Ok(runtime.describe(
            &Spec {
                mounts,
                ..self.spec.clone()
            },
            &self.folders,
        )?)
    }

    pub(crate) fn isolation<'a>(&'a self, store: &'a Path) -> IsolationPlan<'a> {
        IsolationPlan {
            sandbox: self.spec.name.as_str(),
            workspace: &self.workspace,
            repository: self.repository.as_ref(),
            store,
            shared: &self.folders.state,
            hide: &self.hide,
        }
    }

    pub(crate) fn folder(&self) -> SandboxFolder {
        SandboxFolder::new(&self.folders, &self.spec.name)
    }

    /// Why a command with the other plan cannot join a sandbox that runs with this one.
    pub(crate) fn difference(&self, other: &Self) -> Option<String> {
        let differences = [
            (
                "workspace",
                (&self.workspace, &self.repository) != (&other.workspace, &other.repository),
            ),
            ("engine", self.endpoint.name != other.endpoint.name),
            ("image", self.spec.image != other.spec.image),
            (
                "set of relays and host commands",
                self.bridges != other.bridges,
            ),
            ("set of mounts", self.spec.mounts != other.spec.mounts),
            ("set of hidden paths", self.hide != other.hide),
            ("set of limits", self.spec.limits != other.spec.limits),
            ("choice of --no-install", self.installs != other.installs),
            (
                "set of network rules",
                self.network.as_chosen() != other.network.as_chosen(),
            ),
            (
                "set of variables from its project",
                self.project.env != other.project.env,
            ),
        ];
        let changed =
            |(name, digest): &(&String, &String)| other.secret_digests.get(*name) != Some(digest);
        let named = differences
            .into_iter()
            .find_map(|(what, differs)| differs.then(|| what.to_owned()));
        named.or_else(|| {
            self.secret_digests
                .iter()
                .find(changed)
                .map(|(name, _)| format!("value of {name}"))
        })
    }
}
