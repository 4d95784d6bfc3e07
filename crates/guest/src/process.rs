//! Runs commands for the supervisor, each through a launcher.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream as BlockingStream;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering};

use cofferdam_wire::message::{self, Author};
use cofferdam_wire::{
    Control, Environment, Event, Job, NotStarted, PROXY_VARIABLES, Signal, Stdio, Stream,
};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{self, Pid, Resource, Rlimit};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::UnixStream;
use tokio::sync::{Mutex, Notify, watch};

use crate::family::Hold;
use crate::handback::Handback;
use crate::launcher::{self, Order};
use crate::privileges::User;
use crate::stdio::{self, Wiring};
use crate::{memory, search_path};

const KILLED: u8 = 128 + 9;
const NO_ROOT: &str = "this needs root inside, and so subordinate ids: install newuidmap, and give your \
    account a range in /etc/subuid and /etc/subgid; or add a package with --apt. A restricted pod has no root";

/// What every command starts with.
pub(crate) struct Defaults {
    /// With none, every command runs as the guest does.
    pub(crate) user: Option<User>,
    pub(crate) handback: Option<Handback>,
    /// Whether its commands run under other ids than the host's user has.
    pub(crate) has_other_users: bool,
    pub(crate) env: Environment,
    pub(crate) shell_variables: PathBuf,
}

impl Defaults {
    fn order(&self, mut job: Job, open_files: Option<u64>) -> Order {
        if job.as_root
            && let Some(user) = &self.user
        {
            job.env = self.env.clone().into_iter().chain(job.env).collect();
            // Root's files in the user's home could not be removed from the host.
            let own = [("HOME", "/root"), ("USER", "root"), ("LOGNAME", "root")];
            job.env
                .extend(own.map(|(name, value)| (name.into(), value.into())));
            search_path::restrict(&mut job.env, user);
            return Order {
                user: None,
                shell_variables: None,
                env: Environment::new(),
                open_files,
                job,
            };
        }
        Order {
            user: self.user.clone(),
            shell_variables: Some(self.shell_variables.clone()),
            env: self.env.clone(),
            open_files,
            job,
        }
    }
}

/// The guest's own, but for proxy settings, which name servers that a sandbox cannot reach.
pub(crate) fn inherited_variables() -> impl Iterator<Item = (String, OsString)> {
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value)))
        .filter(|(name, _)| !PROXY_VARIABLES.contains(&name.as_str()))
}

pub(crate) struct Processes {
    defaults: Defaults,
    open_files: Option<u64>,
    next_id: AtomicU64,
    /// How many commands have run as root.
    roots: AtomicU64,
    dismissal: Notify,
    /// Our ends of standard streams that the supervisor has not asked for yet.
    unclaimed: Mutex<HashMap<(u64, Stdio), End>>,
}

struct End {
    descriptor: OwnedFd,
    exited: watch::Receiver<bool>,
}

struct Running {
    launcher: UnixStream,
    group: Pid,
    ours: Vec<(Stdio, OwnedFd)>,
    terminal: Option<OwnedFd>,
}

impl Processes {
    pub(crate) fn new(defaults: Defaults) -> Self {
        Self {
            defaults,
            open_files: raise_open_files(),
            next_id: AtomicU64::new(0),
            roots: AtomicU64::new(0),
            dismissal: Notify::new(),
            unclaimed: Mutex::default(),
        }
    }

    pub(crate) fn user(&self) -> Option<&User> {
        self.defaults.user.as_ref()
    }

    /// The guest is about to end.
    pub(crate) fn leave(&self) {
        let may_be_root = |user: &User| user.sudo || user.account.uid == 0;
        if self.defaults.has_other_users
            || self.roots.load(Ordering::Relaxed) > 0
            || self.user().is_some_and(may_be_root)
        {
            std::mem::forget(Hold::all());
            self.hand_back();
        }
    }

    fn hand_back(&self) {
        if let Some(handback) = &self.defaults.handback {
            handback.run();
        }
    }

    pub(crate) fn dismiss(&self) {
        self.dismissal.notify_waiters();
    }

    pub(crate) async fn run(&self, job: Job, mut stream: Stream) -> io::Result<()> {
        let kills = memory::kills();
        // The installer of packages runs elsewhere, and leaves nothing in the host's folders.
        let may_leave_files = job.as_root && job.cwd != Path::new("/");
        self.roots
            .fetch_add(may_leave_files.into(), Ordering::Relaxed);
        let on_exit = || {
            if may_leave_files {
                self.hand_back();
            }
        };
        let started = self.start(job).await.unwrap_or_else(|error| {
            Err(NotStarted::Other {
                reason: error.to_string(),
            })
        });
        let Running {
            launcher,
            group,
            ours,
            terminal,
        } = match started {
            Ok(running) => running,
            Err(why) => return message::send(&mut stream, &Event::NotStarted(why)).await,
        };
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let (exit, exited) = watch::channel(false);
        let ends = ours.into_iter().map(|(which, descriptor)| {
            (
                (id, which),
                End {
                    descriptor,
                    exited: exited.clone(),
                },
            )
        });
        self.unclaimed.lock().await.extend(ends);

        let (controls, events) = tokio::io::split(stream);
        let obeying = async {
            let mut controlled = pin!(obey(controls, group, terminal.as_ref(), &exited));
            tokio::select! {
                () = &mut controlled => {}
                () = self.dismissal.notified() => {
                    signal_unless_exited(group, process::Signal::TERM, &exited);
                    controlled.await;
                }
            }
            signal_unless_exited(group, process::Signal::KILL, &exited);
        };
        let (reported, ()) =
            tokio::join!(report(id, kills, launcher, events, &exit, on_exit), obeying);
        self.unclaimed
            .lock()
            .await
            .retain(|(process, _), _| *process != id);
        reported
    }

