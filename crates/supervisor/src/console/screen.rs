//! What a detached command has drawn, for viewers that come later.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};

use cofferdam_wire::Size;

/// How much of the latest output is kept for after the command's end.
const TAIL: usize = 256 << 10;
const LONGEST_SEQUENCE: usize = 1 << 20;
const CANCEL: u8 = 0x18;
const ESCAPE: u8 = 0x1b;
/// No screen is larger. The parser would repeat an insertion or a scroll as often as it is told.
const LARGEST_COUNT: u32 = 999;

pub(super) struct Screen {
    parser: vt100::Parser<Replies>,
    tail: VecDeque<u8>,
    since_escape: usize,
    place: Place,
}

/// Where in a control sequence the output is.
#[derive(Clone, Copy)]
enum Place {
    Text,
    Escape,
    Count(u32),
}

impl Place {
    /// Whether the byte is kept. Only a digit that would make a count too large is not.
    fn keeps(&mut self, byte: u8) -> bool {
        *self = match (*self, byte) {
            (_, ESCAPE) => Self::Escape,
            (Self::Escape, b'[') | (Self::Count(_), b';' | b':') => Self::Count(0),
            (Self::Count(count), b'0'..=b'9') => match count * 10 + u32::from(byte - b'0') {
                count @ ..=LARGEST_COUNT => Self::Count(count),
                _ => return false,
            },
            // A private mode's number is no count.
            (_, b' '..=b'~' | CANCEL) => Self::Text,
            (place, _) => place,
        };
        true
    }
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
            (None, [[6]], 'n') => self
                .0
                .extend(format!("\x1b[{};{}R", row + 1, column + 1).bytes()),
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
        Self {
            parser: parser(grid(size)),
            tail: VecDeque::new(),
            since_escape: 0,
            place: Place::Text,
        }
    }

    /// Returns what a terminal would answer.
    pub(super) fn feed(&mut self, bytes: &[u8]) -> Vec<u8> {
        self.tail.extend(bytes);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL));
        self.since_escape = bytes
            .iter()
            .rev()
            .position(|&byte| byte == ESCAPE)
            .unwrap_or(self.since_escape + bytes.len());
        let size = self.parser.screen().size();
        let bytes: Vec<u8> = bytes
            .iter()
            .copied()
            .filter(|&byte| self.place.keeps(byte))
            .collect();
        // The output is the sandbox's. A fault that it provokes in the parser costs only the
        // picture.
        if catch_unwind(AssertUnwindSafe(|| self.parser.process(&bytes))).is_err() {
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
        let switch: &[u8] = if screen.alternate_screen() {
            b"\x1b[?1049h"
        } else {
            b""
        };
        [switch, &screen.state_formatted()].concat()
    }

    /// Brings a viewer's terminal back from the alternate screen, or to a fresh line.
    pub(super) fn leave(&self) -> &'static [u8] {
        if self.parser.screen().alternate_screen() {
            b"\x1b[?1049l"
        } else {
            b"\r\n"
        }
    }

    pub(super) fn tail(&self) -> Vec<u8> {
        self.tail.iter().copied().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SIZE: Size = Size {
        rows: 5,
        columns: 20,
        pixel_width: 0,
        pixel_height: 0,
    };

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
    fn no_count_is_larger_than_a_screen() {
        let mut place = Place::Text;
        let given = "65535\x1b[65535@\x1b[1;0065\n535L\x1b[?1049h\x1b[38;5;255m";
        let kept: Vec<u8> = given.bytes().filter(|&byte| place.keeps(byte)).collect();
        assert_eq!(
            kept,
            b"65535\x1b[655@\x1b[1;0065\n5L\x1b[?1049h\x1b[38;5;255m"
        );
    }

    #[test]
    fn a_program_is_told_where_the_cursor_is() {
        assert_eq!(Screen::new(SIZE).feed(b"\r\nab\x1b[6n"), b"\x1b[2;3R");
    }
}
