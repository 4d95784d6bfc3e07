//! The processes that descend from the guest, and a way to stop them all for a while.

use std::cell::RefCell;
use std::collections::HashMap;

use rustix::process::{self, Pid, Signal};

/// A process that is stopped cannot make another, so each round finds fewer.
const MAX_ROUNDS: usize = 64;

pub(crate) struct Member {
    pub(crate) id: Pid,
    pub(crate) parent: Pid,
    is_stopped: bool,
}

/// Each comes after its parent. A container may see other processes too, and those are left out.
pub(crate) fn members() -> Vec<Member> {
    let mut children: HashMap<Pid, Vec<Member>> = HashMap::new();
    for entry in std::fs::read_dir("/proc").into_iter().flatten().flatten() {
        let id = entry
            .file_name()
            .to_str()
            .and_then(|name| name.parse().ok());
        if let Some(member) = id.and_then(Pid::from_raw).and_then(read) {
            children.entry(member.parent).or_default().push(member);
        }
    }
    let mut members = children.remove(&process::getpid()).unwrap_or_default();
    let mut next = 0;
    while let Some(member) = members.get(next) {
        members.extend(children.remove(&member.id).unwrap_or_default());
        next += 1;
    }
    members
}

fn read(id: Pid) -> Option<Member> {
    let stat = std::fs::read(format!("/proc/{}/stat", id.as_raw_pid())).ok()?;
    // The program's name, in brackets, may hold anything. The state and the parent follow it.
    let fields = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
    let mut fields = fields.split_whitespace();
    Some(Member {
        id,
        is_stopped: fields.next()? == "T",
        parent: Pid::from_raw(fields.next()?.parse().ok()?)?,
    })
}

thread_local! {
    static SPARED: RefCell<Vec<u32>> = const { RefCell::new(Vec::new()) };
}

/// While it lasts, no [`Hold`] stops this child of the guest's.
pub(crate) struct Spared(u32);

impl Spared {
    pub(crate) fn new(id: u32) -> Self {
        SPARED.with_borrow_mut(|all| all.push(id));
        Self(id)
    }
}

impl Drop for Spared {
    fn drop(&mut self) {
        SPARED.with_borrow_mut(|all| all.retain(|id| *id != self.0));
    }
}

/// The processes go on when it is dropped. Parents stop first and go on last, so that no shell
/// takes its command for suspended.
pub(crate) struct Hold(Vec<Pid>);

impl Hold {
    pub(crate) fn all() -> Self {
        let mut held = Vec::new();
        for _ in 0..MAX_ROUNDS {
            let mut running = members();
            running.retain(|member| !member.is_stopped && !held.contains(&member.id));
            SPARED.with_borrow(|all| {
                running.retain(|it| !all.contains(&it.id.as_raw_pid().unsigned_abs()));
            });
            if running.is_empty() {
                break;
            }
            for Member { id, .. } in running {
                // It fails only for one that has ended.
                let _ = process::kill_process(id, Signal::STOP);
                held.push(id);
            }
        }
        Self(held)
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        for &id in self.0.iter().rev() {
            // It fails only for one that was killed meanwhile.
            let _ = process::kill_process(id, Signal::CONT);
        }
    }
}
