//! Learns from the kernel that a container is empty, some tens of milliseconds before the engine
//! says so.

use std::os::fd::OwnedFd;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tokio::net::UnixStream;

/// After this, the engine's word is awaited.
const PATIENCE: Timespec = Timespec {
    tv_sec: 5,
    tv_nsec: 0,
};

/// The guest's process, if it can be watched. As PID 1, it ends only after all else in the
/// container.
#[derive(Default)]
pub struct FirstProcess(Option<OwnedFd>);

impl FirstProcess {
    pub(crate) fn of(guest: &UnixStream) -> Self {
        Self(handle_of(guest))
    }

    /// Never returns where that cannot be told.
    pub async fn emptied(self) {
        let has_ended =
            |handle| poll(&mut [PollFd::new(&handle, PollFlags::IN)], Some(&PATIENCE)) == Ok(1);
        if !tokio::task::spawn_blocking(move || self.0.is_some_and(has_ended))
            .await
            .unwrap_or(false)
        {
            std::future::pending().await
        }
    }
}

#[cfg(target_os = "linux")]
fn handle_of(guest: &UnixStream) -> Option<OwnedFd> {
    use rustix::process::{Pid, PidfdFlags, pidfd_open};

    let pid = guest.peer_cred().ok()?.pid()?;
    let handle = pidfd_open(Pid::from_raw(pid)?, PidfdFlags::empty()).ok()?;
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    // With `--pid=host`, it is one process among others.
    status
        .lines()
        .any(|line| line.starts_with("NSpid:") && line.ends_with("\t1"))
        .then_some(handle)
}

#[cfg(not(target_os = "linux"))]
fn handle_of(_: &UnixStream) -> Option<OwnedFd> {
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_process_that_leads_no_container_is_not_watched() {
        assert!(FirstProcess::of(&UnixStream::pair().unwrap().0).0.is_none());
    }
}
