//! Unix sockets in folders whose paths may be too long for a socket's address.

use std::ffi::OsStr;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use crate::files;

/// What an address holds on macOS, without its terminator. Linux has four bytes more.
const MAX_ADDRESS: usize = 103;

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

fn shortened<T>(path: &Path, act: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let split = path.parent().zip(path.file_name());
    match split.filter(|_| path.as_os_str().len() > MAX_ADDRESS) {
        Some((folder, name)) if cfg!(target_os = "linux") => {
            let handle = fs_err::File::open(folder)?;
            act(&Path::new(&format!("/proc/self/fd/{}", handle.as_raw_fd())).join(name))
        }
        Some((folder, name)) => through_link(folder, name, &std::env::temp_dir(), act),
        None => act(path),
    }
}

/// macOS has no path through a descriptor. The link is needed only for the one call.
fn through_link<T>(
    folder: &Path,
    name: &OsStr,
    temporary: &Path,
    act: impl FnOnce(&Path) -> io::Result<T>,
) -> io::Result<T> {
    let fits = temporary.join(".tmp123456/to").join(name).as_os_str().len() <= MAX_ADDRESS;
    let private = tempfile::Builder::new()
        .permissions(PermissionsExt::from_mode(0o700))
        .tempdir_in(if fits { temporary } else { Path::new("/tmp") })?;
    let link = private.path().join("to");
    std::os::unix::fs::symlink(std::path::absolute(folder)?, &link)?;
    act(&link.join(name))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileTypeExt;

    use super::*;

    #[test]
    fn a_socket_is_reached_in_a_long_path_in_both_ways() {
        let (top, short) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let (folder, name) = (top.path().join("n".repeat(200)), OsStr::new("control.sock"));
        let path = folder.join(name);
        fs_err::create_dir(&folder).unwrap();
        assert!(UnixListener::bind(&path).is_err());

        for temporary in [short.path(), &folder] {
            let bind = |path: &Path| UnixListener::bind(path);
            let listener = through_link(&folder, name, temporary, bind).unwrap();
            assert!(path.metadata().unwrap().file_type().is_socket());
            connect(&path).unwrap();
            drop(listener);

            let _listener = listen(&path).unwrap();
            through_link(&folder, name, temporary, |path| UnixStream::connect(path)).unwrap();
            files::remove(&path).unwrap();
            assert_eq!(files::children(temporary).count(), 0);
        }
    }
}
