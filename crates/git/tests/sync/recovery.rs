//! No commit is lost to a kill, a full disk, a gc or a bad object.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::thread;
use std::time::Duration;

use cofferdam_git::{GitError, check_disposable};
use cofferdam_testkit::{Background, Finish};

use crate::world::{Door, World, copy_of_this_test, root_of_copy, start_in};

#[test]
fn a_sync_can_be_killed_at_any_moment() {
    if let Some(root) = root_of_copy() {
        let (mut isolation, door, ..) = start_in(&root, &[]).unwrap();
        println!("\n{}\t{}", door.private.display(), door.admin.display());
        std::io::stdin().read_line(&mut String::new()).unwrap();
        loop {
            isolation.step().unwrap();
        }
    }
    let (world, mut random) = (World::linked(), fastrand::Rng::with_seed(4));
    for round in 0..20 {
        let mut syncer = copy_of_this_test(&world, "");
        let mut syncer = Background(
            syncer
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn()
                .unwrap(),
        );
        let mut lines = BufReader::new(syncer.0.stdout.take().unwrap())
            .lines()
            .map(Result::unwrap);
        let line = lines
            .find(|line| line.contains('\t'))
            .expect("the next run starts");
        let (private, admin) = line.split_once('\t').unwrap();
        let door = Door {
            private: private.into(),
            admin: admin.into(),
        };
        // It moves a branch, makes one, switches and stages, so one sync has each kind of write to
        // do.
        let script = format!(
            "git commit -qm staged --allow-empty; git switch -qc b{round}; save a{round}; touch s{round}; git add ."
        );
        world.shell_inside(&door, &script).ok();
        drop(syncer.0.stdin.take());
        thread::sleep(Duration::from_millis(random.u64(..60)));
    }
    assert!(!world.recover().needs_attention());
    assert_eq!(
        world.host("git status -sb; git rev-list --count HEAD; git branch --list 'b*' | wc -l"),
        "## b19\nA  s19\n41\n20"
    );
    assert_eq!(
        world.host("find ../main/.git -name '*.lock' -o -name 'index.cofferdam*'"),
        ""
    );
    let made: Vec<_> = (0..20)
        .map(|number| format!("refs/heads/b{number}"))
        .collect();
    assert_eq!(world.start().isolation.pushable(&made).unwrap().len(), 21);
    world.assert_sound();
}

#[test]
fn work_waits_while_nothing_can_be_written() {
    if let Some(root) = root_of_copy() {
        return assert!(
            cofferdam_git::recover(&root.join("store"))
                .map_or(true, |it| it.unwrap().0.needs_attention())
        );
    }
    let world = World::linked();
    // The first limit stops every write, and the second only that of the large object.
    for blocks in [0, 64] {
        world.start().unsynced(&format!(
            "head -c 200000 /dev/urandom >big; git add big; git commit -qm {blocks}"
        ));
        assert!(
            copy_of_this_test(&world, &format!("trap '' XFSZ; ulimit -f {blocks}"))
                .ok()
                .contains("1 passed")
        );
        assert!(matches!(
            check_disposable(&world.store()),
            Err(GitError::Unsynced { .. })
        ));
        assert!(!world.recover().needs_attention());
        assert_eq!(
            world.host("git log -1 --format=%s; git status -s"),
            blocks.to_string()
        );
        check_disposable(&world.store()).unwrap();
    }
    world.assert_sound();
}

#[test]
fn only_its_own_stale_lock_is_cleared() {
    let world = World::linked();
    let admin = "cd ../main/.git/worktrees/work";
    world
        .start()
        .unsynced("save one; touch $G/index.lock $G/HEAD.lock $P/refs/heads/task.lock");
    world.host(&format!("{admin}; touch index.lock"));
    let refused = cofferdam_git::recover(&world.store())
        .unwrap_err()
        .to_string();
    assert!(refused.contains("index.lock: this lock keeps"), "{refused}");
    assert_eq!(world.host("git log -1 --format=%s"), "one");

    world.host(&format!("{admin}; ln index.lock index.cofferdam-box"));
    let mut sandbox = world.start();
    sandbox.inside("save two");
    assert_eq!(
        world.host("git status -s; git log --format=%s"),
        "two\none\nREADME"
    );
}

#[test]
fn what_both_sides_staged_is_merged_after_a_crash_before_any_sync() {
    let world = World::linked();
    world.host("save a; save b");
    // It leaves an agreed index of its own, which the next run must not go by.
    world.start().inside("save c");
    world.host("save d");
    world
        .start()
        .unsynced("git rm -q a d; touch inside; git add inside");
    world.host("git rm -q b; touch host; git add host");
    world.recover();
    assert_eq!(
        world.host("git status -s --no-renames"),
        "D  a\nD  b\nD  d\nA  host\nA  inside"
    );
}

