//! A project's devcontainer.json: `config`, `trust`, `init`, and what `run` would do with it.

mod building;
mod compose;
mod limits;
mod published;
mod reading;
mod trust;

use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::process::Command;

use cofferdam_testkit::project::CONFIG;
use cofferdam_testkit::web::{MockWeb, reply};
use cofferdam_testkit::{Finish, Scratch};
use serde_json::{Value, json};

use crate::scratch;

fn configured(config: &Value) -> Scratch {
    let scratch = scratch().with_worktree();
    scratch.configure(config);
    scratch
}

/// The command, with an engine that refuses every call.
fn without_engine(scratch: &Scratch, args: &[&str]) -> Command {
    scratch.write_program("bin/docker", "#!/bin/sh\nexit 1\n");
    let path = format!(
        "{}:{}",
        scratch.path("bin").display(),
        std::env::var("PATH").unwrap()
    );
    let mut command = scratch.cofferdam(args);
    command.env("PATH", path).env("COFFERDAM_ENGINE", "docker");
    command
}

#[test]
fn the_nearest_configuration_is_found_and_several_need_a_choice() {
    let scratch = scratch().with_worktree();
    let image = |name: &str| json!({ "image": name }).to_string();
    let base = |args: &[&str]| scratch.survey(args)["base"].clone();
    scratch.write(".devcontainer.json", image("above-the-worktree"));
    assert_eq!(base(&[]), Value::Null);
    scratch.write("work/.devcontainer/a/devcontainer.json", image("a"));
    assert_eq!(base(&[]), "a");
    scratch.write("work/.devcontainer/b/devcontainer.json", image("b"));
    let several = scratch.cofferdam(&["config"]).finish();
    assert!(
        several
            .failed(1, "config_ambiguous")
            .contains("b/devcontainer.json")
    );
    assert_eq!(
        base(&["--config", ".devcontainer/b/devcontainer.json"]),
        "b"
    );
    scratch.write("work/.devcontainer.json", image("dotted"));
    assert_eq!(base(&[]), "dotted");
    scratch.write(CONFIG, image("usual"));
    scratch.write("work/plain/file", "");
    assert_eq!(base(&["-C", "plain"]), "usual");
    scratch.write("work/service/.devcontainer.json", image("inner"));
    let inner = scratch.survey(&["-C", "service"]);
    assert_eq!(
        (&inner["base"], &inner["workspace_folder"]),
        (&json!("inner"), &json!("/workspaces/work/service"))
    );
    assert_eq!(
        base(&["--config", "../.devcontainer.json"]),
        "above-the-worktree"
    );
}

#[test]
fn a_link_leads_to_no_configuration_or_feature_outside() {
    let scratch = scratch().with_worktree();
    symlink(
        scratch.write("other/config.json", "{}"),
        scratch.path("work/.devcontainer.json"),
    )
    .unwrap();
    scratch
        .cofferdam(&["config"])
        .finish()
        .failed(1, "outside_project");
    scratch
        .cofferdam(&["config", "--config", ".devcontainer.json"])
        .finish()
        .failed(1, "outside_project");
    scratch.write_feature("../other/f", json!({}), "");
    scratch.configure(&json!({"image": "i", "features": {"../../other/f": {}}}));
    scratch
        .cofferdam(&["config"])
        .finish()
        .failed(1, "outside_project");
}

#[test]
fn config_needs_no_engine_and_says_what_it_could_not_resolve() {
    let scratch = configured(&json!({
        "image": "base:${localEnv:TAG:1}", "features": {"registry.example/n/f:1": {}, "./own": {"x": 1}},
        "privileged": true, "postCreateCommand": "make", "shutdownAction": "none", "remoteUsr": "dev",
    }));
    scratch.write_feature(
        ".devcontainer/own",
        json!({"version": "1.2.0", "capAdd": ["SYS_PTRACE"]}),
        "",
    );
    let shown = without_engine(&scratch, &["config"])
        .env("TAG", "from-the-host")
        .finish();
    for line in [
        "base:        base:1\n",
        r#"./own 1.2.0 {"x":1}"#,
        "postCreateCommand of .devcontainer/devcontainer.json",
        "capability: --cap-add=SYS_PTRACE (Feature ./own)",
        "shutdownAction: none (.devcontainer/devcontainer.json) has no effect",
        "the label of base:1",
        "registry.example/n/f:1, which has not been downloaded",
    ] {
        assert!(shown.ok().contains(line), "{line}: {shown:#?}");
    }
    assert!(
        shown.stderr.contains("did you mean `remoteUser`?")
            && shown.stderr.contains("$TAG as unset")
    );
    assert!(!scratch.path("home/.local").exists() && !scratch.path("home/.cache").exists());
}

