//! The published schemas, against real output and real settings. Python's jsonschema is the judge.

use std::collections::BTreeSet;
use std::fs::File;

use cofferdam_testkit::engine::DEBIAN_12;
use cofferdam_testkit::web::{MockWeb, reply};
use cofferdam_testkit::{Finish, Outcome, Scratch};
use serde_json::{Value, json};

use crate::scratch;

const CRATE: &str = env!("CARGO_MANIFEST_DIR");

fn schema(name: &str) -> String {
    format!("{CRATE}/../../docs/schemas/{name}.json")
}

/// The errors of each value, which comes with the name of its definition.
fn errors(scratch: &Scratch, name: &str, values: &[(Option<&str>, Value)]) -> Vec<Vec<String>> {
    let input = File::open(scratch.write("values.json", json!(values).to_string())).unwrap();
    let mut python = scratch.command("/usr/bin/python3");
    python
        .args([
            format!("{CRATE}/tests/engine/schemas/validate.py"),
            schema(name),
        ])
        .stdin(input);
    serde_json::from_str(&Outcome::from(python.output().unwrap()).ok()).unwrap()
}

/// A definition, and a command that prints it. IMAGE and PORT stand for the base and a mock's port.
const COMMANDS: &[(&str, &str)] = &[
    ("init", "init"),
    ("feature-new", "feature new one"),
    ("feature-package", "feature package"),
    ("feature-test", "feature test --dry-run"),
    ("feature-test", "feature test --base IMAGE --only one/test"),
    ("feature-lint", "feature lint ../faulty"),
    ("config", "config --config asks/devcontainer.json"),
    ("trust", "trust --list --config asks/devcontainer.json"),
    ("doctor", "doctor --image localhost/absent"),
    ("generate-man", "generate man ../pages"),
    ("wrap", "wrap --config-dir . true"),
    (
        "error",
        "build --no-config --strict --feature src/one,extra=1",
    ),
    (
        "build-dry-run",
        "build --no-config --dry-run --feature src/one,extra=1",
    ),
    (
        "build",
        "build --no-config --base IMAGE --feature src/one,extra=PORT",
    ),
    (
        "run-dry-run",
        "run --dry-run --image IMAGE --secret KEY=a.test --publish 3000 -- true",
    ),
    (
        "run-detach",
        "run --detach --image IMAGE --net allowlist --publish 3000 -- ./job",
    ),
    ("net-allow", "net allow localhost:PORT"),
    (
        "exec",
        "exec -- curl -so /dev/null localhost:PORT -o /dev/null refused.test",
    ),
    (
        "exec",
        "exec -- git stash --include-untracked --quiet -- asks",
    ),
    ("net-log", "net log"),
    ("net-suggest", "net suggest"),
    ("net-ports", "net ports"),
    ("net-publish", "net publish 3001"),
    ("send", "send task typed"),
    ("ps", "ps"),
    ("path", "path"),
    ("diff", "diff"),
    ("sync", "sync"),
    ("stop", "stop"),
    ("wait", "wait"),
    ("logs", "logs"),
    ("resume-detach", "resume"),
    ("stop", "stop"),
    (
        "run",
        "run --image IMAGE -- git commit --quiet --allow-empty --message done",
    ),
    ("resume", "resume"),
    (
        "run",
        "run --image IMAGE --worktree other -- git commit --quiet --allow-empty --message more",
    ),
    ("merge", "merge other"),
    ("rm", "rm --worktree other"),
    ("checkpoints", "checkpoints"),
    ("undo", "undo"),
    ("prune", "prune --dry-run"),
    ("rm", "rm"),
    ("rm", "rm Not-A-Name!"),
];

/// The first needs a key, the last a registry, and the others print what `run` and `ps` do.
const NOT_RUN: [&str; 4] = ["logs-signatures", "attach", "top", "feature-publish"];

