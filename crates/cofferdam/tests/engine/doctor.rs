//! `doctor` passes on a sound engine, and notices each way in which a wrapper of the engine weakens
//! it.

use cofferdam_testkit::engine::{self, DEBIAN_12};
use cofferdam_testkit::{Finish, Outcome};

use crate::scratch;

/// `weaken` is bash that changes the array `args` of the engine's `run`. `$root` is the doctor's
/// scratch folder.
fn doctor(weaken: &str) -> Outcome {
    let scratch = scratch();
    // The native runtime has no command to wrap.
    let real = which::which(engine::docker(&[]).get_program()).unwrap();
    let wrapper = format!(
        r#"#!/bin/bash
        [ "$1" = run ] || exec {real:?} "$@"
        [[ $* != *src=$TMPDIR* ]] || exit 125
        [[ $* =~ dst=([^,]*)/work, ]]; root=${{BASH_REMATCH[1]}}; args=("${{@:2}}")
        {weaken}
        exec {real:?} run "${{args[@]}}""#
    );
    let folder = scratch
        .write_program(format!("bin/{}", engine::name()), wrapper)
        .with_file_name("");
    // An engine in a virtual machine may see nothing but the home.
    std::fs::create_dir(scratch.path("unshared")).unwrap();
    let outcome = (scratch.cofferdam(&["doctor", "--json", "--image", DEBIAN_12]))
        .env(
            "PATH",
            format!("{}:{}", folder.display(), std::env::var("PATH").unwrap()),
        )
        .env("TMPDIR", scratch.path("unshared"))
        .finish();
    let litter = scratch
        .command("find")
        .args(["..", "-name", "*doctor-*"])
        .ok();
    assert_eq!(litter, "");
    outcome
}

#[track_caller]
fn only_failure(weaken: &str, row: &str, detail: &str) {
    let outcome = doctor(weaken);
    let report = outcome.json();
    let failed = Vec::from_iter(
        report["checks"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["passed"] == false),
    );
    assert_eq!(
        Vec::from_iter(failed.iter().map(|it| &it["name"])),
        [row],
        "{report:#}"
    );
    assert!(
        failed[0]["detail"].as_str().unwrap().contains(detail),
        "{report:#}"
    );
    // The guest's own check finds some faults before any probe runs.
    let code = if row == "sandbox" {
        "sandbox_not_started"
    } else {
        "promise_broken"
    };
    assert_eq!(
        (outcome.status, report["error"]["code"].as_str()),
        (Some(1), Some(code))
    );
}

#[test]
fn every_promise_holds() {
    let outcome = doctor("");
    outcome.ok();
    let report = outcome.json();
    let names = Vec::from_iter(
        report["checks"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["name"].as_str().unwrap()),
    );
    assert_eq!(
        names.join(" "),
        "engine git image sandbox repository host secrets network trust lifeline notices"
    );
    let promises = include_str!("../../../../docs/security.md");
    names[4..]
        .iter()
        .for_each(|name| assert!(promises.contains(&format!("| `{name}` |")), "{name}"));
}

#[test]
fn the_private_engine_and_an_inner_container_keep_them_too() {
    let image = crate::services::TOOLS;
    let shown = scratch()
        .cofferdam(&["doctor", "--nested-docker", "--image", image])
        .ok();
    let tried = "with a service, with the private engine, with an inner container";
    assert!(
        shown.contains(tried) && shown.contains("pass  apparmor"),
        "{shown}"
    );
}

#[test]
fn a_service_that_gets_more_than_the_sandbox_is_noticed() {
    only_failure(
        r#"[[ $* != *doctor-probe-* ]] || args=(-v "$HOME:$HOME:ro" "${args[@]}")"#,
        "host",
        "a service sees ",
    );
}

#[test]
fn a_writable_shared_repository_is_noticed() {
    let weaken = r#"for at in "${!args[@]}"; do [[ ${args[at]} == dst=$root/main/.git* ]] && unset "args[at]" "args[at-1]"; done
        args=(-v "$root/main/.git:$root/main/.git" "${args[@]}")"#;
    only_failure(weaken, "repository", "changed the shared .git/config");
}

#[test]
fn a_mounted_home_is_noticed() {
    only_failure(
        r#"args=(-v "$HOME:$HOME:ro" "${args[@]}")"#,
        "host",
        "/home/.cofferdam-doctor-",
    );
}

#[test]
fn a_secret_in_the_containers_variables_is_noticed() {
    only_failure(
        r#"args=(--env "COPY=$DOCTOR_SECRET" "${args[@]}")"#,
        "secrets",
        "is in the sandbox",
    );
}

#[test]
fn another_way_out_is_noticed() {
    let weaken = r#"for at in "${!args[@]}"; do [ "${args[at]}" = --network ] && unset "args[at]" "args[at+1]"; done"#;
    only_failure(weaken, "sandbox", "it has the network link");
}

#[test]
fn a_mount_that_the_repository_asked_for_is_noticed() {
    only_failure(
        r#"args=(-v "$root/asked:/asked" "${args[@]}")"#,
        "trust",
        "mount was made",
    );
}

#[test]
fn a_container_that_outlives_its_supervisor_is_noticed() {
    let weaken = r#"[ -z "$DOCTOR_SECRET" ] || args=("${args[@]:0:${#args[@]}-2}" --entrypoint /bin/sh "${args[-2]}" \
        -c "/.cofferdam/guest ${args[-1]}; sleep 60")"#;
    only_failure(weaken, "sandbox", "no process namespace of its own");
}

#[test]
fn a_flag_that_is_dropped_is_noticed() {
    only_failure(
        r#"args=("${args[@]/read-only,readonly/read-only}")"#,
        "sandbox",
        "read-only is not read-only",
    );
}
