//! The host's terminal.

use std::io::{self, IsTerminal};

use cofferdam_diagnostic::log::OrLog;
use cofferdam_wire::{Size, Terminal};
use rustix::termios::{self, OptionalActions, Termios};

use crate::console::RESET;

/// The command gets a terminal on the streams where we have one, provided that stdout is among
/// them. Otherwise the rest of a pipeline is using it, and it must stay as it is.
pub(super) fn detect() -> Option<Terminal> {
    io::stdout().is_terminal().then(|| Terminal {
        size: size(),
        stdin: io::stdin().is_terminal() && may_read(),
        stderr: io::stderr().is_terminal(),
    })
}

/// A background job is stopped if it reads its terminal, even when the command wants no input.
pub(super) fn may_read() -> bool {
    termios::tcgetpgrp(io::stdin())
        .ok()
        .is_none_or(|foreground| foreground == rustix::process::getpgrp())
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
    rustix::io::write(io::stdout(), RESET).or_log("reset the screen");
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
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &self.0)
            .or_log("restore the terminal");
    }
}
