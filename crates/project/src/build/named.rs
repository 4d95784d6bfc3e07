//! The Dockerfile and the Features that the command line names, where they are files of the
//! worktree.
//!
//! They are built where they lie, and no earlier image stands in for them. So a doubt ends the
//! command.

use std::path::{Path, PathBuf};

use cofferdam_devcontainer::feature::METADATA_FILE;
use cofferdam_diagnostic::Failure;
use cofferdam_image::Base;
use cofferdam_store::Folders;
use cofferdam_store::files::tidy;
use cofferdam_trust::{Approval, Inputs};

use crate::ProjectError;
use crate::config::{Choices, Location};
use crate::dockerfile::{Dockerfile, Selection};

pub(crate) fn admit_named(
    location: &Location,
    folders: &Folders,
    choices: &Choices,
) -> Result<(), Failure> {
    if choices.folders.is_empty() && !matches!(choices.base, Some(Base::Dockerfile(_))) {
        return Ok(());
    }
    let mut approval = Approval::open(folders, &location.root, None)?;
    let inputs = inputs(location, choices, approval.known())?;
    if inputs == Inputs::default() {
        return Ok(());
    }
    let hidden = cofferdam_git::hidden_paths(&location.root, &choices.hide)?;
    if let Some(path) = inputs
        .paths()
        .find(|path| hidden.iter().any(|hidden| path.starts_with(hidden)))
    {
        return Err(ProjectError::Hidden(location.short(path).to_owned()).into());
    }
    let suspects = approval.suspects(&inputs)?;
    if !suspects.is_empty() {
        approval.hold(&suspects)?;
        return Err(ProjectError::Unapproved(location.all_short(&suspects)).into());
    }
    Ok(approval.approve(&inputs)?)
}

/// A path that does not exist is left for the build to report.
fn inputs(location: &Location, choices: &Choices, known: &Inputs) -> Result<Inputs, ProjectError> {
    let (root, mut inputs) = (&location.root, Inputs::default());
    let mut named: Vec<&PathBuf> = choices.folders.iter().collect();
    for folder in named.iter().filter_map(|folder| folder.canonicalize().ok()) {
        if folder.starts_with(root) && folder.join(METADATA_FILE).exists() {
            inputs.add_tree(&folder, known, &|path| path.ends_with(".git"))?;
        }
    }
    if let Some(Base::Dockerfile(base)) = &choices.base {
        named.extend([&base.file, &base.context]);
        let is_ours = |path: &Path| path.starts_with(root) || root.starts_with(path);
        if let Some(dockerfile) = Dockerfile::named(base, is_ours) {
            let selection = Selection::of(&dockerfile, location, &[], known)?;
            inputs.extend(&selection.recipe);
            inputs.extend(&selection.copied);
        }
    }
    // A link on the way could lead the build to any folder of the host's.
    for path in named {
        let path = tidy(&std::path::absolute(path)?);
        for link in path
            .ancestors()
            .filter(|part| part.starts_with(root) && part.is_symlink())
        {
            inputs.add(link, known)?;
        }
    }
    Ok(inputs)
}
