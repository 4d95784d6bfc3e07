//! What a sandbox leaves in its git dir costs the host once, and not at every sync.

use std::time::Duration;

use crate::world::{Sandbox, World};

/// The MiB that this thread reads and writes in one live sync.
#[cfg(target_os = "linux")]
fn cost_of_a_sync(sandbox: &mut Sandbox<'_>) -> u64 {
    let moved = || -> u64 {
        let counts = std::fs::read_to_string("/proc/thread-self/io").unwrap();
        counts
            .lines()
            .filter_map(|line| line.split_once("char: ")?.1.parse::<u64>().ok())
            .sum()
    };
    let before = moved();
    sandbox.isolation.step().unwrap();
    (moved() - before) >> 20
}

#[test]
#[cfg(target_os = "linux")]
fn a_bad_lfs_file_is_hashed_once_and_arrives_when_it_is_repaired() {
    let world = World::linked();
    let mut sandbox = world.start();
    let oid = world.host("echo good | sha256sum | cut -c-64");
    let path = format!("lfs/objects/{}/{}/{oid}", &oid[..2], &oid[2..4]);
    sandbox.unsynced(&format!(
        "mkdir -p $(dirname $P/{path}); truncate -s 2M $P/{path}; save one"
    ));
    assert!(cost_of_a_sync(&mut sandbox) >= 2);
    sandbox.unsynced(&format!("touch $P/{path}; save two"));
    assert_eq!(cost_of_a_sync(&mut sandbox), 0);
    let told = sandbox.isolation.sync().unwrap().to_string();
    assert!(
        told.contains(&format!("the LFS file {oid} does not match its name")),
        "{told}"
    );

    sandbox.unsynced(&format!("echo good >$P/{path}"));
    assert!(!sandbox.finish().needs_attention());
    assert_eq!(world.host(&format!("cat ../main/.git/{path}")), "good");
}

#[test]
#[cfg(target_os = "linux")]
fn a_large_table_that_stays_the_same_is_read_once() {
    let world = World::linked();
    let mut sandbox = world.start();
    sandbox.unsynced("echo junk >$G/index; truncate -s 2M $G/index $P/packed-refs");
    // Only a file of some age is remembered.
    std::thread::sleep(Duration::from_millis(250));
    assert!(cost_of_a_sync(&mut sandbox) >= 4);
    assert_eq!(cost_of_a_sync(&mut sandbox), 0);
}

#[test]
fn a_table_that_is_far_larger_than_the_hosts_is_not_read() {
    let world = World::linked();
    let mut sandbox = world.start();
    sandbox.inside("save one; truncate -s 70M $G/index");
    let told = sandbox.finish().to_string();
    assert!(told.contains("index: it is larger than 64 MiB"), "{told}");
    assert_eq!(world.host("git log -1 --format=%s"), "one");
}

#[test]
#[cfg(target_os = "linux")]
fn files_that_cost_the_sandbox_no_space_are_not_copied() {
    let world = World::linked();
    let mut sandbox = world.start();
    sandbox.unsynced(
        "mkdir -p $P/objects/ab; name() { printf $P/objects/ab/%038d $1; }
        truncate -s 200M $(name 0) $P/objects/pack/hollow.pack; head -c 1M /dev/urandom >$(name 1)
        for n in $(seq 2 30); do ln $(name 1) $(name $n); done; save one",
    );
    assert!(cost_of_a_sync(&mut sandbox) < 4);
    assert_eq!(
        world.host("du -sm ../store/*/quarantine | grep -c '^[12]\\s'; git log -1 --format=%s"),
        "1\none"
    );
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "it takes a gigabyte, and many seconds"]
fn a_few_trees_that_stand_for_billions_of_paths_hold_back_no_other_branch() {
    let world = World::linked();
    let mut sandbox = world.start();
    sandbox.inside(
        r#"line="100644 blob $(git rev-parse HEAD:README)"
        for level in $(seq 10); do
            tree=$(for n in $(seq 10); do printf '%s\t%s\n' "$line" $n; done | git mktree); line="040000 tree $tree"
        done
        git branch bomb $(git commit-tree -m bomb $tree); save one"#,
    );
    assert_eq!(
        crate::world::parked(&sandbox.finish()),
        ["refs/cofferdam/box/heads/bomb Locked"]
    );
    assert_eq!(world.host("git log -1 --format=%s"), "one");
}

#[test]
fn a_deep_tree_in_the_private_git_dir_keeps_no_run_from_starting() {
    let world = World::linked();
    world.start().unsynced(
        "save one; cd $P/refs; deep=$(printf 'd/%.0s' $(seq 1000))
        for n in 1 2 3; do mkdir -p new/$deep; [ ! -e d ] || mv d new/$deep; mv new d; done",
    );
    world.start().assert_agreed("a new start");
    assert_eq!(world.host("git log -1 --format=%s"), "one");
}
