//! The verbs that manage sandboxes.

use std::sync::Mutex;

use cofferdam_testkit::engine::{DEBIAN_12, docker};
use cofferdam_testkit::{Background, Finish, Pty, Scratch, eventually, signal};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::run::run;
use crate::scratch;

/// A build of Podman's can fail if any image is removed meanwhile. These tests do much of both.
pub(crate) static PRUNING: Mutex<()> = Mutex::new(());

fn listed(scratch: &Scratch) -> Vec<Value> {
    scratch.cofferdam(&["ps", "--json"]).finish().json()["sandboxes"]
        .as_array()
        .unwrap()
        .clone()
}

fn containers(scratch: &Scratch, name: &str) -> usize {
    scratch.containers(name).len()
}

#[test]
fn ps_and_wait_follow_what_hooks_report() {
    let scratch = scratch().with_worktree();
    let script =
        "git switch -qc next; until [ -e end ]; do sleep 0.05; done; echo last words; exit 4";
    assert_eq!(
        run(
            &scratch,
            &["--detach", "--name=one", "--env=GIVEN=yes"],
            script
        )
        .ok(),
        "one"
    );
    assert_eq!(listed(&scratch)[0]["state"], "working");
    scratch
        .cofferdam(&["wait", "--until=idle", "--timeout=0"])
        .finish()
        .failed(1, "wait_timeout");

    let mut waiting = scratch.cofferdam(&["wait", "one", "--until=idle,needs-input"]);
    let waiting = std::thread::spawn(move || waiting.ok());
    scratch
        .cofferdam(&["exec", "/.cofferdam/guest", "state", "needs-input"])
        .ok();
    assert_eq!(waiting.join().unwrap(), "needs-input");
    eventually("the branch shows", || {
        listed(&scratch)[0]["branch"] == "next"
    });
    let status = &listed(&scratch)[0];
    assert_eq!(
        (&status["worktree"], &status["exit_status"]),
        (&json!(scratch.path("work")), &Value::Null)
    );
    assert!(status["pid"].is_u64() && status["image"].as_str().unwrap().len() >= 64);

    let joined = scratch
        .cofferdam(&[
            "exec",
            "-e",
            "MORE=too",
            "sh",
            "-c",
            "echo $GIVEN $MORE; touch end; exit 5",
        ])
        .finish();
    assert_eq!(
        (joined.status, joined.stdout.as_str()),
        (Some(5), "yes too\n")
    );
    let ended = scratch
        .cofferdam(&["wait", "one", "--json"])
        .finish()
        .json();
    assert_eq!(
        (&ended["state"], &ended["exit_status"], &ended["pid"]),
        (&json!("exited"), &json!(4), &Value::Null)
    );
    let table = scratch.cofferdam(&["ps"]).ok();
    assert!(
        table.starts_with("NAME  STATE       FOR") && table.contains("\none   exited (4)  "),
        "{table}"
    );

    let replay = scratch.cofferdam(&["attach", "one"]).finish();
    assert_eq!(
        (replay.status, replay.stdout.as_str()),
        (Some(4), "last words\n")
    );
    scratch
        .cofferdam(&["exec", "--name=one", "true"])
        .finish()
        .failed(125, "sandbox_not_running");
    scratch
        .cofferdam(&["wait", "one", "--until=idle"])
        .finish()
        .failed(1, "sandbox_not_running");
}

#[test]
fn viewers_come_and_go_and_each_gets_the_screen() {
    let scratch = scratch();
    let script = r#"printf 'gone\033[2J\033[Hdrawn\n'; while read -r line; do echo "<$line> $(stty size)"; done; exit 6"#;
    run(&scratch, &["--detach"], script).ok();
    let attach = || Pty::spawn(&scratch.cofferdam(&["attach"]));
    let mut first = attach();
    first.expect("drawn");
    let mut second = attach();
    assert!(!second.expect("drawn").contains("gone"));
    second.send("both\r");
    first.expect("<both> 24 80");
    second.expect("<both> 24 80");

    first.send("\x1c");
    assert!(first.wait().success() && first.has_its_first_modes());
    signal(second.child.id(), Signal::HUP);
    second.wait();
    let mut third = attach();
    third.expect("<both>");
    third.send("\x04");
    assert_eq!(third.wait().code(), Some(6));
    scratch
        .cofferdam(&["run", "-d", "--image", DEBIAN_12, "--", "absent"])
        .finish()
        .failed(127, "program_missing");
}

