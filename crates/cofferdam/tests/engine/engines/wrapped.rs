//! A wrapper of the real Docker answers, and refuses, as Docker does elsewhere.

use std::process::Command;

use cofferdam_testkit::engine::{self, DEBIAN_12};
use cofferdam_testkit::{Finish, Scratch};
use serde_json::json;

use super::{cofferdam, configure};
use crate::scratch;

/// `change` is jq for the answer to `info`, and `refusals` is bash. Each call's verb goes to `calls`.
fn wrap(scratch: &Scratch, change: &str, refusals: &str) {
    let (real, calls) = (which::which("docker").unwrap(), scratch.path("calls"));
    let wrapper = format!(
        r#"#!/bin/bash
        echo "$1" >>{calls:?}
        refuse() {{ echo "$1" >&2; exit 125; }}
        [ "$1" != info ] || {{ {real:?} "$@" | jq '{change}'; exit; }}
        {refusals}
        exec {real:?} "$@""#
    );
    scratch.write_program("bin/docker", wrapper);
}

#[test]
fn a_warm_start_asks_nothing_until_the_command_changes() {
    let scratch = scratch();
    let calls = || {
        scratch.write("calls", "");
        cofferdam(&scratch, &["run", "--image", DEBIAN_12, "--", "true"]).ok();
        scratch.read("calls").replace('\n', " ")
    };
    wrap(&scratch, ".", "");
    assert!(calls().starts_with("info version image "));
    assert_eq!(calls(), "image start ");
    wrap(&scratch, ".", "# upgraded");
    assert_eq!(calls(), "info version image start ");
}

#[test]
fn an_engine_in_a_virtual_machine_is_reached_over_stdio() {
    let scratch = scratch();
    let no_sockets = r#"[ "${!#}" != socket ] || refuse "no socket reaches a virtual machine""#;
    let run = ["run", "--rm", "--image", DEBIAN_12, "--", "echo", "in"];
    wrap(&scratch, ".", no_sockets);
    let unaware = cofferdam(&scratch, &run).finish();
    unaware.failed(125, "sandbox_not_started");
    assert!(unaware.stderr.contains("--transport stdio"), "{unaware:?}");

    wrap(
        &scratch,
        r#".KernelVersion = "6.10.14-linuxkit""#,
        no_sockets,
    );
    assert_eq!(cofferdam(&scratch, &run).ok(), "in");
}

#[test]
fn the_snap_builds_and_runs_and_commands_still_gain_no_privilege() {
    let scratch = scratch();
    configure(&scratch);
    let confined = r#"[[ $* != *no-new-privileges* ]] || refuse "operation not permitted"
        [[ $1 != build || ${!#} = "$HOME"/snap/docker/* ]] || refuse "unable to prepare context""#;
    let run = [
        "run",
        "--rm",
        "-c",
        "cat /built; grep NoNewPrivs /proc/self/status",
    ];
    wrap(&scratch, ".", confined);
    cofferdam(&scratch, &["build"])
        .finish()
        .failed(1, "build_failed");

    wrap(
        &scratch,
        r#".DockerRootDir = "/var/snap/docker/common/var-lib-docker""#,
        confined,
    );
    cofferdam(&scratch, &["build"]).ok();
    let outcome = cofferdam(&scratch, &run).finish();
    assert!(!outcome.stderr.contains("not permitted"), "{outcome:?}");
    assert_eq!(outcome.ok(), "built\nNoNewPrivs:\t1");
}

#[test]
fn a_limit_that_docker_has_no_cgroup_for_is_refused() {
    let scratch = scratch();
    wrap(&scratch, ".MemoryLimit = false", "");
    let run = |limit| {
        cofferdam(
            &scratch,
            &["run", "--rm", "--image", DEBIAN_12, limit, "--", "true"],
        )
        .finish()
    };
    assert!(
        run("--memory=1g")
            .failed(125, "limit_unenforced")
            .contains("--memory")
    );
    run("--cpus=1").ok();
}

#[test]
fn a_build_keeps_to_the_engines_own_builder() {
    let scratch = scratch();
    configure(&scratch);
    let settings = json!({"cliPluginsExtraDirs": [engine::tool("buildx/bin")], "aliases": {"builder": "buildx"}});
    scratch.write("docker/config.json", settings.to_string());
    let elsewhere = |mut command: Command| {
        command.env("DOCKER_CONFIG", scratch.path("docker"));
        command.env("BUILDX_BUILDER", "elsewhere").finish()
    };
    let mut direct = scratch.command("docker");
    direct.args(["build", "."]);
    assert!(elsewhere(direct).stderr.contains("elsewhere"));
    elsewhere(cofferdam(&scratch, &["build"])).ok();

    configure(&scratch);
    wrap(&scratch, ".", r#"[ "$1" != build ] || exit 0"#);
    let unloaded = cofferdam(&scratch, &["build"]).finish();
    assert!(unloaded.failed(1, "build_failed").contains("has no image"));
}
