//! devcontainer.json as people save it.

use std::fs;

use cofferdam_testkit::Finish;
use cofferdam_testkit::project::{CONFIG, is_malformed, samples};
use serde_json::json;

use crate::scratch;

#[test]
fn every_valid_sample_resolves() {
    let scratch = scratch();
    for sample in samples() {
        let bytes = fs::read(&sample).unwrap();
        scratch.write(CONFIG, &bytes);
        let outcome = scratch.cofferdam(&["config", "--json"]).finish();
        let answer = outcome.json();
        if is_malformed(&bytes) {
            assert_eq!(
                (&answer["error"]["code"], &answer["error"]["line"]),
                (&json!("config_invalid"), &json!(1))
            );
        } else {
            assert!(
                outcome.status == Some(0) && answer["configuration"].is_object(),
                "{sample:?}: {answer:#}"
            );
        }
    }
}

#[test]
fn an_editors_habits_change_nothing() {
    let scratch = scratch();
    let files = [
        (
            CONFIG,
            "// why\n{\n\"build\": {\"dockerfile\": \"D\"}, // é\n\"features\": {\"./f\": {\"x\": \"日本\"},},\n}\n",
        ),
        ("work/.devcontainer/D", "ARG V=1\nFROM \\\n  base:$V\n"),
        (
            "work/.devcontainer/f/devcontainer-feature.json",
            "{\n\"id\": \"f\", // é\n\"privileged\": true,\n}\n",
        ),
    ];
    let read = |save: fn(&str) -> String| {
        files
            .iter()
            .for_each(|(path, text)| drop(scratch.write(path, save(text))));
        scratch.survey(&[])
    };
    let clean = read(str::to_owned);
    assert_eq!(
        (&clean["base"], &clean["features"][0]["options"]["x"]),
        (&json!("base:1"), &json!("日本"))
    );
    assert_eq!(clean["requests"][1]["kind"], "privileged");
    assert_eq!(
        read(|text| format!("\u{feff}{}", text.replace('\n', "\r\n"))),
        clean
    );
    assert_eq!(
        read(|text| format!("\n\n{}", text.replace('\n', " \t\n\n").trim_end())),
        clean
    );
}

#[test]
fn a_bad_file_is_refused_at_its_fault() {
    let scratch = scratch();
    let nested = |depth| {
        format!(
            "{{\"customizations\":{}1{}}}",
            "{\"a\":".repeat(depth),
            "}".repeat(depth)
        )
    };
    let utf16: Vec<u8> = "\u{feff}{}"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let cases: [(Vec<u8>, &str); 12] = [
        (
            "{\n\"image\": \"a\"\n\"init\": true}".into(),
            ":2:13: Expected comma",
        ),
        ("{\n  “image”: 1}".into(), ":2:3: "),
        (
            "{\n\"mounts\": [\"source=a\"]}".into(),
            ":2:12: mounts[0]: the mount has no target",
        ),
        (
            "{\n\"forwardPorts\": [70000]}".into(),
            ":2:18: forwardPorts[0]: expected a port",
        ),
        (
            "{\"workspaceMount\": \"type=nfs\"}".into(),
            ":1:2: `nfs` is not bind",
        ),
        (
            r#"{"name": "\u0000"}"#.into(),
            ":1:10: a string cannot hold a NUL",
        ),
        (utf16, "saved as UTF-16"),
        (nested(64).into(), "more than 64 levels"),
        (nested(100_000).into(), "nesting depth"),
        (
            format!("{{\"runArgs\": [{}]}}", "\"-x\",".repeat(10_000)).into(),
            "more than 10000 values",
        ),
        (
            format!("{{\"name\": \"{}\"}}", "x".repeat(65 << 10)).into(),
            "longer than 64 KiB",
        ),
        (vec![b' '; 2 << 20], "larger than 1 MiB"),
    ];
    for (bytes, expected) in cases {
        scratch.write(CONFIG, bytes);
        let refused = scratch.cofferdam(&["config"]).finish();
        let message = refused.failed(1, "config_invalid");
        assert!(
            message.contains("devcontainer.json:") && message.contains(expected),
            "{expected}: {message}"
        );
    }
    scratch.write(CONFIG, nested(63));
    assert!(scratch.survey(&[])["configuration"].is_object());
}

#[test]
fn keys_without_effect_are_named_and_shown_as_text() {
    let scratch = scratch();
    scratch.write(
        CONFIG,
        "{\"Image\": \"a\",\n\"init\": true,\n\"init\": false, \"\\u001b[2J\": 1}",
    );
    let warnings = scratch.cofferdam(&["config"]).finish().stderr;
    for expected in [
        ":1:2: unknown property `Image`; did you mean `image`?",
        ":2:1: a later `init` replaces this one",
        "names no image or Dockerfile",
        r"`\u{1b}[2J`",
    ] {
        assert!(warnings.contains(expected), "{expected}: {warnings}");
    }
}

#[test]
fn every_verb_refuses_the_same_metadata_of_a_feature() {
    let scratch = super::configured(&json!({"image": "base", "features": {"./f": {}}}));
    for fault in [
        json!({"options": {"x": {"type": "int"}}}),
        json!({"description": "\0"}),
    ] {
        let mut metadata = json!({"name": "F", "version": "1.0.0"});
        metadata
            .as_object_mut()
            .unwrap()
            .extend(fault.as_object().unwrap().clone());
        scratch.write_feature(".devcontainer/f", metadata, "");
        for (args, code) in [
            (&["config"][..], "config_invalid"),
            (&["feature", "package", ".devcontainer/f"], "config_invalid"),
            (
                &["build", "--no-config", "--feature", ".devcontainer/f"],
                "invalid_feature",
            ),
        ] {
            let outcome = super::without_engine(&scratch, args).finish();
            assert!(
                outcome
                    .failed(1, code)
                    .contains("devcontainer-feature.json:"),
                "{outcome:#?}"
            );
        }
    }
}
