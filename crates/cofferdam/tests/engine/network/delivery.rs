//! The real git, Git LFS, gh and glab deliver a task to a mock forge, whose remote is an ssh URL.

use std::process::Command;

use cofferdam_testkit::forge::{MockForge, gitlab};
use cofferdam_testkit::{Finish, Scratch, engine};
use serde_json::json;

use super::{CANARY, TOOLS};
use crate::scratch;

/// gh reads this variable in place of GH_TOKEN for every host but GitHub's own.
const WITH_TOKEN: [&str; 4] = [
    "--secret",
    "GH_ENTERPRISE_TOKEN=forge.test",
    "--env",
    "GH_HOST=forge.test",
];

struct Task {
    scratch: Scratch,
    forge: MockForge,
}

impl Task {
    fn new() -> Self {
        let scratch = scratch().with_worktree();
        Self {
            forge: MockForge::start(&scratch, "forge.test", CANARY),
            scratch,
        }
    }

    fn run(&self, options: &[&str], script: &str) -> Command {
        let mut command =
            self.scratch
                .cofferdam(&["run", "--rm", "--image", TOOLS, "--net", "allowlist"]);
        self.forge
            .intercept(&mut command)
            .env("GH_ENTERPRISE_TOKEN", CANARY);
        command.args(options).args(["-c", script]);
        command
    }

    fn at_forge(&self, args: &[&str]) -> String {
        self.scratch.git(self.forge.folder(), args)
    }
}

#[test]
fn git_fetches_and_pushes_and_gh_opens_a_pull_request() {
    let task = Task::new();
    let logins = [".ssh/id_ed25519", ".config/gh/hosts.yml"].map(|file| format!("home/{file}"));
    let logins = logins
        .map(|file| task.scratch.write(file, "").display().to_string())
        .join(" ");
    let identity = [
        "-c",
        "user.name=Other",
        "-c",
        "user.email=other@example.invalid",
    ];
    let theirs = task.at_forge(
        &[
            &identity[..],
            &["commit-tree", "-p", "main", "-m", "theirs", "main^{tree}"],
        ]
        .concat(),
    );
    task.at_forge(&["update-ref", "refs/heads/main", &theirs]);

    // Over a megabyte, git first probes with an empty push, and then sends its pack in chunks.
    let script = format!(
        "set -e; for file in {logins} ~/.ssh ~/.config/gh; do test ! -e $file; done
        git fetch -q; git merge -q --ff-only origin/main
        head -c 2000000 /dev/urandom >large; git add large; git commit -qm ours
        git push -qu origin task
        gh pr create --title 'Add a file' --body Done"
    );
    assert_eq!(
        task.run(&WITH_TOKEN, &script).ok(),
        "https://forge.test/team/app/pull/1"
    );
    assert_eq!(
        task.at_forge(&["log", "--format=%s", "task"]),
        "ours\ntheirs\nfirst"
    );
    let [opened] = &task.forge.pull_requests()[..] else {
        panic!()
    };
    assert_eq!(
        json!([
            opened["title"],
            opened["headRefName"],
            opened["baseRefName"]
        ]),
        json!(["Add a file", "task", "main"])
    );
    assert_eq!(
        task.scratch.git("work", &["rev-parse", "@{upstream}"]),
        task.at_forge(&["rev-parse", "task"])
    );
    assert_eq!(
        task.scratch.git("work", &["remote", "get-url", "origin"]),
        "git@forge.test:team/app.git"
    );
}

