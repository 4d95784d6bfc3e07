//! Meets a guest on another machine, and takes the link up again after each cut.

use std::process::{self, Stdio};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use cofferdam_diagnostic::log::{self, OrLog};
use cofferdam_spec::Limits;
use cofferdam_wire::link::{self, JOIN_ROLE, Keeper, Key, Link, WAIT_ROLE, Welcome};
use cofferdam_wire::message::{self, Author};
use cofferdam_wire::walls::SetupAnswer;
use cofferdam_wire::{Setup, Side, ToGuest};
use tokio::process::{ChildStdin, ChildStdout, Command};
use tokio::sync::watch;
use tokio::time::timeout;

use crate::attached::{Attached, Started};
use crate::error::EngineError;
use crate::first_process::FirstProcess;

const CALL_DEADLINE: Duration = Duration::from_secs(30);
const SETUP_DEADLINE: Duration = Duration::from_secs(120);
const PAUSES: [Duration; 2] = [Duration::from_millis(100), Duration::from_secs(5)];
/// A machine that has just woken needs a moment for its network, before the lease is given up.
const LEAST_ATTEMPTS: u32 = 3;
const FIRST_ATTEMPTS: u32 = 3;

/// The way to one container. Its methods may block.
pub(crate) trait Way: Send + Sync + 'static {
    /// Runs a second guest in it with these arguments, with stdio joined to ours. The command leads a process group.
    fn exec(&self, words: &[&str]) -> process::Command;

    /// Why it has ended, if the runtime says that it has.
    fn ending(&self) -> Option<String>;
}

/// The guest's arguments.
pub(crate) fn guest_words(container: &str, limits: &Limits) -> [String; 3] {
    let seconds = limits.lease().as_secs().to_string();
    [WAIT_ROLE.into(), container.into(), seconds]
}

/// Tells this machine's containers from those of another whose user has the same paths.
pub(crate) fn owner() -> String {
    let name = || rustix::system::uname().nodename().to_bytes().to_vec();
    cofferdam_store::digest(
        std::fs::read("/etc/machine-id").unwrap_or_else(|_| name()),
        16,
    )
}

pub(crate) async fn off_loop<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, EngineError> + Send + 'static,
) -> Result<T, EngineError> {
    let done = tokio::task::spawn_blocking(log::carried(work)).await;
    done.map_err(|panic| cofferdam_store::StoreError::from(std::io::Error::other(panic)))?
}

struct Caller {
    way: Arc<dyn Way>,
    container: String,
    key: Key,
    link: Link,
}

struct Connection {
    reader: ChildStdout,
    writer: ChildStdin,
    welcome: Welcome,
    _command: Attached,
}

enum Missed {
    /// The guest has been started anew, or is another supervisor's.
    Refused,
    Failed(String),
}

pub(crate) async fn meet(
    way: Arc<dyn Way>,
    container: &str,
    setup: Setup,
    fresh: bool,
) -> Result<Started, EngineError> {
    let not_started = |why: String| EngineError::NotStarted { why };
    let (link, channel, incoming) = Link::start(Side::Host);
    let mut caller = Caller {
        way,
        container: container.to_owned(),
        key: Key::new().map_err(|it| not_started(it.to_string()))?,
        link,
    };
    let mut attempts = 0;
    let first = loop {
        attempts += 1;
        match caller.call(true).await {
            Ok(connection) => break connection,
            Err(Missed::Refused) => {
                return Err(not_started("its guest obeys another supervisor".into()));
            }
            Err(Missed::Failed(words)) => match caller.ending().await {
                None if attempts < FIRST_ATTEMPTS => {}
                ending => {
                    return Err(not_started(
                        ending.map_or(words.clone(), |it| format!("{it}: {words}")),
                    ));
                }
            },
        }
    };
    tracing::debug!("the channel is open");
    let (cut, cuts) = watch::channel(None);
    let attached = Attached::far(
        tokio::spawn(async move { caller.keep(first, &cut).await }),
        cuts,
    );
    let answer = async {
        let mut stream = channel.open(&ToGuest::Setup(Box::new(setup))).await?;
        message::receive::<SetupAnswer>(&mut stream, Author::Sandbox).await
    };
    let answer = async { timeout(SETUP_DEADLINE, answer).await? }.await;
    Ok(Started {
        notices: answer.map_err(|it| not_started(format!("its guest gave no answer: {it}")))??,
        channel,
        incoming,
        fresh,
        first_process: FirstProcess::default(),
        attached,
    })
}

impl Caller {
    async fn call(&mut self, is_first: bool) -> Result<Connection, Missed> {
        let mut command = Command::from(self.way.exec(&[JOIN_ROLE, &self.container]));
        command
            .current_dir("/")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = command
            .spawn()
            .map_err(|it| Missed::Failed(it.to_string()))?;
        let pipes = child.stdout.take().zip(child.stdin.take());
        let command = Attached::of(child);
        if let Some((mut reader, mut writer)) = pipes {
            let called = link::call(
                &mut reader,
                &mut writer,
                &self.key,
                is_first,
                self.link.received(),
            );
            if let Some(Ok(welcome)) = timeout(CALL_DEADLINE, called)
                .await
                .or_log("call the guest")
            {
                let welcome = welcome.ok_or(Missed::Refused)?;
                return Ok(Connection {
                    reader,
                    writer,
                    welcome,
                    _command: command,
                });
            }
        }
        Err(Missed::Failed(command.end_within(PAUSES[0]).await.words()))
    }

    async fn ending(&self) -> Option<String> {
        let way = self.way.clone();
        off_loop(move || Ok(way.ending())).await.ok()?
    }

    /// Returns why the link has ended. `cut` holds the lease while there is no connection.
    async fn keep(
        mut self,
        mut connection: Connection,
        cut: &watch::Sender<Option<Duration>>,
    ) -> String {
        // Only the first answer came before any command ran.
        let lease = connection.welcome.lease;
        loop {
            let Connection {
                reader,
                writer,
                welcome,
                _command,
            } = connection;
            let carried =
                self.link
                    .carry(reader, writer, welcome.received, Keeper::Host(&self.key));
            match carried.await {
                Ok(()) => return "the container has ended".into(),
                Err(error) if error.kind() == std::io::ErrorKind::InvalidData => {
                    return error.to_string();
                }
                Err(error) => tracing::debug!("the connection is cut: {error}"),
            }
            drop(_command);
            cut.send_replace(Some(lease));
            connection = match self.call_again(lease).await {
                Ok(connection) => connection,
                Err(why) => return why,
            };
            tracing::debug!("the connection is back");
            cut.send_replace(None);
        }
    }

    async fn call_again(&mut self, lease: Duration) -> Result<Connection, String> {
        // This clock goes on while the machine sleeps.
        let (since, mut attempts) = (SystemTime::now(), 0);
        loop {
            tokio::time::sleep(PAUSES[1].min(PAUSES[0] * 2_u32.saturating_pow(attempts.min(8))))
                .await;
            attempts += 1;
            let words = match self.call(false).await {
                Ok(connection) => return Ok(connection),
                Err(Missed::Refused) => return Err("its container was started anew".into()),
                Err(Missed::Failed(words)) => words,
            };
            tracing::debug!("cannot reach the guest: {words}");
            if let Some(why) = self.ending().await {
                return Err(why);
            } else if attempts >= LEAST_ATTEMPTS && since.elapsed().is_ok_and(|it| it > lease) {
                let seconds = lease.as_secs();
                return Err(format!(
                    "it was out of reach for its lease of {seconds} s: {words}"
                ));
            }
        }
    }
}
