//! Gets each secret's value on the host, from the plan or a command.

use std::io::PipeReader;
use std::process::Command;
use std::time::Duration;

use cofferdam_broker::{BrokerError, Secret, Unlocked};
use cofferdam_diagnostic::Failure;
use cofferdam_store::child::Child;

use crate::plan::Plan;

/// Long enough to unlock a password manager.
const DEADLINE: Duration = Duration::from_secs(120);
const MAX_OUTPUT: usize = 64 << 10;

/// A command runs in the user's home. In the workspace, it could pick up files that a sandbox
/// wrote.
pub(super) fn unlock(
    secret: &Secret,
    plan: &Plan,
    cancel: &PipeReader,
) -> Result<Unlocked, Failure> {
    let Some(script) = &secret.command else {
        let value = plan.secret_values.0.get(&secret.name);
        return Ok(secret.clone().unlock(value.map_or("", String::as_str))?);
    };
    let failed =
        |why: &dyn std::fmt::Display| no_value(secret, format!("its command failed: {why}"));
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", script]).current_dir(&plan.folders.home);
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

fn no_value(secret: &Secret, why: String) -> BrokerError {
    BrokerError::NoValue {
        name: secret.name.clone(),
        why,
    }
}
