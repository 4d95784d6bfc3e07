//! What the library exports. All of it stays compatible.

pub(crate) mod error;
pub(crate) mod image;
pub(crate) mod sandbox;

use cofferdam_runtime::{Engine, EngineError};

fn engine(name: Option<&str>) -> Result<Engine, EngineError> {
    let name = name.map(str::to_owned).or_else(|| std::env::var("COFFERDAM_ENGINE").ok());
    Engine::find(name.as_deref().map(str::parse).transpose()?)
}
