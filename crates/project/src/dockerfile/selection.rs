//! Chooses the files of a context that a Dockerfile's build gets.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use cofferdam_store::files::tidy;
use cofferdam_trust::Inputs;
use walkdir::WalkDir;

use super::Dockerfile;
use super::patterns::Patterns;
use crate::ProjectError;
use crate::config::{Location, Text};

const IGNORE_FILE: &str = ".dockerignore";
/// As many as Linux follows. Each costs a walk of the context.
const MAX_LINKS: usize = 40;

/// What a Dockerfile's build reads.
#[derive(Debug, Default)]
pub(crate) struct Selection {
    /// The Dockerfile and its ignore file.
    pub(crate) recipe: Inputs,
    pub(crate) copied: Inputs,
}

impl Selection {
    pub(crate) fn of(
        dockerfile: &Dockerfile,
        location: &Location,
        hidden: &[PathBuf],
        known: &Inputs,
    ) -> Result<Self, ProjectError> {
        let Dockerfile {
            file,
            context,
            whole_context,
            needs,
            ..
        } = dockerfile;
        let mut selection = Self::default();
        selection.recipe.add(file, known)?;
        let beside = file.with_added_extension("dockerignore");
        let candidates = [beside.clone(), context.join(IGNORE_FILE)];
        let ignore_file = candidates
            .into_iter()
            .find_map(|path| path.canonicalize().ok());
        let mut ignored = Patterns::default();
        if let Some(path) = ignore_file.filter(|path| *whole_context || location.holds(path)) {
            let text = Text::read(&path)?;
            selection.recipe.add(&path, known)?;
            selection.recipe.require_bytes(&path, text.bytes())?;
            ignored = Patterns::ignore_file(text.as_str())
                .map_err(|why| ProjectError::Dockerfile { path, why })?;
        }
        // Left in, the engine would apply the context's ignore file on top of the Dockerfile's own.
        let superseded = beside.exists().then(|| context.join(IGNORE_FILE));
        let is_barred = |path: &Path| {
            let is_ours = location.holds(path) || location.root.starts_with(path);
            location.bars(path, hidden)
                || superseded.as_deref() == Some(path)
                || !(is_ours || *whole_context)
        };
        let mut sources = needs.sources.clone();
        for _ in 0..=MAX_LINKS {
            match selection.select(dockerfile, &sources, &ignored, &is_barred, known)? {
                Some(more) => sources.extend(more),
                None => return Ok(selection),
            }
        }
        Err(ProjectError::Dockerfile {
            path: file.clone(),
            why: format!("what it copies leads through more than {MAX_LINKS} links in a row"),
        })
    }

    /// Adds what the sources match. Returns the targets of links among them that are still to be
    /// added.
    fn select(
        &mut self,
        Dockerfile { file, context, .. }: &Dockerfile,
        sources: &[String],
        ignored: &Patterns,
        is_barred: &dyn Fn(&Path) -> bool,
        known: &Inputs,
    ) -> Result<Option<Vec<String>>, ProjectError> {
        let wanted = Patterns::sources(sources).map_err(|why| ProjectError::Dockerfile {
            path: file.clone(),
            why,
        })?;
        let mut linked = Vec::new();
        let mut walk = WalkDir::new(context).min_depth(1).into_iter();
        while let Some(entry) = walk.next() {
            let entry = entry.map_err(std::io::Error::from)?;
            let (path, kind) = (entry.path(), entry.file_type());
            let name = path.strip_prefix(context).unwrap_or(path);
            let (is_wanted, leads_on) = (wanted.matches(name), wanted.may_match_below(name));
            let is_ignored = ignored.matches(name);
            if is_barred(path)
                || !(is_wanted || leads_on)
                || (is_ignored && !ignored.may_except_below(name))
            {
                if kind.is_dir() {
                    walk.skip_current_dir();
                }
            } else if !is_ignored && (is_wanted || kind.is_symlink()) {
                self.copied.add(path, known)?;
                if kind.is_symlink()
                    && let target = fs_err::read_link(path)?
                    && target.is_relative()
                    && let Ok(name) = tidy(&path.with_file_name(target)).strip_prefix(context)
                    && !wanted.matches(name)
                {
                    linked.push(name.display().to_string());
                }
            }
        }
        let sources = HashSet::<_>::from_iter(sources);
        linked.retain(|name| !sources.contains(name));
        Ok(Some(linked).filter(|linked| !linked.is_empty()))
    }
}
