//! PID 1 in the container. It is static, and needs nothing from the image.
//!
//! It lives as long as its channel. When it exits, the kernel kills everything else in the container.

mod account;
mod launcher;
mod network;
mod privileges;
mod process;
mod server;
mod setup;
mod stdio;

use std::io::{self, Write};
use std::process::ExitCode;

use cofferdam_wire::Transport;

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let result = match args.as_slice() {
        [role, socket] if role == launcher::ROLE => launcher::run(socket),
        [name] if let Some(transport) = Transport::named(name) => server::run(transport),
        _ => Err(io::Error::other("this program is started by cofferdam, not by hand")),
    };
    if let Err(error) = result {
        let _ = writeln!(io::stderr(), "guest: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
