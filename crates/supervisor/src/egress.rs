//! The supervisor's side of the network: it starts the broker, and joins it to the channel.

mod ports;
mod secrets;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io::{self, PipeReader};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use cofferdam_broker::{Broker, Config, Host, Mode, Outside, Owner, Pending, Permit, Rule, Target};
use cofferdam_diagnostic::Failure;
use cofferdam_diagnostic::log::OrLog;
use cofferdam_wire::message::{self, Author};
use cofferdam_wire::{
    Channel, Environment, Job, NetworkCall, ProjectSetup, Route, Stream, ToGuest,
};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::error::SandboxError;
use crate::git::Git;
use crate::journal::Journal;
use crate::off_loop::off_loop;
use crate::plan::{Network, Plan, Publish};
use crate::state::{Attention, Concern, Event, Port, Ports, Rules, SandboxFolder};

/// Every name takes connections on these, so that a refusal is explained and logged.
const USUAL_PORTS: [u16; 3] = [22, 80, 443];
/// Of refusals, and again of failures. Later ones are only logged.
const MAX_TOLD: usize = 5;
/// Enough for every stream of the channel.
const DESCRIPTORS: u64 = 8192;

#[derive(Clone)]
pub(crate) struct Egress {
    broker: Arc<Broker>,
    for_services: Arc<Broker>,
    shared: Arc<Shared>,
}

struct Shared {
    network: Network,
    folder: SandboxFolder,
    journal: Journal,
    refusals: Told,
    failures: Told,
    git: OnceLock<Git>,
    /// It is held while rules are added, too.
    published: tokio::sync::Mutex<Vec<Publish>>,
}

/// The hosts that the user has heard of.
#[derive(Default)]
struct Told(Mutex<BTreeSet<String>>);

impl Told {
    fn once(&self, subject: &str, text: String, journal: &Journal) {
        let mut told = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if told.len() < MAX_TOLD && told.insert(subject.to_owned()) {
            let more = if told.len() == MAX_TOLD {
                "\n`cofferdam net log` shows any more"
            } else {
                ""
            };
            journal.notice(text + more);
        }
    }
}

impl Egress {
    /// It blocks. A secret's command is killed once the other end of `cancel` is closed.
    pub(crate) fn new(plan: &Plan, journal: Journal, cancel: &PipeReader) -> Result<Self, Failure> {
        let (network, folder) = (plan.network.clone(), plan.folder());
        let mut policy = network.policy.clone();
        if network.is_direct() {
            journal.notice(
                "--net direct: no rule or log applies, and the host and its networks can be reached".into(),
            );
            // Services have no network of their own, so the broker still serves them.
            policy.mode = Mode::Public;
        }
        let kept = Rules::load(&folder)?.permits().chain(network.saved.clone());
        for permit in kept.filter(|_| network.policy.mode.is_brokered()) {
            if let Err(clash) = Publish::check_free(&network.publish, &permit.rule) {
                journal.notice(format!("{clash}, so the stored rule for it is left out"));
            } else if let Err(overruled) = policy.add(permit) {
                journal.notice(overruled.to_string());
            }
        }
        let mut secrets = Vec::new();
        for secret in &network.secrets {
            secrets.push(secrets::unlock(secret, plan, cancel)?);
        }
        let (outside, trouble) = Outside::system();
        if let Some(trouble) = trouble {
            journal.notice(format!("the host's trust store is empty: {trouble}"));
        }
        raise_descriptor_limit();

        let (sandbox, log_folder) = (folder.name.to_string(), folder.path().to_owned());
        let (refusals, failures, git, published) = Default::default();
        let shared = Arc::new(Shared {
            network,
            folder,
            journal,
            refusals,
            failures,
            git,
            published,
        });
        let broker = Broker::new(Config {
            sandbox,
            policy,
            secrets,
            login: shared.network.login.clone(),
            log_folder,
            outside,
            owner: shared.clone(),
        })?;
        Ok(Self {
            for_services: broker.for_services(),
            broker,
            shared,
        })
    }

    /// What every command gets.
    pub(crate) fn variables(&self) -> Environment {
        let Network {
            secrets,
            git_rewrites,
            ..
        } = &self.shared.network;
        let mut env: Environment = secrets
            .iter()
            .map(|secret| (secret.name.clone(), secret.placeholder().into()))
            .collect();
        // Its report would be refused, and the user told of it, on every use.
        env.insert("GH_TELEMETRY".into(), "false".into());
        if !git_rewrites.is_empty() {
            env.insert(
                "GIT_CONFIG_PARAMETERS".into(),
                git_parameters(git_rewrites).into(),
            );
        }
        env
    }

