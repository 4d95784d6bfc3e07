//! A project's Compose files: what they say, which services run, and their images.
//!
//! They have an approval of their own. While a sandbox's change awaits the user's agreement, the
//! last text and the last images stand in.

mod images;
mod reader;
mod selection;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use cofferdam_compose::{Service, Stack};
use cofferdam_devcontainer::config::{Base, Build};
use cofferdam_diagnostic::Failure;
use cofferdam_image::Image;
use cofferdam_store::files::tidy;
use cofferdam_store::{Folders, Keyed};
use cofferdam_trust::{Approval, Grants, Inputs, Judge, Request};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use self::images::Recipe;
use self::reader::Reader;
use crate::ProjectError;
use crate::config::{Choices, ComposeChoices, Configuration, Location};

#[derive(Debug)]
pub(crate) struct Compose {
    /// The first file, as the user knows it.
    pub(crate) origin: String,
    /// The one that the sandbox's own container plays.
    pub(crate) primary: Option<(String, Service)>,
    /// Those that are to run beside it.
    pub(crate) others: IndexMap<String, Service>,
    pub(crate) unsupported: Vec<String>,
    /// By service, once they have been found or built.
    pub(crate) images: BTreeMap<String, Image>,
    /// The files that a sandbox may have changed.
    pub(crate) held: BTreeSet<PathBuf>,
    pub(crate) inputs: Inputs,
    recipes: BTreeMap<String, Recipe>,
    texts: Texts,
    approval: Approval,
    record: Keyed<Record>,
}

/// Of each file that was read. A credential file's is not kept.
type Texts = BTreeMap<PathBuf, Option<String>>;

/// What the last run used.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct Record {
    chosen: ComposeChoices,
    texts: Texts,
    /// The ID of each image that was built, by service.
    images: BTreeMap<String, String>,
}

/// All that reading the files takes.
pub(crate) struct Asked<'a> {
    pub(crate) configuration: &'a Configuration,
    pub(crate) choices: &'a Choices,
    pub(crate) folders: &'a Folders,
    pub(crate) grants: &'a Grants,
}

fn record_file(folders: &Folders, location: &Location) -> Keyed<Record> {
    Keyed::new(&folders.state.join("compose"), &location.file)
}

/// What the last run's command line named.
pub(crate) fn last_chosen(
    folders: &Folders,
    location: &Location,
) -> Result<ComposeChoices, ProjectError> {
    let mut chosen = record_file(folders, location).load()?.chosen;
    chosen.files.retain(|file| file.exists());
    Ok(chosen)
}

/// So that `cofferdam trust` finds the files, also after a run that failed.
pub(crate) fn remember_chosen(
    folders: &Folders,
    location: &Location,
    chosen: &ComposeChoices,
) -> Result<(), ProjectError> {
    let file = record_file(folders, location);
    if file.load()?.chosen != *chosen {
        file.update(|record| record.chosen = chosen.clone())?;
    }
    Ok(())
}

