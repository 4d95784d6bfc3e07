//! What a detached command has drawn, for viewers that come later.

use std::panic::{AssertUnwindSafe, catch_unwind};

use cofferdam_wire::Size;

const LONGEST_SEQUENCE: usize = 1 << 20;
const CANCEL: u8 = 0x18;
const SUBSTITUTE: u8 = 0x1a;
const ESCAPE: u8 = 0x1b;

pub(super) struct Screen {
    parser: vt100::Parser<Replies>,
    since_escape: usize,
    place: Place,
}

/// Where in a control sequence the output is.
#[derive(Clone, Copy)]
enum Place {
    Text,
    Escape,
    /// In the first parameter of a plain control sequence.
    Count(u16),
    AfterCount(u16),
}

impl Place {
    /// Adds the byte to `kept`. The parser would repeat an insertion or a scroll as often as it is
    /// told, so one that goes beyond the screen is broken off, and given again to fit.
    fn pass(&mut self, byte: u8, (rows, columns): (u16, u16), kept: &mut Vec<u8>) {
        *self = match (*self, byte) {
            (_, ESCAPE) => Self::Escape,
            (Self::Escape, b'[') => Self::Count(0),
            (Self::Count(count), b'0'..=b'9') => Self::Count(
                count
                    .saturating_mul(10)
                    .saturating_add((byte - b'0').into()),
            ),
            (Self::Count(count) | Self::AfterCount(count), b'0'..=b';') => Self::AfterCount(count),
            (Self::Count(count) | Self::AfterCount(count), b'@' | b'L' | b'T') => {
                let most = if byte == b'@' { columns } else { rows };
                if count > most {
                    kept.extend(format!("\x1b[{most}").bytes());
                }
                Self::Text
            }
            (_, b' '..=b'~' | CANCEL | SUBSTITUTE) => Self::Text,
            (place, _) => place,
        };
        kept.push(byte);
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

/// Erases each wide character that a new edge would cut, on both of the terminal's screens. The
/// parser would keep the half, and panic on it later.
fn erase_halves(screen: &mut vt100::Screen, columns: u16) {
    // Another parser does it, since the output may have stopped within a sequence.
    let mut editor = vt100::Parser::new(1, 1, 0);
    std::mem::swap(editor.screen_mut(), screen);
    for _ in 0..2 {
        let now = editor.screen();
        let (row, column) = now.cursor_position();
        let is_cut = |row: &u16| {
            now.cell(*row, columns - 1)
                .is_some_and(vt100::Cell::is_wide)
        };
        let erase = |row| format!("\x1b[{}d\x1b[{columns}G\x1b[X", row + 1);
        let erasures: String = (0..now.size().0).filter(is_cut).map(erase).collect();
        let switch = if now.alternate_screen() { 'l' } else { 'h' };
        let back = format!("\x1b[{}d\x1b[{}G\x1b[?47{switch}", row + 1, column + 1);
        editor.process((erasures + &back).as_bytes());
    }
    std::mem::swap(editor.screen_mut(), screen);
}

impl Screen {
    pub(super) fn new(size: Size) -> Self {
        Self {
            parser: parser(grid(size)),
            since_escape: 0,
            place: Place::Text,
        }
    }

    /// Returns what a terminal would answer.
    pub(super) fn feed(&mut self, bytes: &[u8]) -> Vec<u8> {
        self.since_escape = bytes
            .iter()
            .rev()
            .position(|&byte| byte == ESCAPE)
            .unwrap_or(self.since_escape + bytes.len());
        let size = self.parser.screen().size();
        let mut kept = Vec::with_capacity(bytes.len());
        for &byte in bytes {
            self.place.pass(byte, size, &mut kept);
        }
        // The output is the sandbox's. A fault that it provokes in the parser costs only the
        // picture.
        if catch_unwind(AssertUnwindSafe(|| self.parser.process(&kept))).is_err() {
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
        let screen = self.parser.screen_mut();
        if columns < screen.size().1 {
            erase_halves(screen, columns);
        }
        screen.set_size(rows, columns);
    }

    /// Its text, and whether the command tells a paste from keys.
    pub(super) fn picture(&self) -> (String, bool) {
        let screen = self.parser.screen();
        (screen.contents(), screen.bracketed_paste())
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
        let (mut place, mut kept) = (Place::Text, Vec::new());
        for byte in *b"99@\x1b[20@\x1b[99999@\x1b[006\n5;1L\x1b[6T\x1b[999;999H" {
            place.pass(byte, (5, 20), &mut kept);
        }
        let fitted = "99@\x1b[20@\x1b[99999\x1b[20@\x1b[006\n5;1\x1b[5L\x1b[6\x1b[5T\x1b[999;999H";
        assert_eq!(kept, fitted.as_bytes());
        let mut screen = Screen::new(SIZE);
        screen.feed(b"abcd\x1b[1;3H\x1b[65535@e");
        assert_eq!(screen.parser.screen().contents().trim_end(), "abe");
    }

    #[test]
    fn a_narrower_viewer_that_cuts_a_wide_character_keeps_the_picture() {
        for (leave, back) in [("", ""), ("\x1b[?1049h", "\x1b[?1049l")] {
            let mut screen = Screen::new(SIZE);
            screen.feed(format!("abc\u{4e16}\r\nd{leave}\x1b[").as_bytes());
            screen.resize(Size { columns: 4, ..SIZE });
            screen.feed(format!("m{back}e\x1b[1;4Hx").as_bytes());
            assert_eq!(screen.parser.screen().contents(), "abcx\nde");
        }
    }

    #[test]
    fn a_program_is_told_where_the_cursor_is() {
        assert_eq!(Screen::new(SIZE).feed(b"\r\nab\x1b[6n"), b"\x1b[2;3R");
    }
}
