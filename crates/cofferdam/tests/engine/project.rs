//! A project's own devcontainer.json, built and run.

mod published;
mod reference;
mod trust;

use std::io::Read;
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::MetadataExt;
use std::process::Command;
use std::{env, fs};

use cofferdam_testkit::engine::{self, DEBIAN_12, docker};
use cofferdam_testkit::{Background, Finish, Scratch, eventually};
use serde_json::json;

use crate::build::own_base;
use crate::run::ordinary_user;
use crate::scratch;

fn run(scratch: &Scratch, script: &str) -> Command {
    scratch.cofferdam(&["run", "-c", script])
}

/// `verbs` are the first words of the calls that the command makes to an engine. The native runtime
/// must make none.
#[track_caller]
fn assert_calls(scratch: &Scratch, command: &mut Command, verbs: &[&str]) {
    let name = docker(&[]).get_program().display().to_string();
    let log = scratch.write("calls", "");
    let shim = format!("#!/bin/sh\necho \"$1\" >>{log:?}\nPATH=${{PATH#*:}} exec {name} \"$@\"\n");
    scratch.write_program(format!("shim/{name}"), shim);
    let path = format!(
        "{}:{}",
        scratch.path("shim").display(),
        env::var("PATH").unwrap()
    );
    // A new command is asked once what engine it is.
    scratch
        .cofferdam(&["prune", "--dry-run"])
        .env("PATH", &path)
        .ok();
    scratch.write("calls", "");
    let outcome = command.env("PATH", path).finish();
    assert_eq!((outcome.status, outcome.stderr.as_str()), (Some(0), ""));
    let verbs = if engine::is_native() { &[] } else { verbs };
    assert_eq!(Vec::from_iter(scratch.read("calls").lines()), verbs);
}

#[test]
fn features_install_in_order_with_their_options_users_hooks_and_entrypoints() {
    let scratch = scratch().with_worktree();
    let string = json!({"type": "string", "default": ""});
    let a =
        json!({"dependsOn": {"./z": {"x": "1"}}, "onCreateCommand": "echo feature >>/tmp/order"});
    scratch.write_feature(
        ".devcontainer/z",
        json!({"options": {"x": string}, "containerEnv": {"PATH": "/z:${PATH}"}}),
        "echo $X >/from-z",
    );
    scratch.write_feature(
        ".devcontainer/a",
        a,
        r#"test "$(cat /from-z) $_REMOTE_USER" = "1 dev"
        useradd -m -u 4567 dev; date +%N >/stamp; echo 'export FROM_PROFILE=yes' >>/home/dev/.profile"#,
    );
    let b = json!({"installsAfter": ["./a"], "entrypoint": "id -u >>/tmp/entered", "options": {"packages": string, "uid": string, "text": string}});
    scratch.write_feature(
        ".devcontainer/b",
        b,
        r#"echo "$_REMOTE_USER_HOME $PACKAGES $UID $TEXT" >/from-b"#,
    );
    let mut config = json!({
        "image": own_base(&scratch), "remoteUser": "dev",
        "features": {"./b": {"packages": ["jq", "curl"], "uid": 1000, "text": "$_REMOTE_USER ${_REMOTE_USER} $(id) <${localEnv:TOKEN}>"}, "./a": {}},
        "containerEnv": {"PLAIN": "$PATH 'x'", "WHERE": "${containerWorkspaceFolder}"},
        "remoteEnv": {"PATH": "${containerEnv:PATH}:/last", "U": "${localEnv:UNSET:https://h:8/x}", "D": "${localEnv:UNSET::0}"},
        "onCreateCommand": "echo \"create $PWD\" >>/tmp/order",
        "updateContentCommand": ["sh", "-c", "echo \"$0\" >>/tmp/order", "array $HOME"],
        // Each waits for the other, so they must run side by side.
        "postCreateCommand": {"x": "mkfifo /tmp/fifo; timeout 100 cat /tmp/fifo >>/tmp/order", "y": ["timeout", "100", "sh", "-c", "until [ -p /tmp/fifo ]; do sleep .1; done; echo both >/tmp/fifo"]},
        "postStartCommand": "echo start >>/tmp/order", "postAttachCommand": "echo attach >>/tmp/order", "waitFor": "postAttachCommand",
    });
    scratch.configure(&config);
    scratch.cofferdam(&["trust", "--all"]).ok();
    let script = r#"cat /from-b /tmp/order /tmp/entered; stat -c %a /tmp; echo "$PLAIN $WHERE $U $D $FROM_PROFILE"; echo $PATH; cat /stamp"#;
    let first = run(&scratch, script).env("TOKEN", "hunter2").ok();
    let lines: Vec<_> = first.lines().collect();
    let expected = [
        "/home/dev jq,curl 1000 dev dev $(id) <>",
        "feature",
        "create /workspaces/work",
        "array $HOME",
        "both",
        "start",
        "attach",
        "0",
        "1777",
        "$PATH 'x' /workspaces/work https://h:8/x :0 yes",
    ];
    assert_eq!(lines[..10], expected);
    assert!(
        lines[10].contains("/z:") && lines[10].ends_with(":/last"),
        "{first}"
    );

    let mut again = run(
        &scratch,
        "cat /tmp/order /tmp/entered | tail -n +5 | xargs >seen",
    );
    assert_calls(&scratch, &mut again, &["image", "start"]);
    assert_eq!(scratch.read("work/seen"), "start attach start attach 0 0\n");

    config["postStartCommand"] = "true".into();
    scratch.configure(&config);
    let user = r#"cat /stamp; [ "$(id -u)" = 0 ] || [ "$(id -un)" = dev ]"#;
    assert_eq!(
        scratch.cofferdam(&["run", "--skip-hooks", "-c", user]).ok(),
        lines[11]
    );
}

