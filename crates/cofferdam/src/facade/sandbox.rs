use std::ffi::OsString;
use std::path::PathBuf;

use cofferdam_diagnostic::Failure;
use cofferdam_sandbox::{
    Captured, Folders, Invocation, Launch, Network, NetworkRequest, Purpose, Request, Session, Settings,
    Supervision, Variable, Workspace,
};

use super::error::Error;

/// A container on one worktree. Each method stands for the option of `cofferdam run` that has its name.
#[derive(Clone, Default)]
#[must_use]
pub struct Sandbox {
    folder: PathBuf,
    image: String,
    name: Option<String>,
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
    /// What it wrote to stderr.
    pub stderr: Vec<u8>,
    /// What the user should be told, such as a host that was refused or a branch that was parked.
    pub notices: Vec<String>,
}

impl Sandbox {
    /// Commands will start in `folder`, and can change the worktree that holds it. `image` is a name or an ID.
    pub fn new(folder: impl Into<PathBuf>, image: impl Into<String>) -> Self {
        Self { folder: folder.into(), image: image.into(), ..Self::default() }
    }

    /// Keeps the home between commands, until `cofferdam rm NAME`. Without a name, nothing is kept.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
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

    /// Chooses the engine. The default is `$COFFERDAM_ENGINE`, or else the first that answers.
    pub fn engine(mut self, name: impl Into<String>) -> Self {
        self.engine = Some(name.into());
        self
    }

    /// Runs a program and its arguments with no input, in a container that ends with it.
    ///
    /// It is an error if either stream carries 64 MiB. If this process is killed, the container ends, and
    /// `cofferdam sync` or the next command brings in its last commits.
    pub fn output(&self, command: impl IntoIterator<Item: Into<OsString>>) -> Result<Output, Error> {
        let argv = command.into_iter().map(Into::into).collect();
        self.try_output(argv).map_err(|failure| Error(failure.into()))
    }

    fn try_output(&self, argv: Vec<OsString>) -> Result<Output, Failure> {
        let Launch { plan, job, .. } = self.resolve(argv)?;
        let (Captured { status, stdout, stderr }, notices) =
            Session::open(&plan, Supervision::Thread)?.capture(job)?;
        Ok(Output { status, stdout, stderr, notices })
    }

    fn resolve(&self, argv: Vec<OsString>) -> Result<Launch, Failure> {
        let (folders, workspace) = (Folders::of_user()?, Workspace::around(&self.folder)?);
        let settings = Settings::load(&folders.config)?;
        let rules = NetworkRequest {
            mode: self.mode.as_deref().map(str::parse).transpose()?,
            allow: self.allowed.iter().map(|rule| rule.parse()).collect::<Result<_, _>>()?,
            ..NetworkRequest::default()
        };
        let variables = self.variables.iter().map(|text| Variable::parse(text)).collect::<Result<_, _>>()?;
        let request = Request {
            folders,
            settings: &settings,
            workspace: &workspace,
            name: self.name.as_deref().map(str::parse).transpose()?,
            remove: true,
            transport: None,
            mounts: &self.mounts,
            hide: &[],
            network: Network::resolve(rules, &settings.network, &workspace.remote_urls()?, None)?,
            limits: Default::default(),
            hooks: Default::default(),
            preparation: Vec::new(),
            profile: None,
            purpose: Purpose::Run,
            invocation: Invocation { argv, variables, allowlist: None },
        };
        cofferdam_sandbox::resolve(request, || {
            let engine = super::engine(self.engine.as_deref())?;
            Ok((engine.kind(), engine.image_to_run(&self.image)?, Default::default()))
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
