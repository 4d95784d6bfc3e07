//! What is withheld, and what a grant covers.

use std::os::unix::fs::symlink;

use cofferdam_testkit::project::each;
use cofferdam_testkit::{Finish, Outcome, Pty, Scratch};
use serde_json::{Value, json};

use super::{configured, without_engine};

fn plan(scratch: &Scratch) -> Outcome {
    let mut command = without_engine(scratch, &["run", "--dry-run", "--json", "--", "true"]);
    let outcome = command.env("OUTSIDE", scratch.path("outside")).finish();
    outcome.ok();
    outcome
}

fn withheld(scratch: &Scratch, args: &[&str]) -> Vec<String> {
    let survey = scratch.survey(args);
    let requests = survey["requests"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|request| request["granted"] == false);
    requests
        .map(|request| request["kind"].as_str().unwrap().to_owned())
        .collect()
}

/// A configuration, the kind of its request, and what shows in a plan once that is granted.
fn requests() -> Vec<(serde_json::Value, &'static str, &'static str)> {
    let cases = [
        (json!({"privileged": true}), "privileged", "--privileged"),
        (
            json!({"capAdd": ["SYS_PTRACE"]}),
            "capability",
            "SYS_PTRACE",
        ),
        (
            json!({"securityOpt": ["seccomp=unconfined"]}),
            "security_option",
            "seccomp=unconfined",
        ),
        (
            json!({"runArgs": ["--device", "/dev/fuse"]}),
            "device",
            "/dev/fuse",
        ),
        (
            json!({"hostRequirements": {"gpu": true}}),
            "device",
            "--gpus",
        ),
        (
            json!({"runArgs": ["--pid", "host"]}),
            "host_namespace",
            "--pid=host",
        ),
        (
            json!({"runArgs": ["--volumes-from=other"]}),
            "run_argument",
            "--volumes-from",
        ),
        (
            json!({"runArgs": ["-v${localEnv:OUTSIDE}:/there"]}),
            "host_mount",
            "dst=/there",
        ),
        (
            json!({"workspaceMount": "type=bind,src=${localWorkspaceFolder}/../outside,dst=/w"}),
            "host_mount",
            "dst=/w,",
        ),
        (
            json!({"mounts": ["target=/t,volume-opt=device=/x,volume-opt=o=bind"]}),
            "host_mount",
            "device=/x",
        ),
        (
            json!({"mounts": ["type=bind,src=${localEnv:OUTSIDE}/podman.sock,dst=/s"]}),
            "engine_socket",
            "podman.sock",
        ),
        (
            json!({"mounts": ["type=bind,src=/var/run/docker.sock,dst=/var/run/docker.sock"]}),
            "nested_engine",
            r#""services":["docker"]"#,
        ),
        (
            json!({"mounts": ["source=${localEnv:OUTSIDE},target=/c"]}),
            "shared_volume",
            "dst=/c,",
        ),
        (
            json!({"mounts": ["source=cache,target=/c"]}),
            "shared_volume",
            "src=cache",
        ),
        (
            json!({"mounts": ["src=${localWorkspaceFolderBasename:${devcontainerId},dst=/c"]}),
            "shared_volume",
            "type=volume,src=work",
        ),
        (
            json!({"runArgs": ["--shm-size=${localEnv:OUTSIDE}"]}),
            "host_variable",
            "--shm-size",
        ),
        (
            json!({"postCreateCommand": "true && sudo id"}),
            "sudo",
            "SYS_CHROOT",
        ),
        (
            json!({"postCreateCommand": "bash set-up.sh"}),
            "sudo",
            "SYS_CHROOT",
        ),
        (
            json!({"customizations": {"cofferdam": {"allow": ["db.example:5432"]}}}),
            "network",
            "db.example",
        ),
        (json!({"forwardPorts": [3000]}), "host_port", "3000:3000"),
        (
            json!({"appPort": "0.0.0.0:9000:8000"}),
            "host_port",
            "9000:8000",
        ),
    ];
    cases.into()
}

