//! Files in the workspace that the host may later run: nested repositories, hooks and tools'
//! settings.

use std::time::Duration;

use cofferdam_git::GitError;
use cofferdam_spec::{Mount, Role};
use cofferdam_testkit::Finish;

use crate::world::{World, copy_of_this_test, root_of_copy};

/// `arm DIR` makes a repository in which `git status` leaves a mark beside the worktree.
const ARM: &str = r#"unset -f git; mark=$PWD/../ran
    arm() { create "$1"; git -C "$1" config core.fsmonitor "touch $mark; :"; }"#;

fn fired(world: &World, script: &str) -> bool {
    world.host(&format!("rm -f ../ran; ({script}) >/dev/null"));
    world.scratch.path("ran").exists()
}

#[test]
fn a_nested_repository_is_not_entered_during_the_run_and_is_harmless_after() {
    let world = World::linked();
    let mut sandbox = world.start();
    sandbox.inside(&format!(
        "({ARM}; arm nested); git add nested 2>/dev/null; git commit -qm nested"
    ));
    assert!(!fired(&world, "git status; git diff; git add -u"));
    assert!(fired(&world, "git -C nested status"));
    sandbox.host("git read-tree HEAD");
    assert!(!fired(&world, "git status"));

    assert_eq!(sandbox.finish().disarmed, ["nested/.git/config"]);
    assert!(!fired(
        &world,
        "git read-tree HEAD; git status; git -C nested status"
    ));
    assert_eq!(world.host("git -C nested log --format=%s"), "README");
    assert!(fired(
        &world,
        "mv nested/.git/config.disarmed nested/.git/config; git status"
    ));
}

#[test]
fn the_place_of_a_submodule_that_is_not_checked_out_is_closed_from_the_start() {
    let formats = [
        ("sha1", "git update-index --index-version 2"),
        ("sha1", "touch first; git add -N first"),
        ("sha1", "git update-index --index-version 4"),
        (
            "sha1",
            "git update-index --split-index; git -c splitIndex.maxPercentChange=100 add -u",
        ),
        ("sha256", "true"),
    ];
    for (hash, format) in formats {
        let world = World::new(&format!(
            "create work --object-format={hash}; cd work; save a; save abc; mkdir lib
            git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),lib; git commit -qm lib; {format}"
        ));
        let sandbox = world.start();
        sandbox.unsynced(&format!("{ARM}; arm lib"));
        assert!(!fired(&world, "git status"), "{hash}, {format}");
        assert!(fired(
            &world,
            "git update-index --no-assume-unchanged lib; git status"
        ));
        sandbox.finish();
        assert_eq!(world.host("git ls-files -v lib"), "H lib");
    }
}

#[test]
fn a_start_waits_for_the_hosts_index_until_it_can_close_a_gitlink() {
    let world = World::new(
        "create work; cd work; mkdir lib; git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),lib
        git commit -qm lib; cp .git/index ../next; touch more; GIT_INDEX_FILE=$PWD/../next git add more
        mv ../next .git/index.lock",
    );
    let refused = world
        .try_start(&[])
        .err()
        .expect("the gitlink would stay open")
        .to_string();
    assert!(refused.contains("index.lock: this lock"), "{refused}");

    world.host("rm -r ../store");
    let sandbox = std::thread::scope(|scope| {
        scope.spawn(|| {
            world.host("timeout 60 sh -c 'until [ -e ../store/run.json ]; do sleep 0.02; done'; mv .git/index.lock .git/index")
        });
        world.start()
    });
    sandbox.unsynced(&format!("{ARM}; arm lib"));
    assert!(!fired(&world, "git status"));
    assert!(fired(
        &world,
        "git update-index --no-assume-unchanged lib; git status"
    ));
    sandbox.finish();
    assert_eq!(world.host("git diff --cached --name-only"), "more");
}