#[test]
fn a_dockerfile_is_built_from_what_it_may_see_and_again_when_that_changes() {
    let scratch = scratch();
    scratch.git("work", &["init", "-q"]);
    scratch.write("work/tools/Dockerfile", "ARG BASE=absent\r\nFROM ${BASE} AS common\r\nFROM common AS dev\r\nCOPY . /copied\r\nFROM absent\r\n");
    scratch.write(
        "work/tools/Dockerfile.dockerignore",
        "\u{feff}ignored\r\ntools\r\n.devcontainer\r\n",
    );
    scratch.write("work/.dockerignore", "kept\n");
    scratch.write(
        "home/.config/cofferdam/config.toml",
        "[worktree]\nhide = ['*.key']\n",
    );
    for file in [
        "kept",
        "ignored",
        ".env",
        "deep/a.key",
        ".devcontainer/f/.env",
    ] {
        scratch.write(format!("work/{file}"), "one\n");
    }
    scratch.write_feature(
        ".devcontainer/f",
        json!({}),
        "! test -e .env || touch /copied/from-feature",
    );
    scratch.configure(&json!({
        "dockerFile": "../tools/Dockerfile", "context": "..", "features": {"./f": {}},
        "build": {"target": "dev", "args": {"BASE": DEBIAN_12}},
    }));
    scratch.grant("build", &[]);
    let look = |args: &[&str]| {
        let script = "cd /copied; find . -type f | sort | xargs; cat kept";
        scratch.cofferdam(&[&["run"], args, &["-c", script]].concat())
    };
    assert_eq!(look(&[]).ok(), "./kept\none");
    scratch.write("work/ignored", "two\n");
    assert_calls(&scratch, &mut scratch.cofferdam(&["build"]), &["image"]);
    scratch.write("work/kept", "two\n");
    assert_eq!(
        look(&["--show", ".env"]).ok(),
        "./.env ./from-feature ./kept\ntwo"
    );

    // The last image holds the file, so it cannot stand in.
    run(&scratch, "echo three >kept").ok();
    look(&["--hide", ".env"])
        .finish()
        .failed(125, "changed_in_sandbox");
}

