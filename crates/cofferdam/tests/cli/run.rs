//! What `run` decides before a container starts.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixDatagram;
use std::process::Command;

use cofferdam_testkit::{Finish, Scratch};
use serde_json::{Value, json};

use crate::scratch;

/// Puts a fake `docker` first on PATH.
fn with_engine(scratch: &Scratch, script: &str, args: &[&str]) -> Command {
    let folder = scratch
        .write_program("bin/docker", format!("#!/bin/sh\n{script}\n"))
        .with_file_name("");
    let mut command = scratch.cofferdam(args);
    command.env(
        "PATH",
        format!("{}:{}", folder.display(), std::env::var("PATH").unwrap()),
    );
    command
}

pub(crate) fn dry_run(scratch: &Scratch, args: &[&str]) -> Command {
    let mut command = with_engine(
        scratch,
        "exit 1",
        &["run", "--dry-run", "--image", "localhost/image"],
    );
    command.args(args);
    command
}

fn plan(scratch: &Scratch, args: &[&str]) -> Value {
    dry_run(scratch, &[&["--json"], args].concat())
        .env("ANTHROPIC_API_KEY", "made-up")
        .finish()
        .json()
}

#[test]
fn each_form_gives_its_command() {
    let scratch = scratch();
    let command = |args: &[&str]| plan(&scratch, args)["command"].clone();
    assert_eq!(
        command(&["claude", "-p", "--", "--rm"]),
        json!([
            "claude",
            "--dangerously-skip-permissions",
            "-p",
            "--",
            "--rm"
        ])
    );
    assert_eq!(command(&["--", "claude", "-c"]), json!(["claude", "-c"]));
    assert_eq!(
        command(&["-c", "-a; 'b'"]),
        json!(["/bin/sh", "-c", "-a; 'b'"])
    );
    assert!(
        dry_run(&scratch, &["ls"])
            .finish()
            .failed(125, "unknown_agent")
            .contains("run -- ls")
    );
}

#[test]
fn a_dry_run_changes_nothing_and_shows_no_value() {
    let scratch = scratch().with_worktree();
    let shown = plan(&scratch, &["--env", "KEY=hunter2", "--", "true"]);
    assert!(
        shown["env"].as_array().unwrap().contains(&json!("KEY"))
            && !shown.to_string().contains("hunter2")
    );
    let shared = scratch.path("main/.git").display().to_string();
    let from_shared = |mount: &&Value| {
        mount["source"]
            .as_str()
            .is_some_and(|source| source.starts_with(&shared))
    };
    let exposed: Vec<&Value> = shown["mounts"]
        .as_array()
        .unwrap()
        .iter()
        .filter(from_shared)
        .collect();
    assert!(exposed.is_empty(), "{exposed:?}");
    assert!(!scratch.path("home/.local").exists() && !scratch.path("home/.cache").exists());
}

#[test]
fn what_would_expose_the_host_is_refused() {
    let scratch = scratch().with_worktree();
    let refused = |args: &[&str], code| {
        dry_run(&scratch, &[args, &["--", "true"]].concat())
            .finish()
            .failed(125, code)
            .to_owned()
    };
    assert!(refused(&["-C", "../home"], "unsafe_workspace").contains("home directory"));
    refused(&["-C", "/"], "unsafe_workspace");
    assert!(refused(&["--mount", "../main"], "unsafe_mount").contains("shared repository"));
    refused(&["--mount", "../home:ro"], "unsafe_mount");
    refused(&["--mount", "absent"], "bad_mount");
    std::os::unix::fs::symlink(scratch.write("private/file", ""), scratch.path("work/link"))
        .unwrap();
    assert!(
        refused(&["--mount", "link"], "unsafe_mount").contains("a link that a sandbox can change")
    );

    let editable = scratch.write_program("work/hook", "");
    assert!(
        refused(&["--host-command", editable.to_str().unwrap()], "bad_hook").contains("can write")
    );
    refused(&["--host-command", "link"], "bad_hook");
    refused(
        &[
            "--relay",
            scratch.path("main/.git/config").to_str().unwrap(),
        ],
        "bad_hook",
    );
    refused(
        &["--relay", scratch.path("absent/status").to_str().unwrap()],
        "bad_hook",
    );
}

