//! The kernel's word that a folder has changed. It is all that this crate needs from Linux alone.

#[cfg(target_os = "linux")]
pub(super) use inotify::Events;
#[cfg(not(target_os = "linux"))]
pub(super) use none::Events;

#[cfg(target_os = "linux")]
mod inotify {
    use std::mem::MaybeUninit;
    use std::os::fd::OwnedFd;
    use std::path::PathBuf;
    use std::time::Duration;

    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    use rustix::fs::inotify::{self, CreateFlags, Reader, WatchFlags};
    use rustix::io::Errno;

    /// A flood of events must not keep the sync from running.
    const BATCH: usize = 4096;

    pub(in crate::run) struct Events(OwnedFd);

    impl Events {
        /// `None` if the user has no inotify instance left.
        pub(in crate::run) fn new() -> Option<Self> {
            inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)
                .ok()
                .map(Self)
        }

        /// False if the user has no watches left.
        pub(in crate::run) fn watch(&self, folders: &[PathBuf]) -> bool {
            let changes = WatchFlags::MOVED_TO
                | WatchFlags::CREATE
                | WatchFlags::DELETE
                | WatchFlags::CLOSE_WRITE;
            let flags = changes | WatchFlags::ONLYDIR | WatchFlags::DONT_FOLLOW;
            folders
                .iter()
                .all(|folder| inotify::add_watch(&self.0, folder, flags) != Err(Errno::NOSPC))
        }

        /// Whether anything but a lock changed within `time`. It may return early.
        pub(in crate::run) fn wait(&self, time: Duration) -> bool {
            // A signal only ends the wait early.
            let _ = poll(
                &mut [PollFd::new(&self.0, PollFlags::IN)],
                Timespec::try_from(time).ok().as_ref(),
            );
            let mut buffer = [MaybeUninit::uninit(); 4096];
            let (mut reader, mut changed) = (Reader::new(&self.0, &mut buffer), false);
            for _ in 0..BATCH {
                let Ok(event) = reader.next() else { break };
                let name = event.file_name().map_or(&[][..], |name| name.to_bytes());
                changed |= !(name.ends_with(b".lock")
                    || name.starts_with(b"index.cofferdam-")
                    || name.ends_with(b"MSG"));
            }
            changed
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod none {
    use std::path::PathBuf;
    use std::time::Duration;

    pub(in crate::run) enum Events {}

    impl Events {
        pub(in crate::run) fn new() -> Option<Self> {
            None
        }

        pub(in crate::run) fn watch(&self, _folders: &[PathBuf]) -> bool {
            match *self {}
        }

        pub(in crate::run) fn wait(&self, _time: Duration) -> bool {
            match *self {}
        }
    }
}
