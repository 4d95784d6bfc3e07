//! What `--json` prints, where no other crate's type is the whole of it. The output schema is made
//! from these.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::PathBuf;

use cofferdam_authoring::Finding;
use cofferdam_broker::Rule;
use cofferdam_diagnostic::Failure;
use cofferdam_git::Summary;
use cofferdam_project::Request;
use cofferdam_registry::Published;
use cofferdam_spec::Name;
use cofferdam_supervisor::{Port, Status};
use schemars::JsonSchema;
use serde::Serialize;

#[derive(Serialize, JsonSchema)]
pub(crate) struct Failed<'a> {
    pub(crate) error: &'a Failure,
}

/// It goes to stderr, since stdout is the command's.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Ended<'a> {
    pub(crate) status: u8,
    pub(crate) git: &'a Option<Summary>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Detached<'a> {
    pub(crate) name: &'a Name,
    /// The exit status of a command that failed at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) status: Option<u8>,
    /// Its last lines.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) output: Option<Vec<String>>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Wrapped<'a> {
    pub(crate) launch: Cow<'a, str>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Initialised<'a> {
    pub(crate) file: Cow<'a, str>,
    pub(crate) features: &'a [&'a str],
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Trust<'a> {
    pub(crate) requests: &'a [Request],
    pub(crate) changed_in_sandbox: &'a [PathBuf],
    pub(crate) unresolved: &'a [String],
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Listed {
    pub(crate) sandboxes: Vec<Status>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Synced<'a> {
    pub(crate) sandboxes: Vec<SyncedSandbox<'a>>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct SyncedSandbox<'a> {
    pub(crate) name: &'a Name,
    pub(crate) git: &'a Option<Summary>,
}

#[derive(Default, Serialize, JsonSchema)]
pub(crate) struct TornDown {
    pub(crate) done: Vec<Item>,
    pub(crate) errors: Vec<Item>,
    /// The first of `errors`, since every failed command has an `error`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) error: Option<Failure>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Item {
    pub(crate) kind: String,
    pub(crate) name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) error: Option<Failure>,
}

impl Item {
    pub(crate) fn new(kind: &str, name: &str) -> Self {
        Self {
            kind: kind.to_owned(),
            name: name.to_owned(),
            error: None,
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Allowed {
    pub(crate) name: Name,
    pub(crate) allowed: Vec<Rule>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Suggested {
    pub(crate) allow: BTreeSet<Rule>,
    pub(crate) refused: BTreeSet<Rule>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Ports {
    pub(crate) ports: Vec<Port>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Sent {
    pub(crate) name: Name,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Logged {
    pub(crate) line: String,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Located<'a> {
    pub(crate) name: &'a Name,
    pub(crate) worktree: Cow<'a, str>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Written {
    pub(crate) files: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Linted<'a> {
    pub(crate) findings: &'a [Finding],
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Tested<'a> {
    pub(crate) tests: &'a [Test<'a>],
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Test<'a> {
    pub(crate) name: &'a str,
    /// Absent in a dry run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) passed: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) error: Option<Failure>,
}

/// What `feature test` says on stderr, between a build's events.
#[derive(Serialize, JsonSchema)]
#[serde(tag = "event", rename_all = "snake_case")]
pub(crate) enum TestEvent<'a> {
    Notice { text: &'a str },
    Output { line: &'a str },
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Publication {
    pub(crate) published: Vec<Published>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Examined<'a> {
    pub(crate) checks: &'a [Check],
    /// That of the first check that failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) error: Option<&'a Failure>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Check {
    pub(crate) name: &'static str,
    pub(crate) passed: bool,
    pub(crate) detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) error: Option<Failure>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Checkpoints {
    /// The oldest is first.
    pub(crate) checkpoints: Vec<cofferdam_git::Checkpoint>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Configured {
    #[serde(flatten)]
    pub(crate) survey: cofferdam_project::Survey,
    /// The user's own, as they hold in this project.
    pub(crate) settings: Vec<cofferdam_launch::Setting>,
}