#[test]
fn only_the_tasks_branches_move_at_the_forge_and_nothing_is_deleted() {
    let task = Task::new();
    let first = task.at_forge(&["rev-parse", "main"]);
    let script =
        "set -e; refused() { git push origin \"$@\" 2>&1 | grep -o 'cofferdam: [^)]*' | uniq; }
        git commit -qm ours --allow-empty; git push -q origin task
        git switch -qc fix; git tag v1; git push -q origin fix v1
        refused HEAD:main
        refused --delete task
        git commit -qm more --allow-empty; refused fix HEAD:main
        git switch -q --ignore-other-worktrees -C main; refused main; git switch -q fix";
    let not_ours = "cofferdam: refs/heads/main is not one of this task's branches";
    let deletion = "cofferdam: a sandbox may not delete refs/heads/task";
    assert_eq!(
        task.run(&WITH_TOKEN, script).ok(),
        [not_ours, deletion, not_ours, not_ours].join("\n")
    );
    let refs = || task.at_forge(&["for-each-ref", "--format=%(refname:short) %(subject)"]);
    assert_eq!(refs(), "fix ours\nmain first\ntask ours\nv1 ours");

    // A branch that was made inside moves only if the sandbox also made it at the forge.
    task.at_forge(&["branch", "colleague", "main"]);
    let script = "set -e; git switch -qc colleague; git commit -qm over --allow-empty
        git push -f origin colleague 2>&1 | grep -c 'not one of'; git switch -q fix; git push -q origin fix";
    assert_eq!(task.run(&WITH_TOKEN, script).ok(), "1");
    assert_eq!(
        refs(),
        "colleague first\nfix more\nmain first\ntask ours\nv1 ours"
    );

    // With the token inside, there is no guard, and the forge takes both.
    let unguarded = ["--allow", "forge.test", "--env", "GH_ENTERPRISE_TOKEN"];
    let url = "https://me:$GH_ENTERPRISE_TOKEN@forge.test/team/app.git";
    task.run(&unguarded, &format!("git push -q {url} HEAD:main :task"))
        .ok();
    assert!(task.at_forge(&["rev-parse", "main"]) != first && !refs().contains("task"));
}

#[test]
fn an_ssh_remote_is_fetched_with_no_token_and_a_private_one_names_the_option() {
    let task = Task::new();
    task.scratch
        .write("home/.ssh/config", "Host work\nHostName forge.test\n");
    task.scratch.git(
        "main",
        &["remote", "add", "aliased", "git@work:team/app.git"],
    );
    let refused = task.run(&[], "git fetch origin").finish();
    assert!(
        refused.status == Some(128) && refused.stderr.contains("--secret NAME=forge.test"),
        "{refused:?}"
    );

    task.forge.make_public();
    task.at_forge(&["branch", "news", "main"]);
    let script = "git fetch -q --multiple origin aliased && git branch -r --list '*/news' | xargs";
    assert_eq!(task.run(&[], script).ok(), "aliased/news origin/news");
}

#[test]
fn large_files_and_glab_reach_gitlab_and_no_token_comes_in() {
    let task = Task::new();
    let programs = [
        which::which("git-lfs").unwrap(),
        engine::tool("glab/bin/glab"),
    ];
    let [lfs, glab] = programs.map(|program| {
        let name = program.file_name().unwrap().display();
        format!("--mount={}:/usr/local/bin/{name}:ro", program.display())
    });
    let script = r#"set -e; git lfs install >/dev/null; git lfs track large >/dev/null
        head -c 3000000 /dev/urandom >large; git add .; git commit -qm ours; git push -qu origin task >&2
        git clone -qb task git@forge.test:team/app.git /tmp/copy; cmp large /tmp/copy/large
        glab mr create --title 'Add a file' --description Done --yes >&2
        curl -s https://forge.test/team/app.git/info/lfs/objects/batch \
            -d "{\"operation\": \"download\", \"objects\": [{\"oid\": \"$(sha256sum <large | cut -c-64)\"}]}""#;
    let options = [
        &lfs,
        &glab,
        "--secret=GITLAB_TOKEN=forge.test",
        "--env=GITLAB_HOST=forge.test",
    ];
    let batch = task.run(&options, script).env("GITLAB_TOKEN", CANARY).ok();
    let login = |batch: &str| {
        let batch: serde_json::Value = serde_json::from_str(batch).unwrap();
        let header = &batch["objects"][0]["actions"]["download"]["header"]["Authorization"];
        header.as_str().unwrap().to_owned()
    };
    assert!(login(&batch).starts_with("Cofferdam-Sealed "), "{batch}");
    assert_eq!(task.forge.pull_requests()[0]["title"], "Add a file");
    assert!(
        task.at_forge(&["show", "task:large"])
            .ends_with("size 3000000")
    );

    // With the token inside, the forge's own comes in too.
    let script = r#"curl -su "me:$GH_ENTERPRISE_TOKEN" https://forge.test/team/app.git/info/lfs/objects/batch \
        -d '{"operation": "download", "objects": [{"oid": "0"}]}'"#;
    let batch = task
        .run(&["--allow=forge.test", "--env=GH_ENTERPRISE_TOKEN"], script)
        .ok();
    assert_eq!(login(&batch), gitlab::lfs_login());
}
