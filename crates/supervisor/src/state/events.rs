//! The one record of what happened in a sandbox's latest run: a file with an event on each line.

use std::fmt;
use std::io::Write;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::SystemTime;

use cofferdam_spec::Name;
use cofferdam_store::{StoreError, files, versioned};
use cofferdam_wire::AgentState;
use serde::{Deserialize, Serialize};

use super::folder::SandboxFolder;

/// Past this many events, the earlier states are dropped. The others are few.
const MAX_LINES: usize = 1000;
/// What format 1 stored in place of events.
const STATUS_FILE: &str = "status.json";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Starting,
    Working,
    Idle,
    NeedsInput,
    Exited,
}

impl State {
    const ALL: [Self; 5] = [
        Self::Starting,
        Self::Working,
        Self::Idle,
        Self::NeedsInput,
        Self::Exited,
    ];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Starting => "starting",
            Self::Working => "working",
            Self::Idle => "idle",
            Self::NeedsInput => "needs-input",
            Self::Exited => "exited",
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for State {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let known = Self::ALL.into_iter().find(|state| state.name() == name);
        known.ok_or_else(|| format!("choose from {}", Self::ALL.map(Self::name).join(", ")))
    }
}

impl From<AgentState> for State {
    fn from(state: AgentState) -> Self {
        match state {
            AgentState::Working => Self::Working,
            AgentState::Idle => Self::Idle,
            AgentState::NeedsInput => Self::NeedsInput,
        }
    }
}

/// One row of `ps`.
#[derive(Debug, Clone, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Status {
    pub name: Name,
    pub state: State,
    /// The status of the last `run` that ended. Null while it runs, and if it was cut off.
    pub exit_status: Option<u8>,
    /// The supervisor's, while it runs.
    pub pid: Option<u32>,
    pub worktree: PathBuf,
    pub branch: Option<String>,
    #[schemars(schema_with = "cofferdam_runtime::name_schema")]
    pub engine: String,
    pub image: String,
    /// Seconds since 1970.
    pub started: u64,
}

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

    /// Replaces the last run's events. Only for the holder of the claim, as are the other changes.
    pub(crate) fn begin(folder: &SandboxFolder, start: Start) -> Result<Self, StoreError> {
        let history = Self {
            folder: folder.clone(),
            lines: vec![Event::Started(start).into()],
        };
        history.rewrite()?;
        files::remove(&folder.path().join(STATUS_FILE))?;
        Ok(history)
    }

    pub(crate) fn add(&mut self, line: Line) -> Result<(), StoreError> {
        let bytes = encode(&line)?;
        if self.lines.len() < MAX_LINES {
            self.lines.push(line);
            let mut file = fs_err::OpenOptions::new()
                .append(true)
                .open(self.folder.events())?;
            return Ok(file.write_all(&bytes)?);
        }
        let (status, untold) = (self.status(), self.untold());
        self.lines.truncate(1);
        let latest = status.map(|it| {
            [
                Event::Exited {
                    status: it.exit_status,
                },
                Event::State { state: it.state },
            ]
        });
        let notices = untold.into_iter().map(|text| Event::Notice { text });
        self.lines.extend(
            latest
                .into_iter()
                .flatten()
                .chain(notices)
                .map(Line::from)
                .chain([line]),
        );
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

    /// As its supervisor last saw it, and with no branch. `None` if it has never started.
    pub(crate) fn status(&self) -> Option<Status> {
        let (
            started,
            Start {
                pid,
                worktree,
                engine,
                image,
                ..
            },
        ) = self.start().map(|(at, it)| (at, it.clone()))?;
        let (name, mut state, mut exit_status) = (self.folder.name.clone(), State::Starting, None);
        for line in &self.lines {
            match line.event {
                Event::State { state: now } => state = now,
                Event::Exited { status } => exit_status = status,
                _ => {}
            }
        }
        Some(Status {
            name,
            state,
            exit_status,
            pid,
            worktree,
            branch: None,
            engine,
            image,
            started,
        })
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
        let status = read.status().unwrap();
        assert!(read.lines.len() < MAX_LINES);
        assert_eq!((status.state, status.exit_status), (State::Idle, Some(3)));
        assert_eq!(read.untold(), ["unseen", "after a crash"]);
    }
}
