//! The runtimes that a user can choose. A new one is added here.

use std::str::FromStr;
use std::sync::Arc;

use crate::engine::Engine;
use crate::error::EngineError;
use crate::kind::Kind;
use crate::kubernetes::{self, Kubernetes};
use crate::native::{self, Native};
use crate::runtime::{Endpoint, Runtime};

pub const NAMES: [&str; 5] = [
    "docker",
    "podman",
    "container",
    native::NAME,
    kubernetes::NAME,
];

impl FromStr for Kind {
    type Err = EngineError;

    fn from_str(name: &str) -> Result<Self, EngineError> {
        Self::ALL
            .into_iter()
            .find(|kind| kind.program() == name)
            .ok_or_else(|| EngineError::Unsupported {
                name: name.to_owned(),
            })
    }
}

/// As [`Runtime::is_cluster`], with no call of the runtime's.
pub fn names_cluster(name: Option<&str>) -> bool {
    name == Some(kubernetes::NAME)
}

/// The named runtime, or else the first engine that answers. With none installed, Linux needs none.
pub fn find(name: Option<&str>) -> Result<Arc<dyn Runtime>, EngineError> {
    if names_cluster(name) {
        return Ok(Arc::new(Kubernetes::at(None, || find(None))?));
    }
    if name == Some(native::NAME) {
        return Ok(Arc::new(Native::at(None)?));
    }
    match Engine::find(name.map(str::parse).transpose()?) {
        Err(EngineError::Missing { wanted: None }) if cfg!(target_os = "linux") => {
            Ok(Arc::new(Native::at(None)?))
        }
        engine => Ok(Arc::new(engine?)),
    }
}

pub fn connect(endpoint: &Endpoint) -> Result<Arc<dyn Runtime>, EngineError> {
    if endpoint.name == kubernetes::NAME {
        return Ok(Arc::new(Kubernetes::at(endpoint.address.as_ref(), || {
            find(None)
        })?));
    }
    if endpoint.name == native::NAME {
        return Ok(Arc::new(Native::at(endpoint.address.as_ref())?));
    }
    Ok(Arc::new(
        Engine::find(Some(endpoint.name.parse()?))?.at(endpoint.address.clone()),
    ))
}

pub fn name_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({ "type": "string", "enum": NAMES })
}
