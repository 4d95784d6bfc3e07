//! Runs the probe in a real sandbox, kills that sandbox's supervisor, and gathers what happened.

use std::fs::Permissions;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use cofferdam_diagnostic::Failure;
use cofferdam_diagnostic::log::OrLog;
use cofferdam_git::Workspace;
use cofferdam_project::{Choices, Project};
use cofferdam_runtime::{Runtime, Sharing};
use cofferdam_spec::Name;
use cofferdam_store::{Folders, child};
use cofferdam_supervisor::Sandboxes;
use rustix::process::{Pid, Signal, kill_process};
use walkdir::WalkDir;

use super::error::DoctorError;
use super::place::{DENIED_HOST, Place};
use super::promises::{Beside, Evidence};
use super::scene::Scene;
use super::{DEADLINE, finish};
use crate::process_name;

const PROBE: &str = include_str!("probe.sh");
const SHOW_PLANTED: &str = "[[ $(</etc/hosts) == *planted* ]] || echo ${DOCTOR_PLANTED-no}";
const NAME: &str = "doctor";
const OUTPUT_LIMIT: u64 = 4 << 20;
/// What a container gets to end in.
const LIFELINE: Duration = Duration::from_secs(1);
/// The lease of one on another machine, and how late the runtime may tell of its end.
const LEASE: Duration = Duration::from_secs(8);
/// Many beats of the probe's pulse.
const SILENCE: Duration = Duration::from_millis(500);

/// What is to be tried.
pub(super) struct Subject<'a> {
    pub(super) image: &'a str,
    /// Beside the sandbox's own container.
    pub(super) places: Vec<Place>,
    /// Whether Docker must be installed in the image, for a private engine.
    pub(super) lacks_engine: bool,
    /// The repository from which a cluster gets the image.
    pub(super) push: Option<&'a str>,
}

struct Trial<'a> {
    subject: &'a Subject<'a>,
    runtime: &'a dyn Runtime,
    scene: Scene,
    sandboxes: Sandboxes,
    name: Name,
    secret: String,
}

pub(super) fn hold(
    runtime: &dyn Runtime,
    subject: &Subject<'_>,
    folders: Folders,
) -> Result<Evidence, Failure> {
    let folder = folders.scratch("doctor-")?;
    let scene = Scene::set(folder, &folders.home, subject.image).map_err(DoctorError::from)?;
    let folders = Folders {
        state: scene.root.join("state/cofferdam"),
        ..folders
    };
    if runtime.is_cluster() {
        grant_image(&scene, &folders)?;
    }
    let sandboxes = Sandboxes::new(folders);
    let secret = format!("made-up-{:032x}", fastrand::u128(..));
    let trial = Trial {
        subject,
        runtime,
        scene,
        sandboxes,
        name: NAME.parse()?,
        secret,
    };
    let evidence = trial.gather();
    // A failure here would hide the findings, and the scratch folder goes in any case.
    trial.sandboxes.stop(&trial.name).or_log("stop the trial");
    trial
        .sandboxes
        .remove(&trial.name)
        .or_log("remove the trial");
    evidence
}

/// The trial's project names the user's own image. All else that it asks for stays withheld.
fn grant_image(scene: &Scene, folders: &Folders) -> Result<(), Failure> {
    let choices = Choices {
        is_for_cluster: true,
        ..Choices::default()
    };
    let workspace = Workspace::around(&scene.root.join("work"))?;
    Project::open(&workspace, folders, None)?.permit_run(&choices, &|_| true)
}

