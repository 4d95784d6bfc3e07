//! Subscriptions: a token that stays on the host, and a login that sandboxes share.

use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use cofferdam_testkit::model::{LAST_WORDS, Tokens};
use cofferdam_testkit::{Finish, Pane, eventually};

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
            ..Tokens::default()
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
fn a_key_that_a_login_stored_reaches_later_sandboxes() {
    let (project, _port) = (Project::new(COMMIT), CALLBACK_PORT.lock());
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

/// OpenAI's login calls back to one fixed port, which each login of Codex or opencode publishes.
static CALLBACK_PORT: Mutex<()> = Mutex::new(());

/// Does what the browser does once the user has signed in.
fn call_back(project: &Project, pane: &Pane<'_>) {
    let screen = pane.expect("state=").replace(['\n', '│'], "");
    let (_, state) = screen.rsplit_once("state=").unwrap();
    let state = state.split(['&', ' ']).next().unwrap();
    let url = format!("http://127.0.0.1:1455/auth/callback?code=made-up&state={state}");
    project.command("curl").args(["-fsSL", &url]).ok();
}

/// The agent commits with the newest token, which no sandbox's files hold.
fn works_with_its_login(project: &Project, args: &[&str]) {
    let (before, shown) = (project.commits(), project.start("run", args).ok());
    assert!(shown.contains(LAST_WORDS), "{shown}");
    assert_eq!(project.commits(), before + 1);
    let token = format!("access-{}", project.model.tokens().issued);
    for request in project.model.take_requests() {
        assert_eq!(request.headers["authorization"], format!("Bearer {token}"));
    }
    let holds_it = |folder| {
        let folder = project.path("home/.local/state/cofferdam").join(folder);
        let found = project
            .command("grep")
            .args(["-rqF", &token])
            .arg(folder)
            .finish();
        found.status == Some(0)
    };
    assert!(holds_it("logins") && !holds_it("sandboxes"));
}

fn expire(project: &Project, file: &str, member: &str, value: serde_json::Value) {
    let stored = format!("home/.local/state/cofferdam/logins/{file}");
    let mut login: serde_json::Value = serde_json::from_str(&project.read(&stored)).unwrap();
    *login.pointer_mut(member).unwrap() = value;
    project.write(&stored, login.to_string());
}

#[test]
fn codex_logs_in_by_the_browser_and_a_login_that_is_given_up_keeps_the_last() {
    let (project, _port) = (Project::new(COMMIT), CALLBACK_PORT.lock());
    let pane = project.open_terminal(&project.start("login", &["codex"]));
    call_back(&project, &pane);
    pane.expect("codex will use this login");
    works_with_its_login(&project, &["codex", "exec", "Go"]);

    pane.enter("clear; echo again-$?");
    pane.expect("again-0");
    pane.enter("sh ../launch");
    pane.expect("state=");
    pane.tmux(&["send-keys", "C-c"]);
    pane.expect("login_failed");
    expire(
        &project,
        "codex/auth.json",
        "/last_refresh",
        "2020-01-01T00:00:00Z".into(),
    );
    works_with_its_login(&project, &["codex", "exec", "Go"]);
    assert_eq!(
        project.model.tokens(),
        Tokens {
            issued: 2,
            ..Tokens::default()
        }
    );
}

#[test]
fn opencode_logs_in_by_the_browser() {
    let (project, _port) = (Project::new(COMMIT), CALLBACK_PORT.lock());
    let method = "--method=ChatGPT Pro/Plus (browser)";
    let login = project.start(
        "login",
        &[
            "opencode",
            "--",
            "auth",
            "login",
            "--provider=openai",
            method,
        ],
    );
    let pane = project.open_terminal(&login);
    call_back(&project, &pane);
    pane.expect("opencode will use this login");
    works_with_its_login(&project, &["opencode", "run", "Go"]);
}

#[test]
fn one_providers_token_never_goes_to_another() {
    let project = Project::new("true");
    let session =
        r#"{"type": "oauth", "access": "access-0", "refresh": "refresh-0", "expires": 1}"#;
    project.write(
        "home/.local/state/cofferdam/logins/opencode/auth.json",
        format!(r#"{{"openai": {session}, "anthropic": {session}, "other": {session}}}"#),
    );
    let script = r#"ask() { curl -so /dev/null -w '%{http_code} ' "$@"; }
        for provider in other anthropic openai; do
            token=cofferdam-placeholder-login-$provider
            ask -H "authorization: Bearer $token-access" -d '{}' https://api.openai.com/v1/responses
            ask -d "grant_type=refresh_token&refresh_token=$token-refresh" https://auth.openai.com/oauth/token
        done"#;
    let mut run = project.start("run", &["--agent", "opencode", "-c", script]);
    assert_eq!(run.ok(), "403 403 403 403 200 200 ");
    assert_eq!(project.model.take_requests().len(), 1);
}

#[test]
fn gemini_logs_in_by_a_code_and_its_login_is_refreshed() {
    let project = Project::new(COMMIT);
    let pane = project.open_terminal(&project.start("login", &["gemini"]));
    pane.expect("authorization code");
    pane.enter("made-up");
    pane.expect("Type your message");
    pane.tmux(&["send-keys", "-l", "/quit"]);
    pane.expect("/quit");
    // It disregards an Enter that comes right after a paste.
    eventually("it quits", || {
        thread::sleep(Duration::from_millis(300));
        pane.tmux(&["send-keys", "Enter"]);
        pane.expect("").contains("gemini will use this login")
    });
    works_with_its_login(&project, &["gemini", "-p", "Go"]);
    expire(
        &project,
        "gemini/oauth_creds.json",
        "/expiry_date",
        1.into(),
    );
    works_with_its_login(&project, &["gemini", "-p", "Go"]);
    assert_eq!(
        project.model.tokens(),
        Tokens {
            issued: 2,
            ..Tokens::default()
        }
    );
}

#[test]
fn gemini_moves_from_a_key_to_vertex() {
    let project = Project::new("true");
    let mut with_key = project.start("run", &["--agent", "gemini", "--", "true"]);
    with_key.env("GEMINI_API_KEY", KEY).ok();
    let vertex = "--env GOOGLE_GENAI_USE_VERTEXAI=true \
        --secret GOOGLE_API_KEY=aiplatform.googleapis.com,header=x-goog-api-key gemini -p Go";
    let mut run = project.start("run", &Vec::from_iter(vertex.split(' ')));
    assert!(run.env("GOOGLE_API_KEY", KEY).ok().contains(LAST_WORDS));
    let request = &project.model.take_requests()[0];
    assert_eq!(request.headers["host"], "aiplatform.googleapis.com");
    assert_eq!(request.headers["x-goog-api-key"], KEY);
}
