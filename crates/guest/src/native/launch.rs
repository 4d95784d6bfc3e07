//! The process that stands for a container on the host. It holds the container's lock, and tidies up.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use cofferdam_wire::GUEST_PATH;
use cofferdam_wire::native::{BLUEPRINT, Blueprint, End, GIVEN, LAYER, PID_FILE};
use rustix::fs::Mode;
use rustix::io::retry_on_intr;
use rustix::process::{self, Pid, Resource, Rlimit, Signal, WaitId, WaitIdOptions, WaitOptions};
use rustix::thread::UnshareFlags;

use super::{confine, during, ids, root};
use crate::privileges::unshare;

pub(super) fn run(folder: &Path) -> io::Result<ExitCode> {
    let lock = fs_err::File::open(folder)?.into_file();
    lock.lock()?;
    // A launcher that was killed has left a number in it.
    let mut pid_file = File::create(folder.join(PID_FILE))?;
    let blueprint: Blueprint = serde_json::from_slice(&fs_err::read(folder.join(BLUEPRINT))?)?;
    process::umask(Mode::from_raw_mode(0o022));
    ids::enter(&blueprint.ids)?;
    during(
        "make a namespace of processes",
        unshare(UnshareFlags::NEWPID),
    )?;
    #[allow(unsafe_code)]
    // SAFETY: this process has one thread.
    let forked = unsafe { libc::fork() };
    if forked < 0 {
        return Err(io::Error::last_os_error());
    }
    let Some(guest) = Pid::from_raw(forked) else {
        return Err(
            become_guest(folder, &blueprint).map_or_else(|error| error, |mut guest| guest.exec())
        );
    };
    write!(pid_file, "{forked}")?;
    // Until it is reaped, its number is nobody else's.
    let unreaped = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
    retry_on_intr(|| process::waitid(WaitId::Pid(guest), unreaped))?;
    pid_file.set_len(0)?;
    let ended = retry_on_intr(|| process::waitpid(Some(guest), WaitOptions::empty()))?;
    tidy(folder, &blueprint.end)?;
    let status = ended.and_then(|(_, it)| {
        it.exit_status()
            .or(it.terminating_signal().map(|it| 128 + it))
    });
    Ok(status
        .and_then(|it| u8::try_from(it).ok())
        .unwrap_or(1)
        .into())
}

/// Runs as the first process of the new namespace.
fn become_guest(folder: &Path, blueprint: &Blueprint) -> io::Result<Command> {
    let kinds =
        UnshareFlags::NEWNS | UnshareFlags::NEWNET | UnshareFlags::NEWIPC | UnshareFlags::NEWCGROUP;
    during("make the namespaces", unshare(kinds))?;
    rustix::system::sethostname(blueprint.hostname.as_bytes())?;
    crate::network::raise_loopback()?;
    let open_files = process::getrlimit(Resource::Nofile);
    crate::process::raise_open_files();
    root::enter(folder, blueprint)?;
    process::setrlimit(Resource::Nofile, open_files)?;
    // The kernel counts them for each user namespace.
    let allowed = process::getrlimit(Resource::Nproc).maximum;
    let most = Some(allowed.map_or(blueprint.processes, |it| it.min(blueprint.processes)));
    process::setrlimit(
        Resource::Nproc,
        Rlimit {
            current: most,
            maximum: most,
        },
    )?;
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    confine::apply(blueprint)?;

    let mut guest = Command::new(GUEST_PATH);
    guest.arg(blueprint.transport.name()).env_clear();
    guest.envs([("HOSTNAME", blueprint.hostname.as_str())]);
    guest.envs(blueprint.env.iter().filter_map(|pair| pair.split_once('=')));
    Ok(guest)
}

fn tidy(folder: &Path, end: &End) -> io::Result<()> {
    match end {
        // The next start would have to.
        End::Kept => super::remove(&folder.join(root::WORK).join("work")),
        End::Removed => super::remove(folder),
        End::Without(paths) => {
            super::remove(&folder.join(GIVEN))?;
            super::remove(&folder.join(root::WORK))?;
            // A link in the layer must lead nowhere else.
            process::chroot(folder.join(LAYER))?;
            paths.iter().try_for_each(|path| super::remove(path))
        }
    }
}
