//! The sync gets over a gc on the host, and a git that is killed.

use std::time::{Duration, Instant};

use cofferdam_git::check_disposable;
use cofferdam_testkit::Finish;

use crate::world::{Sandbox, World, copy_of_this_test, root_of_copy};

/// As a gc does that has read the refs before they moved. Takes the objects' names.
const PRUNE: &str =
    r"prune() { git rev-parse $* | sed 's,..,../main/.git/objects/&/,' | xargs rm; }";

fn sync_until(world: &World, sandbox: &mut Sandbox<'_>, condition: &str) {
    let began = Instant::now();
    while world
        .host(&format!(
            "if {condition} >/dev/null 2>&1; then echo yes; fi"
        ))
        .is_empty()
    {
        assert!(began.elapsed() < Duration::from_secs(60), "{condition}");
        sandbox.isolation.step().unwrap();
    }
}

#[test]
fn what_a_gc_has_taken_comes_back_and_holds_up_no_later_commit() {
    let world = World::linked();
    let mut sandbox = world.start();
    for (count, next) in ["save next#", "git commit -q --amend -m next#"]
        .iter()
        .enumerate()
    {
        sandbox.inside(&format!("save file{count}"));
        world.host(&format!("{PRUNE}; prune HEAD HEAD: HEAD:file{count}"));
        sandbox.inside(&next.replace('#', &count.to_string()));
        sandbox.isolation.step().unwrap();
        assert_eq!(
            world.host("git status -sb; git log -1 --format=%s"),
            format!("## task\nnext{count}")
        );
    }
    sandbox.inside("save idle; echo staged >staged; git add staged");
    world.host(&format!(
        "{PRUNE}; prune HEAD:idle :staged; ! git fsck 2>&1"
    ));
    sync_until(&world, &mut sandbox, "git fsck");
    assert!(!sandbox.finish().needs_attention());

    world.host(&format!("{PRUNE}; prune HEAD"));
    world.recover();
    world.assert_sound();
    check_disposable(&world.store()).unwrap();
}

#[test]
fn a_commit_that_was_missing_for_a_moment_is_lent_to_the_next_run() {
    let world = World::linked();
    let mut sandbox = world.start();
    sandbox.inside("save one");
    sandbox.host(&format!("git branch moves main; {PRUNE}; prune HEAD:one"));
    sandbox.finish();
    assert_eq!(world.start().unsynced("git show HEAD:one"), "one");
}

#[test]
fn a_gc_that_outlasts_the_run_takes_nothing() {
    let world = World::linked();
    let mut sandbox = world.start();
    sandbox.inside("for n in $(seq 120); do echo $n >$n; done; git add .; git commit -qm packed");
    sandbox.inside("save loose");
    let doomed = world.host("touch ../main/.git/gc.pid; git rev-parse HEAD | sed 's,..,../main/.git/objects/&/,'; ls ../main/.git/objects/pack/*");
    assert!(!sandbox.finish().needs_attention());
    world.host(&format!("rm {}", doomed.replace('\n', " ")));
    world.assert_sound();
}

#[test]
fn a_git_that_is_killed_with_its_locks_leaves_none() {
    if let Some(root) = root_of_copy() {
        return drop(cofferdam_git::recover(&root.join("store")).unwrap());
    }
    let world = World::linked();
    world.start().unsynced("save one");
    let shim = world.shim(
        r#"*update-ref*) if mkdir $ROOT/once 2>/dev/null; then
            mkfifo $ROOT/in $ROOT/out; git "$@" <$ROOT/in >$ROOT/out & exec 3>$ROOT/in 4<$ROOT/out
            sed -z 's/^commit$/prepare/' >&3; read -r _ <&4; read -r _ <&4
            kill -9 $!; find $ROOT/main/.git -name '*.lock' >$ROOT/left; kill -9 $$
        fi"#,
    );
    copy_of_this_test(&world, shim).ok();
    assert_eq!(world.scratch.read("left").lines().count(), 2);
    let state = "find ../main/.git -name '*.lock'; git for-each-ref refs/cofferdam; git status -sb; git log -1 --format=%s";
    assert_eq!(world.host(state), "## task\none");
}
