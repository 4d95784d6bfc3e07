//! `cofferdam trust`

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use cofferdam_diagnostic::Failure;
use cofferdam_project::{Project, ProjectError, Request, Survey};

use super::config::{Subject, describe, section};
use crate::context::Context;
use crate::{answers, output};

/// Show what the project asks for, and grant all or some of it. On a terminal it asks about each
#[derive(Debug, clap::Args)]
pub(crate) struct Trust {
    /// Grant the requests with these ids, as --list prints them
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    /// Grant every request, and agree to the changes
    #[arg(long, conflicts_with = "ids")]
    all: bool,
    /// Agree to build the files that were changed while a sandbox was running
    #[arg(long)]
    changes: bool,
    /// Withdraw the grants with these ids; without any, all of this repository's
    #[arg(long, conflicts_with_all = ["changes", "all"])]
    revoke: bool,
    /// Only show the requests
    #[arg(long, conflicts_with_all = ["ids", "all", "changes", "revoke"])]
    list: bool,
    #[command(flatten)]
    subject: Subject,
}

impl Trust {
    pub(crate) fn run(self, context: &Context) -> Result<ExitCode, Failure> {
        let (project, survey) = self.subject.survey(context)?;
        let find = |id: &String| {
            survey
                .requests
                .iter()
                .find(|request| request.id == *id)
                .ok_or_else(|| ProjectError::UnknownRequest(id.clone()))
        };
        let named = self.ids.iter().map(find).collect::<Result<Vec<_>, _>>()?;
        if self.revoke {
            project.revoke(Some(&named[..]).filter(|named| !named.is_empty()))?;
        } else if self.all || self.changes || !named.is_empty() {
            project.grant(&if self.all {
                survey.requests.iter().collect()
            } else {
                named
            })?;
            (self.all || self.changes)
                .then(|| project.agree(&survey))
                .transpose()?;
        } else if !self.list && !context.json && io::stdin().is_terminal() {
            ask(&project, &survey)?;
        }
        show(&self.subject.survey(context)?.1, context.json);
        Ok(ExitCode::SUCCESS)
    }
}

fn ask(project: &Project, survey: &Survey) -> Result<(), ProjectError> {
    if !survey.changed_in_sandbox.is_empty() {
        let files: String = survey
            .changed_in_sandbox
            .iter()
            .map(|path| format!("\n  {path:?}"))
            .collect();
        if output::agrees(&format!(
            "changed while a sandbox was running:{files}\n  A build runs them with the engine's network.\n  Build them?"
        ))? {
            project.agree(survey)?;
        }
    }
    let mut granted: Vec<&Request> = Vec::new();
    for request in survey.requests.iter().filter(|request| !request.granted) {
        if output::agrees(&format!(
            "{}\n  {}\n  Grant it?",
            describe(request).replace('\n', r"\n"),
            request.kind.risk()
        ))? {
            granted.push(request);
        }
    }
    project.grant(&granted)
}

fn show(survey: &Survey, as_json: bool) {
    let Survey {
        requests,
        changed_in_sandbox,
        unresolved,
        ..
    } = survey;
    if as_json {
        return output::json(&answers::Trust {
            requests,
            changed_in_sandbox,
            unresolved,
        });
    }
    for request in requests {
        section(
            if request.granted {
                "granted"
            } else {
                "withheld"
            },
            [describe(request), request.kind.risk().to_owned()],
        );
    }
    section(
        "unapproved",
        changed_in_sandbox.iter().map(|path| path.display()),
    );
    section("unresolved", unresolved);
    if requests.iter().any(|request| !request.granted) || !changed_in_sandbox.is_empty() {
        output::notice(
            "`cofferdam trust ID...` grants some, `--changes` agrees to changed files, and `--all` does both",
        );
    } else if requests.is_empty() {
        output::notice("the project asks for nothing");
    }
}
