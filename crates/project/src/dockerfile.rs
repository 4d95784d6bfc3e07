//! A project's Dockerfile, and the part of its context that the build may see.

mod arguments;
mod needs;
mod patterns;
mod selection;

use std::io;
use std::path::{Path, PathBuf};

use cofferdam_devcontainer::config::{Build, host_variables, split_run_args};
use cofferdam_image::DockerfileBase;
use cofferdam_trust::{Judge, Privilege};
use indexmap::IndexMap;

use self::needs::Needs;
pub(crate) use self::selection::Selection;
use crate::ProjectError;
use crate::config::{Configuration, Location, Text, transport};

/// Flags that choose what is built, and reach nothing of the host's.
const SAFE_OPTIONS: [&str; 6] = [
    "--no-cache",
    "--pull",
    "--platform",
    "--label",
    "--force-rm",
    "--rm",
];

#[derive(Debug)]
pub(crate) struct Dockerfile {
    file: PathBuf,
    text: Text,
    context: PathBuf,
    /// Whether files of the context that are not the project's may be copied.
    whole_context: bool,
    target: Option<String>,
    args: IndexMap<String, String>,
    options: Vec<String>,
    pub(crate) needs: Needs,
}

impl Dockerfile {
    /// `None` if it cannot be built without something that is withheld.
    pub(crate) fn judge(
        configuration: &Configuration,
        build: &Build,
        judge: &mut Judge<'_>,
    ) -> Result<Option<Self>, ProjectError> {
        let (location, origin) = (&configuration.location, configuration.origin());
        let expand = |text: &String| configuration.variables.expand(text);
        let document = &configuration.config.document;
        let real = |path: &String, key: &str, old_key: &str| {
            let path = location.config_folder().join(expand(path));
            let keys = if document.value()["build"].get(key).is_some() {
                &["build", key][..]
            } else {
                &[old_key]
            };
            path.canonicalize().map_err(|why| {
                io::Error::other(
                    document.error(keys, format!("cannot open {}: {why}", path.display())),
                )
            })
        };
        let mut may_read = |what: &str, path: &Path| {
            location.holds(path)
                || judge.ask(
                    Privilege::HostFile,
                    &format!("{what} {}", path.display()),
                    &origin,
                )
        };
        let file = real(&build.dockerfile, "dockerfile", "dockerFile")?;
        let context = match &build.context {
            Some(context) => real(context, "context", "context")?,
            None => file.parent().unwrap_or(&file).to_owned(),
        };
        let (readable, whole_context) = (
            may_read("Dockerfile", &file),
            may_read("build context", &context),
        );
        if !readable {
            return Ok(None);
        }
        let mut args: IndexMap<_, _> = build
            .args
            .iter()
            .map(|(name, value)| (name.clone(), expand(value)))
            .collect();
        let mut target = build
            .target
            .as_ref()
            .map(expand)
            .filter(|target| !target.is_empty());
        let mut options = Vec::new();
        for option in build.flags() {
            let (written, value) = (option.to_string(), option.value.as_ref().map(expand));
            let assignment = value.as_ref().and_then(|value| value.split_once('='));
            match (option.flag.as_str(), assignment) {
                ("--build-arg", Some((name, value))) => {
                    args.insert(name.to_owned(), value.to_owned());
                }
                // It would take the host's value into the image.
                ("--build-arg", None) => {}
                ("--target", _) => target = value,
                ("--cache-from", None) => options.push(expand(&written)),
                (flag, _) if SAFE_OPTIONS.contains(&flag) => options.push(expand(&written)),
                _ if judge.ask(Privilege::BuildOption, &written, &origin) => {
                    options.push(expand(&written))
                }
                _ => {}
            }
        }
        let text = Text::read(&file)?;
        let needs = needs::needs(text.as_str(), &args, target.as_deref());
        let needs = needs.map_err(|why| ProjectError::Dockerfile {
            path: file.clone(),
            why,
        })?;
        if let Some(name) = needs.images.iter().find(|it| transport::reads_host(it)) {
            return Err(ProjectError::HostImage(name.clone()));
        }
        let place = location.short(&file).display().to_string();
        let mut is_granted = true;
        for flag in &needs.entitlements {
            is_granted &= judge.ask(Privilege::BuildOption, flag, &place);
        }
        Ok(is_granted.then_some(Self {
            file,
            text,
            context,
            whole_context,
            target,
            args,
            options,
            needs,
        }))
    }

    /// One that the user names, to learn which of the project's files it reads. `None` if it reads
    /// none.
    pub(crate) fn named(base: &DockerfileBase, is_ours: impl Fn(&Path) -> bool) -> Option<Self> {
        let (file, context) = (
            base.file.canonicalize().ok()?,
            base.context.canonicalize().ok()?,
        );
        if !(file.is_file() && context.is_dir() && (is_ours(&file) || is_ours(&context))) {
            return None;
        }
        let (text, target) = (Text::read(&file).unwrap_or_default(), base.target.clone());
        let args = base.args.iter().cloned().collect();
        // The engine has the last word on the syntax.
        let needs =
            needs::needs(text.as_str(), &args, target.as_deref()).unwrap_or_else(|_| Needs {
                sources: vec![".".into()],
                ..Needs::default()
            });
        Some(Self {
            file,
            text,
            context,
            whole_context: false,
            target,
            args,
            options: Vec::new(),
            needs,
        })
    }

    /// The host variables that the build would have read, had it been allowed any.
    pub(crate) fn host_variables(build: &Build) -> Vec<String> {
        let options = split_run_args(&build.options)
            .into_iter()
            .filter(|option| option.flag == "--build-arg");
        let by_name = options
            .filter_map(|option| option.value)
            .filter(|value| !value.contains('='));
        let texts = build
            .args
            .values()
            .chain(&build.options)
            .chain(&build.target)
            .chain(&build.context);
        texts
            .chain([&build.dockerfile])
            .flat_map(|text| host_variables(text))
            .chain(by_name)
            .collect()
    }

    /// All that decides the image, apart from the files that it copies and the images that it
    /// starts from.
    pub(crate) fn identity(&self, location: &Location) -> serde_json::Value {
        serde_json::json!([
            location.short(&self.file),
            self.text.as_str(),
            location.short(&self.context),
            self.target,
            self.args,
            self.options
        ])
    }

    /// Writes the Dockerfile and what it copies into an empty folder.
    pub(crate) fn stage(
        &self,
        selection: &Selection,
        folder: &Path,
    ) -> Result<DockerfileBase, ProjectError> {
        selection
            .recipe
            .require_bytes(&self.file, self.text.bytes())?;
        let (file, context) = (folder.join("Dockerfile"), folder.join("context"));
        fs_err::write(&file, self.text.as_str())?;
        selection.copied.copy(&self.context, &context)?;
        Ok(DockerfileBase {
            file,
            context,
            ..self.in_place()
        })
    }

    pub(crate) fn in_place(&self) -> DockerfileBase {
        DockerfileBase {
            file: self.file.clone(),
            context: self.context.clone(),
            target: self.target.clone(),
            args: self.args.clone().into_iter().collect(),
            base_image: None,
            options: self.options.clone(),
        }
    }
}
