//! Which output may reach the host's terminal, and which input is the user's.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::pieces::Piece;

#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    Pass,
    Drop,
    /// It sets the clipboard.
    Copy,
}

pub(super) fn judge(piece: Piece<'_>) -> Verdict {
    let passes = match piece {
        // From the bell to shift-in. Others ask for an answerback, or start a download.
        Piece::Char(char) => !char.is_control() || ('\x07'..='\x0f').contains(&char),
        // `%` would leave UTF-8, and make controls of the bytes of ordinary text.
        Piece::Escape(rest) => !rest.starts_with('%'),
        Piece::Control(rest) => control_draws(rest),
        Piece::String { kind, body, .. } => match (kind, body.strip_prefix("52;")) {
            (']', Some(copy)) if is_plain_copy(copy) => return Verdict::Copy,
            (']', _) => command_draws(body),
            ('P', _) => device_string_draws(body),
            ('_', _) => is_inline_picture(body),
            _ => false,
        },
    };
    if passes { Verdict::Pass } else { Verdict::Drop }
}

fn numbers(rest: &str) -> impl Iterator<Item = u32> {
    let digits = rest.split(|char: char| !char.is_ascii_digit());
    digits.filter_map(|digits| digits.parse().ok())
}

fn control_draws(rest: &str) -> bool {
    match rest.chars().next_back() {
        // The printer, and the Linux console's settings.
        Some('i' | ']') => false,
        // Sizes, and the stack of titles. The others move the window, or type its title.
        Some('t') => {
            rest.starts_with(|first: char| first.is_ascii_digit())
                && matches!(numbers(rest).next(), Some(14..=16 | 18 | 19 | 22 | 23))
        }
        // A checksum of a cell tells what the host's own commands have printed there.
        Some('y') => !rest.contains('*'),
        // In the VT52 and Tektronix modes, the terminal reads the stream in another way.
        Some('l') => !(rest.starts_with('?') && numbers(rest).any(|mode| mode == 2)),
        Some('h') => !(rest.starts_with('?') && numbers(rest).any(|mode| mode == 38)),
        _ => true,
    }
}

fn command_draws(body: &str) -> bool {
    let (number, rest) = body.split_once(';').unwrap_or((body, ""));
    match number.parse::<u32>() {
        // Titles, colours, the pointer, text sizes, notifications and prompt marks.
        Ok(0..=2 | 4 | 5 | 10..=19 | 21 | 22 | 66 | 99 | 104 | 105 | 110..=119 | 133) => true,
        // A click on any other kind of link could start a program.
        Ok(8) => rest.split_once(';').is_some_and(|(_, address)| {
            let schemes = ["http://", "https://", "file://", "mailto:"];
            address.is_empty() || schemes.iter().any(|scheme| address.starts_with(scheme))
        }),
        // A notification, or progress. ConEmu's other numbers run programs.
        Ok(9) => {
            let first = rest.split(';').next().unwrap_or_default();
            first == "4" || !first.trim().bytes().all(|byte| byte.is_ascii_digit())
        }
        Ok(777) => rest.starts_with("notify;"),
        _ => false,
    }
}

/// A sixel picture, or a question about a capability or a setting. Terminals echo the question, so
/// it must not be able to spell a command.
fn device_string_draws(body: &str) -> bool {
    let after_numbers = body.trim_start_matches(|char: char| char.is_ascii_digit() || char == ';');
    match body.split_at_checked(2) {
        Some(("+q", names)) => names.chars().all(|it| it.is_ascii_hexdigit() || it == ';'),
        Some(("$q", setting)) => ["m", "r", "s", " q", "\"p", "\"q", ">4m"].contains(&setting),
        _ => after_numbers.starts_with('q'),
    }
}

/// Kitty's other media are the host's files, which it reads and deletes.
fn is_inline_picture(body: &str) -> bool {
    let keys = body.strip_prefix('G').and_then(|it| it.split(';').next());
    keys.is_some_and(|keys| {
        keys.split(',')
            .all(|key| key == "t=d" || !key.trim().starts_with('t'))
    })
}

/// Not a question for the clipboard, nor text that would steer the program that it is pasted into.
fn is_plain_copy(copy: &str) -> bool {
    let text = copy
        .split_once(';')
        .map(|(_, text)| BASE64_STANDARD.decode(text));
    let is_plain = |byte: &u8| !byte.is_ascii_control() || b"\t\n\r".contains(byte);
    text.is_some_and(|text| text.is_ok_and(|text| text.iter().all(is_plain)))
}

/// A key or a click. A sandbox can make the terminal send answers, and reports of the focus.
pub(super) fn is_from_user(piece: Piece<'_>) -> bool {
    match piece {
        Piece::Char(_) => true,
        Piece::Escape(rest) => rest.len() == 1,
        Piece::Control(rest) => match (rest.chars().next(), rest.chars().next_back()) {
            (Some('<'), Some('m')) => true,
            (Some('0'..='9'), Some('u' | '~')) => rest
                .chars()
                .all(|it| it.is_ascii_digit() || ";:u~".contains(it)),
            _ => false,
        },
        Piece::String { .. } => false,
    }
}