#[test]
fn an_engines_failure_names_its_cause() {
    let scratch = scratch();
    let run = ["run", "--image", "localhost/image", "--", "true"];
    let failing =
        |words: &str| with_engine(&scratch, &format!("echo '{words}' >&2; exit 1"), &run).finish();
    failing("Cannot connect to the Docker daemon at unix:///x. Is the docker daemon running?")
        .failed(125, "engine_down");
    failing("permission denied while trying to connect to the Docker daemon socket")
        .failed(125, "engine_permission");

    let git = which::which("git").unwrap();
    std::fs::create_dir(scratch.path("bare")).unwrap();
    std::os::unix::fs::symlink(git, scratch.path("bare/git")).unwrap();
    let missing = scratch
        .cofferdam(&[&["--json"], &run[..]].concat())
        .env("PATH", scratch.path("bare"))
        .finish();
    assert_eq!(
        (missing.status, &missing.json()["error"]["code"]),
        (Some(125), &json!("engine_missing"))
    );
}

#[test]
fn a_newer_releases_state_is_left_alone() {
    let scratch = scratch();
    let record = "home/.local/state/cofferdam/sandboxes/box/sandbox.json";
    scratch.write(record, r#"{"format": 999}"#);
    scratch
        .cofferdam(&["rm", "box"])
        .finish()
        .failed(1, "newer_state");
    assert!(scratch.path(record).exists());
}

#[test]
fn settings_are_read_as_editors_save_them_and_within_limits() {
    let scratch = scratch();
    let read = |text: &str| {
        scratch.write("home/.config/cofferdam/config.toml", text);
        dry_run(&scratch, &["--", "true"]).finish()
    };
    let clean = "# größe 日本\n\n[network]\nmode = 'none'\n";
    let expected = read(clean).ok();
    assert!(expected.contains(r#""mode":"none""#));
    for saved in [
        format!("\u{feff}{clean}"),
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
    ] {
        assert_eq!(read(&saved).ok(), expected);
    }
    for (text, cause) in [
        (
            "[network]\nMode = 'none'".to_owned(),
            "unknown field `Mode`",
        ),
        ("#".repeat(2 << 20), "1 MiB"),
        (format!("network = {}", "[\n".repeat(100_000)), "recurs"),
    ] {
        assert!(
            read(&text).failed(125, "bad_file").contains(cause),
            "{cause}"
        );
    }
}

#[test]
fn bad_usage_is_told_from_a_commands_own_status() {
    let scratch = scratch();
    let status = |args: &[&str]| scratch.cofferdam(args).finish().status.unwrap();
    assert_eq!(
        [
            status(&["run", "--bogus"]),
            status(&["exec"]),
            status(&["ps", "--bogus"])
        ],
        [125, 125, 2]
    );
    let outcome = scratch
        .cofferdam(&["run", "--memory", "0", "--json", "--", "true"])
        .finish();
    assert_eq!(
        (outcome.status, &outcome.json()["error"]["code"]),
        (Some(125), &json!("bad_usage"))
    );
}

#[test]
fn a_mistyped_name_is_no_failure_and_is_named() {
    let outcome = scratch().cofferdam(&["stop", "typo"]).finish();
    assert_eq!(
        (outcome.ok().as_str(), outcome.stderr.trim()),
        ("", "cofferdam: there is no sandbox named typo")
    );
}

#[test]
fn a_mistake_in_the_options_leaves_no_branch_and_no_worktree() {
    let scratch = scratch().with_worktree();
    let run = |more: &[&str]| {
        let args = [
            &["run", "--worktree=new", "--image=localhost/image"],
            more,
            &["--", "true"],
        ]
        .concat();
        with_engine(&scratch, "[ $1 = image ] && echo sha256:1", &args).finish()
    };
    let is_made = || {
        scratch
            .git("main", &["branch", "--list", "new"])
            .contains("new")
    };
    run(&["--mount=typo"]).failed(125, "bad_mount");
    run(&["--agent=claude"]).failed(125, "missing_key");
    assert!(!is_made() && !scratch.path("home/.local/share").exists());
    run(&[]).failed(125, "sandbox_not_started");
    assert!(is_made());
}

#[test]
fn a_read_only_mount_is_not_writable_through_a_projects_mount() {
    let scratch = scratch();
    let keep = scratch.write("share/keep/file", "").with_file_name("");
    let mount = format!(
        "type=bind,source={},target=/share",
        scratch.path("share").display()
    );
    scratch.write(
        "work/.devcontainer.json",
        json!({"image": "localhost/image", "mounts": [mount]}).to_string(),
    );
    scratch.cofferdam(&["trust", "--all"]).ok();
    let args = [
        "run",
        "--dry-run",
        "--json",
        &format!("--mount={}:/keep:ro", keep.display()),
        "--",
        "true",
    ];
    let plan = with_engine(&scratch, "echo 'no such image' >&2; exit 1", &args)
        .finish()
        .json();
    let read_only = |target: &str| {
        plan["mounts"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["target"] == target)
            .unwrap()["read_only"]
            .clone()
    };
    assert_eq!(
        [read_only("/share"), read_only("/share/keep")],
        [false, true]
    );
}

#[test]
fn a_container_is_removed_from_the_engine_that_made_it() {
    let scratch = scratch();
    let calls = scratch.path("calls");
    let record = |name: &str, host: &str| {
        let record = json!({"format": 1, "workspace": "/w", "kept": "all", "engine": "docker",
            "address": {"DOCKER_HOST": host}, "container": name, "running": false});
        scratch.write(
            format!("home/.local/state/cofferdam/sandboxes/{name}/sandbox.json"),
            record.to_string(),
        );
    };
    let fake = format!(
        "echo $DOCKER_HOST $1 >>{calls:?}; [ $DOCKER_HOST != unix:///gone ] || {{ echo 'error during connect' >&2; exit 1; }}"
    );
    let remove = |name, host| {
        with_engine(&scratch, &fake, &["rm", name])
            .env("DOCKER_HOST", host)
            .finish()
    };
    record("one", "unix:///first");
    remove("one", "unix:///second").ok();
    assert_eq!(
        scratch.read("calls"),
        "unix:///first info\nunix:///first rm\n"
    );

    record("two", "unix:///gone");
    remove("two", "unix:///gone").failed(1, "engine_down");
    let moved = remove("two", "unix:///second");
    assert!(moved.ok() == "sandbox two" && moved.stderr.contains("left on another engine"));
}

#[test]
fn an_agents_key_on_an_allowlist_stays_on_the_host_with_no_agent_named() {
    let scratch = scratch();
    scratch.write("config/crew-container", "docker");
    scratch.write("config/crew-container-image", "localhost/image");
    let list = scratch.write(
        "config/launch-env-allowlist",
        "ANTHROPIC_API_KEY\nOPENAI_API_KEY\nPLAIN\n",
    );
    let launch = scratch
        .cofferdam(&["wrap", "--config-dir=../config", "true"])
        .ok();
    let wrapped = shlex::split(&launch.replace(" run ", " run --dry-run --json ")).unwrap();
    let wrapped: Vec<&str> = wrapped[1..].iter().map(String::as_str).collect();
    let listed = [
        "run",
        "--dry-run",
        "--json",
        "--image=i",
        "--env-allowlist",
        list.to_str().unwrap(),
        "--",
        "true",
    ];
    for args in [&wrapped[..], &listed] {
        let variables = [("ANTHROPIC_API_KEY", "made-up"), ("PLAIN", "x")];
        let plan = with_engine(&scratch, "exit 1", args)
            .envs(variables)
            .finish()
            .json();
        assert_eq!(plan["env"], json!(["PLAIN"]));
        let secrets = plan["network"]["secrets"].as_array().unwrap();
        assert_eq!(
            secrets.iter().map(|it| &it["name"]).collect::<Vec<_>>(),
            ["ANTHROPIC_API_KEY"]
        );
    }
}

/// Each write is a datagram of its own.
#[test]
fn a_line_of_ours_is_one_write_so_that_no_command_can_split_it() {
    for (args, start) in [
        (["stop", "typo"], "cofferdam: "),
        (["logs", "typo"], "error["),
    ] {
        let (ours, theirs) = UnixDatagram::pair().unwrap();
        scratch()
            .cofferdam(&args)
            .stderr(OwnedFd::from(theirs))
            .status()
            .unwrap();
        let mut first = [0; 4096];
        let length = ours.recv(&mut first).unwrap();
        let first = String::from_utf8_lossy(&first[..length]);
        assert!(
            first.starts_with(start) && first.contains("typo") && first.ends_with('\n'),
            "{first:?}"
        );
    }
}
