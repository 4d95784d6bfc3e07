//! Lets a command ask something of the supervisor, through a socket that the guest passes on.

use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::ExitCode;

use cofferdam_wire::message::{self, Author};
use cofferdam_wire::{Answer, Callback, Stream};
use tokio::net::UnixListener;

use crate::places::Places;

pub(crate) fn listen(socket: &Path) -> io::Result<UnixListener> {
    // From an earlier start, if any. Should it stay, the next line says so.
    let _ = std::fs::remove_file(socket);
    let listener = UnixListener::bind(socket)?;
    fs_err::set_permissions(socket, Permissions::from_mode(0o666))?;
    Ok(listener)
}

pub(crate) async fn pass_next(listener: &UnixListener, mut stream: Stream) -> io::Result<()> {
    tokio::io::copy_bidirectional(&mut listener.accept().await?.0, &mut stream)
        .await
        .map(drop)
}

/// The command's side. The answer becomes its output and status.
pub(crate) fn ask(callback: &Callback) -> io::Result<ExitCode> {
    show(answer_to(callback)?)
}

/// As [`ask`], but it says nothing if all went well.
pub(crate) fn ask_quietly(callback: &Callback) -> io::Result<ExitCode> {
    match answer_to(callback)? {
        Answer { status: 0, .. } => Ok(ExitCode::SUCCESS),
        failed => show(failed),
    }
}

fn answer_to(callback: &Callback) -> io::Result<Answer> {
    let guest = std::os::unix::net::UnixStream::connect(Places::of_our_guest().callback_socket)?;
    message::send_blocking(&guest, callback)?;
    message::receive_blocking(&guest, Author::Host)
}

fn show(answer: Answer) -> io::Result<ExitCode> {
    io::stdout().write_all(&answer.stdout)?;
    io::stderr().write_all(&answer.stderr)?;
    Ok(answer.status.into())
}