#[test]
fn each_kind_is_withheld_and_named_until_it_is_granted() {
    let scratch = configured(&json!({}));
    scratch.write("outside/podman.sock", "");
    scratch.write("work/set-up.sh", "sudo id\n");
    for (mut config, kind, effect) in requests() {
        config["image"] = "base".into();
        scratch.configure(&config);
        assert_eq!(withheld(&scratch, &[]), [kind], "{config}");
        let before = plan(&scratch);
        assert!(!before.stdout.contains(effect), "{config}: {before:#?}");
        assert!(
            before.stderr.contains("withheld")
                && before.stderr.contains("(.devcontainer/devcontainer.json)")
        );
        scratch.cofferdam(&["trust", "--all"]).ok();
        let after = plan(&scratch);
        assert!(
            after.stdout.contains(effect) && after.stderr.is_empty(),
            "{config}: {after:#?}"
        );
    }
}

#[test]
fn harmless_requests_need_no_grant() {
    let scratch = configured(&json!({
        "image": "base",
        "mounts": ["source=v-${devcontainerId},target=/v", "type=tmpfs,target=/t", "type=bind,src=${localWorkspaceFolder},dst=/w"],
        "runArgs": ["--init", "-it", "-m", "1g", "--cpus=1", "--shm-size", "2g", "-e", "A=b", "--cap-drop=ALL", "--tmpfs=/r:size=1m"],
        "postCreateCommand": "echo pseudo",
    }));
    let shown = plan(&scratch);
    assert_eq!(shown.stderr, "");
    for effect in [
        "--memory=1g",
        "--cpus=1",
        "--shm-size=2g",
        "src=v-",
        "dst=/t,",
        r#""--tmpfs","/r:size=1m""#,
    ] {
        assert!(shown.stdout.contains(effect), "{effect}: {shown:#?}");
    }
}

#[test]
fn no_mount_takes_a_place_that_the_sandbox_needs() {
    let targets = [
        "/etc",
        "/.cofferdam/x",
        "/workspaces/work/.git",
        "/workspaces/work/link/etc",
        "/",
        "relative",
    ];
    let mounts = targets.map(|target| format!("type=tmpfs,target={target}"));
    let scratch =
        configured(&json!({"image": "base", "mounts": mounts, "runArgs": ["--net=host"]}));
    symlink("/", scratch.path("work/link")).unwrap();
    let shown = plan(&scratch);
    assert!(
        !shown.stdout.contains("--mount=type=tmpfs") && !shown.stdout.contains("--network=host"),
        "{shown:#?}"
    );
    assert_eq!(
        shown.stderr.matches("has no effect").count(),
        targets.len() + 1,
        "{shown:#?}"
    );
}

#[test]
fn a_grant_is_for_one_request_in_every_worktree_of_one_repository() {
    let config =
        json!({"image": "base", "capAdd": ["SYS_PTRACE"], "remoteEnv": {"A": "${localEnv:ONE}"}});
    let scratch = configured(&config);
    scratch.write("main/.devcontainer.json", config.to_string());
    scratch.write("unrelated/.devcontainer.json", config.to_string());
    let listed = scratch
        .cofferdam(&["trust", "--list", "--json"])
        .finish()
        .json();
    let id = each(&listed["requests"], "id")[1];
    scratch
        .cofferdam(&["trust", id, "0000"])
        .finish()
        .failed(1, "unknown_request");
    assert_eq!(withheld(&scratch, &[]), ["capability", "host_variable"]);
    scratch.cofferdam(&["trust", id]).ok();
    assert_eq!(withheld(&scratch, &["-C", "../main"]), ["capability"]);
    assert_eq!(
        withheld(&scratch, &["-C", "../unrelated"]),
        ["capability", "host_variable"]
    );
    assert_eq!(
        scratch.git("work", &["status", "--porcelain", "-uall"]),
        "?? .devcontainer/devcontainer.json"
    );

    scratch.configure(
        &json!({"image": "base", "remoteEnv": {"A": "${localEnv:TWO}", "B": "${localEnv:ONE}"}}),
    );
    assert_eq!(withheld(&scratch, &[]), ["host_variable", "host_variable"]);
    scratch
        .cofferdam(&["-C", "../main", "trust", "--revoke", id])
        .ok();
    assert_eq!(
        withheld(&scratch, &["-C", "../main"]),
        ["capability", "host_variable"]
    );
}

