//! Has another program work inside a layer.

use std::io::{self, PipeReader, PipeWriter};
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use cofferdam_store::child::{Child, ChildError};
use cofferdam_store::files;

use crate::{Depot, DepotError, Result};

/// Where the caller sets no deadline.
const PATIENCE: Duration = Duration::from_secs(3600);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Work {
    /// Fills the folder, which is there and empty, from the tar on stdin.
    Unpack,
    /// Writes the folder as a tar to stdout.
    Pack,
    /// Deletes the folder and all in it.
    Remove,
}

/// Gives the command for some work on a folder. If that fails, its stderr says why.
pub type Worker = Arc<dyn Fn(Work, &Path) -> Command + Send + Sync>;

impl Depot {
    /// If `feed` fails, the worker may too, so the caller gets both outcomes.
    pub(crate) fn unpack<T>(
        &self,
        tree: &Path,
        deadline: Option<Instant>,
        feed: impl FnOnce(PipeWriter) -> T,
    ) -> io::Result<(T, Result<()>)> {
        let (mut child, (reader, writer)) = (self.child(Work::Unpack, tree, deadline), pipe()?);
        child.command.stdin(reader);
        Ok(beside(child, "unpack", || feed(writer)))
    }

    pub(crate) fn pack<T>(
        &self,
        tree: &Path,
        deadline: Option<Instant>,
        take: impl FnOnce(PipeReader) -> io::Result<T>,
    ) -> Result<T> {
        let (mut child, (reader, writer)) = (self.child(Work::Pack, tree, deadline), pipe()?);
        child.command.stdout(writer);
        let (taken, packed) = beside(child, "pack", || take(reader));
        let taken = taken?;
        packed.map(|()| taken)
    }

    /// Removes whatever is there. Only a folder with content needs the worker.
    pub(crate) fn discard(&self, path: &Path) -> Result<()> {
        match files::optional(fs_err::symlink_metadata(path))? {
            None => Ok(()),
            Some(found) if !found.is_dir() => Ok(fs_err::remove_file(path)?),
            Some(_) if std::fs::remove_dir(path).is_ok() => Ok(()),
            Some(_) => run(self.child(Work::Remove, path, None), "remove"),
        }
    }

    fn child(&self, work: Work, folder: &Path, deadline: Option<Instant>) -> Child {
        let time = deadline.map_or(PATIENCE, |end| {
            end.saturating_duration_since(Instant::now())
        });
        Child::new((self.worker)(work, folder), time).limit(1 << 20)
    }
}

fn pipe() -> io::Result<(PipeReader, PipeWriter)> {
    let (reader, writer) = io::pipe()?;
    // A larger one means fewer switches between the two sides. The user's quota may be used up.
    #[cfg(target_os = "linux")]
    let _ = rustix::pipe::fcntl_setpipe_size(&writer, 1 << 20);
    Ok((reader, writer))
}

/// The child's end of the pipe closes with it, which ends `ours`.
fn beside<T>(child: Child, verb: &'static str, ours: impl FnOnce() -> T) -> (T, Result<()>) {
    std::thread::scope(|scope| {
        let theirs = scope.spawn(|| run(child, verb));
        (
            ours(),
            theirs
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        )
    })
}

fn run(child: Child, verb: &'static str) -> Result<()> {
    let why = match child.run() {
        Ok(output) if output.status.success() => return Ok(()),
        Ok(output) => match String::from_utf8_lossy(&output.stderr).trim() {
            "" => output.status.to_string(),
            said => said.chars().take(2000).collect(),
        },
        Err(ChildError::Late(_)) => return Err(DepotError::Late(format!("cannot {verb} a layer"))),
        Err(error) => error.to_string(),
    };
    Err(DepotError::Worker { verb, why })
}