#[test]
fn a_git_that_is_killed_while_it_joins_a_split_index_undoes_no_staging() {
    if let Some(root) = root_of_copy() {
        return drop(cofferdam_git::recover(&root.join("store")));
    }
    // The host's index, and the sandbox's.
    for victim in 1..=2 {
        let world = World::linked();
        world.host("save a; save b; git update-index --split-index");
        world.start().unsynced("git rm -q a");
        world.host("git rm -q b");
        let shim = world.shim(&format!(
            r#"*--no-split-index*) echo >>"$0.calls"; [ "$(wc -l <"$0.calls")" != {victim} ] || kill -9 $$"#
        ));
        copy_of_this_test(&world, shim).ok();
        assert!(world.scratch.read("shim/git.calls").len() > victim);
        assert!(!world.recover().needs_attention(), "{victim}");
        assert_eq!(world.host("git status -s"), "D  a\nD  b", "{victim}");
    }
}

#[test]
fn a_damaged_index_on_the_host_is_named_and_costs_no_commit() {
    let world = World::linked();
    let index = "../main/.git/worktrees/work/index";
    let [damage, mend] = [
        format!("truncate -s 40 {index}"),
        format!("rm {index}; git reset -q"),
    ];
    world.host(&damage);
    assert!(matches!(world.try_start(&[]), Err(GitError::BadIndex(_))));
    world.host(&mend);
    world.start().unsynced("save one");
    world.host(&damage);
    assert!(matches!(
        cofferdam_git::recover(&world.store()),
        Err(GitError::BadIndex(_))
    ));
    world.host(&mend);
    assert!(!world.recover().needs_attention());
    assert_eq!(world.host("git status -s; git log -1 --format=%s"), "one");
}

#[test]
fn permissions_that_the_sandbox_took_away_hold_nothing_back() {
    let world = World::linked();
    world
        .start()
        .unsynced("save one; chmod 0 $P/objects/?? $P/refs/heads/task $G $P");
    world.recover();
    assert_eq!(world.host("git status -s; git log -1 --format=%s"), "one");
}

#[test]
fn a_gc_on_the_host_takes_nothing_that_the_sandbox_builds_on() {
    let world = World::linked();
    let base = world.host(
        "git switch -qc base; save packed; git gc -q; save loose; git rev-parse HEAD; git switch -q task",
    );
    world.start().unsynced("git merge -q base; save mine");
    world.host(&format!("git branch -qD base; git reflog expire --expire=now --all; git gc -q --prune=now; ! git cat-file -e {base}"));
    assert!(!world.recover().needs_attention());
    assert_eq!(
        world.host("git log --format=%s; git status -s"),
        "mine\nloose\npacked\nREADME"
    );
    world.assert_sound();
}

#[test]
fn a_bad_object_holds_back_only_its_own_branch() {
    let world = World::linked();
    let mut sandbox = world.start();
    sandbox.inside(
        "tree=$(printf '040000 tree %s\\t.git\\n' $(git rev-parse HEAD:) | git mktree)
        git branch bad $(git commit-tree -m bad $tree); mkdir -p $P/objects/ab; echo junk >$P/objects/ab/$(printf %038d 0)
        save good; git branch fine",
    );
    let told = sandbox.finish().to_string();
    assert!(
        told.contains("bad is not on the host") && told.contains("hasDotgit"),
        "{told}"
    );
    assert_eq!(
        world.host("git branch --format='%(refname:short) %(subject)'"),
        "fine good\nmain README\ntask good"
    );
    assert!(matches!(
        check_disposable(&world.store()),
        Err(GitError::Unsynced { .. })
    ));
    world.assert_sound();

    let mut sandbox = world.start();
    assert_eq!(
        sandbox.inside(
            "git log --format=%s unsynced/heads/bad; git update-ref -d refs/unsynced/heads/bad"
        ),
        "bad"
    );
    sandbox.finish();
    check_disposable(&world.store()).unwrap();
}

#[test]
fn commits_arrive_after_the_worktree_has_been_removed() {
    let world = World::linked();
    world
        .start()
        .unsynced("save one; git switch -q --detach; save two");
    world
        .scratch
        .git("main", &["worktree", "remove", "--force", "../work"]);
    world.recover();
    let subjects = [
        "for-each-ref",
        "--format=%(refname) %(subject)",
        "refs/heads/task",
        "refs/cofferdam",
    ];
    assert_eq!(
        world.scratch.git("main", &subjects),
        "refs/cofferdam/box/HEAD two\nrefs/heads/task one"
    );
}

