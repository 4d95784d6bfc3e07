//! Subscriptions: a token that stays on the host, and a login that sandboxes share.

use std::thread;

use cofferdam_testkit::Finish;
use cofferdam_testkit::model::{LAST_WORDS, Tokens};

use super::{COMMIT, KEY, Project};

#[test]
fn a_subscription_token_is_brokered_even_from_a_list_of_variables() {
    let project = Project::new("true");
    project.write("names", "CLAUDE_CODE_OAUTH_TOKEN\n");
    let script = "echo $CLAUDE_CODE_OAUTH_TOKEN; claude -p Go";
    let mut run = project.start(
        "run",
        &[
            "--env-allowlist",
            "../names",
            "--agent",
            "claude",
            "-c",
            script,
        ],
    );
    let shown = run.env("CLAUDE_CODE_OAUTH_TOKEN", KEY).ok();
    assert_eq!(
        shown,
        format!("cofferdam-placeholder-CLAUDE_CODE_OAUTH_TOKEN\n{LAST_WORDS}")
    );
    assert_eq!(
        project.model.take_requests()[0].headers["authorization"],
        format!("Bearer {KEY}")
    );
}

#[test]
fn three_sandboxes_share_a_login_and_refresh_it_once() {
    let project = Project::new("true");
    let pane = project.open_terminal(&project.start("login", &["claude"]));
    pane.expect("Paste code");
    pane.enter("made-up#state");
    pane.expect("claude will use this login");

    let stored = "home/.local/state/cofferdam/logins/claude/.credentials.json";
    let mut login: serde_json::Value = serde_json::from_str(&project.read(stored)).unwrap();
    login["claudeAiOauth"]["expiresAt"] = 1.into();
    project.write(stored, login.to_string());
    // Each waits inside for the other two, so that all three find the token expired.
    let together =
        "touch $0; until [ -e a ] && [ -e b ] && [ -e c ]; do sleep 0.05; done; claude -p Go";
    project.write("shared/empty", "");
    thread::scope(|scope| {
        for name in ["a", "b", "c"] {
            let mut run = project.start(
                "run",
                &[
                    "--rm", "--agent", "claude", "--", "sh", "-c", together, name,
                ],
            );
            run.current_dir(project.path("shared"));
            scope.spawn(move || assert_eq!(run.ok(), LAST_WORDS));
        }
    });
    assert_eq!(
        project.model.tokens(),
        Tokens {
            issued: 2,
            reused: 0
        }
    );
    assert!(
        project
            .model
            .take_requests()
            .iter()
            .all(|request| request.headers["authorization"] == "Bearer access-2")
    );

    project.cofferdam(&["login", "--forget", "claude"]).ok();
    project
        .start("run", &["claude", "-p", "Go"])
        .finish()
        .failed(125, "missing_key");
}

#[test]
fn a_login_file_reaches_later_sandboxes_through_its_link() {
    let project = Project::new(COMMIT);
    project
        .start("login", &["codex", "--", "login", "status"])
        .finish()
        .failed(1, "login_failed");
    let mut login = project.start("login", &["codex", "--", "login", "--with-api-key"]);
    let output = login
        .stdin(std::fs::File::open(project.write("key", KEY)).unwrap())
        .output()
        .unwrap();
    cofferdam_testkit::Outcome::from(output).ok();

    project.start("run", &["codex", "exec", "Go"]).ok();
    assert_eq!(
        project.model.take_requests()[0].headers["authorization"],
        format!("Bearer {KEY}")
    );
    assert_eq!(project.commits(), 1);
}
