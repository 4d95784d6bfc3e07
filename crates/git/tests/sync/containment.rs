//! Nothing in the private git dir is trusted.

use crate::world::World;

/// A program that leaves a mark beside the worktree.
const PLANT: &str = "printf '#!/bin/sh\\ntouch %s/../ran\\n' \"$PWD\" >../trap; chmod +x ../trap; trap=$PWD/../trap";
const SHARED: &str =
    "git for-each-ref refs/heads/main refs/heads/idle refs/remotes refs/stash; git stash list
    cat ../main/.git/config; ls ../main/.git/hooks ../main/.git/worktrees";

#[test]
fn settings_and_hooks_in_it_run_only_for_a_git_that_is_pointed_at_it() {
    let world = World::linked();
    let mut sandbox = world.start();
    sandbox.inside(&format!(
        "{PLANT}; save one; git push -qu origin task; git config core.fsmonitor $trap
        git config remote.origin.uploadpack $trap; git config core.alternateRefsCommand $trap
        for hook in reference-transaction post-index-change; do cp $trap $P/hooks/$hook; done"
    ));
    sandbox.isolation.sync().unwrap();
    assert_eq!(
        world.host("git status -sb; git fetch -q; ls .. | grep -c ran || :"),
        "## task...origin/task\n0"
    );
    sandbox.unsynced("git status");
    assert!(world.scratch.path("ran").exists());
}

#[test]
fn damage_to_it_neither_reaches_the_host_nor_holds_back_a_commit() {
    let world = World::linked();
    world.host("git branch idle; cd ../main; echo 2 >README; git stash -q");
    let before = world.host(SHARED);
    let damages = [
        "git branch -D idle; git stash clear; git gc -q --prune=now; git config core.bare true",
        "echo /elsewhere >$G/commondir; echo garbage >$P/config",
        "rm $G/HEAD; mkfifo $G/HEAD $P/refs/heads/pipe $P/objects/pack/pipe.pack",
        "rm $G/index; ln -s /dev/zero $G/index; ln -sf /dev/zero $P/packed-refs",
        "truncate -s 1T $G/index $P/packed-refs $P/refs/heads/huge $P/logs/refs/stash",
        "echo garbage >$G/index; echo garbage >$P/objects/pack/garbage.pack",
        "rm -r $G; ln -s $PWD/../main/.git $G",
    ];
    for (count, damage) in damages.into_iter().enumerate() {
        let mut sandbox = world.start();
        sandbox.inside(&format!("save file{count}; {damage}"));
        // Without an index, the host gets the commit and keeps what it had staged.
        if sandbox
            .finish()
            .warnings
            .iter()
            .any(|warning| warning.contains("index: "))
        {
            world.host("git reset -q");
        }
        assert_eq!(
            world.host("git log -1 --format=%s task"),
            format!("file{count}"),
            "{damage}"
        );
        assert_eq!(world.host(SHARED), before, "{damage}");
        assert_eq!(world.host("git status -sb"), "## task", "{damage}");
    }
    let mut sandbox = world.start();
    sandbox.inside("rm -rf $P/*");
    assert!(
        sandbox
            .finish()
            .to_string()
            .contains("HEAD: it names no branch")
    );
    assert_eq!(
        (world.host(SHARED), world.host("git status -sb")),
        (before, "## task".into())
    );
    world.start().assert_agreed("a new start");
    world.assert_sound();
}

#[test]
fn no_link_or_alternate_in_it_brings_in_another_repository() {
    let world = World::linked();
    let secret = world.host("create ../other; cd ../other; save secret; git rev-parse HEAD");
    for way in [
        "printf '\\n%s\\n' $PWD/../other/.git/objects >>$P/objects/info/alternates",
        "ln -s $PWD/../other/.git/objects/?? $P/objects/",
    ] {
        let mut sandbox = world.start();
        assert_eq!(
            sandbox.inside(&format!(
                "{way}; git branch stolen {secret}; git show stolen:secret"
            )),
            "secret"
        );
        sandbox.inside("git branch -qD stolen");
        sandbox.finish();
        world.host(&format!("! git cat-file -e {secret}"));
    }
}

#[test]
fn the_hosts_changes_are_not_written_through_a_link() {
    let world = World::linked();
    let mut sandbox = world.start();
    sandbox.inside("mkdir ../victim; ln -s $PWD/../victim $P/refs/heads/team");
    sandbox.host("git branch team/a; git branch plain");
    assert_eq!(
        sandbox.unsynced("ls ../victim; git branch --list plain"),
        "  plain"
    );
}

#[test]
fn an_index_entry_that_leaves_the_worktree_is_dropped() {
    let world = World::linked();
    let mut sandbox = world.start();
    sandbox.inside(
        "mkdir ++; echo 1 >++/escape; echo 1 >fine; git add ++ fine; rm -r ++
        LC_ALL=C sed -i 's,++/escape,../escape,' $G/index; git ls-files | grep -qx ../escape",
    );
    assert!(sandbox.finish().to_string().contains(
        "not staged on the host, for a bad or hidden path, or a bad object, such as ../escape"
    ));
    assert_eq!(world.host("git ls-files"), "README\nfine");
}

#[test]
fn no_credential_of_the_hosts_settings_is_in_it() {
    let world = World::linked();
    world.host(
        "git remote add forge https://me:SECRET@forge.test/a.git; git config http.extraHeader 'Authorization: SECRET'
        printf '[credential]\\nhelper = !echo SECRET\\n[user]\\nname = Included\\n' >../more; git config include.path $PWD/../more
        test $(git config --list | grep -c SECRET) = 3",
    );
    let sandbox = world.start();
    let shown = sandbox
        .unsynced("grep -rl SECRET ../store || :; git remote get-url forge; git config user.name");
    assert_eq!(shown, "https://forge.test/a.git\nIncluded");
    assert!(
        world
            .repository()
            .remote_urls()
            .unwrap()
            .contains(&"https://forge.test/a.git".into())
    );
}
