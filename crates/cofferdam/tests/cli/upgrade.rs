//! What commit d351abd stored opens whole. `crates/testkit/states/record.py` tells what had been
//! done.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use cofferdam_testkit::project::each;
use cofferdam_testkit::{Finish, Scratch};
use serde_json::{Value, json};

use crate::scratch;

pub(crate) fn restored() -> Scratch {
    scratch().with_state("d351abd", "docker", &format!("sha256:{}", "1".repeat(64)))
}

/// With an engine that is down.
fn cofferdam(scratch: &Scratch, args: &[&str]) -> Command {
    let fake = "#!/bin/sh\necho 'Cannot connect to the Docker daemon' >&2\nexit 1\n";
    let folder = scratch.write_program("bin/docker", fake).with_file_name("");
    let mut command = scratch.cofferdam(args);
    command.env(
        "PATH",
        format!("{}:{}", folder.display(), std::env::var("PATH").unwrap()),
    );
    command.env("COFFERDAM_ENGINE", "docker");
    command
}

#[track_caller]
fn json(scratch: &Scratch, args: &[&str]) -> Value {
    let outcome = cofferdam(scratch, &["--json"]).args(args).finish();
    outcome.ok();
    outcome.json()
}

/// The contents of each file of this name, at the top of a folder that the next run would mount.
fn mounted(scratch: &Scratch, command: &[&str], name: &str) -> Vec<String> {
    let plan = json(
        scratch,
        &[&["run", "--dry-run", "--image", "app"], command].concat(),
    );
    let sources = plan["mounts"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|it| it["source"].as_str());
    sources
        .filter_map(|source| fs::read_to_string(PathBuf::from(source).join(name)).ok())
        .collect()
}

#[test]
fn a_home_is_mounted_again_and_a_login_is_brokered() {
    let scratch = restored();
    assert_eq!(mounted(&scratch, &["--", "true"], "note"), ["kept\n"]);
    let plan = json(&scratch, &["run", "--dry-run", "--image", "app", "mine"]);
    let login: cofferdam_broker::Login =
        serde_json::from_value(plan["network"]["login"].clone()).unwrap();
    assert_eq!(
        fs::read_to_string(login.folder.join(&login.file)).unwrap(),
        "made-up-token\n"
    );
    assert_eq!(
        login.stand_in().unwrap(),
        b"cofferdam-placeholder-login-bare-token\n"
    );
}

#[test]
fn a_grant_still_covers_its_request_and_no_other() {
    let requests = json(&restored(), &["config"])["requests"].take();
    let granted = requests
        .as_array()
        .unwrap()
        .iter()
        .map(|request| request["granted"] == true);
    assert_eq!(
        each(&requests, "what")
            .into_iter()
            .zip(granted)
            .collect::<Vec<_>>(),
        [
            ("its Dockerfile and Features", false),
            ("remoteEnv.GRANTED=${localEnv:ONE}", true),
            ("remoteEnv.WITHHELD=${localEnv:TWO}", false)
        ]
    );
}

#[test]
fn what_a_sandbox_changed_awaits_agreement_unless_it_was_given() {
    let scratch = restored();
    let changed = |folder| json(&scratch, &["-C", folder, "config"])["changed_in_sandbox"].take();
    assert_eq!(changed("."), json!([]));
    for folder in ["../attached", "../detached", "../killed"] {
        assert_eq!(
            changed(folder),
            json!([".devcontainer/f/install.sh"]),
            "{folder}"
        );
        cofferdam(&scratch, &["-C", folder, "trust", "--changes"]).ok();
        assert_eq!(changed(folder), json!([]), "{folder}");
    }
}

#[test]
fn every_sandbox_is_listed_with_its_end_and_its_last_output() {
    let scratch = restored();
    let rows = json(&scratch, &["ps"])["sandboxes"].take();
    let brief = |row: &Value| {
        json!([
            row["worktree"],
            row["state"],
            row["exit_status"],
            row["branch"]
        ])
    };
    assert_eq!(
        rows.as_array()
            .unwrap()
            .iter()
            .map(brief)
            .collect::<Vec<_>>(),
        [
            json!([scratch.path("attached"), "exited", 0, null]),
            json!([scratch.path("detached"), "exited", 3, null]),
            json!([scratch.path("killed"), "exited", null, null]),
            json!([scratch.path("work"), "exited", null, "task"]),
        ]
    );
    let replay = cofferdam(&scratch, &["-C", "../detached", "attach"]).finish();
    assert_eq!(
        (replay.status, replay.stdout.as_str()),
        (Some(3), "last words\n")
    );
}

#[test]
fn a_new_network_rule_is_stored_beside_the_old_one() {
    let scratch = restored();
    cofferdam(&scratch, &["net", "allow", "new.test"]).ok();
    let naming = |rule| scratch.command("grep").args(["-rlF", rule, "../home"]).ok();
    let old = naming("kept.test");
    assert!(
        naming("new.test")
            .lines()
            .any(|file| old.lines().any(|it| it == file)),
        "{old}"
    );
}

#[test]
fn a_killed_runs_commits_arrive_on_the_branches_that_it_owned() {
    let scratch = restored();
    let subject = |name| scratch.git("main", &["log", "-1", "--format=%s", name]);
    assert_eq!(["task", "side", "hosts"].map(subject), ["first"; 3]);
    cofferdam(&scratch, &["sync"]).ok();

    assert_eq!(
        ["task", "side", "hosts"].map(subject),
        ["unsynced", "unsynced", "first"]
    );
    let parked = [
        "for-each-ref",
        "--format=%(refname:lstrip=3) %(subject)",
        "refs/cofferdam",
    ];
    assert_eq!(scratch.git("main", &parked), "heads/hosts unsynced");
    assert_eq!(
        scratch.git("work", &["status", "--porcelain"]),
        "?? .devcontainer/"
    );
    scratch.git("main", &["fsck", "--strict"]);
}
