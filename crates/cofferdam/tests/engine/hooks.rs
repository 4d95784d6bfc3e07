//! Relays, host commands and mapped programs.

use cofferdam_testkit::{Finish, eventually};

use crate::run::run;
use crate::scratch;

#[test]
fn a_relayed_line_never_arrives_before_its_commit() {
    let scratch = scratch().with_worktree();
    scratch.write("state/other.status", "canary");
    let status = scratch.path("state/my.status");
    let script = format!(
        "ls {0}; for n in $(seq 10); do git commit -qm $n --allow-empty; git rev-parse HEAD >>{1}; sleep 0.03; done; : >{0}/planted",
        scratch.path("state").display(),
        status.display()
    );
    let mut command = run(
        &scratch,
        &["--rm", "--relay", status.to_str().unwrap()],
        &script,
    );
    let running = std::thread::spawn(move || command.ok());
    eventually("the last line arrives", || {
        let lines = std::fs::read_to_string(&status).unwrap_or_default();
        lines.lines().last().into_iter().for_each(|commit| {
            drop(scratch.git("main", &["merge-base", "--is-ancestor", commit, "task"]))
        });
        lines.lines().count() == 10
    });
    assert_eq!(
        running.join().unwrap(),
        "",
        "the folder shows no other task's file"
    );
    assert!(!scratch.path("state/planted").exists());

    let folder = scratch.path("state").display().to_string();
    assert_eq!(
        run(
            &scratch,
            &["--rm", "--mount", &folder],
            &format!("cat {folder}/other.status")
        )
        .ok(),
        "canary"
    );
}

#[test]
fn a_host_command_runs_only_with_its_prefix_and_no_shell() {
    let scratch = scratch().with_worktree();
    let report = format!(
        "#!/bin/sh\nprintf '[%s]' \"$@\"; git -C {} log -1 --format=%s task; echo warned >&2; exit 3\n",
        scratch.path("main").display()
    );
    let program = scratch
        .write_program("bin/report", report)
        .display()
        .to_string();
    let script = format!(
        r#"git commit -qm fresh --allow-empty; {program} apply 'my task' '$(id);' ''; echo $?; {program} apply other; echo $?
        echo >>{program} || echo fixed; /opt/host/bin/list -d /"#
    );
    let allowed = format!("{program} apply 'my task'");
    let outcome = run(
        &scratch,
        &[
            "--rm",
            "--host-command",
            &allowed,
            "--map-program=/opt/host/bin/list=ls",
        ],
        &script,
    )
    .finish();
    assert_eq!(
        outcome.ok(),
        "[apply][my task][$(id);][]fresh\n3\n126\nfixed\n/"
    );
    // The caller is told, and so is the user.
    for text in [
        "warned\n",
        "cofferdam: no --host-command allows",
        "cofferdam: refused a call of",
    ] {
        assert!(outcome.stderr.contains(text), "{outcome:?}");
    }

    let unmapped = run(&scratch, &["--rm", "--map-program=/opt/absent"], "true").finish();
    assert!(
        unmapped
            .failed(125, "sandbox_not_started")
            .contains("no program `absent`")
    );
}
