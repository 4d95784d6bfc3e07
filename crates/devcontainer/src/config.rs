//! `devcontainer.json`: its syntax, its variables, and how it merges with Features and base images.

mod document;
mod expansion;
mod keys;
mod limits;
mod lockfile;
mod merge;
mod metadata;
mod mount;
mod order;
mod reference;
mod run_args;
mod variables;

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Map, Value};

pub use self::document::{ConfigError, Document, Position};
pub use self::expansion::expanding_word;
pub use self::limits::{Allowance, MAX_DOCUMENT_BYTES, OverAllowance};
pub use self::lockfile::{Locked, Lockfile};
pub use self::merge::{Entry, Merged, Sourced};
pub use self::metadata::{
    Command, Hook, Lifecycle, Metadata, OneOrMany, Port, Probe, Scalar, Settings, option_text,
};
pub use self::mount::{Mount, MountKind};
pub use self::order::Cycle;
pub(crate) use self::order::{Node, install_order};
pub use self::reference::{FeatureRef, Oci, ReferenceError, Wanted};
pub use self::run_args::{RunArg, split_run_args};
pub use self::variables::{LongFolder, Variables, expand_container_env, host_variables};

/// A parsed `devcontainer.json`. Variables are still as they were written.
#[derive(Debug, Clone)]
pub struct Config {
    pub document: Document,
    pub base: Base,
    pub compose: Option<Compose>,
    pub features: Vec<Wanted>,
    pub install_order: Vec<FeatureRef>,
    pub run_args: Vec<String>,
    pub initialize: Option<Lifecycle>,
    pub workspace_mount: Option<Mount>,
    pub workspace_folder: Option<String>,
    pub app_ports: Vec<Port>,
    pub metadata: Metadata,
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Base {
    Unspecified,
    Image(String),
    Dockerfile(Build),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Compose {
    /// Relative to the configuration's folder.
    pub files: Vec<String>,
    /// The one in which the commands run.
    pub service: String,
    /// `None` is all.
    pub run_services: Option<Vec<String>>,
}

/// Paths are relative to the configuration's folder.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Build {
    pub dockerfile: String,
    pub context: Option<String>,
    pub target: Option<String>,
    pub args: IndexMap<String, String>,
    pub cache_from: Vec<String>,
    pub options: Vec<String>,
}

impl Build {
    /// `options`, and the flag that `cacheFrom` stands for.
    pub fn flags(&self) -> Vec<RunArg> {
        let caches = self
            .cache_from
            .iter()
            .map(|image| RunArg::new("--cache-from", Some(image)));
        split_run_args(&self.options)
            .into_iter()
            .chain(caches)
            .collect()
    }
}

/// The properties that only a configuration has. The rest are [`Metadata`].
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Written {
    image: Option<String>,
    docker_file: Option<String>,
    context: Option<String>,
    build: Option<WrittenBuild>,
    docker_compose_file: Option<OneOrMany<String>>,
    service: Option<String>,
    run_services: Option<Vec<String>>,
    features: Option<Map<String, Value>>,
    override_feature_install_order: Option<Vec<String>>,
    run_args: Option<Vec<String>>,
    initialize_command: Option<Lifecycle>,
    workspace_mount: Option<String>,
    workspace_folder: Option<String>,
    app_port: Option<OneOrMany<Port>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct WrittenBuild {
    dockerfile: Option<String>,
    context: Option<String>,
    target: Option<String>,
    args: IndexMap<String, Scalar>,
    cache_from: Option<OneOrMany<String>>,
    options: Vec<String>,
}

impl Config {
    pub fn parse(document: Document) -> Result<Self, ConfigError> {
        let written: Written = document.read()?;
        let mut metadata: Metadata = document.read()?;
        // Only a Feature has one. Here the key is reported as unknown.
        metadata.entrypoint = None;
        let build = written.build.unwrap_or_default();
        let base = match (written.docker_file.or(build.dockerfile), written.image) {
            (Some(dockerfile), _) => Base::Dockerfile(Build {
                dockerfile,
                context: build.context.or(written.context),
                target: build.target,
                args: build
                    .args
                    .into_iter()
                    .map(|(name, value)| (name, value.0))
                    .collect(),
                cache_from: build.cache_from.map(Vec::from).unwrap_or_default(),
                options: build.options,
            }),
            (None, Some(image)) if image.trim().is_empty() => {
                return Err(document.error(&["image"], "`image` is empty"));
            }
            (None, Some(image)) => Base::Image(image),
            (None, None) => Base::Unspecified,
        };
        let files = written.docker_compose_file.map(Vec::from);
        let compose = match (files.filter(|_| base == Base::Unspecified), written.service) {
            (None, _) => None,
            (Some(files), Some(service)) if !files.is_empty() => Some(Compose {
                files,
                service,
                run_services: written.run_services,
            }),
            (Some(_), _) => {
                let why = "`dockerComposeFile` needs a file, and `service` the name of the one to work in";
                return Err(document.error(&["dockerComposeFile"], why));
            }
        };
        let workspace_mount = written
            .workspace_mount
            .filter(|mount| !mount.is_empty())
            .map(|mount| mount.parse());
        let install_order = written.override_feature_install_order.unwrap_or_default();
        let install_order = install_order.iter().enumerate().map(|(index, id)| {
            id.parse().map_err(|why| {
                document.error(&["overrideFeatureInstallOrder", &index.to_string()], why)
            })
        });
        Ok(Self {
            base,
            compose,
            features: Wanted::list(&document, "features", written.features.unwrap_or_default())?,
            install_order: install_order.collect::<Result<_, _>>()?,
            run_args: written.run_args.unwrap_or_default(),
            initialize: written.initialize_command,
            workspace_mount: workspace_mount
                .transpose()
                .map_err(|why: String| document.error(&["workspaceMount"], why))?,
            workspace_folder: written.workspace_folder,
            app_ports: written.app_port.map(Vec::from).unwrap_or_default(),
            metadata,
            warnings: keys::warnings(&document),
            document,
        })
    }

    /// Its entry in an image's `devcontainer.metadata` label, with no variable expanded.
    pub fn label_entry(&self) -> Value {
        let members = self.document.value().as_object().into_iter().flatten();
        let kept = members.filter(|(key, _)| keys::IN_LABEL.split(' ').any(|name| name == *key));
        // The label is one line of a Dockerfile, and builders take 64 KiB. Editors' settings can be
        // longer.
        let fits = |(key, value): &(&String, &Value)| {
            *key != "customizations" || value.to_string().len() < 32 << 10
        };
        kept.filter(fits)
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect()
    }

    pub fn folder(&self) -> &Path {
        self.document.path().parent().unwrap_or(Path::new("/"))
    }

    pub fn lockfile_path(&self) -> PathBuf {
        let hidden = self
            .document
            .path()
            .file_name()
            .is_some_and(|name| name.as_encoded_bytes()[0] == b'.');
        self.folder().join(if hidden {
            ".devcontainer-lock.json"
        } else {
            "devcontainer-lock.json"
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Config, ConfigError> {
        Config::parse(Document::parse(
            "/w/.devcontainer.json".into(),
            text.as_bytes(),
        )?)
    }

    #[test]
    fn a_dockerfile_wins_over_an_image_and_the_old_form_keeps_its_arguments() {
        let config =
            parse(r#"{"image":"i","dockerFile":"D","context":"..","build":{"args":{"N":3}}}"#)
                .unwrap();
        let Base::Dockerfile(build) = &config.base else {
            panic!("{:?}", config.base)
        };
        assert_eq!(
            (build.dockerfile.as_str(), build.context.as_deref()),
            ("D", Some(".."))
        );
        assert_eq!(build.args["N"], "3");
        assert_eq!(
            config.lockfile_path(),
            Path::new("/w/.devcontainer-lock.json")
        );
        let compose = parse(r#"{"dockerComposeFile":"a","service":"app"}"#);
        assert_eq!(compose.unwrap().compose.unwrap().files, ["a"]);
        assert!(parse(r#"{"dockerComposeFile":["a"]}"#).is_err());
    }

    #[test]
    fn a_value_of_the_wrong_type_is_located() {
        let error = parse("{\n  \"runArgs\": [\"--init\",\n    7]\n}")
            .unwrap_err()
            .to_string();
        assert!(
            error.starts_with("/w/.devcontainer.json:3:5: runArgs[1]: "),
            "{error}"
        );
        let error = parse("{\"features\": {\n\"/abs\": {}}}")
            .unwrap_err()
            .to_string();
        assert!(error.starts_with("/w/.devcontainer.json:2:1: "), "{error}");
    }

    #[test]
    fn a_misspelt_key_gets_a_suggestion() {
        let config =
            parse("{\"postcreateComand\": \"x\",\n\"build\": {\"dockerFile\": \"D\"}, \"zzz\": 1}")
                .unwrap();
        assert_eq!(
            config.warnings,
            [
                "/w/.devcontainer.json:1:2: unknown property `postcreateComand`; did you mean `postCreateCommand`?",
                "/w/.devcontainer.json:2:31: unknown property `zzz`",
                "/w/.devcontainer.json:2:11: unknown property `dockerFile`; did you mean `dockerfile`?",
            ]
        );
    }
}
