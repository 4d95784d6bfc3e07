//! Makes a container with no engine, and does the work on its files that needs its ids.
//!
//! Each verb runs on the host, in a new process with one thread.

mod attach;
mod confine;
mod ids;
mod launch;
mod root;
mod system;
mod volume;

use std::io;
use std::os::fd::AsFd;
use std::path::Path;
use std::process::ExitCode;

use cofferdam_layer::Owners;
use cofferdam_wire::native::{COVER, EXTRACT, Ids, PACK, REMOVE, START, UNPACK};
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use rustix::thread::{ThreadNameSpaceType, move_into_thread_name_spaces};

pub(crate) fn run(words: &[&str]) -> io::Result<ExitCode> {
    match *words {
        [START, folder] => return launch::run(folder.as_ref()),
        [COVER, guest, ref orders @ ..] => cover(guest, orders)?,
        [ids::MAP, ref words @ ..] => ids::write_maps(words)?,
        [EXTRACT, folder] => {
            // The base may have another copy there.
            remove(folder.as_ref())?;
            fs_err::create_dir_all(folder)?;
            cofferdam_layer::unpack(io::stdin().lock(), folder.as_ref(), Owners::Dropped)?;
        }
        [verb, ids, folder] => work(verb, &serde_json::from_str(ids)?, folder.as_ref())?,
        _ => return Err(io::Error::other("this is not for people to run")),
    }
    Ok(ExitCode::SUCCESS)
}

fn work(verb: &str, ids: &Ids, folder: &Path) -> io::Result<()> {
    crate::process::raise_open_files();
    ids::enter(ids)?;
    if verb == REMOVE {
        return remove(folder);
    }
    // Whatever an archive or a layer holds, nothing else is in reach.
    rustix::process::chroot(folder)?;
    std::env::set_current_dir("/")?;
    ids::become_root(ids)?;
    match verb {
        UNPACK => cofferdam_layer::unpack(io::stdin().lock(), "/".as_ref(), owners(ids)),
        PACK => cofferdam_layer::pack("/".as_ref(), io::BufWriter::new(io::stdout().lock())),
        _ => Err(io::ErrorKind::InvalidInput.into()),
    }
}

fn owners(ids: &Ids) -> Owners {
    match ids {
        Ids::All | Ids::Subordinate { .. } => Owners::Kept,
        Ids::Own | Ids::OwnAsRoot => Owners::Dropped,
    }
}

/// It follows no link at the path's end, or below.
fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => fs_err::remove_dir_all(path),
        Ok(_) => fs_err::remove_file(path),
        Err(_) => Ok(()),
    }
}

fn cover(guest: &str, orders: &[&str]) -> io::Result<()> {
    let guest = guest.parse().ok().and_then(Pid::from_raw);
    let guest = pidfd_open(
        guest.ok_or(io::ErrorKind::InvalidInput)?,
        PidfdFlags::empty(),
    )?;
    let both = ThreadNameSpaceType::USER | ThreadNameSpaceType::MOUNT;
    move_into_thread_name_spaces(guest.as_fd(), both)?;
    crate::cover::apply(orders)
}

/// Names the step that failed, which a system call's error does not.
fn during<T, E: Into<io::Error>>(
    what: impl std::fmt::Display,
    result: Result<T, E>,
) -> io::Result<T> {
    result.map_err(|error| {
        let error = error.into();
        io::Error::new(error.kind(), format!("cannot {what}: {error}"))
    })
}
