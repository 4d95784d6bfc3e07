//! What can be done with a project. It holds what is remembered, and leaves the work to the other
//! modules.

mod services;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use cofferdam_broker::Source;
use cofferdam_diagnostic::Failure;
use cofferdam_git::Workspace;
use cofferdam_image::{Budget, Built, Composer, Concern, Event, Recipe, StrictRefusal};
use cofferdam_registry::Freshness;
use cofferdam_store::{Folders, Keyed};
use cofferdam_trust::{Approval, GrantFile, Grants, Inputs, Judge, Request};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::build::{self, Gatherer, HostCommand, LastImage, Outline, OwnImage, Sources};
use crate::compose::Compose;
use crate::config::{self, Choices, Configuration, Location};
use crate::dockerfile::Dockerfile;
use crate::environment::{self, Environment, ImageFacts};
use crate::{ProjectError, Survey, packages};

/// Asks the user, if one is there, to grant all of these.
pub type Agrees<'a> = &'a dyn Fn(&[Request]) -> bool;

#[derive(Debug)]
pub struct Project {
    configuration: Configuration,
    folders: Folders,
    record: Record,
    grants: Grants,
    approval: Approval,
    /// Of the files that a command line has named.
    named: Approval,
    /// Build inputs that a sandbox may have changed, and that the user has not agreed to.
    held: BTreeSet<PathBuf>,
    compose: Option<Compose>,
    /// What reading the Compose files asked for.
    compose_requests: Vec<Request>,
    /// Why they cannot be used as they are.
    compose_fault: Option<Failure>,
}

/// What is remembered about a configuration between runs.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Record {
    last: Option<LastImage>,
    /// The label's entries that came from the command line's base and Features, in the last run.
    other_entries: Vec<Value>,
    /// The notices that have been shown, so that a warm start is quiet.
    told: Vec<String>,
    /// The package sources of its image that were not the user's too, in the last run.
    #[serde(default)]
    sources: Vec<Source>,
    /// The URLs of those, and of its files' sources, that the user has been told of.
    #[serde(default)]
    told_sources: Vec<String>,
}

/// Opening.
impl Project {
    /// The project to build. If a sandbox changed it, it has the configuration of its last image.
    pub fn open(
        workspace: &Workspace,
        folders: &Folders,
        chosen: Option<&Path>,
    ) -> Result<Self, Failure> {
        let Some(location) = Location::find(workspace, chosen)? else {
            return Self::none(workspace, folders);
        };
        let mut project = Self::at(location, folders)?;
        project.recall()?;
        let file = &project.location().file;
        let bytes = config::read(file).map_err(ProjectError::from)?;
        // The configuration always counts, also before the first build.
        let inputs = Inputs::of([file], project.approval.known()).map_err(ProjectError::from)?;
        let suspects = project.approval.suspects(&inputs)?;
        if suspects.is_empty() {
            // A fault of the file itself is the one to report.
            let is_stamped = inputs.require_bytes(file, &bytes);
            project.configure(Some(bytes))?;
            is_stamped?;
        } else {
            project.hold(suspects)?;
        }
        Ok(project)
    }

    /// The project as it is now, for the user to look at.
    pub fn inspect(
        workspace: &Workspace,
        folders: &Folders,
        chosen: Option<&Path>,
    ) -> Result<Self, Failure> {
        let found = Location::find(workspace, chosen)?;
        let mut project = Self::at(
            found.clone().unwrap_or_else(|| Location::bare(workspace)),
            folders,
        )?;
        project.recall()?;
        project.named = Approval::open(folders, &workspace.root, None)?;
        if let Some(location) = found {
            project.configure(Some(
                config::read(&location.file).map_err(ProjectError::from)?,
            ))?;
        }
        Ok(project)
    }

    /// A project without a configuration. Nothing is read, but its image's label is still judged.
    pub fn none(workspace: &Workspace, folders: &Folders) -> Result<Self, Failure> {
        Self::at(Location::bare(workspace), folders)
    }

    pub fn is_configured(&self) -> bool {
        self.configuration.is_present()
    }

