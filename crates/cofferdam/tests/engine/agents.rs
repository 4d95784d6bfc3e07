//! The real agent CLIs, against the mock model. Their rules allow only their API hosts, which the
//! mock plays as the host's proxy.

use std::ops::Deref;
use std::process::Command;
use std::thread;

use cofferdam_testkit::engine::DEBIAN_12;
use cofferdam_testkit::model::{LAST_WORDS, MockModel, Tokens};
use cofferdam_testkit::{Finish, Scratch, eventually};

use crate::built_in_features::all_agents;

const KEY: &str = "made-up-key-that-stays-on-the-host";
const COMMIT: &str = "git commit --allow-empty --message from-the-agent";

/// A worktree whose sandboxes are removed at the end.
struct Project {
    scratch: Scratch,
    model: MockModel,
}

impl Project {
    fn new(command: &str) -> Self {
        Self { scratch: crate::scratch().with_worktree(), model: MockModel::start(command) }
    }

    /// A verb that starts a sandbox, in the image with every agent.
    fn start(&self, verb: &str, args: &[&str]) -> Command {
        let mut command = self.cofferdam(&[verb, "--image", all_agents(), "--net", "allowlist"]);
        self.model.intercept(&mut command).args(args);
        command
    }

    fn commits(&self) -> usize {
        self.git("main", &["log", "--format=%s", "task"]).matches("from-the-agent").count()
    }

    /// Whether one request since the last call held all of these.
    fn model_saw(&self, texts: &[&str]) -> bool {
        self.model.take_requests().iter().any(|request| texts.iter().all(|text| request.body.contains(text)))
    }

    fn tmux(&self, args: &[&str]) -> Command {
        let mut command = self.command("tmux");
        command.env("LANG", "C.UTF-8").args(["-f", "/dev/null", "-S"]).arg(self.path("tmux")).args(args);
        command
    }

    fn open_terminal(&self, launch: &Command) {
        let mut tmux =
            self.tmux(&["new-session", "-d", "-x", "200", "-y", "50", "sh", "-c", "\"$@\"; sleep 600", "-"]);
        tmux.envs(launch.get_envs().filter_map(|(name, value)| Some((name, value?))));
        tmux.arg(launch.get_program()).args(launch.get_args()).ok();
    }

    fn screen(&self) -> String {
        self.tmux(&["capture-pane", "-p", "-J"]).finish().stdout
    }

    fn wait_for(&self, text: &str) {
        eventually(&format!("the screen shows `{text}`"), || {
            thread::sleep(std::time::Duration::from_millis(200));
            self.screen().contains(text)
        });
    }
}

impl Deref for Project {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.scratch
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        if thread::panicking() {
            let _ = std::io::Write::write_all(&mut std::io::stderr(), self.screen().as_bytes());
        }
        self.tmux(&["kill-server"]).finish();
        self.cofferdam(&["stop"]).finish();
        self.cofferdam(&["rm"]).finish();
    }
}

#[test]
fn claude_is_built_into_an_image_and_commits_on_the_worktrees_branch() {
    let project = Project::new(&format!("! command -v codex && {COMMIT}"));
    let server = format!("localhost:{}", project.model.port());
    let mut run = project.cofferdam(&["run", "--base", DEBIAN_12, "--net", "allowlist", "--allow", &server]);
    run.args(["--env", &format!("ANTHROPIC_BASE_URL=http://{server}"), "--env", "ANTHROPIC_API_KEY=made-up"]);
    assert_eq!(project.model.intercept(&mut run).args(["claude", "-p", "Commit."]).ok(), LAST_WORDS);
    assert_eq!(project.commits(), 1);
    assert_eq!(project.git("work", &["status", "--porcelain"]), "");
}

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
}

