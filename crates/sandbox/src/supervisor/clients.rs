//! Answers calls on the control socket, and counts the clients that keep the sandbox alive.

use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use cofferdam_diagnostic::Failure;
use cofferdam_wire::message::{self, Author};
use cofferdam_wire::{Channel, Environment, Job, NotStarted, ToGuest};
use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;
use tokio::sync::{Mutex, watch};

use super::console::Console;
use crate::control::{Call, Reply, Report};
use crate::git::Git;
use crate::network::Egress;
use crate::state::SandboxFolder;
use crate::status::Stored;
use crate::{Plan, SandboxError, State, Status};

/// What commands get to end by themselves after `stop`.
const STOP_GRACE: Duration = Duration::from_secs(2);
/// The sandbox can provoke notices, so their number is limited.
const MAX_NOTICES: usize = 100;

/// What every client is to be told, in order. One that joins later gets the earlier ones too.
#[derive(Clone, Default)]
pub(crate) struct Notices(watch::Sender<Vec<String>>);

impl Notices {
    pub(crate) fn send(&self, text: String) {
        self.0.send_if_modified(|all| {
            let fresh = all.len() < MAX_NOTICES && !all.contains(&text);
            all.extend(fresh.then_some(text));
            fresh
        });
    }
}

pub(super) struct Clients {
    pub(super) plan: Plan,
    pub(super) channel: Channel,
    pub(super) egress: Egress,
    pub(super) git: Git,
    pub(super) notices: Notices,
    status: watch::Sender<Stored>,
    /// The first command's variables.
    variables: OnceLock<Environment>,
    console: watch::Sender<Option<Arc<Console>>>,
    /// Held while a detached command runs.
    console_turn: Mutex<()>,
    /// It starts at one, for the client that started the supervisor, and never rises from zero.
    count: watch::Sender<usize>,
    stopping: watch::Sender<bool>,
    ending: watch::Sender<Option<Result<Report, Failure>>>,
}

impl Clients {
    pub(super) fn new(
        plan: Plan,
        channel: Channel,
        egress: Egress,
        git: Git,
        notices: Notices,
        status: Stored,
    ) -> Self {
        Self {
            plan,
            channel,
            egress,
            git,
            notices,
            status: watch::Sender::new(status),
            variables: OnceLock::new(),
            console: watch::Sender::default(),
            console_turn: Mutex::default(),
            count: watch::Sender::new(1),
            stopping: watch::Sender::default(),
            ending: watch::Sender::default(),
        }
    }

    pub(super) async fn all_left(&self) {
        let _ = self.count.subscribe().wait_for(|count| *count == 0).await;
    }

    pub(super) async fn stop_due(&self) {
        let _ = self.stopping.subscribe().wait_for(|due| *due).await;
    }

    pub(super) async fn console_ended(&self) {
        drop(self.console_turn.lock().await);
    }

    pub(super) fn end(&self, report: Result<Report, Failure>) {
        self.ending.send_replace(Some(report));
    }

    pub(super) fn update_status(&self, change: impl FnOnce(&mut Status)) {
        self.status.send_modify(|stored| change(&mut stored.status));
        if let Err(error) = self.status.borrow().save(&self.folder()) {
            self.notices.send(format!("`cofferdam ps` is out of date: {error}"));
        }
    }

    fn folder(&self) -> SandboxFolder {
        SandboxFolder::new(&self.plan.folders, &self.plan.name)
    }

    pub(super) async fn answer(self: Arc<Self>, mut caller: UnixStream) -> io::Result<()> {
        let reply = match message::receive(&mut caller, Author::Host).await? {
            Call::Network(order) => return message::send(&mut caller, &self.egress.obey(order).await).await,
            Call::Guest(purpose) => return self.connect(caller, purpose).await,
            Call::Run(job) => return self.connect(caller, ToGuest::Start(self.begin(job))).await,
            Call::Exec(mut job) => {
                job.env = self.variables.get().cloned().into_iter().flatten().chain(job.env).collect();
                return self.connect(caller, ToGuest::Start(job)).await;
            }
            Call::Detach(job) => return self.detach(caller, job).await,
            Call::Attach(purpose) => {
                let console = self.console.borrow().clone().ok_or(io::ErrorKind::NotFound)?;
                return console.serve(purpose, caller).await;
            }
            Call::Join(Some(plan)) if let Some(difference) = self.plan.difference(&plan) => {
                Reply::Failed(SandboxError::Busy { name: plan.name, difference }.into())
            }
            Call::Join(_) if *self.count.borrow() == 0 => Reply::Retry,
            Call::Join(_) => {
                self.count.send_modify(|count| *count += 1);
                return self.hold(caller).await;
            }
            Call::Sync => conclusion(self.git.sync().await),
            Call::Stop => self.stop().await,
        };
        message::send(&mut caller, &reply).await
    }

