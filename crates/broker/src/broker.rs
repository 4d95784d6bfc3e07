//! Takes a connection from the sandbox, and refuses it, tunnels it, or reads it as HTTP.

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use cofferdam_diagnostic::log::OrLog;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::sync::watch;
use tokio::time::timeout;

use crate::certificate::Identity;
use crate::host::HTTP;
use crate::http::{self, Entrance};
use crate::log::Log;
use crate::refusal::Refusal;
use crate::upstream::{Cargo, Link};
use crate::{BrokerError, Host, Io, Outside, Pending, Policy, Rule, Target, Unlocked, tunnel};

const CONNECT_DEADLINE: Duration = Duration::from_secs(30);
/// How long a refused client has to show that it speaks HTTP, and so can be told why.
const FIRST_WORD: Duration = Duration::from_millis(500);

/// What the broker asks of the program that runs it.
pub trait Owner: Send + Sync {
    /// The full names of the branches that a push may move, if it creates the refs in `creating`.
    fn branches(&self, creating: Vec<String>) -> Pending<Vec<String>>;

    /// A connection was refused, and `command` would allow it.
    fn refused(&self, target: &Target, command: &str);
}

pub struct Config {
    /// The sandbox's name, for the command that lifts a refusal.
    pub sandbox: String,
    pub policy: Policy,
    pub secrets: Vec<Unlocked>,
    pub log_folder: PathBuf,
    pub outside: Outside,
    pub owner: Arc<dyn Owner>,
}

pub struct Broker {
    sandbox: String,
    policy: watch::Sender<Arc<Policy>>,
    secrets: Vec<Unlocked>,
    identity: Option<Identity>,
    log: Arc<Log>,
    outside: Outside,
    pub(crate) owner: Arc<dyn Owner>,
}

/// How an allowed connection goes on.
pub(crate) enum Passage {
    Tunnel(Io),
    /// Its requests are read, and sent on one by one.
    Inspected,
}

impl Broker {
    pub fn new(config: Config) -> Result<Arc<Self>, BrokerError> {
        let Config {
            sandbox,
            policy,
            secrets,
            log_folder,
            outside,
            owner,
        } = config;
        let hosts = secrets
            .iter()
            .flat_map(|own| &own.secret.hosts)
            .filter_map(Rule::host);
        let mut names: BTreeSet<String> = hosts.clone().map(Host::bare).collect();
        if hosts.clone().any(Host::is_local) {
            names.extend(["localhost", "127.0.0.1", "::1"].map(Into::into));
        }
        let identity = if names.is_empty() {
            None
        } else {
            Some(Identity::new(names.into_iter().collect())?)
        };
        let log = Log::open(&log_folder).map_err(BrokerError::Log)?;
        let policy = watch::Sender::new(Arc::new(policy));
        Ok(Arc::new(Self {
            sandbox,
            policy,
            secrets,
            identity,
            log,
            outside,
            owner,
        }))
    }

    /// What programs inside should trust, as PEM: the broker's authority, if it has one, and the
    /// host's.
    pub fn certificates(&self) -> Vec<String> {
        self.identity
            .iter()
            .map(|identity| identity.authority.clone())
            .chain(self.outside.roots())
            .collect()
    }

    pub fn policy(&self) -> Arc<Policy> {
        self.policy.borrow().clone()
    }

    /// It applies to every connection from now on.
    pub fn set_policy(&self, policy: Policy) {
        self.policy.send_replace(Arc::new(policy));
    }

    /// `text` with a placeholder wherever it held a secret's value.
    pub fn conceal(&self, text: &str) -> String {
        self.secrets
            .iter()
            .fold(text.to_owned(), |text, own| own.conceal(&text))
    }

    /// Serves a client that treats us as its HTTP proxy.
    pub async fn serve_proxy(self: Arc<Self>, client: Io) {
        http::serve(self, client, Entrance::Proxy).await;
    }