    pub(crate) fn for_guest(&self) -> cofferdam_wire::Network {
        let policy = self.broker.policy();
        let usual = USUAL_PORTS.map(|port| Route::Named {
            hosts: "*".into(),
            port,
        });
        let sources = policy
            .sources
            .iter()
            .filter_map(|it| Some(it.target()?.into()));
        let implied: Vec<Rule> = sources.chain(policy.implied.clone()).collect();
        let implied = implied
            .iter()
            .filter(|rule| !rule.host().is_some_and(Host::is_local));
        let secure = policy
            .sources
            .iter()
            .filter(|it| it.url.starts_with("https:"));
        let names = secure.filter_map(|source| match source.target()?.host {
            Host::Name(name) => Some(name),
            Host::Address(_) => None,
        });
        cofferdam_wire::Network {
            sources: names.collect(),
            brokered: !self.shared.network.is_direct(),
            routes: policy
                .allow
                .iter()
                .chain(&policy.allow_read)
                .chain(implied)
                .map(route)
                .chain(usual)
                .collect(),
            certificates: self.broker.certificates(),
            ..Default::default()
        }
    }

    /// Publishes the ports. `git` says what a push may move.
    pub(crate) async fn attach(&self, channel: &Channel, git: Git) -> Result<(), Failure> {
        self.shared.git.get_or_init(|| git);
        let folder = self.shared.folder.clone();
        let mut wanted = self.shared.network.publish.clone();
        for (port, host_port) in off_loop(move || Ports::load(&folder)).await?.added {
            let added = Publish { port, host_port };
            if wanted.iter().all(|it| it.port != port) && self.check_no_loop(added).is_ok() {
                wanted.push(added);
            }
        }
        self.publish(&wanted, false, channel).await.map(drop)
    }

    /// Returns all that are published, as they turned out. Those that are `added` last until `rm`.
    pub(crate) async fn publish(
        &self,
        wanted: &[Publish],
        added: bool,
        channel: &Channel,
    ) -> Result<Vec<Publish>, Failure> {
        let Shared {
            folder,
            journal,
            published,
            ..
        } = &*self.shared;
        let mut published = published.lock().await;
        if wanted.is_empty() {
            return Ok(published.clone());
        }
        wanted.iter().try_for_each(|it| self.check_no_loop(*it))?;
        let of = folder.clone();
        let mut stored = off_loop(move || Ports::load(&of)).await?;
        let before = stored.clone();
        for wanted in wanted {
            let earlier = stored
                .moved
                .get(&wanted.port)
                .filter(|it| it.0 == wanted.host_port)
                .map(|it| it.1);
            let place = Publish {
                host_port: earlier.unwrap_or(wanted.host_port),
                ..*wanted
            };
            stored
                .added
                .extend(added.then_some((wanted.port, wanted.host_port)));
            if published.contains(&place) {
                continue;
            }
            let (got, listener) = ports::listen(*wanted, earlier)
                .await
                .map_err(SandboxError::Port)?;
            if got != place {
                journal.notice(format!(
                    "the host's port {} is not free, so port {} is at localhost:{}",
                    place.host_port, got.port, got.host_port
                ));
                stored
                    .moved
                    .insert(got.port, (wanted.host_port, got.host_port));
            }
            tokio::spawn(ports::forward(listener, got.port, channel.clone()));
            published.push(got);
        }
        let ports = published
            .iter()
            .map(|&Publish { port, host_port }| Port { port, host_port });
        journal.record(Event::Published {
            ports: ports.collect(),
        });
        if stored != before {
            let of = folder.clone();
            off_loop(move || stored.save(&of)).await?;
        }
        Ok(published.clone())
    }

    fn check_no_loop(&self, wanted: Publish) -> Result<(), SandboxError> {
        let policy = self.broker.policy();
        let mut rules = policy.allow.iter().chain(&policy.allow_read);
        rules.try_for_each(|rule| Publish::check_free(&[wanted], rule))
    }

    /// With no host and port, the client takes us for its proxy.
    pub(crate) async fn serve(&self, is_service: bool, stream: Stream, to: Option<(String, u16)>) {
        let broker = if is_service {
            &self.for_services
        } else {
            &self.broker
        }
        .clone();
        match to {
            None => broker.serve_proxy(Box::new(stream)).await,
            Some((host, port)) => broker.serve_direct(Box::new(stream), &host, port).await,
        }
    }

    pub(crate) fn without_secrets(&self, text: &str) -> String {
        self.broker.conceal(text)
    }

