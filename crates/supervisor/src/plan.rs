//! All that a supervisor needs to know, as data.

mod network;
mod services;

use std::collections::BTreeMap;
use std::path::PathBuf;

use cofferdam_diagnostic::Failure;
use cofferdam_git::{Hiding, IsolationPlan, Repository};
use cofferdam_runtime::{Description, Endpoint, Runtime};
use cofferdam_spec::service::Services;
use cofferdam_spec::{Mount, Spec};
use cofferdam_store::Folders;
use cofferdam_wire::{GUEST_PATH, ProjectSetup};
use serde::{Deserialize, Serialize};

pub use self::network::{Network, Publish};
pub(crate) use self::services::address_of;
use crate::bridge::Bridges;
use crate::state::{Kept, SandboxFolder};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Plan {
    /// Its mounts are not merged yet, and lack git's, which depend on the moment of the start.
    pub spec: Spec,
    pub services: Services,
    pub endpoint: Endpoint,
    pub kept: Kept,
    pub folders: Folders,
    pub workspace: PathBuf,
    pub repository: Option<Repository>,
    /// More repositories, each mounted at its own path.
    pub others: Vec<Repository>,
    /// Whether the host signs commits and tags, if its user does.
    pub signs: bool,
    /// What is typed into the agent for a pasted image, whose place is `${path}`.
    pub paste: Option<String>,
    pub hide: Hiding,
    pub network: Network,
    pub secret_values: SecretValues,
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

/// By name, of each secret that has no command. They are never stored.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SecretValues(pub BTreeMap<String, String>);

impl std::fmt::Debug for SecretValues {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

impl Plan {
    /// How the runtime would run it now. Nothing is changed.
    pub fn describe(&self, runtime: &dyn Runtime) -> Result<Description, Failure> {
        let mounts: Result<Vec<_>, _> = self.each_isolation(|it| it.mounts()).into_iter().collect();
        let git = mounts?.concat();
        for member in self.members().skip(1) {
            self.describe_service(member, &git, runtime)?;
        }
        self.describe_with(git, runtime)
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

    /// The workspace's comes first.
    pub(crate) fn each_isolation<T>(&self, act: impl Fn(IsolationPlan<'_>) -> T) -> Vec<T> {
        let store = self.folder().git();
        let own = IsolationPlan {
            sandbox: self.spec.name.as_str(),
            workspace: &self.workspace,
            repository: self.repository.as_ref(),
            store: &store,
            shared: &self.folders.state,
            hide: &self.hide,
            signing: self.signs.then_some(GUEST_PATH),
        };
        let first = act(own);
        let others = self.others.iter().map(|other| {
            act(IsolationPlan {
                workspace: other.worktree(),
                repository: Some(other),
                store: &cofferdam_git::store_beside(&store, other.worktree()),
                ..own
            })
        });
        [first].into_iter().chain(others).collect()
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
            ("set of repositories", self.others != other.others),
            ("choice of --no-sign", self.signs != other.signs),
            ("choice of --copy", self.spec.copied != other.spec.copied),
            ("engine", self.endpoint.name != other.endpoint.name),
            ("image", self.spec.image != other.spec.image),
            (
                "set of relays and host commands",
                self.bridges != other.bridges,
            ),
            ("set of mounts", self.spec.mounts != other.spec.mounts),
            ("set of services", self.services != other.services),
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
            |(name, value): &(&String, &String)| other.secret_values.0.get(*name) != Some(value);
        let named = differences
            .into_iter()
            .find_map(|(what, differs)| differs.then(|| what.to_owned()));
        named.or_else(|| {
            self.secret_values
                .0
                .iter()
                .find(changed)
                .map(|(name, _)| format!("value of {name}"))
        })
    }
}
