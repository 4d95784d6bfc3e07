//! The real agent CLIs, against the mock model. Their rules allow only their API hosts, which the
//! mock plays as the host's proxy.

mod clis;
mod day;
mod logins;
mod mcp;
mod pasting;
mod services;
mod settings;
mod steering;

use std::ops::Deref;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use cofferdam_testkit::engine::DEBIAN_12;
use cofferdam_testkit::model::{LAST_WORDS, MockModel};
use cofferdam_testkit::{Finish, Pane, Scratch};

use crate::built_in_features::all_agents;
use crate::run::ordinary_user;

const KEY: &str = "made-up-key-that-stays-on-the-host";
const COMMIT: &str = "git commit --allow-empty --message from-the-agent";

/// A linked worktree, and a model that has agents run one command in it.
struct Project {
    scratch: Scratch,
    model: MockModel,
}

impl Project {
    fn new(command: &str) -> Self {
        Self {
            scratch: crate::scratch().with_worktree(),
            model: MockModel::start(command),
        }
    }

    /// A verb that starts a sandbox, in the image with every agent.
    fn start(&self, verb: &str, args: &[&str]) -> Command {
        let mut command = self.cofferdam(&[verb, "--image", all_agents(), "--net", "allowlist"]);
        self.model.intercept(&mut command).args(args);
        command
    }

    fn commits(&self) -> usize {
        self.git("main", &["log", "--format=%s", "task"])
            .matches("from-the-agent")
            .count()
    }

    fn open_terminal(&self, launch: &Command) -> Pane<'_> {
        let variables = launch
            .get_envs()
            .filter_map(|(name, value)| Some((name, value?)));
        let mut words = vec!["env".to_owned()];
        words.extend(
            variables.map(|(name, value)| format!("{}={}", name.display(), value.display())),
        );
        let command = [launch.get_program()].into_iter().chain(launch.get_args());
        words.extend(command.map(|word| word.display().to_string()));
        self.write(
            "launch",
            shlex::try_join(words.iter().map(String::as_str)).unwrap(),
        );
        let pane = Pane::open(self);
        pane.enter("LANG=C.UTF-8 sh ../launch");
        pane
    }
}

/// Each agent, its key's variable, and the arguments of one turn with no terminal.
const AGENTS: [(&str, &str, &[&str]); 4] = [
    ("claude", "ANTHROPIC_API_KEY", &["-p", "Go."]),
    ("codex", "OPENAI_API_KEY", &["exec", "Go."]),
    (
        "gemini",
        "GEMINI_API_KEY",
        &["--model", "gemini-2.5-flash", "-p", "Go."],
    ),
    (
        "opencode",
        "OPENAI_API_KEY",
        &["run", "--model", "openai/gpt-5", "Go."],
    ),
];

impl Project {
    /// One turn. Returns what cofferdam and the agent said on stderr, and all that the model got.
    fn turn(&self, agent: &str, options: &[&str]) -> (String, String) {
        let (_, key, args) = AGENTS.into_iter().find(|it| it.0 == agent).unwrap();
        let outcome = self
            .start("run", options)
            .arg(agent)
            .args(args)
            .env(key, KEY)
            .finish();
        assert!(outcome.ok().contains(LAST_WORDS), "{outcome:#?}");
        (outcome.stderr, self.sent())
    }

    fn sent(&self) -> String {
        self.model
            .take_requests()
            .into_iter()
            .map(|it| it.body)
            .collect()
    }

    /// Runs a recipe of the manual, whose agent is Claude Code.
    fn follow(&self, heading: &str) -> cofferdam_testkit::Outcome {
        let mut recipe = crate::own::recipe(self, heading, all_agents());
        self.model
            .intercept(&mut recipe)
            .env("ANTHROPIC_API_KEY", KEY)
            .finish()
    }
}

#[test]
fn stored_options_hold_in_each_new_worktree() {
    let project = Project::new("echo $NODE_ENV >>made");
    project.write_program("work/bootstrap", "#!/bin/sh\necho set-up >>made\n");
    project.git("work", &["add", "."]);
    project.git("work", &["commit", "-qm", "bootstrap"]);
    let shown = project.follow("Store a project's options").ok();
    assert!(
        shown.contains("run.setup = ./bootstrap (project)"),
        "{shown}"
    );
    project.turn("claude", &["--worktree", "fix"]);
    let worktree = project.cofferdam(&["path", "fix"]).ok();
    assert_eq!(
        project.read(format!("{worktree}/made")),
        "set-up\ntest\ntest\n"
    );
    project.turn("claude", &["-C", "../main"]);
    assert_eq!(project.read("main/made"), "test\n");
}

impl Deref for Project {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.scratch
    }
}

#[test]
fn claude_is_built_into_an_image_and_commits_on_the_worktrees_branch_for_any_user() {
    // The native runtime's builds follow the proxy, which below is the mock.
    crate::built_in_features::claude_with_tools();
    // Root, a uid that the image lacks, and that of Debian's www-data.
    for wanted in [0, 1234, 33] {
        let project = Project::new(&format!(
            "! command -v codex && id -u >who && git add who && {COMMIT}"
        ));
        let (uid, as_user) = ordinary_user(&project, wanted);
        let mut run = project.cofferdam(&["run", "--base", DEBIAN_12, "--net", "allowlist"]);
        project
            .model
            .intercept(&mut run)
            .env("ANTHROPIC_API_KEY", KEY)
            .args(["claude", "-p", "Commit."]);
        assert_eq!(as_user(&mut run).ok(), LAST_WORDS);

        let git =
            |args: &[&str]| project.git("work", &[&["-c", "safe.directory=*"], args].concat());
        assert_eq!(
            git(&["log", "--format=%s by %an", "main..task"]),
            "from-the-agent by Test User"
        );
        assert_eq!(git(&["show", "task:who"]), uid.to_string());
        assert_eq!(git(&["status", "--porcelain"]), "");
        assert_eq!(project.path("work/who").metadata().unwrap().uid(), uid);
    }
}

#[test]
fn a_users_profile_adds_an_agent() {
    let project = Project::new("true");
    let folder = "home/.config/cofferdam/agents";
    project.write(
        format!("{folder}/mine/devcontainer-feature.json"),
        r#"{"id": "mine", "version": "1.0.0"}"#,
    );
    project.write_program(
        format!("{folder}/mine/install.sh"),
        "#!/bin/sh\ninstall agent.sh /usr/bin/mine\n",
    );
    project.write(
        format!("{folder}/mine/agent.sh"),
        "#!/bin/sh\necho \"$@\"; cat ~/.mine/note\ncurl -so /dev/null -d {} -H \"x-key: $MINE\" https://api.openai.com/responses\n",
    );
    project.write(
        format!("{folder}/mine.toml"),
        "program = 'mine'\nargs = ['--yes']\nfeature = './mine'\nfiles = [{ path = '.mine/note', text = '${workspace}' }]
         keys = [{ variable = 'MINE', host = 'api.openai.com', header = 'x-key' }]",
    );
    let mut run = project.cofferdam(&[
        "run",
        "--base",
        DEBIAN_12,
        "--net",
        "allowlist",
        "mine",
        "task",
    ]);
    let shown = project.model.intercept(&mut run).env("MINE", KEY).ok();
    assert_eq!(
        shown,
        format!("--yes task\n{}", project.path("work").display())
    );
    assert_eq!(project.model.take_requests()[0].headers["x-key"], KEY);
}
