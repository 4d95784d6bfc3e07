use std::process::Command;
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use cofferdam_diagnostic::Failure;
use cofferdam_runtime::{Plain, Runtime};
use cofferdam_spec::{Mount, Name, Role, Spec};
use cofferdam_store::Folders;
use cofferdam_supervisor::{Kept, Plan, Sandboxes, Session, State, Status, Supervision};
use cofferdam_testkit::Scratch;
use cofferdam_wire::Job;
use rustix::process::{Pid, Signal, kill_process};

pub(crate) const PROCESS: Supervision =
    Supervision::Process(|| Command::new(env!("CARGO_BIN_EXE_plain-supervisor")));

pub(crate) struct World {
    pub(crate) scratch: Scratch,
    pub(crate) sandboxes: Sandboxes,
    pub(crate) name: Name,
    pub(crate) plan: Plan,
    told: Mutex<Vec<String>>,
}

impl World {
    pub(crate) fn new() -> Self {
        let scratch = Scratch::new("");
        let (folders, workspace) = (Folders::below(&scratch.path("home")), scratch.path("work"));
        let name: Name = "box".parse().unwrap();
        let spec = Spec {
            side: None,
            linked: false,
            copied: false,
            name: name.clone(),
            image: String::new(),
            mounts: vec![Mount::writable(Role::Workspace, &workspace, &workspace)],
            limits: Default::default(),
            networked: false,
            transport: None,
            kept: true,
        };
        let plan = Plan {
            services: Default::default(),
            spec,
            endpoint: Plain.endpoint(),
            kept: Kept::All,
            folders: folders.clone(),
            workspace,
            repository: None,
            hide: Default::default(),
            network: Default::default(),
            secret_values: Default::default(),
            others: Vec::new(),
            signs: true,
            paste: None,
            bridges: Default::default(),
            groups: Vec::new(),
            project: Default::default(),
            installs: true,
            notify: None,
            reports_state: false,
        };
        Self {
            scratch,
            sandboxes: Sandboxes {
                folders,
                connect: Plain::connect,
            },
            name,
            plan,
            told: Mutex::default(),
        }
    }

    pub(crate) fn open_with(
        &self,
        plan: &Plan,
        supervision: Supervision,
    ) -> Result<Session, Failure> {
        Session::open(&self.sandboxes, plan, supervision, &|text| self.tell(text))
    }

    pub(crate) fn open(&self) -> Result<Session, Failure> {
        self.open_with(&self.plan, PROCESS)
    }

    pub(crate) fn job(&self, script: &str) -> Job {
        Job {
            argv: ["/bin/sh", "-c", script].map(Into::into).into(),
            cwd: self.scratch.path("work"),
            ..Job::default()
        }
    }

    /// The script's status and output.
    pub(crate) fn run_in(&self, session: Session, script: &str) -> Result<(u8, String), Failure> {
        let (captured, _) = session.capture(self.job(script), &|text| self.tell(text))?;
        Ok((captured.status, String::from_utf8(captured.stdout).unwrap()))
    }

    pub(crate) fn run(&self, script: &str) -> Result<(u8, String), Failure> {
        self.run_in(self.open()?, script)
    }

    fn tell(&self, text: &str) {
        self.told.lock().unwrap().push(text.into());
    }

    /// The notices since the last call.
    pub(crate) fn told(&self) -> String {
        std::mem::take(&mut *self.told.lock().unwrap()).join("\n")
    }

    pub(crate) fn status(&self) -> Status {
        self.sandboxes.status(&self.name).unwrap().unwrap()
    }

    pub(crate) fn await_end(&self) -> Status {
        self.sandboxes
            .wait(
                std::slice::from_ref(&self.name),
                &[State::Exited],
                Some(Duration::from_secs(100)),
            )
            .unwrap()
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(
            Pid::from_raw(self.status().pid.unwrap().try_into().unwrap()).unwrap(),
            signal,
        )
        .unwrap();
    }

    /// A script that stays until it is killed. [`Self::await_sleeper`] finds it.
    pub(crate) fn sleeper(&self) -> String {
        format!(
            "echo $$ >{0}.new; mv {0}.new {0}; exec sleep 600",
            self.scratch.path("pid").display()
        )
    }

    pub(crate) fn await_sleeper(&self) -> Sleeper {
        until(|| self.scratch.path("pid").exists());
        Sleeper(self.scratch.read("pid").trim().to_owned())
    }
}

pub(crate) struct Sleeper(String);

impl Sleeper {
    pub(crate) fn is_alive(&self) -> bool {
        std::fs::read_to_string(format!("/proc/{}/stat", self.0))
            .is_ok_and(|stat| !stat.contains(") Z"))
    }
}

#[track_caller]
pub(crate) fn until(holds: impl Fn() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(
            began.elapsed() < Duration::from_secs(100),
            "it never came to be"
        );
        thread::sleep(Duration::from_millis(5));
    }
}
