//! `--worktree`, and many sandboxes on one repository.

use std::thread;

use cofferdam_testkit::Finish;

use super::{PRIMARY, assert_sound, host, inside, laid_out};

const SETTINGS: &str =
    "[worktree]\nfolder = \"~/trees\"\ncopy = [\".env\"]\nshared_caches = [\"~/.cache/pkg\"]\n";

#[test]
fn eight_sandboxes_commit_at_once() {
    let scratch = laid_out(&format!(
        "{PRIMARY}; cd work; save .gitignore .env; echo copied >.env"
    ));
    scratch.write("home/.config/cofferdam/config.toml", SETTINGS);
    scratch.write("home/.cache/pkg/hosts", "");
    let work = |number: usize| {
        // They meet in the shared cache, so none commits before all are running.
        let script = format!(
            "touch ~/.cache/pkg/{number}; timeout 120 sh -c 'until [ $(ls ~/.cache/pkg | wc -l) = 8 ]; do sleep 0.1; done'
            for count in $(seq 10); do save {number}-$count; done; git branch extra{number}; cat .env"
        );
        inside(
            &scratch,
            &["--rm", "--worktree", &format!("fm/{number}")],
            &script,
        )
        .finish()
    };
    let ended = thread::scope(|scope| {
        let running: Vec<_> = (0..8)
            .map(|number| scope.spawn(move || work(number)))
            .collect();
        while !running.iter().all(|it| it.is_finished()) {
            host(
                &scratch,
                "git commit -qm users --allow-empty; git pack-refs --all; sleep 0.3",
            );
        }
        running
            .into_iter()
            .map(|it| it.join().unwrap())
            .collect::<Vec<_>>()
    });
    for (number, ended) in ended.iter().enumerate() {
        assert_eq!(
            (ended.ok().as_str(), ended.stderr.lines().count()),
            ("copied", 1),
            "{ended:?}"
        );
        let shown = format!(
            "cd ~/trees/*/fm+{number}; git status -sb; git rev-list --count extra{number} ^task; ls {number}-* | wc -l"
        );
        assert_eq!(host(&scratch, &shown), format!("## fm/{number}\n10\n10"));
    }
    assert_eq!(
        host(
            &scratch,
            "git for-each-ref refs/cofferdam; git status -s; ls ~/.cache/pkg"
        ),
        "hosts"
    );
    assert_sound(&scratch);

    host(&scratch, "cd ..; create other");
    assert_eq!(
        inside(&scratch, &["--rm"], "ls ~/.cache/pkg")
            .current_dir(scratch.path("other"))
            .ok(),
        ""
    );
}

#[test]
fn a_worktree_is_reused_and_outlasts_its_sandbox() {
    let scratch = laid_out(&format!("{PRIMARY}; cd work; mkdir sub; save sub/a"));
    let options = ["--name", "box", "--worktree", "fix"];
    let place = inside(&scratch, &options, "save one; touch draft; pwd")
        .current_dir(scratch.path("work/sub"))
        .ok();
    assert!(
        place.ends_with("/fix/sub") && !place.contains("/work/"),
        "{place}"
    );
    let again = inside(&scratch, &options, "git status -s").finish();
    assert_eq!(
        (again.ok().as_str(), again.stderr.as_str()),
        ("?? sub/draft", "")
    );
    scratch.cofferdam(&["rm", "box"]).ok();
    assert_eq!(
        host(
            &scratch,
            &format!("git status -sb; git log -1 --format=%s fix; ls {place}")
        ),
        "## task\none\na\ndraft\none"
    );
}
