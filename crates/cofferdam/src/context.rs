//! The options that every verb takes, and the places that they lead to.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use cofferdam_diagnostic::{Diagnose, Failure};
use cofferdam_launch::flags::Style;
use cofferdam_launch::{Naming, Observer, Task, User};
use cofferdam_runtime::Runtime;
use cofferdam_spec::Name;
use cofferdam_store::Folders;
use cofferdam_supervisor::Sandboxes;

use crate::observer::Stderr;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "General")]
pub(crate) struct Context {
    /// Act as if started in DIR
    #[arg(short = 'C', global = true, value_name = "DIR")]
    directory: Option<PathBuf>,
    /// docker, podman, container, native or kubernetes [default: the first engine that answers; with none installed, native]
    #[arg(long, global = true, value_name = "NAME", env = "COFFERDAM_ENGINE")]
    engine: Option<String>,
    /// Print results and failures as JSON
    #[arg(long, global = true)]
    pub(crate) json: bool,
    /// Say on stderr what is being done, and how long it takes
    #[arg(long, short, global = true, env = "COFFERDAM_LOG", value_parser = clap::builder::FalseyValueParser::new())]
    pub(crate) verbose: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot change to {}: {source}", path.display())]
struct BadDirectory {
    path: PathBuf,
    source: io::Error,
}

impl Context {
    pub(crate) fn enter(&self) -> Result<(), Failure> {
        let Some(path) = &self.directory else {
            return Ok(());
        };
        std::env::set_current_dir(path).map_err(|source| {
            BadDirectory {
                path: path.clone(),
                source,
            }
            .into()
        })
    }

    pub(crate) fn runtime(&self) -> Result<Arc<dyn Runtime>, Failure> {
        Ok(self.user(&self.observer())?.runtime()?)
    }

    /// Unless it is only the variable's.
    pub(crate) fn given_engine(&self) -> Option<&str> {
        self.engine
            .as_deref()
            .filter(|name| std::env::var("COFFERDAM_ENGINE").as_deref() != Ok(name))
    }

    pub(crate) fn user<'a>(&'a self, observer: &'a dyn Observer) -> Result<User<'a>, Failure> {
        User::current(self.engine.as_deref(), observer)
    }

    pub(crate) fn sandboxes(&self) -> Result<Sandboxes, Failure> {
        Ok(Sandboxes::new(self.folders()?))
    }

    /// The named sandbox, or else the current worktree's.
    pub(crate) fn sandbox(&self, name: Option<&str>) -> Result<Name, Failure> {
        Ok(self.task(name, Naming::OrPrefix)?.name)
    }

    pub(crate) fn task(&self, name: Option<&str>, naming: Naming) -> Result<Task, Failure> {
        Task::find(&self.sandboxes()?, ".".as_ref(), name, naming)
    }

    /// For a verb that builds nothing.
    pub(crate) fn observer(&self) -> Stderr {
        Stderr::new(Style::Auto, self.json)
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
