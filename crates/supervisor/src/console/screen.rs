//! What a detached command has drawn, for viewers that come later.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};

use cofferdam_wire::Size;

/// How much of the latest output is kept for after the command's end.
const TAIL: usize = 256 << 10;
const LONGEST_SEQUENCE: usize = 1 << 20;
const CANCEL: u8 = 0x18;

pub(super) struct Screen {
    parser: vt100::Parser<Replies>,
    tail: VecDeque<u8>,
    since_escape: usize,
}

/// Some programs give up if the terminal does not say where its cursor is, or what it is.
#[derive(Default)]
struct Replies(Vec<u8>);

impl vt100::Callbacks for Replies {
    fn unhandled_csi(
        &mut self,
        screen: &mut vt100::Screen,
        lead: Option<u8>,
        _: Option<u8>,
        params: &[&[u16]],
        kind: char,
    ) {
        let (row, column) = screen.cursor_position();
        match (lead, params, kind) {
            (None, [[6]], 'n') => self.0.extend(format!("\x1b[{};{}R", row + 1, column + 1).bytes()),
            (None, _, 'c') => self.0.extend(b"\x1b[?62;22c"),
            _ => {}
        }
    }
}

fn parser((rows, columns): (u16, u16)) -> vt100::Parser<Replies> {
    vt100::Parser::new_with_callbacks(rows, columns, 0, Replies::default())
}

fn grid(size: Size) -> (u16, u16) {
    (size.rows.clamp(2, 1000), size.columns.clamp(2, 1000))
}

impl Screen {
    pub(super) fn new(size: Size) -> Self {
        Self { parser: parser(grid(size)), tail: VecDeque::new(), since_escape: 0 }
    }

    /// Returns what a terminal would answer.
    pub(super) fn feed(&mut self, bytes: &[u8]) -> Vec<u8> {
        self.tail.extend(bytes);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL));
        self.since_escape =
            bytes.iter().rev().position(|&byte| byte == 0x1b).unwrap_or(self.since_escape + bytes.len());
        let size = self.parser.screen().size();
        // The output is the sandbox's. A fault that it provokes in the parser costs only the picture.
        if catch_unwind(AssertUnwindSafe(|| self.parser.process(bytes))).is_err() {
            self.parser = parser(size);
        }
        // The parser would buffer a title that never ends.
        if self.since_escape > LONGEST_SEQUENCE {
            self.parser.process(&[CANCEL]);
            self.since_escape = 0;
        }
        std::mem::take(&mut self.parser.callbacks_mut().0)
    }

    pub(super) fn resize(&mut self, size: Size) {
        let (rows, columns) = grid(size);
        self.parser.screen_mut().set_size(rows, columns);
    }

    /// Brings a terminal to this picture and these modes.
    pub(super) fn redraw(&self) -> Vec<u8> {
        let screen = self.parser.screen();
        let switch: &[u8] = if screen.alternate_screen() { b"\x1b[?1049h" } else { b"" };
        [switch, &screen.state_formatted()].concat()
    }

    /// Brings a viewer's terminal back from the alternate screen, or to a fresh line.
    pub(super) fn leave(&self) -> &'static [u8] {
        if self.parser.screen().alternate_screen() { b"\x1b[?1049l" } else { b"\r\n" }
    }

    pub(super) fn tail(&self) -> Vec<u8> {
        self.tail.iter().copied().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SIZE: Size = Size { rows: 5, columns: 20, pixel_width: 0, pixel_height: 0 };

    #[test]
    fn a_redraw_gives_the_picture_and_not_its_history() {
        let mut screen = Screen::new(SIZE);
        screen.feed(b"old\x1b[2J\x1b[2;3Hnew\x1b[?2004h");
        let mut viewer = vt100::Parser::new(5, 20, 0);
        viewer.process(&screen.redraw());
        assert_eq!(viewer.screen().contents(), "\n  new");
        assert!(viewer.screen().bracketed_paste());
    }

    #[test]
    fn a_program_is_told_where_the_cursor_is() {
        assert_eq!(Screen::new(SIZE).feed(b"\r\nab\x1b[6n"), b"\x1b[2;3R");
    }
}
