//! The supervisor's side of the network: it starts the broker, and joins it to the channel.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use cofferdam_broker::{Broker, Config, Host, Outside, Owner, Pending, Rule, Target};
use cofferdam_diagnostic::Failure;
use cofferdam_runtime::Container;
use cofferdam_wire::message::{self, Author};
use cofferdam_wire::{
    Channel, Environment, Job, NetworkCall, ProjectSetup, Route, Setup, Stream, ToGuest, ToHost,
};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::manage::{self, Order};
use super::{Network, NetworkError, Publish, publish, remote, values};
use crate::state::SandboxFolder;
use crate::supervisor::Notices;
use crate::{Plan, container};

/// Every name takes connections on these, so that a refusal is explained and logged.
const USUAL_PORTS: [u16; 3] = [22, 80, 443];
/// Later refusals are only logged.
const MAX_TOLD: usize = 5;
/// Enough for every stream of the channel.
const DESCRIPTORS: u64 = 8192;

type Branches = Box<dyn Fn(Vec<String>) -> Pending<Vec<String>> + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Egress {
    broker: Arc<Broker>,
    shared: Arc<Shared>,
}

struct Shared {
    network: Network,
    folder: SandboxFolder,
    notices: Notices,
    told: Mutex<BTreeSet<String>>,
    running: OnceLock<Running>,
}

/// What exists only once the container does.
struct Running {
    channel: Channel,
    published: Vec<Publish>,
    branches: Branches,
}

impl Egress {
    pub(crate) async fn new(plan: &Plan, notices: Notices) -> Result<Self, Failure> {
        let (network, folder) = (plan.network.clone(), SandboxFolder::new(&plan.folders, &plan.name));
        let mut policy = network.policy.clone();
        if network.is_direct() {
            notices.send(
                "--net direct: no rule or log applies, and the host and its networks can be reached".into(),
            );
        }
        for rule in manage::stored(&folder)?.into_iter().filter(|_| network.policy.mode.is_brokered()) {
            if let Err(clash) = publish::check_free(&network.publish, &rule) {
                notices.send(format!("{clash}, so the stored rule for it is left out"));
            } else if let Err(overruled) = policy.permit(rule) {
                notices.send(overruled.to_string());
            }
        }
        let mut secrets = Vec::new();
        for secret in &network.secrets {
            secrets.push(values::unlock(secret, &plan.folders.home).await?);
        }
        let (outside, trouble) = Outside::system();
        if let Some(trouble) = trouble {
            notices.send(format!("the host's trust store is empty: {trouble}"));
        }
        raise_descriptor_limit();

        let log_folder = folder.path().to_owned();
        let shared =
            Arc::new(Shared { network, folder, notices, told: Mutex::default(), running: OnceLock::new() });
        let sandbox = plan.name.to_string();
        let broker =
            Broker::new(Config { sandbox, policy, secrets, log_folder, outside, owner: shared.clone() })?;
        Ok(Self { broker, shared })
    }

    pub(crate) fn setup(&self, container: &Container) -> Setup {
        let Network { secrets, git_rewrites, .. } = &self.shared.network;
        let mut env: Environment =
            secrets.iter().map(|secret| (secret.name.clone(), secret.placeholder().into())).collect();
        if !git_rewrites.is_empty() {
            env.insert("GIT_CONFIG_PARAMETERS".into(), remote::git_parameters(git_rewrites).into());
        }
        let policy = self.broker.policy();
        let usual = USUAL_PORTS.map(|port| Route::Named { hosts: "*".into(), port });
        let implied = policy.implied.iter().filter(|rule| !rule.host().is_some_and(Host::is_local));
        let network = cofferdam_wire::Network {
            brokered: !self.shared.network.is_direct(),
            routes: policy.allow.iter().chain(implied).filter_map(route).chain(usual).collect(),
            certificates: self.broker.certificates(),
        };
        container::setup(container, env, network)
    }

