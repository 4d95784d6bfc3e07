use std::ffi::OsString;
use std::path::PathBuf;

use cofferdam_diagnostic::Failure;
use cofferdam_launch::{
    Command, NetworkOptions, Observer, Ready, RunOptions, User, Variable, VariableOptions,
};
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
    image: Option<String>,
    base: Option<String>,
    secrets: Vec<String>,
    name: Option<String>,
    branch: Option<String>,
    from: Option<String>,
    notify: Option<String>,
    variables: Vec<OsString>,
    mounts: Vec<String>,
    mode: Option<String>,
    allowed: Vec<String>,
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
        Self {
            folder: folder.into(),
            image: Some(image.into()),
            ..Self::default()
        }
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
    pub fn base(mut self, base: impl Into<String>) -> Self {
        self.base = Some(base.into());
        self
    }

    /// Keeps the home between commands, until `cofferdam rm NAME`. Without a name, nothing is kept.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Runs in this branch's worktree. Both are made if need be.
    pub fn worktree(mut self, branch: impl Into<String>) -> Self {
        self.branch = Some(branch.into());
        self
    }

    /// Where that branch starts, if it is new.
    pub fn from(mut self, reference: impl Into<String>) -> Self {
        self.from = Some(reference.into());
        self
    }

    /// A shell command to run when a detached agent needs input or finishes.
    pub fn notify(mut self, command: impl Into<String>) -> Self {
        self.notify = Some(command.into());
        self
    }

    /// Passes in `NAME=VALUE`, or this process's `NAME`.
    pub fn env(mut self, variable: impl Into<OsString>) -> Self {
        self.variables.push(variable.into());
        self
    }

    /// Mounts `PATH[:TARGET][:ro]`.
    pub fn mount(mut self, mount: impl Into<String>) -> Self {
        self.mounts.push(mount.into());
        self
    }

    /// Chooses `public`, `allowlist`, `none` or `direct`.
    pub fn net(mut self, mode: impl Into<String>) -> Self {
        self.mode = Some(mode.into());
        self
    }

    /// Allows `HOST[:PORT]`.
    pub fn allow(mut self, rule: impl Into<String>) -> Self {
        self.allowed.push(rule.into());
        self
    }

    /// Keeps this process's variable outside, and adds it to requests:
    /// `NAME=HOST[:PORT][,header=HEADER]`.
    pub fn secret(mut self, secret: impl Into<String>) -> Self {
        self.secrets.push(secret.into());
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
        let network = NetworkOptions {
            mode: self.mode.as_deref().map(str::parse).transpose()?,
            allow: self
                .allowed
                .iter()
                .map(|rule| rule.parse())
                .collect::<Result<_, _>>()?,
            secrets: self
                .secrets
                .iter()
                .map(|secret| secret.parse())
                .collect::<Result<_, _>>()?,
            ..NetworkOptions::default()
        };
        let named = self
            .variables
            .iter()
            .map(|text| Variable::parse(text))
            .collect::<Result<_, _>>()?;
        Ok(RunOptions {
            folder: self.folder.clone(),
            name: self.name.as_deref().map(str::parse).transpose()?,
            branch: self.branch.clone(),
            from: self.from.clone(),
            notify: self.notify.clone(),
            remove: true,
            agent,
            command,
            variables: VariableOptions {
                named,
                ..VariableOptions::default()
            },
            mounts: self.mounts.clone(),
            image: self.image.clone(),
            build: super::image_options(self.base.clone()),
            network,
            ..RunOptions::default()
        })
    }
}

/// It leaves the variables out, since they may be secret.
impl std::fmt::Debug for Sandbox {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Sandbox")
            .field("folder", &self.folder)
            .field("image", &self.image)
            .finish_non_exhaustive()
    }
}
