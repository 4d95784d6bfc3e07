//! Each way to lay out a repository works, or is refused by name.

use cofferdam_git::{GitError, Repository};

use crate::world::World;

/// `clone OPTIONS` makes `work` from a repository with three commits and two folders.
const CLONE: &str = "create main; cd main; mkdir in out; save in/a; save out/b; git config uploadpack.allowFilter true; cd ..
    clone() { git clone -q -c user.name=Host -c user.email=host@example.invalid \"$@\" file://$PWD/main work; }";

/// Runs `more` inside, then commits on each side, in two runs.
#[track_caller]
fn works(layout: &str, more: &[&str]) -> World {
    let world = World::new(layout);
    let mut sandbox = world.start();
    sandbox.assert_agreed("the start");
    for script in more.iter().chain(&[
        "save first",
        "git switch -qc made; echo 1 >staged; git add staged",
    ]) {
        sandbox.inside(script);
        sandbox.assert_agreed(script);
    }
    sandbox.host("save users");
    sandbox.assert_agreed("the host's commit");
    let summary = sandbox.finish();
    assert!(!summary.needs_attention(), "{summary}");
    world.start().unsynced("save last");
    world.recover();
    assert_eq!(
        world.host("git status -s; git log -3 --format=%s made"),
        "last\nusers\nfirst"
    );
    world.assert_sound();
    world
}

#[test]
fn primary() {
    works("create work", &[]);
}

#[test]
fn unborn_head() {
    works(
        "git init -q work; cd work; git config user.name Host; git config user.email h@example.invalid",
        &[],
    );
}

#[test]
fn linked_by_relative_paths() {
    let relative = "create main; git -C main worktree add -q ../work; echo gitdir: ../main/.git/worktrees/work >work/.git
        echo ../../../../work/.git >main/.git/worktrees/work/gitdir";
    works(relative, &[]);
}

#[test]
fn bare_parent() {
    let bare =
        "create main; git clone -q --bare -c user.name=Host -c user.email=h@example.invalid main bare.git
        git -C bare.git worktree add -q ../work main";
    works(bare, &[]);
}

#[test]
fn reftable() {
    works(
        "create main --ref-format=reftable; git -C main worktree add -q ../work",
        &[],
    );
}

#[test]
fn sha256() {
    works(
        "create main --object-format=sha256; git -C main worktree add -q ../work",
        &["touch e; git add -N e", "git add e"],
    );
}

#[test]
fn split_index() {
    works(
        "create work; cd work; git config core.splitIndex true; git update-index --split-index",
        &[],
    );
}

#[test]
fn sparse() {
    for index in ["--no-sparse-index", "--sparse-index"] {
        let layout = format!(
            "{CLONE}; clone; git -C work sparse-checkout set {index} in; cd main; save out/c"
        );
        let world = works(&layout, &["git pull -q", "save in/d"]);
        assert_eq!(
            world.host("ls -d */; git ls-files -t out"),
            "in/\nS out/b\nS out/c"
        );
    }
}

#[test]
fn shallow() {
    works(
        &format!("{CLONE}; clone --depth=1; cd main; save newer"),
        &["git pull -q", "git fetch -q --unshallow"],
    );
}

#[test]
fn history_that_a_fetch_inside_has_cut_waits_until_it_is_whole() {
    let world = World::new(&format!(
        "{CLONE}; clone --depth=1; cd main; save one; save two"
    ));
    let mut sandbox = world.start();
    sandbox.inside("git fetch -q --depth=1; git switch -qc cut origin/main; save mine");
    assert!(
        sandbox
            .finish()
            .to_string()
            .contains("run `git fetch --unshallow` inside")
    );
    let mut sandbox = world.start();
    sandbox.inside("git fetch -q --unshallow; git branch cut unsynced/heads/cut");
    assert_eq!(world.host("git log -3 --format=%s cut"), "mine\ntwo\none");
    world.assert_sound();
}

#[test]
fn partial() {
    let layout = format!(
        "{CLONE}; save() {{ echo $2 >$1; git commit -qam $2; }}; (cd main; save README 2)
        clone --filter=blob:none; cd main; save README 3; save README 4"
    );
    works(&layout, &["git pull -q", "git checkout -q HEAD~3 README"]);
}

#[test]
fn alternates() {
    for spelling in ["$PWD/main/.git/objects", "../../../main/.git/objects"] {
        let world = works(
            &format!(
                "{CLONE}; clone --reference main; echo {spelling} >work/.git/objects/info/alternates"
            ),
            &[],
        );
        world.start().unsynced("git fsck --no-dangling");
    }
}

#[test]
fn others_are_refused_by_name() {
    let world = World::new(
        "create main; git init -q --bare bare.git; mkdir linked claimed; ln -s ../main/.git linked/.git
        echo gitdir: $PWD/main/.git >claimed/.git; git -C main worktree add -q ../old; mv old moved",
    );
    for (folder, named) in [
        ("bare.git", "a bare repository"),
        ("main/.git/refs", "a git dir"),
        ("linked", "symbolic link"),
        ("claimed", "separate git dir"),
        ("moved", "does not list this worktree"),
    ] {
        let error = Repository::discover(&world.scratch.path(folder)).unwrap_err();
        assert!(
            matches!(&error, GitError::Layout { why, .. } if why.contains(named)),
            "{folder}: {error}"
        );
    }
    assert_eq!(
        Repository::discover(&world.scratch.path("work")).unwrap(),
        None
    );
}