impl Asked<'_> {
    pub(crate) fn files(&self) -> Vec<PathBuf> {
        let Configuration {
            config,
            location,
            variables,
            ..
        } = self.configuration;
        let own = config.compose.iter().flat_map(|it| &it.files);
        let own = own.map(|file| tidy(&location.config_folder().join(variables.expand(file))));
        own.chain(self.choices.compose.files.clone()).collect()
    }

    /// The files as they are now. `requests` gets what they ask for, also if they cannot be used.
    pub(crate) fn present(&self, requests: &mut Vec<Request>) -> Result<Compose, Failure> {
        self.read(None, requests)
    }

    /// The same, unless a sandbox may have changed them.
    pub(crate) fn approved(&self, requests: &mut Vec<Request>) -> Result<Compose, Failure> {
        let location = &self.configuration.location;
        let held = match self.present(requests) {
            Ok(compose) if compose.held.is_empty() => return Ok(compose),
            Ok(compose) => compose.held,
            // The fault may be a sandbox's.
            Err(failure) => match self.approval()?.suspects(&Inputs::default())? {
                held if held.is_empty() => return Err(failure),
                held => held,
            },
        };
        requests.clear();
        match self.read(Some(&held), requests) {
            Ok(last) => Ok(Compose { held, ..last }),
            Err(_) => Err(ProjectError::Unapproved(location.all_short(&held)).into()),
        }
    }

    fn approval(&self) -> Result<Approval, Failure> {
        let Location { root, file, .. } = &self.configuration.location;
        Ok(Approval::open(
            self.folders,
            root,
            Some(&file.with_extension("compose")),
        )?)
    }

    fn read(
        &self,
        held: Option<&BTreeSet<PathBuf>>,
        requests: &mut Vec<Request>,
    ) -> Result<Compose, Failure> {
        let (location, files) = (&self.configuration.location, self.files());
        let (approval, record) = (self.approval()?, record_file(self.folders, location));
        let last = record.load()?;
        let mut reader = Reader::new(self, &last.texts, held, approval.known());
        let stack = cofferdam_compose::load(&files, &mut reader);
        requests.clone_from(&reader.judge.requests);
        let mut stack: Stack = stack?;
        if !stack.needs_dotenv {
            reader.withdraw_dotenv();
        }
        let path = files.first().map_or(Path::new(""), |it| location.short(it));
        let fault = |why| ProjectError::Compose {
            path: path.into(),
            why,
        };
        let written = self.configuration.config.compose.as_ref();
        let profiles = [&stack.profiles[..], &self.choices.compose.profiles].concat();
        let running = selection::running(&stack, written, &profiles).map_err(fault)?;
        stack.services.retain(|name, _| running.contains(name));
        for name in stack
            .services
            .values_mut()
            .filter_map(|it| it.image.as_mut())
        {
            reader.confine_image(name)?;
        }
        let primary = written.and_then(|it| stack.services.shift_remove_entry(&it.service));
        let mut recipes = BTreeMap::new();
        for (name, service) in stack.services.iter().filter(|_| held.is_none()) {
            if let Some(build) = build_of(name, service).map_err(fault)? {
                recipes.insert(name.clone(), Recipe::gather(&build, &mut reader)?);
            }
        }
        if let Some((name, service)) = primary.as_ref().filter(|_| self.choices.base.is_none()) {
            build_of(name, service).map_err(fault)?;
        }
        requests.clone_from(&reader.judge.requests);
        let Reader { inputs, texts, .. } = reader;
        Ok(Compose {
            origin: path.display().to_string(),
            primary,
            others: stack.services,
            unsupported: stack.unsupported,
            images: BTreeMap::new(),
            held: if held.is_none() {
                approval.suspects(&inputs)?
            } else {
                BTreeSet::new()
            },
            inputs,
            recipes,
            texts,
            approval,
            record,
        })
    }
}

impl Compose {
    /// The base of the sandbox's own image, if a service stands for that.
    pub(crate) fn base(&self) -> Option<Base> {
        let (name, service) = self.primary.as_ref()?;
        let built = build_of(name, service).ok()?.map(Base::Dockerfile);
        built.or(service.image.clone().map(Base::Image))
    }

    pub(crate) fn ask_to_build(&self, judge: &mut Judge<'_>) -> bool {
        self.recipes.is_empty() || crate::build::ask_to_build(judge, &self.origin)
    }

    /// Lets the files be used as they are now.
    pub(crate) fn agree(&self) -> Result<(), ProjectError> {
        Ok(self.approval.clone().approve(&self.inputs)?)
    }
}

/// `None` for a service that names its image.
fn build_of(name: &str, service: &Service) -> Result<Option<Build>, String> {
    let Some(build) = &service.build else {
        let why = service.unsupported.iter().map(|it| format!("; {it}"));
        let why = format!(
            "the service {name} has no image, and no build{}",
            String::from_iter(why)
        );
        return service.image.as_ref().map(|_| None).ok_or(why);
    };
    if let Some(path) = [&build.context, &build.dockerfile]
        .into_iter()
        .find(|it| !it.exists())
    {
        return Err(format!(
            "the build of {name} needs {}, which does not exist",
            path.display()
        ));
    }
    Ok(Some(Build {
        dockerfile: build.dockerfile.display().to_string(),
        context: Some(build.context.display().to_string()),
        target: build.target.clone(),
        args: build.args.clone(),
        cache_from: build.cache_from.clone(),
        options: build.options.clone(),
    }))
}
