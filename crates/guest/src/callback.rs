//! Lets a command ask something of the supervisor, through a socket that the guest passes on.

use std::fs::Permissions;
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::ExitCode;

use cofferdam_wire::message::{self, Author};
use cofferdam_wire::{Answer, Callback, MAX_SIGNED, Stream};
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
    show(answer_to(callback, &[])?)
}

/// As [`ask`], but it says nothing if all went well.
pub(crate) fn ask_quietly(callback: &Callback) -> io::Result<ExitCode> {
    match answer_to(callback, &[])? {
        Answer { status: 0, .. } => Ok(ExitCode::SUCCESS),
        failed => show(failed),
    }
}

/// Plays gpg for git.
pub(crate) fn sign(key: &str) -> io::Result<ExitCode> {
    let mut text = Vec::new();
    let length = io::stdin()
        .take(MAX_SIGNED as u64 + 1)
        .read_to_end(&mut text)?;
    if length > MAX_SIGNED {
        return Err(io::Error::other(
            "a commit or tag of over 1 MiB is not signed",
        ));
    }
    let key = key.to_owned();
    let mut answer = answer_to(&Callback::Sign { key, length }, &text)?;
    if answer.status == 0 {
        answer.stderr = b"\n[GNUPG:] SIG_CREATED \n".into();
    }
    show(answer)
}

fn answer_to(callback: &Callback, rest: &[u8]) -> io::Result<Answer> {
    let mut guest =
        std::os::unix::net::UnixStream::connect(Places::of_our_guest().callback_socket)?;
    message::send_blocking(&guest, callback)?;
    guest.write_all(rest)?;
    message::receive_blocking(&guest, Author::Host)
}

fn show(answer: Answer) -> io::Result<ExitCode> {
    io::stdout().write_all(&answer.stdout)?;
    io::stderr().write_all(&answer.stderr)?;
    Ok(answer.status.into())
}
