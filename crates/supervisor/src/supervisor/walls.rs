//! Keeps the masks and guards up while the host changes the workspace.

use std::io;
use std::sync::{Arc, mpsc};

use cofferdam_diagnostic::log::OrLog;
use cofferdam_git::{Author as Writer, Breach, Keeper};
use cofferdam_runtime::{Cover, Description, Runtime};
use cofferdam_spec::service::MAIN;
use cofferdam_spec::{Content, Mount, Role};
use cofferdam_wire::message::{self, Author};
use cofferdam_wire::{Activity, Channel, Stream, ToGuest};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::task::JoinSet;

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
        if let Some(copy) = self.running.git.copy() {
            return copy.author();
        }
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
        let Shared { plan, journal, .. } = &*self.shared;
        // Such files are not copied in.
        if plan.spec.copied {
            return Ok(());
        }
        let short = |it: &Breach| {
            let path = it.path.strip_prefix(&plan.workspace);
            path.unwrap_or(&it.path).display().to_string()
        };
        let names = Vec::from_iter(breaches.iter().map(short)).join(", ");
        let (mut covering, services) = (JoinSet::new(), &self.running.services);
        for member in plan.members() {
            let (channel, description) = match services.open(member).await {
                _ if member == MAIN => (self.running.channel.clone(), self.description.clone()),
                Some(open) => (open.channel, open.description),
                None => continue,
            };
            let covers = Vec::from_iter(
                breaches
                    .iter()
                    .flat_map(|it| in_each_view(&description, it)),
            );
            if plan.engine() == Some(member) {
                journal.notice(format!("the private Docker engine is started again, to guard {names}; its containers have stopped"));
                let (services, masks) = (
                    services.clone(),
                    breaches.iter().map(|it| self.mask(it)).collect(),
                );
                covering.spawn(async move {
                    services.renew_engine(member, masks).await;
                    Ok(None)
                });
            } else if member == MAIN || !covers.is_empty() {
                let (runtime, spec) = (self.runtime.clone(), plan.spec_of(member));
                covering.spawn(async move {
                    let held = hold(&channel).await?;
                    tracing::debug!("the commands are held, for {} paths", covers.len());
                    let covered = off_loop(move || runtime.cover(&spec, &description, &covers));
                    Ok::<_, io::Error>(Some((held, covered.await)))
                });
            }
        }
        // None goes on before all are covered, or it could read through another.
        let all = covering.join_all().await;
        for covered in &all {
            match covered {
                Ok(Some((_, Err(error)))) => {
                    return self
                        .stop(&format!(
                            "{names} changed and could not be guarded again: {error}"
                        ))
                        .await;
                }
                Err(late) if late.kind() == io::ErrorKind::TimedOut => {
                    return self
                        .stop(&format!("a mask had to be made again, and {late}"))
                        .await;
                }
                // A container whose channel has closed is ending.
                Ok(_) | Err(_) => {}
            }
        }
        for breach in breaches.iter().filter(|breach| breach.is_new) {
            journal.notice(format!(
                "{} is new, and is hidden from the sandbox",
                short(breach)
            ));
        }
        Ok(())
    }

    /// For a container that is yet to be made.
    fn mask(&self, Breach { path, hides, .. }: &Breach) -> Mount {
        let empty = self
            .shared
            .plan
            .each_isolation(|it| it.empty_file())
            .swap_remove(0);
        let source = if *hides { &empty } else { path };
        match Mount::read_only(Role::Git, source, path) {
            mount if *hides && path.is_dir() => Mount {
                content: Content::Hide,
                ..mount
            },
            mount => mount,
        }
    }

    /// It never returns, since the commands must not go on.
    async fn stop(&self, why: &str) -> io::Result<()> {
        self.shared.journal.notice(format!(
            "the sandbox was stopped, since {why}; run it again"
        ));
        self.shared.stopping.send_replace(true);
        std::future::pending().await
    }
}

/// The commands go on when the stream is dropped.
pub(super) async fn hold(channel: &Channel) -> io::Result<Stream> {
    let held = async {
        let mut hold = channel.open(&ToGuest::Hold).await?;
        message::receive::<()>(&mut hold, Author::Sandbox).await?;
        Ok(hold)
    };
    from_guest("hold the commands", held).await
}

fn in_each_view(description: &Description, breach: &Breach) -> Vec<Cover> {
    let views = description.mounts.iter();
    let views =
        views.filter(|it| it.is_requested() || matches!(it.role, Role::Workspace | Role::View));
    let cover = |view: &Mount| {
        let below = breach.path.strip_prefix(view.bind()?.0).ok()?;
        Some(Cover {
            target: view.target.join(below).components().collect(),
            hides: breach.hides,
        })
    };
    views.filter_map(cover).collect()
}

pub(super) async fn watch_memory(shared: Arc<Shared>, channel: Channel) -> io::Result<()> {
    let mut news = channel.open(&ToGuest::WatchMemory).await?;
    loop {
        message::receive::<()>(&mut news, Author::Sandbox).await?;
        shared.journal.raise(Attention::out_of_memory());
    }
}
