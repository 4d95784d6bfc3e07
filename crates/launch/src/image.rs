//! The project and the options' recipe, taken together, and what the user is told about them.

mod recipe;

use std::path::PathBuf;

use cofferdam_broker::Source;
use cofferdam_diagnostic::Failure;
use cofferdam_git::{Hiding, Workspace};
use cofferdam_image::{Built, Composer, Concern, Preview, Recipe};
use cofferdam_project::{Choices, ComposeChoices, Environment, Languages, Project, Request};
use cofferdam_runtime::Runtime;
use cofferdam_spec::{Additions, Spec};
use cofferdam_store::files::tidy;

pub(crate) use self::recipe::Named;
use crate::options::{ConfigChoice, ImageOptions};
use crate::sources;
use crate::user::User;

pub(crate) struct Composition<'a> {
    user: &'a User<'a>,
    options: &'a ImageOptions,
    project: Project,
    pub(crate) choices: Choices,
    languages: Languages,
    /// The options' own, and the toolchains of a project that has no configuration.
    pub(crate) recipe: Recipe,
}

/// What a run adds to the options of a build.
#[derive(Default)]
pub(crate) struct Sandbox {
    pub(crate) volumes: String,
    /// Of Compose.
    pub(crate) profiles: Vec<String>,
    pub(crate) has_engine: bool,
    /// Whether its own image is run as it is.
    pub(crate) has_image: bool,
}

impl<'a> Composition<'a> {
    pub(crate) fn new(
        user: &'a User<'a>,
        options: &'a ImageOptions,
        workspace: &Workspace,
        mut named: Named,
        hide: Hiding,
        sandbox: Sandbox,
    ) -> Result<Self, Failure> {
        let recipe = &named.recipe;
        let folders = options
            .features
            .iter()
            .map(|request| PathBuf::from(&request.reference));
        let choices = Choices {
            base: (options.base.is_some() || options.dockerfile.is_some())
                .then(|| recipe.base.clone()),
            // The project's Features need a company's certificates as much as any.
            first: recipe
                .features
                .iter()
                .take_while(|it| it.label_id == "ca-bundle")
                .cloned()
                .collect(),
            freshness: options.freshness,
            locking: options.locking,
            rebuild: options.building.no_cache,
            strict: false,
            needs_approval: false,
            is_explicit: false,
            is_offline: options.building.network.as_deref() == Some("none"),
            is_for_cluster: user.uses_cluster(),
            hide,
            folders: folders.filter(|path| path.is_dir()).collect(),
            compose: ComposeChoices {
                files: options
                    .compose
                    .iter()
                    .map(|it| tidy(&workspace.cwd.join(it)))
                    .collect(),
                profiles: sandbox.profiles,
            },
            volumes: sandbox.volumes,
        };
        let mut project = match &options.config {
            _ if sandbox.has_image => Project::none(workspace, &user.folders)?,
            ConfigChoice::Nearest => Project::open(workspace, &user.folders, None)?,
            ConfigChoice::File(file) => Project::open(workspace, &user.folders, Some(file))?,
            ConfigChoice::None => Project::none(workspace, &user.folders)?,
        };
        // A dry run makes no worktree.
        if workspace.root.exists() {
            project.read_compose(&choices)?;
        }
        let adds = named.is_automatic && !project.is_configured();
        let needs_versions =
            !options.toolchains.is_empty() && !matches!(options.config, ConfigChoice::None);
        if (adds && sandbox.has_engine) || project.lacks_engine(&choices) {
            named.add_engine();
        }
        let mut languages = Languages::default();
        if adds || needs_versions {
            languages = Languages::find(&workspace.root, &user.folders)?;
        }
        if let Some(text) = languages.warning() {
            user.observer.notice(&text);
        }
        Ok(Self {
            user,
            options,
            project,
            choices,
            recipe: named.with_languages(&languages.found, adds)?,
            languages,
        })
    }

    /// What a build would do. It names the Features that cannot be shown yet.
    pub(crate) fn preview(&self, runtime: Option<&dyn Runtime>) -> Result<Preview, Failure> {
        let outline = self.project.outline(&self.choices, &self.recipe)?;
        for id in &outline.missing {
            self.tell(&format!(
                "{id} is left out, until `cofferdam config --fetch` or a build downloads it"
            ));
        }
        let builder = runtime.and_then(|runtime| runtime.builder().ok());
        let mut preview = Preview::new(
            &outline.recipe,
            &self.options.building,
            &self.user.folders,
            builder,
        )?;
        preview.tag = preview.tag.filter(|_| !self.project.is_configured());
        Ok(outline.copied.into_iter().fold(preview, Preview::on_copy))
    }

    /// Of the project's Features that have been downloaded, and the options'.
    pub(crate) fn concerns(&self) -> Result<Vec<Concern>, Failure> {
        // A dependency that is not met was refused earlier, or awaits its download.
        Ok(self
            .project
            .outline(&self.choices, &self.recipe)?
            .recipe
            .concerns()
            .unwrap_or_default())
    }