#[test]
fn what_each_command_prints_fits_its_definition() {
    let (scratch, web) = (
        scratch().with_worktree(),
        MockWeb::start(|_| reply(200, "")),
    );
    scratch.write_feature("../faulty/src/bad", json!({}), "");
    scratch.write_feature("asks/kit", json!({"privileged": true}), "");
    scratch.write(
        "work/asks/devcontainer.json",
        json!({"image": DEBIAN_12, "features": {"./kit": {}}}).to_string(),
    );
    scratch.write_program("work/job", "#!/bin/sh\nexec sleep 600\n");
    let mut printed = Vec::new();
    for &(name, line) in COMMANDS {
        let line = line
            .replace("IMAGE", DEBIAN_12)
            .replace("PORT", &web.port().to_string());
        let mut command = scratch.cofferdam(&["--json"]);
        let outcome = web
            .intercept(&mut command)
            .args(line.split(' '))
            .env("KEY", "made-up")
            .finish();
        let objects = |text: &str| -> Vec<Value> {
            text.lines()
                .filter(|line| line.starts_with('{'))
                .map(|line| line.parse().unwrap())
                .collect()
        };
        let (events, answers): (Vec<_>, Vec<_>) =
            objects(&[outcome.stdout.as_str(), &outcome.stderr].concat())
                .into_iter()
                .partition(|it| it["event"].is_string());
        assert!(!answers.is_empty(), "{line}: {outcome:#?}");
        printed.extend(answers.into_iter().map(|answer| (Some(name), answer)));
        let kind = |event: &Value| {
            if event["event"] == "notice" {
                "feature-test-event"
            } else {
                "build-event"
            }
        };
        printed.extend(events.into_iter().map(|event| (Some(kind(&event)), event)));
    }
    for (errors, value) in errors(&scratch, "output", &printed).iter().zip(&printed) {
        assert!(errors.is_empty(), "{errors:#?} in {value:#?}");
    }

    let whole: Value = serde_json::from_reader(File::open(schema("output")).unwrap()).unwrap();
    let defined = whole["anyOf"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|it| it["$ref"].as_str()?.rsplit('/').next());
    let seen: BTreeSet<_> = printed
        .iter()
        .filter_map(|(name, _)| *name)
        .chain(NOT_RUN)
        .collect();
    assert_eq!(defined.collect::<BTreeSet<_>>(), seen);

    let wrong = [
        json!({}),
        json!({"sandboxes": [{}]}),
        json!({"sandboxes": [], "more": 1}),
    ];
    assert!(
        errors(&scratch, "output", &wrong.map(|value| (Some("ps"), value)))
            .iter()
            .all(|it| !it.is_empty())
    );
}

#[test]
fn the_config_schema_and_the_product_take_the_same_settings() {
    let scratch = scratch();
    let whole = "transport = 'stdio'
        [network]
        mode = 'allowlist'
        allow = ['*.a.test']
        deny = ['b.test']
        publish = [3000, '8080:80']
        secrets.K = { hosts = ['a.test'], header = 'x-api-key', command = 'true' }
        [worktree]
        folder = '~/trees'
        copy = ['.env']";
    let wrong = [
        "transport = 'pipe'",
        "netwrk = {}",
        "network.mode = 'open'",
        "network.allow = 'a.test'",
        "network.secrets.K.value = 'x'",
    ];
    let cases: Vec<_> = [(whole, true), ("", true)]
        .into_iter()
        .chain(wrong.map(|text| (text, false)))
        .collect();
    let read = |&(text, is_valid): &(&str, bool)| {
        let file = scratch.write("home/.config/cofferdam/config.toml", text);
        let outcome = scratch
            .cofferdam(&["run", "--dry-run", "--image", DEBIAN_12, "--", "true"])
            .finish();
        assert_eq!(outcome.status == Some(0), is_valid, "{text}: {outcome:?}");
        let convert =
            "import json, sys, tomllib; print(json.dumps(tomllib.load(open(sys.argv[1], 'rb'))))";
        (
            None,
            scratch
                .command("/usr/bin/python3")
                .args(["-c", convert])
                .arg(file)
                .finish()
                .json(),
        )
    };
    let values: Vec<_> = cases.iter().map(read).collect();
    for (errors, (text, is_valid)) in errors(&scratch, "config", &values).iter().zip(cases) {
        assert_eq!(errors.is_empty(), is_valid, "{text}: {errors:?}");
    }
}
