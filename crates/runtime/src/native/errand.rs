//! A container for one piece of a builder's work. It is behind a broker, and ends with this process.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use cofferdam_broker::{Broker, Config, Mode, Outside, Owner, Pending, Policy, Target};
use cofferdam_store::StoreError;
use cofferdam_wire::message::{self, Author};
use cofferdam_wire::native::{BLUEPRINT, Blueprint, START, Share, Shared};
use cofferdam_wire::service::Part;
use cofferdam_wire::{
    Channel, Event, GUEST_PATH, Incoming, Job, Network, Route, Setup, Stdio, Stream, ToGuest,
    ToHost,
};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::task::JoinHandle;

use super::Native;
use crate::attached::{self, Attached};
use crate::builder::BuildError;
use crate::engine::Tail;
use crate::error::EngineError;
use crate::guest;
use crate::rights::Rights;
use crate::seccomp::Filter;

const LINE_LIMIT: u64 = 16 << 10;
/// What a step has under Docker, but for making devices and raw sockets.
const CAPABILITIES: &str = "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL NET_BIND_SERVICE SETFCAP SETGID SETPCAP SETUID SYS_CHROOT";

pub(super) fn rights() -> Rights {
    let lent = vec!["NET_ADMIN"];
    Rights {
        capabilities: CAPABILITIES.split(' ').chain(lent.clone()).collect(),
        lent,
        filter: Filter::Usual,
    }
}

pub(super) struct Errand {
    channel: Channel,
    /// The task that serves the channel, and the launcher.
    open: Option<(JoinHandle<()>, Attached)>,
    began: Instant,
    limit: Duration,
    event_loop: tokio::runtime::Runtime,
}

/// A build has no branch to push, and its own output tells of a refusal.
struct Nobody;

impl Owner for Nobody {
    fn branches(&self, _: Vec<String>) -> Pending<Vec<String>> {
        Box::pin(async { Vec::new() })
    }

    fn loss(&self, _: Vec<[String; 3]>) -> Pending<Option<String>> {
        Box::pin(async { None })
    }

    fn refused(&self, target: &Target, why: &str, _: &str) {
        tracing::debug!("refused {target}: {why}");
    }
}

impl Errand {
    /// `folder` becomes the container's.
    pub(super) fn start(
        native: &Native,
        folder: &Path,
        mut blueprint: Blueprint,
        is_online: bool,
        limit: Duration,
    ) -> Result<Self, BuildError> {
        guest::install(&native.folders).map_err(EngineError::from)?;
        let source = Shared::Host(guest::path(&native.folders));
        blueprint.shares.push(Share {
            source,
            target: GUEST_PATH.into(),
            read_only: true,
        });
        blueprint.ids = native.building_ids();
        fs_err::write(
            folder.join(BLUEPRINT),
            serde_json::json!(blueprint).to_string(),
        )?;
        let event_loop = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let entered = event_loop.enter();
        let broker = is_online.then(|| broker(folder)).transpose()?;
        let routes = [22, 80, 443].map(|port| Route::Named {
            hosts: "*".into(),
            port,
        });
        let setup = ToGuest::Setup(Box::new(Setup {
            part: Part::Service {
                user: String::new(),
                workdir: "/".into(),
            },
            borrowed: rights().lent.into_iter().map(Into::into).collect(),
            network: Network {
                brokered: is_online,
                routes: routes.into(),
                ..Network::default()
            },
            ..Setup::default()
        }));
        let mut command = native.launcher(START);
        command.arg(folder);
        let started = event_loop.block_on(attached::start(command, None, &setup, true));
        let started = started.map_err(|failed| native.unmet(failed))?;
        let serving = tokio::spawn(serve(started.incoming, broker));
        drop(entered);
        Ok(Self {
            channel: started.channel,
            open: Some((serving, started.attached)),
            began: Instant::now(),
            limit,
            event_loop,
        })
    }

