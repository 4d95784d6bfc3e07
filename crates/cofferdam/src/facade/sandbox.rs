use std::ffi::OsString;
use std::path::PathBuf;

use cofferdam_diagnostic::Failure;
use cofferdam_launch::flags::{Given, RunFlags};
use cofferdam_launch::{Command, Observer, Ready, RunOptions, User};
use cofferdam_supervisor::{Captured, Supervision};

use super::Kept;
use super::error::Error;
use super::task::Task;

/// A container on one worktree. Each method stands for the option of `cofferdam run` that has its
/// name.
#[derive(Clone, Default)]
#[must_use]
pub struct Sandbox {
    folder: PathBuf,
    given: Given<RunFlags>,
    engine: Option<String>,
}

/// How a command ended. Its commits are on the host by then.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Output {
    /// As a shell gives it: 128+N after the signal N.
    pub status: u8,
    /// What it wrote to stdout.
    pub stdout: Vec<u8>,
    /// What it wrote to stderr, after the output of the project's lifecycle commands.
    pub stderr: Vec<u8>,
    /// What the user should be told, such as a host that was refused or a branch that was parked.
    pub notices: Vec<String>,
}

impl Sandbox {
    /// Commands will start in `folder`, and can change the worktree that holds it. `image` is a
    /// name or an ID.
    pub fn new(folder: impl Into<PathBuf>, image: impl Into<String>) -> Self {
        Self::for_project(folder).option("image", image.into())
    }

    /// As [`Self::new`], with the image and the set-up of the `devcontainer.json` around `folder`,
    /// if there is one.
    ///
    /// What that file asks for is withheld, with a notice, until the user grants it with `cofferdam
    /// trust`.
    pub fn for_project(folder: impl Into<PathBuf>) -> Self {
        Self {
            folder: folder.into(),
            ..Self::default()
        }
    }

    /// Builds on this base in place of the project's. It has no effect after [`Self::new`].
    pub fn base(self, base: impl Into<String>) -> Self {
        if self.given.has("image") {
            self
        } else {
            self.option("base", base.into())
        }
    }

    /// Keeps the home between commands, until `cofferdam rm NAME`. Without a name, nothing is kept.
    pub fn name(self, name: impl Into<String>) -> Self {
        self.option("name", name.into())
    }

    /// Runs in this branch's worktree. Both are made if need be.
    pub fn worktree(self, branch: impl Into<String>) -> Self {
        self.option("worktree", branch.into())
    }

    /// Where that branch starts, if it is new.
    pub fn from(self, reference: impl Into<String>) -> Self {
        self.option("from", reference.into())
    }

    /// A shell command to run when a detached agent needs input or finishes.
    pub fn notify(self, command: impl Into<String>) -> Self {
        self.option("notify", command.into())
    }

    /// Passes in `NAME=VALUE`, or this process's `NAME`.
    pub fn env(self, variable: impl Into<OsString>) -> Self {
        self.option("env", variable.into())
    }

    /// Mounts `PATH[:TARGET][:ro]`.
    pub fn mount(self, mount: impl Into<String>) -> Self {
        self.option("mount", mount.into())
    }

    /// Chooses `public`, `allowlist`, `none` or `direct`.
    pub fn net(self, mode: impl Into<String>) -> Self {
        self.option("net", mode.into())
    }

    /// Allows `HOST[:PORT]`.
    pub fn allow(self, rule: impl Into<String>) -> Self {
        self.option("allow", rule.into())
    }

    /// Keeps this process's variable outside, and adds it to requests:
    /// `NAME=HOST[:PORT][,header=HEADER]`.
    pub fn secret(self, secret: impl Into<String>) -> Self {
        self.option("secret", secret.into())
    }

    /// Gives any option of `cofferdam run` that takes a value, by its long name, as in
    /// `option("mcp", "docs")`. Those in `config.toml` apply too.
    pub fn option(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.given.add(name, Some(value.into()));
        self
    }

    /// The same for one that takes no value, as in `switch("no-defaults")`.
    pub fn switch(mut self, name: &str) -> Self {
        self.given.add(name, None);
        self
    }

