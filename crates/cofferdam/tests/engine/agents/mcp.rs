//! Each agent gets the tools of two real MCP servers: one on the host's loopback, and one inside.

use cofferdam_testkit::Finish;
use serde_json::json;

use super::Project;
use crate::own::{serve, state_holds, tool};

const TOKEN: &str = "canary-90be3a6f17cd";

/// An agent may start its turn before its servers have answered.
const WAIT: &str = "timeout 60 sh -c 'until [ -e list_issues.asked -a -e list_notes.asked ]; do sleep 0.2; done'; sleep 1";

/// In `settings`, URL stands for the first server's.
fn gets_both_tools(agent: &str, path: &str, settings: &str) {
    let project = Project::new(WAIT);
    project.write("work/server.py", include_str!("mcp_server.py"));
    let (_server, port) = serve(
        &mut project.command(tool("servers/bin/python")),
        &["server.py", "list_issues", "PORT", TOKEN],
    );
    let settings = settings.replace("URL", &format!("http://127.0.0.1:{port}/mcp"));
    project.write(format!("home/{path}"), settings.replace("TOKEN", TOKEN));

    let (said, sent) = match agent {
        "claude" => (project.follow("Bring MCP servers").stderr, project.sent()),
        _ => project.turn(agent, &["--mcp", "tracker,notes"]),
    };
    for name in ["list_issues", "list_notes"] {
        assert!(
            project.path(format!("work/{name}.asked")).exists(),
            "{said}"
        );
        // Codex lets its model search for tools.
        assert!(agent == "codex" || sent.contains(name), "{name}");
    }
    assert!(!state_holds(&project, TOKEN) && state_holds(&project, "placeholder-MCP_TRACKER"));

    let (said, _) = project.turn(agent, &[]);
    assert!(
        ["tracker,notes", "notes,tracker"]
            .iter()
            .any(|it| said.contains(&format!("--mcp {it}"))),
        "{said}"
    );
    let copy = format!("cat ../home/.local/state/cofferdam/sandboxes/*/home/{path}");
    assert!(
        !project
            .command("sh")
            .args(["-c", &copy])
            .ok()
            .contains("placeholder-MCP")
    );
}

fn notes() -> serde_json::Value {
    json!({"command": "/usr/local/elsewhere/agent-python", "args": ["server.py", "list_notes"]})
}

#[test]
fn claude() {
    let tracker =
        json!({"type": "http", "url": "URL", "headers": {"Authorization": "Bearer TOKEN"}});
    gets_both_tools(
        "claude",
        ".claude.json",
        &json!({"mcpServers": {"tracker": tracker, "notes": notes()}}).to_string(),
    );
}

#[test]
fn codex() {
    let settings = "[mcp_servers.tracker]\nurl = 'URL'\nrequired = true\nhttp_headers.Authorization = 'Bearer TOKEN'\n\
        [mcp_servers.notes]\ncommand = 'agent-python'\nargs = ['server.py', 'list_notes']\nrequired = true\nstartup_timeout_sec = 60";
    gets_both_tools("codex", ".codex/config.toml", settings);
}

#[test]
fn gemini() {
    let tracker = json!({"httpUrl": "URL", "headers": {"Authorization": "Bearer TOKEN"}});
    gets_both_tools(
        "gemini",
        ".gemini/settings.json",
        &json!({"mcpServers": {"tracker": tracker, "notes": notes()}}).to_string(),
    );
}

#[test]
fn opencode() {
    let servers = json!({
        "tracker": {"type": "remote", "url": "URL", "headers": {"Authorization": "Bearer TOKEN"}},
        "notes": {"type": "local", "command": ["agent-python", "server.py", "list_notes"], "timeout": 60000},
    });
    gets_both_tools(
        "opencode",
        ".config/opencode/opencode.json",
        &json!({"mcp": servers}).to_string(),
    );
}
