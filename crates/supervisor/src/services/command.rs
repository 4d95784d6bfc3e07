//! Runs a service's command and its health check, and keeps what it prints.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use cofferdam_diagnostic::log::OrLog;
use cofferdam_spec::service::{Awaited, Health, MAIN, Member, Restart, Until};
use cofferdam_wire::message::{self, Author};
use cofferdam_wire::{Channel, Control, Event, Job, NotStarted, Size, Stdio, Stream, ToGuest};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout};

use super::{Services, stage};
use crate::console::Recorder;
use crate::control::from_guest;
use crate::off_loop::off_loop;
use crate::state::ServiceState;
use crate::transcript::Transcript;

const LAST_LINES: usize = 15;
const LONGEST_LINE: usize = 300;
const CHECK_OUTPUT: u64 = 1 << 10;
/// So many failures in a row end the wait for one that is started again.
const TRIES: u32 = 4;
/// One that has run this long was started well.
const SETTLED: Duration = Duration::from_secs(10);
const SOON: Duration = Duration::from_millis(40);

struct Process {
    events: Stream,
    output: [Stream; 2],
}

impl Services {
    /// Returns when the sandbox ends, and the command has had its time to stop.
    pub(super) async fn run(&self, member: Member, channel: &Channel) {
        let service = self.service(member);
        tokio::select! {
            met = self.await_others(member) => if let Err(why) = met {
                self.complain(member, &why, true);
                return self.end_due().await;
            },
            () = self.end_due() => return,
        }
        let paths = self.plan.folder().service_logs(&service.side.name);
        let size = Size {
            rows: 2,
            columns: 400,
            ..Size::default()
        };
        let log = Arc::new(Mutex::new(
            off_loop(move || Recorder::start(paths, size)).await,
        ));
        let mut failures = 0;
        loop {
            let began = Instant::now();
            let ended = self.run_once(member, channel, &log).await;
            if *self.ending.borrow() {
                return;
            }
            let is_again = match (service.restart, &ended) {
                (Restart::Never, _) | (_, Err(_)) | (Restart::OnFailure, Ok((0, _))) => false,
                (Restart::Always | Restart::OnFailure, Ok(_)) => true,
            };
            failures = if began.elapsed() < SETTLED {
                failures + 1
            } else {
                1
            };
            let status = ended.as_ref().ok().map(|(status, _)| *status);
            let why = match ended {
                Ok((0, _)) => None,
                Ok((_, true)) => Some("it ran out of memory".into()),
                Ok((status, _)) => Some(format!("it ended with status {status}")),
                Err(error) => Some(error.to_string()),
            };
            self.change(member, |it| {
                (it.state, it.exit_status) = (ServiceState::Exited, status)
            });
            if let Some(why) = why {
                let why = self.with_last_output(member, why).await;
                self.complain(member, &why, !is_again || failures >= TRIES);
            }
            tokio::select! {
                () = sleep(Duration::from_millis(100) * 2_u32.pow(failures.min(9))), if is_again => {}
                () = self.end_due() => return,
            }
        }
    }

    async fn await_others(&self, member: Member) -> Result<(), String> {
        let service = self.service(member);
        // The checkpoint comes first, and the watch on the masks.
        let sees_host = service.mounts.iter().any(|it| it.bind().is_some());
        let guarded = Awaited {
            member: MAIN,
            until: Until::Started,
            is_required: true,
        };
        for awaited in service.after.iter().chain(sees_host.then_some(&guarded)) {
            let met = stage::wait(self.stages[awaited.member].subscribe(), awaited.until).await;
            if let Err(why) = met
                && awaited.is_required
            {
                return Err(format!(
                    "it waits for another, and {}",
                    self.failure(awaited.member, why)
                ));
            }
        }
        self.switch.settle().await;
        Ok(())
    }

    /// The exit status, and whether memory ran out.
    async fn run_once(
        &self,
        member: Member,
        channel: &Channel,
        log: &Arc<Mutex<Recorder>>,
    ) -> io::Result<(u8, bool)> {
        let service = self.service(member);
        let Process {
            events,
            output: [out, err],
        } = self.spawn(member, channel, &service.command).await?;
        self.change(member, |it| {
            (it.has_started, it.exit_status) = (true, None);
            it.was_healthy |= service.health.is_none();
            it.state = match service.health {
                Some(_) => ServiceState::Starting,
                None => ServiceState::Running,
            };
        });
        let (events, mut controls) = tokio::io::split(events);
        let mut output = std::pin::pin!(async { tokio::join!(record(out, log), record(err, log)) });
        let ended = async {
            let mut exit = std::pin::pin!(exit_of(events));
            tokio::select! {
                ended = &mut exit => {
                    // What it has started may hold the streams open.
                    timeout(Duration::from_secs(1), &mut output).await.or_log("read a service's last output");
                    ended
                }
                _ = &mut output => exit.await,
            }
        };
        let stopping = async {
            tokio::select! {
                () = self.end_due() => {}
                never = self.check_health(member, channel) => match never {},
            }
            message::send(&mut controls, &Control::Signal(service.stop_signal)).await?;
            sleep(service.stop_grace).await;
            Err(io::ErrorKind::TimedOut.into())
        };
        tokio::select! {
            ended = ended => ended,
            late = stopping => late,
        }
    }