#[test]
fn recovery_disarms_every_kind_and_leaves_the_users_own() {
    let world = World::linked();
    world.host(&format!("{ARM}; arm users; arm ../outside"));
    let sandbox = world.start();
    sandbox.unsynced(&format!(
        "{ARM}; mkdir -p node_modules/a pointer link; create node_modules/a/hooked
        printf '#!/bin/sh\\ntouch %s\\n' $mark >hook; chmod +x hook; cp hook node_modules/a/hooked/.git/hooks/pre-commit
        git init -q --bare embedded; git -C embedded config core.pager $PWD/hook
        echo gitdir: $PWD/../outside/.git >pointer/.git; ln -s ../../outside/.git link/.git
        git -C users config core.editor $PWD/hook"
    ));
    let probes = [
        "git -C node_modules/a/hooked commit -q --allow-empty -m x",
        "git -C pointer status",
        "git -C link status",
    ];
    assert_eq!(probes.map(|probe| fired(&world, probe)), [true; 3]);
    drop(sandbox);

    let mut disarmed = world.recover().disarmed;
    disarmed.sort();
    let hook = "node_modules/a/hooked/.git/hooks/pre-commit";
    assert_eq!(
        disarmed,
        [
            "embedded/config",
            "link/.git",
            hook,
            "pointer/.git",
            "users/.git/config"
        ]
    );
    assert_eq!(probes.map(|probe| fired(&world, probe)), [false; 3]);
    assert!(fired(&world, "git -C users status"));
    world.host("! git -C users config core.editor");
}

