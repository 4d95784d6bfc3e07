//! The sandbox's end of a copied workspace. A process of its own does the work, as the user, since
//! commands can put a link anywhere on its way.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{lchown, symlink};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Command;

use cofferdam_wire::message::{self, Author};
use cofferdam_wire::{COPY_FOLDER, CopySetup, Stream};
use rustix::process::{DumpableBehavior, set_dumpable_behavior};

use crate::family;
use crate::privileges::{self, User};

pub(crate) const ROLE: &str = "copy";
const BUFFER: usize = 64 << 10;

/// No command has run yet.
pub(crate) fn make_places(setup: &CopySetup, (uid, gid): (u32, u32)) -> io::Result<()> {
    for folder in &setup.folders {
        fs_err::create_dir_all(folder)?;
        if rustix::process::geteuid().is_root() {
            lchown(folder, Some(uid), Some(gid))?;
        }
    }
    for (path, to) in &setup.links {
        // An earlier command may have put a link on the way, where root must not follow.
        let is_ours = |top: &std::path::PathBuf| path.starts_with(top);
        let link = || {
            fs_err::create_dir_all(path.with_file_name(""))?;
            // The image may have its own. Whatever stays makes the next line fail.
            let _ = std::fs::remove_file(path).or_else(|_| std::fs::remove_dir(path));
            symlink(to, path)
        };
        let linked = match setup.folders.iter().any(is_ours) {
            _ if path.read_link().is_ok_and(|it| it == *to) || path == to => Ok(()),
            true => privileges::reading_as((uid, gid), link),
            false => link(),
        };
        linked.map_err(|why| io::Error::other(format!("cannot make {}: {why}", path.display())))?;
    }
    Ok(())
}

pub(crate) async fn connect(mut stream: Stream, user: Option<&User>) -> io::Result<()> {
    let (ours, theirs) = UnixStream::pair()?;
    let child = Command::new("/proc/self/exe")
        .arg(ROLE)
        .env_clear()
        .stdin(OwnedFd::from(theirs))
        .stdout(std::process::Stdio::null())
        .spawn()?;
    // It must work while the commands are held.
    let _spared = family::Spared::new(child.id());
    ours.set_nonblocking(true)?;
    let mut ours = tokio::net::UnixStream::from_std(ours)?;
    message::send(&mut ours, &user).await?;
    tokio::io::copy_bidirectional_with_sizes(&mut ours, &mut stream, BUFFER, BUFFER)
        .await
        .map(drop)
}

pub(crate) fn run() -> io::Result<()> {
    let guest = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    if let Some(user) = message::receive_blocking::<Option<User>>(&guest, Author::Host)? {
        privileges::drop_to(&user)?;
    }
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    // The host has hung up, or will say that we have.
    let _ = cofferdam_replica::serve(&guest, &guest, &Path::new(COPY_FOLDER).join("mark"));
    Ok(())
}
