//! Copies one standard stream.

use std::os::fd::AsFd;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, Result};

/// Copies until either end closes.
///
/// Not `io::copy`: a parent may hand us non-blocking descriptors, and its `splice` would lock a
/// pipe that stdout and stderr share.
pub(super) fn copy(from: impl AsFd, to: impl AsFd) -> Result<()> {
    let mut buffer = vec![0; 64 << 10];
    loop {
        let count = when_ready(&from, PollFlags::IN, || {
            rustix::io::read(&from, buffer.as_mut_slice())
        })?;
        if count == 0 {
            return Ok(());
        }
        let mut rest = &buffer[..count];
        while !rest.is_empty() {
            rest = &rest[when_ready(&to, PollFlags::OUT, || rustix::io::write(&to, rest))?..];
        }
    }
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