    /// Chooses the engine. The default is `$COFFERDAM_ENGINE`, or else the first that answers.
    pub fn engine(mut self, name: impl Into<String>) -> Self {
        self.engine = Some(name.into());
        self
    }

    /// Runs a program and its arguments with no input, in a container that ends with it.
    ///
    /// It is an error if either stream carries 64 MiB. If this process is killed, the container
    /// ends, and `cofferdam sync` or the next command brings in its last commits.
    pub fn output(
        &self,
        command: impl IntoIterator<Item: Into<OsString>>,
    ) -> Result<Output, Error> {
        self.run(
            None,
            Command::Program(command.into_iter().map(Into::into).collect()),
        )
    }

    /// Runs an agent such as `claude`, prompts off, with these arguments, and otherwise as
    /// [`Self::output`].
    ///
    /// Its key is read from this process's variables, and stays outside. Without one, its stored
    /// login is used.
    pub fn agent_output(
        &self,
        agent: &str,
        args: impl IntoIterator<Item: Into<OsString>>,
    ) -> Result<Output, Error> {
        self.run(
            Some(agent.to_owned()),
            Command::Agent(args.into_iter().map(Into::into).collect()),
        )
    }

    /// Starts a program on a terminal of its own, in a sandbox that is kept until it is removed.
    ///
    /// It runs until it ends, or this process does. It is an error if it fails at once.
    pub fn detach(&self, command: impl IntoIterator<Item: Into<OsString>>) -> Result<Task, Error> {
        self.start(
            None,
            Command::Program(command.into_iter().map(Into::into).collect()),
        )
    }

    /// Starts an agent as [`Self::detach`] does a program.
    pub fn detach_agent(
        &self,
        agent: &str,
        args: impl IntoIterator<Item: Into<OsString>>,
    ) -> Result<Task, Error> {
        self.start(
            Some(agent.to_owned()),
            Command::Agent(args.into_iter().map(Into::into).collect()),
        )
    }

    fn start(&self, agent: Option<String>, command: Command) -> Result<Task, Error> {
        Task::start(self.engine.as_deref(), |user| {
            let options = RunOptions {
                remove: false,
                detach: true,
                ..self.options(agent, command)?
            };
            cofferdam_launch::launch(user, options, Supervision::Thread)
        })
    }

    fn run(&self, agent: Option<String>, command: Command) -> Result<Output, Error> {
        let kept = Kept::default();
        let captured = super::as_user(self.engine.as_deref(), &kept, |user: &User<'_>| {
            let options = self.options(agent, command)?;
            let Ready { session, job, .. } =
                cofferdam_launch::launch(user, options, Supervision::Thread)?;
            session.capture(job, &|text| kept.notice(text))
        });
        let mut notices = kept.notices.into_inner().unwrap_or_default();
        let of_steps = kept.step_output.into_inner().unwrap_or_default();
        match captured {
            Ok((
                Captured {
                    status,
                    stdout,
                    stderr,
                },
                report,
            )) => {
                notices.extend(report.urgent.then_some(report.text));
                Ok(Output {
                    status,
                    stdout,
                    stderr: [of_steps, stderr].concat(),
                    notices,
                })
            }
            Err(mut failure) => {
                if failure.code == "step_failed" {
                    failure.message = format!(
                        "{}\n{}",
                        failure.message,
                        String::from_utf8_lossy(&of_steps).trim_end()
                    );
                }
                Err(Error(failure.into()))
            }
        }
    }

    fn options(&self, agent: Option<String>, command: Command) -> Result<RunOptions, Failure> {
        let flags = self
            .given
            .clone()
            .for_run(&self.folder, agent.as_deref(), true)?;
        Ok(RunOptions {
            folder: self.folder.clone(),
            remove: true,
            ..flags.options(command)?
        })
    }
}

/// It leaves the variables out, since they may be secret.
impl std::fmt::Debug for Sandbox {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Sandbox")
            .field("folder", &self.folder)
            .field("image", &self.given.value("image"))
            .finish_non_exhaustive()
    }
}