#[test]
fn two_starts_at_once_give_one_sandbox() {
    let scratch = scratch();
    let script =
        "touch /tmp/$0; until [ -e /tmp/a ] && [ -e /tmp/b ]; do sleep 0.05; done; echo met; cat";
    let start = |me| {
        Background::start(&mut scratch.cofferdam(&[
            "run",
            "--name=one",
            "--image",
            DEBIAN_12,
            "--",
            "sh",
            "-c",
            script,
            me,
        ]))
    };
    let [mut a, mut b] = std::thread::scope(|scope| {
        ["a", "b"]
            .map(|me| scope.spawn(move || start(me)))
            .map(|it| it.join().unwrap())
    });
    assert_eq!(containers(&scratch, "one"), 1);
    assert!(
        run(&scratch, &["--name=one", "--shm-size=32m"], "true")
            .finish()
            .failed(125, "sandbox_busy")
            .contains("limits")
    );
    scratch
        .cofferdam(&["attach"])
        .finish()
        .failed(125, "sandbox_not_detached");

    assert_eq!(a.status(), Some(0));
    scratch.cofferdam(&["exec", "true"]).ok();
    assert_eq!(b.status(), Some(0));
    assert_eq!(listed(&scratch)[0]["state"], "exited");
}

#[test]
fn teardown_is_gentle_idempotent_and_carries_on() {
    let scratch = scratch().with_worktree();
    let polite = "trap 'git commit -qm farewell --allow-empty; exit 8' TERM; echo ready; while :; do sleep 0.05; done";
    let mut client = Background::start(&mut run(&scratch, &["--name=polite"], polite));
    let deaf = "trap '' TERM; echo ready; sleep 1000";
    let _deaf =
        Background::start(run(&scratch, &["--name=deaf"], deaf).current_dir(scratch.path("main")));
    scratch
        .cofferdam(&["rm", "polite"])
        .finish()
        .failed(1, "sandbox_busy");

    assert_eq!(
        scratch.cofferdam(&["stop", "--all"]).ok(),
        "sandbox deaf\nsandbox polite"
    );
    assert_eq!(
        (
            client.status(),
            scratch.git("work", &["log", "-1", "--format=%s"]).as_str()
        ),
        (Some(8), "farewell")
    );
    assert!(
        listed(&scratch)
            .iter()
            .all(|status| status["state"] == "exited")
    );

    let removal = scratch
        .cofferdam(&["rm", "--json", "a/b", "polite", "absent", "..", "deaf"])
        .finish();
    let summary = removal.json();
    assert_eq!(
        (removal.status, summary["errors"].as_array().unwrap().len()),
        (Some(1), 2)
    );
    assert_eq!(
        summary["done"],
        json!([{"kind": "sandbox", "name": "polite"}, {"kind": "sandbox", "name": "deaf"}])
    );
    assert_eq!(
        (containers(&scratch, "polite"), listed(&scratch).len()),
        (0, 0)
    );
    assert_eq!(
        scratch.cofferdam(&["rm", "polite"]).ok() + &scratch.cofferdam(&["stop", "polite"]).ok(),
        ""
    );
    assert!(scratch.path("work/README").exists());
}

#[test]
fn prune_undoes_a_build_on_a_base_given_by_id() {
    let _turn = PRUNING.lock();
    let scratch = scratch();
    let build = |base: &str| {
        scratch.write_feature(
            "a",
            json!({}),
            &format!("echo {} >/stamp", fastrand::u64(..)),
        );
        scratch
            .cofferdam(&["build", "--base", base, "--feature", "a"])
            .ok()
    };
    let users = |args: &[&str]| {
        scratch.write(
            "own/Dockerfile",
            format!("FROM {DEBIAN_12}\nENV SALT={}\n", fastrand::u64(..)),
        );
        docker(&["build", "--quiet"])
            .args(args)
            .arg(scratch.path("own"))
            .ok()
    };
    let name = format!("localhost/cofferdam-test:{}", fastrand::u64(..));
    let (ours, named, nameless) = (build(DEBIAN_12), users(&["--tag", &name]), users(&[]));
    let built = [&ours, &named, &nameless].map(|base| build(base));
    let tags =
        |id: &str| docker(&["image", "inspect", "--format", "{{json .RepoTags}}", id]).finish();
    assert_eq!(tags(&named).json(), json!([name]));
    scratch.cofferdam(&["prune"]).ok();

    for id in built.iter().chain([&ours]) {
        assert_ne!(tags(id).status, Some(0));
    }
    tags(&named).ok();
    tags(&nameless).ok();
    docker(&["rmi", &name, &nameless]).ok();
}