    fn at(location: Location, folders: &Folders) -> Result<Self, Failure> {
        Ok(Self {
            approval: Approval::unread(folders, &location.root, Some(&location.file)),
            named: Approval::unread(folders, &location.root, None),
            configuration: Configuration::parse(location, None)?,
            folders: folders.clone(),
            record: Record::default(),
            grants: Grants::default(),
            held: BTreeSet::new(),
            compose: None,
            compose_requests: Vec::new(),
            compose_fault: None,
        })
    }

    fn recall(&mut self) -> Result<(), ProjectError> {
        self.approval = Approval::open(
            &self.folders,
            &self.location().root,
            Some(&self.location().file),
        )?;
        self.record = self.record_file().load()?;
        self.grants = self.grant_file().load()?;
        Ok(())
    }

    fn configure(&mut self, bytes: Option<Vec<u8>>) -> Result<(), Failure> {
        self.configuration = Configuration::parse(self.location().clone(), bytes)?;
        Ok(())
    }

    /// Sets the present configuration aside for that of the last image.
    fn hold(&mut self, suspects: BTreeSet<PathBuf>) -> Result<(), Failure> {
        self.held = suspects;
        self.configure(
            self.record
                .last
                .as_ref()
                .map(|last| last.config.clone().into_bytes()),
        )
    }

    fn location(&self) -> &Location {
        &self.configuration.location
    }

    fn record_file(&self) -> Keyed<Record> {
        Keyed::new(&self.folders.state.join("projects"), &self.location().file)
    }

    fn grant_file(&self) -> GrantFile {
        GrantFile::of(&self.folders, self.location().repository())
    }
}

/// Planning, which runs, downloads and writes nothing.
impl Project {
    /// Fails if inputs were changed in a sandbox.
    pub fn require_approval(&self) -> Result<(), ProjectError> {
        if self.all_held().is_empty() {
            Ok(())
        } else {
            Err(self.unapproved())
        }
    }

    pub fn outline(&self, choices: &Choices, top: &Recipe) -> Result<Outline, Failure> {
        self.require_compose()?;
        if !self.is_configured() {
            return Ok(Outline {
                recipe: top.clone(),
                missing: Vec::new(),
                copied: None,
            });
        }
        Outline::new(&self.configuration, self.sources(choices)?, choices, top)
    }

    /// Needs no engine.
    pub fn survey(&self, choices: &Choices) -> Result<Survey, Failure> {
        let Configuration {
            location,
            config,
            variables,
            ..
        } = &self.configuration;
        let mut survey = Survey {
            warnings: self.build_warnings(choices),
            ..Survey::default()
        };
        let (mut judge, mut labels, known) = (self.judge(), Vec::new(), self.approval.known());
        survey.named_inputs = Inputs::of(self.named.held(), known).map_err(ProjectError::from)?;
        let mut suspects = self.named.suspects(&survey.named_inputs)?;
        HostCommand::judge(&self.configuration, known, &mut judge)?;
        if self.is_configured() {
            match self.gatherer(choices).gather(&mut judge) {
                Ok(sources) => {
                    sources.may_build(&mut judge, &self.configuration.origin());
                    labels = self.labels(&sources);
                    let last = self.last_on(&sources.base_name);
                    survey.add_sources(sources, last, variables);
                }
                Err(failure) if may_come_later(&failure) => survey.unresolved.push(failure.message),
                Err(failure) => return Err(failure),
            }
            let earlier = Inputs::of(self.approval.used().chain([&location.file]), known);
            survey.inputs.extend(&earlier.map_err(ProjectError::from)?);
            suspects.extend(self.approval.suspects(&survey.inputs)?);
            survey.file = Some(location.file.clone());
            survey.configuration = variables.expand_json(config.document.value());
        }
        labels.extend(self.record.other_entries.iter().cloned());
        let image = ImageFacts::default();
        judge.repeat(&self.compose_requests);
        survey
            .unresolved
            .extend(self.compose_fault.iter().map(|it| it.message.clone()));
        if let Some(compose) = &self.compose {
            compose.ask_to_build(&mut judge);
            suspects.extend(compose.held.clone());
        }
        survey.add_environment(environment::decide(
            &self.configuration,
            self.compose.as_ref().map(|it| (it, choices)),
            &labels,
            &image,
            &mut judge,
            &|_| None,
        ));
        packages::judge(
            packages::named(&location.root, &self.record.sources),
            &mut judge,
        );
        survey.workspace_folder = variables.container_folder().to_owned();
        survey.requests = judge.requests;
        survey.changed_in_sandbox = location.all_short(&suspects);
        Ok(survey)
    }

