//! When sandboxes could write to which of the host's folders.
//!
//! Nothing in a sandbox can set a file's change time, so that time tells whether the change may have been a
//! sandbox's. All times are read from files, because the kernel stamps those from a coarser clock.

use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use cofferdam_store::Folders;
use serde::{Deserialize, Serialize};

/// The number is the format's version. It holds a locked file for each running sandbox, and [`LOG`].
const FOLDER: &str = "exposure-1";
/// One [`Period`] a line, for the sandboxes that have ended.
const LOG: &str = "log";
const LONGEST_TICK_MS: u32 = 2000;

#[derive(Debug)]
pub struct Exposure(Vec<Period>);

#[derive(Debug, Serialize, Deserialize)]
struct Period {
    start: i64,
    end: i64,
    folders: Vec<PathBuf>,
}

/// A period that has begun. If it is dropped, the next reader ends it.
pub struct WritePeriod(fs_err::File);

impl WritePeriod {
    pub fn begin(folders: &Folders, writable: Vec<PathBuf>) -> io::Result<Self> {
        let folder = folders.state.join(FOLDER);
        fs_err::create_dir_all(&folder)?;
        let turn = lock(&folder)?;
        let mut file = fs_err::File::create(folder.join(format!("{:032x}", fastrand::u128(..))))?;
        file.file().lock()?;
        let folders = writable;
        file.write_all(&serde_json::to_vec(&Period { start: stamp(&file)?, end: i64::MAX, folders })?)?;
        drop(turn);
        Ok(Self(file))
    }

    /// Nothing may be running in the sandbox.
    pub fn end(self) -> io::Result<()> {
        let _turn = lock(self.0.path().parent().unwrap_or(self.0.path()))?;
        close(&self.0)
    }
}

impl Exposure {
    pub fn load(folders: &Folders) -> io::Result<Self> {
        let folder = folders.state.join(FOLDER);
        if !folder.exists() {
            return Ok(Self(Vec::new()));
        }
        let (_turn, mut text) = (lock(&folder)?, Vec::new());
        for entry in fs_err::read_dir(&folder)? {
            let path = entry?.path();
            let file = fs_err::File::open(&path)?;
            match file.file().try_lock() {
                _ if path.ends_with(LOG) => {}
                Ok(()) => close(&file)?,
                Err(_) => text.extend(fs_err::read(path)?.into_iter().chain(*b"\n")),
            }
        }
        if folder.join(LOG).exists() {
            text.extend(fs_err::read(folder.join(LOG))?);
        }
        // A line that was cut short belongs to a file that was kept, and is written again.
        Ok(Self(
            text.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect(),
        ))
    }

    /// `time` is in nanoseconds since the epoch. A container takes many clock ticks to start.
    pub fn covers(&self, path: &Path, time: i64) -> bool {
        let holds = |period: &Period| period.folders.iter().any(|folder| path.starts_with(folder));
        self.0.iter().any(|period| period.start < time && time < period.end && holds(period))
    }
}

fn lock(folder: &Path) -> io::Result<fs_err::File> {
    let folder = fs_err::File::open(folder)?;
    folder.file().lock().map(|()| folder)
}

fn stamp(file: &fs_err::File) -> io::Result<i64> {
    file.metadata().map(|found| found.ctime() * 1_000_000_000 + found.ctime_nsec())
}

/// Waits for the clock to move on, since the sandbox's last write may have been in this very tick.
fn next_tick(file: &fs_err::File) -> io::Result<i64> {
    let now = || file.set_permissions(file.metadata()?.permissions()).and_then(|()| stamp(file));
    let first = now()?;
    for _ in 0..LONGEST_TICK_MS {
        match now()? {
            later if later > first => return Ok(later),
            _ => std::thread::sleep(Duration::from_millis(1)),
        }
    }
    Ok(first + 1)
}

/// Moves a period to the log, with this moment as its end.
fn close(file: &fs_err::File) -> io::Result<()> {
    // One that cannot be read was never finished, so its sandbox never started.
    if let Ok(period) = serde_json::from_slice::<Period>(&fs_err::read(file.path())?) {
        let line = serde_json::to_string(&Period { end: next_tick(file)?, ..period })?;
        let mut log =
            fs_err::OpenOptions::new().append(true).create(true).open(file.path().with_file_name(LOG))?;
        log.write_all(format!("\n{line}").as_bytes())?;
    }
    fs_err::remove_file(file.path())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_period_ends_after_a_write_that_came_just_before() {
        let folder = tempfile::tempdir().unwrap();
        let create = |name| fs_err::File::create(folder.path().join(name)).unwrap();
        let period = create("period");
        for _ in 0..20 {
            let written = create("written");
            assert!(next_tick(&period).unwrap() > stamp(&written).unwrap());
        }
    }
}
