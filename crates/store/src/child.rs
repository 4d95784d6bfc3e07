//! Runs a program to its end, within a deadline and a limit on its output.

use std::fs::File;
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::process::{self, Command, ExitStatus, Output, Stdio};
use std::time::{Duration, Instant};

use cofferdam_diagnostic::log::{self, OrLog};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, kill_process_group};

const STDERR_LIMIT: usize = 1 << 20;
/// Once the output has ended, the exit is looked for at these intervals, each twice the last.
const PAUSES: [Duration; 2] = [Duration::from_micros(50), Duration::from_millis(10)];

#[derive(Debug, thiserror::Error)]
pub enum ChildError {
    #[error("{0}")]
    Spawn(#[source] io::Error),
    #[error("it did not end in {} s", .0.as_secs())]
    Late(Duration),
    #[error("it printed over {} KiB", .0 >> 10)]
    TooMuch(usize),
    #[error("it was cancelled")]
    Cancelled,
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// If the command leads a process group, an error kills the whole group.
pub struct Child {
    pub command: Command,
    deadline: Duration,
    limit: usize,
    memory: Option<u64>,
    input: Vec<u8>,
    cancel: Option<PipeReader>,
    shown: Option<String>,
}

impl Child {
    /// It gets no input, and its output is kept. Either can be changed through `command`.
    pub fn new(mut command: Command, deadline: Duration) -> Self {
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        Self {
            command,
            deadline,
            limit: 1 << 30,
            memory: None,
            input: Vec::new(),
            cancel: None,
            shown: None,
        }
    }

    pub fn deadline(self, deadline: Duration) -> Self {
        Self { deadline, ..self }
    }

    /// The most bytes on stdout. Stderr is cut at 1 MiB.
    pub fn limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    /// The most bytes that it may allocate. Only Linux can be told.
    pub fn memory(self, bytes: u64) -> Self {
        Self {
            memory: Some(bytes),
            ..self
        }
    }

    pub fn input(mut self, input: Vec<u8>) -> Self {
        self.command.stdin(Stdio::piped());
        Self { input, ..self }
    }

    /// It is killed once this pipe's other end is closed.
    pub fn cancel_on(self, pipe: PipeReader) -> Self {
        Self {
            cancel: Some(pipe),
            ..self
        }
    }

    /// What the log says in place of a command line that may hold a secret.
    pub fn shown_as(self, text: String) -> Self {
        Self {
            shown: Some(text),
            ..self
        }
    }

    /// A status other than 0 is no error.
    pub fn run(mut self) -> Result<Output, ChildError> {
        let shown = self
            .shown
            .take()
            .unwrap_or_else(|| log::command_line(&self.command));
        tracing::debug!("run {shown}");
        let began = Instant::now();
        let mut child = self.command.spawn().map_err(ChildError::Spawn)?;
        if let Some(bytes) = self.memory {
            limit_memory(&child, bytes);
        }
        let outcome = self.follow(&mut child, began);
        let name = self.command.get_program().display();
        match &outcome {
            Ok(output) => tracing::debug!("{name} took {:.1?}, {}", began.elapsed(), output.status),
            Err(error) => {
                tracing::debug!("{name} is killed: {error}");
                // It may lead no group.
                let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
                kill(&mut child);
            }
        }
        outcome
    }

    /// It does not wait for stderr to close, which a daemon that the program started may keep open.
    fn follow(&self, child: &mut process::Child, began: Instant) -> Result<Output, ChildError> {
        let (mut stdin, mut unsent) = (non_blocking(child.stdin.take())?, self.input.as_slice());
        let (mut out, mut err) = (
            non_blocking(child.stdout.take())?,
            non_blocking(child.stderr.take())?,
        );
        let (mut stdout, mut stderr, mut pause) = (Vec::new(), Vec::new(), PAUSES[0]);
        loop {
            feed(&mut stdin, &mut unsent);
            drain(&mut out, &mut stdout, self.limit)?;
            if stdout.len() > self.limit {
                return Err(ChildError::TooMuch(self.limit));
            }
            let status = if out.is_none() {
                child.try_wait()?
            } else {
                None
            };
            let was_open = err.is_some();
            drain(&mut err, &mut stderr, 2 * STDERR_LIMIT)?;
            if was_open && err.is_none() {
                pause = PAUSES[0];
            }
            stderr.truncate(STDERR_LIMIT);
            if let Some(status) = status {
                return Ok(Output {
                    status,
                    stdout,
                    stderr,
                });
            }
            let mut wait = self
                .deadline
                .checked_sub(began.elapsed())
                .ok_or(ChildError::Late(self.deadline))?;
            if out.is_none() {
                wait = wait.min(pause);
                pause = PAUSES[1].min(pause * 2);
            }
            self.await_news(
                [
                    (&stdin, PollFlags::OUT),
                    (&out, PollFlags::IN),
                    (&err, PollFlags::IN),
                ],
                wait,
            )?;
        }
    }

    fn await_news(
        &self,
        pipes: [(&Option<File>, PollFlags); 3],
        wait: Duration,
    ) -> Result<(), ChildError> {
        let cancel = self
            .cancel
            .iter()
            .map(|pipe| PollFd::new(pipe, PollFlags::IN));
        let open = pipes
            .into_iter()
            .filter_map(|(pipe, flags)| Some(PollFd::new(pipe.as_ref()?, flags)));
        let mut watched: Vec<_> = cancel.chain(open).collect();
        // macOS takes no more than an `int` of milliseconds.
        let wait = Timespec::try_from(wait.min(Duration::from_secs(3600))).ok();
        match poll(&mut watched, wait.as_ref()) {
            Ok(_) if self.cancel.is_some() && !watched[0].revents().is_empty() => {
                Err(ChildError::Cancelled)
            }
            Ok(_) | Err(Errno::INTR) => Ok(()),
            Err(error) => Err(io::Error::from(error).into()),
        }
    }
}

#[cfg(target_os = "linux")]
fn limit_memory(child: &process::Child, bytes: u64) {
    use rustix::process::{Resource, Rlimit, prlimit};

    let (current, maximum) = (Some(bytes), Some(bytes));
    // It may have ended, or have a lower limit already.
    let _ = prlimit(
        Some(Pid::from_child(child)),
        Resource::Data,
        Rlimit { current, maximum },
    );
}

#[cfg(not(target_os = "linux"))]
fn limit_memory(_child: &process::Child, _bytes: u64) {}

fn non_blocking(pipe: Option<impl AsFd + Into<OwnedFd>>) -> io::Result<Option<File>> {
    let Some(pipe) = pipe else { return Ok(None) };
    rustix::io::ioctl_fionbio(&pipe, true)?;
    Ok(Some(pipe.into().into()))
}

/// One that hangs in the kernel, as on a disk that has gone, outlasts its kill, and is left behind.
pub fn kill(child: &mut process::Child) {
    // It may have ended by itself.
    let _ = child.kill();
    exit_within(child, Duration::from_secs(5));
}

/// `None` if it still runs by then.
pub fn exit_within(child: &mut process::Child, patience: Duration) -> Option<ExitStatus> {
    let began = Instant::now();
    while began.elapsed() < patience {
        if let Some(status) = child.try_wait().or_log("wait for a child")? {
            return Some(status);
        }
        std::thread::sleep((began.elapsed() / 8).clamp(PAUSES[0], PAUSES[1]));
    }
    tracing::debug!("process {} has not ended in {patience:?}", child.id());
    None
}

/// A program that stops reading says why in its status.
fn feed(pipe: &mut Option<File>, unsent: &mut &[u8]) {
    match pipe.as_mut().map(|pipe| pipe.write(unsent)) {
        Some(Ok(count)) if count < unsent.len() => *unsent = &unsent[count..],
        Some(Err(error)) if error.kind() == io::ErrorKind::WouldBlock => {}
        _ => *pipe = None,
    }
}

/// Reads what is there, up to one byte past `limit`, and closes a pipe that has ended.
fn drain(pipe: &mut Option<File>, bytes: &mut Vec<u8>, limit: usize) -> io::Result<()> {
    let Some(file) = pipe else { return Ok(()) };
    let mut limited = file.take((limit + 1 - bytes.len()) as u64);
    match limited.read_to_end(bytes) {
        Ok(_) if limited.limit() > 0 => *pipe = None,
        Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
        _ => {}
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::CommandExt;

    use super::*;

    fn shell(script: &str) -> Child {
        let mut command = Command::new("sh");
        command.args(["-c", script]).process_group(0);
        Child::new(command, Duration::from_secs(120))
    }

    #[test]
    fn large_input_and_output_pass_each_other() {
        let input = vec![b'x'; 5 << 20];
        let output = shell("tee /dev/stderr; exit 3")
            .input(input.clone())
            .run()
            .unwrap();
        assert!(output.stdout == input);
        assert_eq!(
            (output.stderr.len(), output.status.code()),
            (STDERR_LIMIT, Some(3))
        );
    }

    #[test]
    fn each_limit_ends_the_program() {
        for script in ["sleep 600", "exec >&- 2>&-; sleep 600"] {
            let late = shell(script).deadline(Duration::from_millis(50)).run();
            assert!(matches!(late, Err(ChildError::Late(_))), "{script}");
        }
        assert!(matches!(
            shell("yes").limit(4096).run(),
            Err(ChildError::TooMuch(4096))
        ));
        let (cancel, _) = io::pipe().unwrap();
        assert!(matches!(
            shell("sleep 600").cancel_on(cancel).run(),
            Err(ChildError::Cancelled)
        ));
    }

    #[test]
    fn a_wait_for_an_exit_ends() {
        let mut child = Command::new("sleep").arg("600").spawn().unwrap();
        assert_eq!(exit_within(&mut child, Duration::from_millis(10)), None);
        kill(&mut child);
        assert_eq!(child.wait().unwrap().code(), None);
    }

    #[test]
    fn a_daemon_that_keeps_stderr_is_not_awaited() {
        let output = shell("sleep 600 >/dev/null & echo $!").run().unwrap();
        let daemon = String::from_utf8(output.stdout)
            .unwrap()
            .trim()
            .parse()
            .unwrap();
        rustix::process::kill_process(Pid::from_raw(daemon).unwrap(), Signal::KILL).unwrap();
    }
}
