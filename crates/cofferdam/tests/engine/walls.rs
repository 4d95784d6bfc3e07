//! The guest's check of its own walls, on an engine that does not do as it is told.

use std::fs;
use std::os::unix::net::UnixListener;

use cofferdam_testkit::{Finish, Outcome, Scratch, engine};

use crate::run::run;
use crate::scratch;

/// Stands in for the engine. `edit` is a script for `sed`, which gets a line for each option of
/// `run`, with its value.
const WRAPPER: &str = r#"#!/bin/bash
here=$(dirname "$0")
PATH=${PATH#*:}
[ "$1" = run ] || exec "$(basename "$0")" "$@"
words=()
while [ $# -gt 0 ]; do
  case $1 in
    --mount | --network | --cap-drop | --security-opt) words+=("$1=$2"); shift 2 ;;
    *) words+=("$1"); shift ;;
  esac
done
printf '%s\n' "${words[@]}" >"$here/given"
sed -E -f "$here/edit" "$here/given" >"$here/passed"
mapfile -t words <"$here/passed"
exec "$(basename "$0")" "${words[@]}"
"#;

struct Careless(Scratch);

impl Careless {
    /// A linked worktree with a mask on a file and on a folder, and a guard on a file and on hooks.
    fn new() -> Self {
        let scratch = scratch().with_worktree();
        scratch.write_program(format!("bin/{}", engine::name()), WRAPPER);
        for file in [
            "work/a b/.env",
            "work/private/key",
            "work/data/file",
            "work/hooks/x",
        ] {
            scratch.write(file, "TOKEN=secret\n");
        }
        let included = scratch.write("work/settings", "");
        scratch.git(
            "work",
            &["config", "include.path", included.to_str().unwrap()],
        );
        scratch.git("work", &["config", "core.hooksPath", "hooks"]);
        Self(scratch)
    }

    fn run(&self, edit: &str, options: &[&str], script: &str) -> Outcome {
        self.0.write("bin/edit", edit);
        let path = format!(
            "{}:{}",
            self.0.path("bin").display(),
            std::env::var("PATH").unwrap()
        );
        let options = [&["--hide=private", "--mount=data:/data:ro"], options].concat();
        let outcome = run(&self.0, &options, script).env("PATH", path).finish();
        let is_changed = self.0.read("bin/given") != self.0.read("bin/passed");
        assert!(
            edit.is_empty() || is_changed,
            "{edit} changes nothing: {outcome:#?}"
        );
        outcome
    }

    #[track_caller]
    fn refuses(&self, edit: &str, options: &[&str], cause: &str) {
        let outcome = self.run(edit, options, "touch ran");
        assert!(
            outcome.failed(125, "wall_missing").contains(cause),
            "{cause}: {outcome:#?}"
        );
        assert!(!self.0.path("work/ran").exists());
    }
}

/// Rootless Podman on the first cgroups applies none, and says so before it starts anything.
fn has_limits(engine: &Careless) -> bool {
    let outcome = run(&engine.0, &["--rm", "--memory=300m"], "true").finish();
    if outcome.status != Some(0) {
        assert!(outcome.stderr.contains("--memory"), "{outcome:#?}");
    }
    outcome.status == Some(0)
}

#[test]
fn a_run_is_refused_without_any_one_of_its_mounts() {
    let engine = Careless::new();
    // On a disk that tells cases apart, this is just another file.
    engine.0.write("work/PRIVATE/key", "public");
    let script = "cat 'a b/.env' PRIVATE/key; ls private";
    assert_eq!(engine.run("", &["--rm"], script).ok(), "public");
    let given = engine.0.read("bin/given");
    let mounts = given
        .lines()
        .filter_map(|line| line.strip_prefix("--mount=dst="));
    // The guest cannot start without its own.
    let mounts =
        Vec::from_iter(mounts.filter(|it| !it.contains("/guest,") && !it.contains("/channel,")));
    assert!(mounts.len() >= 11, "{mounts:#?}");
    for mount in mounts {
        let target = mount.split(',').next().unwrap();
        let is_mask = target.ends_with(".env") || target.ends_with("private");
        let cause = format!("{target} is not {}", if is_mask { "hidden" } else { "" });
        engine.refuses(&format!(r"\|^--mount=dst={target},|d"), &["--rm"], &cause);
    }
}

#[test]
fn a_run_is_refused_if_a_mount_does_not_do_its_job() {
    let engine = Careless::new();
    for (edit, cause) in [
        (r"\|dst=/data,|s/,readonly//", "/data is not read-only"),
        (r"\|/settings,|s/,readonly//", "/settings is not read-only"),
        (
            r"\|dst=/.cofferdam/guest|s/,readonly//",
            "/guest is not read-only",
        ),
        (
            r"s|dst=(.*/\.env),.*|dst=\1,type=bind,src=\1|",
            ".env is not hidden",
        ),
        (
            r"s|dst=(.*/private),.*|dst=\1,type=bind,src=\1|",
            "/private is not hidden",
        ),
    ] {
        engine.refuses(edit, &["--rm"], cause);
    }
    fs::create_dir(engine.0.path("work/data/disk")).unwrap();
    let cause = "/data/disk is a mount of its own, and not read-only";
    engine.refuses("1a --tmpfs=/data/disk", &["--rm"], cause);
}

