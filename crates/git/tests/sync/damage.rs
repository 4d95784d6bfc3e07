//! A damaged or missing file, in the private git dir or in the state, costs no commit.

use cofferdam_diagnostic::Diagnose;
use cofferdam_git::{GitError, check_disposable, recover};

use crate::world::{World, parked};

const SUBJECTS: &str = "git log --all --format=%s";

#[test]
fn each_file_of_the_state_can_be_lost() {
    let world = World::linked();
    let files = [
        "run.json",
        "*/ledger.json",
        "*/checkout.json",
        "*/first-refs",
        "*/agreed-index",
        "*/pin",
    ];
    for (count, (file, damage)) in files
        .iter()
        .flat_map(|it| [(it, "rm -r"), (it, "truncate -s 9")])
        .enumerate()
    {
        if (*file, damage) == ("*/pin", "truncate -s 9") {
            continue;
        }
        world.start().unsynced(&format!(
            "save work{count}; git tag v{count}; git switch -q --detach; save loose{count}"
        ));
        world.host(&format!("{damage} ../store/{file}"));
        assert!(check_disposable(&world.store()).is_err(), "{damage} {file}");
        world.recover();
        check_disposable(&world.store()).unwrap();
        let subjects = world.host(&format!(
            "{SUBJECTS}; git reset -q --hard; git switch -q task"
        ));
        assert!(
            subjects.lines().any(|it| it == format!("loose{count}")),
            "{damage} {file}: {subjects}"
        );
    }
    world.assert_sound();
}

#[test]
fn with_no_record_at_all_the_work_is_named_and_the_next_run_brings_it() {
    let world = World::linked();
    world.start().unsynced("save work");
    world.host("rm ../store/run.json ../store/*/*.json");
    for refused in [
        recover(&world.store()).map(drop),
        check_disposable(&world.store()),
    ] {
        let hint = refused.unwrap_err().hint();
        assert!(hint.contains(world.store().to_str().unwrap()), "{hint}");
    }
    let told = world.start().notices.concat();
    assert!(
        told.contains("was not inspected") && told.contains("task is parked"),
        "{told}"
    );
    assert_eq!(
        world.host("git log -1 --format=%s cofferdam/box/heads/task"),
        "work"
    );
}

#[test]
fn a_commit_that_no_synced_ref_leads_to_is_rescued() {
    let world = World::linked();
    let side = "git branch side $new";
    for (count, script) in [
        format!("{side}; : >$P/refs/heads/side"),
        format!("{side}; rm $P/refs/heads/side"),
        "git tag v1 $new; git pack-refs --all; : >$P/packed-refs".into(),
        "git branch $(printf 'dddddddddd/%.0s' $(seq 100))e $new".into(),
        "git update-ref refs/worktree/mine $new".into(),
        "git update-ref refs/cofferdam/other/x $new".into(),
        "git update-ref --no-deref HEAD $new; : >$G/HEAD".into(),
        "git update-ref --create-reflog refs/stash $new; : >$P/logs/refs/stash".into(),
        "top=$(git commit-tree -m top -p $new HEAD:); git branch side $top; rm -f $P/objects/$(echo $top | sed 's,..,&/,')".into(),
    ]
    .iter()
    .enumerate()
    {
        let sandbox = world.start();
        let new = sandbox.unsynced(&format!("new=$(git commit-tree -m {count} -p HEAD HEAD:); {script}; echo $new"));
        let expected = format!("refs/cofferdam/box/rescued/{} Rescued", &new[..12]);
        assert_eq!(parked(&sandbox.finish()), [expected], "{script}");
        check_disposable(&world.store()).unwrap();
    }
    world.assert_sound();
}

#[test]
fn the_host_does_not_follow_to_a_branch_that_is_damaged() {
    let world = World::linked();
    for damage in [": >", "rm "] {
        let sandbox = world.start();
        sandbox.unsynced(&format!("git switch -qc side; {damage}$P/refs/heads/side"));
        sandbox.finish();
        assert_eq!(world.host("git status -sb"), "## task");
    }
}

#[test]
fn what_was_dropped_on_purpose_is_not_rescued() {
    let world = World::linked();
    let mut sandbox = world.start();
    sandbox.inside(
        "save one; git switch -qc side; save two; git switch -q task; echo 2 >one; git stash -q",
    );
    sandbox.unsynced(
        "git commit -q --amend -m again; git branch -qD side; git stash drop -q; git gc -q",
    );
    assert!(!sandbox.finish().needs_attention());
}

#[test]
fn a_parked_stash_outlasts_damage_to_its_log() {
    let world = World::linked();
    world.start().inside("echo precious >README; git stash -q");
    let mut sandbox = world.start();
    sandbox.inside(": >$P/logs/refs/stash");
    sandbox.finish();
    world.start().finish();
    assert!(world.host(SUBJECTS).contains("WIP on task"));
}

#[test]
fn a_submodule_that_was_committed_to_and_put_away_is_kept() {
    let world = World::linked();
    world
        .start()
        .unsynced("command git clone -q --separate-git-dir $P/module ../main away; rm -r away");
    world.recover();
    check_disposable(&world.store()).unwrap();
    world.start().unsynced(
        "command git -c user.name=A -c user.email=a@example.invalid --git-dir $P/module commit -qm work --allow-empty",
    );
    world.recover();
    let kept = check_disposable(&world.store()).unwrap_err();
    assert!(matches!(&kept, GitError::InDoubt { git_dir, .. } if git_dir.ends_with("module")));
}

#[test]
fn without_its_loose_refs_no_branch_goes_back_to_a_packed_one() {
    let world = World::linked();
    let mut sandbox = world.start();
    sandbox.inside("save one; git pack-refs --all; save two");
    sandbox.inside("rm -r $P/refs");
    assert!(sandbox.finish().to_string().contains("refs: it is missing"));
    assert_eq!(world.host("git log -1 --format=%s"), "two");
}
