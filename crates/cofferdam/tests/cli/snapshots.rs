//! Pins what the command prints, in the files of `snapshots/`. After a change that is meant, run
//! `scripts/generate` and read the diff.
#![cfg(target_os = "linux")]

use std::path::{Path, PathBuf};
use std::process::Command;

use cofferdam_testkit::project::each;
use cofferdam_testkit::{Finish, Scratch, Transcript};
use serde_json::{Value, json};

const PLAN: &str = "run --dry-run --json --image app";

/// Options whose effect differs between engines.
const ENGINE_OPTIONS: &[&str] = &[
    "--name box --rm",
    "--transport stdio",
    "--mount ../data --mount ../data/file:/etc/file:ro",
    "--mount '../odd, \"name\":/odd'",
    "--hide .env --hide secrets",
    "--net direct",
    "--shm-size 1g",
    "--gpus all",
    "--gpus device=0",
    "--device /dev/null:/dev/other",
    "--sudo",
    "--runtime runsc",
    "--engine-arg=--add-host=a.test:127.0.0.1",
];
/// Rootless Podman refuses these on some machines.
const LIMITS: &str = "--memory 2g --cpus 1.5 --pids-limit 100";

fn pinned(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/cli/snapshots/{name}.txt"))
}

/// A linked worktree, a few files to name, and engines that refuse every call.
fn scene() -> Scratch {
    // Mounts are sorted by their targets, some of which are in this folder.
    let scratch = Scratch::new_in("/tmp", env!("CARGO_BIN_EXE_cofferdam")).with_worktree();
    for engine in ["docker", "podman", "container"] {
        scratch.write_program(format!("bin/{engine}"), "#!/bin/sh\nexit 1\n");
    }
    scratch.write_program("bin/notify", "#!/bin/sh\n");
    for file in [
        "data/file",
        "odd, \"name\"/file",
        "plain/file",
        "work/.env",
        "work/secrets/key",
    ] {
        scratch.write(file, "");
    }
    scratch
}

