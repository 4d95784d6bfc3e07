//! Answers calls on the control socket, and counts the clients that keep the sandbox alive.

use std::io;
use std::sync::Arc;

use cofferdam_diagnostic::Failure;
use cofferdam_wire::message::{self, Author};
use cofferdam_wire::{Channel, ToGuest};
use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;
use tokio::sync::watch;

use crate::control::{Call, Reply, Report};
use crate::git::Git;
use crate::network::Egress;
use crate::{Plan, SandboxError};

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
    plan: Plan,
    channel: Channel,
    pub(super) egress: Egress,
    pub(super) git: Git,
    notices: Notices,
    /// It starts at one, for the client that started the supervisor, and never rises from zero.
    count: watch::Sender<usize>,
    ending: watch::Sender<Option<Result<Report, Failure>>>,
}

impl Clients {
    pub(super) fn new(plan: Plan, channel: Channel, egress: Egress, git: Git, notices: Notices) -> Self {
        Self {
            plan,
            channel,
            egress,
            git,
            notices,
            count: watch::Sender::new(1),
            ending: watch::Sender::default(),
        }
    }

    pub(super) async fn all_left(&self) {
        let _ = self.count.subscribe().wait_for(|count| *count == 0).await;
    }

    pub(super) fn end(&self, report: Result<Report, Failure>) {
        self.ending.send_replace(Some(report));
    }

    pub(super) async fn answer(self: Arc<Self>, mut caller: UnixStream) -> io::Result<()> {
        let reply = match message::receive(&mut caller, Author::Host).await? {
            Call::Network(order) => return message::send(&mut caller, &self.egress.obey(order).await).await,
            Call::Guest(mut purpose) => {
                if let ToGuest::Start(job) = &mut purpose {
                    self.egress.conceal(job);
                }
                let mut stream = self.channel.open(&purpose).await?;
                return tokio::io::copy_bidirectional(&mut caller, &mut stream).await.map(drop);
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
        };
        message::send(&mut caller, &reply).await
    }

    /// Serves a client that has been counted, until it leaves or the sandbox ends.
    pub(super) async fn hold(self: Arc<Self>, mut client: UnixStream) -> io::Result<()> {
        let mut ending = self.ending.subscribe();
        let stayed = tokio::select! {
            _ = self.attend(&mut client) => false,
            _ = ending.wait_for(Option::is_some) => true,
        };
        self.count.send_modify(|count| *count -= 1);
        let alone = *self.count.borrow() == 0;
        let result = if alone || stayed {
            ending.wait_for(Option::is_some).await.map_err(io::Error::other)?.clone()
        } else {
            Some(self.git.sync().await)
        };
        message::send(&mut client, &result.map_or(Reply::Retry, conclusion)).await
    }

    /// Passes notices on until the client stops writing.
    async fn attend(&self, client: &mut UnixStream) -> io::Result<()> {
        message::send(client, &Reply::Joined).await?;
        let mut notices = self.notices.0.subscribe();
        let mut told = 0;
        loop {
            let fresh = notices.borrow_and_update()[told..].to_vec();
            told += fresh.len();
            for text in fresh {
                message::send(client, &Reply::Notice(text)).await?;
            }
            tokio::select! {
                _ = client.read_u8() => return Ok(()),
                _ = notices.changed() => {}
            }
        }
    }
}

fn conclusion(result: Result<Report, Failure>) -> Reply {
    result.map_or_else(Reply::Failed, |report| Reply::Done(Box::new(report)))
}
