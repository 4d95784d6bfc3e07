//! `devcontainer.json`, its lockfile, a Feature's metadata, and a project's version ranges.

#[allow(dead_code)]
#[path = "../../crates/image/src/toolchain/range.rs"]
mod range;

use cofferdam_devcontainer::config::{
    Config, Document, FeatureRef, Lockfile, Mount, split_run_args,
};
use cofferdam_devcontainer::feature::Metadata;

pub(crate) fn check(bytes: &[u8]) {
    let Ok(document) = Document::parse("/p/c.json".into(), bytes) else {
        return check_value(&String::from_utf8_lossy(bytes));
    };
    if let Ok(lockfile) = Lockfile::parse(&document) {
        let again = Document::parse("/p/l.json".into(), lockfile.clone().render().as_bytes());
        assert_eq!(Lockfile::parse(&again.unwrap()).unwrap(), lockfile);
    }
    if let Ok(feature) = Metadata::parse(document.clone()) {
        assert!(!feature.id.contains('/'));
    }
    if let Ok(config) = Config::parse(document) {
        assert!(split_run_args(&config.run_args).len() <= config.run_args.len());
        serde_json::from_str::<serde_json::Value>(&config.label_entry().to_string()).unwrap();
    }
}

fn check_value(text: &str) {
    // An engine must read the mount that was judged.
    if let Ok(mount) = text.parse::<Mount>() {
        assert_eq!(mount.to_string().parse(), Ok(mount));
    }
    let _ = (Mount::from_volume_flag(text), text.parse::<FeatureRef>());
    // Nothing but a number leaves a version file.
    if let Some(start) = range::Range::parse(text)
        .as_ref()
        .and_then(range::Range::start)
    {
        let number = start.to_string();
        assert!(number.len() < 15 && number.chars().all(|it| it.is_ascii_digit() || it == '.'));
    }
}

pub(crate) fn samples() -> Vec<Vec<u8>> {
    let digest = "0".repeat(64);
    crate::texts(&[
        r#"{ // a comment
          "build": {"dockerfile": "D", "args": {"A": 1}, "cacheFrom": "a"}, "imagee": "\u00e9",
          "features": {"r.test/a/b:1": {"c": true}, "./d": "2"}, "runArgs": ["-eA=b", "--net", "x"],
          "mounts": ["type=bind,src=/a,dst=/b", {"target": "/c"}], "forwardPorts": [1, "db:2"],
          "postCreateCommand": {"a": ["b"]}, "hostRequirements": {"memory": "4gb", "cpus": 2},
          "remoteEnv": {"A": null, "A": "b"}, "overrideFeatureInstallOrder": ["node"], }"#,
        r#"{"id": "a", "options": {"b": {"type": "string", "default": "c", "enum": ["c"]}},
          "containerEnv": {"A": "b"}, "dependsOn": {"./e": {}}, "installsAfter": ["f"]}"#,
        &format!(
            r#"{{"features": {{"a": {{"version": "1", "resolved": "a", "integrity": "sha256:{digest}"}}}}}}"#
        ),
        r#"type=volume,source=a,"target=/b,c",ro=0,volume-opt=o=bind"#,
        "${localEnv:HOME}/a:/b:ro,z",
        &format!("localhost:5000/a/b@sha256:{digest}"),
        ">=3.9, <3.12 || ^v20.x || 1 - 2 || ~=1.2",
    ])
}
