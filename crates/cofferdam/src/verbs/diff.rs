//! `cofferdam diff`

use std::io::{self, IsTerminal, Write};
use std::process::{Command, ExitCode, Stdio};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use cofferdam_diagnostic::{Failure, printable};
use cofferdam_git::ChangedFile;
use cofferdam_launch::Naming;

use crate::context::Context;
use crate::output;

/// Show all that a task has changed since its base, committed or not
#[derive(Debug, clap::Args)]
pub(crate) struct Diff {
    /// The sandbox [default: this worktree's]
    name: Option<String>,
    /// Only each file, with its counts of lines
    #[arg(long)]
    stat: bool,
    /// Only the files' names
    #[arg(long, conflicts_with = "stat")]
    name_only: bool,
}

impl Diff {
    pub(crate) fn run(self, context: &Context) -> Result<ExitCode, Failure> {
        let task = context
            .task(self.name.as_deref(), Naming::OrPrefix)?
            .git()?;
        let mut diff = task.diff()?;
        if context.json {
            if self.stat || self.name_only {
                diff.patch.clear();
            }
            output::json(&diff);
        } else if self.name_only {
            output::lines(diff.files.iter().map(|file| one_line(&file.path)));
            output::notices(marks(&diff));
        } else if self.stat {
            output::table(diff.files.iter().map(stat));
            output::notices(omissions(&diff));
        } else if io::stdout().is_terminal() {
            let colours = std::env::var_os("NO_COLOR").is_none_or(|it| it.is_empty());
            let text =
                String::from_iter(lines(&diff).map(
                    |(line, colour)| match colour.filter(|_| colours) {
                        Some(colour) => format!("\x1b[3{colour}m{line}\x1b[m\n"),
                        None => line + "\n",
                    },
                ));
            if !task
                .pager()
                .is_some_and(|pager| text.is_empty() || page(&pager, &text))
            {
                output::bytes(text.as_bytes());
            }
        } else {
            output::bytes(&diff.patch);
            output::notices(marks(&diff));
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn one_line(path: &str) -> String {
    path.replace('\n', "\\n")
}

fn omissions(diff: &cofferdam_git::Diff) -> impl Iterator<Item = String> {
    diff.omitted.iter().map(|path| {
        format!(
            "{} is not shown: it is too large, or a repository of its own",
            one_line(path)
        )
    })
}

fn marks(diff: &cofferdam_git::Diff) -> impl Iterator<Item = String> {
    let marked = diff.files.iter().filter(|file| file.host_may_run);
    marked
        .map(|file| {
            format!(
                "review {}: the host may run or obey it",
                one_line(&file.path)
            )
        })
        .chain(omissions(diff))
}

fn stat(file: &ChangedFile) -> [String; 3] {
    let counts = file.added.zip(file.removed);
    let counts = counts.map_or("binary".into(), |(added, removed)| {
        format!("+{added} -{removed}")
    });
    let mark = if file.host_may_run {
        "the host may run or obey it"
    } else {
        ""
    };
    [file.path.clone(), counts, mark.into()]
}

/// The marks and the patch, fit for a terminal, each line with the number of its colour.
pub(super) fn lines(diff: &cofferdam_git::Diff) -> impl Iterator<Item = (String, Option<u8>)> {
    let mut is_binary = false;
    // Of a binary file's content, only the line that announces it.
    let is_for_people = move |line: &&[u8]| {
        is_binary &= !line.starts_with(b"diff --git ");
        let was_binary = is_binary;
        is_binary |= *line == b"GIT binary patch\n";
        !was_binary
    };
    let patch = diff
        .patch
        .split_inclusive(|byte| *byte == b'\n')
        .filter(is_for_people)
        .map(|line| {
            let colour = match line {
                [b'd', ..] => Some(5),
                [b'@', ..] => Some(6),
                [b'+', ..] => Some(2),
                [b'-', ..] => Some(1),
                _ => None,
            };
            let line = String::from_utf8_lossy(line);
            (
                printable(line.trim_end_matches('\n').trim_end_matches('\r')),
                colour,
            )
        });
    marks(diff)
        .map(|mark| (printable(&mark), Some(3)))
        .chain(patch)
}

/// Returns whether the pager took it. It starts in `/`, where no file is the sandbox's.
fn page(pager: &str, text: &str) -> bool {
    let mut command = Command::new("/bin/sh");
    command
        .args(["-c", pager])
        .current_dir("/")
        .stdin(Stdio::piped());
    command.env("LESS", std::env::var_os("LESS").unwrap_or("FRX".into()));
    let Ok(mut child) = command.spawn() else {
        return false;
    };
    // Ctrl-C is for the pager, which must not lose the terminal to the shell.
    let _ = signal_hook::flag::register(signal_hook::consts::SIGINT, Arc::<AtomicBool>::default());
    // The user may leave it before the end.
    let _ = child
        .stdin
        .take()
        .map(|mut stdin| stdin.write_all(text.as_bytes()));
    child.wait().is_ok_and(|status| status.code() != Some(127))
}
