//! Learns from the kernel that a container is empty, some tens of milliseconds before the engine says so.

use std::os::fd::OwnedFd;

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::net::UnixStream;

/// The guest's process, if it can be watched. As PID 1, it ends only after all else in the container.
#[derive(Default)]
pub(super) struct Witness(Option<AsyncFd<OwnedFd>>);

impl Witness {
    pub(super) fn of(guest: &UnixStream) -> Self {
        Self(first_process(guest).and_then(|handle| AsyncFd::with_interest(handle, Interest::READABLE).ok()))
    }

    /// Never returns where that cannot be told.
    pub(super) async fn emptied(&self) {
        if let Some(handle) = &self.0
            && handle.readable().await.is_ok()
        {
            return;
        }
        std::future::pending().await
    }
}

#[cfg(target_os = "linux")]
fn first_process(guest: &UnixStream) -> Option<OwnedFd> {
    use rustix::process::{Pid, PidfdFlags, pidfd_open};

    let pid = guest.peer_cred().ok()?.pid()?;
    let handle = pidfd_open(Pid::from_raw(pid)?, PidfdFlags::empty()).ok()?;
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    // With `--pid=host`, it is one process among others.
    status.lines().any(|line| line.starts_with("NSpid:") && line.ends_with("\t1")).then_some(handle)
}

#[cfg(not(target_os = "linux"))]
fn first_process(_: &UnixStream) -> Option<OwnedFd> {
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_process_that_leads_no_container_is_no_witness() {
        assert!(Witness::of(&UnixStream::pair().unwrap().0).0.is_none());
    }
}
