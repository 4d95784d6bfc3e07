//! All that the rest of cofferdam asks of whatever runs a sandbox.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use cofferdam_spec::{Mount, Spec};
use cofferdam_store::Folders;
use cofferdam_wire::walls::Walls;
use cofferdam_wire::{Setup, Transport};
use serde::{Deserialize, Serialize};

use crate::attached::Started;
use crate::builder::{BuildError, Builder, Transferred};
use crate::error::EngineError;

pub type Pending<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// Finds a runtime again, in another process or on another day.
pub type Connect = fn(&Endpoint) -> Result<Arc<dyn Runtime>, EngineError>;

/// Every method but `start` may block.
pub trait Runtime: Send + Sync {
    fn endpoint(&self) -> Endpoint;

    /// It fails unless the runtime answers.
    fn version(&self) -> Result<String, EngineError>;

    /// It needs no runtime that is up.
    fn sharing(&self) -> Sharing {
        Sharing::Mounts
    }

    /// Whether it has nodes, which pull their images from registries.
    fn is_cluster(&self) -> bool {
        false
    }

    /// Refuses, by name, what it cannot do. It needs no image, nor a runtime that is up.
    fn check(&self, spec: &Spec, folders: &Folders) -> Result<(), EngineError>;

    /// Refuses a spec that needs something which is not installed, before minutes go into a build.
    fn check_installed(&self, spec: &Spec) -> Result<(), EngineError>;

    /// How it would run the spec. Nothing is changed.
    fn describe(&self, spec: &Spec, folders: &Folders) -> Result<Description, EngineError>;

    /// As [`Builder::ask`], of an image that a spec could name.
    fn ask(&self, image: &str, script: &str, limit: Duration) -> Result<String, BuildError> {
        self.builder()?.ask(image, script, limit)
    }

    /// What a spec calls the image that a user calls `reference`. It is fetched if need be.
    fn image_to_run(&self, reference: &str, report: Transferred<'_>)
    -> Result<String, EngineError>;

    /// Returns once the guest has taken `setup`. With `reuse`, a kept container is started again,
    /// if it is still there.
    fn start<'a>(
        &'a self,
        description: &'a Description,
        folders: &'a Folders,
        reuse: bool,
        setup: Setup,
    ) -> Pending<'a, Result<Started, EngineError>>;

    /// Starts a copied container that has stopped, for its files. `None` if those are gone.
    fn reopen<'a>(
        &'a self,
        _: &'a Description,
        _: &'a Folders,
        _: Setup,
    ) -> Pending<'a, Result<Option<Started>, EngineError>> {
        Box::pin(async { Ok(None) })
    }

    /// Adds mounts to a container that is running, and whose commands are stopped. Each hides its
    /// target, or makes it read-only.
    fn cover(
        &self,
        spec: &Spec,
        description: &Description,
        covers: &[Cover],
    ) -> Result<(), EngineError>;

    /// Whether a container on another machine is known to have ended.
    fn has_ended(&self, _container: &str) -> bool {
        false
    }

    /// Returns once nothing in the container runs. One that does not exist is no error.
    fn stop(&self, container: &str) -> Result<(), EngineError>;

    /// One that does not exist is no error.
    fn remove(&self, container: &str) -> Result<(), EngineError>;

    /// Each container of ours, running or not, with the state folder of its sandbox.
    fn list(&self) -> Result<Vec<(String, PathBuf)>, EngineError>;

    /// The names of the volumes that start with `prefix`.
    fn volumes(&self, prefix: &str) -> Result<Vec<String>, EngineError>;

    /// It fails while a container has the volume.
    fn remove_volume(&self, name: &str) -> Result<(), EngineError>;

    /// All that the runtime has recorded about a container, in any form.
    fn inspect(&self, container: &str) -> Result<String, EngineError>;

    /// It fails for a runtime that builds no images.
    fn builder(&self) -> Result<&dyn Builder, EngineError>;
}

/// How the host's folders can get into a sandbox.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sharing {
    Mounts,
    Either,
    /// The runtime is on another machine.
    Copies,
}

/// Which runtime, and which instance of it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endpoint {
    /// As `--engine` takes it.
    #[serde(rename = "engine")]
    pub name: String,
    /// Only that runtime reads it. Without one, the user's present settings lead the way.
    #[serde(default)]
    pub address: Option<BTreeMap<String, String>>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Cover {
    pub target: PathBuf,
    pub hides: bool,
}

#[derive(Debug, Clone)]
pub struct Description {
    /// Two descriptions with one name have the same options.
    pub container: String,
    /// The spec's, and the runtime's own.
    pub mounts: Vec<Mount>,
    pub transport: Transport,
    /// Whether the container outlasts its run.
    pub kept: bool,
    /// The capabilities that the guest has for its own sake alone.
    pub lent: Vec<String>,
    /// The files that the command reads, each with its content.
    pub files: Vec<(PathBuf, String)>,
    /// What the guest is to check, apart from the mounts.
    pub walls: Walls,
    /// The command that makes and starts it.
    pub argv: Vec<String>,
}
