//! What the user had before a run comes back, whatever ran inside.

use cofferdam_git::{Checkpoints, GitError, Moment, Restored};

use crate::world::World;

/// All that a user would miss.
const STATE: &str = "git symbolic-ref HEAD; git rev-parse HEAD; git status -s --ignored; git diff; git diff --cached
    git -C vendor/lib log --format=%s; cat dev.db draft .env; readlink link; stat -c %a tool";

fn undo(world: &World, id: Option<u64>) -> Result<Restored, GitError> {
    let [shared, work] = ["shared", "work"].map(|name| world.scratch.path(name));
    cofferdam_git::undo(&shared, &work, Some(&world.repository()), id)
}

fn moments(world: &World) -> Vec<Moment> {
    let [shared, work] = ["shared", "work"].map(|name| world.scratch.path(name));
    let all = Checkpoints::of(&shared, &work, None).list().unwrap();
    all.iter().map(|it| it.moment).collect()
}

#[test]
fn undo_brings_back_edits_ignored_files_and_a_nested_clone_and_can_be_undone() {
    let world = World::linked();
    world.host(
        r"save .gitignore 'dev.db\nvendor\n.env'; save both; echo staged >both; git add both; echo edited >both
        echo rows >dev.db; echo draft >draft; echo KEY=canary >.env; ln -s README link; install /dev/null tool
        create vendor/lib",
    );
    let before = world.host(STATE);
    let mut sandbox = world.start();
    sandbox.inside("git reset -q --hard HEAD~2; rm -rf vendor dev.db draft link tool; git switch -qc other; mkdir new; save new/file");
    sandbox.finish();
    let after = world.host("git branch --show-current; git log --format=%s; git status -s; ls -R");

    undo(&world, None).unwrap();
    assert_eq!(world.host(STATE), before);
    assert_eq!(
        world.host("ls -d new 2>&- || grep -rl canary ../shared || :"),
        ""
    );
    undo(&world, None).unwrap();
    assert_eq!(
        world.host("git branch --show-current; git log --format=%s; git status -s; ls -R"),
        after
    );
    assert!(matches!(
        undo(&world, Some(99)),
        Err(GitError::NoCheckpoint { .. })
    ));
}

#[test]
fn undo_passes_over_a_checkpoint_that_differs_only_in_stat_data() {
    let world = World::linked();
    let mut sandbox = world.start();
    sandbox.inside("save made");
    sandbox.finish();
    let rewrite = "cp README ../copy; mv ../copy README; touch -d 2001-01-01 README";
    world.host(rewrite);
    undo(&world, None).unwrap();
    assert_eq!(world.host("ls"), "README");
}

#[test]
fn a_run_that_changes_nothing_adds_none_and_the_number_is_bounded() {
    let world = World::linked();
    for _ in 0..2 {
        world.start().finish();
    }
    assert_eq!(moments(&world), [Moment::Start]);
    let sandbox = world.start();
    let watcher =
        cofferdam_git::Watcher::spawn(sandbox.isolation, cofferdam_git::Trigger::Events, drop);
    for turn in 0..50 {
        world.scratch.write("work/README", format!("turn {turn}"));
        watcher.checkpoint(Moment::Turn).unwrap();
    }
    watcher.finish().unwrap();
    let kept = moments(&world);
    assert!(kept.len() < 48 && kept[0] == Moment::Start, "{kept:?}");
    undo(&world, Some(1)).unwrap();
    assert_eq!(world.host("cat README"), "README");
}

#[test]
fn what_is_too_large_is_named_once_and_never_deleted() {
    let world = World::linked();
    world.host("truncate -s 200M data.bin");
    let mut sandbox = world.start();
    assert!(
        sandbox.notices[0].ends_with("cannot bring it back: data.bin"),
        "{:?}",
        sandbox.notices
    );
    sandbox.inside("touch new");
    sandbox.finish();
    undo(&world, None).unwrap();
    assert_eq!(world.host("ls"), "README\ndata.bin");
    assert_eq!(world.start().notices, [""; 0]);
}

#[test]
fn commits_from_before_the_run_stay_under_a_ref() {
    let world = World::linked();
    let tip = world.host("save mine; git rev-parse HEAD");
    let mut sandbox = world.start();
    sandbox.inside("git reset -q --hard HEAD~; save theirs");
    assert!(
        sandbox
            .finish()
            .to_string()
            .contains("refs/cofferdam/box/before/")
    );
    assert_ne!(
        world.host(&format!("git for-each-ref --contains {tip}")),
        ""
    );
}

#[test]
fn a_file_that_git_converts_comes_back_as_it_was() {
    let world = World::linked();
    world.host(
        r"git lfs install --local --skip-repo >/dev/null; save .gitattributes '*.bat eol=crlf\n*.bin filter=lfs\n'
        printf 'one\r\n' >x.bat; seq 1000 >a.bin; seq 9 >b.bin; sleep 1; git add .; git commit -qm files",
    );
    let before = world.host("cksum x.bat a.bin b.bin");
    let sandbox = world.start();
    sandbox.unsynced("rm x.bat a.bin b.bin");
    sandbox.finish();
    undo(&world, None).unwrap();
    assert_eq!(world.host("cksum x.bat a.bin b.bin"), before);
}

#[test]
fn undo_keeps_a_ref_to_another_branch_that_it_moves_and_no_new_credential() {
    let world = World::linked();
    world.start().finish();
    world.host("save later; git switch -qc other; echo KEY=canary >.env");
    undo(&world, None).unwrap();
    assert_eq!(world.host("git for-each-ref --format='%(subject)' refs/cofferdam/undone; grep -rl canary ../shared || :"), "later");
}
