//! Unix sockets in folders whose paths may be too long for a socket's address.

use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use crate::files;

/// Listens on a new 0600 socket, in place of one that was left behind. It does not block.
pub fn listen(path: &Path) -> io::Result<UnixListener> {
    files::remove(path)?;
    let listener = shortened(path, |path| UnixListener::bind(path))?;
    fs_err::set_permissions(path, PermissionsExt::from_mode(0o600))?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

pub fn connect(path: &Path) -> io::Result<UnixStream> {
    shortened(path, |path| UnixStream::connect(path))
}

/// An address holds about 100 bytes, and a folder's descriptor makes any path short.
fn shortened<T>(path: &Path, act: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    match path.parent().zip(path.file_name()) {
        Some((folder, name)) if cfg!(target_os = "linux") => {
            let handle = fs_err::File::open(folder)?;
            act(&Path::new(&format!("/proc/self/fd/{}", handle.as_raw_fd())).join(name))
        }
        _ => act(path),
    }
}