#[test]
fn folders_that_an_earlier_run_remembered_hide_no_change() {
    let world = World::linked();
    world.host("mkdir -p a/users b/planted c/.vscode; touch c/.vscode/tasks.json");
    // JSON cannot hold this name, which must not keep the others from being saved.
    world.host(r#"mkdir -p "d/$(printf '\377')""#);
    // Only a folder of some age is remembered.
    std::thread::sleep(Duration::from_millis(250));
    world.start().finish();
    world.host(&format!(
        "grep -q b/planted ../store/folders.json; {ARM}; arm a/users"
    ));
    let sandbox = world.start();
    sandbox.unsynced(&format!(
        "{ARM}; arm b/planted; echo 1 >c/.vscode/tasks.json"
    ));
    let summary = sandbox.finish();
    assert_eq!(summary.disarmed, ["b/planted/.git/config"]);
    assert_eq!(
        Vec::from_iter(summary.sensitive_files.keys()),
        ["c/.vscode/tasks.json"]
    );

    // The first edit shows that the file is believed. One from another version, or a damaged one,
    // is not.
    let forget = r#"s/"sensitive":\[[^]]*\]/"sensitive":[]/g"#;
    for (damage, noticed) in [("", 0), (r#"s/"rules":"/&0/"#, 1), ("s/.$//", 1)] {
        world.host(&format!(
            "sed -i '{forget}; {damage}' ../store/folders.json"
        ));
        let sandbox = world.start();
        sandbox.unsynced("echo 1 >>c/.vscode/tasks.json");
        assert_eq!(sandbox.finish().sensitive_files.len(), noticed, "{damage}");
    }
}

#[test]
fn changes_to_files_that_tools_obey_are_listed() {
    let world = World::linked();
    world.host("mkdir -p .vscode .github/workflows deep/er; touch .vscode/tasks.json .vscode/same .github/workflows/ci.yml");
    // Only a folder of some age is remembered from the first survey.
    std::thread::sleep(Duration::from_millis(250));
    let mut sandbox = world.start();
    sandbox.inside(
        "echo 1 >.vscode/tasks.json; touch .vscode/same; rm .github/workflows/ci.yml; touch deep/er/.envrc plain
        mkdir -p .devcontainer .claude node_modules/a; touch .devcontainer/Dockerfile .claude/settings.json node_modules/a/.envrc",
    );
    let summary = sandbox.finish();
    let expected = serde_json::json!({
        ".devcontainer/Dockerfile": "added",
        ".github/workflows/ci.yml": "removed",
        "deep/er/.envrc": "added",
    });
    assert_eq!(serde_json::json!(summary)["sensitive_files"], expected);
    assert!(
        summary
            .to_string()
            .contains("review deep/er/.envrc (added)")
    );
}

#[test]
fn what_the_hosts_git_obeys_in_the_worktree_is_guarded_or_refused() {
    let world = World::linked();
    world.host(
        "mkdir -p tools/hooks; touch tools/hooks/pre-commit settings; git config core.hooksPath tools/hooks",
    );
    world.host("git config include.path $PWD/settings");
    let sandbox = world.start();
    let [tools, hooks, settings] =
        ["tools", "tools/hooks", "settings"].map(|name| world.scratch.path("work").join(name));
    assert!(
        sandbox
            .mounts
            .contains(&Mount::writable(Role::Git, &tools, &tools))
    );
    let copy = sandbox.mounts.iter().find(|it| it.target == hooks).unwrap();
    assert!(copy.writable_source().unwrap().starts_with(world.store()));
    assert!(
        sandbox
            .mounts
            .contains(&Mount::read_only(Role::Git, &settings, &settings))
    );
    sandbox.finish();

    for script in [
        "rm settings",
        "touch settings; ln -s tools link; git config core.hooksPath link/hooks",
        "git config core.hooksPath .",
    ] {
        world.host(script);
        assert!(
            matches!(world.try_start(&[]), Err(GitError::Unguardable { .. })),
            "{script}"
        );
    }
}

#[test]
fn a_pattern_that_hides_nothing_or_too_much_is_named() {
    let world = World::linked();
    world.host("mkdir many; cd many; seq 501 | xargs touch");
    let sandbox = world.try_start(&["README".into(), "*.pem".into()]).unwrap();
    let expected = [
        "nothing is hidden by `*.pem`: no path matches it",
        "README is hidden but tracked, so git inside can still show it",
    ];
    assert_eq!(sandbox.notices, expected);
    sandbox.finish();
    assert!(matches!(
        world.try_start(&["many/*".into()]),
        Err(GitError::BadPattern { .. })
    ));
}

#[test]
fn disarming_follows_no_link_that_another_sandbox_swaps_in() {
    if let Some(root) = root_of_copy() {
        cofferdam_git::recover(&root.join("store")).unwrap();
        return;
    }
    const OUTSIDE: &str = "cd ../outside; cat .git/config; ls -lR .git";
    let world = World::linked();
    let plant = "plant() { arm $1; touch $1/.git/hooks/pre-commit; }";
    world.host(&format!(
        "{ARM}; {plant}; plant ../outside; chmod 500 ../outside/.git/hooks"
    ));
    let before = world.host(OUTSIDE);
    world
        .start()
        .unsynced(&format!("{ARM}; {plant}; plant a; plant b"));
    // Git reads the first one's settings after the survey, and before the second one is touched.
    let swap = "for n in a b; do mv $n old-$n; ln -s ../outside $n; done";
    let shim = world.shim(&format!(
        "*'--file -'*) (cd $ROOT/work; [ -L a ] || {swap})"
    ));
    copy_of_this_test(&world, shim).ok();
    assert_eq!(world.host("readlink a b"), "../outside\n../outside");
    assert_eq!(world.host(OUTSIDE), before);
    let told = world.recover().to_string();
    assert!(told.contains("could not disarm"), "{told}");
    world.host("chmod 700 ../outside/.git/hooks");
}

#[test]
fn permissions_that_the_sandbox_took_away_keep_nothing_armed() {
    let world = World::linked();
    let sandbox = world.start();
    sandbox.unsynced(&format!(
        "{ARM}; arm a/b; cd a/b/.git; touch hooks/pre-commit; chmod 0 config; chmod 100 hooks . ../.."
    ));
    assert_eq!(
        sandbox.finish().disarmed,
        ["a/b/.git/hooks/pre-commit", "a/b/.git/config"]
    );
    assert!(!fired(&world, "chmod 700 a; git -C a/b status"));
}
