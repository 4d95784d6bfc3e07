//! A command's pipes and terminal, and the copying between them and the channel.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::fchown;

use cofferdam_wire::{Size, Stdio, Stream, Terminal};
use rustix::io::Errno;
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, InputModes, OptionalActions, OutputModes, Winsize};
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::sync::watch;

const CHUNK: usize = 64 << 10;
/// The most that a pipe holds, and so the most that a command can have left behind at its exit.
const LARGEST_PIPE: usize = 1 << 20;

pub(crate) struct Wiring {
    /// Stdin, stdout and stderr, for the command.
    pub(crate) theirs: [OwnedFd; 3],
    /// Our ends. Stderr has none of its own when it is on the terminal.
    pub(crate) ours: Vec<(Stdio, OwnedFd)>,
    pub(crate) terminal: Option<OwnedFd>,
}

pub(crate) fn wire(terminal: Option<Terminal>, owner: Option<u32>) -> io::Result<Wiring> {
    let pty = match terminal {
        Some(terminal) => Some(open_terminal(terminal)?),
        None => None,
    };
    let mut ours = Vec::new();
    let mut end = |which: Stdio, on_terminal: bool| -> io::Result<OwnedFd> {
        let (near, far) = match pty.as_ref().filter(|_| on_terminal) {
            Some((_, slave)) if which == Stdio::Err => return slave.try_clone(),
            Some((master, slave)) => (master.try_clone()?, slave.try_clone()?),
            None => match pipe_with(PipeFlags::CLOEXEC)? {
                (read, write) if which == Stdio::In => (write, read),
                ends => ends,
            },
        };
        // Only its owner can open it again, as /dev/stdout for instance.
        // gVisor refuses this, and needs it no more than a root user does.
        let _ = fchown(&far, owner, None);
        rustix::io::ioctl_fionbio(&near, true)?;
        ours.push((which, near));
        Ok(far)
    };
    let theirs = [
        end(Stdio::In, terminal.is_some_and(|terminal| terminal.stdin))?,
        end(Stdio::Out, true)?,
        end(Stdio::Err, terminal.is_some_and(|terminal| terminal.stderr))?,
    ];
    Ok(Wiring {
        theirs,
        ours,
        terminal: pty.map(|(master, _)| master),
    })
}

/// The terminal numbers that are left to the host.
const HOSTS_TERMINALS: usize = 128;

fn open_terminal(terminal: Terminal) -> io::Result<(OwnedFd, OwnedFd)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    // The host's `ps -t` goes by the number alone, and would list our processes under a pane that
    // has it too.
    let passed_over: Vec<_> = (0..HOSTS_TERMINALS)
        .map_while(|_| pty::openpt(flags).ok())
        .collect();
    let master = pty::openpt(flags);
    drop(passed_over);
    let master = master.or_else(|_| pty::openpt(flags))?;
    pty::unlockpt(&master)?;
    let slave = rustix::fs::open(
        pty::ptsname(&master, Vec::new())?,
        flags.into(),
        rustix::fs::Mode::empty(),
    )?;
    let mut modes = termios::tcgetattr(&slave)?;
    modes.input_modes.insert(InputModes::IUTF8);
    // Unless it is read too, the host's terminal is not raw, and does this itself.
    modes.output_modes.set(OutputModes::OPOST, terminal.stdin);
    termios::tcsetattr(&slave, OptionalActions::Now, &modes)?;
    resize(&master, terminal.size)?;
    Ok((master, slave))
}

pub(crate) fn resize(master: &OwnedFd, size: Size) -> io::Result<()> {
    let Size {
        rows,
        columns,
        pixel_width,
        pixel_height,
    } = size;
    let size = Winsize {
        ws_row: rows,
        ws_col: columns,
        ws_xpixel: pixel_width,
        ws_ypixel: pixel_height,
    };
    Ok(termios::tcsetwinsize(master, size)?)
}

pub(crate) async fn feed(mut stream: Stream, input: OwnedFd) -> io::Result<()> {
    let input = Sender::from_owned_fd_unchecked(input)?;
    let mut buffer = vec![0; CHUNK];
    loop {
        let count = stream.read(&mut buffer).await?;
        if count == 0 {
            return Ok(());
        }
        let mut rest = &buffer[..count];
        while !rest.is_empty() {
            // A full terminal that nobody holds stays "ready" for ever.
            if input.ready(Interest::WRITABLE).await?.is_write_closed() {
                return Ok(());
            }
            match input.try_write(rest) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                written => rest = &rest[written?..],
            }
        }
    }
}

/// Copies to the end of the output, or to the command's exit: a child that it left may hold the
/// output open.
pub(crate) async fn drain(
    output: OwnedFd,
    mut stream: Stream,
    mut exited: watch::Receiver<bool>,
) -> io::Result<()> {
    let mut output = Receiver::from_owned_fd_unchecked(output)?;
    let mut buffer = vec![0; CHUNK];
    let mut after_exit = 0;
    while after_exit < LARGEST_PIPE {
        let over = *exited.borrow();
        match rustix::io::read(&output, buffer.as_mut_slice()) {
            // A terminal says EIO where a pipe says end of file.
            Ok(0) | Err(Errno::IO) => break,
            Ok(count) => {
                stream.write_all(&buffer[..count]).await?;
                after_exit += if over { count } else { 0 };
            }
            Err(Errno::AGAIN) if over => break,
            Err(Errno::AGAIN) => tokio::select! {
                // Failing clears the readiness, and the next turn does the read.
                _ = output.readable() => drop(output.try_io::<()>(|| Err(io::ErrorKind::WouldBlock.into()))),
                change = exited.changed() => change.map_err(io::Error::other)?,
            },
            Err(error) => return Err(error.into()),
        }
    }
    stream.shutdown().await?;
    drop(stream);
    // A server that the command left running would die of SIGPIPE at its next line of output.
    while output.read(&mut buffer).await? > 0 {}
    Ok(())
}
