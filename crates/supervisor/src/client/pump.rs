//! Copies one standard stream.

use std::io::IsTerminal;
use std::os::fd::AsFd;
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, Result};

use super::filter::{Filter, LastKey};
use super::paste::Paster;

/// Two streams could otherwise splice what they may print into what they may not.
static TERMINAL: Mutex<()> = Mutex::new(());

/// A terminal gets what the filter passes. A file or a pipe gets every byte.
pub(super) fn output(from: impl AsFd, to: impl AsFd, last_key: LastKey) -> Result<()> {
    let mut filter = to.as_fd().is_terminal().then(|| Filter::new(last_key));
    each_read(from, |bytes| match &mut filter {
        Some(filter) => {
            let shown = filter.output(bytes, Instant::now());
            let _turn = TERMINAL.lock().unwrap_or_else(PoisonError::into_inner);
            write_all(&to, shown.as_bytes())
        }
        None => write_all(&to, bytes),
    })
}

pub(super) fn input(
    from: impl AsFd,
    to: impl AsFd,
    last_key: LastKey,
    paster: Option<&Paster>,
) -> Result<()> {
    let mut filter = from.as_fd().is_terminal().then(|| Filter::new(last_key));
    each_read(from, |bytes| {
        if let Some(filter) = &mut filter {
            filter.note_input(bytes, Instant::now());
            if let Some(keys) = paster.and_then(|it| it.answer(bytes)) {
                return write_all(&to, keys.as_bytes());
            }
        }
        write_all(&to, bytes)
    })
}

/// Not `io::copy`: a parent may hand us non-blocking descriptors, and its `splice` would lock a
/// pipe that stdout and stderr share.
fn each_read(from: impl AsFd, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
    let mut buffer = vec![0; 64 << 10];
    loop {
        let read = || rustix::io::read(&from, buffer.as_mut_slice());
        match when_ready(&from, PollFlags::IN, read)? {
            0 => return Ok(()),
            count => take(&buffer[..count])?,
        }
    }
}

fn write_all(to: &impl AsFd, mut rest: &[u8]) -> Result<()> {
    while !rest.is_empty() {
        rest = &rest[when_ready(to, PollFlags::OUT, || rustix::io::write(to, rest))?..];
    }
    Ok(())
}

fn when_ready(
    fd: &impl AsFd,
    wanted: PollFlags,
    mut act: impl FnMut() -> Result<usize>,
) -> Result<usize> {
    loop {
        match act() {
            // If the wait fails, the next attempt says why.
            Err(Errno::AGAIN | Errno::INTR) => drop(poll(&mut [PollFd::new(fd, wanted)], None)),
            done => return done,
        }
    }
}