#[test]
fn a_run_is_refused_with_another_way_out_unless_the_user_opened_it() {
    let engine = Careless::new();
    let socket = engine.0.path("socket");
    let _listener = UnixListener::bind(&socket).unwrap();
    let socket = format!("--volume={}:/run/engine", socket.display());
    engine.refuses("/^--network=/d", &["--rm"], "it has the network link");
    engine.run("", &["--rm", "--net=direct"], "true").ok();
    engine.refuses("/^--cap-drop=/d", &["--rm"], "SYS_CHROOT");
    for (flag, cause) in [
        ("--cap-add=SYS_PTRACE", "it has the capabilities SYS_PTRACE"),
        ("--ipc=host", "it shares the host's ipc namespace"),
        ("--pid=host", "it has no process namespace of its own"),
        (&socket, "the engine has added the socket /run/engine"),
    ] {
        engine.refuses(&format!("1a {flag}"), &["--rm"], cause);
        engine
            .run("", &["--rm", &format!("--engine-arg={flag}")], "true")
            .ok();
    }
    let unmask = match &*engine::name() {
        "docker" => "--security-opt=systempaths=unconfined",
        _ => "--security-opt=unmask=ALL",
    };
    engine.refuses(
        &format!("1a {unmask}"),
        &["--rm"],
        "/proc/sys is not read-only",
    );
    // The guest puts up this wall itself.
    let script = "grep NoNewPrivs /proc/self/status";
    let outcome = engine.run("/no-new-privileges/d", &["--rm"], script);
    assert_eq!(outcome.ok(), "NoNewPrivs:\t1");
}

#[test]
fn a_dropped_limit_is_refused_if_it_was_asked_for_and_else_named() {
    let engine = Careless::new();
    if has_limits(&engine) {
        let asked = ["--rm", "--memory=0.3g", "--cpus=0.5", "--pids-limit=100"];
        assert_eq!(
            engine.run("", &asked, "echo ran >&2").stderr.lines().last(),
            Some("ran")
        );
        for (edit, what) in [
            ("/^--memory/d", "memory"),
            ("/^--cpus/d", "processor time"),
            ("/^--pids-limit/d", "processes"),
        ] {
            engine.refuses(
                edit,
                &asked,
                &format!("the limit on {what} is not in force"),
            );
        }
        assert!(
            !engine
                .run("", &["--rm"], "true")
                .stderr
                .contains("in force")
        );
    }
    let outcome = engine.run(
        "/^--memory/d; s/^--pids-limit.*/--pids-limit=-1/",
        &[],
        "echo ran",
    );
    assert_eq!(outcome.ok(), "ran");
    for what in ["memory", "processes"] {
        let notice = format!("the default limit on {what} is not in force");
        assert!(outcome.stderr.contains(&notice), "{outcome:#?}");
    }
    assert!(!engine.run("", &[], "true").stderr.contains("in force"));
}

#[test]
fn a_kept_container_is_checked_at_each_start_and_not_kept_once_refused() {
    let engine = Careless::new();
    // With no mask, it is as good as empty only until the host puts something there.
    fs::remove_file(engine.0.path("work/private/key")).unwrap();
    let edit = r"s|dst=(.*/private),.*|dst=\1,type=bind,src=\1|";
    engine.run(edit, &[], "touch /tmp/kept").ok();
    engine.run("", &[], "test -e /tmp/kept").ok();
    engine.0.write("work/private/key", "secret");
    engine.refuses("", &[], "/private is not hidden");
    assert_eq!(engine.run("", &[], "ls private").ok(), "");
}

#[test]
fn the_check_holds_over_stdio_and_under_gvisor() {
    let engine = Careless::new();
    let mut ways = vec!["--transport=stdio"];
    // Only the engine of scripts/testbed is known to have it.
    if engine::name() == "docker" && std::env::var_os("COFFERDAM_TEST_NETNS").is_some() {
        ways.push("--runtime=runsc");
        engine.refuses(
            "/^--runtime/d",
            &["--rm", ways[1]],
            "it runs on the host's kernel",
        );
    }
    for way in ways {
        let outcome = engine.run("", &["--rm", way], "cat 'a b/.env'; echo ran");
        assert_eq!(outcome.ok(), "ran");
        engine.refuses(r"/\.env,/d", &["--rm", way], ".env is not hidden");
        engine.refuses(
            r"\|dst=/data,|s/,readonly//",
            &["--rm", way],
            "/data is not read-only",
        );
        engine.refuses("/^--cap-drop=/d", &["--rm", way], "SYS_CHROOT");
    }
}
