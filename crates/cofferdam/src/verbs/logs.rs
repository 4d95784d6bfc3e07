//! `cofferdam logs`

use std::process::ExitCode;
use std::time::Duration;

use cofferdam_diagnostic::Failure;
use cofferdam_store::StoreError;
use cofferdam_supervisor::State;

use crate::context::Context;
use crate::{answers, output};

const POLL: Duration = Duration::from_millis(150);

/// Print a detached command's output as plain text, also after its end
#[derive(Debug, clap::Args)]
pub(crate) struct Logs {
    /// The sandbox [default: this worktree's]
    name: Option<String>,
    /// Go on printing until the command ends
    #[arg(long, short)]
    follow: bool,
    /// Print the output of this service
    #[arg(long, value_name = "SERVICE", conflicts_with = "signatures")]
    service: Option<String>,
    /// List the commits and tags that the host has signed for it, in place of its output
    #[arg(long, conflicts_with = "follow")]
    signatures: bool,
}

impl Logs {
    pub(crate) fn run(self, context: &Context) -> Result<ExitCode, Failure> {
        let (sandboxes, name) = (context.sandboxes()?, context.sandbox(self.name.as_deref())?);
        if self.signatures {
            for it in sandboxes.signatures(&name)? {
                if context.json {
                    output::json(&it);
                } else {
                    output::line(format_args!("{} {:.12} {}", it.kind, it.object, it.title));
                }
            }
            return Ok(ExitCode::SUCCESS);
        }
        let mut transcript = match &self.service {
            Some(service) => sandboxes.service_transcript(&name, service)?,
            None => sandboxes.transcript(&name)?,
        };
        let mut printed = Printed::default();
        let print = |lines: Vec<String>| {
            for line in lines {
                if context.json {
                    output::json(&answers::Logged { line })
                } else {
                    output::line(line)
                }
            }
        };
        loop {
            let is_last = !self.follow
                || sandboxes
                    .status(&name)?
                    .is_none_or(|it| it.state == State::Exited);
            while let Some(gone) = transcript.advance().map_err(StoreError::from)? {
                print(printed.leave(gone));
            }
            print(printed.look(transcript.visible(), is_last));
            if is_last || output::reader_has_gone() {
                return Ok(ExitCode::SUCCESS);
            }
            std::thread::sleep(POLL);
        }
    }
}

/// Keeps a line that was printed from the screen from being printed again.
#[derive(Default)]
struct Printed {
    /// For each line of the screen, what has been printed of it.
    lines: Vec<String>,
    /// The screen at the last look.
    seen: Vec<String>,
}

impl Printed {
    /// Of the lines that have left the screen's top, those that are still to be printed.
    fn leave(&mut self, gone: Vec<String>) -> Vec<String> {
        self.seen.drain(..gone.len().min(self.seen.len()));
        let mut earlier = self.lines.drain(..gone.len().min(self.lines.len()));
        gone.into_iter()
            .filter(|line| earlier.next().as_ref() != Some(line))
            .collect()
    }

    /// Those that are new and have stood still since the last look, as a spinner does not.
    fn look(&mut self, screen: Vec<String>, is_last: bool) -> Vec<String> {
        let mut fresh = Vec::new();
        for (at, line) in screen.iter().enumerate() {
            let is_still = is_last || self.seen.get(at) == Some(line);
            match self.lines.get(at) {
                None if !is_still => break,
                None => self.lines.push(line.clone()),
                // A program that draws may only have moved it.
                Some(_) if is_still && !self.lines.contains(line) => {
                    self.lines[at].clone_from(line)
                }
                Some(_) => continue,
            }
            fresh.push(line.clone());
        }
        self.seen = screen;
        fresh
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_line_is_printed_once_and_a_spinner_not_at_all() {
        let lines = |text: &str| Vec::from_iter(text.split_whitespace().map(String::from));
        let mut printed = Printed::default();
        let all = [
            printed.look(lines("a a |"), false),
            printed.look(lines("a a /"), false),
            printed.leave(lines("a a b")),
            printed.look(lines("c"), true),
        ];
        assert_eq!(all.concat(), lines("a a b c"));
    }
}