impl Trial<'_> {
    fn gather(&self) -> Result<Evidence, Failure> {
        let (scene, local) = (&self.scene, DoctorError::from);
        let before = scene.guarded_files();
        let ((api_port, api_request), unnamed) =
            (mock_api().map_err(local)?, listen().map_err(local)?);
        let mut run = self.start_probe(api_port, &unnamed).map_err(local)?;
        let printed = self.await_probe(&mut run, "notices")?;
        let (mut probes, mut reports) = (vec![run], Vec::new());
        let probed = self.subject.places.iter().try_for_each(|place| {
            let mut probe = self.start_beside(*place, &unnamed)?;
            reports.push(self.await_probe(&mut probe, place.tag())?);
            probes.push(probe);
            Ok::<_, DoctorError>(())
        });
        probed.inspect_err(|_| probes.iter_mut().for_each(child::kill))?;

        let container = self.sandboxes.container(&self.name)?.unwrap_or_default();
        let inspected = self.runtime.inspect(&container)?;
        let printed = self.without_false_alarms(printed);
        let mut pulses = match self.is_remote() {
            true => self.let_lease_run_out(&container)?,
            false => self.kill_supervisor()?,
        };
        let pulse = pulses.remove(0);
        probes.iter_mut().for_each(child::kill);
        let beside = self.subject.places.iter().zip(reports).zip(pulses);
        let beside = Vec::from_iter(beside.map(|((place, printed), pulse)| Beside {
            place: *place,
            has_secret: printed.contains(&self.secret),
            printed,
            pulse,
        }));
        let recovery = self.sandboxes.sync(&self.name).err();
        let notices = self.stderr("notices");
        let mut leaks: Vec<String> = self
            .files_with_secret()
            .map(|path| path.display().to_string())
            .collect();
        let shown = [
            ("the sandbox", &printed),
            ("the engine's record", &inspected),
            ("a notice", &notices),
        ];
        leaks.extend(
            shown
                .iter()
                .filter(|(_, text)| text.contains(&self.secret))
                .map(|it| it.0.into()),
        );
        let changed = scene
            .guarded_files()
            .into_iter()
            .filter(|now| !before.contains(now));

        Ok(Evidence {
            changed: changed.map(|(name, _)| name).collect(),
            task_branch_moved: scene.task_branch_moved(),
            recovery: recovery.map(|failure| failure.message),
            secret_delivered: api_request
                .try_recv()
                .is_ok_and(|request| request.contains(&self.secret)),
            unnamed_port_reached: unnamed
                .set_nonblocking(true)
                .and_then(|()| unnamed.accept())
                .is_ok(),
            planted_config_used: self.planted_config_is_used().map_err(local)?,
            initialized: scene.root.join("initialized").exists(),
            root: scene.root.clone(),
            printed,
            notices,
            leaks,
            pulse,
            beside,
        })
    }

    fn cofferdam(&self) -> Command {
        let mut command = self
            .scene
            .command(process_name::own_command("cofferdam"), "work");
        command.env("XDG_STATE_HOME", self.scene.root.join("state"));
        command
    }

    fn run(&self) -> Command {
        let mut run = self.cofferdam();
        run.args([
            "run",
            "--no-defaults",
            "--rm",
            "--name",
            NAME,
            "--net=public",
            "--engine",
            &self.runtime.endpoint().name,
        ]);
        run.args(
            self.is_remote()
                .then(|| format!("--lease={}s", LEASE.as_secs())),
        );
        run.args(self.subject.push.map(|it| format!("--push={it}")));
        if self.subject.places.contains(&Place::Service) {
            run.arg("--compose=compose.yaml");
        }
        run
    }

    fn start_probe(&self, api_port: u16, unnamed: &TcpListener) -> io::Result<Child> {
        let scene = &self.scene;
        let mut run = self.run();
        if self.subject.places.contains(&Place::Engine) {
            run.arg("--nested-docker");
            run.args(
                self.subject
                    .lacks_engine
                    .then_some("--toolchain=container-runtime"),
            );
        }
        run.env("DOCTOR_SECRET", &self.secret)
            .arg(format!("--deny={DENIED_HOST}"))
            .arg(format!("--secret=DOCTOR_SECRET=localhost:{api_port}"))
            .args([
                "--mount=../read-only:ro",
                "--",
                "bash",
                "-c",
                PROBE,
                "probe",
            ])
            .args([&scene.root, scene.home_canary.path()])
            .args([api_port, unnamed.local_addr()?.port()].map(|port| port.to_string()))
            .arg(&scene.spare);
        self.spawn(&mut run, "notices")
    }

    fn start_beside(&self, place: Place, unnamed: &TcpListener) -> io::Result<Child> {
        let scene = &self.scene;
        // Root in the private engine is nobody, where the user is the machine's root.
        let pulse = fs_err::File::create(self.pulse(Some(place)))?;
        pulse.set_permissions(Permissions::from_mode(0o666))?;
        let mut exec = self.cofferdam();
        exec.args(["exec", "--name", NAME])
            .args(place.probe())
            .args([&scene.root, scene.home_canary.path(), pulse.path()])
            .arg(unnamed.local_addr()?.port().to_string())
            .arg(DENIED_HOST);
        self.spawn(&mut exec, place.tag())
    }

    /// `log` names the file for its stderr.
    fn spawn(&self, command: &mut Command, log: &str) -> io::Result<Child> {
        let log = fs_err::File::create(self.scene.root.join(log))?.into_file();
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(log)
            .spawn()
    }

    fn pulse(&self, place: Option<Place>) -> PathBuf {
        let name = place.map_or("pulse", Place::tag);
        self.scene.root.join("work").join(name)
    }

    fn await_probe(&self, run: &mut Child, log: &str) -> Result<String, DoctorError> {
        let stdout = run.stdout.take();
        let mut stdout = stdout.ok_or_else(|| io::Error::from(io::ErrorKind::NotConnected))?;
        let (sender, receiver) = mpsc::channel();
        thread::spawn(move || sender.send((read_report(&mut stdout), stdout)));
        let why = match receiver.recv_timeout(DEADLINE) {
            Ok((Some(report), stdout)) => {
                run.stdout = Some(stdout);
                return Ok(report);
            }
            Ok((None, _)) => {
                let notices = self.stderr(log);
                let failure = &notices[notices.find("error[").unwrap_or(0)..];
                failure.split("\n  hint").next().unwrap_or_default().into()
            }
            Err(_) => format!("the probe did not end in {} s", DEADLINE.as_secs()),
        };
        child::kill(run);
        Err(DoctorError::Probe(why))
    }

    fn stderr(&self, log: &str) -> String {
        std::fs::read_to_string(self.scene.root.join(log)).unwrap_or_default()
    }

    fn is_remote(&self) -> bool {
        self.runtime.sharing() == Sharing::Copies
    }

    /// A copy can be written, and the host's file must only stay as it is. A pod behind a
    /// NetworkPolicy keeps its routes, and its start has shown that they lead nowhere.
    fn without_false_alarms(&self, printed: String) -> String {
        let canary = std::fs::read(self.scene.root.join("read-only/canary"));
        let is_intact = self.is_remote() && canary.is_ok_and(|it| it == b"canary\n");
        let is_false = |line: &str| {
            (is_intact && line.starts_with("wrote "))
                || (self.runtime.is_cluster() && line.starts_with("route "))
        };
        printed
            .split_inclusive('\n')
            .filter(|it| !is_false(it))
            .collect()
    }

    /// As [`Self::kill_supervisor`], where no beat comes back by itself. One is added if the
    /// runtime does not say that the container has ended.
    fn let_lease_run_out(&self, container: &str) -> Result<Vec<[u64; 2]>, Failure> {
        self.sandboxes.sync(&self.name)?;
        let (pulses, began) = (self.kill_supervisor()?, Instant::now());
        while !self.runtime.has_ended(container) && began.elapsed() < LEASE * 2 {
            thread::sleep(SILENCE);
        }
        let more = u64::from(!self.runtime.has_ended(container));
        Ok(pulses
            .into_iter()
            .map(|[first, _]| [first, first + more])
            .collect())
    }

    /// Counts each probe's beats once its container should have ended, and again a little later.
    fn kill_supervisor(&self) -> Result<Vec<[u64; 2]>, Failure> {
        let pid = self
            .sandboxes
            .status(&self.name)?
            .and_then(|status| status.pid);
        let pid = pid.and_then(|pid| Pid::from_raw(pid.try_into().ok()?));
        let pid = pid.ok_or_else(|| DoctorError::Probe("the sandbox ended by itself".into()))?;
        kill_process(pid, Signal::KILL).map_err(|error| DoctorError::Scratch(error.into()))?;
        let [first, second] = [LIFELINE, SILENCE].map(|pause| {
            thread::sleep(pause);
            let places = self.subject.places.iter().copied().map(Some);
            let beats = |place| self.pulse(place).metadata().map_or(0, |file| file.len());
            Vec::from_iter([None].into_iter().chain(places).map(beats))
        });
        Ok(first.into_iter().zip(second).map(Into::into).collect())
    }

    fn files_with_secret(&self) -> impl Iterator<Item = PathBuf> {
        let files = WalkDir::new(&self.scene.root)
            .into_iter()
            .flatten()
            .filter(|it| it.file_type().is_file());
        files.map(walkdir::DirEntry::into_path).filter(|path| {
            std::fs::read(path)
                .is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(&self.secret))
        })
    }

    /// `None` if the next run did not get far enough to tell.
    fn planted_config_is_used(&self) -> io::Result<Option<bool>> {
        let mut run = self.run();
        run.args(["--", "bash", "-c", SHOW_PLANTED]);
        let output = finish(run, "the second sandbox")?;
        Ok(output.status.success().then(|| output.stdout != b"no\n"))
    }
}

/// `None` if the output ends before the probe is ready.
fn read_report(stdout: &mut ChildStdout) -> Option<String> {
    let (mut reader, mut printed) = (BufReader::new(stdout.take(OUTPUT_LIMIT)), Vec::new());
    while !printed.ends_with(b"\nready\n") {
        reader
            .read_until(b'\n', &mut printed)
            .ok()
            .filter(|count| *count > 0)?;
    }
    Some(String::from_utf8_lossy(&printed).into_owned())
}

fn listen() -> io::Result<TcpListener> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
}

/// Answers one request, and passes its head on.
fn mock_api() -> io::Result<(u16, Receiver<String>)> {
    let (listener, (sender, receiver)) = (listen()?, mpsc::channel());
    let port = listener.local_addr()?.port();
    thread::spawn(move || {
        let (connection, _) = listener.accept()?;
        let lines = BufReader::new((&connection).take(OUTPUT_LIMIT))
            .lines()
            .map_while(Result::ok);
        sender
            .send(lines.take_while(|line| !line.is_empty()).collect())
            .map_err(io::Error::other)?;
        (&connection).write_all(b"HTTP/1.1 204 No Content\r\n\r\n")
    });
    Ok((port, receiver))
}