    async fn spawn(
        &self,
        member: Member,
        channel: &Channel,
        argv: &[String],
    ) -> io::Result<Process> {
        let job = Job {
            argv: argv.iter().map(Into::into).collect(),
            cwd: self.service(member).workdir.clone(),
            ..Job::default()
        };
        let mut events = channel.open(&ToGuest::Start(job)).await?;
        let answer = message::receive(&mut events, Author::Sandbox);
        let program = argv.first().map_or("", String::as_str);
        let why = match from_guest("start a service", answer).await? {
            Event::Started { process } => {
                let open = async |which| channel.open(&ToGuest::Stdio { process, which }).await;
                drop(open(Stdio::In).await?);
                let output = [open(Stdio::Out).await?, open(Stdio::Err).await?];
                return Ok(Process { events, output });
            }
            Event::NotStarted(
                NotStarted::NotExecutable { reason } | NotStarted::Other { reason },
            ) => {
                format!("cannot run `{program}`: {reason}")
            }
            _ if argv.is_empty() => "neither it nor its image has a command".into(),
            _ => format!("the image has no program `{program}`"),
        };
        Err(io::Error::other(why))
    }

    /// At first it asks far more often than the file says, so that nobody waits for an interval.
    async fn check_health(&self, member: Member, channel: &Channel) -> std::convert::Infallible {
        let Some(health) = &self.service(member).health else {
            return std::future::pending().await;
        };
        let (began, mut has_passed, mut failures) = (Instant::now(), false, 0);
        loop {
            let is_starting = !has_passed && began.elapsed() < health.patience;
            let pause = if is_starting {
                SOON + began.elapsed() / 8
            } else {
                health.interval
            };
            sleep(pause.min(health.interval).max(SOON)).await;
            let Err(said) = self.check(member, channel, health).await else {
                (has_passed, failures) = (true, 0);
                self.change(member, |it| {
                    (it.state, it.was_healthy, it.failure) = (ServiceState::Healthy, true, None);
                });
                continue;
            };
            if !has_passed && began.elapsed() < health.patience {
                continue;
            }
            failures += 1;
            if failures == if has_passed { health.retries } else { 1 } {
                let why = format!("it does not pass its health check: {said}");
                self.complain(
                    member,
                    &self.with_last_output(member, why).await,
                    !has_passed,
                );
                self.change(member, |it| it.state = ServiceState::Unhealthy);
            }
        }
    }

    async fn check(
        &self,
        member: Member,
        channel: &Channel,
        health: &Health,
    ) -> Result<(), String> {
        let checked = async {
            let Process {
                mut events,
                output: [out, err],
            } = self.spawn(member, channel, &health.command).await?;
            // Once this stream closes, the guest drops the output that it has not begun to send.
            let exit = exit_of(&mut events);
            let ((status, _), out, err) = tokio::try_join!(exit, head(out), head(err))?;
            Ok::<_, io::Error>((status, [out, err].concat()))
        };
        match timeout(health.timeout, checked).await {
            Ok(Ok((0, _))) => Ok(()),
            Ok(Ok((status, said))) => {
                let said = String::from_utf8_lossy(&said);
                let said = cofferdam_diagnostic::printable(said.lines().next().unwrap_or_default());
                Err(format!("status {status}. {said}")
                    .trim_end_matches([' ', '.'])
                    .to_owned())
            }
            Ok(Err(error)) => Err(error.to_string()),
            Err(_) => Err(format!("no answer in {:?}", health.timeout)),
        }
    }

    async fn with_last_output(&self, member: Member, why: String) -> String {
        let paths = self
            .plan
            .folder()
            .service_logs(&self.service(member).side.name);
        let read =
            move || Transcript::open(paths)?.map_or(Ok(Vec::new()), |it| it.last_lines(LAST_LINES));
        let lines = off_loop(read).await.or_log("read a service's output");
        let lines = lines.into_iter().flatten();
        lines.fold(why, |all, line| format!("{all}\n  {line:.LONGEST_LINE$}"))
    }
}

async fn exit_of(mut events: impl AsyncRead + Unpin) -> io::Result<(u8, bool)> {
    let mut out_of_memory = false;
    loop {
        match message::receive(&mut events, Author::Sandbox).await? {
            Event::OutOfMemory => out_of_memory = true,
            Event::Exited { status } => return Ok((status, out_of_memory)),
            _ => {}
        }
    }
}

/// The rest is read too, or the check would die of a closed pipe.
async fn head(mut stream: Stream) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    (&mut stream)
        .take(CHECK_OUTPUT)
        .read_to_end(&mut bytes)
        .await?;
    tokio::io::copy(&mut stream, &mut tokio::io::sink()).await?;
    Ok(bytes)
}

async fn record(mut stream: Stream, log: &Arc<Mutex<Recorder>>) {
    let mut buffer = vec![0; 32 << 10];
    while let Ok(count @ 1..) = stream.read(&mut buffer).await {
        // The log is played on a terminal.
        let lines = Vec::from_iter(buffer[..count].split(|&byte| byte == b'\n'));
        let (bytes, mut log) = (lines.join(&b"\r\n"[..]), log.clone().lock_owned().await);
        off_loop(move || log.add(&bytes))
            .await
            .or_log("keep a service's output");
    }
}
