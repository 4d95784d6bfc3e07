//! `cofferdam resume`

use std::ffi::OsString;
use std::process::ExitCode;

use cofferdam_diagnostic::Failure;
use cofferdam_launch::Variable;

use super::run::{SUPERVISION, go};
use crate::context::Context;
use crate::output;

/// Start a stopped sandbox as it was, and continue the agent's conversation
#[derive(Debug, clap::Args)]
pub(crate) struct Resume {
    /// The sandbox [default: this worktree's]
    name: Option<String>,
    /// All that a `stop`, a crash or a reboot has ended, detached
    #[arg(long, conflicts_with = "name")]
    all: bool,
    /// Detach it, even if it was not
    #[arg(long, short)]
    detach: bool,
    /// Pass in a variable, such as one whose value was not stored
    #[arg(long, short, value_name = "NAME[=VALUE]")]
    env: Vec<OsString>,
}

impl Resume {
    pub(crate) fn run(self, context: &Context) -> Result<ExitCode, Failure> {
        let observer = context.observer();
        let user = context.user(&observer)?;
        let variables = self
            .env
            .iter()
            .map(|text| Variable::parse(text))
            .collect::<Result<Vec<_>, _>>()?;
        let resume = |name| {
            let ready = cofferdam_launch::resume(
                &user,
                &name,
                variables.clone(),
                self.detach || self.all,
                SUPERVISION,
            )?;
            go(ready, context.json)
        };
        if !self.all {
            return resume(context.sandbox(self.name.as_deref())?).map(ExitCode::from);
        }
        let names = cofferdam_launch::resumable(&context.sandboxes()?);
        if names.is_empty() {
            output::notice("no sandbox was stopped or cut off; name one that ended by itself");
        }
        let mut worst = 0;
        for name in names {
            worst = worst.max(resume(name.clone()).unwrap_or_else(|failure| {
                let message = format!("{name}: {}", failure.message);
                output::failure(&Failure { message, ..failure }, context.json);
                super::OWN_FAILURE
            }));
        }
        Ok(ExitCode::from(worst))
    }
}
