//! Runs a sandbox as one pod, through the user's `kubectl`. Nothing is installed in the cluster.

mod boot;
mod kubectl;
mod pod;
mod policy;
mod question;
mod shell;
mod status;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use cofferdam_spec::Spec;
use cofferdam_store::Folders;
use cofferdam_wire::walls::Walls;
use cofferdam_wire::{Setup, Transport};

use self::kubectl::Kubectl;
use crate::attached::Started;
use crate::builder::{BuildError, Builder, Transferred, is_image_id};
use crate::error::EngineError;
use crate::rights::state_folder;
use crate::runtime::{Cover, Description, Endpoint, Pending, Runtime, Sharing};

pub(crate) const NAME: &str = "kubernetes";

pub(crate) struct Kubernetes {
    kubectl: Kubectl,
    /// What builds images, which the cluster then pulls.
    local: OnceLock<Arc<dyn Runtime>>,
    find_local: fn() -> Result<Arc<dyn Runtime>, EngineError>,
}

impl Kubernetes {
    pub(crate) fn at(
        address: Option<&BTreeMap<String, String>>,
        find_local: fn() -> Result<Arc<dyn Runtime>, EngineError>,
    ) -> Result<Self, EngineError> {
        Ok(Self {
            kubectl: Kubectl::at(address)?,
            local: OnceLock::new(),
            find_local,
        })
    }
}

impl Runtime for Kubernetes {
    fn endpoint(&self) -> Endpoint {
        Endpoint {
            name: NAME.into(),
            address: Some(self.kubectl.address.clone()),
        }
    }

    fn version(&self) -> Result<String, EngineError> {
        let versions = self.kubectl.json(&["version"])?;
        Ok(versions["serverVersion"]["gitVersion"]
            .as_str()
            .unwrap_or_default()
            .into())
    }

    fn sharing(&self) -> Sharing {
        Sharing::Copies
    }

    fn is_cluster(&self) -> bool {
        true
    }

    fn check(&self, spec: &Spec, folders: &Folders) -> Result<(), EngineError> {
        self.describe(spec, folders).map(drop)
    }

    /// The cluster's refusal to make the pod says as much, and costs no call of its own.
    fn check_installed(&self, _: &Spec) -> Result<(), EngineError> {
        Ok(())
    }

    fn describe(&self, spec: &Spec, folders: &Folders) -> Result<Description, EngineError> {
        let (name, state) = (pod::name(spec), state_folder(spec, folders));
        let manifest = pod::manifest(spec, &name, &state)?;
        let (capabilities, lent) = pod::capabilities(spec);
        let walls = crate::engine::asked_walls(spec, &capabilities, None, false);
        let argv = self.kubectl.shown(&["create", "--filename=-"]);
        Ok(Description {
            container: name,
            mounts: spec.mounts.clone(),
            transport: Transport::Stdio,
            kept: false,
            lent: lent.into_iter().map(Into::into).collect(),
            files: vec![("-".into(), manifest.to_string())],
            walls: Walls {
                // Only the kubelet's own settings can limit these.
                processes: None,
                ..walls
            },
            argv,
        })
    }

    fn image_to_run(&self, reference: &str, _: Transferred<'_>) -> Result<String, EngineError> {
        Ok(reference.into())
    }

    fn ask(&self, image: &str, script: &str, limit: Duration) -> Result<String, BuildError> {
        match is_image_id(image) {
            true => self.builder()?.ask(image, script, limit),
            false => Ok(
                question::ask(&self.kubectl, image, script, limit).map_err(EngineError::from)?
            ),
        }
    }

    fn start<'a>(
        &'a self,
        description: &'a Description,
        _: &'a Folders,
        _: bool,
        setup: Setup,
    ) -> Pending<'a, Result<Started, EngineError>> {
        Box::pin(boot::start(&self.kubectl, description, setup))
    }

    fn cover(&self, _: &Spec, _: &Description, _: &[Cover]) -> Result<(), EngineError> {
        Err(EngineError::CannotCover)
    }

    fn has_ended(&self, container: &str) -> bool {
        status::ask_ending(&self.kubectl, container).is_some()
    }

    /// A pod cannot be started again. It shares nothing with the host, so its last second is not
    /// awaited.
    fn stop(&self, container: &str) -> Result<(), EngineError> {
        self.remove(container)
    }

    /// Its policies and its witness go with it.
    fn remove(&self, container: &str) -> Result<(), EngineError> {
        Ok(self.kubectl.delete(&[&format!("pod/{container}")])?)
    }

    fn list(&self) -> Result<Vec<(String, PathBuf)>, EngineError> {
        let selector = format!("--selector={}={}", pod::OWNER_LABEL, crate::far::owner());
        let pods = self.kubectl.json(&["get", "pods", &selector])?;
        let named = |pod: &serde_json::Value| {
            let state = pod["metadata"]["annotations"][pod::STATE_NOTE].as_str()?;
            Some((pod["metadata"]["name"].as_str()?.to_owned(), state.into()))
        };
        Ok(status::items(&pods["items"]).filter_map(named).collect())
    }

    fn volumes(&self, _: &str) -> Result<Vec<String>, EngineError> {
        Ok(Vec::new())
    }

    /// Each goes with its pod.
    fn remove_volume(&self, _: &str) -> Result<(), EngineError> {
        Ok(())
    }

    fn inspect(&self, container: &str) -> Result<String, EngineError> {
        Ok(self.kubectl.json(&["get", "pod", container])?.to_string())
    }

    fn builder(&self) -> Result<&dyn Builder, EngineError> {
        let local = match self.local.get() {
            Some(local) => local,
            None => {
                let found = (self.find_local)()?;
                self.local.get_or_init(|| found)
            }
        };
        local.builder()
    }
}
