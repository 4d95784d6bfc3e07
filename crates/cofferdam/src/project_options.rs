//! The options that say how a project's devcontainer.json is used.

use std::path::PathBuf;

use cofferdam_devcontainer::config::FeatureRef;
use cofferdam_devcontainer::feature::Request;
use cofferdam_diagnostic::Failure;
use cofferdam_image::{Budget, Feature};
use cofferdam_project::{Choices, Environment, Locking, Project};
use cofferdam_registry::{Freshness, Store};
use cofferdam_sandbox::{Additions, Folders, Workspace};

use crate::context::Context;
use crate::output;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Project")]
pub(crate) struct ProjectOptions {
    /// Use this devcontainer.json [default: the nearest, up to the worktree's top]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Read no devcontainer.json
    #[arg(long, conflicts_with_all = ["config", "frozen_lockfile", "write_lockfile"])]
    no_config: bool,
    /// Use only the Features that have been downloaded
    #[arg(long)]
    offline: bool,
    /// Ask again what each Feature's tag or URL stands for
    #[arg(long, conflicts_with = "offline")]
    refresh: bool,
    /// Fail unless devcontainer-lock.json pins exactly the Features in use
    #[arg(long)]
    frozen_lockfile: bool,
    /// Pin the Features in devcontainer-lock.json. With --refresh, move the pins
    #[arg(long, conflicts_with = "frozen_lockfile")]
    write_lockfile: bool,
}

impl ProjectOptions {
    fn freshness(&self) -> Freshness {
        match (self.offline, self.refresh) {
            (true, _) => Freshness::Offline,
            (_, true) => Freshness::Refresh,
            _ => Freshness::Cached,
        }
    }

    pub(crate) fn choices(&self) -> Choices {
        let locking = match (self.frozen_lockfile, self.write_lockfile) {
            (true, _) => Locking::Frozen,
            (_, true) => Locking::Write,
            _ => Locking::Read,
        };
        Choices { freshness: self.freshness(), locking, ..Choices::default() }
    }

    pub(crate) fn open(&self, workspace: &Workspace, folders: &Folders) -> Result<Project, Failure> {
        match self.no_config {
            true => Project::none(workspace, folders),
            false => Project::open(workspace, folders, self.config.as_deref()),
        }
    }

    /// A Feature of the command line. What is no folder and reads as a published one's name is downloaded.
    pub(crate) fn feature(
        &self,
        request: &Request,
        context: &Context,
        budget: Budget,
    ) -> Result<Feature, Failure> {
        let name = &request.reference;
        match name.parse() {
            Ok(published @ (FeatureRef::Oci(_) | FeatureRef::Tarball(_)))
                if name.contains('/') && !PathBuf::from(name).exists() =>
            {
                let store = Store::new(&context.folders()?.cache, self.freshness()).until(budget.deadline());
                let fetched = store.fetch(&published, None);
                let fetched =
                    fetched.map_err(|why| budget.explain("the download of Features", why.into()))?;
                let mut feature = Feature::from_folder(&fetched.folder, request.options.clone())?;
                feature.label_id.clone_from(name);
                Ok(feature)
            }
            _ => Ok(Feature::load(request)?),
        }
    }
}

/// Says what the sandbox goes without, and returns what it gets.
pub(crate) fn announce(project: &Project, environment: Environment) -> Additions {
    if let Err(changed) = project.require_approval() {
        let instead = if project.is_configured() {
            "the last image and configuration are used"
        } else {
            "it is not used"
        };
        output::notice(format_args!("{changed}; {instead} until you agree with `cofferdam trust`"));
    }
    environment.unsupported.iter().for_each(output::notice);
    withheld(&environment.withheld);
    environment.additions
}

pub(crate) fn withheld(requests: &[cofferdam_project::Request]) {
    const WIDTH: usize = 100;
    let line = |request: &cofferdam_project::Request| {
        let what = request.what.replace(['\n', '\t'], " ");
        let more = if what.chars().count() > WIDTH { "…" } else { "" };
        format!(
            "\n  {}: {what:.WIDTH$}{more} ({})",
            request.kind.name(),
            request.origins.join(", ").replace('\n', " ")
        )
    };
    if !requests.is_empty() {
        let lines: String = requests.iter().map(line).collect();
        output::notice(format_args!("withheld until you grant them with `cofferdam trust`:{lines}"));
    }
}
