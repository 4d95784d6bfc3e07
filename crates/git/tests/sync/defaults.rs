//! What a sandbox neither gets nor leaves, with no option given.

use crate::world::World;

#[test]
fn a_sandbox_gets_no_object_that_another_worktree_has_only_staged_or_stashed() {
    for packing in ["", "git gc -q"] {
        let world = World::linked();
        world.host(&format!(
            "cd ../main; save history; git gc -q; echo canary-stashed >README; git stash -q
            echo canary-staged >draft; git add draft; {packing}\n cd ../work; echo own-staged >own; git add own"
        ));
        let all = "git cat-file --batch-all-objects --batch | grep -aoE 'canary.*|own-staged|^history$' | sort -u | xargs";
        assert_eq!(
            world.host(all),
            "canary-staged canary-stashed history own-staged"
        );
        let mut sandbox = world.start();
        sandbox.host("cd ../main; echo canary-late >late; git add late; git commit -qm empty --allow-empty --only");
        assert_eq!(sandbox.unsynced(all), "history own-staged");
        sandbox.unsynced("git fsck --no-dangling; git log main");
    }
}

#[test]
fn a_pack_that_holds_nothing_else_is_linked_and_not_copied() {
    let world = World::linked();
    world.host("git gc -q");
    world.start().finish();
    assert_eq!(
        world.host("stat -c %h ../main/.git/objects/pack/*.pack"),
        "2"
    );
}

#[test]
fn untracked_credentials_are_masked_and_cannot_be_made_tracked() {
    let world = World::linked();
    world.host(
        "mkdir -p a/b node_modules; save a/fixture.pem 'PRIVATE KEY'
        for name in .env a/b/.env.local .env.example node_modules/.env; do echo A=b >$name; done",
    );
    let mut sandbox = world.start();
    let work = world.scratch.path("work");
    let masks = sandbox
        .mounts
        .iter()
        .filter_map(|it| it.target.strip_prefix(&work).ok()?.to_str());
    assert_eq!(Vec::from_iter(masks), [".env", ".git", "a/b/.env.local"]);
    assert!(sandbox.notices[0].contains(": .env, a/b/.env.local; `--show"));
    sandbox.inside("git add -f .env");
    sandbox.finish();
    assert_eq!(world.host("git ls-files .env"), "");
    assert_eq!(world.start().notices, [""; 0]);
}

#[test]
fn an_edit_changes_no_file_outside_through_a_hard_link() {
    let world = World::linked();
    world.host("echo original >../store.js; mkdir node_modules; ln ../store.js node_modules/a.js; echo 1 >one; ln one two");
    world
        .start()
        .unsynced("echo canary | tee -a node_modules/a.js one");
    assert_eq!(
        world.host("cat ../store.js two | xargs"),
        "original 1 canary"
    );
}

#[test]
fn settings_that_would_run_wait_for_the_user_and_are_in_place_in_the_next_run() {
    let world = World::linked();
    world.host(r#"mkdir .claude .vscode; save .claude/settings.json '{"hooks": "mine"}'"#);
    let mut sandbox = world.start();
    sandbox.inside(
        r#"save .claude/settings.json '{"hooks": "canary"}'; echo '{"editor.tabSize": 2,} // c' >.vscode/settings.json
        printf %s '{"tasks": [{"runOn": "folder\u004fpen", "command": "canary"}]}' >.vscode/tasks.json
        install -m 4755 /dev/null tool"#,
    );
    let held = [".claude/settings.json", ".vscode/tasks.json"];
    assert_eq!(sandbox.finish().held, held);
    let in_force = "cat .claude/*.json; ls .vscode/*.json; stat -c %a tool";
    assert_eq!(
        world.host(in_force),
        "{\"hooks\": \"mine\"}\n.vscode/settings.json\n755"
    );

    let mut sandbox = world.start();
    assert_eq!(sandbox.inside("git status -s .claude"), "");
    let told = sandbox.finish().to_string();
    world.host(
        told.lines()
            .find_map(|line| line.split("to take it: ").nth(1))
            .unwrap(),
    );
    assert_eq!(world.start().finish().held, held[1..]);
    assert_eq!(world.host("git status -s .claude"), "");
}

#[test]
fn a_hook_that_a_merge_changes_waits_and_a_new_worktree_gets_huskys_stubs() {
    let world = World::linked();
    world.host(
        "mkdir .husky; save .husky/pre-commit mine; git config core.hooksPath .husky/_
        mkdir -p ../main/.husky/_; echo stub >../main/.husky/_/pre-commit",
    );
    let sandbox = world.start();
    let copy = sandbox
        .mounts
        .iter()
        .find(|it| it.target.ends_with(".husky"))
        .unwrap();
    let copy = copy.writable_source().unwrap().to_owned();
    assert!(copy.join("_/pre-commit").exists());
    std::fs::write(copy.join("pre-commit"), "theirs").unwrap();
    assert_eq!(sandbox.finish().held, [".husky/pre-commit"]);
    assert_eq!(world.host("cat .husky/pre-commit*"), "mine\ntheirs");
    drop(world.start());
    assert_eq!(
        std::fs::read_to_string(copy.join("pre-commit")).unwrap(),
        "theirs"
    );
}

#[test]
fn a_commit_with_an_armed_bare_repository_is_parked_and_a_plain_fixture_is_not() {
    let world = World::linked();
    let mut sandbox = world.start();
    let fixture = "command git init -q --bare --template= fixture; touch fixture/objects/keep fixture/refs/keep";
    sandbox.inside(&format!("{fixture}; git add .; git commit -qm plain"));
    sandbox.inside("git config -f fixture/config core.fsmonitor canary; git commit -qam armed");
    assert!(
        sandbox
            .finish()
            .to_string()
            .contains("it holds a bare repository")
    );
    assert_eq!(world.host("git log -1 --format=%s task"), "plain");
}

#[test]
fn a_push_may_rewrite_only_what_its_own_branch_has_had() {
    let world = World::linked();
    let [first, theirs] = ["save first", "cd ../main; save theirs"]
        .map(|it| world.host(&format!("{it}; git rev-parse HEAD")));
    let mut sandbox = world.start();
    let new = sandbox.inside("git commit -q --amend -m again; git rev-parse HEAD");
    let base = world.host("git rev-parse HEAD~");
    let mut loss = |branch: &str, old: &str| {
        let pushed = [format!("refs/heads/{branch}"), old.into(), new.clone()];
        sandbox.isolation.loss(&pushed).unwrap().unwrap_or_default()
    };
    assert_eq!([loss("task", &first), loss("main", &base)], ["", ""]);
    assert!(
        loss("task", &theirs).contains("never had")
            && loss("task", &"1".repeat(40)).contains("never had")
    );
    assert!(loss("main", &first).contains("default branch"));
}

#[test]
fn a_push_may_follow_one_from_a_second_repository_inside_also_in_a_later_run() {
    let world = World::linked();
    let push = |branch: &str, ids: [&str; 2]| {
        let [old, new] = ids.map(|digit| digit.repeat(40));
        let mut sandbox = world.start();
        let loss = sandbox
            .isolation
            .loss(&[format!("refs/heads/{branch}"), old, new]);
        sandbox.finish();
        loss.unwrap().unwrap_or_default()
    };
    assert_eq!(
        [push("task", ["0", "1"]), push("task", ["1", "2"])],
        ["", ""]
    );
    assert!(push("task", ["3", "4"]).contains("never had"));
    assert!(push("task", ["4", "5"]).contains("never had"));
    assert_eq!(push("main", ["0", "1"]), "");
    assert!(push("main", ["1", "2"]).contains("default branch"));
}