    /// Serves a client that believes it has reached this host and port.
    pub async fn serve_direct(self: Arc<Self>, client: Io, host: &str, port: u16) {
        let target = match host.parse() {
            Ok(host) => Target { host, port },
            Err(why) => {
                self.refuse(None, &Refusal::BadRequest(why));
                return;
            }
        };
        match self.admit(&target).await {
            Ok(passage) => self.carry(client, target, passage).await,
            Err(refusal) => {
                let text = self.refuse(Some(&target), &refusal);
                let mut client = BufReader::new(client);
                let first = timeout(FIRST_WORD, client.fill_buf())
                    .await
                    .ok()
                    .and_then(Result::ok);
                if first
                    .and_then(<[u8]>::first)
                    .is_some_and(u8::is_ascii_uppercase)
                {
                    http::answer_once(Box::new(client), &refusal, &text).await;
                } else {
                    client.shutdown().await.or_log("close a refused connection");
                }
            }
        }
    }

    pub(crate) async fn admit(&self, target: &Target) -> Result<Passage, Refusal> {
        // On port 80 the Host header picks the site, so it must be seen.
        if !self.secrets_for(target).is_empty() || (target.port == HTTP && !target.host.is_local())
        {
            return self.policy().judge(target).map(|_| Passage::Inspected);
        }
        Ok(Passage::Tunnel(self.open(target, Cargo::Bytes).await?.io))
    }

    pub(crate) async fn carry(self: Arc<Self>, client: Io, target: Target, passage: Passage) {
        let carried = match passage {
            Passage::Tunnel(server) => {
                tunnel::checked(client, server, |name| self.may_ask_for(&target, name)).await
            }
            Passage::Inspected => self.clone().inspect(client, target.clone()).await,
        };
        if let Err(refusal) = carried {
            self.refuse(Some(&target), &refusal);
        }
    }

    /// One address can serve many sites, so the name in a tunnel's handshake must be allowed too.
    fn may_ask_for(&self, target: &Target, name: &Host) -> bool {
        let asked = Target {
            host: name.clone(),
            port: target.port,
        };
        target.host.is_local()
            || (self.policy().judge(&asked).is_ok() && self.secrets_for(&asked).is_empty())
    }

    async fn inspect(self: Arc<Self>, client: Io, target: Target) -> Result<(), Refusal> {
        let mut client = BufReader::new(client);
        let tls = client
            .fill_buf()
            .await
            .is_ok_and(|first| first.first() == Some(&tunnel::HANDSHAKE));
        let client: Io = if tls {
            let identity = self
                .identity
                .as_ref()
                .filter(|_| !self.secrets_for(&target).is_empty());
            let identity =
                identity.ok_or(Refusal::BadRequest("port 80 carries only plain HTTP"))?;
            let secured = identity.acceptor.accept(client).await.map_err(|_| {
                Refusal::BadRequest(
                    "the TLS handshake failed; the program may not trust the sandbox's authority",
                )
            })?;
            let asked = secured.get_ref().1.server_name();
            if !asked.is_none_or(|name| name.parse().is_ok_and(|host| target.host.is(&host))) {
                return Err(Refusal::NameMismatch);
            }
            Box::new(secured)
        } else {
            Box::new(client)
        };
        http::serve(self, client, Entrance::Fixed { target, tls }).await;
        Ok(())
    }

    /// Every connection to the outside is judged, made and logged here.
    pub(crate) async fn open(&self, target: &Target, cargo: Cargo) -> Result<Link, Refusal> {
        let policy = self.policy();
        let link = timeout(CONNECT_DEADLINE, self.outside.open(&policy, target, cargo))
            .await
            .map_err(|_| {
                Refusal::Unreachable(format!("no answer in {} s", CONNECT_DEADLINE.as_secs()))
            })??;
        let unlogged = |error: io::Error| {
            Refusal::Unreachable(format!(
                "the network log cannot be written: {}",
                error.kind()
            ))
        };
        Ok(Link {
            io: self.log.connection(target, link.io).map_err(unlogged)?,
            ..link
        })
    }

    pub(crate) fn secrets_for(&self, target: &Target) -> Vec<&Unlocked> {
        self.secrets
            .iter()
            .filter(|own| own.secret.goes_to(target))
            .collect()
    }

    /// Records a refusal, and returns its text.
    pub(crate) fn refuse(&self, target: Option<&Target>, refusal: &Refusal) -> String {
        self.log.refusal(target, refusal);
        if let Some(target) = target
            && let Some(command) = refusal.remedy(target, &self.sandbox)
        {
            self.owner.refused(target, &command);
        }
        refusal.explain(target, &self.sandbox)
    }
}
