//! The library, through its example, so that it runs with a scratch home.

use std::path::Path;

use cofferdam_testkit::Finish;
use cofferdam_testkit::engine::DEBIAN_12;

use crate::scratch;

#[test]
fn the_example_builds_an_image_and_commits_in_it() {
    let scratch = scratch().with_worktree();
    let example =
        Path::new(env!("CARGO_BIN_EXE_cofferdam")).with_file_name("examples/build_and_run");
    scratch.write_feature(
        "greet",
        serde_json::json!({}),
        "echo from the library >/greeting",
    );
    let run = |args: &[&str]| {
        scratch
            .command(&example)
            .args([DEBIAN_12, "greet"])
            .args(args)
            .finish()
    };

    let outcome = run(&[
        "sh",
        "-c",
        "git commit -q --allow-empty -F /greeting; echo out; echo err >&2; exit 7",
    ]);
    assert_eq!(
        (outcome.status, &*outcome.stdout, &*outcome.stderr),
        (Some(7), "out\n", "err\n")
    );
    assert_eq!(
        scratch.git("main", &["log", "-1", "--format=%s", "task"]),
        "from the library"
    );
    assert!(run(&["absent"]).stderr.contains("program_missing"));
    assert_eq!(
        scratch.cofferdam(&["ps", "--json"]).finish().json()["sandboxes"],
        serde_json::json!([])
    );
}

#[test]
fn the_example_runs_an_agent_in_the_projects_own_set_up() {
    let scratch = scratch().with_worktree();
    let example = Path::new(env!("CARGO_BIN_EXE_cofferdam")).with_file_name("examples/run_agent");
    scratch.write_feature("mine", serde_json::json!({}), "echo installed >/installed");
    let feature = scratch.path("work/mine");
    let profile = format!(
        "program = 'sh'\nargs = ['-c']\nfeature = {feature:?}\nfiles = [{{ path = 'note', text = 'from the profile' }}]
        keys = [{{ variable = 'MY_KEY', host = 'api.test', header = 'x-key' }}]"
    );
    scratch.write("home/.config/cofferdam/agents/mine.toml", profile);
    let config = serde_json::json!({
        "image": DEBIAN_12,
        "containerEnv": { "SET": "by the project" },
        "postCreateCommand": "echo from the step",
        "privileged": true,
    });
    scratch.write("work/.devcontainer.json", config.to_string());

    let script = "cat /installed ~/note; echo; echo $SET; echo $MY_KEY";
    let outcome = scratch
        .command(&example)
        .args(["mine", script])
        .env("MY_KEY", "made-up-value")
        .finish();
    let printed = outcome.ok();
    let key = printed
        .strip_prefix("installed\nfrom the profile\nby the project\n")
        .unwrap();
    assert!(!key.is_empty() && !key.contains("made-up-value"), "{key}");
    assert!(
        outcome.stderr.starts_with("from the step\n") && outcome.stderr.contains("withheld"),
        "{}",
        outcome.stderr
    );
}
