//! The one record of what happened in a sandbox's latest run: a file with an event on each line.

use std::collections::HashSet;
use std::io::Write;
use std::mem;
use std::path::PathBuf;
use std::time::SystemTime;

use cofferdam_store::{StoreError, files, versioned};
use serde::{Deserialize, Serialize};

use super::folder::SandboxFolder;
use super::status::{
    Attention, Concern, OWN_FAILURE, Port, ServiceState, ServiceStatus, Signature, State, Status,
};

/// Past this many events, only the latest of each kind stays, the signatures, and the untold notices.
const MAX_LINES: usize = 1000;
/// So many of the earlier runs' signatures stay in the record.
pub(crate) const MAX_SIGNATURES: usize = 5000;
/// What format 1 stored in place of events.
const STATUS_FILE: &str = "status.json";

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub(crate) enum Event {
    Started(Start),
    State {
        state: State,
    },
    /// A command of `run` has ended. It has no status if it was cut off.
    Exited {
        status: Option<u8>,
    },
    Notice {
        text: String,
    },
    /// A user has been shown the notices so far.
    Told,
    /// All that wants attention from now on.
    Attention {
        all: Vec<Attention>,
    },
    Published {
        ports: Vec<Port>,
    },
    Services {
        all: Vec<ServiceStatus>,
    },
    /// See [`Signature`].
    Signed {
        kind: String,
        object: String,
        title: String,
    },
    /// By `stop`, or a signal.
    Stopped,
    /// What the last sync found.
    Synced {
        summary: String,
    },
    Failed {
        code: String,
        message: String,
    },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Start {
    pub(crate) pid: Option<u32>,
    pub(crate) worktree: PathBuf,
    /// The host's git dir for the worktree, as found before the sandbox could change anything.
    pub(crate) git_dir: Option<PathBuf>,
    pub(crate) engine: String,
    pub(crate) image: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Line {
    /// Seconds since 1970.
    time: u64,
    #[serde(flatten)]
    event: Event,
}

impl From<Event> for Line {
    fn from(event: Event) -> Self {
        Self {
            time: SystemTime::UNIX_EPOCH
                .elapsed()
                .unwrap_or_default()
                .as_secs(),
            event,
        }
    }
}

impl Line {
    fn is_signature(&self) -> bool {
        matches!(self.event, Event::Signed { .. })
    }
}

pub(crate) struct History {
    folder: SandboxFolder,
    lines: Vec<Line>,
}

impl History {
    /// A line that a crash cut short is passed over.
    pub(crate) fn read(folder: &SandboxFolder) -> Result<Self, StoreError> {
        let path = folder.events();
        let Some(bytes) = files::optional(fs_err::read(&path))? else {
            return Self::migrate(folder);
        };
        let mut lines = Vec::new();
        for line in bytes.split(|&byte| byte == b'\n') {
            match versioned::decode(&path, line) {
                Err(StoreError::Damaged { .. }) => {}
                line => lines.push(line?),
            }
        }
        Ok(Self {
            folder: folder.clone(),
            lines,
        })
    }

    fn migrate(folder: &SandboxFolder) -> Result<Self, StoreError> {
        #[derive(Deserialize)]
        struct Stored {
            status: Status,
            git_dir: Option<PathBuf>,
        }
        let mut lines = Vec::new();
        if let Some(Stored { status, git_dir }) = versioned::load(&folder.path().join(STATUS_FILE))?
        {
            let Status {
                state,
                exit_status,
                pid,
                worktree,
                engine,
                image,
                started,
                ..
            } = status;
            let start = Event::Started(Start {
                pid,
                worktree,
                git_dir,
                engine,
                image,
            });
            let events = [
                start,
                Event::Exited {
                    status: exit_status,
                },
                Event::State { state },
            ];
            lines.extend(events.map(|event| Line {
                time: started,
                event,
            }));
        }
        Ok(Self {
            folder: folder.clone(),
            lines,
        })
    }

    /// Replaces the last run's events, but for its signatures. Only for the holder of the claim, as are the other changes.
    pub(crate) fn begin(folder: &SandboxFolder, start: Start) -> Result<Self, StoreError> {
        let mut lines = Self::read(folder).map(|it| it.lines).unwrap_or_default();
        lines.retain(Line::is_signature);
        lines.splice(
            ..lines.len().saturating_sub(MAX_SIGNATURES),
            [Event::Started(start).into()],
        );
        let history = Self {
            folder: folder.clone(),
            lines,
        };
        history.rewrite()?;
        files::remove(&folder.path().join(STATUS_FILE))?;
        Ok(history)
    }

    pub(crate) fn add(&mut self, line: Line) -> Result<(), StoreError> {
        let bytes = encode(&line)?;
        if self.lines.iter().filter(|it| !it.is_signature()).count() < MAX_LINES {
            self.lines.push(line);
            let mut file = fs_err::OpenOptions::new()
                .append(true)
                .open(self.folder.events())?;
            return Ok(file.write_all(&bytes)?);
        }
        self.lines.push(line);
        let (mut kinds, mut is_told) = (HashSet::new(), false);
        let is_kept = |line: &Line| {
            is_told |= matches!(line.event, Event::Told);
            match line.event {
                Event::Notice { .. } => !is_told,
                Event::Signed { .. } => true,
                _ => kinds.insert(mem::discriminant(&line.event)),
            }
        };
        self.lines = self.lines.drain(..).rev().filter(is_kept).collect();
        self.lines.reverse();
        self.rewrite()
    }

    fn rewrite(&self) -> Result<(), StoreError> {
        let lines = self
            .lines
            .iter()
            .map(encode)
            .collect::<Result<Vec<_>, _>>()?;
        Ok(files::replace_cache(
            &self.folder.events(),
            &lines.concat(),
        )?)
    }

    pub(crate) fn start(&self) -> Option<(u64, &Start)> {
        match self.lines.first()? {
            Line {
                time,
                event: Event::Started(start),
            } => Some((*time, start)),
            _ => None,
        }
    }

    /// With nothing that git knows. `None` if it has never started. `is_held` says whether its
    /// supervisor may still live.
    pub(crate) fn status(&self, is_held: bool) -> Option<Status> {
        let (started, start) = self.start()?;
        let mut status = Status {
            name: self.folder.name.clone(),
            state: State::Starting,
            exit_status: None,
            pid: start.pid,
            worktree: start.worktree.clone(),
            branch: None,
            engine: start.engine.clone(),
            image: start.image.clone(),
            started,
            since: started,
            ahead: None,
            uncommitted: None,
            ports: Vec::new(),
            attention: Vec::new(),
            services: Vec::new(),
            interrupted: false,
        };
        let mut is_synced = false;
        for Line { time, event } in &self.lines {
            match event {
                Event::State { state } => (status.state, status.since) = (*state, *time),
                Event::Exited { status: code } => status.exit_status = *code,
                Event::Attention { all } => status.attention.clone_from(all),
                Event::Published { ports } => status.ports.clone_from(ports),
                Event::Services { all } => status.services.clone_from(all),
                Event::Stopped => status.interrupted = true,
                Event::Synced { .. } => is_synced = true,
                _ => {}
            }
        }
        if !is_held && status.state != State::Exited {
            (status.state, status.interrupted) = (State::Exited, true);
            status.since = self.lines.last()?.time.max(started);
            if !is_synced {
                status.attention.push(Attention::new(
                    Concern::Sync,
                    "it was cut off before its last sync",
                ));
            }
        }
        if status.state == State::NeedsInput {
            status.attention.push(Attention::new(
                Concern::Question,
                "the agent waits for an answer",
            ));
        } else if status.state == State::Exited {
            (status.pid, status.ports) = (None, Vec::new());
            for service in status
                .services
                .iter_mut()
                .filter(|it| it.state != ServiceState::Failed)
            {
                service.state = ServiceState::Exited;
            }
        }
        if status.missing_work().is_some() {
            status.exit_status = status.exit_status.and(Some(OWN_FAILURE));
        }
        Some(status)
    }

    /// Notes the outcome of a sync after the run's end: why work is `missing`, if any is.
    pub(crate) fn note_sync(&mut self, missing: Option<String>) -> Result<(), StoreError> {
        let Some(status) = self
            .status(false)
            .filter(|it| it.missing_work() != missing.as_deref())
        else {
            return Ok(());
        };
        let mut all = status.attention;
        all.retain(|it| it.kind != Concern::Sync);
        all.extend(missing.map(|why| Attention::new(Concern::Sync, why)));
        let summary = String::new();
        self.lines
            .extend([Event::Attention { all }, Event::Synced { summary }].map(Line::from));
        self.rewrite()
    }

    pub(crate) fn signatures(&self) -> Vec<Signature> {
        let each = self
            .lines
            .iter()
            .filter_map(|Line { time, event }| match event.clone() {
                Event::Signed {
                    kind,
                    object,
                    title,
                } => Some(Signature {
                    time: *time,
                    kind,
                    object,
                    title,
                }),
                _ => None,
            });
        each.collect()
    }

    /// The notices that no user has seen.
    pub(crate) fn untold(&self) -> Vec<String> {
        let latest = self
            .lines
            .rsplit(|line| matches!(line.event, Event::Told))
            .next();
        let text = |line: &Line| {
            if let Event::Notice { text } = &line.event {
                Some(text.clone())
            } else {
                None
            }
        };
        latest.into_iter().flatten().filter_map(text).collect()
    }
}

/// The break comes first, so that nothing is joined to a line that was cut short.
fn encode(line: &Line) -> Result<Vec<u8>, StoreError> {
    let lead: &[u8] = if matches!(line.event, Event::Started(_)) {
        b""
    } else {
        b"\n"
    };
    Ok([lead, &versioned::encode(line)?].concat())
}

#[cfg(test)]
mod tests {
    use cofferdam_store::Folders;

    use super::*;

    #[test]
    fn a_long_run_keeps_a_short_record_and_loses_nothing_untold() {
        let home = tempfile::tempdir().unwrap();
        let folder = SandboxFolder::new(&Folders::below(home.path()), &"box".parse().unwrap());
        let _claim = folder.claim().unwrap();
        let start = Start {
            pid: None,
            worktree: "/w".into(),
            git_dir: None,
            engine: "e".into(),
            image: "i".into(),
        };
        let mut history = History::begin(&folder, start).unwrap();
        let notice = |text: &str| Event::Notice { text: text.into() };
        let first = [
            notice("seen"),
            Event::Told,
            notice("unseen"),
            Event::Exited { status: Some(3) },
        ];
        let states = [State::Working, State::Idle]
            .repeat(MAX_LINES)
            .into_iter()
            .map(|state| Event::State { state });
        for event in first.into_iter().chain(states) {
            history.add(event.into()).unwrap();
        }
        let mut file = fs_err::OpenOptions::new()
            .append(true)
            .open(folder.events())
            .unwrap();
        file.write_all(b"\n{\"format\":1,\"ti").unwrap();
        history.add(notice("after a crash").into()).unwrap();

        let read = History::read(&folder).unwrap();
        let status = read.status(true).unwrap();
        assert!(read.lines.len() < MAX_LINES);
        assert_eq!((status.state, status.exit_status), (State::Idle, Some(3)));
        assert_eq!(read.untold(), ["unseen", "after a crash"]);
    }
}
