//! PID 1 in the container. It is static, and needs nothing from the image.
//!
//! It lives as long as its channel. When it exits, the kernel kills everything else in the
//! container.

mod accounts;
mod activity;
mod background;
mod callback;
mod container;
mod copy;
mod cover;
mod disks;
mod engine;
mod family;
mod far;
mod files;
mod fitting;
mod handback;
mod launcher;
mod memory;
mod native;
mod network;
mod packages;
mod places;
mod plain;
mod privileges;
mod probe;
mod process;
mod search_path;
mod server;
mod stdio;
mod walls;

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use cofferdam_wire::link;
use cofferdam_wire::{AgentState, COVER_ROLE, Callback, PLAIN_FLAG, Transport};

use crate::container::Container;
use crate::plain::Plain;

fn main() -> ExitCode {
    run().unwrap_or_else(|error| {
        // With no stderr, the status alone must tell.
        let _ = io::stderr().write_all(format!("guest: {error}\n").as_bytes());
        ExitCode::FAILURE
    })
}

fn run() -> io::Result<ExitCode> {
    let args: Result<Vec<String>, _> = std::env::args_os()
        .skip(1)
        .map(OsString::into_string)
        .collect();
    let args = args.map_err(|_| io::Error::other("an argument is not UTF-8"))?;
    let report = |state| callback::ask(&Callback::State(state));
    match args
        .iter()
        .map(String::as_str)
        .collect::<Vec<_>>()
        .as_slice()
    {
        [launcher::ROLE, socket] => launcher::run(socket).map(|()| ExitCode::SUCCESS),
        [name] if let Some(transport) = Transport::named(name) => {
            server::run(&Container::around_us()?, transport).map(|()| ExitCode::SUCCESS)
        }
        ["stdio", PLAIN_FLAG] => {
            server::run(&Plain::new()?, Transport::Stdio).map(|()| ExitCode::SUCCESS)
        }
        [cofferdam_wire::native::ROLE, words @ ..] => native::run(words),
        [link::WAIT_ROLE, name, seconds] if let Ok(seconds) = seconds.parse() => {
            far::take_place()?;
            let way = server::Way::Far(name, std::time::Duration::from_secs(seconds));
            server::run(&Container::around_us()?, way).map(|()| ExitCode::SUCCESS)
        }
        [link::JOIN_ROLE, name] => far::join(name).map(|()| ExitCode::SUCCESS),
        [link::UNPLUG_ROLE] => network::fence::unplug().map(|()| ExitCode::SUCCESS),
        [link::WITNESS_ROLE] => network::fence::witness().map(|()| ExitCode::SUCCESS),
        [link::REACH_ROLE, address, wanted] => {
            network::fence::reach(address, wanted).map(|()| ExitCode::SUCCESS)
        }
        [copy::ROLE] => copy::run().map(|()| ExitCode::SUCCESS),
        [COVER_ROLE, ..] => cover::run(&args[1..]).map(|()| ExitCode::SUCCESS),
        [engine::MAP_ROLE, users, groups] => {
            engine::write_maps(users, groups).map(|()| ExitCode::SUCCESS)
        }
        [engine::runc::ROLE, ..] => engine::runc::run(&args[1..]).map(|()| ExitCode::SUCCESS),
        ["probe", flags, ..] => probe::run(flags, &args[2..]).map(|()| ExitCode::SUCCESS),
        ["background", label, program, ..] => background::run(label, program, &args[3..]),
        [packages::ROLE, who, ..] => packages::run(who, &args[2..]),
        ["install", ..] => callback::ask(&Callback::Install(args[1..].to_vec())),
        ["reinstall", ..] => callback::ask_quietly(&Callback::Install(args[1..].to_vec())),
        ["refused"] => callback::ask(&Callback::Refused),
        ["--status-fd=2", "-bsau", key] => callback::sign(key),
        words if words.contains(&"--verify") => Err(io::Error::other(
            "the keys are on the host, so check signatures there",
        )),
        // Some agents add a description of the event.
        ["state", "ready", ..] => callback::ask(&Callback::Ready),
        ["state", "working", ..] => report(AgentState::Working),
        ["state", "idle", ..] => report(AgentState::Idle),
        ["state", "needs-input", ..] => report(AgentState::NeedsInput),
        ["host-command", stub, ..] if let Ok(stub) = stub.parse() => {
            callback::ask(&Callback::HostCommand {
                stub,
                args: args[2..].to_vec(),
            })
        }
        _ => Err(io::Error::other(
            "usage: guest install PACKAGE... | refused | state ready|working|idle|needs-input",
        )),
    }
}
