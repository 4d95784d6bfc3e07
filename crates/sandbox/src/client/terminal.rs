//! The host's terminal.

use std::io::{self, IsTerminal};

use cofferdam_wire::{Size, Terminal};
use rustix::termios::{self, OptionalActions, Termios};

/// Undoes what a full-screen program had no time to: the alternate screen, mouse and focus reports,
/// bracketed paste, extended keys, a hidden cursor and colours.
pub(crate) const RESET: &[u8] = b"\x1b[?1047l\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1004l\x1b[?1006l\x1b[?2004l\x1b[<u\x1b[>4m\x1b[?25h\x1b[0m";

/// The command gets a terminal on the streams where we have one, provided that stdout is among them.
/// Otherwise the rest of a pipeline is using it, and it must stay as it is.
pub(super) fn detect() -> Option<Terminal> {
    io::stdout().is_terminal().then(|| Terminal {
        size: size(),
        stdin: io::stdin().is_terminal() && may_read(),
        stderr: io::stderr().is_terminal(),
    })
}

/// A background job is stopped if it reads its terminal, even when the command wants no input.
pub(super) fn may_read() -> bool {
    termios::tcgetpgrp(io::stdin()).ok().is_none_or(|foreground| foreground == rustix::process::getpgrp())
}

pub(super) fn size() -> Size {
    termios::tcgetwinsize(io::stdout()).map_or_else(
        |_| Size::default(),
        |size| Size {
            rows: size.ws_row,
            columns: size.ws_col,
            pixel_width: size.ws_xpixel,
            pixel_height: size.ws_ypixel,
        },
    )
}

pub(super) fn reset_screen() {
    let _ = rustix::io::write(io::stdout(), RESET);
}

/// While this lives, every key reaches us as it is.
pub(super) struct Raw(Termios);

impl Raw {
    pub(super) fn enter() -> io::Result<Self> {
        let saved = termios::tcgetattr(io::stdin())?;
        let mut raw = saved.clone();
        raw.make_raw();
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        Ok(Self(saved))
    }
}

impl Drop for Raw {
    fn drop(&mut self) {
        let _ = termios::tcsetattr(io::stdin(), OptionalActions::Now, &self.0);
    }
}
