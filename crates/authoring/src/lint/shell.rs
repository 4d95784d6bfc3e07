//! Splits a shell script into its simple commands: enough to tell a program that runs from a word
//! that names it.

use std::mem;

/// Deeper substitutions are read as part of the one around them, which bounds the recursion.
const DEPTH_LIMIT: usize = 64;

#[derive(Debug, Default)]
pub(super) struct Command {
    pub(super) line: usize,
    /// Without their quotes. A substitution leaves a `$`.
    pub(super) words: Vec<String>,
}

/// Includes the commands in substitutions, and leaves out comments, `case` patterns and
/// here-documents.
pub(super) fn commands(script: &str) -> Vec<Command> {
    let mut scanner = Scanner {
        rest: script,
        line: 1,
        depth: 0,
        found: Vec::new(),
        documents: Vec::new(),
    };
    scanner.list(None);
    scanner.found
}

struct Scanner<'a> {
    rest: &'a str,
    line: usize,
    depth: usize,
    found: Vec<Command>,
    /// The end marks of the here-documents that start after this line.
    documents: Vec<String>,
}

impl Scanner<'_> {
    fn next(&mut self) -> Option<char> {
        let c = self.rest.chars().next()?;
        self.rest = &self.rest[c.len_utf8()..];
        self.line += usize::from(c == '\n');
        Some(c)
    }

    fn eat(&mut self, text: &str) -> bool {
        self.rest.starts_with(text) && text.chars().all(|_| self.next().is_some())
    }

    fn until(&mut self, end: char) -> String {
        std::iter::from_fn(|| self.next().filter(|&c| c != end)).collect()
    }

    /// Reads commands up to `closer`, or to the end.
    fn list(&mut self, closer: Option<char>) {
        let mut command = Command::default();
        let mut in_pattern = false;
        while let Some(c) = self.rest.chars().next() {
            if self.eat(" ") || self.eat("\t") || self.eat("\\\n") || self.eat("<<<") {
                continue;
            } else if self.eat("<<-") || self.eat("<<") {
                self.rest = self.rest.trim_start_matches([' ', '\t']);
                let mark = self.word(closer);
                self.documents.push(mark);
                continue;
            } else if !"#\n;&|()".contains(c) && Some(c) != closer {
                command.line = if command.words.is_empty() {
                    self.line
                } else {
                    command.line
                };
                command.words.push(self.word(closer));
                let opens_case = matches!(&command.words[..], [.., case, _, last] if case == "case" && last == "in");
                in_pattern = opens_case || (in_pattern && command.words != ["esac"]);
                continue;
            }
            let ended = mem::take(&mut command);
            self.found
                .extend((!in_pattern && !ended.words.is_empty()).then_some(ended));
            in_pattern |= self.eat(";;");
            match c {
                ';' if in_pattern => drop(self.eat(";")),
                '#' | '\n' => self.end_line(),
                _ => drop(self.next()),
            }
            match c {
                ')' if in_pattern => in_pattern = false,
                '(' if !in_pattern => self.nested(')'),
                c if Some(c) == closer => return,
                _ => {}
            }
        }
        self.found
            .extend((!command.words.is_empty()).then_some(command));
    }

    fn end_line(&mut self) {
        self.until('\n');
        for mark in mem::take(&mut self.documents) {
            while !self.rest.is_empty() && self.until('\n').trim_start_matches('\t') != mark {}
        }
    }

    fn nested(&mut self, closer: char) {
        if self.depth < DEPTH_LIMIT {
            self.depth += 1;
            self.list(Some(closer));
            self.depth -= 1;
        }
    }

    fn word(&mut self, closer: Option<char>) -> String {
        let mut word = String::new();
        let mut quoted = false;
        let ends = |c: char| " \t\n;&|()".contains(c) || Some(c) == closer;
        while quoted || !(self.rest.starts_with(ends) || self.rest.starts_with("<<")) {
            match self.next() {
                None => break,
                Some('"') => quoted = !quoted,
                Some('\\') => word.extend(self.next().filter(|&c| c != '\n')),
                Some('\'') if !quoted => word += &self.until('\''),
                Some('>') if self.eat("&") => word.push('>'),
                Some(c @ ('$' | '`')) => {
                    word.push('$');
                    if c == '`' {
                        self.nested('`');
                    } else if self.eat("((") {
                        self.until(')');
                        self.eat(")");
                    } else if self.eat("(") {
                        self.nested(')');
                    }
                }
                Some(c) => word.push(c),
            }
        }
        word
    }
}
