//! Lets a command ask something of the supervisor, through a socket that the guest passes on.

use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::ExitCode;

use cofferdam_wire::message::{self, Author};
use cofferdam_wire::{Answer, Callback, Stream};
use tokio::net::UnixListener;

const SOCKET: &str = "/.cofferdam/callback";

pub(crate) fn listen() -> io::Result<UnixListener> {
    let _ = std::fs::remove_file(SOCKET);
    let listener = UnixListener::bind(SOCKET)?;
    fs_err::set_permissions(SOCKET, Permissions::from_mode(0o666))?;
    Ok(listener)
}

pub(crate) async fn pass_next(listener: &UnixListener, mut stream: Stream) -> io::Result<()> {
    tokio::io::copy_bidirectional(&mut listener.accept().await?.0, &mut stream).await.map(drop)
}

/// The command's side. The answer becomes its output and status.
pub(crate) fn ask(callback: &Callback) -> io::Result<ExitCode> {
    let guest = std::os::unix::net::UnixStream::connect(SOCKET)?;
    message::send_blocking(&guest, callback)?;
    let Answer { status, stdout, stderr } = message::receive_blocking(&guest, Author::Host)?;
    io::stdout().write_all(&stdout)?;
    io::stderr().write_all(&stderr)?;
    Ok(status.into())
}
