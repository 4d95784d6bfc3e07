//! The runtimes that a user can choose. A new one is added here.

use std::str::FromStr;
use std::sync::Arc;

use crate::engine::Engine;
use crate::error::EngineError;
use crate::kind::Kind;
use crate::runtime::{Endpoint, Runtime};

pub const NAMES: [&str; 3] = ["docker", "podman", "container"];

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

/// The named runtime, or else the first that answers.
pub fn find(name: Option<&str>) -> Result<Arc<dyn Runtime>, EngineError> {
    Ok(Arc::new(Engine::find(name.map(str::parse).transpose()?)?))
}

pub fn connect(endpoint: &Endpoint) -> Result<Arc<dyn Runtime>, EngineError> {
    Ok(Arc::new(
        Engine::find(Some(endpoint.name.parse()?))?.at(endpoint.address.clone()),
    ))
}

pub fn name_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({ "type": "string", "enum": NAMES })
}