    /// Fails unless it exits with 0. `on_line` gets what it prints, and on which stream.
    pub(super) fn run(
        &self,
        job: Job,
        input: &mut dyn io::Read,
        on_line: &dyn Fn(Stdio, &str),
    ) -> Result<(), BuildError> {
        let tail = std::cell::RefCell::new(Tail::default());
        let take = |which, line: &str| {
            on_line(which, line);
            tail.borrow_mut().push(line);
        };
        let left = self.limit.saturating_sub(self.began.elapsed());
        let ended = self
            .event_loop
            .block_on(async { tokio::time::timeout(left, self.follow(job, input, &take)).await });
        let (step, output) = (None, tail.take().text());
        match ended {
            Ok(Ok(0)) => Ok(()),
            Ok(Ok(_)) => Err(BuildError::Failed { step, output }),
            Ok(Err(error)) => Err(BuildError::Failed {
                step,
                output: format!("{output}\n{error}").trim().into(),
            }),
            Err(_) => Err(BuildError::Late { step, output }),
        }
    }

    async fn follow(
        &self,
        job: Job,
        input: &mut dyn io::Read,
        on_line: &dyn Fn(Stdio, &str),
    ) -> io::Result<u8> {
        let program = job.argv.first().cloned().unwrap_or_default();
        let mut events = self.channel.open(&ToGuest::Start(job)).await?;
        let process = match message::receive(&mut events, Author::Sandbox).await? {
            Event::Started { process } => process,
            why => {
                return Err(io::Error::other(format!(
                    "cannot run {}: {why:?}",
                    program.display()
                )));
            }
        };
        let open = async |which| self.channel.open(&ToGuest::Stdio { process, which }).await;
        let (mut stdin, out, err) = (
            open(Stdio::In).await?,
            open(Stdio::Out).await?,
            open(Stdio::Err).await?,
        );
        let feed = async move {
            let mut buffer = vec![0; 64 << 10];
            while let count @ 1.. = input.read(&mut buffer)? {
                // One that stops reading says why in its status.
                if stdin.write_all(&buffer[..count]).await.is_err() {
                    break;
                }
            }
            stdin.shutdown().await
        };
        let status = async {
            loop {
                if let Event::Exited { status } =
                    message::receive(&mut events, Author::Sandbox).await?
                {
                    return Ok(status);
                }
            }
        };
        let (out, err) = (
            lines(out, Stdio::Out, on_line),
            lines(err, Stdio::Err, on_line),
        );
        Ok(tokio::try_join!(status, feed, out, err)?.0)
    }
}

/// Once it returns, the launcher has tidied the container's folder.
impl Drop for Errand {
    fn drop(&mut self) {
        if let Some((serving, attached)) = self.open.take() {
            serving.abort();
            self.event_loop
                .block_on(attached.end_within(super::DEADLINE));
        }
    }
}

async fn lines(stream: Stream, which: Stdio, on_line: &dyn Fn(Stdio, &str)) -> io::Result<()> {
    let (mut reader, mut line) = (BufReader::new(stream), Vec::new());
    while (&mut reader)
        .take(LINE_LIMIT)
        .read_until(b'\n', &mut line)
        .await?
        > 0
    {
        // Of a line that was drawn again and again, a terminal would show the last.
        let text = String::from_utf8_lossy(&line);
        on_line(
            which,
            text.trim_end().rsplit('\r').next().unwrap_or_default(),
        );
        line.clear();
    }
    Ok(())
}

fn broker(folder: &Path) -> Result<Arc<Broker>, EngineError> {
    let made = Broker::new(Config {
        sandbox: "build".into(),
        policy: Policy {
            mode: Mode::Public,
            is_wide: true,
            ..Policy::default()
        },
        secrets: Vec::new(),
        login: None,
        log_folder: folder.to_owned(),
        outside: Outside::system().0,
        owner: Arc::new(Nobody),
    });
    Ok(made.map_err(|error| StoreError::from(io::Error::other(error)))?)
}

async fn serve(mut incoming: Incoming, broker: Option<Arc<Broker>>) {
    while let Some(mut stream) = incoming.next().await {
        let Some(broker) = broker.clone() else {
            continue;
        };
        tokio::spawn(async move {
            match message::receive(&mut stream, Author::Sandbox).await {
                Ok(ToHost::Proxy) => broker.serve_proxy(Box::new(stream)).await,
                Ok(ToHost::Direct { host, port }) => {
                    broker.serve_direct(Box::new(stream), &host, port).await
                }
                _ => {}
            }
        });
    }
}
