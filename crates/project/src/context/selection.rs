//! Chooses the files of a context that a Dockerfile's build gets.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::Dockerfile;
use crate::inputs::Inputs;
use crate::location::{self, normalise};
use crate::patterns::Patterns;
use crate::{Project, ProjectError};

const IGNORE_FILE: &str = ".dockerignore";

/// What a Dockerfile's build reads.
#[derive(Debug, Default)]
pub(crate) struct Read {
    /// The Dockerfile and its ignore file.
    pub(crate) recipe: Inputs,
    pub(crate) copied: Inputs,
}

impl Dockerfile {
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
            project.location.bars(path, hidden)
                || superseded.as_deref() == Some(path)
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
}