    pub(crate) async fn connect(
        &self,
        process: u64,
        which: Stdio,
        mut stream: Stream,
    ) -> io::Result<()> {
        let end = self.unclaimed.lock().await.remove(&(process, which));
        match end {
            Some(End { descriptor, .. }) if which == Stdio::In => {
                stdio::feed(stream, descriptor).await
            }
            Some(End { descriptor, exited }) => stdio::drain(descriptor, stream, exited).await,
            None => tokio::io::AsyncWriteExt::shutdown(&mut stream).await,
        }
    }

    async fn start(&self, job: Job) -> io::Result<Result<Running, NotStarted>> {
        if job.as_root && self.user().is_some() && !process::geteuid().is_root() {
            return Err(io::Error::other(NO_ROOT));
        }
        let mut order = self.defaults.order(job, self.open_files);
        if let Some(wanted) = &order.job.user {
            let (account, home) = crate::accounts::Accounts::read()?.find(wanted)?;
            order.env.insert("HOME".into(), home);
            order.user = User::of_service(account, Vec::new());
        }
        let owner = order
            .user
            .as_ref()
            .or(self.user())
            .map(|user| user.account.uid);
        let Wiring {
            theirs,
            ours,
            terminal,
        } = stdio::wire(order.job.terminal, owner)?;
        let mut launcher = spawn_launcher(theirs)?;
        message::send(&mut launcher, &order).await?;
        match message::receive(&mut launcher, Author::Sandbox).await? {
            Event::Started { process }
                if let Some(group) = i32::try_from(process).ok().and_then(Pid::from_raw) =>
            {
                Ok(Ok(Running {
                    launcher,
                    group,
                    ours,
                    terminal,
                }))
            }
            Event::NotStarted(why) => Ok(Err(why)),
            event => Err(io::Error::other(format!(
                "the launcher began with {event:?}"
            ))),
        }
    }
}

/// Returns the limit as it was, which commands get. Engines often set 1024, and a package
/// manager's connections alone would take those, so that no command could start.
pub(crate) fn raise_open_files() -> Option<u64> {
    let Rlimit { current, maximum } = process::getrlimit(Resource::Nofile);
    // If it is refused, we make do with what there is.
    let _ = process::setrlimit(
        Resource::Nofile,
        Rlimit {
            current: maximum,
            maximum,
        },
    );
    current
}

/// The guest has one thread, so no other child can inherit the launcher's socket meanwhile.
fn spawn_launcher([stdin, stdout, stderr]: [OwnedFd; 3]) -> io::Result<UnixStream> {
    let (ours, theirs) = BlockingStream::pair()?;
    fcntl_setfd(&theirs, FdFlags::empty())?;
    // Not our path in the image, which a root user's command could have moved aside.
    Command::new("/proc/self/exe")
        .args([launcher::ROLE, &theirs.as_raw_fd().to_string()])
        .env_clear()
        .stdin(stdin)
        .stdout(stdout)
        .stderr(stderr)
        .spawn()?;
    ours.set_nonblocking(true)?;
    UnixStream::from_std(ours)
}

async fn report(
    id: u64,
    earlier_kills: u64,
    mut launcher: UnixStream,
    mut events: impl AsyncWrite + Unpin,
    exit: &watch::Sender<bool>,
    on_exit: impl Fn(),
) -> io::Result<()> {
    message::send(&mut events, &Event::Started { process: id }).await?;
    loop {
        // A launcher says nothing more only if it was killed.
        let event = message::receive(&mut launcher, Author::Sandbox)
            .await
            .unwrap_or(Event::Exited { status: KILLED });
        let over = matches!(event, Event::Exited { .. });
        if over {
            exit.send_replace(true);
            on_exit();
        }
        if matches!(event, Event::Exited { status: 1.. }) && memory::kills() > earlier_kills {
            message::send(&mut events, &Event::OutOfMemory).await?;
        }
        message::send(&mut events, &event).await?;
        if over {
            return Ok(());
        }
    }
}

/// Returns when the supervisor closes the stream.
async fn obey(
    mut controls: impl AsyncRead + Unpin,
    group: Pid,
    terminal: Option<&OwnedFd>,
    exited: &watch::Receiver<bool>,
) {
    while let Ok(control) = message::receive(&mut controls, Author::Host).await {
        match (control, terminal) {
            (Control::Signal(signal), _) => signal_unless_exited(group, number(signal), exited),
            // A terminal that has closed needs no size.
            (Control::Resize(size), Some(master)) => drop(stdio::resize(master, size)),
            (Control::Resize(_), None) => {}
        }
    }
}

/// After the exit, the group's number may be another's.
fn signal_unless_exited(group: Pid, signal: process::Signal, exited: &watch::Receiver<bool>) {
    if !*exited.borrow() {
        // It fails if the group has just ended, which the launcher reports.
        let _ = process::kill_process_group(group, signal);
    }
}

fn number(signal: Signal) -> process::Signal {
    match signal {
        Signal::Hangup => process::Signal::HUP,
        Signal::Interrupt => process::Signal::INT,
        Signal::Quit => process::Signal::QUIT,
        Signal::Terminate => process::Signal::TERM,
        Signal::User1 => process::Signal::USR1,
        Signal::User2 => process::Signal::USR2,
        Signal::Continue => process::Signal::CONT,
        Signal::Resize => process::Signal::WINCH,
    }
}
