//! Lists a collection's tests. Each is a configuration to build, and a script to run in it.

use std::io::Read;
use std::path::{Path, PathBuf};

use cofferdam_devcontainer::config::{Base, Config, Document, MAX_DOCUMENT_BYTES, Variables};
use cofferdam_devcontainer::feature::{
    OptionKind, OptionSpec, Options, option_text, variable_name,
};
use cofferdam_image::{DEFAULT_BASE, Feature};
use serde_json::{Map, Value, json};

use super::WORKSPACE;
use crate::{AuthoringError, Collection};

/// The folder of the scenarios that belong to no one Feature.
const GLOBAL: &str = "_global";

/// The properties of a scenario that a test has no use for.
const UNSUPPORTED: [&str; 6] = [
    "runArgs",
    "initializeCommand",
    "workspaceMount",
    "workspaceFolder",
    "appPort",
    "forwardPorts",
];

#[derive(Debug, Default)]
pub struct Choice {
    /// Each is `ID` or `ID/TEST`. None means all.
    pub only: Vec<String>,
    pub base: Option<String>,
    /// Whether `base` also replaces the image that a scenario names.
    pub base_for_scenarios: bool,
    pub remote_user: Option<String>,
}

#[derive(Debug)]
pub struct Case {
    /// `ID/test`, `ID/duplicate` or `ID/SCENARIO`.
    pub name: String,
    pub(super) folder: PathBuf,
    pub(super) script: String,
    /// Its `features` are left out, and are in the field of that name.
    pub(super) config: Config,
    pub(super) features: Vec<(String, Value)>,
    /// Whether the siblings that a Feature installs after are installed too.
    pub(super) with_siblings: bool,
    pub(super) env: Vec<(String, String)>,
    pub(super) variables: Variables,
}

/// Reads all of the chosen tests, so that a fault in any is found before the first build.
pub fn cases(collection: &Collection, choice: &Choice) -> Result<Vec<Case>, AuthoringError> {
    let mut cases = Vec::new();
    let ids: Vec<&str> = collection
        .ids
        .iter()
        .map(String::as_str)
        .chain([GLOBAL])
        .collect();
    let is_chosen = |id: &&&str| {
        choice.only.is_empty()
            || choice
                .only
                .iter()
                .any(|it| it.split('/').next() == Some(id))
    };
    for &id in ids.iter().filter(is_chosen) {
        let maker = Maker {
            id,
            folder: collection.tests(id),
            choice,
        };
        if id != GLOBAL {
            cases.extend(maker.generated(&Feature::from_folder(
                &collection.source(id),
                Options::new(),
            )?)?);
        }
        cases.extend(maker.scenarios()?);
    }
    let names = |name: &str, case: &Case| Path::new(&case.name).starts_with(name);
    if let Some(name) = choice
        .only
        .iter()
        .find(|name| !cases.iter().any(|case| names(name, case)))
    {
        let known = collection
            .ids
            .iter()
            .cloned()
            .chain(cases.into_iter().map(|case| case.name))
            .collect();
        return Err(AuthoringError::UnknownTest {
            name: name.clone(),
            known,
        });
    }
    cases.retain(|case| choice.only.is_empty() || choice.only.iter().any(|name| names(name, case)));
    match cases
        .iter()
        .map(|case| case.folder.join(&case.script))
        .find(|script| !script.is_file())
    {
        Some(missing) => Err(AuthoringError::MissingScript(missing)),
        None => Ok(cases),
    }
}

struct Maker<'a> {
    id: &'a str,
    folder: PathBuf,
    choice: &'a Choice,
}

