//! `-v`, and the supervisor's log.

use cofferdam_testkit::engine::DEBIAN_12;
use cofferdam_testkit::{Finish, Scratch};

use crate::scratch;

const CANARY: &str = "canary-that-no-log-may-hold";

/// What the state folder holds about runs, whether their sandboxes are kept or removed.
fn records(scratch: &Scratch) -> String {
    let files = walkdir::WalkDir::new(scratch.path("home/.local/state"))
        .into_iter()
        .flatten();
    let logs = files.filter(|file| {
        file.path()
            .extension()
            .is_some_and(|it| it == "log" || it == "jsonl")
    });
    logs.map(|file| scratch.read(file.path())).collect()
}

#[test]
fn each_step_and_command_is_logged_and_no_secret() {
    let scratch = scratch().with_worktree();
    scratch.git(
        "main",
        &[
            "remote",
            "add",
            "origin",
            &format!("https://me:{CANARY}-0@git.test/a.git"),
        ],
    );
    let config = serde_json::json!({
        "image": DEBIAN_12,
        "remoteEnv": { "GRANTED": "${localEnv:PASSED}" },
        "postStartCommand": "echo ${localEnv:PASSED} >/dev/null",
    });
    scratch.write("work/.devcontainer.json", config.to_string());
    scratch.cofferdam(&["trust", "--all"]).ok();
    // The native runtime has no engine to take arguments, and logs no engine's command.
    let (engine_flag, inspected, started) = match cofferdam_testkit::engine::is_native() {
        true => ("", "the channel is open", " native start "),
        false => ("--engine-arg=", "image inspect", " run --"),
    };
    let options = [
        "--secret=BROKERED=api.test".to_owned(),
        format!("--secret=ASKED=other.test,command=echo {CANARY}-1"),
        "--env=PASSED".to_owned(),
        format!("--env=WRITTEN={CANARY}-2"),
        format!("{engine_flag}--env=ENGINE={CANARY}-3"),
    ];
    let mut run = scratch.cofferdam(&["run", "-v"]);
    run.args(options).args([
        "-c",
        &format!("echo $PASSED $WRITTEN $ENGINE $GRANTED {CANARY}-4"),
    ]);
    let outcome = run
        .env("BROKERED", format!("{CANARY}-5"))
        .env("PASSED", format!("{CANARY}-6"))
        .finish();
    assert_eq!(
        outcome.ok().matches(CANARY).count(),
        5,
        "the probe sees what was let in"
    );

    let (shown, stored) = (&outcome.stderr, records(&scratch));
    for words in [
        inspected,
        "find or build the image took ",
        "supervisor: phase: ended",
    ] {
        assert!(shown.contains(words), "{words} in {shown}");
    }
    for words in [
        "run the command of ASKED",
        started,
        "run /bin/sh inside",
        "git took ",
        "phase: running",
    ] {
        assert!(
            shown.contains(words) && stored.contains(words),
            "{words} in {shown}"
        );
    }
    assert!(
        !shown.contains(CANARY) && !stored.contains(CANARY),
        "{shown}"
    );
}

#[test]
fn a_failure_names_its_log_which_holds_no_secret() {
    let scratch = scratch();
    let secret = format!("--secret=KEY=api.test,command=echo {CANARY} >&2; exit 3");
    let outcome = scratch
        .cofferdam(&["run", "--json", "--image", DEBIAN_12, &secret, "--", "true"])
        .finish();
    let error = &outcome.json()["error"];
    assert!(
        error["hint"].as_str().unwrap().contains(CANARY),
        "the user is told what the command said"
    );
    assert!(
        scratch
            .read(error["log"].as_str().unwrap())
            .contains("exit status: 3")
    );
    assert!(!records(&scratch).contains(CANARY));
}

#[test]
fn the_variable_switches_the_log_on_and_a_warm_start_is_otherwise_silent() {
    let scratch = scratch();
    let stderr = |value: &str| {
        let outcome = scratch
            .cofferdam(&["run", "--image", DEBIAN_12, "--", "true"])
            .env("COFFERDAM_LOG", value)
            .finish();
        outcome.ok();
        outcome.stderr
    };
    assert!(stderr("1").contains("phase: starting"));
    assert_eq!([stderr("0"), stderr("")], ["", ""]);
}