    /// What a sandbox would get, as far as that is known with nothing built.
    pub fn preview_environment(&self, choices: &Choices) -> Result<Environment, Failure> {
        let mut labels = Vec::new();
        if self.is_usable() {
            labels = self.labels(&self.sources(choices)?);
        }
        Ok(self.environment_on(choices, &labels, &ImageFacts::default())?)
    }

    /// What a build goes without.
    pub fn withheld_from_build(&self, choices: &Choices) -> Result<Vec<Request>, ProjectError> {
        Ok(self.judge_build(choices)?.withheld())
    }

    /// Faults of the file, and the host variables that a build does not get.
    pub fn build_warnings(&self, choices: &Choices) -> Vec<String> {
        build::warnings(&self.configuration, choices)
    }

    fn is_usable(&self) -> bool {
        self.is_configured() && self.held.is_empty()
    }

    fn unapproved(&self) -> ProjectError {
        ProjectError::Unapproved(self.location().all_short(&self.all_held()))
    }

    fn all_held(&self) -> BTreeSet<PathBuf> {
        let services = self.compose.iter().flat_map(|it| &it.held);
        self.held.iter().chain(services).cloned().collect()
    }

    fn judge(&self) -> Judge<'_> {
        self.configuration.judge(&self.grants)
    }

    fn judge_build(&self, choices: &Choices) -> Result<Judge<'_>, ProjectError> {
        let mut judge = self.judge();
        judge.repeat(&self.compose_requests);
        if self.held.is_empty() {
            HostCommand::judge(&self.configuration, self.approval.known(), &mut judge)?;
            if let Some(build) = self.configuration.build(choices) {
                Dockerfile::judge(&self.configuration, build, &mut judge)?;
            }
        }
        Ok(judge)
    }

    fn gatherer<'a>(&'a self, choices: &'a Choices) -> Gatherer<'a> {
        let (cache, known) = (&self.folders.cache, self.approval.known());
        Gatherer {
            configuration: &self.configuration,
            choices,
            cache,
            known,
        }
    }

    fn sources(&self, choices: &Choices) -> Result<Sources, Failure> {
        self.gatherer(choices).gather(&mut self.judge())
    }

    fn last_on(&self, base_name: &str) -> Option<&LastImage> {
        self.record
            .last
            .as_ref()
            .filter(|last| last.base_name == base_name)
    }

    fn labels(&self, sources: &Sources) -> Vec<Value> {
        sources.labels(
            self.last_on(&sources.base_name)
                .map_or(&[], |last| &last.base_entries),
        )
    }

    fn environment_on(
        &self,
        choices: &Choices,
        labels: &[Value],
        image: &ImageFacts<'_>,
    ) -> Result<Environment, ProjectError> {
        let mut judge = self.judge_build(choices)?;
        let host = |name: &str| std::env::var(name).ok();
        let mut environment = environment::decide(
            &self.configuration,
            self.compose.as_ref().map(|it| (it, choices)),
            labels,
            image,
            &mut judge,
            &host,
        );
        environment
            .unsupported
            .splice(..0, self.build_warnings(choices));
        Ok(Environment {
            withheld: judge.withheld(),
            ..environment
        })
    }
}

/// Acting.
impl Project {
    /// Downloads the Features that are missing, unless a sandbox may have named them.
    pub fn fetch(&self, choices: &Choices) -> Result<(), Failure> {
        if !self.is_configured() {
            return Ok(());
        }
        let choices = &Choices {
            freshness: Freshness::Cached,
            ..choices.clone()
        };
        let mut sources = match self.sources(choices) {
            Err(failure) if may_come_later(&failure) => return Ok(()),
            sources => sources?,
        };
        if self.approval.suspects(&sources.inputs)?.is_empty() {
            self.gatherer(choices)
                .download(&mut sources, Budget::default())?;
        }
        Ok(())
    }

