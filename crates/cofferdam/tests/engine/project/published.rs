//! Publishing and installing, by us and by the reference CLI, through a real registry.

use std::fs;

use cofferdam_testkit::engine::DEBIAN_12;
use cofferdam_testkit::project::{LOCKFILE, each};
use cofferdam_testkit::{Finish, Registry};
use serde_json::json;

use super::reference::reference;
use super::run;
use crate::built_in_features::REFERENCE;
use crate::scratch;

#[test]
fn each_tool_installs_what_the_other_publishes_and_both_write_one_lockfile() {
    let scratch = scratch();
    let registry = Registry::start(&scratch);
    let host = registry.address.replace("127.0.0.1", "localhost");
    let (ours, theirs) = (format!("{host}/by/us"), format!("{host}/by/them/b:1"));
    let publish = |version: &str| {
        let metadata = json!({"name": "A", "version": version, "legacyIds": ["old"], "dependsOn": {&theirs: {}}});
        scratch.write_feature("src/a", metadata, "cat lib/version >>/installed");
        scratch.write("work/src/a/lib/version", format!("a-{version}\n"));
        scratch
            .cofferdam(&["feature", "publish", "--to", &ours])
            .finish()
    };
    scratch.write_feature(
        "other/b",
        json!({"name": "B", "version": "1.0.0"}),
        "echo b >/installed",
    );
    reference(
        &scratch,
        &[
            "features",
            "publish",
            "--registry",
            &host,
            "--namespace",
            "by/them",
            "other",
        ],
    )
    .ok();
    assert_eq!(
        publish("1.0.0")
            .ok()
            .lines()
            .filter(|tag| tag.contains("/old:"))
            .count(),
        4
    );
    assert!(publish("1.0.0").stderr.contains("published already"));

    scratch.configure(&json!({"image": DEBIAN_12, "features": {format!("{ours}/a:1"): {}}}));
    scratch.grant("build", &[]);
    let installed = |args: &[&str]| {
        scratch
            .cofferdam(&[&["run"], args, &["-c", "xargs </installed"]].concat())
            .finish()
    };
    installed(&["--frozen-lockfile"]).failed(125, "lockfile_mismatch");
    assert!(installed(&[]).ok() == "b a-1.0.0" && !scratch.path(LOCKFILE).exists());
    scratch.cofferdam(&["build", "--write-lockfile"]).ok();
    let written = scratch.read(LOCKFILE);
    fs::remove_file(scratch.path(LOCKFILE)).unwrap();
    {
        let (_turn, tag) = (
            REFERENCE.lock(),
            format!("localhost/cofferdam-test:{}", fastrand::u64(..)),
        );
        reference(
            &scratch,
            &["build", "--workspace-folder", ".", "--image-name", &tag],
        )
        .ok();
        let seen = scratch
            .command("docker")
            .args(["run", "--rm", "--network=none", &tag, "cat", "/installed"])
            .ok();
        scratch.command("docker").args(["rmi", &tag]).ok();
        assert_eq!(seen, "b\na-1.0.0");
    }
    assert_eq!(scratch.read(LOCKFILE), written);

    publish("1.1.0").ok();
    fs::remove_dir_all(scratch.path("home/.cache/cofferdam/published-features")).unwrap();
    assert_eq!(
        installed(&["--frozen-lockfile", "--refresh"]).ok(),
        "b a-1.0.0"
    );
    let pin = scratch.survey(&[])["features"][1]["digest"]
        .as_str()
        .unwrap()
        .to_owned();
    assert_eq!(
        installed(&["--write-lockfile", "--refresh"]).ok(),
        "b a-1.1.0"
    );

    scratch.configure(&json!({"image": DEBIAN_12, "features": {format!("{ours}/a:1@{pin}"): {}}}));
    assert_eq!(
        each(&scratch.survey(&[])["features"], "version"),
        ["1.0.0", "1.0.0"]
    );
    installed(&["--frozen-lockfile"]).failed(125, "lockfile_mismatch");
    let named = scratch
        .cofferdam(&["build", "--no-config", "--dry-run", "--feature", &theirs])
        .ok();
    assert!(named.contains("features/1-b/install.sh"), "{named}");
    drop(registry);
    assert_eq!(run(&scratch, "xargs </installed").ok(), "b a-1.0.0");
    scratch.cofferdam(&["build", "--offline"]).ok();
}
