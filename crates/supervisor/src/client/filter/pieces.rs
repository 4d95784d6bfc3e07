//! Cuts a terminal's byte stream into characters and whole control sequences.
//!
//! The emulators' parsers do not give a sequence's text back, and a filter must pass on exactly
//! what it has judged.

const ESCAPE: char = '\x1b';
const BELL: char = '\x07';
/// Enough for a picture.
const LONGEST: usize = 16 << 20;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Piece<'a> {
    Char(char),
    /// What follows `ESC`.
    Escape(&'a str),
    /// What follows `ESC [`.
    Control(&'a str),
    /// `kind` follows `ESC`, as `]` does for an OSC. `body` holds no control character.
    String {
        kind: char,
        body: &'a str,
        end: &'static str,
    },
}

impl Piece<'_> {
    pub(super) fn write(self, to: &mut String) {
        match self {
            Self::Char(char) => to.push(char),
            Self::Escape(rest) => to.extend(["\x1b", rest]),
            Self::Control(rest) => to.extend(["\x1b[", rest]),
            Self::String { kind, body, end } => *to += &format!("\x1b{kind}{body}{end}"),
        }
    }
}

#[derive(Default, Clone, Copy)]
enum Place {
    #[default]
    Text,
    Escape,
    Control,
    String(char),
    StringEscape(char),
}

/// A sequence that is broken off, or too long, gives no piece.
#[derive(Default)]
pub(super) struct Cutter {
    place: Place,
    held: String,
    half_char: Vec<u8>,
}

impl Cutter {
    pub(super) fn feed(&mut self, bytes: &[u8], mut take: impl FnMut(Piece<'_>)) {
        let bytes = [&std::mem::take(&mut self.half_char), bytes].concat();
        let mut chunks = bytes.utf8_chunks().peekable();
        while let Some(chunk) = chunks.next() {
            for char in chunk.valid().chars() {
                self.step(char, &mut take);
            }
            match str::from_utf8(chunk.invalid()) {
                Ok(_) => {}
                Err(why) if why.error_len().is_none() && chunks.peek().is_none() => {
                    self.half_char = chunk.invalid().to_vec();
                }
                Err(_) => self.step(char::REPLACEMENT_CHARACTER, &mut take),
            }
        }
    }

    fn step(&mut self, char: char, take: &mut impl FnMut(Piece<'_>)) {
        let mut finish = |piece: Piece<'_>, held: &str| {
            if held.len() < LONGEST {
                take(piece);
            }
            Place::Text
        };
        let held = &mut self.held;
        self.place = match (self.place, char) {
            (Place::String(kind), ESCAPE) => Place::StringEscape(kind),
            (Place::String(kind @ ']'), BELL) | (Place::StringEscape(kind), '\\') => {
                let end = if char == BELL { "\x07" } else { "\x1b\\" };
                let body = &held;
                finish(Piece::String { kind, body, end }, held)
            }
            (Place::StringEscape(_), _) => {
                (self.place, self.held) = (Place::Escape, String::new());
                return self.step(char, take);
            }
            (_, ESCAPE) => {
                held.clear();
                Place::Escape
            }
            (Place::Text, _) => finish(Piece::Char(char), ""),
            (_, '\x18' | '\x1a') => Place::Text,
            (place @ Place::String(_), _) if char.is_control() => place,
            // A terminal obeys these in the middle of a sequence too.
            (place, _) if char.is_control() => {
                finish(Piece::Char(char), "");
                place
            }
            (Place::Escape, '[') if held.is_empty() => Place::Control,
            (Place::Escape, ']' | 'P' | 'X' | '^' | '_') if held.is_empty() => Place::String(char),
            (place @ Place::String(_), _)
            | (place @ Place::Escape, ' '..='/')
            | (place @ Place::Control, ' '..='?') => {
                if held.len() < LONGEST {
                    held.push(char);
                }
                place
            }
            (Place::Escape, '0'..='~') => {
                held.push(char);
                finish(Piece::Escape(held), held)
            }
            (Place::Control, '@'..='~') => {
                held.push(char);
                finish(Piece::Control(held), held)
            }
            _ => finish(Piece::Char(char), ""),
        };
    }
}
