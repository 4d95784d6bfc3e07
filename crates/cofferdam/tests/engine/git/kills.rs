//! No commit is lost when a part of the sandbox dies.

use cofferdam_testkit::{Finish, Scratch, eventually, signal};
use rustix::process::Signal;

use super::{LINKED, assert_sound, hold, host, inside, laid_out};

/// Commits for ever, and notes each commit in `made` once git has returned.
const LOOP: &str = "rm -f made; (while :; do save f$(date +%s%N); git rev-parse HEAD >>made; done) >/dev/null 2>&1 &";

fn supervisor(scratch: &Scratch) -> u32 {
    let listed = scratch.cofferdam(&["ps", "--json"]).finish().json();
    listed["sandboxes"][0]["pid"]
        .as_u64()
        .unwrap()
        .try_into()
        .unwrap()
}

fn made(scratch: &Scratch) -> usize {
    std::fs::read_to_string(scratch.path("work/made"))
        .unwrap_or_default()
        .lines()
        .count()
}

#[track_caller]
fn assert_nothing_lost(scratch: &Scratch) {
    assert_eq!(
        host(
            scratch,
            "git rev-list $(cat made) ^task | wc -l; find ../main -name '*.lock'"
        ),
        "0"
    );
    assert_sound(scratch);
}

#[test]
fn a_killed_container_or_client_loses_no_commit() {
    let scratch = laid_out(LINKED);
    for container in [true, false] {
        let mut client = hold(&scratch, &["--name", "box"], LOOP);
        eventually("it commits", || made(&scratch) > 5);
        if container {
            let record = scratch.read("home/.local/state/cofferdam/sandboxes/box/sandbox.json");
            let record: serde_json::Value = serde_json::from_str(&record).unwrap();
            scratch.kill_container(record["container"].as_str().unwrap());
            assert_eq!(client.status(), Some(137));
        } else {
            signal(client.0.id(), Signal::KILL);
            scratch.cofferdam(&["stop", "box"]).ok();
        }
        assert_nothing_lost(&scratch);
    }
}

#[test]
fn sync_the_next_run_and_rm_each_recover_after_a_killed_supervisor() {
    let scratch = laid_out(LINKED);
    let recoveries = [
        scratch.cofferdam(&["sync"]),
        inside(&scratch, &[], ":"),
        scratch.cofferdam(&["rm"]),
    ];
    for mut recovery in recoveries {
        let mut client = hold(&scratch, &[], LOOP);
        eventually("it commits", || made(&scratch) > 2);
        // While it is stopped, commits pile up that only a recovery can bring.
        let (supervisor, synced) = (supervisor(&scratch), made(&scratch));
        signal(supervisor, Signal::STOP);
        eventually("it commits more", || made(&scratch) > synced + 20);
        signal(supervisor, Signal::KILL);
        client.status();
        host(&scratch, "! git cat-file -e $(tail -1 made)");
        recovery.ok();
        assert_nothing_lost(&scratch);
    }
}

#[test]
fn rm_keeps_a_sandbox_whose_work_the_host_refused() {
    let scratch = laid_out(LINKED);
    let script = "git branch bad $(git commit-tree -m bad $(printf '040000 tree %s\\t.git\\n' $(git rev-parse HEAD:) | git mktree))";
    assert!(
        inside(&scratch, &["--name", "box"], script)
            .finish()
            .stderr
            .contains("bad is not on the host")
    );
    let refused = scratch.cofferdam(&["rm", "box"]).finish();
    assert!(
        refused.status == Some(1) && refused.stderr.contains("work that is not on the host"),
        "{refused:?}"
    );
    inside(
        &scratch,
        &["--name", "box"],
        "git update-ref -d refs/unsynced/heads/bad",
    )
    .ok();
    scratch.cofferdam(&["rm", "box"]).ok();
    assert_eq!(host(&scratch, "git status -sb"), "## task");
}

#[test]
fn a_lost_record_strands_no_commit_and_leaves_no_container() {
    let scratch = laid_out(LINKED);
    let folder = "../home/.local/state/cofferdam/sandboxes/box";
    for damage in ["truncate -s0 sandbox.json", "rm sandbox.json git/run.json"] {
        let mut client = hold(&scratch, &["--name", "box"], LOOP);
        eventually("it commits", || made(&scratch) > 2);
        let container = host(&scratch, &format!("cat {folder}/sandbox.json"));
        let container: serde_json::Value = serde_json::from_str(&container).unwrap();
        let inspect = || scratch.container(container["container"].as_str().unwrap());
        let (supervisor, synced) = (supervisor(&scratch), made(&scratch));
        signal(supervisor, Signal::STOP);
        eventually("it commits more", || made(&scratch) > synced + 5);
        signal(supervisor, Signal::KILL);
        client.status();
        host(&scratch, &format!("cd {folder}; {damage}"));
        scratch.cofferdam(&["sync", "box"]).ok();
        assert_nothing_lost(&scratch);
        host(&scratch, &format!("test -d {folder}/home"));
        assert!(inspect().is_some());
        scratch.cofferdam(&["rm", "box"]).ok();
        assert!(inspect().is_none());
    }
}
