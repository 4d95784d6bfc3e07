//! What holds for each of the four agents.

use cofferdam_testkit::model::{ASK_ME, LAST_WORDS, QUESTION};
use cofferdam_testkit::{Finish, eventually};

use super::{COMMIT, KEY, Project};

struct Agent {
    name: &'static str,
    key: &'static str,
    /// The header that the model must get.
    header: (&'static str, &'static str),
    instructions: &'static str,
    /// A file with a choice of model, and a credential that must stay behind.
    settings: (&'static str, &'static str),
    model: &'static str,
    headless: &'static [&'static str],
    resume: &'static [&'static str],
    /// What the screen shows once it takes a prompt.
    ready: &'static str,
    first_state: &'static str,
    /// The key that switches to a mode in which it asks questions, and what the screen then shows.
    allow_questions: Option<(&'static str, &'static str)>,
    /// Whether it calls no host but its API's.
    quiet: bool,
}

const CLAUDE: Agent = Agent {
    name: "claude",
    key: "ANTHROPIC_API_KEY",
    header: ("x-api-key", ""),
    instructions: ".claude/CLAUDE.md",
    settings: (
        ".claude/settings.json",
        r#"{"model": "claude-sonnet-4-5", "env": {"TOKEN": "CREDENTIAL"}}"#,
    ),
    model: "claude-sonnet-4-5",
    headless: &["-p"],
    resume: &["--continue", "-p"],
    ready: "bypass permissions on",
    first_state: "idle",
    allow_questions: None,
    quiet: true,
};

const CODEX: Agent = Agent {
    name: "codex",
    key: "OPENAI_API_KEY",
    header: ("authorization", "Bearer "),
    instructions: ".codex/AGENTS.md",
    settings: (
        ".codex/config.toml",
        "model = 'gpt-5.5'\n[mcp_servers.x]\ncommand = 'x'\nargs = ['CREDENTIAL']",
    ),
    model: "gpt-5.5",
    headless: &["exec"],
    resume: &["exec", "resume", "--last"],
    ready: "YOLO mode",
    first_state: "starting",
    allow_questions: Some(("BTab", "Plan mode")),
    quiet: true,
};

const GEMINI: Agent = Agent {
    name: "gemini",
    key: "GEMINI_API_KEY",
    header: ("x-goog-api-key", ""),
    instructions: ".gemini/GEMINI.md",
    settings: (
        ".gemini/settings.json",
        r#"{"model": {"name": "gemini-2.5-flash"}, "mcpServers": {"x": {"command": "CREDENTIAL"}}}"#,
    ),
    model: "gemini-2.5-flash",
    headless: &["-p"],
    resume: &["--resume", "latest", "-p"],
    ready: "Type your message",
    first_state: "idle",
    allow_questions: None,
    quiet: true,
};

const OPENCODE: Agent = Agent {
    name: "opencode",
    key: "OPENAI_API_KEY",
    header: ("authorization", "Bearer "),
    instructions: ".config/opencode/AGENTS.md",
    settings: (
        ".config/opencode/opencode.jsonc",
        r#"{"model": "openai/gpt-5", /* mine */ "provider": {"openai": {"options": {"apiKey": "CREDENTIAL"}}}}"#,
    ),
    model: "gpt-5",
    headless: &["run"],
    resume: &["run", "--continue"],
    ready: "Ask anything",
    first_state: "idle",
    allow_questions: None,
    quiet: false,
};