#[test]
fn a_new_worktree_takes_over_the_image_unless_its_path_is_in_it() {
    let scratch = scratch().with_worktree();
    scratch.write(
        "work/.devcontainer/Dockerfile",
        format!("FROM {DEBIAN_12}\nARG A\nLABEL a=a$A\n"),
    );
    for (folder, argument, is_shared) in [
        ("one", "plain", true),
        ("two", "${localWorkspaceFolder}", false),
    ] {
        scratch.configure(&json!({"build": {"dockerfile": "Dockerfile", "args": {"A": argument}}}));
        scratch.git("work", &["add", "."]);
        scratch.git("work", &["commit", "-qm", folder]);
        let first = scratch.cofferdam(&["build"]).ok();
        scratch.git("work", &["worktree", "add", "-q", &format!("../{folder}")]);
        let mut build = scratch.cofferdam(&["-C", &format!("../{folder}"), "build"]);
        if is_shared {
            assert_calls(&scratch, &mut build, &["image"]);
        }
        assert_eq!(build.ok() == first, is_shared);
    }
}

#[test]
fn git_works_at_the_workspace_mount_in_every_layout() {
    let scratch = scratch().with_worktree();
    scratch.git(".", &["clone", "-q", "--bare", "main", "bare.git"]);
    scratch.git(
        "bare.git",
        &["worktree", "add", "-q", "-b", "other", "../of-bare"],
    );
    scratch.git(
        "main",
        &["worktree", "add", "-q", "-b", "relative", "../relative"],
    );
    scratch.write("relative/.git", "gitdir: ../main/.git/worktrees/relative\n");
    let config = json!({
        "image": DEBIAN_12, "postCreateCommand": "git status --short", "workspaceFolder": "/w",
        "workspaceMount": "source=${localWorkspaceFolder},target=/w,type=bind",
    });
    for folder in ["work", "relative", "of-bare", "main"] {
        scratch.write(format!("{folder}/.devcontainer.json"), config.to_string());
        scratch.write(format!("{folder}/.env"), "secret");
        let script = "cd /w && cat .env && git add .devcontainer.json && git commit -qm inside";
        let outcome = scratch
            .cofferdam(&["run", "--hide", ".env", "-c", script])
            .current_dir(scratch.path(folder))
            .finish();
        assert!(
            outcome.ok().is_empty() && outcome.stderr.contains("?? .devcontainer.json"),
            "{outcome:#?}"
        );
        assert_eq!(scratch.git(folder, &["log", "-1", "--format=%s"]), "inside");
    }
}

#[test]
fn an_ordinary_user_takes_over_the_images_account() {
    let scratch = scratch();
    let account = "groupadd tools && useradd -m -u 4567 -G tools dev && install -d -m 770 -g tools /opt/tools \
                   && install -D -o dev /bin/true /home/dev/.local/bin/tool";
    scratch.write(
        "work/.devcontainer/Dockerfile",
        format!("FROM {DEBIAN_12}\nRUN {account}\nUSER dev\n"),
    );
    scratch.configure(
        &json!({"build": {"dockerfile": "Dockerfile"}, "mounts": ["target=/home/dev/.history"]}),
    );
    scratch.grant("build", &[]);
    let (uid, as_user) = ordinary_user(&scratch, 1234);
    let script = "tool && touch made /opt/tools/a ~/.history/b /home/dev/c && id -un && ls /home/dev/.history";
    assert_eq!(
        as_user(&mut run(&scratch, script)).ok(),
        if uid == 0 { "root\nb" } else { "dev\nb" }
    );
    assert_eq!(scratch.path("work/made").metadata().unwrap().uid(), uid);
}

