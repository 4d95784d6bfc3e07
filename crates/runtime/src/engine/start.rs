//! Starts a container, or starts it again.

use cofferdam_diagnostic::log::OrLog;
use cofferdam_store::{Folders, StoreError, files};
use cofferdam_wire::{Setup, ToGuest};

use super::{Engine, docker, recognition};
use crate::attached::{self, NotMet, Started};
use crate::error::EngineError;
use crate::far::off_loop;
use crate::guest;
use crate::runtime::{Description, Runtime};

pub(super) async fn start(
    engine: &Engine,
    description: &Description,
    folders: &Folders,
    reuse: bool,
    mut setup: Setup,
) -> Result<Started, EngineError> {
    let Description {
        container,
        mounts,
        transport,
        argv,
        ..
    } = description;
    let socket = crate::rights::channel_socket(mounts);
    let (folders, folder) = (
        folders.clone(),
        socket.as_ref().map(|socket| socket.with_file_name("")),
    );
    let needed = description.files.clone();
    off_loop(move || {
        if let Some(folder) = folder {
            fs_err::create_dir_all(folder).map_err(StoreError::from)?;
        }
        guest::install(&folders)?;
        for (path, text) in needed {
            if !std::fs::read(&path).is_ok_and(|found| found == text.as_bytes()) {
                files::replace_cache(&path, text.as_bytes()).map_err(StoreError::from)?;
            }
        }
        Ok(())
    })
    .await?;

    setup.borrowed.clone_from(&description.lent);
    let setup = ToGuest::Setup(Box::new(setup));
    let attempt = async |args: &[String], fresh| {
        tracing::debug!("run {} {}", engine.kind(), without_values(args));
        let mut command = engine.command();
        command.args(args);
        attached::start(command, socket.as_deref(), &setup, fresh)
            .await
            .map_err(|failed| match failed {
                NotMet::Child(words) => EngineError::from_stderr(engine.kind(), &args[0], &words),
                NotMet::Guest(unfit) => unfit.into(),
            })
    };
    let (run, restart) = (
        &argv[1..],
        docker::restart_args(engine.kind(), engine.machine(), *transport, container),
    );
    let started = match attempt(if reuse { &restart } else { run }, !reuse).await {
        Err(error) if reuse && error.is_not_found() => attempt(run, true).await,
        // The sandbox's folder was deleted by hand, and its container was not.
        Err(error) if error.is_name_taken() => {
            let (engine, container) = (engine.clone(), container.clone());
            off_loop(move || engine.remove(&container)).await?;
            attempt(run, true).await
        }
        started => started,
    };
    remove_if_refused(engine, container, started.as_ref().err()).await;
    if started.is_err() {
        recognition::forget(&engine.named);
    }
    started.map_err(not_started)
}

/// Kept, it would be refused again after the engine is put right.
pub(super) async fn remove_if_refused(
    engine: &Engine,
    container: &str,
    failure: Option<&EngineError>,
) {
    if let Some(EngineError::WallMissing { .. }) = failure {
        let (engine, container) = (engine.clone(), container.to_owned());
        let removed = off_loop(move || engine.remove(&container)).await;
        removed.or_log("remove the container that was refused");
    }
}

pub(super) fn not_started(error: EngineError) -> EngineError {
    match error {
        EngineError::Failed { stderr: why, .. } => EngineError::NotStarted { why },
        error => error,
    }
}

pub(super) async fn reopen(
    engine: &Engine,
    description: &Description,
    folders: &Folders,
    setup: Setup,
) -> Result<Option<Started>, EngineError> {
    let Description {
        container,
        mounts,
        transport,
        ..
    } = description;
    guest::install(folders)?;
    let mut command = engine.command();
    command.args(docker::restart_args(
        engine.kind(),
        engine.machine(),
        *transport,
        container,
    ));
    let (socket, setup) = (
        crate::rights::channel_socket(mounts),
        ToGuest::Setup(Box::new(setup)),
    );
    match attached::start(command, socket.as_deref(), &setup, false).await {
        Ok(started) => Ok(Some(started)),
        Err(NotMet::Guest(unfit)) => Err(unfit.into()),
        Err(NotMet::Child(words)) => match EngineError::from_stderr(engine.kind(), "start", &words)
        {
            error if error.is_not_found() => Ok(None),
            error => Err(error),
        },
    }
}

/// The flags that a user or a project adds come after the entrypoint, and may hold secrets.
pub(super) fn without_values(args: &[String]) -> String {
    let ours = args
        .iter()
        .position(|arg| arg == "--entrypoint")
        .map_or(args.len(), |at| at + 2);
    let shown = args
        .iter()
        .enumerate()
        .map(|(at, arg)| match arg.split('=').next() {
            _ if at < ours || at + 2 >= args.len() => arg.clone(),
            Some(flag) if flag.starts_with("--") => format!("{flag}…"),
            _ => "…".into(),
        });
    shown.collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_log_gets_no_value_of_an_added_flag() {
        let args =
            "run --name n --entrypoint /guest --env=A=hunter2 -e B=hunter2 -eC=hunter2 image stdio";
        let args: Vec<String> = args.split(' ').map(Into::into).collect();
        assert_eq!(
            without_values(&args),
            "run --name n --entrypoint /guest --env… … … … image stdio"
        );
    }
}
