//! Repositories that are made to exhaust the host.

use std::fs;
use std::os::unix::fs::symlink;

use cofferdam_testkit::project::CONFIG;
use cofferdam_testkit::{Finish, Scratch};
use serde_json::{Map, Value, json};

use crate::scratch;

const DOCKERFILE: &str = "work/.devcontainer/Dockerfile";
const IGNORE_FILE: &str = "work/.devcontainer/.dockerignore";

/// `config` must end by itself within 1 GB, and say this.
#[track_caller]
fn says(scratch: &Scratch, status: i32, expected: &str) {
    let script = r#"ulimit -d 1000000; ulimit -t 60; exec "$0" config"#;
    let mut command = scratch.command("sh");
    let outcome = command
        .args(["-c", script, env!("CARGO_BIN_EXE_cofferdam")])
        .finish();
    let said = outcome.stderr + &outcome.stdout;
    assert!(
        outcome.status == Some(status) && said.contains(expected),
        "{expected}: {:?} {said:.1000}",
        outcome.status
    );
}

fn each(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(line).collect()
}

fn members(count: usize, member: impl Fn(usize) -> (String, Value)) -> Map<String, Value> {
    (0..count).map(member).collect()
}

fn with_dockerfile(text: &str) -> Scratch {
    let scratch = scratch();
    scratch.configure(&json!({"build": {"dockerfile": "Dockerfile"}}));
    scratch.write(DOCKERFILE, text);
    scratch
}

#[test]
fn a_dockerfile_is_refused_past_each_limit() {
    for (text, expected) in [
        (
            format!("ARG A=x\n{}FROM $A", "ARG A=$A$A\n".repeat(60)),
            "more than 256 KiB",
        ),
        (
            format!("FROM {}", "${A:-".repeat(100_000)),
            "more than 32 deep",
        ),
        (
            format!("FROM {}", "a".repeat(2000)),
            "longer than 1024 bytes",
        ),
        (
            each(257, |n| format!("FROM a{n}\n")),
            "more than 256 stages",
        ),
        (
            format!("FROM a\n{}", each(257, |n| format!("RUN --x={n} a\n"))),
            "256 flags",
        ),
        (
            format!("FROM a\nCOPY {}/", each(10_001, |n| format!("{n} "))),
            "10000 paths",
        ),
        (format!("FROM a\nCOPY {} /", "?".repeat(500_000)), "32 KiB"),
    ] {
        says(&with_dockerfile(&text), 1, expected);
    }
    let scratch = with_dockerfile("FROM a\nCOPY . /");
    scratch.write(IGNORE_FILE, each(20_000, |n| format!("{n}*.a\n")));
    says(&scratch, 1, "10000 paths");
}

#[test]
fn a_context_cannot_be_endless() {
    let scratch = with_dockerfile("FROM a\nCOPY 0 big* /");
    let place = |name: usize| scratch.path(format!("work/.devcontainer/{name}"));
    (0..40).for_each(|n| symlink((n + 1).to_string(), place(n)).unwrap());
    says(&scratch, 0, "base:");
    symlink("41", place(40)).unwrap();
    says(&scratch, 1, "more than 40 links");
    fs::remove_file(place(0)).unwrap();
    let sparse = fs::File::create(scratch.path("work/.devcontainer/big")).unwrap();
    sparse.set_len(1 << 40).unwrap();
    says(&scratch, 0, "over the limit of 16 GiB");
    scratch.write(IGNORE_FILE, "big");
    says(&scratch, 0, "base:");
}

#[test]
fn a_pipe_or_a_device_in_a_files_place_is_not_read() {
    let irregular = "is not a regular file";
    for (file, status, expected) in [
        (CONFIG, 1, irregular),
        (DOCKERFILE, 0, irregular),
        (IGNORE_FILE, 0, irregular),
        ("work/.devcontainer/devcontainer-lock.json", 0, irregular),
        ("work/.npmrc", 0, "base:"),
        ("work/package.json", 0, "base:"),
    ] {
        let scratch = with_dockerfile("FROM a\nCOPY . /");
        let path = scratch.write(file, "");
        fs::remove_file(&path).unwrap();
        scratch.command("mkfifo").arg(&path).ok();
        says(&scratch, status, expected);
        fs::remove_file(&path).unwrap();
        symlink("/dev/zero", &path).unwrap();
        says(
            &scratch,
            status,
            ["config:", "/dev/zero"][usize::from(file == CONFIG)],
        );
    }
}

#[test]
fn a_configuration_cannot_multiply_itself() {
    let (long, folder) = (
        "x".repeat(60_000),
        "${containerWorkspaceFolder}".repeat(2000),
    );
    let mounts = Vec::from_iter((0..65).map(|n| format!("type=tmpfs,target=/m{n}")));
    let spellings = each(200, |n| format!("{}a.sh ", "./".repeat(n)));
    for (config, status, expected) in [
        (
            json!({"workspaceFolder": long, "name": folder}),
            1,
            "longer than 1024 bytes",
        ),
        (
            json!({"runArgs": vec![&folder; 6]}),
            1,
            "10000 values and variables",
        ),
        (
            json!({"containerEnv": {"A": long}, "remoteEnv": {"B": "${containerEnv:A}".repeat(3000)}}),
            0,
            "expand to more than 1 MiB",
        ),
        (
            json!({"postCreateCommand": members(33, |n| (n.to_string(), json!("true")))}),
            1,
            "up to 32",
        ),
        (json!({"mounts": mounts}), 0, "may have 64 mounts"),
        (
            json!({"mounts": [format!("type=bind,src=.,dst=/a{}", ",o".repeat(30_000))]}),
            0,
            "takes no options",
        ),
        (
            json!({"postCreateCommand": spellings}),
            0,
            "postCreateCommand",
        ),
    ] {
        let scratch = scratch();
        scratch.write("work/a.sh", each(100_000, |n| format!("w{n} ")));
        scratch.configure(&config);
        says(&scratch, status, expected);
    }
}

#[test]
fn features_share_one_allowance() {
    let scratch = scratch();
    let feature = |name: &str, metadata: Value| {
        let path = format!("work/.devcontainer/{name}/devcontainer-feature.json");
        scratch.write(path, metadata.to_string());
    };
    let needs = members(101, |n| (format!("r.test/a/b{n}"), json!({})));
    feature("wide", json!({"id": "wide", "dependsOn": needs}));
    scratch.configure(&json!({"features": {"./wide": {}}}));
    says(&scratch, 1, "more than 100 Features");
    for name in ["a", "b", "c"] {
        feature(name, json!({"id": name, "capAdd": vec!["A"; 9000]}));
    }
    scratch.configure(&json!({"features": {"./a": {}, "./b": {}, "./c": {}}}));
    says(&scratch, 1, "the Feature ./c is too large");
}
