//! Writes out what `run` would choose for a project that has no configuration.

use std::path::PathBuf;

use cofferdam_diagnostic::Failure;
use cofferdam_git::Workspace;
use cofferdam_image::DEFAULT_BASE;
use cofferdam_project::{Choices, Init, Languages, Privilege, Project};

use crate::image::Named;
use crate::options::ImageOptions;
use crate::user::User;

pub struct Initialised {
    pub file: PathBuf,
    pub languages: Vec<&'static str>,
}

/// Of the options, the base, the toolchains and the packages count.
pub fn init(
    user: &User<'_>,
    workspace: &Workspace,
    options: &ImageOptions,
) -> Result<Initialised, Failure> {
    let init = Init::new(&workspace.root)?;
    let languages = Languages::find(&workspace.root, &user.folders)?;
    let named = Named::new(options, None, &user.folders.cache)?;
    let recipe = named.with_languages(&languages.found, true)?;
    // An engine only says which toolchains a base has already.
    let runtime = options.base.as_ref().and_then(|_| user.runtime().ok());
    let builder = runtime.as_ref().and_then(|runtime| runtime.builder().ok());
    let (recipe, summary) = recipe.with_choices(&user.folders, builder)?;
    let base = options.base.as_deref().unwrap_or(DEFAULT_BASE);
    let file = init.write(base, &recipe.features)?;
    // Its Features are copies of our own.
    let project = Project::inspect(workspace, &user.folders, None)?;
    let requests = project.survey(&Choices::default())?.requests;
    let build = requests.iter().filter(|it| it.kind == Privilege::Build);
    project.grant(&Vec::from_iter(build))?;
    if languages.found.is_empty() {
        user.observer
            .notice("found no Rust, Go, Node or Python project");
    }
    for text in languages.warning().into_iter().chain(summary) {
        user.observer.notice(&text);
    }
    Ok(Initialised {
        file,
        languages: languages.found.iter().map(|it| it.id).collect(),
    })
}
