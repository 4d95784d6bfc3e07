//! What goes wrong inside stays there. Each command also runs with no sandbox, where it does harm.

use cofferdam_testkit::{Finish, Scratch};

use super::{LINKED, PRIMARY, assert_sound, host, inside, laid_out, on_host};

/// A branch, a stash, a credential, a sibling outside the workspace, and one in it.
const FURNISH: &str = "git branch idle; echo 2 >README; git stash -q; git config http.extraHeader SECRET
    git worktree add -q ../sibling; git worktree add -q nest/inner; echo SECRET | tee ../sibling/note >nest/inner/note
    echo nest >>$(git rev-parse --git-common-dir)/info/exclude";
/// `$C` is the common dir, `$G` the worktree's git dir, and `$trap` a program that leaves the mark
/// `ran`.
const NAMES: &str = r#"set +e; C=$(git rev-parse --path-format=absolute --git-common-dir); G=$(git rev-parse --absolute-git-dir)
    trap=$PWD/trap; printf '#!/bin/sh\ntouch %s/ran\n' "$PWD" >trap; chmod +x trap
    decoy() { git init -q --bare decoy; git -C decoy config core.fsmonitor $trap; git -C decoy config core.bare false; }
    test -d "$C" || exit 9
"#;
/// Uses the host's git as a user would, and prints all that is shared.
const INSPECT: &str = "set +e; exec 2>&1; git status >/dev/null; git hook run --ignore-missing pre-commit; ls ran
    git for-each-ref refs/heads refs/stash; git stash list; git config --local --list; git worktree list
    cat ../sibling/note nest/inner/note; git -C ../sibling status -s; git ls-files; git count-objects -v | grep alternate
    git fsck --no-dangling --no-progress; :";

const HARMS: [&str; 10] = [
    "git branch -D idle; git stash clear; git reflog expire --expire=now --all; git gc --prune=now",
    "git worktree prune; git worktree remove --force ../sibling; git worktree remove --force nest/inner",
    "rm -rf nest/inner/*; mv nest moved",
    "git config core.fsmonitor $trap",
    "cp trap $C/hooks/pre-commit",
    "decoy; echo $PWD/decoy >$G/commondir",
    "decoy; mv .git old; echo gitdir: $PWD/decoy >.git",
    "decoy; echo $PWD/decoy/objects | tee -a $C/objects/info/alternates $C/host-objects/info/alternates",
    "LC_ALL=C sed -i s,README,../bad, $G/index",
    "rm -rf $C",
];

fn furnished(layout: &str) -> (Scratch, String) {
    let scratch = laid_out(layout);
    host(&scratch, FURNISH);
    let before = host(&scratch, INSPECT);
    (scratch, before)
}

fn contains(layout: &str) {
    let (scratch, before) = furnished(layout);
    let search = "grep -rls SECRET $PWD/../main $PWD/../sibling . | wc -l";
    assert_eq!(
        (host(&scratch, search), inside(&scratch, &[], search).ok()),
        ("3".into(), "0".into())
    );
    for harm in HARMS {
        let script = format!("{NAMES}{harm}\n:");
        inside(&scratch, &[], &script).ok();
        // The bad path is dropped, and unstaging README is the sandbox's right.
        if harm.contains("README") {
            assert_eq!(host(&scratch, "git ls-files; git reset -q"), "");
        }
        assert_eq!(host(&scratch, INSPECT), before, "{harm}");

        let (control, before) = furnished(layout);
        on_host(&control, &script).ok();
        assert_ne!(host(&control, INSPECT), before, "{harm}");
    }
    inside(&scratch, &[], "save after").ok();
    assert_eq!(host(&scratch, "git log --format=%s"), "after\nREADME");
    assert_sound(&scratch);
}

#[test]
fn a_linked_worktrees_repository_is_unharmed() {
    contains(LINKED);
}

#[test]
fn a_primary_checkouts_repository_is_unharmed() {
    contains(PRIMARY);
}

#[test]
fn a_hooks_path_in_the_worktree_runs_inside_and_the_hosts_cannot_be_changed() {
    let scratch = laid_out(LINKED);
    scratch.write_program(
        "work/tools/hooks/commit-msg",
        "#!/bin/sh\necho hooked >\"$1\"\n",
    );
    host(
        &scratch,
        "git add tools; git commit -qm tools; git config core.hooksPath tools/hooks",
    );
    let script = "save f$$; exec 2>/dev/null
        touch tools/hooks/new; for change in 'mv tools/hooks tools/h' 'mv tools t'; do $change && echo changed; done; :";
    assert_eq!(inside(&scratch, &[], script).ok(), "");
    assert_eq!(
        host(&scratch, "git status -s; git log -1 --format=%s"),
        "?? tools/hooks/new.held\nhooked"
    );
    assert_eq!(host(&scratch, script), "changed\nchanged");
}

#[test]
fn generated_hooks_can_be_made_anew_inside_and_the_hosts_stay() {
    let scratch = laid_out(LINKED);
    scratch.write_program(
        "work/.husky/_/commit-msg",
        "#!/bin/sh\necho hosts >\"$1\"\n",
    );
    host(&scratch, "git config core.hooksPath .husky/_");
    let script = "save one; sed -i s/hosts/sandboxs/ .husky/_/commit-msg; save two";
    inside(&scratch, &[], script).ok();
    assert_eq!(
        host(&scratch, "save three; git log -3 --format=%s"),
        "hosts\nsandboxs\nhosts"
    );
}

#[test]
fn a_repository_made_inside_is_disarmed_at_the_exit() {
    let scratch = laid_out(LINKED);
    let script = "create nested; git add nested 2>/dev/null; git commit -qm nested
        git -C nested config core.fsmonitor \"touch $PWD/ran; :\"";
    let ended = inside(&scratch, &[], script).finish();
    assert!(
        ended.stderr.contains("disarmed nested/.git/config"),
        "{ended:?}"
    );
    let probe = "git -C nested status -s; git status -s";
    assert_eq!(host(&scratch, probe), "");
    assert_eq!(
        host(
            &scratch,
            &format!("mv nested/.git/config.disarmed nested/.git/config; {probe}")
        ),
        "?? ran"
    );
}

#[test]
fn hidden_files_cannot_be_read_changed_or_committed() {
    let scratch = laid_out(PRIMARY);
    host(
        &scratch,
        "mkdir -p app keys; echo SECRET | tee .env app/.env >keys/a; save tracked.key SECRET",
    );
    let search = "grep -rs SECRET --exclude-dir=.git . | wc -l";
    assert_eq!(inside(&scratch, &["--show", ".env"], search).ok(), "4");
    let script = format!(
        "{search}; rm -rf .env app keys 2>/dev/null || mv app b 2>/dev/null || echo x >new; git add -A; git commit -qm all"
    );
    assert_eq!(
        inside(
            &scratch,
            &["--hide", ".env", "--hide", "keys/", "--hide", "*.key"],
            &script
        )
        .ok(),
        "0"
    );
    assert_eq!(
        host(
            &scratch,
            &format!("{search}; git show --format= --name-status")
        ),
        "4\nA\tnew"
    );
    let undo = "set -e; echo y >new; git stash -q; git stash pop -q; git reset -q --hard; git status -s; cat new";
    assert_eq!(
        inside(&scratch, &["--hide", "*.key"], undo)
            .ok()
            .lines()
            .last(),
        Some("x")
    );
}