impl Maker<'_> {
    fn generated(&self, feature: &Feature) -> Result<Vec<Case>, AuthoringError> {
        let case = |name, options: Vec<Value>| {
            let features = options
                .into_iter()
                .map(|options| (self.id.to_owned(), options))
                .collect();
            Ok::<_, AuthoringError>(Case {
                with_siblings: true,
                ..self.case(name, Map::new(), features)?
            })
        };
        let mut cases = vec![case("test", vec![json!({})])?];
        if self.folder.join("duplicate.sh").is_file() {
            let declared = &feature.metadata.options;
            let others: Map<_, _> = declared
                .iter()
                .filter_map(|(name, spec)| Some((name.clone(), other_value(spec)?)))
                .collect();
            let defaults = declared
                .iter()
                .filter_map(|(name, spec)| Some((name, "__DEFAULT", spec.default.as_ref()?)));
            let env = others
                .iter()
                .map(|(name, value)| (name, "", value))
                .chain(defaults);
            let env = env.filter_map(|(name, suffix, value)| {
                Some((variable_name(name) + suffix, option_text(value)?))
            });
            let env = env.collect();
            cases.push(Case {
                env,
                ..case("duplicate", vec![others.into(), json!({})])?
            });
        }
        Ok(cases)
    }

    fn scenarios(&self) -> Result<Vec<Case>, AuthoringError> {
        let file = self.folder.join("scenarios.json");
        if !file.is_file() {
            return Ok(Vec::new());
        }
        let mut bytes = Vec::new();
        fs_err::File::open(&file)?
            .take(MAX_DOCUMENT_BYTES as u64 + 1)
            .read_to_end(&mut bytes)?;
        let document = Document::parse(file, &bytes)?;
        let scenario = |(name, value): (String, Value)| {
            let refuse = |why: &str| AuthoringError::from(document.error(&[&name], why));
            if name.is_empty() || name.starts_with('.') || name.contains(['/', '=']) {
                return Err(refuse(
                    "a scenario is named as its script is, without the folder or `.sh`",
                ));
            }
            let mut config = value.as_object().cloned().unwrap_or_default();
            let Some(Value::Object(features)) = config.shift_remove("features") else {
                return Err(refuse(
                    "a scenario is a devcontainer.json with a `features` object",
                ));
            };
            self.case(&name, config, features.into_iter().collect())
                .map_err(|error| match error {
                    // That position is in a text that the author never saw.
                    AuthoringError::Config(error) => refuse(error.message()),
                    error => error,
                })
        };
        document
            .read::<Map<String, Value>>()?
            .into_iter()
            .map(scenario)
            .collect()
    }

    fn case(
        &self,
        name: &str,
        config: Map<String, Value>,
        features: Vec<(String, Value)>,
    ) -> Result<Case, AuthoringError> {
        // The folder named after a scenario stands for its `.devcontainer`.
        let file = self.folder.join(name).join("devcontainer.json");
        let variables = Variables::new(&file, &self.folder, WORKSPACE);
        let text = variables.expand_json(&config.into()).to_string();
        let mut config = Config::parse(Document::parse(file, text.as_bytes())?)?;
        let chosen = || Base::Image(self.choice.base.clone().unwrap_or(DEFAULT_BASE.into()));
        config.base = match config.base {
            Base::Unspecified => chosen(),
            Base::Image(_) if self.choice.base_for_scenarios => chosen(),
            base => base,
        };
        config.metadata.remote_user = config
            .metadata
            .remote_user
            .or(self.choice.remote_user.clone());
        Ok(Case {
            name: format!("{}/{name}", self.id),
            folder: self.folder.clone(),
            script: format!("{name}.sh"),
            config,
            features: features
                .into_iter()
                .map(|(id, options)| (id, variables.expand_json(&options)))
                .collect(),
            with_siblings: false,
            env: Vec::new(),
            variables,
        })
    }
}

impl Case {
    pub(super) fn notices(&self) -> impl Iterator<Item = String> {
        let written = UNSUPPORTED
            .into_iter()
            .filter(|key| self.config.document.value().get(key).is_some());
        let options =
            matches!(&self.config.base, Base::Dockerfile(build) if !build.options.is_empty());
        let unsupported = written.chain(options.then_some("build.options"));
        let unsupported = unsupported
            .map(|key| format!("`{key}` is not supported in a scenario, and has no effect"));
        // Without their positions, which are in a text that the author never saw.
        let warnings = self
            .config
            .warnings
            .iter()
            .map(|text| text.rsplit(": ").next().unwrap_or(text).to_owned());
        unsupported.chain(warnings)
    }
}

/// A value other than the default, where the metadata suggests one.
fn other_value(spec: &OptionSpec) -> Option<Value> {
    let default = spec.default.as_ref().and_then(option_text);
    match spec.kind {
        OptionKind::Boolean => Some((default.as_deref() != Some("true")).into()),
        OptionKind::String => {
            let listed = if spec.allowed.is_empty() {
                &spec.proposals
            } else {
                &spec.allowed
            };
            listed
                .iter()
                .find(|value| option_text(value) != default)
                .or(listed.first())
                .cloned()
        }
    }
}