#[test]
fn work_for_a_repository_that_has_gone_is_kept() {
    let world = World::linked();
    world.start().unsynced("save one; mv ../main ../away");
    assert!(matches!(
        cofferdam_git::recover(&world.store()),
        Err(GitError::RepositoryGone { .. })
    ));
    assert!(check_disposable(&world.store()).is_err());
    world.host("mv ../away ../main");
    world.recover();
    assert_eq!(world.host("git log -1 --format=%s"), "one");
}

#[test]
fn an_autostash_is_kept_on_the_host_until_it_has_been_applied() {
    const KEPT: &str = "for ref in $(git for-each-ref --format='%(refname)' refs/cofferdam); do git show $ref:README; done";
    for (operation, resumed) in [
        ("rebase", true),
        ("rebase", false),
        ("rebase --apply", false),
        ("merge", false),
    ] {
        let world = World::linked();
        world.host("save file ours; (cd ../main; save file theirs); echo precious >README");
        let mut sandbox = world.start();
        sandbox.inside(&format!("! git {operation} --autostash main"));
        assert!(sandbox.finish().needs_attention());
        assert_eq!(world.host(KEPT), "precious", "{operation}");
        if !resumed {
            world.host("save file resolved");
        }
        let mut sandbox = world.start();
        sandbox.inside(if resumed {
            "git rebase --abort"
        } else {
            "true"
        });
        sandbox.finish();
        assert_eq!(
            world.host(&format!("{KEPT}; grep precious README || :")),
            "precious",
            "{operation}"
        );
    }
}

#[test]
fn a_sparse_checkout_that_is_set_inside_deletes_nothing() {
    let world = World::linked();
    world.host("mkdir x y; save x/f; save y/f");
    let mut sandbox = world.start();
    sandbox.inside("git sparse-checkout set x; git sparse-checkout disable");
    assert!(!sandbox.finish().needs_attention());
    let mut sandbox = world.start();
    sandbox.inside("git status; git sparse-checkout set x");
    assert_eq!(world.host("git status -s").trim(), "D y/f");
    assert!(!sandbox.finish().needs_attention());
    assert_eq!(world.host("git status -s; cat y/f"), "y/f");
}

#[test]
fn a_git_that_failed_to_compare_two_commits_is_asked_again() {
    if let Some(root) = root_of_copy() {
        let (mut isolation, door, ..) = start_in(&root, &[]).unwrap();
        // Both sides move: the host to `one`, which the sandbox's `two` contains.
        let script = r#"git commit -qm one --allow-empty
            export GIT_ALTERNATE_OBJECT_DIRECTORIES=$PWD/../main/.git/objects GIT_DIR=$G
            git update-ref HEAD $(git commit-tree -m two -p $(env -u GIT_DIR git rev-parse HEAD) HEAD:)"#;
        std::process::Command::new("sh")
            .args(["-ec", script])
            .env("G", &door.admin)
            .ok();
        isolation.step().unwrap();
        std::fs::remove_file(root.join("failing")).unwrap();
        isolation.step().unwrap();
        return;
    }
    let world = World::linked();
    world.host("touch ../failing");
    let shim =
        world.shim("*merge-base*) [ ! -e $ROOT/failing ] || { touch $ROOT/failed; exit 128; }");
    copy_of_this_test(&world, shim).ok();
    assert_eq!(
        world.host("ls ../failed; git log -1 --format=%s"),
        "../failed\ntwo"
    );
}

#[test]
fn the_state_of_a_run_is_on_the_disk_before_it_gets_its_name() {
    if let Some(root) = root_of_copy() {
        let (mut isolation, door, ..) = start_in(&root, &[]).unwrap();
        std::process::Command::new("git")
            .args(["branch", "made"])
            .env("GIT_DIR", &door.admin)
            .ok();
        isolation.finish().unwrap();
        return;
    }
    let world = World::linked();
    let traced =
        r#"exec strace -fqqy -o ../trace -e trace=fsync,rename,renameat,renameat2 "$0" "$@""#;
    copy_of_this_test(&world, traced).ok();
    let trace = world.scratch.read("trace");
    for name in [
        "ledger.json",
        "run.json",
        "checkout.json",
        "first-refs",
        "agreed-index",
    ] {
        let renames: Vec<_> = trace
            .lines()
            .filter(|line| line.contains(&format!("/{name}\"")))
            .collect();
        assert!(!renames.is_empty(), "{trace}");
        for rename in renames {
            let synced = format!("<{}>", rename.split('"').nth(1).unwrap());
            assert!(
                trace
                    .lines()
                    .any(|line| line.contains("fsync(") && line.contains(&synced)),
                "{rename}"
            );
        }
    }
}
