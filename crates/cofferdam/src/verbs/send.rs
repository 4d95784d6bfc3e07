//! `cofferdam send`

use std::io::{self, Read};
use std::process::ExitCode;
use std::time::Duration;

use cofferdam_diagnostic::Failure;
use cofferdam_supervisor::SandboxError;

use crate::context::Context;
use crate::{answers, output};

/// Give a detached agent its next prompt, once its turn has ended. Any other program gets the text
/// and Enter
#[derive(Debug, clap::Args)]
pub(crate) struct Send {
    /// The sandbox
    name: String,
    /// The prompt, or `-` to read it from stdin
    text: String,
    /// Fail after this long
    #[arg(long, value_name = "SECS")]
    timeout: Option<u64>,
}

impl Send {
    pub(crate) fn run(self, context: &Context) -> Result<ExitCode, Failure> {
        let name = context.sandbox(Some(&self.name))?;
        let text = match self.text.as_str() {
            "-" => io::read_to_string(io::stdin().take(2 << 20)).map_err(|_| {
                SandboxError::BadPrompt {
                    why: "stdin cannot be read as UTF-8 text",
                }
            })?,
            _ => self.text,
        };
        context
            .sandboxes()?
            .send(&name, &text, self.timeout.map(Duration::from_secs))?;
        if context.json {
            output::json(&answers::Sent { name });
        }
        Ok(ExitCode::SUCCESS)
    }
}
