//! Reads the small text files that users write.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};

use crate::StoreError;

const LIMIT: u64 = 1 << 20;
/// It may be a pipe, as from a shell's `<(…)`.
const PATIENCE: Duration = Duration::from_secs(30);

/// The text without its byte order mark, and with LF at each line's end.
pub fn read(path: &Path) -> Result<String, StoreError> {
    read_up_to(path, LIMIT)
}

/// As [`read`], for a file in which a program keeps its state too.
pub fn read_up_to(path: &Path, limit: u64) -> Result<String, StoreError> {
    let text = bytes_within(path, PATIENCE, limit).and_then(|bytes| io::read_to_string(&bytes[..]));
    let text = text.map_err(|error| StoreError::BadFile {
        path: path.to_owned(),
        source: error.into(),
    })?;
    Ok(without_bom(&text).replace("\r\n", "\n").replace('\r', "\n"))
}

/// As it is, within the same limits.
pub fn bytes(path: &Path) -> io::Result<Vec<u8>> {
    bytes_within(path, PATIENCE, LIMIT)
}

fn bytes_within(path: &Path, patience: Duration, limit: u64) -> io::Result<Vec<u8>> {
    let flags = OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    let (mut limited, mut bytes, began) = ((&file).take(limit + 1), Vec::new(), Instant::now());
    loop {
        let Some(left) = patience.checked_sub(began.elapsed()) else {
            let seconds = patience.as_secs();
            return Err(io::Error::other(format!(
                "it is a pipe, and has not ended in {seconds} s"
            )));
        };
        // A pipe that has never had a writer would read as empty.
        let mut watched = [PollFd::new(&file, PollFlags::IN)];
        if matches!(
            poll(&mut watched, Timespec::try_from(left).ok().as_ref()),
            Ok(0) | Err(rustix::io::Errno::INTR)
        ) {
            continue;
        }
        match limited.read_to_end(&mut bytes) {
            Ok(_) if limited.limit() == 0 => {
                return Err(io::Error::other(format!(
                    "it is over the limit of {} MiB",
                    limit >> 20
                )));
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            ended => return ended.map(|_| bytes),
        }
    }
}

pub fn without_bom(text: &str) -> &str {
    text.trim_start_matches('\u{feff}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pipe_is_read_if_it_ends_and_an_endless_file_never() {
        let folder = tempfile::tempdir().unwrap();
        let pipe = folder.path().join("pipe");
        assert!(
            std::process::Command::new("mkfifo")
                .arg(&pipe)
                .status()
                .unwrap()
                .success()
        );
        let late = bytes_within(&pipe, Duration::from_millis(20), LIMIT).unwrap_err();
        assert!(late.to_string().contains("has not ended"));
        std::thread::scope(|scope| {
            scope.spawn(|| std::fs::write(&pipe, "\u{feff}a\r\n").unwrap());
            assert_eq!(read(&pipe).unwrap(), "a\n");
        });
        let endless = bytes("/dev/zero".as_ref()).unwrap_err();
        assert!(endless.to_string().contains("1 MiB"));
    }
}
