//! `send`, `logs` and `resume`, with each of the four agents.

use cofferdam_testkit::model::{ASK_ME, LAST_WORDS};
use cofferdam_testkit::{Finish, eventually};

use super::{COMMIT, KEY, Project};

const LONG: &str = "/exit is a word here,\r\n\r\n!touch ran\nand so is @README\n\tindented \\";

/// `asks` is false for one that puts questions only in another mode.
fn takes_prompts_and_comes_back(agent: &[&str], key: &str, asks: bool) {
    let project = Project::new(COMMIT);
    let verb = |args: &[&str]| {
        project
            .model
            .intercept(&mut project.cofferdam(args))
            .env(key, KEY)
            .finish()
    };
    let turn = |prompt: &str| {
        let sent = verb(&["send", "task", prompt]);
        assert_eq!(sent.status, Some(0), "{sent:?}\n{}", verb(&["logs"]).stdout);
        verb(&["wait", "--until=idle", "--timeout=120"]).ok();
        Vec::from_iter(project.model.take_requests().into_iter().map(|it| it.body))
    };
    project
        .start("run", &["--detach"])
        .args(agent)
        .env(key, KEY)
        .ok();

    let sent = turn(LONG);
    assert!(
        sent.iter().any(
            |body| body.contains(r"/exit is a word here,\n\n!touch ran\nand so is ")
                && body.contains("indented")
        ),
        "{}",
        verb(&["logs"]).stdout
    );
    assert!(project.commits() == 1 && !project.path("work/ran").exists());
    let many = String::from_iter((0..300).map(|it| format!("line {it}\n")));
    assert!(
        turn(&many)
            .iter()
            .any(|body| body.contains(r"line 0\nline 1\n") && body.contains("line 299"))
    );
    eventually("the log has the answer", || {
        verb(&["logs"]).stdout.contains(LAST_WORDS)
    });
    assert!(!verb(&["logs"]).stdout.contains('\x1b'));

    verb(&["stop"]).ok();
    verb(&["resume"]).ok();
    let has_all = |body: &String| body.contains("is a word here") && body.contains("Once more.");
    assert!(
        turn("Once more.").iter().any(has_all),
        "{}",
        verb(&["logs"]).stdout
    );
    assert_eq!(project.commits(), 3);

    if asks {
        verb(&["send", "task", ASK_ME]).ok();
        verb(&["send", "task", "Not an answer."]).failed(1, "dialog_open");
        assert_eq!(
            verb(&["ps", "--json"]).json()["sandboxes"][0]["attention"][0]["kind"],
            "question"
        );
    }
    verb(&["stop"]).ok();
}

#[test]
fn claude_takes_prompts_and_comes_back() {
    takes_prompts_and_comes_back(&["claude"], "ANTHROPIC_API_KEY", true);
}

#[test]
fn codex_takes_prompts_and_comes_back() {
    takes_prompts_and_comes_back(&["codex"], "OPENAI_API_KEY", false);
}

#[test]
fn gemini_takes_prompts_and_comes_back() {
    takes_prompts_and_comes_back(
        &["gemini", "--model", "gemini-2.5-flash"],
        "GEMINI_API_KEY",
        true,
    );
}

#[test]
fn opencode_takes_prompts_and_comes_back() {
    takes_prompts_and_comes_back(
        &["opencode", "--model", "openai/gpt-5"],
        "OPENAI_API_KEY",
        true,
    );
}

#[test]
fn a_wrong_option_is_reported_and_one_of_ours_is_named() {
    let project = Project::new(COMMIT);
    let outcome = project
        .start("run", &["--detach", "claude", "--net=none"])
        .env("ANTHROPIC_API_KEY", KEY)
        .finish();
    let says = |text| outcome.stderr.contains(text);
    assert!(
        outcome.status == Some(1) && says("--net goes to the agent") && says("unknown option"),
        "{outcome:?}"
    );
}
