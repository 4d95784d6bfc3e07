//! Builds an image from a base and one Feature, and runs a command in it, on the current worktree.
//!
//!     cargo run --example build_and_run -- BASE FEATURE_FOLDER PROGRAM [ARG]...

use std::error::Error;
use std::io::{self, Write};
use std::process::ExitCode;

use cofferdam::{Image, Sandbox};

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [base, feature, command @ ..] = args.as_slice() else {
        return Err("usage: build_and_run BASE FEATURE_FOLDER PROGRAM [ARG]...".into());
    };
    let image = Image::from_base(base).feature(feature, &[]).build()?;
    let output = Sandbox::new(".", image).net("none").output(command)?;
    io::stdout().write_all(&output.stdout)?;
    io::stderr().write_all(&output.stderr)?;
    Ok(output.status.into())
}