#[test]
fn an_agent_goes_on_top_and_an_entrypoint_has_roots_rights_only_once_granted() {
    // The agent's layer is then in the engine's cache.
    crate::built_in_features::all_agents();
    let scratch = scratch();
    scratch.write_feature(
        "f",
        json!({"entrypoint": "grep -c 'CapEff.*[1-9]' /proc/self/status >/tmp/entered; :"}),
        "",
    );
    scratch.configure(&json!({"image": DEBIAN_12, "containerEnv": {"A": "set"}, "postCreateCommand": "claude --version >version"}));
    let mut command = scratch.cofferdam(&[
        "run",
        "--net",
        "none",
        "--agent",
        "claude",
        "--feature",
        "./f",
    ]);
    command
        .args(["-c", "echo $A $(cat /tmp/entered)"])
        .env("ANTHROPIC_API_KEY", "made-up");
    let before = command.finish();
    assert!(
        before.ok() == "set 0" && before.stderr.contains("entrypoint as root"),
        "{before:#?}"
    );
    scratch.cofferdam(&["trust", "--all"]).ok();
    assert_eq!(command.ok(), "set 1");
    assert!(scratch.read("work/version").contains("Claude Code"));
}

#[test]
fn a_failed_create_command_stops_the_run_and_is_tried_again() {
    let scratch = scratch();
    scratch.configure(&json!({
        "image": DEBIAN_12, "onCreateCommand": "echo first >>log",
        "updateContentCommand": "echo second >>log; test -e ready", "postCreateCommand": "echo third >>log",
        "customizations": {"editor": vec!["longer than a Dockerfile's line"; 3000]},
    }));
    let failed = run(&scratch, "echo command >>log").finish();
    assert!(
        failed
            .failed(125, "step_failed")
            .contains("updateContentCommand of .devcontainer/devcontainer.json")
    );
    scratch.write("work/ready", "");
    assert_eq!(
        run(&scratch, "xargs <log").ok(),
        "first second second third"
    );
}

#[test]
fn a_server_is_left_running_behind_its_port_and_a_volume_outlives_the_container() {
    let scratch = scratch();
    let port = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port();
    let server = format!(
        "socket S, AF_INET, SOCK_STREAM, 0; bind S, sockaddr_in {port}, INADDR_LOOPBACK; listen S, 5; \
         while (accept C, S) {{ print C $ENV{{GREETING}}; close C }}"
    );
    scratch.configure(&json!({
        "image": DEBIAN_12, "forwardPorts": [port], "postAttachCommand": {"server": ["perl", "-MSocket", "-e", server]},
        "runArgs": ["-e", "GREETING=inside", "--shm-size=7m"],
        "mounts": ["source=test-${devcontainerId},target=${containerWorkspaceFolder}/modules"],
    }));
    scratch.grant("host_port", &[]);
    let mut held = Background::start(&mut run(
        &scratch,
        "df -m --output=size /dev/shm | tail -1 | xargs >modules/kept; echo; cat",
    ));
    eventually("the server answers", || {
        let mut answer = String::new();
        let read = TcpStream::connect(("127.0.0.1", port))
            .and_then(|mut stream| stream.read_to_string(&mut answer));
        read.is_ok() && answer == "inside"
    });
    assert_eq!(held.status(), Some(0));
    scratch.cofferdam(&["rm"]).ok();
    let kept = scratch
        .cofferdam(&["run", "--rm", "--skip-hooks", "-c", "cat modules/kept"])
        .ok();
    let mount = scratch.survey(&[])["configuration"]["mounts"][0]
        .as_str()
        .unwrap()
        .to_owned();
    let volume = mount.split([',', '=']).nth(1).unwrap();
    eventually("the volume is free", || {
        engine::is_native() || docker(&["volume", "rm", volume]).finish().status == Some(0)
    });
    assert_eq!(kept, "7");
    assert_eq!(
        fs::read_dir(scratch.path("work/modules")).unwrap().count(),
        0
    );
}

#[test]
fn a_user_that_the_image_lacks_is_named() {
    let scratch = scratch();
    for (user, is_named) in [("absent", true), ("nobody", false)] {
        scratch.configure(&json!({"image": DEBIAN_12, "remoteUser": user}));
        let outcome = run(&scratch, "true").finish();
        outcome.ok();
        assert_eq!(
            outcome.stderr.contains("no such account"),
            is_named,
            "{outcome:#?}"
        );
    }
}
