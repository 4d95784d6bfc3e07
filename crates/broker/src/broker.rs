//! Takes a connection from the sandbox, and refuses it, tunnels it, or reads it as HTTP.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use cofferdam_diagnostic::log::OrLog;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::sync::{Mutex, Semaphore, watch};
use tokio::time::timeout;

use crate::certificate::Authority;
use crate::gate::{Gate, Owner};
use crate::http::{self, Entrance, Passage, Protocol};
use crate::leads::Leads;
use crate::lfs::Seal;
use crate::log::Log;
use crate::pool::Pool;
use crate::refusal::Refusal;
use crate::{BrokerError, Io, Login, Outside, Policy, Target, Unlocked};

/// How long a refused client has to show that it speaks HTTP, and so can be told why.
const FIRST_WORD: Duration = Duration::from_millis(500);
const READ_AHEAD: usize = 128;
const IDLE_CONNECTIONS: usize = 256;
const IDLE_TIME: Duration = Duration::from_secs(10);

pub struct Config {
    /// The sandbox's name, for the command that lifts a refusal.
    pub sandbox: String,
    pub policy: Policy,
    pub secrets: Vec<Unlocked>,
    pub login: Option<Login>,
    pub log_folder: PathBuf,
    pub outside: Outside,
    pub owner: Arc<dyn Owner>,
}

pub struct Broker {
    gate: Arc<Gate>,
}

impl Broker {
    pub fn new(config: Config) -> Result<Arc<Self>, BrokerError> {
        let Config {
            sandbox,
            policy,
            secrets,
            login,
            log_folder,
            outside,
            owner,
        } = config;
        let stored = login.as_ref().map(Login::read).transpose();
        let known_login = stored.map_err(BrokerError::Login)?.map(|it| it.digest());
        let log = Log::open(&log_folder).map_err(BrokerError::Log)?;
        let policy = watch::Sender::new(Arc::new(policy));
        let pool = Pool::new(IDLE_CONNECTIONS, Some(IDLE_TIME));
        let read_ahead = Arc::new(Semaphore::new(READ_AHEAD));
        let gate = Gate {
            sandbox,
            policy,
            secrets,
            login,
            known_login: Mutex::new(known_login.unwrap_or_default()),
            withheld: Vec::new(),
            authority: Arc::new(Authority::new()?),
            seal: Seal::new(),
            leads: Leads::default(),
            signposts: Mutex::default(),
            log,
            outside: Arc::new(outside),
            owner,
            pool,
            read_ahead,
        };
        Ok(Arc::new(Self {
            gate: Arc::new(gate),
        }))
    }

    /// A broker for the containers beside the agent's. It shares this one's rules, log, authority
    /// and owner. It has no credential, and can only read the hosts for which this one has any.
    pub fn for_services(&self) -> Arc<Self> {
        let agent = &self.gate;
        let secrets = agent.secrets.iter().flat_map(|own| &own.secret.hosts);
        let login = agent.login.iter().flat_map(|login| &login.hosts);
        let withheld = secrets.chain(login).chain(&agent.withheld);
        let gate = Gate {
            sandbox: agent.sandbox.clone(),
            policy: agent.policy.clone(),
            authority: agent.authority.clone(),
            log: agent.log.clone(),
            outside: agent.outside.clone(),
            owner: agent.owner.clone(),
            read_ahead: agent.read_ahead.clone(),
            withheld: withheld.cloned().collect(),
            // Each of these holds a credential, or what was got with one.
            secrets: Vec::new(),
            login: None,
            known_login: Mutex::default(),
            seal: Seal::new(),
            leads: Leads::default(),
            signposts: Mutex::default(),
            pool: Pool::new(IDLE_CONNECTIONS, Some(IDLE_TIME)),
        };
        Arc::new(Self {
            gate: Arc::new(gate),
        })
    }

    /// What programs inside should trust, as PEM: the broker's authority, and the host's.
    pub fn certificates(&self) -> Vec<String> {
        let own = [self.gate.authority.pem.clone()].into_iter();
        own.chain(self.gate.outside.roots()).collect()
    }

    pub fn policy(&self) -> Arc<Policy> {
        self.gate.policy()
    }

    /// It applies to every connection from now on.
    pub fn set_policy(&self, policy: Policy) {
        self.gate.policy.send_replace(Arc::new(policy));
    }

    /// `text` with a placeholder wherever it held a secret's value.
    pub fn conceal(&self, text: &str) -> String {
        self.gate
            .secrets
            .iter()
            .fold(text.to_owned(), |text, own| own.conceal(&text))
    }

    /// Serves a client that treats us as its HTTP proxy.
    pub async fn serve_proxy(self: Arc<Self>, client: Io) {
        http::serve(self.gate.clone(), client, Entrance::Proxy, Protocol::Http1).await;
    }

    /// Serves a client that believes it has reached this host and port.
    pub async fn serve_direct(self: Arc<Self>, client: Io, host: &str, port: u16) {
        let target = match host.parse() {
            Ok(host) => Target { host, port },
            Err(why) => {
                self.gate.refuse(None, &Refusal::BadRequest(why));
                return;
            }
        };
        match Passage::admit(&self.gate, &target).await {
            Ok(passage) => passage.carry(self.gate.clone(), client, target).await,
            Err(refusal) => {
                let text = self.gate.refuse(Some(&target), &refusal);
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
}