    /// Keeps the secrets' values out of a command, whichever variable or argument would bring them
    /// in.
    pub(crate) fn conceal(&self, job: &mut Job) {
        for secret in &self.shared.network.secrets {
            job.env
                .entry(secret.name.clone())
                .and_modify(|value| *value = secret.placeholder().into());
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
        project
            .env
            .retain(|(name, _)| self.shared.network.secret(name).is_none());
        for (_, value) in &mut project.env {
            *value = self.broker.conceal(value);
        }
    }

    pub(crate) async fn allow(&self, rules: Vec<Permit>, channel: &Channel) -> Result<(), Failure> {
        let published = self.shared.published.lock().await;
        let mut policy = self.broker.policy().as_ref().clone();
        policy.mode = self.shared.network.policy.mode;
        for permit in &rules {
            policy.add(permit.clone())?;
            Publish::check_free(&published, &permit.rule)?;
        }
        for permit in &rules {
            open(route(&permit.rule), channel)
                .await
                .map_err(SandboxError::Port)?;
        }
        let folder = self.shared.folder.clone();
        if !rules.is_empty() {
            let kept = rules.clone();
            off_loop(move || Rules::add(&folder, &kept)).await?;
            self.broker.set_policy(policy);
            let is_allowed = |host: &str| {
                let target = Target::parse(host, 443);
                target.is_ok_and(|target| rules.iter().any(|it| it.rule.allows(&target)))
            };
            self.shared.journal.relieve(|it| {
                it.kind == Concern::Refused && it.host.as_deref().is_some_and(is_allowed)
            });
        }
        Ok(())
    }
}

/// Lets a service's programs reach what these allow with no proxy. Only the private engine has the
/// host's ports on its localhost.
pub(crate) async fn open_beside(
    rules: &[Permit],
    is_engine: bool,
    channel: &Channel,
) -> io::Result<()> {
    let routes = rules.iter().map(|it| route(&it.rule));
    for route in routes.filter(|it| is_engine || !matches!(it, Route::Local { .. })) {
        open(route, channel).await?;
    }
    Ok(())
}

impl Owner for Shared {
    fn branches(&self, creating: Vec<String>) -> Pending<Vec<String>> {
        match self.git.get() {
            Some(git) => Box::pin(git.clone().pushable(creating)),
            None => Box::pin(async { Vec::new() }),
        }
    }

    fn loss(&self, moves: Vec<[String; 3]>) -> Pending<Option<String>> {
        match self.git.get() {
            Some(git) => Box::pin(git.clone().loss(moves)),
            None => Box::pin(async { Some("the sandbox is still starting".into()) }),
        }
    }

    fn refused(&self, target: &Target, why: &str, remedy: &str) {
        let text = format!("refused {target}: {why}. To allow it{remedy}");
        self.raise(Concern::Refused, target, &text);
        self.refusals.once(remedy, text, &self.journal);
    }

    fn failed(&self, target: &Target, why: &str) {
        let text = format!("could not reach {target}: {why}");
        // A page that the agent mistyped is nothing to see to.
        if self
            .network
            .policy
            .allow
            .iter()
            .any(|rule| rule.allows(target))
        {
            self.raise(Concern::Unreachable, target, &text);
        }
        self.failures.once(&target.to_string(), text, &self.journal);
    }

    fn reached(&self, target: &Target) {
        self.journal
            .relieve(|it| it.kind == Concern::Unreachable && it.host == Some(target.to_string()));
    }
}

impl Shared {
    fn raise(&self, kind: Concern, target: &Target, detail: &str) {
        let host = Some(target.to_string());
        self.journal.raise(Attention {
            host,
            ..Attention::new(kind, detail)
        });
    }
}

/// A rule with no port is served by the usual ones. Its route says that its name exists.
fn route(rule: &Rule) -> Route {
    let port = rule.port().unwrap_or(443);
    if rule.host().is_some_and(Host::is_local) {
        return Route::Local { port };
    }
    let hosts = rule.hosts();
    Route::Named { hosts, port }
}

async fn open(route: Route, channel: &Channel) -> io::Result<()> {
    let mut stream = channel
        .open(&ToGuest::Network(NetworkCall::Open(route)))
        .await?;
    let answer = message::receive(&mut stream, Author::Sandbox);
    let answer: Result<(), String> = crate::control::from_guest("open a port", answer).await?;
    answer.map_err(io::Error::other)
}

/// The value of `GIT_CONFIG_PARAMETERS`, which is how git passes `-c` on. Agents and users keep
/// `GIT_CONFIG_COUNT`.
fn git_parameters(rewrites: &BTreeMap<String, String>) -> String {
    let setting = |(from, to)| {
        format!(
            "'{}'",
            format!("url.{to}.insteadof={from}").replace('\'', r"'\''")
        )
    };
    rewrites.iter().map(setting).collect::<Vec<_>>().join(" ")
}

/// macOS starts a process with 256, and Linux with 1024.
fn raise_descriptor_limit() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.unwrap_or(DESCRIPTORS).min(DESCRIPTORS);
    if current.is_some_and(|current| current < wanted) {
        setrlimit(
            Resource::Nofile,
            Rlimit {
                current: Some(wanted),
                maximum,
            },
        )
        .or_log("allow more descriptors");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn git_reads_a_rewrite_that_holds_a_quote() {
        let rewrites = [(
            "ssh://o'dd@git.test:2222/".into(),
            "https://git.test/".into(),
        )]
        .into();
        let mut git = std::process::Command::new("git");
        git.args(["ls-remote", "--get-url", "ssh://o'dd@git.test:2222/a.git"]);
        let output = git
            .env("GIT_CONFIG_PARAMETERS", git_parameters(&rewrites))
            .output()
            .unwrap();
        assert_eq!(output.stdout, b"https://git.test/a.git\n");
    }
}
