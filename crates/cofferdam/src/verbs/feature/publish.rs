//! `cofferdam feature package` and `cofferdam feature publish`

use std::path::PathBuf;
use std::process::ExitCode;

use cofferdam_diagnostic::Failure;
use cofferdam_registry::{Collection, Published};

use crate::context::Context;
use crate::{answers, output};

/// Write each Feature's archive, and devcontainer-collection.json
#[derive(Debug, clap::Args)]
pub(crate) struct Package {
    /// A Feature's folder, or a folder of those
    #[arg(default_value = "src")]
    folder: PathBuf,
    /// Where to write them
    #[arg(long, short, value_name = "DIR", default_value = "output")]
    output: PathBuf,
}

/// Push Features to an OCI registry. A version that is there already is left alone
#[derive(Debug, clap::Args)]
pub(crate) struct Publish {
    /// A Feature's folder, or a folder of those
    #[arg(default_value = "src")]
    folder: PathBuf,
    /// Each Feature goes to REGISTRY/NAMESPACE/ID
    #[arg(long, value_name = "REGISTRY/NAMESPACE")]
    to: String,
}

impl Package {
    pub(crate) fn run(self, context: &Context) -> Result<ExitCode, Failure> {
        output::files(
            &Collection::pack(&self.folder)?.write(&self.output)?,
            context.json,
        );
        Ok(ExitCode::SUCCESS)
    }
}

impl Publish {
    pub(crate) fn run(self, context: &Context) -> Result<ExitCode, Failure> {
        let published = cofferdam_registry::publish(
            &Collection::pack(&self.folder)?,
            self.to.trim_end_matches('/'),
        )?;
        if context.json {
            output::json(&answers::Publication { published });
            return Ok(ExitCode::SUCCESS);
        }
        for Published {
            repository,
            version,
            tags,
        } in published
        {
            if tags.is_empty() {
                output::notice(format_args!("{repository}:{version} is published already"));
            }
            output::lines(tags.iter().map(|tag| format!("{repository}:{tag}")));
        }
        Ok(ExitCode::SUCCESS)
    }
}