#[test]
fn a_host_command_runs_only_while_its_folder_is_as_it_was_granted() {
    let scratch = configured(
        &json!({"image": "base", "initializeCommand": {"a": "sh .devcontainer/init.sh", "b": ["true"]}}),
    );
    scratch.write("work/.devcontainer/init.sh", "echo ran >>../marker");
    let build = || without_engine(&scratch, &["build"]).finish();
    assert!(
        build().stderr.contains("host command: initializeCommand")
            && !scratch.path("marker").exists()
    );

    let mut prompt = Pty::spawn(&scratch.cofferdam(&["trust"]));
    assert!(
        prompt
            .expect("[y/N]")
            .contains("cannot cover files elsewhere")
    );
    prompt.send("y\n");
    assert!(prompt.wait().success());
    plan(&scratch);
    build();
    assert_eq!(scratch.read("marker"), "ran\n");

    scratch.write(
        "work/.devcontainer/init.sh",
        "echo again >>../marker; exit 3",
    );
    assert!(build().stderr.contains("withheld") && scratch.read("marker") == "ran\n");
    scratch.cofferdam(&["trust", "--all"]).ok();
    build().failed(1, "initialize_failed");
}

#[test]
fn a_build_gets_no_host_file_option_or_variable_unasked() {
    let scratch = configured(&json!({"build": {
        "dockerfile": "Dockerfile", "context": "../..", "args": {"A": "${localEnv:OUTSIDE:https://h:8/x}"},
        "options": ["--ssh", "default", "--build-arg=OUTSIDE", "--pull"],
    }}));
    scratch.write("work/.devcontainer/Dockerfile", "FROM base\n");
    let argv = || -> Value {
        let mut command = without_engine(&scratch, &["build", "--dry-run", "--json"]);
        command.env("OUTSIDE", "hunter2").finish().json()["base_argv"].clone()
    };
    assert_eq!(
        withheld(&scratch, &[]),
        ["host_file", "build_option", "build"]
    );
    assert!(argv().to_string().contains("--pull") && !argv().to_string().contains("--ssh"));
    scratch.cofferdam(&["trust", "--all"]).ok();
    let granted = argv().to_string();
    assert!(
        granted.contains("--ssh=default") && granted.contains("A=https://h:8/x"),
        "{granted}"
    );
    assert!(
        !granted.contains("hunter2") && !granted.contains("OUTSIDE"),
        "{granted}"
    );

    scratch.write(
        "work/.devcontainer/Dockerfile",
        "FROM base\nRUN --network=host true\n",
    );
    assert_eq!(
        (withheld(&scratch, &[]), argv()),
        (vec!["build_option".to_owned()], Value::Null)
    );
    scratch.write("Dockerfile", "FROM base\n");
    scratch.configure(&json!({"dockerFile": "../../Dockerfile", "context": "."}));
    assert_eq!(
        (withheld(&scratch, &[]), argv()),
        (vec!["host_file".to_owned()], Value::Null)
    );
}

#[test]
fn a_grant_does_not_follow_the_workspace_folder() {
    let mount = "source=/cache/${containerWorkspaceFolderBasename},target=/c,type=bind";
    let config = |folder| json!({"image": "base", "mounts": [mount], "workspaceFolder": folder});
    let scratch = configured(&config("/w/app"));
    scratch.cofferdam(&["trust", "--all"]).ok();
    assert_eq!(withheld(&scratch, &[]), [""; 0]);
    scratch.configure(&config("/w/.."));
    assert_eq!(withheld(&scratch, &[]), ["host_mount"]);
}

#[test]
fn a_network_rule_that_cannot_be_read_is_named_and_not_asked_for() {
    let scratch =
        configured(&json!({"image": "base", "customizations": {"cofferdam": {"allow": ["a b"]}}}));
    assert_eq!(withheld(&scratch, &[]), [""; 0]);
    assert!(
        plan(&scratch)
            .stderr
            .contains("customizations.cofferdam.allow (.devcontainer/devcontainer.json)")
    );
}
