//! Coming back to a sandbox, seeing what it wants, and steering it.

mod landing;
mod top;

use std::net::TcpListener;
use std::process::Command;

use cofferdam_testkit::engine::{DEBIAN_12, has_cgroup};
use cofferdam_testkit::{Finish, Pty, Scratch, eventually, signal, under};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::run::run;
use crate::scratch;

/// It runs each line that it is sent.
const OBEY: &str = "echo up; while read -r line; do eval \"$line\"; done";

/// Runs in the main checkout.
fn verb(scratch: &Scratch, args: &[&str]) -> Command {
    let mut command = scratch.cofferdam(args);
    command.current_dir(scratch.path("main"));
    command
}

fn start(scratch: &Scratch, branch: &str, options: &[&str]) {
    let mut command = verb(
        scratch,
        &[
            "run",
            "--detach",
            "--image",
            DEBIAN_12,
            "--worktree",
            branch,
        ],
    );
    command.args(options).args(["-c", OBEY]).ok();
}

fn inside(scratch: &Scratch, branch: &str, script: &str) -> String {
    let top = verb(scratch, &["path", branch]).ok();
    scratch
        .cofferdam(&["-C", &top, "exec", "sh", "-ec", script])
        .ok()
}

fn row(scratch: &Scratch) -> Value {
    scratch.cofferdam(&["ps", "--json"]).finish().json()["sandboxes"][0].take()
}

#[track_caller]
fn wants(scratch: &Scratch, kinds: &[&str]) {
    eventually(&format!("it wants {kinds:?}"), || {
        cofferdam_testkit::project::each(&row(scratch)["attention"], "kind") == kinds
    });
}

#[test]
fn resume_brings_back_the_settings_and_stores_no_secret() {
    let scratch = scratch().with_worktree();
    scratch.write("main/data/file", "mounted");
    let options = [
        "--net=allowlist",
        "--mount=data:/data:ro",
        "--env=PLAIN=kept",
        "--env=MY_TOKEN=hunter2",
    ];
    start(&scratch, "fix/one", &options);
    signal(
        row(&scratch)["pid"].as_u64().unwrap().try_into().unwrap(),
        Signal::KILL,
    );
    wants(&scratch, &["sync"]);
    let holds = |text| {
        scratch
            .command("grep")
            .args(["-rqsF", text, "../home"])
            .finish()
            .status
            == Some(0)
    };
    assert!(holds("/data:ro") && !holds("hunter2") && !holds("104,117,110,116"));

    let mut resume = scratch.cofferdam(&["-C", "/", "resume", "--all"]);
    assert!(
        resume
            .finish()
            .failed(125, "not_resumable")
            .contains("MY_TOKEN")
    );
    resume.env("MY_TOKEN", "again").ok();
    assert_eq!(
        inside(&scratch, "fix/one", "echo $PLAIN $MY_TOKEN; cat /data/file"),
        "kept again\nmounted"
    );
    verb(&scratch, &["resume", "fix-"])
        .finish()
        .failed(125, "sandbox_busy");
    assert!(
        verb(&scratch, &["stop", "fix-"])
            .finish()
            .stderr
            .contains("no sandbox named")
    );
    verb(&scratch, &["stop", "fix/one"]).ok();

    let again = |options: &[&str]| {
        verb(
            &scratch,
            &["run", "--image", DEBIAN_12, "--worktree=fix/one"],
        )
        .args(options)
        .args(["--", "true"])
        .finish()
        .stderr
    };
    assert!(again(&[]).contains("wider than its last: --net packages in place of allowlist"));
    assert!(!again(&["--net=none"]).contains("wider"));
    assert!(again(&["--name=second"]).contains("has the sandbox fix-one-"));
    let elsewhere = verb(
        &scratch,
        &[
            "run",
            "--dry-run",
            "--image",
            DEBIAN_12,
            "--name=second",
            "--",
            "true",
        ],
    )
    .finish();
    assert!(
        elsewhere
            .failed(125, "sandbox_elsewhere")
            .contains("cofferdam resume second")
    );
}

#[test]
fn the_shell_completes_a_branch_and_a_bare_exec_is_a_shell() {
    let scratch = scratch().with_worktree();
    run(&scratch, &["--detach"], OBEY).ok();
    let pane = cofferdam_testkit::Pane::open(&scratch);
    pane.enter("source <(cofferdam generate completions bash)");
    pane.tmux(&["send-keys", "cofferdam path ta", "Tab"]);
    pane.expect("cofferdam path task");
    pane.tmux(&["send-keys", "Enter"]);
    let mut shell = Pty::spawn(&scratch.cofferdam(&["exec"]));
    shell.send("echo in $HOME; exit 3\r");
    shell.expect("in /home/agent");
    assert_eq!(shell.wait().code(), Some(3));
}