#[test]
fn prune_takes_only_what_is_ours_and_unused() {
    let _turn = PRUNING.lock();
    let (scratch, neighbour) = (scratch().with_own_images(), scratch().with_own_images());
    let build = |scratch: &Scratch, id: &str| {
        scratch.write(
            format!("{id}/devcontainer-feature.json"),
            format!(r#"{{"id": "{id}", "version": "1.0.0"}}"#),
        );
        scratch.write_program(
            format!("{id}/install.sh"),
            format!("#!/bin/sh\necho {} >/stamp\n", fastrand::u64(..)),
        );
        scratch
            .cofferdam(&[
                "build",
                "--base",
                DEBIAN_12,
                "--feature",
                &format!("../{id}"),
            ])
            .ok()
    };
    let images = [
        build(&scratch, "used"),
        build(&scratch, "unused"),
        build(&neighbour, "foreign"),
    ];
    scratch
        .cofferdam(&["run", "--name=kept", "--image", &images[0], "--", "true"])
        .ok();
    scratch.git("used", &["init", "-q"]);
    scratch.git("used", &["commit", "-q", "--allow-empty", "-m", "first"]);
    scratch.git("used", &["worktree", "add", "-q", "../removed"]);
    for (name, folder) in [("--name=orphan", "removed"), ("--name=away", "unused")] {
        run(&scratch, &[name], "true")
            .current_dir(scratch.path(folder))
            .ok();
    }
    scratch.git("used", &["worktree", "remove", "../removed"]);
    run(&scratch, &["--name=stray"], "true").ok();
    run(&neighbour, &["--name=stray"], "true").ok();
    std::fs::remove_dir_all(scratch.path("unused")).unwrap();
    std::fs::remove_dir_all(scratch.path("home/.local/state/cofferdam/sandboxes/stray")).unwrap();

    let kinds = |text: String| {
        text.lines()
            .map(|line| line.split(' ').next().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(
        kinds(scratch.cofferdam(&["prune", "--dry-run"]).ok()),
        ["sandbox", "container", "image"]
    );
    assert_eq!(containers(&scratch, "stray"), 1);
    assert_eq!(
        kinds(scratch.cofferdam(&["prune"]).ok()),
        ["sandbox", "container", "image"]
    );
    assert_eq!(
        ["kept", "away", "orphan", "stray"].map(|name| containers(&scratch, name)),
        [1, 1, 0, 0]
    );
    assert_eq!(containers(&neighbour, "stray"), 1);
    let exists = |id: &String| scratch.image(id).or(neighbour.image(id)).is_some();
    assert_eq!(images.each_ref().map(exists), [true, false, true]);
    assert_eq!(scratch.cofferdam(&["prune"]).ok(), "");
    for scratch in [scratch, neighbour] {
        scratch.cofferdam(&["rm", "--all"]).ok();
        scratch.cofferdam(&["prune"]).ok();
    }
}

#[test]
fn a_supervisor_that_is_frozen_is_named_and_not_awaited_for_ever() {
    let scratch = scratch();
    run(&scratch, &["--detach"], "sleep 600").ok();
    let pid =
        scratch.cofferdam(&["ps", "--json"]).finish().json()["sandboxes"][0]["pid"].to_string();
    scratch.command("kill").args(["-STOP", &pid]).ok();
    let outcome = scratch.cofferdam(&["stop"]).finish();
    scratch.command("kill").args(["-CONT", &pid]).ok();
    assert!(
        outcome
            .failed(1, "no_answer")
            .contains(&format!("kill -CONT {pid}"))
    );
    scratch.cofferdam(&["rm", "--force"]).ok();
}
