//! `feature new` and `feature lint`, and `feature test` up to its first build.

use std::fs;

use cofferdam_testkit::{Finish, Scratch};
use serde_json::json;

use crate::scratch;

fn findings(scratch: &Scratch, args: &[&str]) -> Vec<String> {
    let outcome = scratch
        .cofferdam(&["feature", "lint", "--json"])
        .args(args)
        .finish();
    let findings = outcome.json()["findings"].as_array().unwrap().clone();
    assert_eq!(outcome.status, Some(i32::from(!findings.is_empty())));
    let place = |it: &serde_json::Value| {
        format!("{}:{} {}", it["file"], it["line"], it["rule"]).replace('"', "")
    };
    findings.iter().map(place).collect()
}

#[test]
fn the_built_in_features_pass_lint() {
    let features = concat!(env!("CARGO_MANIFEST_DIR"), "/../../features");
    assert_eq!(scratch().cofferdam(&["feature", "lint", features]).ok(), "");
}

#[test]
fn new_features_pass_lint_and_replace_nothing() {
    let scratch = scratch();
    scratch
        .cofferdam(&["feature", "lint"])
        .finish()
        .failed(1, "no_features");
    scratch
        .cofferdam(&["feature", "new", "../up"])
        .finish()
        .failed(1, "invalid_feature_id");
    scratch.cofferdam(&["feature", "new", "one"]).ok();
    scratch.write("work/src/one/helpers.sh", "# ours\n");
    scratch
        .cofferdam(&["feature", "new", "one"])
        .finish()
        .failed(1, "feature_exists");
    scratch.cofferdam(&["feature", "new", "two"]).ok();
    assert_eq!(scratch.read("work/src/two/helpers.sh"), "# ours\n");
    assert_eq!(findings(&scratch, &[]), [""; 0]);
}

#[test]
fn each_rule_gives_a_file_and_a_line_and_can_be_switched_off() {
    let scratch = scratch();
    let metadata = r#"{
        "id": "other", "version": "1.0.0",
        "options": {
            "bare": {"type": "string"},
            "idle": {"type": "string", "default": ""}
        },
        "installsAfter": ["ghcr.io/someone/features/base-c"]
    }"#;
    scratch.write_feature(
        "src/a",
        json!({}),
        "# $IDLE\nbase-b $BARE $IDLE_TOO\nbase-c\ncurl x\n# lint-skip: bare-network\nwget x",
    );
    scratch.write("work/src/a/devcontainer-feature.json", metadata);
    scratch.write("work/src/a/helpers.sh", "curl\nchanged\n");
    for id in ["base-b", "base-c", "broken"] {
        scratch.write_feature(&format!("src/{id}"), json!({"version": "1.0.0"}), "");
        scratch.write(format!("work/src/{id}/helpers.sh"), "curl\nsame\n");
        scratch.write(format!("work/test/{id}/test.sh"), "");
    }
    scratch.write("work/src/broken/devcontainer-feature.json", "{\n\n}}");
    let expected = [
        "src/a/devcontainer-feature.json:2 metadata",
        "src/a/devcontainer-feature.json:4 option-default",
        "src/a/devcontainer-feature.json:5 option-unread",
        "src/a/helpers.sh:2 helpers-differ",
        "src/a/install.sh:4 undeclared-sibling",
        "src/a/install.sh:6 bare-network",
        "src/broken/devcontainer-feature.json:3 invalid-feature",
        "test/a/test.sh:1 test-missing",
    ];
    assert_eq!(findings(&scratch, &[]), expected);
    assert_eq!(
        findings(&scratch, &["--skip", "metadata,option-default"]),
        expected[2..]
    );
}

#[test]
fn tests_are_listed_and_checked_before_any_build() {
    let scratch = scratch();
    scratch.cofferdam(&["feature", "new", "one"]).ok();
    let list = |args: &[&str]| {
        scratch
            .cofferdam(&["feature", "test", "--dry-run"])
            .args(args)
            .finish()
    };
    assert_eq!(
        list(&[]).ok(),
        "one/test\none/duplicate\none/other_greeting"
    );
    assert_eq!(list(&["--only", "one/duplicate"]).ok(), "one/duplicate");
    list(&["--only", "one/dup"]).failed(1, "unknown_test");
    fs::remove_file(scratch.path("work/test/one/other_greeting.sh")).unwrap();
    list(&[]).failed(1, "missing_test_script");
    for (scenario, cause) in [
        (r#""a": {"image": "x"}"#, "`features`"),
        (r#""a": {"image": 7, "features": {}}"#, "image"),
        (r#""../a": {"features": {}}"#, "named as its script"),
    ] {
        scratch.write(
            "work/test/one/scenarios.json",
            format!("\u{feff}{{\r\n{scenario},\r\n}}"),
        );
        let outcome = list(&[]);
        let message = outcome.failed(1, "config_invalid");
        assert!(
            message.contains("test/one/scenarios.json:2:1") && message.contains(cause),
            "{message}"
        );
    }
}
