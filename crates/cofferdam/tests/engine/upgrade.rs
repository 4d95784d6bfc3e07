//! A sandbox that commit d351abd kept runs again.

use cofferdam_testkit::Finish;
use cofferdam_testkit::engine::{self, DEBIAN_12, docker};
use cofferdam_testkit::web::{MockWeb, reply};
use serde_json::Value;

use crate::run::run;
use crate::scratch;

#[test]
fn a_kept_sandbox_runs_with_all_its_state_and_says_that_its_container_is_made_anew() {
    let image = docker(&["image", "inspect", "--format", "{{.Id}}", DEBIAN_12]).ok();
    let scratch = scratch().with_state("d351abd", &engine::name(), &image);
    let listed = scratch.cofferdam(&["ps", "--json"]).finish().json();
    let name = listed["sandboxes"][3]["name"].as_str().unwrap();
    let folder = scratch
        .path("home/.local/state/cofferdam/sandboxes")
        .join(name);
    let record: Value = serde_json::from_str(&scratch.read(folder.join("sandbox.json"))).unwrap();
    let label = format!("dev.cofferdam.state={}", folder.display());
    // It has the old container's name and labels. The old guest is not needed: no newer release
    // starts it.
    let old = docker(&[
        "create",
        "--name",
        record["container"].as_str().unwrap(),
        "--label",
        &label,
    ])
    .args([
        "--label",
        &format!("dev.cofferdam.sandbox={name}"),
        "--network=none",
        DEBIAN_12,
        "true",
    ])
    .ok();

    let web = MockWeb::start(|_| reply(200, "reached\n"));
    let profile = "home/.config/cofferdam/agents/mine.toml";
    scratch.write(profile, scratch.read(profile) + "hosts = ['login.test']\n");
    let script = r#"cat ~/note; git log -1 --format=%s; curl -s http://kept.test
        curl -so /dev/null -H "Authorization: Bearer $(cat ~/.token)" https://login.test"#;
    let mut again = run(&scratch, &["--agent", "mine", "--net", "allowlist"], script);
    let outcome = web.intercept(&mut again).finish();
    assert_eq!(outcome.ok(), "kept\nunsynced\nreached");
    assert_eq!(
        web.take().last().unwrap().header("authorization"),
        "Bearer made-up-token"
    );
    assert_eq!(
        scratch.git("main", &["log", "-1", "--format=%s", "task"]),
        "unsynced"
    );
    let left = docker(&[
        "ps",
        "--all",
        "--quiet",
        "--no-trunc",
        "--filter",
        &format!("label={label}"),
    ])
    .ok();
    assert!(left.lines().count() == 1 && left != old, "{left}");
    assert!(outcome.stderr.contains("made anew"), "{outcome:#?}");

    let warm = again.finish();
    assert_eq!((warm.ok(), warm.stderr.as_str()), (outcome.ok(), ""));
}
