//! What all of a sandbox's connections share: the rules, the secrets, the way out and the log.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Semaphore, watch};
use tokio::time::timeout;

use crate::certificate::Identity;
use crate::dial::Pending;
use crate::host::Target;
use crate::log::Log;
use crate::policy::Policy;
use crate::pool::Pool;
use crate::refusal::Refusal;
use crate::secret::Unlocked;
use crate::upstream::{Cargo, Link, Outside};

const CONNECT_DEADLINE: Duration = Duration::from_secs(30);

/// What the broker asks of the program that runs it.
pub trait Owner: Send + Sync {
    /// The full names of the branches that a push may move, if it creates the refs in `creating`.
    fn branches(&self, creating: Vec<String>) -> Pending<Vec<String>>;

    /// A connection was refused, and `command` would allow it.
    fn refused(&self, target: &Target, command: &str);

    /// A connection was allowed, and could not be made. It is called for each, of maybe thousands.
    fn failed(&self, _target: &Target, _why: &str) {}
}

pub(crate) struct Gate {
    pub(crate) sandbox: String,
    pub(crate) policy: watch::Sender<Arc<Policy>>,
    pub(crate) secrets: Vec<Unlocked>,
    pub(crate) identity: Option<Identity>,
    pub(crate) log: Arc<Log>,
    pub(crate) outside: Outside,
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
            .filter(|own| own.secret.goes_to(target))
            .collect()
    }

    /// Whether the broker ends TLS for this target, and so no tunnel may reach it.
    pub(crate) fn intercepts(&self, target: &Target) -> bool {
        !self.secrets_for(target).is_empty()
    }

    /// Every connection to the outside is judged, made and logged here.
    pub(crate) async fn open(&self, target: &Target, cargo: Cargo) -> Result<Link, Refusal> {
        let link = in_time(self.outside.open(&self.policy(), target, cargo)).await?;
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
            } else if let Some(command) = refusal.remedy(target, &self.sandbox) {
                self.owner.refused(target, &command);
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
