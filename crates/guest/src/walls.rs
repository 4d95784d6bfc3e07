//! Checks that the engine has made the container as it was told. It only reads, and sends nothing.

mod limits;
mod mount_table;
mod mounts;
mod ways_out;

use cofferdam_wire::walls::{SetupAnswer, Unfit, Walls};

use self::mount_table::MountTable;
use self::mounts::Disk;

/// The answer must fit in one message.
const MOST_CAUSES: usize = 5;
const LONGEST_CAUSE: usize = 400;

/// `user` has the ids that commands will have.
pub(crate) fn check(walls: &Walls, user: (u32, u32)) -> SetupAnswer {
    let table = MountTable::read();
    let disk = Disk {
        table: &table,
        user,
    };
    // A lookup under another spelling can itself cost a mount, so those come first.
    let respelt = mounts::other_spellings(&walls.mounts, &disk);
    let mut causes = mounts::faults(&walls.mounts, &disk);
    causes.extend(mounts::below_read_only(&walls.mounts, &disk));
    if walls.host_boot.is_some() && walls.host_boot == cofferdam_wire::walls::boot_id() {
        causes.extend(mounts::swapped(&walls.mounts, &disk));
    }
    causes.extend(ways_out::around(walls, &disk));
    let mut notices = Vec::new();
    // Each of these shows a kernel of its own making, and is held to its limits from outside.
    if !(walls.own_kernel || is_gvisor() || table.is_sysbox()) {
        causes.extend(ways_out::through_kernel(walls, &disk));
        let counted = limits::counts_processes(walls.processes);
        let walls = Walls {
            processes: walls.processes.filter(|_| !counted),
            ..walls.clone()
        };
        for (cap, cause) in limits::unmet(&walls, &read) {
            match cap.is_default {
                true => notices.push(format!("{cause}, since no cgroup applies it")),
                false => causes.push(cause),
            }
        }
    }
    match (causes.is_empty(), respelt.is_empty()) {
        (true, true) => Ok(notices),
        (true, false) => Err(refusal(&respelt, true)),
        (false, _) => Err(refusal(&causes, false)),
    }
}

fn refusal(causes: &[String], is_spelling: bool) -> Unfit {
    let shown = causes.iter().take(MOST_CAUSES);
    let shown = shown.map(|cause| format!("{cause:.LONGEST_CAUSE$}"));
    let more = causes
        .len()
        .checked_sub(MOST_CAUSES)
        .filter(|more| *more > 0);
    let more = more.map(|more| format!("and {more} more"));
    let why = Vec::from_iter(shown.chain(more)).join("; ");
    Unfit::Wall { why, is_spelling }
}

fn read(path: &str) -> Option<String> {
    let bytes = std::fs::read(path).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// It may be an engine's default runtime. Its kernel's date never changes.
fn is_gvisor() -> bool {
    rustix::system::uname().version() == c"#1 SMP Sun Jan 10 15:06:54 PST 2016"
}
