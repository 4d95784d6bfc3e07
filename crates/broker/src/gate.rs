//! What all of a sandbox's connections share: the rules, the secrets, the way out and the log.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, Semaphore, watch};
use tokio::time::{Instant, timeout};

use crate::certificate::Authority;
use crate::dial::Pending;
use crate::host::Target;
use crate::leads::Leads;
use crate::lfs::Seal;
use crate::log::Log;
use crate::login::Login;
use crate::policy::{Grant, Policy, Scope};
use crate::pool::Pool;
use crate::refusal::Refusal;
use crate::rule::Rule;
use crate::secret::Unlocked;
use crate::source::Address;
use crate::upstream::{Cargo, Link, Outside};

const CONNECT_DEADLINE: Duration = Duration::from_secs(30);

/// What the broker asks of the program that runs it.
pub trait Owner: Send + Sync {
    /// The full names of the branches that a push may move, if it creates the refs in `creating`.
    fn branches(&self, creating: Vec<String>) -> Pending<Vec<String>>;

    /// What a push would take from the remote, if anything. Each move is a ref's name, the commit
    /// that the remote has or zeros, and the new one.
    fn loss(&self, moves: Vec<[String; 3]>) -> Pending<Option<String>>;

    /// A connection was refused, and `remedy` says what would allow it.
    fn refused(&self, target: &Target, why: &str, remedy: &str);

    /// A connection was allowed, and could not be made. It is called for each, of maybe thousands.
    fn failed(&self, _target: &Target, _why: &str) {}

    /// A connection was made.
    fn reached(&self, _target: &Target) {}
}

pub(crate) struct Gate {
    pub(crate) sandbox: String,
    pub(crate) policy: watch::Sender<Arc<Policy>>,
    pub(crate) secrets: Vec<Unlocked>,
    pub(crate) login: Option<Login>,
    /// The digest of the stored login, as of the last time that the sandbox heard of it.
    pub(crate) known_login: Mutex<String>,
    /// For services: the hosts that get a credential of the agent's.
    pub(crate) withheld: Vec<Rule>,
    pub(crate) seal: Seal,
    pub(crate) authority: Arc<Authority>,
    pub(crate) leads: Leads,
    /// Those that have answered, and when the others were last asked.
    pub(crate) signposts: Mutex<(Vec<Address>, Option<Instant>)>,
    pub(crate) log: Arc<Log>,
    pub(crate) outside: Arc<Outside>,
    pub(crate) owner: Arc<dyn Owner>,
    pub(crate) pool: Arc<Pool>,
    /// For pipelined requests, which the channel's limit on streams does not see.
    pub(crate) read_ahead: Arc<Semaphore>,
}

impl Gate {
    pub(crate) fn policy(&self) -> Arc<Policy> {
        self.policy.borrow().clone()
    }

    pub(crate) fn secrets_for(&self, target: &Target) -> Vec<&Unlocked> {
        self.secrets
            .iter()
            .filter(|own| own.secret.goes_to(target) && !own.secret.for_reading)
            .collect()
    }

    /// The logins of the package sources on this host.
    pub(crate) fn readers_for(&self, target: &Target) -> impl Iterator<Item = &Unlocked> {
        let all = self.secrets.iter();
        all.filter(|own| own.secret.goes_to(target) && own.secret.for_reading)
    }

    pub(crate) fn login_for(&self, target: &Target) -> Option<&Login> {
        self.login.as_ref().filter(|login| login.goes_to(target))
    }

    pub(crate) fn has_credential(&self, target: &Target) -> bool {
        !self.secrets_for(target).is_empty() || self.login_for(target).is_some()
    }

    /// By the rules, and then by where answers have led.
    pub(crate) fn judge(&self, target: &Target) -> Result<Grant, Refusal> {
        let is_withheld = || self.withheld.iter().any(|rule| rule.allows(target));
        match self.policy().judge(target) {
            Ok(grant) if grant.scope == Scope::Full && is_withheld() => Ok(Grant {
                scope: Scope::Withheld,
                ..grant
            }),
            Err(Refusal::NotAllowed) if let Some(reach) = self.leads.reach(target) => Ok(Grant {
                reach,
                scope: Scope::Led,
            }),
            judged => judged,
        }
    }

    /// Whether no tunnel may reach this target, since its requests must be seen or it is refused.
    pub(crate) fn intercepts(&self, target: &Target) -> bool {
        let is_open = self.judge(target).is_ok_and(|it| it.scope == Scope::Full);
        !is_open
            || self.has_credential(target)
            || self.readers_for(target).next().is_some()
            || self.leads.realms.any_at(target)
    }

    /// Every connection to the outside is judged, made and logged here.
    pub(crate) async fn open(&self, target: &Target, cargo: Cargo) -> Result<Link, Refusal> {
        let (policy, reach) = (self.policy(), self.judge(target)?.reach);
        let link = in_time(self.outside.open(&policy, reach, target, cargo)).await?;
        self.owner.reached(target);
        // The sandbox reads this, so it names no path of the host.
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

    /// Records a refusal, tells the owner, and returns its text.
    pub(crate) fn refuse(&self, target: Option<&Target>, refusal: &Refusal) -> String {
        self.log.refusal(target, refusal);
        if let Some(target) = target {
            if let Refusal::Unreachable(why) = refusal {
                self.owner.failed(target, why);
            } else if let Some(remedy) = refusal.remedy(target, &self.sandbox) {
                self.owner.refused(target, &refusal.to_string(), &remedy);
            }
        }
        refusal.explain(target, &self.sandbox)
    }
}

/// Bounds the wait for a connection.
pub(crate) async fn in_time<T>(
    wait: impl Future<Output = Result<T, Refusal>>,
) -> Result<T, Refusal> {
    let late = |_| Refusal::Unreachable(format!("no answer in {} s", CONNECT_DEADLINE.as_secs()));
    timeout(CONNECT_DEADLINE, wait).await.map_err(late)?
}
