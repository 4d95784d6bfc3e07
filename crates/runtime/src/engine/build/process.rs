//! Runs an engine's command that outlives neither its time limit nor this process.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use cofferdam_diagnostic::log::OrLog;
use cofferdam_store::child::{exit_within, kill};

use crate::EngineError;
use crate::builder::{BuildError, Step};
use crate::engine::Engine;

const LINE_LIMIT: u64 = 16 << 10;
const TAIL_LINES: usize = 30;
const TAIL_BYTES: usize = 4000;
/// How long a command that only reads or changes the engine's records may take.
const SHORT_LIMIT: Duration = Duration::from_secs(60);
/// A silence of this length is passed on as a pause.
const PAUSE: Duration = Duration::from_secs(1);
const EXIT_POLL: Duration = Duration::from_millis(2);

/// Stops the process group `$1` and removes the folder `$2` once its input closes without a line.
/// That covers Ctrl-C and SIGKILL alike, and leaves this process's signal handlers to its owner.
const WATCHDOG: &str = include_str!("watchdog.sh");
/// It gives the command 10 s to clean up, and then has the folder to remove.
const WATCHDOG_LIMIT: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    Succeeded,
    Failed,
    Late,
}

/// The last lines of some output.
#[derive(Debug, Default)]
pub(crate) struct Tail(VecDeque<String>);

impl Tail {
    pub(crate) fn push(&mut self, line: &str) {
        self.0.push_back(line.to_owned());
        if self.0.len() > TAIL_LINES {
            self.0.pop_front();
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn text(self) -> String {
        let text = Vec::from(self.0).join("\n");
        text[text.ceil_char_boundary(text.len().saturating_sub(TAIL_BYTES))..].to_owned()
    }
}

/// Runs a short command, and returns what it printed.
pub(super) fn ask(engine: &Engine, args: &[&str], limit: Duration) -> Result<String, BuildError> {
    match engine.call_within(args, limit.min(SHORT_LIMIT)) {
        Err(error @ EngineError::Timeout { .. }) if limit < SHORT_LIMIT => {
            let step = Some(Step::Other(args.join(" ")));
            Err(BuildError::Late {
                step,
                output: error.to_string(),
            })
        }
        answer => Ok(answer?),
    }
}

/// As [`run`], for a command that has no steps. `on_line` gets the lines that are not empty.
pub(super) fn run_plain(
    command: Command,
    limit: Duration,
    on_line: &dyn Fn(&str),
) -> Result<(), BuildError> {
    let mut tail = Tail::default();
    let ending = run(command, limit, None, &mut |line| {
        if let Some(line) = line.filter(|line| !line.is_empty()) {
            on_line(line);
            tail.push(line);
        }
    })?;
    match ending {
        Ending::Succeeded => Ok(()),
        Ending::Failed => Err(BuildError::Failed {
            step: None,
            output: tail.text(),
        }),
        Ending::Late => Err(BuildError::Late {
            step: None,
            output: tail.text(),
        }),
    }
}

/// `command` must lead its own process group. `on_line` gets each line, and `None` for a pause.
pub(super) fn run(
    command: Command,
    limit: Duration,
    scratch: Option<&Path>,
    on_line: &mut dyn FnMut(Option<&str>),
) -> io::Result<Ending> {
    let began = Instant::now();
    let (mut child, lines) = spawn(command)?;
    let mut watchdog = match watch(&child, scratch) {
        Ok(watchdog) => watchdog,
        Err(error) => {
            kill(&mut child);
            return Err(error);
        }
    };
    let status = loop {
        let remaining = limit.saturating_sub(began.elapsed());
        match lines.recv_timeout(remaining.min(PAUSE)) {
            // A daemon that it started may keep its output open.
            Err(_) if child.try_wait()?.is_some() => break child.try_wait()?,
            _ if remaining.is_zero() => break None,
            Err(RecvTimeoutError::Disconnected) => thread::sleep(EXIT_POLL),
            Ok(line) => on_line(Some(&line)),
            Err(RecvTimeoutError::Timeout) => on_line(None),
        }
    };
    discard(lines);
    if let Some(mut input) = watchdog.stdin.take().filter(|_| status.is_some()) {
        writeln!(input).or_log("dismiss the watchdog");
    }
    exit_within(&mut child, WATCHDOG_LIMIT);
    exit_within(&mut watchdog, WATCHDOG_LIMIT);
    tracing::debug!("the engine took {:.1?}, {status:?}", began.elapsed());
    Ok(match status {
        None => Ending::Late,
        Some(status) if status.success() => Ending::Succeeded,
        Some(_) => Ending::Failed,
    })
}

/// With the lines of its stdout and stderr, in order.
pub(super) fn spawn(mut command: Command) -> io::Result<(Child, Receiver<String>)> {
    let (reader, writer) = io::pipe()?;
    let child = command.stdout(writer.try_clone()?).stderr(writer).spawn()?;
    let (sender, receiver) = mpsc::sync_channel(256);
    thread::spawn(move || {
        let mut reader = BufReader::new(reader);
        let mut line = Vec::new();
        while let Ok(1..) = reader
            .by_ref()
            .take(LINE_LIMIT)
            .read_until(b'\n', &mut line)
        {
            if sender
                .send(String::from_utf8_lossy(&line).trim_end().to_owned())
                .is_err()
            {
                break;
            }
            line.clear();
        }
    });
    Ok((child, receiver))
}

/// Keeps reading, so that the engine never blocks on its output.
pub(super) fn discard(lines: Receiver<String>) {
    thread::spawn(move || while lines.recv().is_ok() {});
}

fn watch(child: &Child, scratch: Option<&Path>) -> io::Result<Child> {
    Command::new("/bin/sh")
        .args([
            "-c",
            WATCHDOG,
            "cofferdam-watchdog",
            &child.id().to_string(),
        ])
        .arg(scratch.unwrap_or(Path::new("")))
        .current_dir("/")
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
}
