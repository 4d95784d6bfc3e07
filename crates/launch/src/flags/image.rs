//! The options that compose an image.

use std::path::PathBuf;

use crate::options::ImageOptions;
use cofferdam_devcontainer::feature::Request;
use cofferdam_image::{Budget, Secret, Settings};

use super::project::ProjectFlags;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Image")]
// clap leaves the group empty for a struct that flattens another.
#[group(args = ["base", "dockerfile", "feature", "toolchain", "apt", "pip", "agent_version", "ca_bundle", "config"])]
pub struct ImageFlags {
    /// Build on this base, a name or a bare image ID [default: the project's, else
    /// debian:trixie-slim]
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// Build on this Dockerfile, which gets --base as its argument BASE_IMAGE
    #[arg(long, value_name = "FILE")]
    dockerfile: Option<PathBuf>,
    /// The Dockerfile's context [default: its folder]
    #[arg(long, value_name = "DIR", requires = "dockerfile")]
    context: Option<PathBuf>,
    /// The Dockerfile's stage to build on
    #[arg(long, value_name = "STAGE", requires = "dockerfile")]
    target: Option<String>,
    /// Set an argument of the Dockerfile
    #[arg(long, value_name = "NAME=VALUE", requires = "dockerfile", value_parser = assignment)]
    build_arg: Vec<(String, String)>,
    /// Install a Feature, in the order given. A field that holds a comma is quoted as in CSV
    #[arg(long, value_name = "REF[,KEY=VALUE...]")]
    feature: Vec<Request>,
    /// Install node, python, rust, go, container-runtime or tools. With `none`, an agent gets only
    /// those that are named
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    toolchain: Vec<String>,
    /// Install these packages of the base's distribution
    #[arg(long, value_name = "PACKAGE", value_delimiter = ',')]
    apt: Vec<String>,
    /// Install a Python requirement
    #[arg(long, value_name = "REQ")]
    pip: Vec<String>,
    /// Install this version of the agent, or `latest`, in place of the pinned one
    #[arg(long, value_name = "VERSION")]
    agent_version: Option<String>,
    /// Trust the certificates in this PEM file, while Features install and in the image
    #[arg(long, value_name = "FILE")]
    ca_bundle: Option<PathBuf>,
    #[command(flatten)]
    pub building: BuildingFlags,
    #[command(flatten)]
    project: ProjectFlags,
}

// How a build shows its progress.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Style {
    /// json with --json, live on a terminal, else steps
    Auto,
    /// A line per Feature, which shows its latest output
    Live,
    /// A plain line per step
    Steps,
    /// The steps, and all that they print
    Plain,
    /// A JSON object per event
    Json,
    None,
}

/// How the engine builds.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Building")]
pub struct BuildingFlags {
    /// Run every step again, even if the image exists
    #[arg(long)]
    no_cache: bool,
    /// Reuse the layers of this image
    #[arg(long, value_name = "REF", conflicts_with = "no_cache")]
    cache_from: Vec<String>,
    /// Give each step /run/secrets/ID, from FILE or else from $ID. It reaches no layer
    #[arg(long, value_name = "ID[=FILE]", value_parser = secret)]
    build_secret: Vec<Secret>,
    /// Give each step this shell's HTTP_PROXY, HTTPS_PROXY and NO_PROXY
    #[arg(long)]
    build_proxy: bool,
    /// The engine's network for the steps, such as `host`
    #[arg(long, value_name = "NAME", env = "COFFERDAM_BUILD_NETWORK")]
    build_network: Option<String>,
    /// How a build shows its progress, on stderr
    #[arg(long, value_name = "STYLE", default_value = "auto")]
    pub progress: Style,
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text
        .split_once('=')
        .filter(|(name, _)| !name.is_empty())
        .ok_or("write NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

fn secret(text: &str) -> Result<Secret, &'static str> {
    let (id, file) = text
        .split_once('=')
        .map_or((text, None), |(id, file)| (id, Some(file.into())));
    if id.is_empty() || text.contains(",src=") || text.contains(",env=") {
        return Err("write ID, to read the variable of that name, or ID=FILE");
    }
    Ok(Secret {
        id: id.to_owned(),
        file,
    })
}

impl ImageFlags {
    pub fn options(self, budget: Budget) -> ImageOptions {
        ImageOptions {
            base: self.base,
            dockerfile: self.dockerfile,
            context: self.context,
            target: self.target,
            build_args: self.build_arg,
            features: self.feature,
            toolchains: self.toolchain,
            apt: self.apt,
            pip: self.pip,
            agent_version: self.agent_version,
            ca_bundle: self.ca_bundle,
            compose: self.project.compose.clone(),
            freshness: self.project.freshness(),
            locking: self.project.locking(),
            config: self.project.config(),
            building: self.building.settings(budget),
        }
    }
}

impl BuildingFlags {
    pub fn settings(&self, budget: Budget) -> Settings {
        Settings {
            budget,
            no_cache: self.no_cache,
            cache_from: self.cache_from.clone(),
            secrets: self.build_secret.clone(),
            proxy: self.build_proxy,
            network: self.build_network.clone(),
        }
    }
}
