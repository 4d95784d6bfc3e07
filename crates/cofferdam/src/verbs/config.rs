//! `cofferdam config`

use std::fmt::Display;
use std::path::PathBuf;
use std::process::ExitCode;

use cofferdam_diagnostic::Failure;
use cofferdam_git::Workspace;
use cofferdam_image::Base;
use cofferdam_launch::ConfigChoice;
use cofferdam_launch::flags::{Given, ImageFlags};
use cofferdam_project::{Choices, Project, Request, Survey};

use crate::context::Context;
use crate::{answers, output};

/// Print the project's resolved configuration, what is withheld, and where each of your settings
/// comes from. It needs no engine and no network
#[derive(Debug, clap::Args)]
pub(crate) struct Config {
    #[command(flatten)]
    subject: Subject,
}

/// Which project to look at.
#[derive(Debug, clap::Args)]
pub(super) struct Subject {
    /// Use this devcontainer.json [default: the nearest, up to the worktree's top]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Suppose this base in place of the project's
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// Look at this Compose file too [default: those of the last run here]
    #[arg(long, value_name = "FILE")]
    compose: Vec<PathBuf>,
    /// Download the Features that have not been yet
    #[arg(long)]
    fetch: bool,
}

impl Subject {
    pub(super) fn survey(&self, context: &Context) -> Result<(Project, Survey), Failure> {
        let workspace = Workspace::around(".".as_ref())?;
        let mut given = Given::<ImageFlags>::default();
        for (name, value) in [
            ("config", self.config.clone().map(Into::into)),
            ("base", self.base.clone().map(Into::into)),
        ] {
            if value.is_some() {
                given.add(name, value);
            }
        }
        let image = given
            .for_build(".".as_ref(), false)?
            .options(Default::default());
        let file = if let ConfigChoice::File(file) = &image.config {
            Some(file.as_path())
        } else {
            None
        };
        let mut project = Project::inspect(&workspace, &context.folders()?, file)?;
        let mut compose = project.last_compose()?;
        if !self.compose.is_empty() {
            let absolute = |it: &PathBuf| cofferdam_store::files::tidy(&workspace.cwd.join(it));
            compose.files = self.compose.iter().map(absolute).collect();
        }
        let observer = context.observer();
        let user = context.user(&observer)?.within(workspace.project());
        let choices = Choices {
            compose,
            is_for_cluster: user.uses_cluster(),
            base: image.base.map(Base::Image),
            ..Choices::default()
        };
        project.inspect_compose(&choices)?;
        if self.fetch {
            project.fetch(&choices)?;
        }
        let survey = project.survey(&choices)?;
        Ok((project, survey))
    }
}

impl Config {
    pub(crate) fn run(self, context: &Context) -> Result<ExitCode, Failure> {
        let (_, survey) = self.subject.survey(context)?;
        let settings = cofferdam_launch::settings(&context.folders()?, ".".as_ref())?;
        if context.json {
            output::json(&answers::Configured { survey, settings });
            return Ok(ExitCode::SUCCESS);
        }
        output::notices(&survey.warnings);
        let none = "none; `cofferdam init` writes one";
        section(
            "config",
            [survey
                .file
                .as_ref()
                .map_or(none.into(), |file| file.display().to_string())],
        );
        section("base", &survey.base);
        section(
            "features",
            survey
                .features
                .iter()
                .map(|used| format!("{} {} {}", used.id, used.version, used.options)),
        );
        section("user", &survey.remote_user);
        section("workspace", [&survey.workspace_folder]);
        section(
            "variables",
            (!survey.variables.is_empty()).then(|| survey.variables.join(" ")),
        );
        section("steps", &survey.steps);
        section("services", &survey.services);
        for (title, granted) in [("granted", true), ("withheld", false)] {
            section(
                title,
                survey
                    .requests
                    .iter()
                    .filter(|request| request.granted == granted)
                    .map(describe),
            );
        }
        section(
            "unapproved",
            survey.changed_in_sandbox.iter().map(|path| path.display()),
        );
        section("unsupported", &survey.unsupported);
        section("unresolved", &survey.unresolved);
        section(
            "settings",
            settings
                .iter()
                .map(|it| format!("{} = {} ({})", it.key, it.value, it.origin)),
        );
        Ok(ExitCode::SUCCESS)
    }
}

pub(super) fn describe(request: &Request) -> String {
    format!(
        "{}  {}: {} ({})",
        request.id,
        request.kind.name(),
        request.what,
        request.origins.join(", ")
    )
}

/// One line an item, whatever it holds.
pub(super) fn section(title: &str, items: impl IntoIterator<Item: Display>) {
    for (index, item) in items.into_iter().enumerate() {
        let title = if index == 0 {
            format!("{title}:")
        } else {
            String::new()
        };
        output::line(format_args!(
            "{title:12} {}",
            item.to_string().replace('\n', r"\n")
        ));
    }
}
