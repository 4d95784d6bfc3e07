//! Worktrees that are made for a branch.

use std::thread;

use cofferdam_git::GitError;

use crate::world::World;

#[test]
fn a_worktree_is_made_once_with_the_listed_ignored_files() {
    let world = World::linked();
    world.host(
        "printf '.env*\\nbuild/\\nlocal/\\n' >.gitignore; git add .; git commit -qm ignore; mkdir build local
        touch build/out local/key untracked; echo 1 >.env; chmod 600 .env; ln -s ../main/README .env.link",
    );
    let (repository, folder) = (world.repository(), world.scratch.path("made"));
    let copy = [".env*", "local/", "untracked"].map(String::from);
    let planned = repository.worktree_for("fm/1", &folder).unwrap();
    assert!(!folder.exists());

    let make = || {
        repository
            .ensure_worktree("fm/1", None, &folder, &copy)
            .unwrap()
    };
    let made = thread::scope(|scope| {
        [(); 3]
            .map(|()| scope.spawn(make))
            .map(|it| it.join().unwrap())
    });
    assert!(
        made.iter()
            .all(|(made, _)| made.worktree() == planned.worktree())
    );
    let notices = made.map(|(_, notices)| notices).concat();
    assert!(
        matches!(&notices[..], [_, skipped] if skipped.starts_with(".env.link was not copied")),
        "{notices:?}"
    );
    let shown =
        "cd ../made/*/fm+1; git status -sb --ignored; git log -1 --format=%s; find .env -perm 600";
    assert_eq!(
        world.host(shown),
        "## fm/1\n!! .env\n!! local/\nignore\n.env"
    );

    assert_eq!(world.host("stat -c %a ../made/*"), "700");

    world.host("rm -r ../made/*/fm+1");
    assert!(make().0.worktree().join("README").exists());
}

#[test]
fn an_existing_branch_or_worktree_is_used() {
    let world = World::linked();
    world.host(
        "save theirs; git push -q origin task:remote; git branch local; git reset -q --hard HEAD~",
    );
    let ensure = |branch| {
        world
            .repository()
            .ensure_worktree(branch, None, &world.scratch.path("made"), &[])
    };
    assert_eq!(
        ensure("main").unwrap().0.worktree(),
        world.scratch.path("main")
    );
    world.host("git remote add fork ../origin.git; git update-ref refs/remotes/fork/remote HEAD");
    assert!(
        matches!(ensure("origin/remote"), Err(GitError::RemoteBranch { own, .. }) if own == "remote")
    );
    for branch in ["local", "remote"] {
        assert!(
            ensure(branch).unwrap().0.worktree().join("theirs").exists(),
            "{branch}"
        );
    }
    for branch in ["", "-f", "a..b", "../x", "HEAD", "a b"] {
        assert!(
            matches!(ensure(branch), Err(GitError::BadBranch { .. })),
            "{branch}"
        );
    }
}
