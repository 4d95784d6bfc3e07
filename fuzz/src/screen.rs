//! The picture of a detached command's terminal.

#[path = "../../crates/supervisor/src/console/screen.rs"]
mod product;

use cofferdam_wire::Size;

use self::product::Screen;

/// In the input, the two bytes after this one are a viewer's new size.
const RESIZE: u8 = 0xff;

pub(crate) fn check(bytes: &[u8]) {
    let size = |rows: u8, columns: u8| Size {
        rows: (rows % 32).into(),
        columns: (columns % 100).into(),
        ..Size::default()
    };
    let mut screen = Screen::new(size(5, 20));
    for (number, part) in bytes.split(|byte| *byte == RESIZE).enumerate() {
        let mut output = part;
        if let (1.., [rows, columns, rest @ ..]) = (number, part) {
            screen.resize(size(*rows, *columns));
            output = rest;
        }
        for piece in crate::pieces(output) {
            // Answers are typed into the command, so it must not be able to word them.
            let is_report = |byte: &u8| byte.is_ascii_digit() || b"\x1b[?;Rc".contains(byte);
            assert!(screen.feed(piece).iter().all(is_report));
        }
    }
    assert!(!screen.picture().0.contains('\x1b'));
    let picture = [&screen.redraw(), screen.leave()].concat();
    let starts_string = |pair: &[u8; 2]| pair[0] == 0x1b && b"]P_^X".contains(&pair[1]);
    assert!(!picture.array_windows().any(starts_string));
}

pub(crate) fn samples() -> Vec<Vec<u8>> {
    let mut samples = crate::texts(&[
        "a\u{1f980}e\u{301}\t\x08\r\n\x1b[2;4r\x1b[3;19H\u{4e16}\x1b[65535@\x1b[9L\x1b[2T\x1b[P\x1bM",
        "\x1b[?1049h\x1b[38;2;1;2;3m\x1b7\x1b[6n\x1b[c\x1b]0;title\x07\x1b[2J\x1b8\x1b[?6h\x1bc",
    ]);
    samples.push(b"abc\xe4\xb8\x96\x1b7\xff\x02\x04\x1b8\x1b[K".to_vec());
    samples
}
