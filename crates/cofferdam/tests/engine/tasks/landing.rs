//! A sandbox's work, reviewed, landed and cleared away.

use cofferdam_testkit::engine::DEBIAN_12;
use cofferdam_testkit::{Finish, Pty, eventually, signal};
use rustix::process::Signal;

use super::{inside, start, verb};
use crate::scratch;

#[test]
fn a_hook_lands_and_runs_only_after_a_yes() {
    let scratch = scratch().with_worktree();
    scratch.write_program("main/hooks/post-merge", "#!/bin/sh\n");
    scratch.git("main", &["add", "."]);
    scratch.git("main", &["commit", "-qm", "hook"]);
    scratch.git("main", &["config", "core.hooksPath", "hooks"]);
    scratch.git("main", &["config", "core.pager", "sed s/^/paged:/"]);
    start(&scratch, "job", &[]);
    inside(
        &scratch,
        "job",
        "printf 'touch ../ran # \\033]52;c;eA==\\007\\n' >>hooks/post-merge; git commit -qam hook",
    );

    let shown = Pty::spawn(&verb(&scratch, &["diff", "job"])).expect("touch ../ran");
    assert!(
        shown.contains("paged:\x1b[33mreview hooks/post-merge") && !shown.contains("\x1b]52"),
        "{shown:?}"
    );
    verb(&scratch, &["merge", "job"])
        .finish()
        .failed(1, "merge_needs_yes");
    assert_eq!(scratch.read("main/hooks/post-merge"), "#!/bin/sh\n");
    let mut merge = Pty::spawn(&verb(&scratch, &["merge", "job"]));
    merge.expect("Merge it?");
    merge.send("y\r");
    merge.expect("Run it?");
    assert!(!scratch.path("ran").exists());
    merge.send("y\r");
    assert!(merge.wait().success() && scratch.path("ran").exists());
    verb(&scratch, &["rm", "--worktree", "job"])
        .finish()
        .failed(1, "sandbox_busy");
    assert!(
        verb(&scratch, &["rm", "--worktree", "--force", "job"])
            .ok()
            .ends_with("branch job")
    );
}

#[test]
fn a_merge_that_is_killed_ends_whole() {
    let scratch = scratch().with_worktree();
    start(&scratch, "job", &[]);
    inside(
        &scratch,
        "job",
        "touch a b c; git add .; git commit -qm three",
    );
    scratch.write("main/.git/info/attributes", "b filter=slow\n");
    let slow = "touch ../half; until [ -e ../go ]; do sleep 0.05; done; cat";
    scratch.git("main", &["config", "filter.slow.smudge", slow]);
    let mut merge = verb(&scratch, &["merge", "job", "--yes"]).spawn().unwrap();
    eventually("the checkout is half done", || {
        scratch.path("half").exists()
    });
    signal(merge.id(), Signal::KILL);
    merge.wait().unwrap();
    scratch.write("go", "");
    eventually("the branch has moved", || {
        scratch.git("main", &["log", "-1", "--format=%s"]) == "three"
    });
    assert_eq!(scratch.git("main", &["status", "--short"]), "");
}

#[test]
fn a_dockerfile_that_was_merged_still_needs_trust() {
    let scratch = scratch().with_worktree();
    scratch.write("main/Dockerfile", format!("FROM {DEBIAN_12}\n"));
    scratch.write(
        "main/.devcontainer.json",
        r#"{"build": {"dockerfile": "Dockerfile"}}"#,
    );
    scratch.git("main", &["add", "."]);
    scratch.git("main", &["commit", "-qm", "image"]);
    verb(&scratch, &["build"]).ok();
    let run = |branch| verb(&scratch, &["run", "--worktree", branch, "--", "ls", "/"]).finish();
    run("before").ok();
    start(&scratch, "job", &[]);
    inside(
        &scratch,
        "job",
        "echo 'RUN touch /planted' >>Dockerfile; git commit -qam planted",
    );
    verb(&scratch, &["merge", "job"]).ok();
    start(&scratch, "after", &[]);
    let copy = verb(&scratch, &["path", "after"]).ok();
    for outcome in [".", &copy].map(|folder| verb(&scratch, &["-C", folder, "build"]).finish()) {
        assert!(
            outcome.status != Some(0) && outcome.stderr.contains("changed_in_sandbox"),
            "{outcome:?}"
        );
    }
    verb(&scratch, &["stop", "--all"]).ok();
    verb(&scratch, &["trust", "--changes"]).ok();
    verb(&scratch, &["build"]).ok();
    assert!(run("later").ok().contains("planted"));
}

#[test]
fn discarded_work_comes_back_by_the_command_that_is_named() {
    let scratch = scratch().with_worktree();
    start(&scratch, "job", &[]);
    inside(
        &scratch,
        "job",
        "echo draft >notes; git worktree add -q inner",
    );
    assert!(
        verb(&scratch, &["stop", "job"])
            .finish()
            .stderr
            .contains("inner is a worktree that was added inside")
    );
    std::fs::remove_dir_all(verb(&scratch, &["path", "job"]).ok() + "/inner").unwrap();
    verb(&scratch, &["rm", "--worktree", "job"])
        .finish()
        .failed(1, "unlanded_work");
    let told = verb(&scratch, &["rm", "--worktree", "--discard", "job"])
        .finish()
        .stderr;
    let (_, words) = told.split_once("back: cofferdam ").expect(&told);
    let words = Vec::from_iter(words.split_whitespace().take_while(|it| *it != "AGENT"));
    assert_eq!(
        verb(&scratch, &words)
            .args(["--image", DEBIAN_12, "--", "cat", "notes"])
            .ok(),
        "draft"
    );
}

#[test]
fn the_library_steers_and_lands_a_task() {
    let scratch = scratch().with_worktree();
    let example = std::path::Path::new(env!("CARGO_BIN_EXE_cofferdam"))
        .with_file_name("examples/land_a_task");
    let printed = scratch
        .command(example)
        .current_dir(scratch.path("main"))
        .arg(DEBIAN_12)
        .ok();
    assert!(
        printed.contains("changed: greeting") && printed.contains("landed on main"),
        "{printed}"
    );
    assert_eq!(scratch.read("main/greeting"), "hello\n");
    assert_eq!(scratch.git("main", &["branch", "--list", "greet"]), "");
}
