//! Runs an agent on the current worktree, in the image of its devcontainer.json.
//!
//!     cargo run --example run_agent -- AGENT [ARG]...

use std::error::Error;
use std::io::{self, Write};
use std::process::ExitCode;

use cofferdam::Sandbox;

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let mut args = std::env::args().skip(1);
    let agent = args.next().ok_or("usage: run_agent AGENT [ARG]...")?;
    let output = Sandbox::for_project(".")
        .net("allowlist")
        .agent_output(&agent, args)?;
    io::stdout().write_all(&output.stdout)?;
    io::stderr().write_all(&output.stderr)?;
    for notice in output.notices {
        writeln!(io::stderr(), "{notice}")?;
    }
    Ok(output.status.into())
}