    /// Builds `top` on the project's image. Also returns what is amiss with the project's Features,
    /// if they were installed just now.
    pub fn build(
        &mut self,
        choices: &Choices,
        top: &Recipe,
        builder: &Composer<'_>,
        agrees: Agrees<'_>,
    ) -> Result<(Built, Vec<Concern>), Failure> {
        build::admit_named(self.location(), &self.folders, choices)?;
        let sources = self.admit(choices, builder)?;
        self.approval.hold(&self.held)?;
        if choices.needs_approval {
            self.require_approval()?;
        }
        self.find_services(choices, builder, agrees)?;
        if !self.is_configured() {
            return Ok((builder.build(top)?, Vec::new()));
        }
        if choices.strict {
            let concerns = self.outline(choices, top)?.recipe.concerns()?;
            if !concerns.is_empty() {
                return Err(StrictRefusal(concerns).into());
            }
        }
        let mut top = build::top_recipe(&self.configuration, top.clone());
        top.features.drain(..choices.first.len());
        let Some(sources) = &sources else {
            let last = self
                .record
                .last
                .as_ref()
                .filter(|last| last.can_stand_in(choices, builder));
            return Ok((
                builder.build(&last.ok_or_else(|| self.unapproved())?.under(&top))?,
                Vec::new(),
            ));
        };
        let (configuration, cache) = (&self.configuration, &self.folders.cache);
        let own = OwnImage {
            configuration,
            sources,
            choices,
            cache,
            builder,
        };
        let found = own.find(self.record.last.as_ref(), &top)?;
        if choices.is_explicit || (found.is_none() && !choices.is_offline) {
            self.permit_build(choices, agrees, |judge| {
                sources.may_build(judge, &configuration.origin())
            })?;
        }
        let (image, built, concerns) = match found {
            Some((image, built)) => (image, built, Vec::new()),
            None => {
                let (image, concerns) = own.build()?;
                (image, None, concerns)
            }
        };
        if self.record.last.as_ref() != Some(&image) {
            let saved = self
                .record_file()
                .update(|record| record.last = Some(image.clone()));
            saved.map_err(ProjectError::from)?;
            self.record.last = Some(image.clone());
        }
        match built {
            Some(built) => Ok((built, concerns)),
            None => Ok((builder.build(&image.under(&top))?, concerns)),
        }
    }

