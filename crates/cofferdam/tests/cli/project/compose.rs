//! A Compose file is untrusted: what it may read, and what it must ask for.

use std::os::unix::fs::symlink;

use cofferdam_testkit::{Finish, Outcome, Scratch};
use serde_json::json;

use super::{configured, without_engine};

const CANARY: &str = "canary-64d0be9a";

/// `app` has the keys of the service in which the commands run, and `db` those of the other.
fn project(app: &str, db: &str) -> Scratch {
    let scratch = configured(&json!({"dockerComposeFile": "../compose.yaml", "service": "app"}));
    let text = format!("services:\n  app: {{image: a, {app}}}\n  db: {{image: b, {db}}}\n");
    scratch.write("work/compose.yaml", text);
    scratch.write("outside/file", format!("NAME={CANARY}\n"));
    scratch
}

fn plan(scratch: &Scratch) -> Outcome {
    let mut command = without_engine(scratch, &["run", "--dry-run", "--json", "--", "true"]);
    command.env("OF_HOST", CANARY).finish()
}

fn refusal(scratch: &Scratch) -> String {
    let error = plan(scratch).json()["error"].take();
    assert_eq!(error["code"], "compose_invalid");
    error["message"].as_str().unwrap().into()
}

/// Each request, as `KIND WHAT`.
fn requests(scratch: &Scratch) -> Vec<String> {
    let all = scratch.survey(&[])["requests"].take();
    let words = |it: &serde_json::Value| {
        ["kind", "what"]
            .map(|key| it[key].as_str().unwrap().to_owned())
            .join(" ")
    };
    all.as_array().unwrap().iter().map(words).collect()
}

#[test]
fn each_key_that_lifts_a_wall_is_withheld_and_named() {
    let keys = [
        ("privileged: true", "privileged "),
        ("cap_add: [NET_RAW]", "capability "),
        ("pid: host", "host_namespace "),
        ("devices: [/dev/fuse]", "device "),
        ("security_opt: ['seccomp:unconfined']", "security_option "),
        ("volumes: ['../outside:/there']", "host_mount "),
        ("volumes: ['~/.ssh:/keys:ro']", "host_mount "),
        ("ports: ['5432:5432']", "host_port localhost:5432"),
        ("env_file: ../outside/file", "host_file "),
        ("extends: {file: ../outside/file, service: a}", "host_file "),
        ("environment: [OF_HOST]", "host_variable services."),
        ("command: 'sleep ${OF_HOST}'", "host_variable services."),
    ];
    for (key, kind) in keys {
        for scratch in [project(key, ""), project("", key)] {
            let (asked, shown) = (requests(&scratch), plan(&scratch));
            assert!(
                asked.len() == 1 && asked[0].starts_with(kind),
                "{key}: {asked:?}"
            );
            assert!(
                !shown.ok().contains(CANARY) && shown.stderr.contains("withheld"),
                "{key}: {shown:#?}"
            );
        }
    }
}

#[test]
fn what_has_no_effect_is_named() {
    let scratch = project(
        "command: npm start",
        "volumes: ['/var/run/docker.sock:/s'], dns: [a], imagge: b",
    );
    let shown = plan(&scratch);
    assert_eq!(shown.json()["services"], json!(["db"]));
    for words in [
        "services.app.command",
        "no service gets an engine's socket",
        "services.db.dns",
        "imagge",
    ] {
        assert!(shown.stderr.contains(words), "{words}: {shown:#?}");
    }
    assert_eq!(requests(&scratch), [""; 0]);
}

#[test]
fn a_hidden_env_file_is_read_after_a_grant_and_asked_for_only_if_it_is_used() {
    let unused = project("", "");
    unused.write("work/.env", "SIZE=3g\n");
    assert_eq!(requests(&unused), [""; 0]);
    for key in ["env_file: .env", "profiles: [a]", "environment: {A: $SIZE}"] {
        let scratch = project("", key);
        scratch.write("work/.env", "SIZE=3g\n");
        assert_eq!(
            requests(&scratch)[0],
            "host_file .env, for Compose",
            "{key}"
        );
    }

    let scratch = project("mem_limit: '${SIZE:-1g}'", "");
    scratch.write("work/.env", format!("SIZE=3g\nTOKEN={CANARY}\n"));
    assert!(plan(&scratch).ok().contains("--memory=1073741824"));
    scratch.grant("host_file", &[]);
    assert!(plan(&scratch).ok().contains("--memory=3221225472"));
}

#[test]
fn a_link_out_of_the_worktree_is_judged_by_where_it_leads() {
    let scratch = project("", "env_file: linked/file, volumes: ['./linked:/there']");
    symlink("../outside", scratch.path("work/linked")).unwrap();
    let outside = scratch.path("outside").display().to_string();
    let wanted = [
        format!("host_file {outside}/file, for Compose"),
        format!("host_mount {outside}:/there, for db"),
    ];
    assert_eq!(requests(&scratch), wanted);

    std::fs::remove_file(scratch.path("work/compose.yaml")).unwrap();
    symlink("../outside/file", scratch.path("work/compose.yaml")).unwrap();
    assert_eq!(requests(&scratch), wanted[..1]);
    assert!(!refusal(&scratch).contains(CANARY));
}

#[test]
fn no_host_variable_chooses_an_image_or_a_mount() {
    let scratch = project(
        "volumes: ['./${OF_HOST:-usual}:/there']",
        "user: '${OF_HOST}'",
    );
    let shown = plan(&scratch);
    assert!(
        !shown.ok().contains(CANARY) && shown.stderr.contains("OF_HOST"),
        "{shown:#?}"
    );
    assert_eq!(requests(&scratch), [""; 0]);
}

#[test]
fn a_fault_is_named_with_its_place() {
    assert!(refusal(&project("", "depends_on: [absent]")).contains("compose.yaml:3"));
    assert!(refusal(&project("", "build: absent")).contains("the build of db needs"));
    let scratch = project("", "");
    scratch.configure(&json!({"dockerComposeFile": "../compose.yaml", "service": "web"}));
    assert!(refusal(&scratch).contains("no service named \"web\""));
}
