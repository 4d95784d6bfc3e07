//! `cofferdam login`

use std::ffi::OsString;
use std::process::ExitCode;

use cofferdam_diagnostic::Failure;
use cofferdam_sandbox::{Purpose, SandboxError, Session, Workspace};

use super::run;
use crate::context::Context;
use crate::output;
use crate::run_options::RunOptions;

/// Run an agent's own login, and keep it for all your sandboxes
///
/// Unlike a key, this login is inside those sandboxes. The agent's login on the host is not touched.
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
    options: RunOptions,
}

impl Login {
    pub(crate) fn run(mut self, context: &Context) -> Result<ExitCode, Failure> {
        let (profile, folders) = (context.profile(&self.profile)?, context.folders()?);
        let mut argv: Vec<OsString> = profile.login_command()?.into_iter().map(Into::into).collect();
        if self.forget {
            let news =
                if profile.forget_login(&folders)? { "the login is deleted" } else { "there was no login" };
            output::notice(news);
            return Ok(ExitCode::SUCCESS);
        }
        if !self.args.is_empty() {
            argv.splice(1.., self.args);
        }
        // A login needs no project, and gets none.
        let empty = tempfile::tempdir().map_err(SandboxError::from)?;
        let cwd = empty.path().canonicalize().map_err(SandboxError::from)?;
        let workspace = Workspace { root: cwd.clone(), cwd, repository: None };
        self.options.rm = true;
        let launch = self.options.resolve_in(context, &workspace, Some(&profile), argv, Purpose::LogIn)?;
        profile.make_room_for_login(&folders)?;
        let session = Session::open(&launch.plan, run::SUPERVISION)?;
        session.prepare(&launch.preparation, &launch.job, |text| output::notice(text))?;
        let status = session.run(launch.job, |text| output::notice(text))?.status;
        profile.check_login(&folders, status)?;
        output::notice(format_args!("{} will use this login whenever none of its keys is set", profile.name));
        Ok(ExitCode::SUCCESS)
    }
}
