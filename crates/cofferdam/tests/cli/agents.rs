//! What is refused before an agent's image is built.

use cofferdam_testkit::Finish;

use crate::scratch;

#[test]
fn a_missing_key_is_reported_before_any_engine_is_asked() {
    let scratch = scratch();
    scratch.write_program("bin/docker", "#!/bin/sh\n: >asked\nexit 1\n");
    scratch.write("home/.claude/.credentials.json", "{}");
    let run = |agent, variable, value| {
        scratch
            .cofferdam(&["run", agent])
            .env("PATH", scratch.path("bin"))
            .env(variable, value)
            .finish()
    };
    for (agent, variable) in [
        ("claude", "ANTHROPIC_API_KEY"),
        ("codex", "OPENAI_API_KEY"),
        ("gemini", "GEMINI_API_KEY"),
        ("opencode", "OPENAI_API_KEY"),
    ] {
        let outcome = run(agent, variable, " ");
        let message = outcome.failed(125, "missing_key");
        assert!(
            message.contains(variable) && message.contains(&format!("cofferdam login {agent}")),
            "{message}"
        );
    }
    assert!(!scratch.path("work/asked").exists());
    run("claude", "ANTHROPIC_API_KEY", "made-up");
    assert!(scratch.path("work/asked").exists());
}

#[test]
fn an_unknown_agent_gets_the_list_of_profiles() {
    let scratch = scratch();
    scratch.write(
        "home/.config/cofferdam/agents/mine.toml",
        "program = 'mine'\nfeature = './mine'\n",
    );
    let outcome = scratch.cofferdam(&["run", "../agents/mine"]).finish();
    assert!(
        outcome
            .failed(125, "unknown_agent")
            .contains("claude, codex, gemini, mine, opencode")
    );
    scratch
        .cofferdam(&["login", "mine"])
        .finish()
        .failed(1, "no_login");
}
