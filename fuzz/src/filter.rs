//! What of a sandbox's output reaches the user's terminal.

#[allow(dead_code)]
#[path = "../../crates/supervisor/src/client"]
mod product {
    mod filter;

    pub(super) fn shown<'a>(pieces: impl Iterator<Item = &'a [u8]>) -> String {
        let (mut filter, now) = (filter::Filter::default(), std::time::Instant::now());
        pieces.map(|piece| filter.output(piece, now)).collect()
    }
}

use std::iter::once;

use self::product::shown;

/// A terminal of another make, which must not be got to touch the clipboard or its window.
struct Witness;

impl vt100::Callbacks for Witness {
    fn copy_to_clipboard(&mut self, _: &mut vt100::Screen, _: &[u8], _: &[u8]) {
        panic!("the clipboard was set");
    }

    fn paste_from_clipboard(&mut self, _: &mut vt100::Screen, _: &[u8]) {
        panic!("the clipboard was read");
    }

    fn resize(&mut self, _: &mut vt100::Screen, _: (u16, u16)) {
        panic!("the window was resized");
    }
}

pub(crate) fn check(bytes: &[u8]) {
    let whole = shown(once(bytes));
    assert_eq!(whole, shown(crate::pieces(bytes)));
    assert_eq!(whole, shown(once(whole.as_bytes())));
    assert!(!whole.contains(|it| ('\u{80}'..'\u{a0}').contains(&it)));
    // It is slow to insert and to scroll.
    let whole = whole.replace(['@', 'L', 'T'], "A");
    vt100::Parser::new_with_callbacks(3, 8, 0, Witness).process(whole.as_bytes());
}

pub(crate) fn samples() -> Vec<Vec<u8>> {
    crate::texts(&[
        "a\u{e9}\x1b[0;1m\x1b[14t\x1b[8;1;1t\x1b[?25;2l\x1b(B\x1b]52;c;Y2F0\x07\x1b]52;c;?\x1b\\",
        "\x1b]8;;https://a.test\x07\x1b]9;4;1\x07\x1bP+q54\x1b\\\x1bP$qm\x1b\\\x1b_Gt=d;AA\x1b\\",
    ])
}
