//! `cofferdam generate`

mod reference;
mod schemas;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::CommandFactory;
use clap_complete::Shell;
use cofferdam_diagnostic::{Diagnose, Failure};

use super::Cli;
use crate::context::Context;
use crate::{completion, output};

/// Make shell completions, man pages or a JSON schema
#[derive(Debug, clap::Args)]
pub(crate) struct Generate {
    #[command(subcommand)]
    product: Product,
}

#[derive(Debug, clap::Subcommand)]
enum Product {
    /// Print a shell's completion script
    Completions {
        /// The shell that is to read it
        shell: Shell,
    },
    /// Write a man page for each command
    Man {
        /// Where to write them, such as ~/.local/share/man/man1
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
    /// Print a JSON schema
    Schema {
        /// That of config.toml, or that of all that --json prints
        name: Subject,
    },
    /// Print docs/cli.md
    #[command(hide = true)]
    Reference,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum Subject {
    Config,
    Output,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot write to {place}: {source}")]
struct Unwritable {
    place: String,
    source: io::Error,
}

impl Generate {
    pub(crate) fn run(self, context: &Context) -> Result<ExitCode, Failure> {
        let mut command = Cli::command().disable_help_subcommand(true);
        command.build();
        let mut text = Vec::new();
        match self.product {
            Product::Completions { shell } => {
                completion::script(shell, &mut text).map_err(|source| Unwritable {
                    place: "stdout".into(),
                    source,
                })?;
            }
            Product::Man { folder } => {
                let pages = write_pages(&command, &folder).map_err(|source| Unwritable {
                    place: folder.display().to_string(),
                    source,
                })?;
                output::files(&pages, context.json);
            }
            Product::Schema {
                name: Subject::Config,
            } => text.extend(schemas::config().bytes()),
            Product::Schema {
                name: Subject::Output,
            } => text.extend(schemas::output().bytes()),
            Product::Reference => text.extend(reference::markdown(&command).bytes()),
        }
        match io::stdout().write_all(&text) {
            Err(source) if source.kind() != io::ErrorKind::BrokenPipe => Err(Unwritable {
                place: "stdout".into(),
                source,
            }
            .into()),
            _ => Ok(ExitCode::SUCCESS),
        }
    }
}

/// The command and all below it that are not hidden.
fn family(command: &clap::Command) -> Vec<&clap::Command> {
    let shown = command
        .get_subcommands()
        .filter(|child| !child.is_hide_set());
    [command]
        .into_iter()
        .chain(shown.flat_map(family))
        .collect()
}

fn write_pages(command: &clap::Command, folder: &Path) -> io::Result<Vec<PathBuf>> {
    std::fs::create_dir_all(folder)?;
    let source = concat!("cofferdam ", env!("CARGO_PKG_VERSION"));
    let write = |command: &clap::Command| {
        clap_mangen::Man::new(command.clone())
            .source(source)
            .generate_to(folder)
    };
    family(command).into_iter().map(write).collect()
}

impl Diagnose for Unwritable {
    fn code(&self) -> &'static str {
        "unwritable_output"
    }

    fn hint(&self) -> String {
        "choose a place that you can write to, and that has room".into()
    }
}
