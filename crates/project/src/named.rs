//! The Dockerfile and the Features that the command line names, where they are files of the worktree.
//!
//! They are built where they lie, and no earlier image stands in for them. So a doubt ends the command.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use cofferdam_diagnostic::Failure;
use cofferdam_image::Base;

use crate::approval::Approval;
use crate::context::Dockerfile;
use crate::inputs::Inputs;
use crate::location::normalise;
use crate::stored::Stored;
use crate::{Choices, Project, ProjectError};

impl Project {
    pub(crate) fn admit_named(&self, choices: &Choices) -> Result<(), Failure> {
        if choices.folders.is_empty() && !matches!(choices.base, Some(Base::Dockerfile(_))) {
            return Ok(());
        }
        let approval = self.named_file().load()?;
        let inputs = self.named_inputs(choices, &approval.known)?;
        let hidden = self.hidden(choices, inputs != Inputs::default())?;
        if let Some(path) = inputs.paths().find(|path| hidden.iter().any(|hidden| path.starts_with(hidden))) {
            return Err(ProjectError::Hidden(self.location.short(&path).to_owned()).into());
        }
        let suspects = approval.suspects(&inputs, self)?;
        if !suspects.is_empty() {
            self.named_file().update(|approval| approval.suspect.extend(suspects.clone()))?;
            return Err(ProjectError::Unapproved(self.location.all_short(&suspects)).into());
        }
        Ok(self.approve_named(&inputs)?)
    }

    /// A path that does not exist is left for the build to report.
    fn named_inputs(&self, choices: &Choices, known: &Inputs) -> Result<Inputs, ProjectError> {
        let (root, mut inputs) = (&self.location.root, Inputs::default());
        let mut named: Vec<&PathBuf> = choices.folders.iter().collect();
        for folder in named.iter().filter_map(|folder| folder.canonicalize().ok()) {
            if folder.starts_with(root) && folder.join(cofferdam_image::METADATA_FILE).exists() {
                inputs.add_tree(&folder, known, &|path| path.ends_with(".git"))?;
            }
        }
        if let Some(Base::Dockerfile(base)) = &choices.base {
            named.extend([&base.file, &base.context]);
            let is_ours = |path: &Path| path.starts_with(root) || root.starts_with(path);
            if let Some(dockerfile) = Dockerfile::named(base, is_ours) {
                let read = dockerfile.read(self, &[], known)?;
                inputs.extend(&read.recipe);
                inputs.extend(&read.copied);
            }
        }
        // A link on the way could lead the build to any folder of the host's.
        for path in named {
            let path = normalise(&std::path::absolute(path)?);
            let mut links = path.ancestors().filter(|part| part.starts_with(root) && part.is_symlink());
            links.try_for_each(|link| inputs.add(link, known))?;
        }
        Ok(inputs)
    }

    /// The files that ended a command, as they are now, and those of them that are still in doubt.
    pub(crate) fn named_suspects(&self) -> Result<(Inputs, BTreeSet<PathBuf>), ProjectError> {
        let approval = self.named_file().load()?;
        let inputs = Inputs::of(&approval.suspect, &approval.known)?;
        approval.suspects(&inputs, self).map(|suspects| (inputs, suspects))
    }

    pub(crate) fn approve_named(&self, inputs: &Inputs) -> Result<(), ProjectError> {
        let before = self.named_file().load()?;
        let suspect = &before.suspect - &inputs.paths().collect();
        let after = Approval { known: before.knowing(inputs), suspect, used: BTreeSet::new() };
        if after == before { Ok(()) } else { self.named_file().update(|approval| *approval = after) }
    }

    fn named_file(&self) -> Stored<Approval> {
        Stored::new(&self.folders.state, "named-inputs", &self.location.root)
    }
}
