//! A project's Dockerfile, and the part of its context that the build may see.

use std::path::{Path, PathBuf};

use cofferdam_devcontainer::config::{Build, RunArg, host_variables, split_run_args};
use cofferdam_image::DockerfileBase;
use indexmap::IndexMap;
use walkdir::WalkDir;

use crate::dockerfile::{self, Needs};
use crate::inputs::Inputs;
use crate::location::{self, normalise};
use crate::patterns::Patterns;
use crate::trust::Judge;
use crate::{Privilege, Project, ProjectError};

const IGNORE_FILE: &str = ".dockerignore";

/// Flags that choose what is built, and reach nothing of the host's.
const SAFE_OPTIONS: [&str; 6] = ["--no-cache", "--pull", "--platform", "--label", "--force-rm", "--rm"];

#[derive(Debug)]
pub(crate) struct Dockerfile {
    file: PathBuf,
    text: String,
    context: PathBuf,
    /// Whether files of the context that are not the project's may be copied.
    whole_context: bool,
    target: Option<String>,
    args: IndexMap<String, String>,
    options: Vec<String>,
    pub(crate) needs: Needs,
}

/// What a Dockerfile's build reads.
#[derive(Debug, Default)]
pub(crate) struct Read {
    /// The Dockerfile and its ignore file.
    pub(crate) recipe: Inputs,
    pub(crate) copied: Inputs,
}