    async fn connect(&self, mut caller: UnixStream, mut purpose: ToGuest) -> io::Result<()> {
        if let ToGuest::Start(job) = &mut purpose {
            self.egress.conceal(job);
        }
        let mut stream = self.channel.open(&purpose).await?;
        tokio::io::copy_bidirectional(&mut caller, &mut stream).await.map(drop)
    }

    async fn stop(&self) -> Reply {
        let willingly = async {
            let _ = self.channel.open(&ToGuest::Dismiss).await;
            self.all_left().await;
        };
        let _ = tokio::time::timeout(STOP_GRACE, willingly).await;
        self.stopping.send_replace(true);
        self.last_word().await
    }

    /// Notes that a command of `run` starts.
    fn begin(&self, job: Job) -> Job {
        if self.variables.set(job.env.clone()).is_ok() && !self.plan.reports_state {
            self.update_status(|status| status.state = State::Working);
        }
        job
    }

    /// The command counts as a client for as long as it runs.
    async fn detach(&self, mut caller: UnixStream, mut job: Job) -> io::Result<()> {
        self.egress.conceal(&mut job);
        let turn = self.console_turn.try_lock();
        let started = match turn {
            Ok(_) => Console::start(&self.channel, self.begin(job)).await?,
            Err(_) => Err(NotStarted::Other {
                reason: "it has a detached command already; choose another --name".into(),
            }),
        };
        let (console, command) = match started {
            Ok((console, command)) => (Arc::new(console), command),
            Err(why) => return message::send(&mut caller, &Err::<(), _>(why)).await,
        };
        self.count.send_modify(|count| *count += 1);
        self.console.send_replace(Some(console.clone()));
        let _ = message::send(&mut caller, &Ok::<(), NotStarted>(())).await;
        let (exit_status, output) = console.drive(command).await;
        self.update_status(|status| status.exit_status = exit_status);
        self.count.send_modify(|count| *count -= 1);
        fs_err::write(self.folder().console_log(), output)
    }

    /// Serves a client that has been counted, until it leaves or the sandbox ends.
    pub(super) async fn hold(self: Arc<Self>, mut client: UnixStream) -> io::Result<()> {
        let stayed = tokio::select! {
            _ = self.attend(&mut client) => false,
            _ = self.last_word() => true,
        };
        self.count.send_modify(|count| *count -= 1);
        let alone = *self.count.borrow() == 0;
        let reply = if alone || stayed { self.last_word().await } else { conclusion(self.git.sync().await) };
        message::send(&mut client, &reply).await
    }

    /// Waits for the sandbox's end.
    async fn last_word(&self) -> Reply {
        let mut ending = self.ending.subscribe();
        let result = ending.wait_for(Option::is_some).await.ok().and_then(|result| result.clone());
        result.map_or(Reply::Retry, conclusion)
    }

    /// Passes notices on until the client stops writing.
    async fn attend(&self, client: &mut UnixStream) -> io::Result<()> {
        let detached = self.console.borrow().is_some();
        message::send(client, &Reply::Joined { detached }).await?;
        let mut notices = self.notices.0.subscribe();
        let mut told = 0;
        loop {
            let fresh = notices.borrow_and_update()[told..].to_vec();
            told += fresh.len();
            for text in fresh {
                message::send(client, &Reply::Notice(text)).await?;
            }
            tokio::select! {
                exit_status = client.read_u8() => {
                    return exit_status.map(|exit_status| self.update_status(|status| status.exit_status = Some(exit_status)));
                }
                _ = notices.changed() => {}
            }
        }
    }
}

fn conclusion(result: Result<Report, Failure>) -> Reply {
    result.map_or_else(Reply::Failed, |report| Reply::Done(Box::new(report)))
}
