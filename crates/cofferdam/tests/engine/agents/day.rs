//! A day with three agents, in twelve commands, none of them git.

use cofferdam_testkit::Finish;

use super::{KEY, Project};
use crate::built_in_features::all_agents;

/// Each turn adds a line to a file that is named for its branch.
const WORK: &str =
    "file=$(git branch --show-current); echo turn >>$file; git add .; git commit -qm $file";

const DAY: [&str; 12] = [
    "run --detach --worktree login SANDBOX claude Fix",
    "run --detach --worktree docs SANDBOX codex Write",
    "run --detach --worktree cache SANDBOX gemini --model gemini-2.5-flash -i Try",
    "wait login docs cache --until idle --timeout 120",
    "diff login",
    "stop --all",
    "resume --all",
    "send login More",
    "wait login --until idle --timeout 300",
    "merge login",
    "merge docs --squash",
    "rm --worktree --discard --force login docs cache",
];

#[test]
fn three_agents_are_started_steered_reviewed_landed_and_cleared_away() {
    let project = Project::new(WORK);
    let sandbox = format!("--image {} --net allowlist", all_agents());
    let outcomes = DAY.map(|line| {
        let mut command = project.cofferdam(&["-C", "../main"]);
        let keys =
            ["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"].map(|name| (name, KEY));
        project
            .model
            .intercept(&mut command)
            .envs(keys)
            .args(line.replace("SANDBOX", &sandbox).split(' '));
        let outcome = command.finish();
        assert_eq!(outcome.status, Some(0), "{line}: {outcome:#?}");
        outcome.stdout
    });
    assert!(
        outcomes[4].contains("+++ b/login\n@@ -0,0 +1 @@\n+turn"),
        "{}",
        outcomes[4]
    );
    assert_eq!(
        (project.read("main/login"), project.read("main/docs")),
        ("turn\nturn\n".into(), "turn\n".into())
    );
    assert_eq!(
        project.git("main", &["branch", "--format=%(refname:short)"]),
        "main\ntask"
    );
    assert_eq!(
        project.git("main", &["worktree", "list"]).lines().count(),
        2
    );
    let saved = Vec::from_iter(
        outcomes[11]
            .lines()
            .filter_map(|line| line.strip_prefix("saved ")),
    );
    assert!(
        matches!(saved[..], [only] if project.git("main", &["show", &format!("{only}:cache")]) == "turn"),
        "{saved:?}"
    );
    assert_eq!(project.cofferdam(&["ps"]).ok().lines().count(), 1);
}
