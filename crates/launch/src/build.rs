//! Builds an image for its own sake.

use std::path::PathBuf;

use cofferdam_agent::Profile;
use cofferdam_diagnostic::Failure;
use cofferdam_git::{Hiding, Workspace};
use cofferdam_image::{Built, Concern, Preview, Pushed, StrictRefusal};

use crate::image::{Composition, Named};
use crate::options::ImageOptions;
use crate::user::User;

#[derive(Default)]
pub struct BuildOptions {
    /// The project is the one around this folder.
    pub folder: PathBuf,
    pub image: ImageOptions,
    pub agent: Option<String>,
    /// The user and the folder that the image starts with.
    pub user: Option<String>,
    pub workdir: Option<String>,
    pub tags: Vec<String>,
    /// The image is tagged in it with the hash of its inputs.
    pub repository: Option<String>,
    pub push: Option<String>,
    /// Whether what a build cannot honour is refused, and not only named.
    pub strict: bool,
    pub hiding: Hiding,
}

#[derive(serde::Serialize, schemars::JsonSchema)]
#[schemars(rename = "Build")]
pub struct BuildOutcome<T> {
    #[serde(flatten)]
    pub result: T,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pushed: Option<Pushed>,
    pub concerns: Vec<Concern>,
}

pub fn build(user: &User<'_>, options: &BuildOptions) -> Result<BuildOutcome<Built>, Failure> {
    let workspace = Workspace::around(&options.folder)?;
    let user = &user.within(workspace.project());
    let mut composition = compose(user, options, &workspace)?;
    judge(&composition, options, composition.recipe.concerns()?)?;
    let (result, pushed) =
        composition.build(user.runtime()?.as_ref(), |_, composer, mut built| {
            if let Some(repository) = &options.repository {
                built.tag = format!("{repository}:{}", built.hash);
                composer.tag(&built.image_id, &built.tag)?;
            }
            for tag in &options.tags {
                composer.tag(&built.image_id, tag)?;
            }
            let Some(repository) = &options.push else {
                return Ok((built, None));
            };
            let pushed = composer.push(&built.image_id, repository)?;
            Ok((built, Some(pushed)))
        })?;
    Ok(BuildOutcome {
        result,
        pushed,
        concerns: composition.concerns()?,
    })
}

/// What [`build`] would do. It needs no runtime.
pub fn preview_build(
    user: &User<'_>,
    options: &BuildOptions,
) -> Result<BuildOutcome<Preview>, Failure> {
    let workspace = Workspace::around(&options.folder)?;
    let user = &user.within(workspace.project());
    let composition = compose(user, options, &workspace)?;
    let concerns = judge(&composition, options, composition.concerns()?)?;
    Ok(BuildOutcome {
        result: composition.preview(user.runtime().ok().as_deref())?,
        pushed: None,
        concerns,
    })
}

fn compose<'a>(
    user: &'a User<'a>,
    options: &'a BuildOptions,
    workspace: &Workspace,
) -> Result<Composition<'a>, Failure> {
    let profile = options
        .agent
        .as_ref()
        .map(|name| Profile::load(name, &user.folders.config))
        .transpose()?;
    let mut named = Named::new(&options.image, profile.as_ref(), &user.folders.cache)?;
    let recipe = &mut named.recipe;
    recipe.user = options.user.clone().or(recipe.user.take());
    recipe.workdir = options.workdir.clone().or(recipe.workdir.take());
    // It fails for a dependency that is not met.
    recipe.concerns()?;
    let hide = user.config.worktree.hiding(&options.hiding)?;
    let mut composition = Composition::new(
        user,
        &options.image,
        workspace,
        named,
        hide,
        Default::default(),
    )?;
    composition.choices.strict = options.strict;
    composition.choices.needs_approval = true;
    composition.choices.is_explicit = true;
    composition.require_approval()?;
    composition.announce_withheld()?;
    Ok(composition)
}

fn judge(
    composition: &Composition<'_>,
    options: &BuildOptions,
    concerns: Vec<Concern>,
) -> Result<Vec<Concern>, StrictRefusal> {
    if options.strict && !concerns.is_empty() {
        return Err(StrictRefusal(concerns));
    }
    composition.announce(&concerns);
    Ok(concerns)
}