    /// `finish` can do more with the image, while the progress is still shown.
    pub(crate) fn build<T>(
        &mut self,
        runtime: &dyn Runtime,
        finish: impl FnOnce(&Self, &Composer<'_>, Built) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let _timed = cofferdam_diagnostic::log::step("find or build the image");
        let User {
            folders, observer, ..
        } = self.user;
        self.languages.remember(folders)?;
        let report = |event| observer.build_event(&event);
        let composer = Composer::new(runtime.builder()?, folders, &self.options.building, &report);
        let agrees = |requests: &[Request]| ask(self.user, requests);
        let built = self
            .project
            .build(&self.choices, &self.recipe, &composer, &agrees);
        let finished =
            built.and_then(|(built, concerns)| Ok((finish(self, &composer, built)?, concerns)));
        observer.build_ended(finished.is_ok());
        let (result, concerns) = finished?;
        self.announce(&concerns);
        Ok(result)
    }

    /// Refuses services that the runtime cannot run, before their images are fetched.
    pub(crate) fn check_services(
        &self,
        runtime: &dyn Runtime,
        draft: &Spec,
    ) -> Result<(), Failure> {
        if self.project.has_services() {
            let linked = Spec {
                linked: true,
                ..draft.clone()
            };
            runtime.check(&linked, &self.user.folders)?;
        }
        Ok(())
    }

    pub(crate) fn permit_run(&self) -> Result<(), Failure> {
        self.project
            .permit_run(&self.choices, &|asked| ask(self.user, asked))
    }

    /// For `build`, which does not fall back on the last image.
    pub(crate) fn require_approval(&self) -> Result<(), Failure> {
        Ok(self.project.require_approval()?)
    }

    /// Says what a build goes without.
    pub(crate) fn announce_withheld(&self) -> Result<(), Failure> {
        self.tell_withheld(&self.project.withheld_from_build(&self.choices)?);
        for warning in self.project.build_warnings(&self.choices) {
            self.tell(&warning);
        }
        Ok(())
    }

    pub(crate) fn announce(&self, concerns: &[Concern]) {
        for concern in concerns {
            self.user.observer.concern(concern);
        }
    }

    /// What the sandbox gets. Without `built`, as far as that can be known beforehand.
    /// It says what the sandbox goes without.
    pub(crate) fn additions(&mut self, built: Option<&Built>) -> Result<Additions, Failure> {
        let environment = match built {
            Some(built) => self.project.environment(&self.choices, built)?,
            None => self.project.preview_environment(&self.choices)?,
        };
        Ok(self.announced(environment))
    }

    /// For a sandbox whose own image is run as it is. Without a runtime nothing is pulled or built.
    pub(crate) fn services_alone(
        &mut self,
        runtime: Option<&dyn Runtime>,
    ) -> Result<Additions, Failure> {
        if let Some(runtime) = runtime {
            let User {
                folders, observer, ..
            } = self.user;
            let report = |event| observer.build_event(&event);
            let composer =
                Composer::new(runtime.builder()?, folders, &self.options.building, &report);
            let found = self
                .project
                .find_services(&self.choices, &composer, &|asked| ask(self.user, asked));
            observer.build_ended(found.is_ok());
            found?;
            return Ok(self.announced(self.project.start_services_alone(&self.choices)?));
        }
        Ok(self.announced(self.project.services_alone(&self.choices)?))
    }

    fn announced(&self, environment: Environment) -> Additions {
        if let Err(changed) = self.project.require_approval() {
            let configured = self.project.has_description();
            let instead = if configured {
                "the last image and configuration are used"
            } else {
                "it is not used"
            };
            self.tell(&format!(
                "{changed}; {instead} until you agree with `cofferdam trust`"
            ));
        }
        for text in &environment.unsupported {
            self.tell(text);
        }
        self.tell_withheld(&environment.withheld);
        environment.additions
    }

    /// `own` are the user's. An image that the project describes only asks for its sources.
    pub(crate) fn package_sources(
        &mut self,
        mut own: Vec<Source>,
        mut of_image: Vec<Source>,
    ) -> Result<Vec<Source>, Failure> {
        let is_chosen = !self.project.is_configured();
        let chosen = Vec::from_iter(of_image.extract_if(.., |_| is_chosen));
        let known = [sources::chosen(&self.user.folders, &chosen), own.clone()].concat();
        let agrees = |requests: &[Request]| ask(self.user, requests);
        let (granted, withheld) = self.project.package_sources(of_image, &known, &agrees)?;
        self.tell_withheld(&withheld);
        own.extend(chosen.into_iter().chain(granted));
        Ok(own)
    }

    fn tell_withheld(&self, requests: &[Request]) {
        if !requests.is_empty() {
            let lines = listed(requests);
            self.tell(&format!(
                "withheld until you grant them with `cofferdam trust`:{lines}"
            ));
        }
    }

    fn tell(&self, text: &str) {
        self.user.observer.notice(text);
    }
}

/// The requests are of one kind.
fn ask(user: &User<'_>, requests: &[Request]) -> bool {
    let risk = requests.first().map_or("", |request| request.kind.risk());
    let question = format!(
        "the project asks for:{}\n  {risk}\n  Grant it?",
        listed(requests)
    );
    user.observer.agrees(&question)
}

fn listed(requests: &[Request]) -> String {
    const WIDTH: usize = 100;
    let line = |request: &Request| {
        let what = request.what.replace(['\n', '\t'], " ");
        let more = if what.chars().count() > WIDTH {
            "…"
        } else {
            ""
        };
        let origins = request.origins.join(", ").replace('\n', " ");
        format!(
            "\n  {}: {what:.WIDTH$}{more} ({origins})",
            request.kind.name()
        )
    };
    requests.iter().map(line).collect()
}