#[test]
fn faults_of_a_dockerfile_or_a_graph_are_named() {
    let scratch = configured(&json!({"build": {"dockerfile": "Dockerfile", "target": "absent"}}));
    let refused = |code| {
        without_engine(&scratch, &["build"])
            .finish()
            .failed(1, code)
            .to_owned()
    };
    assert!(refused("project_io").contains("Dockerfile"));
    scratch.write("work/.devcontainer/Dockerfile", "FROM a\n");
    assert!(refused("dockerfile_invalid").contains("no stage named `absent`"));
    scratch.write("work/.devcontainer/Dockerfile", "FROM a\nCOPPY a b\n");
    assert!(refused("dockerfile_invalid").contains("line 2 column 1"));
    scratch.configure(&json!({"image": "i", "features": {"./a": {}}}));
    scratch.write_feature(".devcontainer/a", json!({"dependsOn": {"./b": {}}}), "");
    scratch.write_feature(".devcontainer/b", json!({"installsAfter": ["./a"]}), "");
    assert!(refused("feature_cycle").contains("./a, ./b"));
}

#[test]
fn a_build_that_the_command_line_names_reads_no_hidden_file() {
    let scratch = scratch().with_worktree();
    scratch.write("work/.env", "secret");
    scratch.write("work/Dockerfile", "FROM scratch\nCOPY . /\n");
    let build = |args: &[&str]| {
        without_engine(&scratch, &["build", "--hide", ".env"])
            .args(args)
            .finish()
    };
    assert!(
        build(&["--dockerfile", "Dockerfile"])
            .failed(1, "hidden_in_build")
            .contains(".env")
    );
    scratch.write("work/.dockerignore", ".env\n");
    build(&["--dockerfile", "Dockerfile"]).failed(1, "build_failed");
    scratch.write_feature("f", json!({}), "");
    scratch.write("work/f/.env", "secret");
    build(&["--feature", "./f"]).failed(1, "hidden_in_build");
}

#[test]
fn init_writes_a_configuration_for_the_languages_found_and_overwrites_none() {
    let scratch = scratch().with_worktree();
    for file in [
        "Cargo.toml",
        "go.mod",
        "package.json",
        "package-lock.json",
        "pyproject.toml",
    ] {
        scratch.write(format!("work/{file}"), "");
    }
    assert_eq!(
        scratch.cofferdam(&["init"]).ok(),
        scratch.path(CONFIG).to_str().unwrap()
    );
    let written: Value = serde_json::from_str(&scratch.read(CONFIG)).unwrap();
    let ids = written["features"]
        .as_object()
        .unwrap()
        .keys()
        .map(|id| id.rsplit('/').next().unwrap());
    assert_eq!(
        ids.collect::<Vec<_>>(),
        ["tools", "python", "node", "rust", "go"]
    );
    assert_eq!(written["postCreateCommand"]["node"], "npm ci");
    let survey = scratch.survey(&[]);
    assert!(
        survey["warnings"] == json!([])
            && survey["requests"][0]["granted"] == true
            && survey["requests"][1].is_null(),
        "{survey:#}"
    );
    scratch.write(CONFIG, "mine");
    scratch
        .cofferdam(&["init"])
        .finish()
        .failed(1, "config_exists");
    assert_eq!(scratch.read(CONFIG), "mine");
    assert!(
        scratch
            .cofferdam(&["-C", "../main", "init"])
            .finish()
            .stderr
            .contains("found no Rust")
    );
}

#[test]
fn init_writes_the_projects_versions_where_their_sites_answer_and_else_the_distributions() {
    let init = |port: u16| {
        let scratch = scratch().with_worktree();
        scratch.write(
            "work/package.json",
            "\u{feff}{\"engines\": {\"node\": \"^20\"}}\r\n",
        );
        scratch.write("work/go.mod", "module a\r\n\r\ngo 1.25.1\r\n");
        let mut init = scratch.cofferdam(&["init", "--apt", "tree"]);
        let outcome = init
            .env(
                "COFFERDAM_MIRROR",
                format!("http://me:secret@127.0.0.1:{port}"),
            )
            .finish();
        assert!(!outcome.stderr.contains("secret") && !scratch.read(CONFIG).contains("secret"));
        let written: Value = serde_json::from_str(&scratch.read(CONFIG)).unwrap();
        assert_eq!(
            written["features"]["./features/apt"],
            json!({"packages": "tree"})
        );
        let versions = ["node", "go"]
            .map(|id| written["features"][format!("./features/{id}")]["version"].clone());
        (json!(versions), outcome.stderr)
    };

    let mirror = MockWeb::start(|seen| {
        reply(
            if seen.path.starts_with("/go/") {
                403
            } else {
                200
            },
            "",
        )
    });
    let (versions, said) = init(mirror.port());
    assert_eq!(versions, json!(["20", "system"]));
    let expected = "Node 20 (for package.json), the distribution's Go (not 1.25.1, for go.mod); no answer from 127.";
    assert!(said.contains(expected), "{said}");

    let stalled = TcpListener::bind("127.0.0.1:0").unwrap();
    assert_eq!(
        init(stalled.local_addr().unwrap().port()).0,
        json!(["system", "system"])
    );
}

#[test]
fn init_knows_a_python_project_that_has_no_pyproject() {
    for (file, command) in [
        ("setup.py", "pip install --editable ."),
        (
            "requirements.txt",
            "pip install --requirement requirements.txt",
        ),
    ] {
        let scratch = scratch().with_worktree();
        scratch.write(format!("work/{file}"), "");
        scratch.cofferdam(&["init"]).ok();
        let written: Value = serde_json::from_str(&scratch.read(CONFIG)).unwrap();
        assert_eq!(written["postCreateCommand"], json!({ "python": command }));
    }
}
