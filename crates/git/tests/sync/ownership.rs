//! Which branches move on the host, and where other work is parked.

use crate::world::{World, parked};

#[test]
fn all_but_own_branches_is_parked_and_the_user_is_told_where() {
    let world = World::linked();
    world.host("git branch idle; git branch doomed; git tag v1");
    let others = "git for-each-ref refs/heads/main refs/heads/idle refs/heads/doomed refs/tags refs/remotes refs/stash";
    let before = world.host(others);
    let mut sandbox = world.start();
    sandbox.inside(
        "save own; git branch new; git branch origin/main; git tag -f v1; git branch -D doomed",
    );
    sandbox
        .inside("git update-ref refs/remotes/origin/main HEAD; git switch -q idle; save foreign");
    sandbox.assert_agreed("a commit on another's branch");
    let summary = sandbox.finish();

    assert_eq!(world.host(others), before);
    assert_eq!(
        world.host("git log --format=%s --no-walk=unsorted new refs/cofferdam/box/heads/idle"),
        "own\nforeign"
    );
    assert_eq!(
        world.host("git branch --show-current; git rev-parse task"),
        world.host("git rev-parse new")
    );
    let expected = [
        "heads/idle NotOwned",
        "heads/origin/main AmbiguousName",
        "tags/v1 NotABranch",
    ];
    assert_eq!(
        parked(&summary),
        expected.map(|it| format!("refs/cofferdam/box/{it}"))
    );
    assert!(
        summary
            .to_string()
            .contains("idle is parked at refs/cofferdam/box/heads/idle: that branch is not")
    );
    assert!(summary.needs_attention());
}

#[test]
fn when_both_sides_commit_both_are_kept_until_one_merges() {
    let world = World::linked();
    let mut sandbox = world.start();
    sandbox.unsynced("save agents");
    sandbox.host("save users");
    assert_eq!(
        parked(&sandbox.isolation.sync().unwrap()),
        ["refs/cofferdam/box/heads/task Diverged"]
    );
    assert_eq!(
        world.host("git log -1 --format=%s; git log -1 --format=%s cofferdam/box/heads/task"),
        "users\nagents"
    );

    sandbox.inside(&format!(
        "git reset -q --soft {}; git commit -qm joined",
        world.host("git rev-parse HEAD")
    ));
    sandbox.assert_agreed("the join");
    assert_eq!(
        world.host("git log --format=%s task; git ls-tree --name-only task"),
        "joined\nusers\nREADME\nREADME\nagents\nusers"
    );
}

#[test]
fn a_branch_that_the_host_checks_out_elsewhere_stays_put() {
    let world = World::linked();
    let mut sandbox = world.start();
    sandbox.inside("git branch lent");
    sandbox.host("git worktree add -q ../review lent");
    sandbox.inside("save more; git branch -f lent");
    assert_eq!(
        parked(&sandbox.finish()),
        ["refs/cofferdam/box/heads/lent CheckedOut"]
    );
    assert_eq!(world.host("git log --format=%s lent"), "README");
}

#[test]
fn a_branch_stays_its_own_at_the_next_run() {
    let world = World::linked();
    let mut sandbox = world.start();
    sandbox.inside("git switch -qc fm/1; save one; git switch -q --detach");
    sandbox.finish();
    let mut sandbox = world.start();
    sandbox.inside("git switch -q fm/1; save two; git switch -q task; save three");
    assert_eq!(parked(&sandbox.finish()), [""; 0]);
    assert_eq!(
        world.host("git log -1 --format=%s fm/1; git log -1 --format=%s task"),
        "two\nthree"
    );
}

#[test]
fn a_local_copy_of_a_remotes_branch_may_not_be_pushed() {
    let world = World::linked();
    world.host("git push -q origin main:release");
    let mut sandbox = world.start();
    sandbox.inside("git switch -q release; save fix; git branch new; git push -q origin new");
    sandbox.isolation.sync().unwrap();
    assert_eq!(world.host("git log -1 --format=%s release"), "fix");
    let creating = ["refs/heads/new", "refs/heads/main"].map(String::from);
    assert_eq!(
        sandbox.isolation.pushable(&creating).unwrap(),
        ["refs/heads/new", "refs/heads/task"]
    );
    sandbox.finish();

    // A run that starts on it is a run for it.
    let later = world.start().isolation.pushable(&[]).unwrap();
    assert_eq!(
        later,
        ["refs/heads/new", "refs/heads/release", "refs/heads/task"]
    );
}
