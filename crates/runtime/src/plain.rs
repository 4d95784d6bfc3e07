//! A runtime for tests, which contains nothing. No option of the command leads to it.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use cofferdam_spec::Spec;
use cofferdam_store::Folders;
use cofferdam_wire::{Setup, ToGuest, Transport};

use crate::attached::{self, NotMet, Started};
use crate::builder::{Builder, Transferred};
use crate::error::EngineError;
use crate::guest;
use crate::runtime::{Description, Endpoint, Pending, Runtime};

/// Starts the guest as a plain child. An image is a shell script that runs first, so a test can
/// make a start slow, or make it fail.
pub struct Plain;

impl Plain {
    pub fn connect(_: &Endpoint) -> Result<Arc<dyn Runtime>, EngineError> {
        Ok(Arc::new(Self))
    }
}

impl Runtime for Plain {
    fn endpoint(&self) -> Endpoint {
        Endpoint {
            name: "plain".into(),
            address: None,
        }
    }

    fn version(&self) -> Result<String, EngineError> {
        Ok(env!("CARGO_PKG_VERSION").into())
    }

    fn check(&self, _: &Spec, _: &Folders) -> Result<(), EngineError> {
        Ok(())
    }

    fn check_installed(&self, _: &Spec) -> Result<(), EngineError> {
        Ok(())
    }

    fn describe(&self, spec: &Spec, folders: &Folders) -> Result<Description, EngineError> {
        let script = format!("{}\nexec \"$0\" stdio --plain", spec.image);
        Ok(Description {
            lent: Vec::new(),
            files: Vec::new(),
            walls: Default::default(),
            container: cofferdam_store::digest(&script, 12),
            mounts: spec.mounts.clone(),
            transport: Transport::Stdio,
            kept: spec.kept,
            argv: vec![
                "/bin/sh".into(),
                "-c".into(),
                script,
                guest::path(folders).display().to_string(),
            ],
        })
    }

    fn image_to_run(&self, reference: &str, _: Transferred<'_>) -> Result<String, EngineError> {
        Ok(reference.into())
    }

    fn start<'a>(
        &'a self,
        description: &'a Description,
        folders: &'a Folders,
        reuse: bool,
        setup: Setup,
    ) -> Pending<'a, Result<Started, EngineError>> {
        Box::pin(async move {
            guest::install(folders)?;
            let mut command = Command::new(&description.argv[0]);
            command.args(&description.argv[1..]).process_group(0);
            let started =
                attached::start(command, None, &ToGuest::Setup(Box::new(setup)), !reuse).await;
            started.map_err(|failed| match failed {
                NotMet::Child(why) => EngineError::NotStarted { why },
                NotMet::Guest(unfit) => unfit.into(),
            })
        })
    }

    fn cover(&self, _: &Spec, _: &Description, _: &[crate::Cover]) -> Result<(), EngineError> {
        Err(EngineError::CannotCover)
    }

    fn stop(&self, _: &str) -> Result<(), EngineError> {
        Ok(())
    }

    fn remove(&self, _: &str) -> Result<(), EngineError> {
        Ok(())
    }

    fn list(&self) -> Result<Vec<(String, PathBuf)>, EngineError> {
        Ok(Vec::new())
    }

    fn volumes(&self, _: &str) -> Result<Vec<String>, EngineError> {
        Ok(Vec::new())
    }

    fn remove_volume(&self, _: &str) -> Result<(), EngineError> {
        Ok(())
    }

    fn inspect(&self, _: &str) -> Result<String, EngineError> {
        Ok(String::new())
    }

    fn builder(&self) -> Result<&dyn Builder, EngineError> {
        Err(EngineError::CannotBuild { name: "plain" })
    }
}
