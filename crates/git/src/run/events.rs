//! The kernel's word that a folder has changed. It is all that this crate needs from Linux alone.

#[cfg(target_os = "linux")]
pub(super) use inotify::Events;
#[cfg(not(target_os = "linux"))]
pub(super) use none::Events;

#[cfg(target_os = "linux")]
mod inotify {
    use std::mem::MaybeUninit;
    use std::os::fd::OwnedFd;
    use std::path::{Path, PathBuf};
    use std::time::Duration;

    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    use rustix::fs::inotify::{self, CreateFlags, ReadFlags, Reader, WatchFlags};
    use rustix::io::Errno;

    use crate::disk::path_of;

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

        /// Watches a folder for [`Self::named`], and returns its key if it is one. It fails if the
        /// user has no watches left.
        pub(in crate::run) fn name(&self, folder: &Path) -> Result<Option<i32>, Errno> {
            let changes = WatchFlags::MOVED_TO | WatchFlags::CREATE | WatchFlags::CLOSE_WRITE;
            match inotify::add_watch(
                &self.0,
                folder,
                changes | WatchFlags::ONLYDIR | WatchFlags::DONT_FOLLOW,
            ) {
                Err(Errno::NOSPC) => Err(Errno::NOSPC),
                key => Ok(key.ok()),
            }
        }

        /// What changes within `time`, each as its folder's key and its name. `None` if the kernel
        /// has lost count.
        pub(in crate::run) fn named(&self, time: Duration) -> Option<Vec<(i32, PathBuf)>> {
            self.poll(time);
            let mut buffer = [MaybeUninit::uninit(); 4096];
            let (mut reader, mut named) = (Reader::new(&self.0, &mut buffer), Vec::new());
            while let Ok(event) = reader.next() {
                if event.events().contains(ReadFlags::QUEUE_OVERFLOW) {
                    return None;
                }
                let name = event
                    .file_name()
                    .map(|name| path_of(name.to_bytes()).to_owned());
                named.extend(name.map(|name| (event.wd(), name)));
                if named.len() >= BATCH && reader.is_buffer_empty() {
                    break;
                }
            }
            Some(named)
        }

        fn poll(&self, time: Duration) {
            let time = Timespec::try_from(time).ok();
            // A signal only ends the wait early.
            let _ = poll(&mut [PollFd::new(&self.0, PollFlags::IN)], time.as_ref());
        }

        /// Whether anything but a lock changed within `time`. It may return early.
        pub(in crate::run) fn wait(&self, time: Duration) -> bool {
            self.poll(time);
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

        pub(in crate::run) fn name(&self, _folder: &std::path::Path) -> Result<Option<i32>, ()> {
            match *self {}
        }

        pub(in crate::run) fn named(&self, _time: Duration) -> Option<Vec<(i32, PathBuf)>> {
            match *self {}
        }

        pub(in crate::run) fn wait(&self, _time: Duration) -> bool {
            match *self {}
        }
    }
}