#[test]
fn ps_says_what_wants_attention_until_it_is_seen_to() {
    let scratch = scratch().with_worktree();
    let closed = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port();
    let told = scratch.path("told");
    let notify = format!("--notify=echo >>{}", told.display());
    start(
        &scratch,
        "job",
        &[
            "--name=one",
            if has_cgroup() {
                "--memory=64m"
            } else {
                "--shm-size=64m"
            },
            &format!("--allow=localhost:{closed}"),
            &notify,
        ],
    );
    let inside = |script: &str| inside(&scratch, "job", script);
    inside("echo two >README; git commit -qam two; touch new; /.cofferdam/guest state needs-input");
    let first = row(&scratch);
    assert_eq!(
        (&first["ahead"], &first["uncommitted"]),
        (&json!(1), &json!(1))
    );
    wants(&scratch, &["question"]);
    eventually("the user is told", || {
        std::fs::read_to_string(&told).is_ok_and(|it| it == "one needs input\n")
    });

    inside(&format!(
        "/.cofferdam/guest state idle; curl -s refused.test localhost:{closed} || :"
    ));
    wants(&scratch, &["unreachable", "refused"]);
    assert!(
        scratch
            .cofferdam(&["ps"])
            .ok()
            .contains("refused refused.test:80")
    );
    scratch
        .cofferdam(&["net", "allow", "--name=one", "refused.test:80"])
        .ok();
    let _open = TcpListener::bind(("127.0.0.1", closed)).unwrap();
    inside(&format!("curl -sm 1 localhost:{closed} || :"));
    wants(&scratch, &[]);

    if has_cgroup() {
        inside("tail /dev/zero || :");
        wants(&scratch, &["memory"]);
    }
    scratch.write("main/README", "other\n");
    scratch.git("main", &["commit", "-qam", "other"]);
    inside("/.cofferdam/guest state working; git rebase main || :");
    wants(&scratch, &["conflict"]);
    verb(&scratch, &["merge", "job"])
        .finish()
        .failed(1, "uncommitted_work");

    scratch.cofferdam(&["send", "one", "exit"]).ok();
    eventually("the user is told", || {
        scratch.read("told").ends_with("one has exited\n")
    });
    let removed = verb(&scratch, &["rm", "job"]).finish().stderr;
    assert!(
        removed.contains("had a rebase in progress") && removed.contains("rm --worktree job"),
        "{removed}"
    );
}

#[test]
fn work_or_output_that_did_not_arrive_is_a_failure() {
    let scratch = scratch().with_worktree();
    let full = under(
        &["sh", "-c", "\"$@\" >/dev/full", "sh"],
        &run(&scratch, &[], "echo lost"),
    )
    .finish();
    assert!(
        full.status == Some(125) && full.stderr.contains("output is lost"),
        "{full:?}"
    );

    run(&scratch, &["--detach"], OBEY).ok();
    let name = row(&scratch)["name"].as_str().unwrap().to_owned();
    let outside = |args: &[&str]| scratch.cofferdam(&["-C", "/"]).args(args).finish();
    std::fs::rename(scratch.path("main"), scratch.path("moved")).unwrap();
    outside(&["send", &name, "git commit -q --allow-empty -m late; exit"]).ok();
    outside(&["wait", &name]).failed(1, "unsynced_work");
    assert_eq!(row(&scratch)["exit_status"], 125);
    std::fs::rename(scratch.path("moved"), scratch.path("main")).unwrap();
    outside(&["wait", &name]).ok();
    assert_eq!(
        (&row(&scratch)["exit_status"], &row(&scratch)["attention"]),
        (&json!(0), &json!([]))
    );
    assert_eq!(scratch.git("work", &["log", "-1", "--format=%s"]), "late");
}

#[test]
fn logs_are_plain_text_after_a_crash_and_a_false_start_is_reported() {
    let scratch = scratch().with_worktree();
    let failed = run(
        &scratch,
        &["--detach"],
        "printf '\\033[31mno such option\\n'; exit 2",
    )
    .finish();
    assert!(
        failed.status == Some(2) && failed.stderr.ends_with("status 2\nno such option\n"),
        "{failed:?}"
    );

    run(&scratch, &["--detach"], &format!("stty -echo; {OBEY}")).ok();
    let mut following = scratch.cofferdam(&["logs", "--follow"]);
    let following = std::thread::spawn(move || following.ok());
    scratch
        .cofferdam(&["send", "task", "seq 100\nprintf '\\033[1m10%%\\r100%%\\n'"])
        .ok();
    let wanted = format!(
        "up\n{}100%",
        String::from_iter((1..=100).map(|it| format!("{it}\n")))
    );
    eventually("all is logged", || {
        scratch.cofferdam(&["logs"]).ok() == wanted
    });
    signal(
        row(&scratch)["pid"].as_u64().unwrap().try_into().unwrap(),
        Signal::KILL,
    );
    assert_eq!(following.join().unwrap(), wanted);
    assert_eq!(scratch.cofferdam(&["logs"]).ok(), wanted);
}

#[test]
fn wait_any_returns_the_first() {
    let scratch = scratch().with_worktree();
    for name in ["one", "two"] {
        start(&scratch, name, &["--name", name]);
    }
    scratch
        .cofferdam(&["send", "two", "/.cofferdam/guest state idle"])
        .ok();
    let wait = |more: &[&str]| {
        scratch
            .cofferdam(&["wait", "one", "two", "--until=idle"])
            .args(more)
            .finish()
    };
    assert_eq!(wait(&["--any"]).ok(), "two idle");
    wait(&["--timeout=0"]).failed(1, "wait_timeout");
}

#[test]
fn a_port_is_published_while_it_runs_and_keeps_its_place() {
    let scratch = scratch().with_worktree();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let wanted = format!("{}:3000", taken.local_addr().unwrap().port());
    let serve = "perl -MIO::Socket::INET -e '$s = IO::Socket::INET->new(LocalPort => 3000, Listen => 1, ReuseAddr => 1); while ($c = $s->accept) { print $c 42; close $c }'";
    run(&scratch, &["--detach"], serve).ok();
    let ports = scratch
        .cofferdam(&["--json", "net", "publish", &wanted])
        .finish()
        .json()["ports"]
        .take();
    let place = format!("127.0.0.1:{}", ports[0]["host_port"]);
    let answers = || {
        std::net::TcpStream::connect(&place)
            .and_then(std::io::read_to_string)
            .is_ok_and(|it| it == "42")
    };
    eventually("the server answers", answers);
    scratch.cofferdam(&["stop"]).ok();
    scratch.cofferdam(&["resume"]).ok();
    assert_eq!(row(&scratch)["ports"], ports);
    eventually("the server answers again", answers);
}
