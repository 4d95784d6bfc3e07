//! `cofferdam init`

use std::process::ExitCode;

use cofferdam_diagnostic::Failure;
use cofferdam_git::Workspace;
use cofferdam_launch::flags::Style;
use cofferdam_launch::{ImageOptions, Initialised};

use crate::context::Context;
use crate::observer::Stderr;
use crate::{answers, output};

/// Write a first devcontainer.json, with the toolchains that `run` would choose
#[derive(Debug, clap::Args)]
pub(crate) struct Init {
    /// Name this base [default: debian:trixie-slim]
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// Add these toolchains. With `none`, only those that are named
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    toolchain: Vec<String>,
    /// Add these packages of the distribution
    #[arg(long, value_name = "PACKAGE", value_delimiter = ',')]
    apt: Vec<String>,
}

impl Init {
    pub(crate) fn run(self, context: &Context) -> Result<ExitCode, Failure> {
        let options = ImageOptions {
            base: self.base,
            toolchains: self.toolchain,
            apt: self.apt,
            ..ImageOptions::default()
        };
        let observer = Stderr::new(Style::None, context.json);
        let (user, here) = (context.user(&observer)?, Workspace::around(".".as_ref())?);
        let Initialised { file, languages } = cofferdam_launch::init(&user, &here, &options)?;
        if context.json {
            output::json(&answers::Initialised {
                file: file.to_string_lossy(),
                features: &languages,
            });
        } else {
            output::line(file.display());
        }
        Ok(ExitCode::SUCCESS)
    }
}
