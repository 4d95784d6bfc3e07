//! Remote-tracking refs and upstreams reach the host only on the remote's word.

use cofferdam_git::{Trigger, Watcher};
use cofferdam_testkit::{Finish, eventually};

use crate::world::World;

const TRACKING: &str = "git for-each-ref --format='%(refname) %(subject)' refs/remotes; git config branch.task.remote || :";

#[test]
fn a_real_push_is_recorded_while_the_sandbox_runs() {
    let world = World::linked();
    let sandbox = world.start();
    let watcher = Watcher::spawn(sandbox.isolation, Trigger::Events, |failure| {
        panic!("{failure:?}")
    });
    for (name, push) in [("one", "-u origin task"), ("two", "")] {
        world
            .shell_inside(&sandbox.door, &format!("save {name}; git push -q {push}"))
            .ok();
        let expected =
            format!("refs/remotes/origin/main README\nrefs/remotes/origin/task {name}\norigin");
        eventually("the host has recorded the push", || {
            world.host(TRACKING) == expected
        });
    }
    assert!(!watcher.finish().unwrap().needs_attention());
    assert_eq!(world.host("git status -sb"), "## task...origin/task");
}

#[test]
fn a_push_under_another_name_is_recorded() {
    let world = World::linked();
    let mut sandbox = world.start();
    sandbox.inside("save one; git push -qu origin task:review/1");
    sandbox.finish();
    assert_eq!(world.host("git status -sb"), "## task...origin/review/1");
}

#[test]
fn a_push_that_the_hosts_remote_never_got_is_not() {
    for forgery in [
        "git update-ref refs/remotes/origin/task HEAD; git branch -qu origin/task",
        "command git init -q --bare ../decoy.git; git remote set-url origin ../decoy.git; git push -qu origin task",
    ] {
        let world = World::linked();
        let mut sandbox = world.start();
        sandbox.inside(&format!("save one; {forgery}"));
        let told = sandbox.finish().to_string();
        assert!(
            told.contains("the push to origin/task is not confirmed: the remote does not have it"),
            "{told}"
        );
        assert_eq!(world.host(TRACKING), "refs/remotes/origin/main README");
    }
}

#[test]
fn a_remote_that_was_down_is_asked_again() {
    let world = World::linked();
    let mut sandbox = world.start();
    sandbox.inside("save one; git push -qu origin task; mv ../origin.git ../away");
    assert!(
        sandbox
            .isolation
            .sync()
            .unwrap()
            .to_string()
            .contains("not confirmed: git ls-remote failed")
    );
    assert_eq!(world.host(TRACKING), "refs/remotes/origin/main README");
    world.host("mv ../away ../origin.git");
    sandbox.finish();
    assert_eq!(world.host("git status -sb"), "## task...origin/task");
}

#[test]
fn a_local_sync_does_not_wait_for_a_remote() {
    let world = World::linked();
    // The remote answers only once `gate` is there. After 10 s it gives up, and says so.
    world.scratch.write_program(
        "slow",
        "#!/bin/sh\ncd \"${0%/*}\"; touch asked
        timeout 10 sh -c 'until [ -e gate ]; do sleep 0.02; done' || touch gave-up
        exec git upload-pack \"$@\"\n",
    );
    world.host("git config remote.origin.uploadpack $PWD/../slow");
    let sandbox = world.start();
    sandbox.unsynced("save one; git push -qu origin task");
    let watcher = Watcher::spawn(sandbox.isolation, Trigger::Events, |failure| {
        panic!("{failure:?}")
    });
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| watcher.sync().unwrap());
        eventually("the remote is asked", || {
            world.scratch.path("asked").exists()
        });
        world.shell_inside(&sandbox.door, "save two").ok();
        watcher.sync_local().unwrap();
        assert_eq!(
            world.host("git log -1 --format=%s; test ! -e ../gave-up; touch ../gate"),
            "two"
        );
        assert!(!waiting.join().unwrap().needs_attention());
    });
    assert_eq!(
        world.host("git status -sb"),
        "## task...origin/task [ahead 1]"
    );
}
