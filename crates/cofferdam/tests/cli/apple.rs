//! The arguments that Apple's `container` gets, and how its answers are read.

use std::process::Command;

use cofferdam_testkit::{Finish, Scratch};

use crate::scratch;

/// The fake logs each call on one line, and then runs `script`.
fn with_engine(scratch: &Scratch, script: &str, args: &[&str]) -> Command {
    let fake = format!(
        "#!/bin/sh\necho \"$*\" >>{:?}\n{script}\n",
        scratch.path("calls")
    );
    let folder = scratch
        .write_program("bin/container", fake)
        .with_file_name("");
    let mut command = scratch.cofferdam(args);
    command.env(
        "PATH",
        format!("{}:{}", folder.display(), std::env::var("PATH").unwrap()),
    );
    command
        .env("COFFERDAM_ENGINE", "container")
        .env_remove("COFFERDAM_TRANSPORT");
    command
}

#[test]
fn a_run_uses_only_options_that_it_has() {
    let scratch = scratch().with_worktree();
    let fake = r#"case "$1 $2" in
        "image inspect") [ -e ../pulled ] || { echo 'Error: image not found: app' >&2; exit 1; } ;;
        "image pull") : >../pulled ;;
        run*) echo 'Error: no kernel' >&2; exit 1 ;;
        esac"#;
    let args = [
        "run",
        "--image=app",
        "--memory=2g",
        "--name",
        &"n".repeat(63),
        "--",
        "true",
    ];
    let outcome = with_engine(&scratch, fake, &args).finish();
    assert!(
        outcome
            .failed(125, "sandbox_not_started")
            .contains("no kernel")
    );

    let calls = scratch.read("calls");
    let [_, pull, _, run, delete] = calls.lines().collect::<Vec<_>>()[..] else {
        panic!("{calls}")
    };
    assert_eq!(pull, "image pull -- app");
    let mut flags: Vec<&str> = run
        .split(' ')
        .filter(|word| word.starts_with('-'))
        .collect();
    flags.dedup();
    let known = "--interactive --rm --name --progress --network --user --workdir --cap-drop --cap-add --label \
        --volume --tmpfs --entrypoint --ulimit --memory";
    assert!(
        flags
            .iter()
            .all(|flag| known.split(' ').any(|known| known == *flag)),
        "{run}"
    );
    let work = scratch.path("work");
    for part in [
        "run --interactive --rm ",
        "--network none",
        &format!("--volume {0}:{0} ", work.display()),
    ] {
        assert!(run.contains(part), "{part} in {run}");
    }
    let borrowed = run.split(' ').find(|word| word.contains("/pin:"));
    assert!(
        borrowed.unwrap().ends_with(":ro") && run.ends_with("--memory 2g app stdio"),
        "{run}"
    );
    assert_eq!(delete.strip_prefix("delete --force ").unwrap().len(), 63);
}

#[test]
fn what_it_cannot_do_is_refused_by_name() {
    let scratch = scratch();
    let refusal = |args: &[&str], status| {
        with_engine(&scratch, "", args)
            .finish()
            .failed(status, "engine_unsupported")
            .to_owned()
    };
    assert!(refusal(&["build", "--base=app", "--toolchain=go"], 1).contains("--image"));
    assert!(refusal(&["run", "--image=app", "--gpus=all", "--", "true"], 125).contains("--gpus"));
    assert!(
        refusal(&["run", "--image=app", "--cpus=1.5", "--", "true"], 125).contains("whole number")
    );
    scratch.write("a:b/file", "");
    assert!(
        refusal(&["-C", "../a:b", "run", "--image=app", "--", "true"], 125).contains("a colon")
    );

    let down = "echo 'Ensure container system service has been started with `container system start`.' >&2; exit 1";
    with_engine(&scratch, down, &["run", "--image=app", "--", "true"])
        .finish()
        .failed(125, "engine_down");
}

#[test]
fn prune_finds_its_leftovers_by_label() {
    let scratch = scratch();
    let state = scratch.path("home/.local/state/cofferdam/sandboxes/gone");
    let listed = serde_json::json!([
        { "configuration": { "id": "ours", "labels": { "dev.cofferdam.state": state } } },
        { "configuration": { "id": "theirs", "labels": {} } },
    ]);
    let fake = format!("[ $1 != list ] || echo '{listed}'");
    assert_eq!(
        with_engine(&scratch, &fake, &["prune"]).ok(),
        "container ours"
    );
    assert_eq!(
        scratch.read("calls"),
        "list --all --format json\ndelete --force ours\n"
    );
}
