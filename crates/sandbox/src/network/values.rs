//! Gets each secret's value on the host, from a variable or a command.

use std::env::{self, VarError};
use std::io;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use cofferdam_broker::{BrokerError, Secret, Unlocked};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;

/// Long enough to unlock a password manager.
const DEADLINE: Duration = Duration::from_secs(120);
const MAX_OUTPUT: u64 = 64 << 10;

/// Runs no command, so it suits a dry run.
pub(super) fn check_present(secret: &Secret) -> Result<(), BrokerError> {
    if secret.command.is_some() { Ok(()) } else { from_variable(secret).map(drop) }
}

pub(super) async fn unlock(secret: &Secret, home: &Path) -> Result<Unlocked, BrokerError> {
    let Some(command) = &secret.command else { return from_variable(secret) };
    let why = match tokio::time::timeout(DEADLINE, output_of(command, home)).await {
        Ok(Ok(value)) => return secret.clone().unlock(&value),
        Ok(Err(error)) => format!("its command failed: {error}"),
        Err(_) => format!("its command did not end in {} s", DEADLINE.as_secs()),
    };
    Err(BrokerError::NoValue { name: secret.name.clone(), why })
}

fn from_variable(secret: &Secret) -> Result<Unlocked, BrokerError> {
    let why = match env::var(&secret.name) {
        Ok(value) => return secret.clone().unlock(&value),
        Err(VarError::NotPresent) => "the variable is not set",
        Err(VarError::NotUnicode(_)) => "it is not UTF-8",
    };
    Err(BrokerError::NoValue { name: secret.name.clone(), why: why.into() })
}

/// It runs in the user's home. In the workspace, it could pick up files that a sandbox wrote.
async fn output_of(command: &str, home: &Path) -> io::Result<String> {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", command]).current_dir(home).kill_on_drop(true);
    let mut child = shell.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let (value, complaint) = (read(child.stdout.take()), tokio::spawn(read(child.stderr.take())));
    let value = value.await?;
    let status = child.wait().await?;
    if status.success() {
        // Its stderr may stay open in an agent that it started.
        return Ok(value);
    }
    let complaint = complaint.await?.unwrap_or_default();
    let last_line = complaint.trim().lines().last().map(|line| format!(", {line}")).unwrap_or_default();
    Err(io::Error::other(format!("{status}{last_line}")))
}

async fn read(pipe: Option<impl AsyncRead + Unpin>) -> io::Result<String> {
    let mut pipe = pipe.ok_or(io::ErrorKind::BrokenPipe)?.take(MAX_OUTPUT);
    let mut text = String::new();
    pipe.read_to_string(&mut text).await?;
    if pipe.limit() == 0 { Err(io::Error::other("it printed over 64 KiB")) } else { Ok(text) }
}
