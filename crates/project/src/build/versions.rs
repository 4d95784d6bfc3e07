//! The versions that a project's files ask for are build inputs too.
//!
//! Only a new number needs the user's agreement. A manifest changes with every added dependency.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use cofferdam_image::{Asked, Language};
use cofferdam_store::{Folders, Keyed};
use cofferdam_trust::{Approval, Inputs};

use crate::ProjectError;

/// By toolchain, those that were last used in a worktree.
type Versions = BTreeMap<String, String>;

#[derive(Debug, Default)]
pub struct Languages {
    /// Where a sandbox has changed a version, the language has its last one.
    pub found: Vec<Language>,
    /// The files of such changes.
    held: BTreeSet<PathBuf>,
    root: PathBuf,
}

impl Languages {
    pub fn find(root: &Path, folders: &Folders) -> Result<Self, ProjectError> {
        let (mut found, mut held) = (cofferdam_image::languages(root), BTreeSet::new());
        let last = record(root, folders).load()?;
        for language in &mut found {
            let last = last.get(language.id);
            let Some(asked) = language
                .asked
                .clone()
                .filter(|it| it.version.as_ref() != last)
            else {
                continue;
            };
            let path = root.join(&asked.folder).join(asked.file);
            if asked.version.is_some() && is_suspect(&path, root, folders)? {
                language.asked = last.map(|last| Asked {
                    version: Some(last.clone()),
                    ..asked
                });
                held.insert(path);
            }
        }
        Ok(Self {
            found,
            held,
            root: root.to_owned(),
        })
    }

    /// What the user is to be told, if a version awaits their agreement.
    pub fn warning(&self) -> Option<String> {
        let short = self
            .held
            .iter()
            .map(|path| path.strip_prefix(&self.root).unwrap_or(path).to_owned());
        let changed = ProjectError::Unapproved(short.collect());
        let warning = format!(
            "{changed}; its new version is not used until you agree with `cofferdam trust`"
        );
        (!self.held.is_empty()).then_some(warning)
    }

    /// For a build that is not a dry run.
    pub fn remember(&self, folders: &Folders) -> Result<(), ProjectError> {
        let version = |it: &Language| Some((it.id.to_owned(), it.asked.as_ref()?.version.clone()?));
        let (now, file) = (
            Versions::from_iter(self.found.iter().filter_map(version)),
            record(&self.root, folders),
        );
        if !self.found.is_empty() && file.load()? != now {
            file.update(|last| *last = now)?;
        }
        if !self.held.is_empty() {
            Approval::open(folders, &self.root, None)?.hold(&self.held)?;
        }
        Ok(())
    }
}

fn record(root: &Path, folders: &Folders) -> Keyed<Versions> {
    Keyed::new(&folders.state.join("versions"), root)
}

fn is_suspect(path: &Path, root: &Path, folders: &Folders) -> Result<bool, ProjectError> {
    let approval = Approval::open(folders, root, None)?;
    Ok(!approval
        .suspects(&Inputs::of([path], approval.known())?)?
        .is_empty())
}

#[cfg(test)]
mod tests {
    use cofferdam_trust::WritePeriod;

    use super::*;

    #[test]
    fn only_a_sandboxs_new_number_waits_for_agreement() {
        let scratch = tempfile::tempdir().unwrap();
        let at = |name: &str| scratch.path().canonicalize().unwrap().join(name);
        let folders = Folders {
            home: at("home"),
            state: at("state"),
            cache: at("cache"),
            config: at("config"),
            data: at("data"),
        };
        let (root, manifest) = (at("work"), at("work/package.json"));
        fs_err::create_dir(&root).unwrap();
        let write = |node: &str, name: &str| {
            fs_err::write(
                &manifest,
                serde_json::json!({"name": name, "engines": {"node": node}}).to_string(),
            )
        };
        let in_sandbox = |node, name| {
            let period = WritePeriod::begin(
                &folders,
                vec![root.clone()],
                Default::default(),
                &folders.state.join("spare"),
            )
            .unwrap();
            write(node, name).unwrap();
            period.end().unwrap();
        };
        let used = || {
            let languages = Languages::find(&root, &folders).unwrap();
            languages.remember(&folders).unwrap();
            (
                languages.found[0].asked.clone().unwrap().version.unwrap(),
                languages.warning().is_some(),
            )
        };

        write("18", "a").unwrap();
        assert_eq!(used(), ("18".into(), false));
        write("20", "a").unwrap();
        assert_eq!(used(), ("20".into(), false));
        in_sandbox("20", "longer");
        assert_eq!(used(), ("20".into(), false));
        in_sandbox("22", "a");
        assert_eq!([used(), used()], [("20".into(), true), ("20".into(), true)]);

        let mut approval = Approval::open(&folders, &root, None).unwrap();
        approval
            .approve(&Inputs::of(approval.held(), approval.known()).unwrap())
            .unwrap();
        assert_eq!(used(), ("22".into(), false));
    }
}
