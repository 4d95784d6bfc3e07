//! The options that `config.toml` stores.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use cofferdam_testkit::{Finish, Scratch};
use serde_json::Value;

const FILE: &str = "home/.config/cofferdam/config.toml";

fn with(config: &str) -> Scratch {
    let scratch = crate::scratch().with_worktree();
    scratch.write_program("bin/docker", "#!/bin/sh\nexit 1\n");
    scratch.write(
        FILE,
        config.replace("MAIN", scratch.path("main").to_str().unwrap()),
    );
    scratch
}

fn verb(scratch: &Scratch, args: &[&str]) -> Command {
    let mut command = scratch.cofferdam(args);
    command.env(
        "PATH",
        format!(
            "{}:{}",
            scratch.path("bin").display(),
            std::env::var("PATH").unwrap()
        ),
    );
    command
}

fn plan(scratch: &Scratch, args: &[&str]) -> Value {
    let outcome = verb(scratch, &["run", "--dry-run", "--json"])
        .args(args)
        .finish();
    outcome.ok();
    outcome.json()
}

const LAYERS: &str = "[run]\nimage = 'global'\nmemory = '1g'\ncpus = 1.5\nsudo = true\nenv = ['A=1']\nagent = 'codex'\nmount = ['~/.gitconfig:~/x:ro']\n\
    [projects.'MAIN'.run]\nmemory = '2g'\nsudo = false\nenv = ['B=2']\nprivate = ['.venv']\n\
    [projects.'MAIN'.network]\nmode = 'allowlist'\n[projects.'/another'.run]\nenv = ['NO=1']\n";

#[test]
fn flags_win_over_a_project_and_that_over_all_and_lists_add_up() {
    let scratch = with(&format!("\u{feff}{}", LAYERS.replace('\n', "\r\n\r\n")));
    let stored = plan(&scratch, &["--env", "C=3", "--", "true"]);
    let text = stored.to_string();
    for part in [
        "2g",
        "1.5",
        "\"A\",\"B\",\"C\"",
        "/home/agent/x",
        "work/.venv",
        "global",
        "no-new-privileges",
    ] {
        assert!(text.contains(part), "{part} in {text}");
    }
    assert!(
        stored["network"]["mode"] == "allowlist"
            && !text.contains("\"NO\"")
            && !text.contains("codex")
    );
    let given = plan(&scratch, &["--memory", "3g", "--base", "b", "--", "true"]).to_string();
    assert!(
        given.contains("3g") && !given.contains("\"global\""),
        "{given}"
    );
    assert_eq!(plan(&scratch, &[])["command"][0], "codex");
    assert!(
        !plan(&scratch, &["--no-defaults", "--image", "i", "--", "true"])
            .to_string()
            .contains("1.5")
    );
}

#[test]
fn config_says_where_each_value_came_from() {
    let shown = verb(&with(LAYERS), &["config"])
        .env("COFFERDAM_TRANSPORT", "stdio")
        .ok();
    for line in [
        "run.memory = 2g (project)",
        "run.env = A=1 (global)",
        "run.env = B=2 (project)",
        "transport = stdio ($COFFERDAM_TRANSPORT)",
    ] {
        assert!(shown.contains(line), "{shown}");
    }
    assert!(!shown.contains("1g") && !shown.contains("NO=1"), "{shown}");
}

#[test]
fn saving_keeps_comments_and_writes_no_secret() {
    let scratch = with("# Mine\n[projects.'MAIN'.run]\nshm_size = '1g' # enough\n");
    let options = "--image i --shm-size 2g --allow a.test --secret KEY=a.test --mount ../home/.gitconfig:ro --private .venv --name one \
        --env MODE=test --env OWN --env API_TOKEN=canary --env COPIED=canary-of-the-host --engine-arg=--password=canary --no-install";
    for _ in 0..2 {
        let mut save = verb(&scratch, &["run", "--save"]);
        save.args(options.split(' ')).envs([
            ("KEY", "canary"),
            ("OWN", "canary"),
            ("SOME", "canary-of-the-host"),
            ("COFFERDAM_TRANSPORT", "stdio"),
        ]);
        assert!(
            save.finish()
                .stderr
                .contains("--engine-arg may hold a secret")
        );
    }
    let expected = r#"# Mine
[projects.'MAIN'.run]
shm_size = "2g" # enough
env = ["MODE=test", "OWN", "API_TOKEN", "COPIED"]
image = "i"
mount = ["~/.gitconfig:ro"]
no-install = true
private = ["./.venv"]

[projects.'MAIN'.network]
allow = ["a.test"]

[projects.'MAIN'.network.secrets.KEY]
hosts = ["a.test:443"]
"#;
    assert_eq!(
        scratch
            .read(FILE)
            .replace(scratch.path("main").to_str().unwrap(), "MAIN"),
        expected
    );
    verb(&scratch, &["run", "--save", "--mount", "typo"])
        .env("KEY", "x")
        .finish()
        .failed(125, "bad_mount");
    let excluded = verb(&scratch, &["run", "--save", "--base", "typo"])
        .env("KEY", "x")
        .finish();
    assert!(
        excluded.stderr.contains("`image` excludes --base") && !scratch.read(FILE).contains("typo")
    );
}

#[test]
fn a_long_wait_for_a_lock_says_so_and_goes_on() {
    let scratch = with("");
    let folder = scratch.path("home/.config/cofferdam");
    let held = cofferdam_store::Lock::wait(&folder).unwrap();
    let mut save = verb(&scratch, &["run", "--save", "--image", "kept"]);
    let mut save = save
        .stdin(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(save.stderr.take().unwrap()).lines();
    assert_eq!(
        lines.next().unwrap().unwrap(),
        format!(
            "cofferdam: waiting for another cofferdam, which holds {}",
            folder.display()
        )
    );
    drop(held);
    save.wait().unwrap();
    assert!(scratch.read(FILE).contains("kept"));
}

#[test]
fn a_mistake_is_named_with_its_file() {
    for (line, cause) in [
        ("memroy = '1g'", "`memroy` is no option"),
        ("net = 'none'", "stored as `network.mode`"),
        ("name = 'x'", "for one run"),
        ("mount = 'x'", "a list of strings"),
        ("memory = 'lots'", "write a size"),
        ("dockerfile = 'Dockerfile'", "relative path"),
        ("host-command = ['./script']", "relative path"),
    ] {
        let outcome = verb(&with(&format!("[run]\n{line}")), &["run", "--", "true"]).finish();
        assert!(
            outcome.status == Some(125)
                && outcome.stderr.contains("config.toml")
                && outcome.stderr.contains(cause),
            "{outcome:?}"
        );
    }
}

#[test]
fn settings_that_may_hold_deny_rules_must_be_readable() {
    let scratch = with("");
    scratch.write("home/.claude/settings.json", "{\"permissions\": ");
    verb(&scratch, &["run", "claude"])
        .env("ANTHROPIC_API_KEY", "made-up")
        .finish()
        .failed(125, "invalid_settings");
}
