//! The options that every verb takes, and the places that they lead to.

use std::io;
use std::path::PathBuf;

use cofferdam_diagnostic::{Diagnose, Failure};
use cofferdam_runtime::Engine;
use cofferdam_sandbox::{Folders, Name, Profile, Workspace};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "General")]
pub(crate) struct Context {
    /// Act as if started in DIR
    #[arg(short = 'C', global = true, value_name = "DIR")]
    directory: Option<PathBuf>,
    /// docker, podman or container [default: the first that answers]
    #[arg(long, global = true, value_name = "NAME", env = "COFFERDAM_ENGINE")]
    engine: Option<String>,
    /// Print results and failures as JSON
    #[arg(long, global = true)]
    pub(crate) json: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot change to {}: {source}", path.display())]
struct BadDirectory {
    path: PathBuf,
    source: io::Error,
}

impl Context {
    pub(crate) fn enter(&self) -> Result<(), Failure> {
        let Some(path) = &self.directory else { return Ok(()) };
        std::env::set_current_dir(path).map_err(|source| BadDirectory { path: path.clone(), source }.into())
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
        Ok(Folders::of_user()?)
    }
}

impl Diagnose for BadDirectory {
    fn code(&self) -> &'static str {
        "bad_directory"
    }

    fn hint(&self) -> String {
        "give -C a folder that exists".into()
    }
}
