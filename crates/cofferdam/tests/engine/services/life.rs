//! Services from their start to their removal.

use cofferdam_testkit::project::each;
use cofferdam_testkit::{Finish, eventually};

use super::{assert_has, containers, exec, run, stack, status};

const CACHE: &str = "services:
  cache: {image: <REDIS>, volumes: ['data:/data'], dns: [unsupported], command: redis-server --protected-mode no --appendonly yes}
volumes: {data: }";
const COUNT: &str = "redis-cli -h cache incr runs";

#[test]
fn data_belongs_to_one_sandbox_and_lasts_until_it_is_removed() {
    let scratch = stack(CACHE);
    assert_eq!(run(&scratch, &["--name=box"], COUNT).ok(), "1");
    let warm = run(&scratch, &["--name=box"], COUNT).finish();
    assert_eq!((warm.ok(), &*warm.stderr), ("2".into(), ""));
    let kept = scratch.volumes();
    assert_eq!(run(&scratch, &["--rm"], COUNT).ok(), "1");
    assert_eq!((scratch.volumes(), kept.len()), (kept, 1));

    run(&scratch, &["--name=box", "--detach"], "sleep 600").ok();
    scratch.cofferdam(&["stop", "box"]).ok();
    assert_eq!(status(&scratch)["services"][0]["state"], "exited");
    scratch.cofferdam(&["resume", "box"]).ok();
    assert_eq!(exec(&scratch, &["--name=box"], COUNT).ok(), "3");
    let inside = exec(
        &scratch,
        &["--name=box", "--service=cache"],
        "pwd; hostname; exit 7",
    )
    .finish();
    assert_eq!(
        (inside.status, &*inside.stdout),
        (Some(7), "/data\ncache\n")
    );
    let unknown = exec(&scratch, &["--name=box", "--service=db"], ":").finish();
    assert_has(
        unknown.failed(125, "unknown_service"),
        &["choose from cache"],
    );
    let table = scratch.cofferdam(&["ps"]).ok();
    assert_eq!(
        Vec::from_iter(table.lines().last().unwrap().split_whitespace()),
        ["cache", "healthy"]
    );
    let log = scratch.cofferdam(&["logs", "box", "--service=cache"]).ok();
    assert_has(&log, &["Ready to accept connections"]);

    assert_eq!(containers(&scratch, "box").len(), 2);
    scratch.cofferdam(&["rm", "--force", "box"]).ok();
    assert_eq!(
        [containers(&scratch, "box"), scratch.volumes()].concat(),
        [""; 0]
    );
}

#[test]
fn prune_removes_what_a_lost_sandbox_has_left() {
    let scratch = stack(CACHE);
    run(&scratch, &["--name=box"], COUNT).ok();
    let scratch = scratch.with_own_images();
    let volume = scratch.volumes().remove(0);
    let unused = || scratch.cofferdam(&["prune", "--dry-run"]).ok();
    assert!(!unused().contains(&volume));
    std::fs::remove_dir_all(scratch.path("home/.local/state/cofferdam/sandboxes/box")).unwrap();
    assert_has(
        &scratch.cofferdam(&["prune"]).ok(),
        &[&volume, "cofferdam-box-cache-"],
    );
    assert_eq!(
        [containers(&scratch, "box"), scratch.volumes()].concat(),
        [""; 0]
    );
}

#[test]
fn one_that_fails_is_named_with_its_last_output() {
    let scratch = stack("services: {db: {image: <POSTGRES>, healthcheck: {test: pg_isready}}}");
    // It is not for Compose, so nothing is withheld that could excuse the failure.
    scratch.write("work/.env", "TOKEN=made-up\n");
    let failed = run(&scratch, &["--name=box"], "touch ran").finish();
    let cause = "POSTGRES_PASSWORD: is not set";
    assert_has(
        failed.failed(125, "service_failed"),
        &["the service db failed: it ended with status", cause],
    );
    assert!(!scratch.path("work/ran").exists());
    assert_has(
        &scratch.cofferdam(&["logs", "box", "--service=db"]).ok(),
        &[cause],
    );

    let scratch = stack(
        "services: {sick: {image: <REDIS>, healthcheck: {test: 'echo no luck; exit 3', interval: 200ms, retries: 2}}}",
    );
    let failed = run(&scratch, &["--rm"], "true").finish();
    assert_has(
        failed.failed(125, "service_failed"),
        &["sick", "health check: status 3. no luck"],
    );
    assert_eq!(scratch.volumes(), [""; 0]);
}

#[test]
fn one_that_ends_later_is_started_again_or_wants_attention() {
    let scratch = stack(
        "services:
  again: {image: <REDIS>, restart: unless-stopped}
  once: {image: <REDIS>}",
    );
    run(&scratch, &["--detach"], "sleep 600").ok();
    for service in ["--service=again", "--service=once"] {
        exec(&scratch, &[service], "pkill -KILL redis-server").ok();
    }
    eventually("one is back, and the other has failed", || {
        let status = status(&scratch);
        each(&status["services"], "state") == ["healthy", "failed"]
            && each(&status["attention"], "service") == ["once"]
    });
    assert_eq!(exec(&scratch, &[], "redis-cli -h again ping").ok(), "PONG");
    scratch.cofferdam(&["rm", "--force"]).ok();
}
