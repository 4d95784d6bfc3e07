//! Runs a command that may be a server: it is awaited for a moment, and then left running.

use std::io::{self, Write};
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(3);

pub(crate) fn run(label: &str, program: &str, args: &[String]) -> io::Result<ExitCode> {
    let (mut child, started) = (Command::new(program).args(args).spawn()?, Instant::now());
    while started.elapsed() < PATIENCE {
        if let Some(status) = child.try_wait()? {
            return Ok(status
                .code()
                .and_then(|code| u8::try_from(code).ok())
                .unwrap_or(1)
                .into());
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    // In one write, since the command shares this stderr.
    io::stderr().write_all(format!("cofferdam: {label} goes on in the background\n").as_bytes())?;
    Ok(ExitCode::SUCCESS)
}
