//! Gets each secret's value on the host, from a variable or a command.

use std::env::{self, VarError};
use std::io::PipeReader;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use cofferdam_broker::{BrokerError, Secret, Unlocked};
use cofferdam_diagnostic::Failure;
use cofferdam_store::child::Child;

/// Long enough to unlock a password manager.
const DEADLINE: Duration = Duration::from_secs(120);
const MAX_OUTPUT: usize = 64 << 10;

/// A command runs in the user's home. In the workspace, it could pick up files that a sandbox
/// wrote.
pub(super) fn unlock(
    secret: &Secret,
    home: &Path,
    cancel: &PipeReader,
) -> Result<Unlocked, Failure> {
    let Some(script) = &secret.command else {
        return Ok(secret.clone().unlock(&from_variable(secret)?)?);
    };
    let failed =
        |why: &dyn std::fmt::Display| no_value(secret, format!("its command failed: {why}"));
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", script]).current_dir(home);
    let child = Child::new(shell, DEADLINE)
        .limit(MAX_OUTPUT)
        .shown_as(format!("the command of {}", secret.name));
    let child = child.cancel_on(cancel.try_clone().map_err(|error| failed(&error))?);
    let output = child.run().map_err(|error| failed(&error))?;
    if output.status.success() {
        let value = String::from_utf8(output.stdout).map_err(|_| failed(&"it printed no UTF-8"))?;
        return Ok(secret.clone().unlock(&value)?);
    }
    let mut failure = Failure::from(failed(&output.status));
    // Its words may hold the secret. A message is logged, and a hint is not.
    if let Some(line) = String::from_utf8_lossy(&output.stderr)
        .trim()
        .lines()
        .last()
    {
        failure.hint = format!("it said \"{line}\"; {}", failure.hint);
    }
    Err(failure)
}

/// The value of a secret that has no command.
pub fn from_variable(secret: &Secret) -> Result<String, BrokerError> {
    env::var(&secret.name).map_err(|error| match error {
        VarError::NotPresent => no_value(secret, "the variable is not set".into()),
        VarError::NotUnicode(_) => no_value(secret, "it is not UTF-8".into()),
    })
}

fn no_value(secret: &Secret, why: String) -> BrokerError {
    BrokerError::NoValue {
        name: secret.name.clone(),
        why,
    }
}
