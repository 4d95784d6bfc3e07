//! The options that every verb takes, and the places that they lead to.

use std::io;
use std::path::PathBuf;

use cofferdam_diagnostic::{Diagnose, Failure};
use cofferdam_engine::Engine;
use cofferdam_sandbox::{Folders, Name, Profile, Workspace};
use etcetera::BaseStrategy;
use etcetera::base_strategy::Xdg;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "General")]
pub(crate) struct Context {
    /// Act as if started in DIR
    #[arg(short = 'C', global = true, value_name = "DIR")]
    directory: Option<PathBuf>,
    /// docker or podman [default: the first that answers]
    #[arg(long, global = true, value_name = "NAME", env = "COFFERDAM_ENGINE")]
    engine: Option<String>,
    /// Print results and failures as JSON
    #[arg(long, global = true)]
    pub(crate) json: bool,
}

#[derive(Debug, thiserror::Error)]
enum ContextError {
    #[error("cannot change to {}: {source}", path.display())]
    Directory { path: PathBuf, source: io::Error },
    #[error("this user has no home directory")]
    NoHome,
}

impl Context {
    pub(crate) fn enter(&self) -> Result<(), Failure> {
        let Some(path) = &self.directory else { return Ok(()) };
        std::env::set_current_dir(path)
            .map_err(|source| ContextError::Directory { path: path.clone(), source }.into())
    }

    pub(crate) fn engine(&self) -> Result<Engine, Failure> {
        Ok(Engine::find(self.engine.as_deref().map(str::parse).transpose()?)?)
    }

    /// The named sandbox, or else the current worktree's.
    pub(crate) fn sandbox(&self, name: Option<&str>) -> Result<Name, Failure> {
        match name {
            Some(name) => Ok(name.parse()?),
            None => Ok(cofferdam_sandbox::locate(&self.folders()?, &Workspace::around(".".as_ref())?.root)?),
        }
    }

    pub(crate) fn profile(&self, name: &str) -> Result<Profile, Failure> {
        Ok(Profile::load(name, &self.folders()?.config)?)
    }

    pub(crate) fn folders(&self) -> Result<Folders, Failure> {
        let xdg = Xdg::new().map_err(|_| ContextError::NoHome)?;
        Ok(Folders {
            home: xdg.home_dir().to_owned(),
            state: xdg.state_dir().ok_or(ContextError::NoHome)?.join("cofferdam"),
            cache: xdg.cache_dir().join("cofferdam"),
            config: xdg.config_dir().join("cofferdam"),
        })
    }
}

impl Diagnose for ContextError {
    fn code(&self) -> &'static str {
        match self {
            Self::Directory { .. } => "bad_directory",
            Self::NoHome => "no_home",
        }
    }

    fn hint(&self) -> String {
        match self {
            Self::Directory { .. } => "give -C a folder that exists".into(),
            Self::NoHome => "set HOME".into(),
        }
    }
}
