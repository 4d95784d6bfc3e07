//! Repeats the supervisor's log in this process's own, while that is switched on.

use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;

use cofferdam_diagnostic::log;
use fs_err::File;

const POLL: Duration = Duration::from_millis(5);

/// Dropping it shows the last lines.
pub(super) struct LogTail(Option<(mpsc::Sender<()>, JoinHandle<()>)>);

impl LogTail {
    pub(super) fn start(path: PathBuf) -> Option<Self> {
        if !tracing::enabled!(tracing::Level::DEBUG) {
            return None;
        }
        let mut file = open(&path, SeekFrom::End(0));
        let (wanted, dropped) = mpsc::channel();
        let thread = log::spawn(move || {
            let (mut line, mut goes_on) = (String::new(), true);
            while goes_on {
                goes_on = dropped.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout);
                show(&mut file, &mut line);
                // The file is new, or has been rotated.
                let inode = file
                    .as_ref()
                    .and_then(|file| Some(file.get_ref().metadata().ok()?.ino()));
                if path.metadata().is_ok_and(|now| Some(now.ino()) != inode) {
                    file = open(&path, SeekFrom::Start(0));
                    show(&mut file, &mut line);
                }
            }
        });
        Some(Self(Some((wanted, thread))))
    }
}

fn open(path: &Path, at: SeekFrom) -> Option<BufReader<File>> {
    let mut file = File::open(path).ok()?;
    file.seek(at).ok()?;
    Some(BufReader::new(file))
}

fn show(file: &mut Option<BufReader<File>>, line: &mut String) {
    while file
        .as_mut()
        .is_some_and(|file| file.read_line(line).is_ok())
        && line.ends_with('\n')
    {
        tracing::debug!(
            "supervisor: {}",
            line.trim_start().split_once(' ').unwrap_or_default().1
        );
        line.clear();
    }
}

impl Drop for LogTail {
    fn drop(&mut self) {
        if let Some((wanted, thread)) = self.0.take() {
            drop(wanted);
            // A panic there has been printed already.
            let _ = thread.join();
        }
    }
}