/// `line` is split as by a shell, and /ROOT in it is the scratch folder.
fn cofferdam(scratch: &Scratch, line: &str) -> Command {
    let line = line.replace("/ROOT/", scratch.path("").to_str().unwrap());
    let mut command = scratch.cofferdam(&[]);
    command.args(shlex::split(&line).unwrap());
    let path = format!(
        "{}:{}",
        scratch.path("bin").display(),
        std::env::var("PATH").unwrap()
    );
    command.env("PATH", path).env("COFFERDAM_ENGINE", "docker");
    command
        .env_remove("COFFERDAM_TRANSPORT")
        .env_remove("COFFERDAM_BUILD_NETWORK");
    command.envs(["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "TOKEN"].map(|name| (name, "made-up")));
    command
        .env("TERM", "xterm")
        .env("DATA", scratch.path("data"));
    command
}

fn pin_engine(engine: &str, more: &[&str]) {
    let scratch = scene();
    let plan = |options| {
        cofferdam(
            &scratch,
            &format!("--engine {engine} {PLAN} {options} -- true"),
        )
    };
    let mut transcript = Transcript::new(&scratch);
    transcript.whole(&mut plan(""));
    for options in ENGINE_OPTIONS.iter().chain(more) {
        transcript.change(&mut plan(options));
    }
    transcript.assert_matches(&pinned(&format!("run-{engine}")));
}

#[test]
fn docker_gets_the_same_arguments() {
    pin_engine("docker", &[LIMITS, "--nested-docker"]);
}

#[test]
fn podman_gets_the_same_arguments() {
    pin_engine("podman", &[]);
}

#[test]
fn apples_container_gets_the_same_arguments() {
    pin_engine("container", &[&LIMITS.replace("1.5", "2.0")]);
}

#[test]
fn options_and_settings_give_the_same_plans() {
    let scratch = scene();
    scratch.write("names", "TOKEN\nUNSET\n");
    let mut transcript = Transcript::new(&scratch);
    transcript.whole(&mut cofferdam(
        &scratch,
        "-C ../plain run --dry-run --image app -- echo 'a b'",
    ));
    transcript.whole(&mut cofferdam(
        &scratch,
        &format!("-C ../main {PLAN} -- true"),
    ));
    let plan = |rest: &str| cofferdam(&scratch, &format!("-C ../plain {PLAN} {rest}"));
    transcript.whole(&mut plan("-- true"));
    for rest in [
        "-c 'echo $HOME'",
        "claude -p Go",
        "--net allowlist codex exec Go",
        "--agent claude -- make",
        "--rm -- true",
        "--name box -- true",
        "--env A=b --env-allowlist ../names -- true",
        "--net none -- true",
        "--net allowlist --allow a.test --allow *.b.test:8443 --deny c.b.test -- true",
        "--allow localhost:5432 --publish 8080:80 --publish 3000 -- true",
        "--secret TOKEN=a.test,header=X-Key -- true",
        "--mount .:/again:ro -- true",
        "--relay /ROOT/data/status --relay /ROOT/data/file:in -- true",
        "--host-command '/ROOT/bin/notify done' --map-program /opt/host/bin/tool=true -- true",
    ] {
        transcript.change(&mut plan(rest));
    }
    let settings = "transport = 'stdio'\nnetwork = { mode = 'allowlist', allow = ['a.test'] }";
    transcript.note(&format!("config.toml: {}", settings.replace('\n', "; ")));
    scratch.write("home/.config/cofferdam/config.toml", settings);
    transcript.change(&mut plan("-- true"));
    transcript.change(&mut plan("--allow b.test --transport socket -- true"));
    transcript.assert_matches(&pinned("run-options"));
}

fn project() -> Value {
    json!({
        "image": "base:${localEnv:TAG:1}",
        "features": {"./tool": {"version": "2"}},
        "workspaceFolder": "/workspaces/app",
        "remoteUser": "dev",
        "containerEnv": {"WHERE": "${containerWorkspaceFolder}"},
        "remoteEnv": {"KEY": "${localEnv:TOKEN}"},
        "mounts": [
            "source=history-${devcontainerId},target=/history,type=volume",
            "source=cache,target=/cache,type=volume",
            "type=tmpfs,target=/scratch",
            "type=bind,source=${localWorkspaceFolder}/secrets,target=/secrets",
            "type=bind,source=${localEnv:DATA},target=/data,readonly",
        ],
        "runArgs": [
            "--init", "--memory", "1g", "--cpus=2", "--pids-limit=500", "--shm-size=256m",
            "-e", "A=b", "--device", "/dev/null", "--ulimit", "nofile=1024", "--network=host",
        ],
        "capAdd": ["SYS_PTRACE"],
        "forwardPorts": [3000],
        "onCreateCommand": "make deps",
        "postStartCommand": {"one": ["make", "serve"], "two": "true"},
        "customizations": {"cofferdam": {"allow": ["db.test:5432"]}},
    })
}

fn with_project(config: &Value) -> Scratch {
    let scratch = scene();
    scratch.configure(config);
    let metadata = json!({
        "version": "1.0.0",
        "options": {"version": {"type": "string", "default": "1"}},
        "containerEnv": {"PATH": "/opt/tool:${PATH}"},
        "securityOpt": ["seccomp=unconfined"],
        "postCreateCommand": "tool init",
    });
    scratch.write_feature(".devcontainer/tool", metadata, "echo $VERSION");
    scratch
}

/// A grant is stored under its request's id, so a new id would withdraw it.
fn keeping_ids(scratch: &Scratch) -> Transcript<'_> {
    let mut transcript = Transcript::new(scratch);
    let listed = cofferdam(scratch, "trust --list --json").finish().json();
    let requests = &listed["requests"];
    for (id, what) in each(requests, "id").into_iter().zip(each(requests, "what")) {
        if !what.contains("/tmp/") {
            transcript.keep_digest(id);
        }
    }
    transcript
}

#[test]
fn a_devcontainer_json_gives_the_same_plans() {
    let scratch = with_project(&project());
    let plan = |options| cofferdam(&scratch, &format!("run --dry-run --json {options} -- true"));
    let mut transcript = keeping_ids(&scratch);
    transcript.whole(&mut plan(""));
    transcript.note("With every request granted.");
    cofferdam(&scratch, "trust --all").ok();
    transcript.whole(&mut plan(""));
    for options in [
        "--memory 4g --pids-limit 9",
        "--mount ../plain:/data",
        "--skip-hooks",
        "--engine container",
    ] {
        transcript.change(&mut plan(options));
    }
    transcript.note("Without the limits, which rootless Podman drops on some machines.");
    let mut config = project();
    config["runArgs"] = json!(["--shm-size=256m", "--device", "/dev/null"]);
    scratch.configure(&config);
    transcript.change(&mut plan("--engine podman"));
    transcript.note("With only what Apple's engine can take.");
    let mounts = &config["mounts"].as_array().unwrap()[3..];
    scratch.configure(
        &json!({"image": "base", "mounts": mounts, "runArgs": ["--memory=1g", "--cpus=2"]}),
    );
    transcript.whole(&mut plan("--engine container"));
    transcript.assert_matches(&pinned("run-project"));
}

#[test]
fn builds_have_the_same_dockerfiles_and_arguments() {
    let scratch = with_project(&project());
    scratch.write(
        "work/Dockerfile",
        "ARG BASE_IMAGE\nFROM $BASE_IMAGE AS dev\nCOPY README /\n",
    );
    let build = |options: &str| cofferdam(&scratch, &format!("build --dry-run {options}"));
    let mut transcript = keeping_ids(&scratch);
    transcript.whole(&mut build(""));
    let own = "--json --no-config --base base --feature ./.devcontainer/tool,version=3";
    transcript.whole(&mut build(own));
    for options in [
        "--engine podman",
        "--engine container",
        "--user dev --workdir /src --tag app:1",
        "--no-cache",
        "--cache-from old --build-network host --build-secret TOKEN",
        "--dockerfile Dockerfile --target dev --build-arg A=b",
        "--toolchain go --pip requests",
        "--agent claude --agent-version 1.2.3",
    ] {
        transcript.change(&mut build(&format!("{own} {options}")));
    }
    transcript.assert_matches(&pinned("build"));
}

#[test]
fn config_prints_the_same() {
    let scratch = with_project(&project());
    let mut transcript = keeping_ids(&scratch);
    for line in ["config", "config --json", "-C ../plain config --json"] {
        transcript.whole(&mut cofferdam(&scratch, line));
    }
    transcript.assert_matches(&pinned("config"));
}

#[test]
fn every_kind_of_request_has_the_same_text_and_id() {
    let mut config = project();
    let more = json!({
        "build": {"dockerfile": "Dockerfile", "context": "../..", "options": ["--ssh", "default"]},
        "privileged": true,
        "hostRequirements": {"gpu": true},
        "runArgs": ["--pid", "host", "--volumes-from=other", "--device", "/dev/fuse", "-v/run/podman.sock:/s"],
        "workspaceMount": "type=bind,src=${localEnv:DATA}/docker.sock,dst=/engine",
        "initializeCommand": "make prepare",
        "postCreateCommand": "sudo make install",
    });
    let members = config.as_object_mut().unwrap();
    members.remove("image");
    members.extend(more.as_object().unwrap().clone());
    let scratch = with_project(&config);
    scratch.write("work/.devcontainer/Dockerfile", "FROM base\n");
    let mut transcript = keeping_ids(&scratch);
    transcript.whole(&mut cofferdam(&scratch, "trust --list"));
    transcript.whole(&mut cofferdam(&scratch, "trust --list --json"));
    transcript.change(&mut cofferdam(&scratch, "trust --all --json"));
    transcript.assert_matches(&pinned("trust"));
}

#[test]
fn failures_have_the_same_codes_statuses_and_words() {
    let scratch = scene();
    scratch.write("broken/.devcontainer.json", "{\n\"image\": 1}");
    scratch.write(
        "compose/.devcontainer.json",
        r#"{"dockerComposeFile": "c", "service": "s"}"#,
    );
    let mut transcript = Transcript::new(&scratch);
    for options in [
        "--mount absent",
        "--mount ../main",
        "--net none --allow a.test",
        "--hide ../x",
    ] {
        transcript.whole(&mut cofferdam(
            &scratch,
            &format!("{PLAN} {options} -- true"),
        ));
    }
    for line in [
        "run --dry-run --image app --mount absent -- true",
        "run --json --memory 0 -- true",
        "run --json nobody",
        "run --json gemini",
        "run --json --image app --secret UNSET=a.test -- true",
        "run --json --image app --worktree a..b -- true",
        "-C ../home run --json --image app -- true",
        "exec --json true",
        "sync --json absent",
        "wait --json absent",
        "net --json --name absent log",
        "-C ../broken config --json",
        "-C ../compose build --json",
        "build --json --base base --feature ./absent",
        "ps --json --bogus",
    ] {
        transcript.whole(&mut cofferdam(&scratch, line));
    }
    transcript.assert_matches(&pinned("errors"));
}

#[test]
fn stored_sandboxes_are_listed_the_same() {
    let scratch = crate::upgrade::restored();
    scratch.write_program("bin/docker", "#!/bin/sh\n");
    let mut transcript = Transcript::new(&scratch);
    for line in [
        "ps --json",
        "-C ../detached wait --json",
        "sync --json",
        "rm --all --json",
        "ps --json",
    ] {
        transcript.whole(&mut cofferdam(&scratch, line));
    }
    transcript.assert_matches(&pinned("sandboxes"));
}
