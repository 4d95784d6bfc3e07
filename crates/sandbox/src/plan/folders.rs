//! The user's home, and our folders under the XDG base directories.

use std::path::PathBuf;

use etcetera::BaseStrategy;
use etcetera::base_strategy::Xdg;
use serde::{Deserialize, Serialize};

use crate::SandboxError;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Folders {
    pub home: PathBuf,
    pub state: PathBuf,
    pub cache: PathBuf,
    pub config: PathBuf,
    pub data: PathBuf,
}

impl Folders {
    pub fn of_user() -> Result<Self, SandboxError> {
        let xdg = Xdg::new().map_err(|_| SandboxError::NoHome)?;
        Ok(Self {
            home: xdg.home_dir().to_owned(),
            state: xdg.state_dir().ok_or(SandboxError::NoHome)?.join("cofferdam"),
            cache: xdg.cache_dir().join("cofferdam"),
            config: xdg.config_dir().join("cofferdam"),
            data: xdg.data_dir().join("cofferdam"),
        })
    }
}