fn commits_and_resumes(agent: &Agent) {
    let project = Project::new(COMMIT);
    let (settings, text) = agent.settings;
    project.write(format!("home/{settings}"), text.replace("CREDENTIAL", KEY));
    project.write(
        format!("home/{}", agent.instructions),
        "The user's own instructions.",
    );
    for login in [
        ".claude/.credentials.json",
        ".codex/auth.json",
        ".gemini/oauth_creds.json",
    ] {
        project.write(format!("home/{login}"), KEY);
    }
    let turn = |args, prompt| {
        let outcome = project
            .start("run", &[agent.name])
            .args(args)
            .arg(prompt)
            .env(agent.key, KEY)
            .finish();
        assert!(
            !(agent.quiet && outcome.stderr.contains("cofferdam: refused")),
            "{outcome:#?}"
        );
        outcome.ok()
    };

    assert!(turn(agent.headless, "The first prompt.").contains(LAST_WORDS));
    assert_eq!(project.commits(), 1);
    let requests = project.model.take_requests();
    let (header, scheme) = agent.header;
    assert!(
        requests
            .iter()
            .all(|request| request.headers[header] == format!("{scheme}{KEY}"))
    );
    let sent = |text| {
        requests
            .iter()
            .any(|request| request.body.contains(text) || request.path.contains(text))
    };
    assert!(sent("The user's own instructions.") && sent(agent.model) && !sent(KEY));
    assert!(sent("/.cofferdam/guest install NAME"));
    assert_eq!(
        project.git("work", &["status", "--porcelain", "--ignored"]),
        ""
    );

    std::fs::remove_file(project.path(format!("home/{}", agent.instructions))).unwrap();
    turn(agent.resume, "The second prompt.");
    let has_both =
        |body: &str| body.contains("The first prompt.") && body.contains("The second prompt.");
    assert!(
        project
            .model
            .take_requests()
            .iter()
            .any(|request| has_both(&request.body))
    );
    assert_eq!(project.commits(), 2);

    let holds = |text| {
        project
            .command("grep")
            .args(["-rqF", text, "../home/.local/state"])
            .finish()
            .status
            == Some(0)
    };
    assert!(holds("The first prompt.") && !holds(KEY));
    let copies = format!(
        "cat ../home/.local/state/cofferdam/sandboxes/*/home/{}; true",
        agent.instructions
    );
    assert!(
        !project
            .command("sh")
            .args(["-c", &copies])
            .ok()
            .contains("The user's own")
    );
}

fn starts_at_its_prompt_and_reports_its_state(agent: &Agent) {
    let project = Project::new(&format!(
        "until [ -e release ]; do sleep 0.1; done; {COMMIT}"
    ));
    let pane = project.open_terminal(project.start("run", &[agent.name]).env(agent.key, KEY));
    let reaches = |state| {
        let outcome = project
            .cofferdam(&["wait", "--until", state, "--timeout", "120"])
            .finish();
        assert_eq!(outcome.status, Some(0), "{outcome:?}\n{}", pane.expect(""));
        assert_eq!(
            project.cofferdam(&["ps", "--json"]).finish().json()["sandboxes"][0]["state"],
            state
        );
    };
    // Agents disregard an Enter that comes right after a paste, or as a question opens.
    let press_enter_until = |state| {
        eventually(&format!("Enter makes it {state}"), || {
            pane.tmux(&["send-keys", "Enter"]);
            project
                .cofferdam(&["wait", "--until", state, "--timeout", "2"])
                .finish()
                .status
                == Some(0)
        });
    };
    let write = |text: &str| {
        pane.tmux(&["send-keys", "-l", text]);
        pane.expect(text)
    };
    pane.expect(agent.ready);
    reaches(agent.first_state);

    write("Do the task");
    press_enter_until("working");
    project.write("work/release", "");
    reaches("idle");
    assert_eq!(project.commits(), 1);
    pane.expect(LAST_WORDS);

    if let Some((key, mode)) = agent.allow_questions {
        // The key is ignored until the hook that said `idle` returns, and a second press would
        // switch back. Text typed after it shows when a press has been dealt with.
        let mut presses = 0;
        eventually(&format!("{key} gives {mode}"), || {
            presses += 1;
            pane.tmux(&["send-keys", key]);
            write(&format!("({presses})")).contains(mode)
        });
    }
    write(ASK_ME);
    press_enter_until("working,needs-input");
    pane.expect(QUESTION);
    reaches("needs-input");
    press_enter_until("idle");
}

macro_rules! test_each {
    ($($module:ident: $agent:ident),*) => {$(
        mod $module {
            #[test]
            fn commits_and_resumes() {
                super::commits_and_resumes(&super::$agent);
            }

            #[test]
            fn starts_at_its_prompt_and_reports_its_state() {
                super::starts_at_its_prompt_and_reports_its_state(&super::$agent);
            }
        }
    )*};
}

test_each!(claude: CLAUDE, codex: CODEX, gemini: GEMINI, opencode: OPENCODE);
