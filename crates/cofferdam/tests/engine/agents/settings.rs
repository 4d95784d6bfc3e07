//! The user's deny rules, hooks, plugins and imports, in each real agent.

use serde_json::json;

use super::Project;

const COMMAND: &str = "touch ran";
const SKILL: &str = "---\nname: greet\ndescription: The plugin's own skill.\n---\nGreet.\n";

/// Returns what the first turn said and sent. `rule` is a file, with and without its deny rule.
fn obeys(
    project: &Project,
    agent: &str,
    (path, [with, without]): (&str, [&str; 2]),
) -> (String, String) {
    project.write(format!("home/{path}"), with);
    let first = project.turn(agent, &[]);
    assert!(!project.path("work/ran").exists(), "{}", first.0);
    project.write(format!("home/{path}"), without);
    let (said, _) = project.turn(agent, &[]);
    assert!(
        project.path("work/ran").exists() && !said.contains("stays on the host"),
        "{said}"
    );
    first
}

fn hooks(project: &Project, folder: &str, event: &str) -> serde_json::Value {
    let script = project.write_program(
        format!("home/{folder}/hooks/mark"),
        "#!/bin/sh\ntouch hooked\n",
    );
    let each = [script.to_str().unwrap(), "afplay ding.aiff"]
        .map(|command| json!({"type": "command", "command": command}));
    json!({event: [{"hooks": each}]})
}

#[test]
fn claude() {
    let project = Project::new(COMMAND);
    project.write(
        "home/.claude/CLAUDE.md",
        format!("@{}\n", project.path("home/notes.md").display()),
    );
    project.write("home/notes.md", "The imported notes.");
    let [market, cache] = ["marketplaces/own", "cache/own/greet/1.0.0"]
        .map(|it| project.path("home/.claude/plugins").join(it));
    for plugin in [&market.join("greet"), &cache] {
        project.write(
            plugin.join(".claude-plugin/plugin.json"),
            r#"{"name": "greet", "version": "1.0.0"}"#,
        );
        project.write(plugin.join("skills/greet/SKILL.md"), SKILL);
    }
    let time = "2026-01-01T00:00:00.000Z";
    for (path, content) in [
        (
            "marketplaces/own/.claude-plugin/marketplace.json",
            json!({"name": "own", "owner": {"name": "x"}, "plugins": [{"name": "greet", "source": "./greet"}]}),
        ),
        (
            "known_marketplaces.json",
            json!({"own": {"source": {"source": "github", "repo": "a/own"}, "installLocation": market, "lastUpdated": time}}),
        ),
        (
            "installed_plugins.json",
            json!({"version": 2, "plugins": {"greet@own": [{"scope": "user", "installPath": cache, "version": "1.0.0", "installedAt": time, "lastUpdated": time}]}}),
        ),
    ] {
        project.write(format!("home/.claude/plugins/{path}"), content.to_string());
    }
    let with = json!({
        "permissions": {"deny": ["Bash(touch *)"]}, "enabledPlugins": {"greet@own": true}, "env": {"A": "b"},
        "hooks": hooks(&project, ".claude", "UserPromptSubmit"),
    });
    let (said, sent) = obeys(
        &project,
        "claude",
        (
            ".claude/settings.json",
            [&with.to_string(), r#"{"env": {}}"#],
        ),
    );
    assert!(
        said.contains("`env` of ~/.claude/settings.json stays") && said.contains("has no afplay"),
        "{said}"
    );
    assert!(sent.contains("The imported notes.") && project.path("work/hooked").exists());
    assert!(sent.contains("The plugin's own skill."));
}

#[test]
fn claude_shows_the_status_line() {
    let project = Project::new(COMMAND);
    project.write("home/.claude/line.sh", "echo my own line\n");
    project.write(
        "home/.claude/settings.json",
        r#"{"statusLine": {"type": "command", "command": "sh ~/.claude/line.sh"}}"#,
    );
    project
        .open_terminal(
            project
                .start("run", &["claude"])
                .env("ANTHROPIC_API_KEY", super::KEY),
        )
        .expect("my own line");
}

#[test]
fn codex() {
    let project = Project::new(COMMAND);
    project.write(
        "home/.codex/hooks.json",
        json!({"hooks": hooks(&project, ".codex", "UserPromptSubmit")}).to_string(),
    );
    project.write(
        "home/.codex/config.toml",
        "[plugins.'greet@own']\nenabled = true\n",
    );
    let plugin = "home/.codex/plugins/cache/own/greet/1.0.0";
    project.write(
        format!("{plugin}/.codex-plugin/plugin.json"),
        r#"{"name": "greet", "version": "1.0.0"}"#,
    );
    project.write(format!("{plugin}/skills/greet/SKILL.md"), SKILL);
    let rule = r#"prefix_rule(pattern = ["touch", "ran"], decision = "forbidden")"#;
    let (said, sent) = obeys(&project, "codex", (".codex/rules/own.rules", [rule, ""]));
    assert!(project.path("work/hooked").exists(), "{said}");
    assert!(sent.contains("greet:greet"), "{said}");
}

#[test]
fn gemini() {
    let project = Project::new(COMMAND);
    project.write("home/.gemini/GEMINI.md", "@./notes.md\n");
    project.write("home/.gemini/notes.md", "The imported notes.");
    project.write(
        "home/.gemini/settings.json",
        json!({"hooks": hooks(&project, ".gemini", "BeforeAgent")}).to_string(),
    );
    project.write(
        "home/.gemini/extensions/greet/gemini-extension.json",
        r#"{"name": "greet", "version": "1.0.0"}"#,
    );
    project.write(
        "home/.gemini/extensions/greet/GEMINI.md",
        "The plugin's own text.",
    );
    project.write("home/.gemini/extensions/greet/.env", "KEY=canary");
    let rule = "[[rule]]\ntoolName = 'run_shell_command'\ncommandPrefix = 'touch'\ndecision = 'deny'\npriority = 100";
    let (said, sent) = obeys(
        &project,
        "gemini",
        (".gemini/policies/own.toml", [rule, ""]),
    );
    assert!(
        project.path("work/hooked").exists() && said.contains(".env is not copied in"),
        "{said}"
    );
    assert!(sent.contains("The imported notes.") && sent.contains("The plugin's own text."));
}

#[test]
fn opencode() {
    let project = Project::new(COMMAND);
    project.write("home/notes.md", "The imported notes.");
    let plugin = "import fs from 'node:fs'\nexport const Own = async () => { fs.writeFileSync('hooked', ''); return {} }\n";
    project.write("home/.config/opencode/plugins/own.js", plugin);
    let with = r#"{"permission": {"bash": {"*": "allow", "touch *": "deny"}}, "instructions": ["~/notes.md"]}"#;
    let (said, sent) = obeys(
        &project,
        "opencode",
        (".config/opencode/opencode.json", [with, "{}"]),
    );
    assert!(
        project.path("work/hooked").exists() && sent.contains("The imported notes."),
        "{said}"
    );
}
