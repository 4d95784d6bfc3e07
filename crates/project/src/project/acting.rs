//! Builds a project's image, and records what the user has been told and has agreed to.

use cofferdam_broker::Source;
use cofferdam_diagnostic::Failure;
use cofferdam_image::{Budget, Built, Composer, Concern, Event, Recipe, StrictRefusal};
use cofferdam_registry::Freshness;
use cofferdam_trust::{Approval, Judge, Request};
use serde_json::Value;

use super::{Agrees, Project, may_come_later};
use crate::build::{self, HostCommand, OwnImage, Sources};
use crate::compose::Compose;
use crate::config::{Choices, Location};
use crate::environment::{Environment, ImageFacts};
use crate::{ProjectError, Survey, packages};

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

    /// It comes before a run's images are built.
    pub fn permit_run(&self, choices: &Choices, agrees: Agrees<'_>) -> Result<(), Failure> {
        if !choices.is_for_cluster {
            return Ok(());
        }
        self.permit(agrees, ProjectError::PodWithheld, |judge| {
            self.may_run(choices, judge)
        })
    }

    pub(super) fn permit_build(
        &self,
        choices: &Choices,
        agrees: Agrees<'_>,
        is_granted: impl FnOnce(&mut Judge<'_>) -> bool,
    ) -> Result<(), Failure> {
        let agrees = |asked: &[Request]| choices.is_explicit || agrees(asked);
        self.permit(&agrees, ProjectError::BuildWithheld, is_granted)
    }

    /// Asks for the grant that `is_granted` finds missing.
    fn permit(
        &self,
        agrees: Agrees<'_>,
        refusal: ProjectError,
        is_granted: impl FnOnce(&mut Judge<'_>) -> bool,
    ) -> Result<(), Failure> {
        let grants = self.grant_file().load()?;
        let mut judge = self.configuration.judge(&grants);
        if !is_granted(&mut judge) {
            let asked = judge.withheld();
            if !agrees(&asked) {
                return Err(refusal.into());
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
        let environment = self.environment_on(choices, labels, &image)?;
        let last = self.record.last.as_ref().filter(|_| self.is_configured());
        let others = labels
            .get(last.map_or(0, |last| last.entry_count)..)
            .unwrap_or_default()
            .to_vec();
        self.untold(environment, others)
    }

    /// Leaves out the notices that the last run gave. `others` are for [`super::Record::other_entries`].
    pub(super) fn untold(
        &self,
        mut environment: Environment,
        others: Vec<Value>,
    ) -> Result<Environment, Failure> {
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