const CLAUDE: Agent = Agent {
    name: "claude",
    key: "ANTHROPIC_API_KEY",
    header: ("x-api-key", ""),
    instructions: ".claude/CLAUDE.md",
    settings: (".claude/settings.json", r#"{"model": "claude-sonnet-4-5", "env": {"TOKEN": "CREDENTIAL"}}"#),
    model: "claude-sonnet-4-5",
    headless: &["-p"],
    resume: &["--continue", "-p"],
    ready: "bypass permissions on",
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
};

const GEMINI: Agent = Agent {
    name: "gemini",
    key: "GEMINI_API_KEY",
    header: ("x-goog-api-key", ""),
    instructions: ".gemini/GEMINI.md",
    settings: (".gemini/settings.json", r#"{"mcpServers": {"x": {"command": "CREDENTIAL"}}}"#),
    model: "",
    headless: &["-p"],
    resume: &["--resume", "latest", "-p"],
    ready: "Type your message",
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
};

fn commits_and_resumes(agent: &Agent) {
    let project = Project::new(COMMIT);
    let (settings, text) = agent.settings;
    project.write(format!("home/{settings}"), text.replace("CREDENTIAL", KEY));
    project.write(format!("home/{}", agent.instructions), "The user's own instructions.");
    for login in [".claude/.credentials.json", ".codex/auth.json", ".gemini/oauth_creds.json"] {
        project.write(format!("home/{login}"), KEY);
    }
    let turn =
        |args, prompt| project.start("run", &[agent.name]).args(args).arg(prompt).env(agent.key, KEY).ok();

    assert!(turn(agent.headless, "The first prompt.").contains(LAST_WORDS));
    assert_eq!(project.commits(), 1);
    let requests = project.model.take_requests();
    let (header, scheme) = agent.header;
    assert!(requests.iter().all(|request| request.headers[header] == format!("{scheme}{KEY}")));
    let sent = |text| requests.iter().any(|request| request.body.contains(text));
    assert!(sent("The user's own instructions.") && sent(agent.model) && !sent(KEY));

    turn(agent.resume, "The second prompt.");
    assert!(project.model_saw(&["The first prompt.", "The second prompt."]));
    assert_eq!(project.commits(), 2);

    let holds = |text| {
        project.command("grep").args(["-rqF", text, "../home/.local/state"]).finish().status == Some(0)
    };
    assert!(holds("The first prompt.") && !holds(KEY));
    assert_eq!(project.model.refused(), [""; 0]);
}

fn starts_at_its_prompt(agent: &Agent) {
    let project = Project::new(&format!("until [ -e release ]; do sleep 0.1; done; {COMMIT}"));
    project.open_terminal(project.start("run", &[agent.name]).env(agent.key, KEY));
    project.wait_for(agent.ready);
    project.tmux(&["send-keys", "-l", "Do the task"]).ok();
    project.wait_for("Do the task");
    project.tmux(&["send-keys", "Enter"]).ok();
    project.cofferdam(&["wait", "--until", "working", "--timeout", "120"]).ok();
    project.write("work/release", "");
    project.wait_for(LAST_WORDS);
    project.cofferdam(&["wait", "--until", "idle", "--timeout", "120"]).ok();
    eventually("the commit is on the host", || project.commits() == 1);
}

macro_rules! test_each {
    ($($module:ident: $agent:ident),*) => {$(
        mod $module {
            #[test]
            fn commits_and_resumes() {
                super::commits_and_resumes(&super::$agent);
            }

            #[test]
            fn starts_at_its_prompt() {
                super::starts_at_its_prompt(&super::$agent);
            }
        }
    )*};
}

test_each!(claude: CLAUDE, codex: CODEX, gemini: GEMINI, opencode: OPENCODE);

#[test]
fn a_subscription_token_is_brokered_even_from_a_list_of_variables() {
    let project = Project::new("echo \"inside: $CLAUDE_CODE_OAUTH_TOKEN\"");
    project.write("names", "CLAUDE_CODE_OAUTH_TOKEN\n");
    let mut run =
        project.start("run", &["--env-allowlist", "../names", "--agent", "claude", "-c", "claude -p Go"]);
    assert_eq!(run.env("CLAUDE_CODE_OAUTH_TOKEN", KEY).ok(), LAST_WORDS);
    let last = project.model.take_requests().pop().unwrap();
    assert_eq!(last.headers["authorization"], format!("Bearer {KEY}"));
    assert!(last.body.contains("inside: cofferdam-placeholder"));
}

#[test]
fn three_sandboxes_share_a_login_and_refresh_it_once() {
    let project = Project::new("true");
    project.open_terminal(&project.start("login", &["claude"]));
    project.wait_for("Paste code");
    let screen = project.screen();
    let state = screen.split("state=").nth(1).unwrap().split(['&', '\n']).next().unwrap().trim();
    project.tmux(&["send-keys", &format!("made-up#{state}"), "Enter"]).ok();
    project.wait_for("claude will use this login");

    let stored = "home/.local/state/cofferdam/logins/claude/.credentials.json";
    let mut login: serde_json::Value = serde_json::from_str(&project.read(stored)).unwrap();
    login["claudeAiOauth"]["expiresAt"] = 1.into();
    project.write(stored, login.to_string());
    // Each waits inside for the other two, so that all three find the token expired.
    let together = "touch $0; until [ -e a ] && [ -e b ] && [ -e c ]; do sleep 0.05; done; claude -p Go";
    project.write("shared/empty", "");
    thread::scope(|scope| {
        for name in ["a", "b", "c"] {
            let mut run =
                project.start("run", &["--rm", "--agent", "claude", "--", "sh", "-c", together, name]);
            run.current_dir(project.path("shared"));
            scope.spawn(move || assert_eq!(run.ok(), LAST_WORDS));
        }
    });
    assert_eq!(project.model.tokens(), Tokens { issued: 2, reused: 0 });
    assert!(
        project
            .model
            .take_requests()
            .iter()
            .all(|request| request.headers["authorization"] == "Bearer access-2")
    );

    project.cofferdam(&["login", "--forget", "claude"]).ok();
    project.start("run", &["claude", "-p", "Go"]).finish().failed(125, "missing_key");
}

#[test]
fn a_login_file_reaches_later_sandboxes_through_its_link() {
    let project = Project::new(COMMIT);
    project.start("login", &["codex", "--", "login", "status"]).finish().failed(1, "login_failed");
    let mut login = project.start("login", &["codex", "--", "login", "--with-api-key"]);
    let output = login.stdin(std::fs::File::open(project.write("key", KEY)).unwrap()).output().unwrap();
    cofferdam_testkit::Outcome::from(output).ok();

    project.start("run", &["codex", "exec", "Go"]).ok();
    assert_eq!(project.model.take_requests()[0].headers["authorization"], format!("Bearer {KEY}"));
    assert_eq!(project.commits(), 1);
}

#[test]
fn a_users_profile_adds_an_agent() {
    let project = Project::new("true");
    let folder = "home/.config/cofferdam/agents";
    project
        .write(format!("{folder}/mine/devcontainer-feature.json"), r#"{"id": "mine", "version": "1.0.0"}"#);
    project.write_program(format!("{folder}/mine/install.sh"), "#!/bin/sh\ninstall agent.sh /usr/bin/mine\n");
    project.write(
        format!("{folder}/mine/agent.sh"),
        "#!/bin/sh\necho \"$@\"; cat ~/.mine/note\ncurl -so /dev/null -d {} -H \"x-key: $MINE\" https://api.openai.com/responses\n",
    );
    project.write(
        format!("{folder}/mine.toml"),
        "program = 'mine'\nargs = ['--yes']\nfeature = './mine'\nfiles = [{ path = '.mine/note', text = '${workspace}' }]
         keys = [{ variable = 'MINE', host = 'api.openai.com', header = 'x-key' }]",
    );
    let mut run = project.cofferdam(&["run", "--base", DEBIAN_12, "--net", "allowlist", "mine", "task"]);
    let shown = project.model.intercept(&mut run).env("MINE", KEY).ok();
    assert_eq!(shown, format!("--yes task\n{}", project.path("work").display()));
    assert_eq!(project.model.take_requests()[0].headers["x-key"], KEY);
}
