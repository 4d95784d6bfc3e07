//! Locks between processes, which end with their holder.

use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use crate::files::optional;

/// A holder may be packing a large repository, or running a project's set-up.
const PATIENCE: Duration = Duration::from_secs(1800);
/// A wait of this length looks like a hang.
const LONG: Duration = Duration::from_secs(3);

static TELL: OnceLock<fn(&str)> = OnceLock::new();

/// Has each long wait of this process say what it is for.
pub fn tell_long_waits(tell: fn(&str)) {
    TELL.get_or_init(|| tell);
}

/// Held until it is dropped, or the process dies.
#[derive(Debug)]
pub struct Lock(#[expect(dead_code, reason = "closing it is what unlocks")] File);

impl Lock {
    /// Waits for the lock on a folder, or on a file, which is made if need be.
    pub fn wait(path: &Path) -> io::Result<Self> {
        Self::wait_for(path, Self::try_take, None)
    }

    /// Tries `take` until it gives the lock. Past the deadline, the error is `TimedOut`.
    pub fn wait_for(
        path: &Path,
        take: fn(&Path) -> io::Result<Option<Self>>,
        deadline: Option<Instant>,
    ) -> io::Result<Self> {
        let (began, mut has_told) = (Instant::now(), false);
        let patience = deadline.map_or(PATIENCE, |it| it.saturating_duration_since(began));
        loop {
            if let Some(lock) = take(path)? {
                return Ok(lock);
            }
            let waited = began.elapsed();
            if waited >= LONG && !std::mem::replace(&mut has_told, true) {
                let text = format!(
                    "waiting for another cofferdam, which holds {}",
                    path.display()
                );
                tracing::debug!("{text}");
                TELL.get().inspect(|tell| tell(&text));
            }
            if waited >= patience {
                let (path, seconds) = (path.display(), patience.as_secs());
                let why = format!("another cofferdam has held the lock on {path} for {seconds} s");
                return Err(io::Error::new(io::ErrorKind::TimedOut, why));
            }
            std::thread::sleep(
                (waited / 8).clamp(Duration::from_micros(200), Duration::from_millis(20)),
            );
        }
    }

    /// `None` if someone else holds it.
    pub fn try_take(path: &Path) -> io::Result<Option<Self>> {
        let file = open(path)?;
        Ok(granted(file.try_lock())?.then_some(Self(file)))
    }

    /// A lock that others can share, and that keeps [`Self::try_take`] out. `None` while that is
    /// held.
    pub fn try_share(path: &Path) -> io::Result<Option<Self>> {
        let file = open(path)?;
        Ok(granted(file.try_lock_shared())?.then_some(Self(file)))
    }

    /// As [`Self::try_take`], for a folder that its holder may remove. It is made if need be.
    pub fn try_take_folder(path: &Path) -> io::Result<Option<Self>> {
        fs_err::create_dir_all(path)?;
        let Some(folder) = optional(fs_err::File::open(path))?.map(fs_err::File::into_file) else {
            return Ok(None);
        };
        let inode = folder.metadata()?.ino();
        let taken =
            granted(folder.try_lock())? && path.metadata().is_ok_and(|now| now.ino() == inode);
        Ok(taken.then_some(Self(folder)))
    }

    pub fn is_held(path: &Path) -> bool {
        File::open(path)
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }
}

fn open(path: &Path) -> io::Result<File> {
    let is_file = !path.is_dir();
    Ok(fs_err::OpenOptions::new()
        .read(true)
        .append(is_file)
        .create(is_file)
        .open(path)?
        .into_file())
}

fn granted(attempt: Result<(), TryLockError>) -> io::Result<bool> {
    match attempt {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_ends_and_names_the_lock() {
        let folder = tempfile::tempdir().unwrap();
        let wait = || Lock::wait_for(folder.path(), Lock::try_take, Some(Instant::now()));
        let _held = wait().unwrap();
        let late = wait().unwrap_err().to_string();
        assert!(late.contains(folder.path().to_str().unwrap()), "{late}");
    }
}
