//! `cofferdam login`

use std::ffi::OsString;
use std::process::ExitCode;

use cofferdam_agent::{Profile, StoredLogin};
use cofferdam_diagnostic::Failure;
use cofferdam_launch::Command;
use cofferdam_launch::flags::{Given, RunFlags};

use super::run;
use crate::context::Context;
use crate::observer::Stderr;
use crate::output;

/// Run an agent's own login, and keep it for all your sandboxes
///
/// Its tokens stay on the host. The agent's own login there is not touched.
#[derive(Debug, clap::Args)]
#[command(mut_arg("agent", |arg| arg.hide(true).conflicts_with("profile")), mut_arg("rm", |arg| arg.hide(true)))]
pub(crate) struct Login {
    /// The agent to log in
    #[arg(value_name = "AGENT")]
    profile: String,
    /// Arguments for the agent, in place of those that start its usual login
    #[arg(last = true)]
    args: Vec<OsString>,
    /// Delete the stored login
    #[arg(long, conflicts_with = "args")]
    forget: bool,
    #[command(flatten)]
    flags: Given<RunFlags>,
}

impl Login {
    pub(crate) fn run(self, context: &Context) -> Result<ExitCode, Failure> {
        let flags = self.flags.for_login(&self.profile)?;
        let observer = Stderr::new(flags.progress(), context.json);
        let user = context.user(&observer)?;
        let profile = Profile::load(&self.profile, &user.folders.config)?;
        if self.forget {
            let login = StoredLogin::of(&profile, &user.folders);
            let existed = login.exists();
            login.forget()?;
            output::notice(if existed {
                "the login is deleted"
            } else {
                "there was no login"
            });
        } else {
            let options = flags.options(Command::default())?;
            cofferdam_launch::log_in(&user, &profile, self.args, options, run::SUPERVISION)?;
            output::notice(format_args!(
                "{} will use this login whenever none of its keys is set",
                profile.name
            ));
        }
        Ok(ExitCode::SUCCESS)
    }
}