impl Dockerfile {
    /// `None` if it cannot be built without something that is withheld.
    pub(crate) fn judge(
        project: &Project,
        build: &Build,
        judge: &mut Judge<'_>,
    ) -> Result<Option<Self>, ProjectError> {
        let (location, origin) = (&project.location, project.origin());
        let expand = |text: &String| project.variables.expand(text);
        let real = |path: &String| fs_err::canonicalize(location.config_folder().join(expand(path)));
        let mut may_read = |what: &str, path: &Path| {
            location.holds(path)
                || judge.ask(Privilege::HostFile, &format!("{what} {}", path.display()), &origin)
        };
        let file = real(&build.dockerfile)?;
        let context = match &build.context {
            Some(context) => real(context)?,
            None => file.parent().unwrap_or(&file).to_owned(),
        };
        let (readable, whole_context) = (may_read("Dockerfile", &file), may_read("build context", &context));
        if !readable {
            return Ok(None);
        }
        let mut args: IndexMap<_, _> =
            build.args.iter().map(|(name, value)| (name.clone(), expand(value))).collect();
        let mut target = build.target.as_ref().map(expand).filter(|target| !target.is_empty());
        let mut options = Vec::new();
        let caches = build
            .cache_from
            .iter()
            .map(|image| RunArg { flag: "--cache-from".into(), value: Some(image.clone()) });
        for option in split_run_args(&build.options).into_iter().chain(caches) {
            let (written, value) = (option.to_string(), option.value.as_ref().map(expand));
            let assignment = value.as_ref().and_then(|value| value.split_once('='));
            match (option.flag.as_str(), assignment) {
                ("--build-arg", Some((name, value))) => drop(args.insert(name.to_owned(), value.to_owned())),
                // It would take the host's value into the image.
                ("--build-arg", None) => {}
                ("--target", _) => target = value,
                ("--cache-from", None) => options.push(expand(&written)),
                (flag, _) if SAFE_OPTIONS.contains(&flag) => options.push(expand(&written)),
                _ => options
                    .extend(judge.ask(Privilege::BuildOption, &written, &origin).then(|| expand(&written))),
            }
        }
        let text = location::read_text(&file)?;
        let needs = dockerfile::needs(&text, &args, target.as_deref());
        let needs = needs.map_err(|why| ProjectError::Dockerfile { path: file.clone(), why })?;
        let place = location.short(&file).display().to_string();
        let refused =
            needs.entitlements.iter().filter(|flag| !judge.ask(Privilege::BuildOption, flag, &place)).count();
        Ok((refused == 0).then_some(Self {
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

    /// The host variables that the build would have read, had it been allowed any.
    pub(crate) fn host_variables(build: &Build) -> Vec<String> {
        let options =
            split_run_args(&build.options).into_iter().filter(|option| option.flag == "--build-arg");
        let by_name = options.filter_map(|option| option.value).filter(|value| !value.contains('='));
        let texts = build.args.values().chain(&build.options).chain(&build.target).chain(&build.context);
        texts.chain([&build.dockerfile]).flat_map(|text| host_variables(text)).chain(by_name).collect()
    }

    pub(crate) fn read(
        &self,
        project: &Project,
        hidden: &[PathBuf],
        known: &Inputs,
    ) -> Result<Read, ProjectError> {
        let mut read = Read::default();
        read.recipe.add(&self.file, known)?;
        let beside = self.file.with_added_extension("dockerignore");
        let candidates = [beside.clone(), self.context.join(IGNORE_FILE)];
        let ignore_file = candidates.into_iter().filter_map(|path| path.canonicalize().ok()).next();
        let ignored = match ignore_file.filter(|path| self.whole_context || project.location.holds(path)) {
            Some(path) => {
                read.recipe.add(&path, known)?;
                Patterns::ignore_file(&location::read_text(&path)?)
                    .map_err(|why| ProjectError::Dockerfile { path, why })?
            }
            None => Patterns::default(),
        };
        // Left in, the engine would apply the context's ignore file on top of the Dockerfile's own.
        let superseded = beside.exists().then(|| self.context.join(IGNORE_FILE));
        let is_barred = |path: &Path| {
            let is_ours = project.location.holds(path) || project.location.root.starts_with(path);
            let is_private = path.ends_with(".git") || path == project.location.repository;
            is_private
                || hidden.iter().chain(&superseded).any(|hidden| path.starts_with(hidden))
                || !(is_ours || self.whole_context)
        };
        let mut sources = self.needs.sources.clone();
        while let Some(more) = self.select(&sources, &ignored, &is_barred, known, &mut read.copied)? {
            sources.extend(more);
        }
        Ok(read)
    }

    /// Adds what the sources match. Returns the targets of links among them that are still to be added.
    fn select(
        &self,
        sources: &[String],
        ignored: &Patterns,
        is_barred: &dyn Fn(&Path) -> bool,
        known: &Inputs,
        copied: &mut Inputs,
    ) -> Result<Option<Vec<String>>, ProjectError> {
        let wanted = Patterns::sources(sources)
            .map_err(|why| ProjectError::Dockerfile { path: self.file.clone(), why })?;
        let mut linked = Vec::new();
        let mut walk = WalkDir::new(&self.context).min_depth(1).into_iter();
        while let Some(entry) = walk.next() {
            let entry = entry.map_err(std::io::Error::from)?;
            let (path, kind) = (entry.path(), entry.file_type());
            let name = path.strip_prefix(&self.context).unwrap_or(path);
            let (is_wanted, leads_on) = (wanted.matches(name), wanted.may_match_below(name));
            let is_ignored = ignored.matches(name);
            if is_barred(path) || !(is_wanted || leads_on) || (is_ignored && !ignored.may_except_below(name))
            {
                if kind.is_dir() {
                    walk.skip_current_dir();
                }
            } else if !is_ignored && (is_wanted || kind.is_symlink()) {
                copied.add(path, known)?;
                let target =
                    kind.is_symlink().then(|| path.read_link()).transpose()?.filter(|to| to.is_relative());
                let target = target.map(|target| normalise(&path.with_file_name(target)));
                let target = target.as_ref().and_then(|target| target.strip_prefix(&self.context).ok());
                linked.extend(
                    target.filter(|name| !wanted.matches(name)).map(|name| name.display().to_string()),
                );
            }
        }
        linked.retain(|name| !sources.contains(name));
        Ok(Some(linked).filter(|linked| !linked.is_empty()))
    }

    /// All that decides the image, apart from the files that it copies and the images that it starts from.
    pub(crate) fn identity(&self) -> serde_json::Value {
        serde_json::json!([self.text, self.context, self.target, self.args, self.options])
    }

    /// Writes the Dockerfile and what it copies into an empty folder.
    pub(crate) fn stage(&self, read: &Read, folder: &Path) -> Result<DockerfileBase, ProjectError> {
        if !read.recipe.has_text(&self.file, &self.text) {
            return Err(ProjectError::Moving(self.file.clone()));
        }
        let (file, context) = (folder.join("Dockerfile"), folder.join("context"));
        fs_err::write(&file, &self.text)?;
        read.copied.copy(&self.context, &context)?;
        Ok(DockerfileBase { file, context, ..self.in_place() })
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
