//! The guest as a plain child, driven over its channel.
#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used, clippy::panic)]

use std::net::TcpListener;
use std::path::Path;
use std::process::Stdio as Pipe;

use cofferdam_wire::message::{self, Author};
use cofferdam_wire::walls::SetupAnswer;
use cofferdam_wire::*;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

const PROGRAM: &str = env!("CARGO_BIN_EXE_cofferdam-guest");

struct Guest {
    child: Child,
    channel: Channel,
    incoming: Incoming,
    /// Its temporary files go here, and its commands start here.
    folder: TempDir,
}

struct Started {
    stream: Stream,
    output: BufReader<Stream>,
}

impl Guest {
    async fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let mut command = Command::new(PROGRAM);
        command
            .args(["stdio", PLAIN_FLAG])
            .env("TMPDIR", folder.path());
        let mut child = command
            .stdin(Pipe::piped())
            .stdout(Pipe::piped())
            .spawn()
            .unwrap();
        let (reader, writer) = (child.stdout.take().unwrap(), child.stdin.take().unwrap());
        let (channel, incoming) = Channel::start(Side::Host, reader, writer);
        let setup = Setup {
            copy: Default::default(),
            is_rootless: false,
            part: Default::default(),
            borrowed: Vec::new(),
            own_folders: Vec::new(),
            uid: 54321,
            gid: 54321,
            home: folder.path().join("home"),
            mount_points: Vec::new(),
            private_folders: Vec::new(),
            groups: Vec::new(),
            sudo: false,
            links: vec![(folder.path().join("link"), "sh".into())],
            env: Environment::from([("GIVEN".into(), "value".into())]),
            network: Network::default(),
            project: ProjectSetup::default(),
            walls: Default::default(),
        };
        let guest = Self {
            child,
            channel,
            incoming,
            folder,
        };
        let setup = ToGuest::Setup(Box::new(setup));
        let mut stream = guest.channel.open(&setup).await.unwrap();
        let answer = message::receive::<SetupAnswer>(&mut stream, Author::Sandbox).await;
        answer.unwrap().unwrap();
        guest
    }

    async fn ask(&self, request: &ToGuest) -> Result<(), String> {
        let mut stream = self.channel.open(request).await.unwrap();
        message::receive(&mut stream, Author::Sandbox)
            .await
            .unwrap()
    }

    async fn run(&self, script: &str, terminal: Option<Terminal>) -> Started {
        let argv = ["sh", "-c", script].map(Into::into).into();
        let job = Job {
            argv,
            cwd: self.folder.path().into(),
            terminal,
            ..Job::default()
        };
        let mut stream = self.channel.open(&ToGuest::Start(job)).await.unwrap();
        let event = message::receive(&mut stream, Author::Sandbox)
            .await
            .unwrap();
        let Event::Started { process } = event else {
            panic!("{event:?}")
        };
        let output = self
            .channel
            .open(&ToGuest::Stdio {
                process,
                which: Stdio::Out,
            })
            .await;
        Started {
            stream,
            output: BufReader::new(output.unwrap()),
        }
    }
}

impl Started {
    async fn line(&mut self) -> String {
        let mut line = String::new();
        self.output.read_line(&mut line).await.unwrap();
        line.trim().to_owned()
    }

    async fn status(&mut self) -> u8 {
        loop {
            let event = message::receive(&mut self.stream, Author::Sandbox)
                .await
                .unwrap();
            if let Event::Exited { status } = event {
                return status;
            }
        }
    }
}

#[tokio::test]
async fn a_command_runs_as_the_caller_and_the_machine_is_left_alone() {
    let guest = Guest::start().await;
    let size = Size {
        rows: 7,
        columns: 9,
        ..Size::default()
    };
    let terminal = Terminal {
        size,
        stdin: true,
        stderr: true,
    };
    let mut job = guest
        .run(
            "echo $(id -u) $GIVEN $(pwd) $(stty size); exit 3",
            Some(terminal),
        )
        .await;
    let (uid, folder) = (rustix::process::getuid().as_raw(), guest.folder.path());
    let real = folder.canonicalize().unwrap();
    assert_eq!(
        job.line().await,
        format!("{uid} value {} 7 9", real.display())
    );
    assert_eq!(job.status().await, 3);
    assert!(!folder.join("link").exists());

    // Listening there would fail.
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let route = Route::Local {
        port: taken.local_addr().unwrap().port(),
    };
    guest
        .ask(&ToGuest::Network(NetworkCall::Open(route)))
        .await
        .unwrap();
}

#[tokio::test]
async fn callbacks_and_a_dismissal_stay_with_their_own_guest() {
    let (one, other) = (Guest::start().await, Guest::start().await);
    let mut jobs = Vec::new();
    for (number, guest) in [&one, &other].into_iter().enumerate() {
        let mut job = guest
            .run(
                &format!("guest host-command {number}; exec sleep 600"),
                None,
            )
            .await;
        let mut call = guest.channel.open(&ToGuest::Callback).await.unwrap();
        let asked = message::receive(&mut call, Author::Sandbox).await.unwrap();
        assert!(matches!(asked, Callback::HostCommand { stub, .. } if stub == number));
        let answer = Answer {
            stdout: "answered\n".into(),
            ..Answer::default()
        };
        message::send(&mut call, &answer).await.unwrap();
        assert_eq!(job.line().await, "answered");
        jobs.push(job);
    }
    one.channel.open(&ToGuest::Dismiss).await.unwrap();
    assert_eq!(jobs[0].status().await, 128 + 15);
    message::send(&mut jobs[1].stream, &Control::Signal(Signal::User1))
        .await
        .unwrap();
    assert_eq!(jobs[1].status().await, 128 + 10);
}

#[tokio::test]
async fn its_end_takes_even_detached_processes_and_leaves_no_file() {
    for by_signal in [false, true] {
        let mut guest = Guest::start().await;
        let script = "(setsid sleep 600 & echo $!); echo $$; exec sleep 600";
        let mut job = guest.run(script, None).await;
        let ids = [job.line().await, job.line().await];
        let alive = || {
            ids.iter()
                .filter(|id| Path::new("/proc").join(id).exists())
                .count()
        };
        assert_eq!(alive(), 2);
        if by_signal {
            let id = rustix::process::Pid::from_raw(guest.child.id().unwrap().cast_signed());
            rustix::process::kill_process(id.unwrap(), rustix::process::Signal::TERM).unwrap();
        } else {
            drop(guest.incoming);
        }
        assert!(guest.child.wait().await.unwrap().success());
        assert_eq!(alive(), 0);
        assert_eq!(guest.folder.path().read_dir().unwrap().count(), 0);
    }
}

#[tokio::test]
async fn outside_a_container_it_runs_only_as_a_plain_guest() {
    for transport in ["stdio", "socket"] {
        let output = Command::new(PROGRAM)
            .arg(transport)
            .stdin(Pipe::null())
            .output()
            .await
            .unwrap();
        assert!(!output.status.success());
        assert!(
            String::from_utf8(output.stderr)
                .unwrap()
                .contains("not in a container")
        );
    }
}
