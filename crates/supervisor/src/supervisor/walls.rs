//! Keeps the masks and guards up while the host changes the workspace, and the disks from filling.

use std::io;
use std::sync::{Arc, mpsc};

use cofferdam_diagnostic::log::OrLog;
use cofferdam_git::{Author as Writer, Breach, Keeper};
use cofferdam_runtime::{Cover, Description, Runtime};
use cofferdam_spec::Role;
use cofferdam_wire::message::{self, Author};
use cofferdam_wire::{Activity, Channel, Disk, ToGuest};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::shared::{Running, Shared};
use crate::control::from_guest;
use crate::off_loop::off_loop;
use crate::state::Attention;

pub(super) struct Walls {
    pub(super) shared: Arc<Shared>,
    pub(super) running: Arc<Running>,
    pub(super) runtime: Arc<dyn Runtime>,
    pub(super) description: Description,
}

enum Question {
    Author(mpsc::Sender<Writer>),
    Cover(Vec<Breach>, mpsc::Sender<()>),
}

/// The way from the thread that watches the workspace to the event loop.
#[derive(Clone)]
struct Line(UnboundedSender<Question>);

impl Line {
    /// `None` once the sandbox has ended.
    fn ask<T>(&self, question: impl FnOnce(mpsc::Sender<T>) -> Question) -> Option<T> {
        let (reply, answer) = mpsc::channel();
        self.0.send(question(reply)).ok()?;
        answer.recv().ok()
    }
}

impl Keeper for Line {
    fn author(&self) -> Writer {
        self.ask(Question::Author).unwrap_or(Writer::Unknown)
    }

    fn cover(&self, breaches: Vec<Breach>) {
        self.ask(|reply| Question::Cover(breaches, reply));
    }
}

impl Walls {
    pub(super) async fn keep(self) -> io::Result<()> {
        let (line, mut questions) = unbounded_channel();
        self.running.git.guard(&Line(line));
        // An asker that has gone needs no answer.
        while let Some(question) = questions.recv().await {
            match question {
                Question::Author(reply) => drop(reply.send(self.author().await)),
                Question::Cover(breaches, _done) => self.cover(breaches).await?,
            }
        }
        Ok(())
    }

    async fn author(&self) -> Writer {
        let asked = async {
            let mut stream = self.running.channel.open(&ToGuest::Activity).await?;
            message::receive(&mut stream, Author::Sandbox).await
        };
        match from_guest("say whether it writes", asked)
            .await
            .or_log("ask whether the sandbox is writing")
        {
            Some(Activity::Quiet) => Writer::Host,
            Some(Activity::Writing) => Writer::Sandbox,
            Some(Activity::Unknown) | None => Writer::Unknown,
        }
    }

    async fn cover(&self, breaches: Vec<Breach>) -> io::Result<()> {
        let hold = async {
            let mut hold = self.running.channel.open(&ToGuest::Hold).await?;
            message::receive::<()>(&mut hold, Author::Sandbox)
                .await
                .map(|()| hold)
        };
        let _hold = match from_guest("hold the commands", hold).await {
            Err(late) if late.kind() == io::ErrorKind::TimedOut => {
                return self
                    .stop(&format!("a mask had to be made again, and {late}"))
                    .await;
            }
            hold => hold?,
        };
        tracing::debug!("the commands are held, for {} paths", breaches.len());
        let covers = Vec::from_iter(breaches.iter().flat_map(|it| self.in_each_view(it)));
        let (shared, runtime) = (self.shared.clone(), self.runtime.clone());
        let description = self.description.clone();
        let covered =
            off_loop(move || runtime.cover(&shared.plan.spec, &description, &covers)).await;
        let Shared { plan, journal, .. } = &*self.shared;
        let short = |it: &Breach| {
            it.path
                .strip_prefix(&plan.workspace)
                .unwrap_or(&it.path)
                .display()
                .to_string()
        };
        if let Err(error) = covered {
            let names = Vec::from_iter(breaches.iter().map(short)).join(", ");
            return self
                .stop(&format!(
                    "{names} changed and could not be guarded again: {error}"
                ))
                .await;
        }
        for breach in breaches.iter().filter(|breach| breach.is_new) {
            journal.notice(format!(
                "{} is new, and is hidden from the sandbox",
                short(breach)
            ));
        }
        Ok(())
    }

    /// It never returns, since the commands must not go on.
    async fn stop(&self, why: &str) -> io::Result<()> {
        self.shared.journal.notice(format!(
            "the sandbox was stopped, since {why}; run it again"
        ));
        self.shared.stopping.send_replace(true);
        std::future::pending().await
    }

    fn in_each_view(&self, breach: &Breach) -> Vec<Cover> {
        let views = self.description.mounts.iter();
        let views =
            views.filter(|it| it.is_requested() || matches!(it.role, Role::Workspace | Role::View));
        let cover = |view: &cofferdam_spec::Mount| {
            let below = breach.path.strip_prefix(view.bind()?.0).ok()?;
            Some(Cover {
                target: view.target.join(below).components().collect(),
                hides: breach.hides,
            })
        };
        views.filter_map(cover).collect()
    }
}

pub(super) async fn watch_disks(shared: Arc<Shared>, channel: Channel) -> io::Result<()> {
    let mut news = channel.open(&ToGuest::WatchDisks).await?;
    loop {
        shared.journal.notice(match message::receive(&mut news, Author::Sandbox).await? {
            Disk::Paused { free } => format!(
                "the sandbox is paused, since a disk has only {} MiB left; it goes on once there is room",
                free >> 20
            ),
            Disk::Resumed => "there is room again, and the sandbox goes on".into(),
        });
    }
}

pub(super) async fn watch_memory(shared: Arc<Shared>, channel: Channel) -> io::Result<()> {
    let mut news = channel.open(&ToGuest::WatchMemory).await?;
    loop {
        message::receive::<()>(&mut news, Author::Sandbox).await?;
        shared.journal.raise(Attention::out_of_memory());
    }
}
