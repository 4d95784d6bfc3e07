//! Ordinary git on either side, and what the other side then sees.

use cofferdam_git::{Trigger, Watcher};
use cofferdam_testkit::{Finish, eventually};

use crate::world::World;

const BRANCH: &str = "git branch --show-current";

#[test]
fn one_sync_shows_the_host_each_command() {
    let world = World::linked();
    world.host("git switch -q --detach; cd ../main; save shared theirs");
    let mut sandbox = world.start();
    for script in [
        "echo 1 >'a é*'; ln -s README link; git add .",
        "git commit -qm one",
        "git switch -qc fm/1",
        "touch empty; echo 1 >later; git add empty; git add -N later",
        "chmod +x later; git commit -qa --amend -m two",
        "git rm -q link; mkdir link; git mv later link/later",
        "git stash -q",
        "git stash pop -q --index",
        "save shared ours",
        "git merge -q main || :",
        "git merge --abort",
        "git rebase -q main || :",
        "echo both >shared; git add shared; git rebase --continue",
        "git reset -q --soft HEAD~",
        "git commit -qm three; git gc -q --prune=now",
        "git branch -m fm/2",
    ] {
        sandbox.inside(script);
        sandbox.assert_agreed(script);
        assert_eq!(sandbox.unsynced(BRANCH), world.host(BRANCH), "{script}");
        if script.ends_with("|| :") {
            assert_eq!(world.host("git status --porcelain shared"), "AA shared");
        }
    }
    assert_eq!(
        sandbox.finish().to_string(),
        "fm/2: 3 commits, 4 files changed"
    );
    assert_eq!(
        world.host("git log -1 --format='%an %ae'"),
        "Host host@example.invalid"
    );
    world.assert_sound();
}

#[test]
fn one_sync_shows_the_sandbox_what_the_host_does() {
    let world = World::linked();
    let mut sandbox = world.start();
    sandbox.inside("echo 1 >agents; git add agents");
    let refs = "git for-each-ref refs/heads refs/remotes refs/tags";
    for script in [
        "cd ../main; save moved; git tag v1; git branch other",
        "git push -q \"$PWD/../origin.git\" main main:theirs; git fetch -q",
        "git pack-refs --all; git -C ../origin.git branch -qD theirs; git fetch -q --prune; git branch -qD other",
        "echo 1 >users; git add users",
        "git commit -qm users users",
        "git switch -qc second",
        "git switch -q --detach",
        "git switch -q task",
    ] {
        sandbox.host(script);
        sandbox.assert_agreed(script);
        assert_eq!(sandbox.unsynced(refs), world.host(refs), "{script}");
        assert_eq!(sandbox.unsynced(BRANCH), world.host(BRANCH), "{script}");
        assert_eq!(
            world.host("git status --porcelain agents"),
            "A  agents",
            "{script}"
        );
    }
    sandbox.inside("git commit -qm agents; git rebase -q main");
    assert_eq!(
        world.host("git log --format=%s task"),
        "agents\nusers\nmoved\nREADME"
    );
}

#[test]
fn what_both_sides_stage_between_syncs_is_merged() {
    let world = World::linked();
    let mut sandbox = world.start();
    sandbox.unsynced("echo 1 >agents; git add agents; git rm -q README");
    sandbox.host("echo 1 >users; git add users");
    sandbox.assert_agreed("both staged");
    assert_eq!(
        world.host("git status --porcelain"),
        "D  README\nA  agents\nA  users"
    );
}

#[test]
fn settings_stashes_and_a_stopped_rebase_outlast_the_run() {
    let world = World::linked();
    world.host("cd ../main; save shared theirs");
    let mut sandbox = world.start();
    sandbox.inside(
        "git config alias.st status; git tag v1; save shared ours; echo 2 >README; git stash -q",
    );
    sandbox.inside("git rebase -q main || :");
    sandbox.finish();

    world.host("git config user.name Renamed");
    let mut sandbox = world.start();
    assert_eq!(
        sandbox.unsynced("git config alias.st; git config user.name; git tag"),
        "status\nRenamed\nv1"
    );
    sandbox.inside("echo both >shared; git add shared; git rebase --continue; git stash pop -q");
    sandbox.assert_agreed("the rebase");
    assert_eq!(
        world.host("git show task:shared; git status -sb"),
        "both\n## task\n M README"
    );
}

#[test]
fn the_watcher_needs_no_prompting_with_events_or_by_polling() {
    for trigger in [Trigger::Events, Trigger::Polling] {
        let world = World::linked();
        let sandbox = world.start();
        let watcher = Watcher::spawn(sandbox.isolation, trigger, |failure| panic!("{failure:?}"));
        let inside = |script: &str| world.shell_inside(&sandbox.door, script).ok();
        for name in ["a", "b"] {
            inside(&format!("git switch -qc deep/{name}/x; save {name}"));
            let shown = || world.host("git branch --show-current; git log -1 --format=%s");
            eventually("the host has it", || {
                shown() == format!("deep/{name}/x\n{name}")
            });
            world.host(&format!("cd ../main; save {name}"));
            eventually("the sandbox has it", || {
                inside("git log -1 --format=%s main") == name
            });
        }
        inside("git branch just-made");
        let made = ["refs/heads/just-made".to_owned()];
        assert!(watcher.pushable(&made).unwrap().contains(&made[0]));
        assert_eq!(
            watcher.finish().unwrap().to_string(),
            "deep/b/x: 2 commits, 2 files changed"
        );
    }
}
