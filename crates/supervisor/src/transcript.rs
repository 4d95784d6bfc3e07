//! Plays a detached command's recorded output on a terminal with a history, and gives its text.

use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use avt::ansi::{Function, XtwinopsOp};
use avt::{Observation, Observer, Operation, Parser, Row, ScreenKind, Terminal};
use cofferdam_store::files;

const LARGEST_SIDE: u16 = 400;
/// Past this, a line that never ends is broken.
const LONGEST_LINE: usize = 1 << 20;

pub struct Transcript {
    /// The earlier file, and the one that grows.
    paths: [PathBuf; 2],
    file: Option<fs_err::File>,
    /// The start of a character.
    rest: Vec<u8>,
    parser: Parser,
    terminal: Terminal,
    history: History,
}

/// The lines that have left the screen.
#[derive(Default, Clone)]
struct History {
    lines: Vec<String>,
    unended: String,
}

impl History {
    fn add(&mut self, row: &Row) {
        self.unended.extend(row.chars());
        if !row.wraps_to_next() || self.unended.len() > LONGEST_LINE {
            let line = std::mem::take(&mut self.unended);
            self.lines
                .push(cofferdam_diagnostic::printable(line.trim_end()));
        }
    }

    fn add_screen(&mut self, terminal: &Terminal) {
        let count = self.lines.len();
        terminal
            .screen()
            .visible_rows()
            .for_each(|row| self.add(row));
        while self.lines.len() > count && self.lines.pop_if(|line| line.is_empty()).is_some() {}
    }
}

impl Observer for History {
    type Output = ();

    fn before(&mut self, context: &mut Observation<'_>, operation: &Operation<'_>) {
        use avt::ansi::DecMode::{AltScreenBuffer, SaveCursorAltScreenBuffer};
        let is_lost = match operation {
            Operation::Function(Function::Decrst(modes)) => {
                context.terminal().active_screen_kind() == ScreenKind::Alternate
                    && modes
                        .as_slice()
                        .iter()
                        .any(|it| matches!(it, AltScreenBuffer | SaveCursorAltScreenBuffer))
            }
            operation => matches!(operation, Operation::Function(Function::Ris)),
        };
        if is_lost {
            self.add_screen(context.terminal());
        }
    }

    fn evicted(&mut self, _: &mut Observation<'_>, row: &Row) {
        self.add(row);
    }

    fn end(&mut self, _: &mut Observation<'_>) {}
}

impl Transcript {
    /// `None` if no command was ever detached.
    pub(crate) fn open(paths: [PathBuf; 2]) -> io::Result<Option<Self>> {
        let Some(first) = paths.iter().find(|path| path.exists()) else {
            return Ok(None);
        };
        Ok(Some(Self {
            file: files::optional(fs_err::File::open(first))?,
            paths,
            rest: Vec::new(),
            parser: Parser::new(),
            terminal: Terminal::new(80, 24).map_err(io::Error::other)?,
            history: History::default(),
        }))
    }

    /// Plays some more. `None` once it has caught up, and otherwise the lines that left the screen.
    pub fn advance(&mut self) -> io::Result<Option<Vec<String>>> {
        let mut buffer = [0; 4 << 10];
        loop {
            // Opened first: once the file that we read has been replaced, nothing is added to it.
            let latest = files::optional(fs_err::File::open(&self.paths[1]))?;
            if let Some(file) = &mut self.file
                && let count @ 1.. = file.read(&mut buffer)?
            {
                self.play(&buffer[..count]);
                return Ok(Some(std::mem::take(&mut self.history.lines)));
            }
            let inode = |file: &Option<fs_err::File>| Some(file.as_ref()?.metadata().ok()?.ino());
            if latest.is_none() || inode(&latest) == inode(&self.file) {
                return Ok(None);
            }
            self.file = latest;
        }
    }

    fn play(&mut self, bytes: &[u8]) {
        let mut bytes = [std::mem::take(&mut self.rest).as_slice(), bytes].concat();
        let cut = bytes
            .utf8_chunks()
            .last()
            .map_or(0, |it| it.invalid().len());
        self.rest = bytes.split_off(bytes.len() - cut);
        let text = String::from_utf8_lossy(&bytes);
        for function in self.parser.feed(&text) {
            let side = |length: u16| usize::from(length.clamp(2, LARGEST_SIDE));
            let operation = match function {
                Function::Xtwinops(XtwinopsOp::Resize(columns, rows)) => Operation::Resize {
                    cols: side(columns),
                    rows: side(rows),
                },
                Function::Rep(count) => Function::Rep(count.min(LARGEST_SIDE)).into(),
                function => function.into(),
            };
            self.terminal.execute_with(operation, &mut self.history);
        }
    }

    /// The lines that are still on the screen.
    pub fn visible(&self) -> Vec<String> {
        let mut rest = self.history.clone();
        rest.add_screen(&self.terminal);
        rest.lines
    }

    pub fn terminal(&self) -> &Terminal {
        &self.terminal
    }

    /// The last `most` lines.
    pub fn last_lines(mut self, most: usize) -> io::Result<Vec<String>> {
        let mut lines = Vec::new();
        while let Some(more) = self.advance()? {
            lines.extend(more);
            lines.drain(..lines.len().saturating_sub(most));
        }
        lines.extend(self.visible());
        Ok(lines.split_off(lines.len().saturating_sub(most)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text_of(parts: [&[u8]; 2]) -> Vec<String> {
        let folder = tempfile::tempdir().unwrap();
        let paths = ["earlier", "latest"].map(|name| folder.path().join(name));
        for (path, bytes) in paths.iter().zip(parts) {
            std::fs::write(path, bytes).unwrap();
        }
        Transcript::open(paths)
            .unwrap()
            .unwrap()
            .last_lines(100)
            .unwrap()
    }

    #[test]
    fn it_is_what_a_reader_saw_and_not_how_it_was_drawn() {
        let first = b"\x1b[8;3;8t\x1b[31mred\x1b[0m\r\n 10%\r100%\r\na line that wraps: caf\xc3";
        let lines = text_of([first, b"\xa9\x1b]52;c;eA==\x07\r\nlast"]);
        assert_eq!(
            lines,
            ["red", "100%", "a line that wraps: caf\u{e9}", "last"]
        );
    }

    #[test]
    fn a_full_screen_program_leaves_its_last_picture() {
        assert_eq!(
            text_of([b"\x1b[?1049hpicture", b"\x1b[?1049lbye"]),
            ["picture", "bye"]
        );
    }
}