    /// Asks for the grant that `is_granted` finds missing.
    fn permit_build(
        &self,
        choices: &Choices,
        agrees: Agrees<'_>,
        is_granted: impl FnOnce(&mut Judge<'_>) -> bool,
    ) -> Result<(), Failure> {
        let grants = self.grant_file().load()?;
        let mut judge = self.configuration.judge(&grants);
        if !is_granted(&mut judge) {
            let asked = judge.withheld();
            if !(choices.is_explicit || agrees(&asked)) {
                return Err(ProjectError::BuildWithheld.into());
            }
            self.grant(&Vec::from_iter(&asked))?;
        }
        Ok(())
    }

    /// What a sandbox on this image gets. `built` is the result of a recipe that went through
    /// [`Self::build`].
    pub fn environment(
        &mut self,
        choices: &Choices,
        built: &Built,
    ) -> Result<Environment, Failure> {
        let labels = &built.metadata[..built
            .metadata
            .len()
            .saturating_sub(self.is_configured().into())];
        let asks_nothing = |entry: &Value| {
            entry
                .as_object()
                .is_none_or(|entry| entry.keys().all(|key| key == "id"))
        };
        if !self.has_description() && self.held.is_empty() {
            if labels.iter().all(asks_nothing) {
                return Ok(Environment::default());
            }
            self.recall()?;
        }
        let image = ImageFacts {
            user: &built.base_user,
            env: &built.env,
        };
        let mut environment = self.environment_on(choices, labels, &image)?;
        let last = self.record.last.as_ref().filter(|_| self.is_configured());
        let others = labels
            .get(last.map_or(0, |last| last.entry_count)..)
            .unwrap_or_default()
            .to_vec();
        let told = environment.unsupported.clone();
        environment
            .unsupported
            .retain(|notice| !self.record.told.contains(notice));
        if (&others, &told) != (&self.record.other_entries, &self.record.told) {
            let saved = self
                .record_file()
                .update(|record| (record.other_entries, record.told) = (others, told));
            saved.map_err(ProjectError::from)?;
        }
        Ok(environment)
    }

    /// Those of the sources that the project's files and `of_image` name which are granted, and
    /// the requests for the others, once. The hosts of `known` need no grant.
    pub fn package_sources(
        &mut self,
        mut of_image: Vec<Source>,
        known: &[Source],
        agrees: Agrees<'_>,
    ) -> Result<(Vec<Source>, Vec<Request>), ProjectError> {
        let is_new = |source: &Source| known.iter().all(|it| it.target() != source.target());
        let mut sources = Vec::from_iter(of_image.extract_if(.., |it| !is_new(it)));
        let mut named = packages::named(&self.location().root, &of_image);
        sources.extend(
            named
                .extract_if(.., |(it, _)| !is_new(it))
                .map(|(it, _)| it),
        );
        if named.is_empty() {
            return Ok((sources, Vec::new()));
        }
        let (grants, last) = (self.grant_file().load()?, self.record_file().load()?);
        let mut judge = self.configuration.judge(&grants);
        sources.extend(packages::judge(named.clone(), &mut judge));
        // Most runs never use one of these, and a refusal names it again.
        let (withheld, all) = (
            judge.withheld(),
            Vec::from_iter(named.iter().map(|(it, _)| it.url.clone())),
        );
        if last.told_sources == all {
            return Ok((sources, Vec::new()));
        }
        self.record_file()
            .update(|it| (it.sources, it.told_sources) = (of_image, all))?;
        if withheld.is_empty() || !agrees(&withheld) {
            return Ok((sources, withheld));
        }
        self.grant(&Vec::from_iter(&withheld))?;
        sources.extend(named.into_iter().map(|(source, _)| source));
        Ok((sources, Vec::new()))
    }

    /// Lets the inputs be built as the survey found them.
    pub fn agree(&self, survey: &Survey) -> Result<(), ProjectError> {
        let Location { root, file, .. } = self.location();
        Approval::open(&self.folders, root, None)?.approve(&survey.named_inputs)?;
        Approval::open(&self.folders, root, Some(file))?.approve(&survey.inputs)?;
        self.compose.as_ref().map_or(Ok(()), Compose::agree)
    }

    pub fn grant(&self, requests: &[&Request]) -> Result<(), ProjectError> {
        Ok(self.grant_file().grant(requests)?)
    }

    /// `None` withdraws all that the repository was ever granted.
    pub fn revoke(&self, requests: Option<&[&Request]>) -> Result<(), ProjectError> {
        Ok(self.grant_file().revoke(requests)?)
    }

    /// What to build, unless there is no configuration or a sandbox may have changed it.
    fn admit(
        &mut self,
        choices: &Choices,
        builder: &Composer<'_>,
    ) -> Result<Option<Sources>, Failure> {
        if !self.is_usable() {
            return Ok(None);
        }
        let budget = builder.budget();
        if let Some(command) = HostCommand::judge(
            &self.configuration,
            self.approval.known(),
            &mut self.judge(),
        )? {
            command
                .run(budget)
                .map_err(|why| budget.explain("initializeCommand", why.into()))?;
            self.read_compose(choices)?;
        }
        self.require_compose()?;
        // Nothing is downloaded on the word of a file that a sandbox has written.
        let mut sources = self.sources(choices)?;
        let suspects = self.approval.suspects(&sources.inputs)?;
        if !suspects.is_empty() {
            tracing::debug!("{} build inputs await the user's agreement", suspects.len());
            self.hold(suspects)?;
            self.read_compose(choices)?;
            return Ok(None);
        }
        if !sources.graph.missing.is_empty() && choices.freshness != Freshness::Offline {
            builder.announce(Event::Downloading {
                features: sources.graph.missing.clone(),
            });
        }
        let gatherer = self.gatherer(choices);
        gatherer.download(&mut sources, budget)?;
        gatherer.lock(&mut sources)?;
        self.approval.approve(&sources.inputs)?;
        Ok(Some(sources))
    }
}

/// Whether a file is missing, which an `initializeCommand` may be what writes.
fn may_come_later(failure: &Failure) -> bool {
    failure.code == "project_io"
}
