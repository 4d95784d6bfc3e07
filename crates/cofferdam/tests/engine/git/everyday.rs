//! Ordinary git inside, and what the host sees of it meanwhile.

use cofferdam_testkit::web::{MockWeb, git_backend, reply};
use cofferdam_testkit::{Finish, Pty, eventually};

use super::{LINKED, PRIMARY, assert_sound, hold, host, inside, laid_out};

const VIEW: &str =
    "git rev-parse HEAD; git branch --show-current; git --no-optional-locks status --porcelain";

fn works_live(layout: &str, transport: &str) {
    let (scratch, options) = (laid_out(layout), ["--transport", transport]);
    host(
        &scratch,
        "git switch -qc base; save shared theirs; git switch -q --detach task",
    );
    let mut sandbox = hold(&scratch, &options, "");
    for script in [
        "echo ours >shared; git add shared",
        "git commit -qm one; git switch -qc fm/1; git commit -q --amend -m two",
        "echo 2 >README; git stash -q; git tag -am v1 v1; git config alias.all 'log --all'; git all >/dev/null",
        "git merge -q base >/dev/null && exit 1",
        "git merge --abort; git rebase base >/dev/null && exit 1",
        "echo both >shared; git add shared; git rebase --continue >/dev/null; git stash pop -q",
    ] {
        let view = inside(&scratch, &options, &format!("{script}\n{VIEW}")).ok();
        eventually(&format!("the host shows {view:?}, after {script}"), || {
            host(&scratch, VIEW) == view
        });
    }
    // A live sync may hold the index's lock for a moment.
    host(
        &scratch,
        "until git commit -qam users; do sleep 0.1; done; git branch -f base HEAD",
    );
    let script = "until [ \"$(git log -1 --format=%s base)\" = users ]; do sleep 0.05; done; git status -s; save last";
    assert_eq!(inside(&scratch, &options, script).ok(), "");
    assert_eq!(sandbox.status(), Some(0));
    assert_eq!(
        host(&scratch, "git status -sb; git log --format=%s"),
        "## fm/1\nlast\nusers\ntwo\nshared\nREADME"
    );
    assert_eq!(
        host(&scratch, "git log -1 --format='%an %ae'; git tag"),
        "Test User test@example.invalid"
    );
    assert_sound(&scratch);
}

#[test]
fn a_linked_worktree_is_synced_live_over_the_socket() {
    works_live(LINKED, "socket");
}

#[test]
fn a_primary_checkout_is_synced_live_over_stdio() {
    works_live(PRIMARY, "stdio");
}

#[test]
fn the_repositorys_hooks_run_inside_and_the_summary_tells_the_rest() {
    let scratch = laid_out(LINKED);
    scratch.write_program(
        "main/.git/hooks/commit-msg",
        "#!/bin/sh\necho \"on $(uname -n)\" >\"$1\"\n",
    );
    let script = "save one; save .envrc; git branch -f main 2>/dev/null";
    let shown =
        Pty::spawn(&inside(&scratch, &["--name", "box"], script)).expect("may run or obey it");
    for line in [
        "task: 2 commits, 2 files changed",
        "main is parked at refs/cofferdam/box/heads/main",
        "review .envrc (added)",
    ] {
        assert!(shown.contains(line), "{shown}");
    }
    assert_eq!(
        host(&scratch, "git log -1 --format=%s; git log --format=%s main"),
        "on cofferdam\nREADME"
    );

    let told = scratch
        .cofferdam(&["sync", "--json", "box"])
        .finish()
        .json();
    let git = &told["sandboxes"][0]["git"];
    assert_eq!(
        (&git["branch"], &git["sensitive_files"][".envrc"]),
        (&"task".into(), &"added".into())
    );
    let quiet = inside(&scratch, &["--name", "box"], "save two").finish();
    assert_eq!((quiet.ok(), quiet.stderr), (String::new(), String::new()));
}

#[test]
fn a_worktree_that_is_added_inside_works_in_later_runs_and_its_branch_arrives() {
    let scratch = laid_out(PRIMARY);
    for script in [
        "git worktree add -q -b side .trees/side; cd .trees/side; save one",
        "cd .trees/side; save two",
    ] {
        let ended = inside(&scratch, &[], script).finish();
        let is_told = ended
            .stderr
            .contains("side is a worktree that was added inside");
        assert_eq!(
            (ended.ok().as_str(), is_told),
            ("", script.starts_with("git"))
        );
    }
    assert_eq!(
        host(
            &scratch,
            "git status -s; git log -2 --format=%s side; git worktree list | wc -l"
        ),
        "?? .trees/\ntwo\none\n1"
    );
}

#[test]
fn a_fetch_and_a_push_go_through_the_broker_and_the_host_confirms_the_push() {
    let scratch = laid_out(&format!(
        "{LINKED}; git clone -q --bare main forge/a.git; git -C forge/a.git branch -qD task; cd main
        git remote add origin https://forge.test/a.git; git remote add mirror https://mirror.test/a.git"
    ));
    let root = scratch.path("forge");
    let web = MockWeb::start(move |seen| match seen.header("authorization") {
        "" if seen.path.contains("receive-pack") => reply(401, ""),
        _ => git_backend(&root, seen),
    });
    let script = "git fetch -q --all; git rev-parse -q --verify mirror/main >/dev/null
        if git ls-remote https://stranger.test/a.git 2>/dev/null; then exit 1; fi
        git switch -qc fm/1; save one; git push -qu origin fm/1
        git push -q origin HEAD:main 2>&1 | grep -o 'refs/heads/main is not one of'";
    let mut run = inside(
        &scratch,
        &["--net", "allowlist", "--secret", "TOKEN=forge.test"],
        script,
    );
    web.intercept(&mut run).env("TOKEN", "made-up-token");
    let authority = run
        .get_envs()
        .find(|(name, _)| *name == "SSL_CERT_FILE")
        .unwrap()
        .1
        .unwrap()
        .to_owned();
    assert_eq!(
        run.env("GIT_SSL_CAINFO", authority).ok(),
        "refs/heads/main is not one of"
    );
    assert_eq!(host(&scratch, "git status -sb"), "## fm/1...origin/fm/1");
    assert_eq!(
        host(
            &scratch,
            "git -C ../forge/a.git branch --format='%(refname:short) %(subject)'"
        ),
        "fm/1 one\nmain README"
    );
}
