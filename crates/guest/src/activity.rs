//! Tells whether the commands have just written to a disk. The kernel does not say who wrote a
//! file, but one that changes while they write nothing was changed by the host.

use std::cell::OnceCell;
use std::collections::VecDeque;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use cofferdam_wire::Activity;
use rustix::fs::{Mode, OFlags};

use crate::family;

const PERIOD: Duration = Duration::from_millis(400);
const SAMPLES: usize = 2;

/// The bytes that have gone to a disk, and those that were written to anything. The first alone
/// also rises with a mere `touch`, and the second with a spinner.
type Counts = [u64; 2];

pub(crate) struct Meter(Mutex<State>);

struct State {
    /// The uid and the gid of the commands.
    ids: Option<(u32, u32)>,
    workspace: PathBuf,
    is_counted: OnceCell<bool>,
    /// The oldest is first.
    samples: VecDeque<Counts>,
}

impl Meter {
    pub(crate) fn start(ids: Option<(u32, u32)>, workspace: PathBuf) -> Arc<Self> {
        let mut state = State {
            ids,
            workspace,
            is_counted: OnceCell::new(),
            samples: VecDeque::new(),
        };
        state.samples.push_back(state.written());
        let meter = Arc::new(Self(Mutex::new(state)));
        tokio::spawn(meter.clone().sample());
        meter
    }

    async fn sample(self: Arc<Self>) {
        loop {
            tokio::time::sleep(PERIOD).await;
            let mut state = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            let now = state.written();
            state.samples.push_back(now);
            if state.samples.len() > SAMPLES {
                state.samples.pop_front();
            }
        }
    }

    pub(crate) fn activity(&self) -> Activity {
        let state = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let now = state.written();
        if state
            .samples
            .iter()
            .any(|it| it[0] != now[0] && it[1] != now[1])
        {
            return Activity::Writing;
        }
        let is_counted = *state
            .is_counted
            .get_or_init(|| is_counted(&state.workspace));
        if is_counted {
            Activity::Quiet
        } else {
            Activity::Unknown
        }
    }
}

impl State {
    /// Each process counts for its dead children too.
    fn written(&self) -> Counts {
        // Our own answers to the host are no writes of a command's.
        let own = less(written_by("self"), written_by("thread-self"));
        let members = family::members();
        let of_members = || {
            let ids = members.iter().map(|it| it.id.as_raw_pid().to_string());
            ids.map(|id| written_by(&id))
                .fold(own, |sum, it| [sum[0] + it[0], sum[1] + it[1]])
        };
        match self.ids {
            Some(ids) => crate::privileges::reading_as(ids, of_members),
            None => of_members(),
        }
    }
}

fn written_by(process: &str) -> Counts {
    let counts = std::fs::read_to_string(format!("/proc/{process}/io")).unwrap_or_default();
    let count = |name| {
        counts
            .lines()
            .find_map(|it| it.strip_prefix(name)?.parse().ok())
    };
    ["write_bytes: ", "wchar: "].map(|name| count(name).unwrap_or(0))
}

fn less(all: Counts, own: Counts) -> Counts {
    [0, 1].map(|at| all[at].saturating_sub(own[at]))
}

/// The file that it writes has no name.
fn is_counted(folder: &Path) -> bool {
    let before = written_by("self")[0];
    let file = rustix::fs::open(folder, OFlags::TMPFILE | OFlags::WRONLY, Mode::RUSR);
    file.is_ok_and(|file| std::fs::File::from(file).write_all(b"?").is_ok())
        && written_by("self")[0] > before
}
