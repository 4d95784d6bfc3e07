//! Loads projects that are held in memory. The oracle covers what Compose itself decides.
#![allow(clippy::unwrap_used)]

mod changes;
mod limits;
mod notices;
#[path = "../support/promises.rs"]
mod promises;
mod refusals;
#[path = "../support/mod.rs"]
mod support;
mod variables;

use cofferdam_compose::Service;
use support::Project;

fn project(text: &str) -> Project {
    Project::new("/outer/project", text)
}

/// A file with one service, `app`, which has these keys.
fn with(keys: &str) -> String {
    format!("services: {{app: {{{keys}}}}}\n")
}

fn app(project: &mut Project) -> Service {
    project.load().unwrap().services["app"].clone()
}

#[track_caller]
fn assert_refused(text: &str, expected: &str) {
    let error = project(text).load().map(drop).unwrap_err().to_string();
    assert!(error.contains(expected), "{error}");
}