    /// Publishes the ports. `branches` gives those that a push may move.
    pub(crate) async fn attach(&self, channel: &Channel, branches: Branches) -> Result<(), Failure> {
        let mut published = Vec::new();
        for wanted in &self.shared.network.publish {
            let (got, listener) = publish::listen(*wanted)
                .await
                .map_err(|error| NetworkError::Port { why: error.to_string() })?;
            if got != *wanted {
                self.shared.notices.send(format!(
                    "the host's port {} is not free, so port {} is at localhost:{}",
                    wanted.host_port, got.port, got.host_port
                ));
            }
            tokio::spawn(publish::forward(listener, got.port, channel.clone()));
            published.push(got);
        }
        self.shared.running.get_or_init(|| Running { channel: channel.clone(), published, branches });
        Ok(())
    }

    pub(crate) async fn serve(self, mut stream: Stream) {
        match message::receive(&mut stream, Author::Sandbox).await {
            Ok(ToHost::Proxy) => self.broker.serve_proxy(Box::new(stream)).await,
            Ok(ToHost::Direct { host, port }) => {
                self.broker.serve_direct(Box::new(stream), &host, port).await
            }
            Err(_) => {}
        }
    }

    /// Keeps the secrets' values out of a command, whichever variable or argument would bring them in.
    pub(crate) fn conceal(&self, job: &mut Job) {
        for secret in &self.shared.network.secrets {
            job.env.entry(secret.name.clone()).and_modify(|value| *value = secret.placeholder().into());
        }
        for text in job.argv.iter_mut().chain(job.env.values_mut()) {
            let shown = text.to_string_lossy();
            let concealed = self.broker.conceal(&shown);
            if concealed != shown {
                *text = OsString::from(concealed);
            }
        }
    }

    /// The same for a project's variables, which may have been granted one of the host's.
    pub(crate) fn conceal_project(&self, project: &mut ProjectSetup) {
        project.env.retain(|(name, _)| self.shared.network.secret(name).is_none());
        for (_, value) in &mut project.env {
            *value = self.broker.conceal(value);
        }
    }

    pub(crate) async fn obey(&self, order: Order) -> Result<Vec<Publish>, Failure> {
        let name = self.shared.folder.name.clone();
        let running = self.shared.running.get().ok_or(NetworkError::NotRunning { name })?;
        if let Order::Allow(rules) = order {
            let widened = || {
                let mut policy = self.broker.policy().as_ref().clone();
                rules.iter().try_for_each(|rule| policy.permit(rule.clone())).map(|()| policy)
            };
            widened()?;
            rules.iter().try_for_each(|rule| publish::check_free(&running.published, rule))?;
            for route in rules.iter().filter_map(route) {
                open(route, &running.channel).await.map_err(|why| NetworkError::Port { why })?;
            }
            manage::store(&self.shared.folder, &rules)?;
            // Made anew, since another order may have been obeyed meanwhile.
            self.broker.set_policy(widened()?);
        }
        Ok(running.published.clone())
    }
}

impl Owner for Shared {
    fn branches(&self, creating: Vec<String>) -> Pending<Vec<String>> {
        match self.running.get() {
            Some(running) => (running.branches)(creating),
            None => Box::pin(async { Vec::new() }),
        }
    }

    fn refused(&self, target: &Target, command: &str) {
        let mut told = self.told.lock().unwrap_or_else(PoisonError::into_inner);
        if told.len() < MAX_TOLD && told.insert(command.to_owned()) {
            let more = if told.len() == MAX_TOLD { "; `cofferdam net log` shows any more" } else { "" };
            self.notices.send(format!("refused {target}; allow it with --allow, or with `{command}`{more}"));
        }
    }
}

/// A rule with no port needs no route beyond the usual ones.
fn route(rule: &Rule) -> Option<Route> {
    let port = rule.port()?;
    let is_local = rule.host().is_some_and(Host::is_local);
    Some(if is_local { Route::Local { port } } else { Route::Named { hosts: rule.hosts(), port } })
}

async fn open(route: Route, channel: &Channel) -> Result<(), String> {
    let asked = async {
        let mut stream = channel.open(&ToGuest::Network(NetworkCall::Open(route))).await?;
        message::receive(&mut stream, Author::Sandbox).await
    };
    asked.await.map_err(|error| error.to_string())?
}

/// macOS starts a process with 256, and Linux with 1024.
fn raise_descriptor_limit() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.unwrap_or(DESCRIPTORS).min(DESCRIPTORS);
    if current.is_some_and(|current| current < wanted) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    }
}
