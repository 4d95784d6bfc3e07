//! The options that connect an orchestrator's hooks to the host.

use crate::options::BridgeOptions;

/// An alias, so that clap takes it for one value.
type Words = Vec<String>;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Orchestrators")]
pub(super) struct BridgeFlags {
    /// Repeat appends and touches of a file on the host; with :in, copy a host file or folder in;
    /// with :both, copy its files each way
    #[arg(long, value_name = "PATH[:in|:both]")]
    relay: Vec<String>,
    /// Let the sandbox run a host program, with arguments that begin with these. Words are quoted
    /// as in a shell. With :PATH, it answers to that path inside
    #[arg(long, value_name = "'PROGRAM[:PATH] [ARG]...'", value_parser = words)]
    host_command: Vec<Words>,
    /// Make the image's program NAME answer to a host path [default NAME: the path's last part]
    #[arg(long, value_name = "PATH[=NAME]")]
    map_program: Vec<String>,
}

fn words(text: &str) -> Result<Words, &'static str> {
    shlex::split(text).ok_or("a quote is not closed")
}

impl BridgeFlags {
    pub(super) fn options(self) -> BridgeOptions {
        BridgeOptions {
            relays: self.relay,
            host_commands: self.host_command,
            programs: self.map_program,
        }
    }
}
