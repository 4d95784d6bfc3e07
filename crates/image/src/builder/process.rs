//! Runs a long engine command that outlives neither its time limit nor this process.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

const LINE_LIMIT: u64 = 16 << 10;

/// Stops the process group `$1` and removes the folder `$2` once its input closes without a line.
/// That covers Ctrl-C and SIGKILL alike, and leaves this process's signal handlers to its owner.
const WATCHDOG: &str = include_str!("watchdog.sh");

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    Succeeded,
    Failed,
    TimedOut,
}

/// `command` must lead its own process group. `on_line` gets its stdout and stderr, in order.
pub(super) fn run(
    mut command: Command,
    limit: Duration,
    scratch: Option<&Path>,
    on_line: &mut dyn FnMut(&str),
) -> io::Result<Ending> {
    let started = Instant::now();
    let (reader, writer) = io::pipe()?;
    let mut child = command.stdout(writer.try_clone()?).stderr(writer).spawn()?;
    // It holds our copies of the pipe, which would never close.
    drop(command);
    let mut watchdog = watch(&child, scratch).inspect_err(|_| drop(child.kill()))?;
    let lines = lines(reader);
    let timed_out = loop {
        let remaining = limit.saturating_sub(started.elapsed());
        match lines.recv_timeout(remaining) {
            Ok(line) if !remaining.is_zero() => on_line(&line),
            Ok(_) | Err(RecvTimeoutError::Timeout) => break true,
            Err(RecvTimeoutError::Disconnected) => break false,
        }
    };
    let input = watchdog.stdin.take().filter(|_| !timed_out);
    // An engine that is cleaning up must not block on its output.
    thread::spawn(move || lines.into_iter().for_each(drop));
    let status = child.wait()?;
    if let Some(mut input) = input {
        let _ = writeln!(input);
    }
    watchdog.wait()?;
    Ok(match status.success() {
        _ if timed_out => Ending::TimedOut,
        true => Ending::Succeeded,
        false => Ending::Failed,
    })
}

fn watch(child: &Child, scratch: Option<&Path>) -> io::Result<Child> {
    Command::new("/bin/sh")
        .args(["-c", WATCHDOG, "cofferdam-watchdog", &child.id().to_string()])
        .arg(scratch.unwrap_or(Path::new("")))
        .current_dir("/")
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
}

fn lines(source: impl Read + Send + 'static) -> Receiver<String> {
    let (sender, receiver) = mpsc::sync_channel(256);
    thread::spawn(move || {
        let mut source = BufReader::new(source);
        let mut line = Vec::new();
        while source.by_ref().take(LINE_LIMIT).read_until(b'\n', &mut line).is_ok_and(|length| length > 0)
            && sender.send(String::from_utf8_lossy(&line).into_owned()).is_ok()
        {
            line.clear();
        }
    });
    receiver
}
