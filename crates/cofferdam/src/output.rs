//! Data goes to stdout, and everything else to stderr. A reader that has gone away is no error.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::sync::OnceLock;

use cofferdam_diagnostic::{Failure, printable};
use cofferdam_supervisor::Report;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::Serialize;

use crate::answers;

static LOSS: OnceLock<io::Error> = OnceLock::new();

pub(crate) fn line(text: impl Display) {
    note(writeln!(io::stdout(), "{}", printable(&text.to_string())));
}

/// For a verb that would otherwise go on for ever.
pub(crate) fn reader_has_gone() -> bool {
    let stdout = io::stdout();
    let mut watched = [PollFd::new(&stdout, PollFlags::empty())];
    poll(&mut watched, Some(&Timespec::default())).is_ok_and(|count| count > 0)
}

/// Why data did not reach stdout, other than for a reader that has gone.
pub(crate) fn loss() -> Option<&'static io::Error> {
    LOSS.get()
}

fn note(written: io::Result<()>) {
    if let Some(error) = written
        .err()
        .filter(|it| it.kind() != io::ErrorKind::BrokenPipe)
    {
        LOSS.get_or_init(|| error);
    }
}

pub(crate) fn bytes(bytes: &[u8]) {
    let mut stdout = io::stdout().lock();
    note(stdout.write_all(bytes).and_then(|()| stdout.flush()));
}

pub(crate) fn lines(texts: impl IntoIterator<Item: Display>) {
    for text in texts {
        line(text);
    }
}

pub(crate) fn table<const N: usize>(rows: impl Iterator<Item = [String; N]>) {
    let rows: Vec<_> = rows
        .map(|row| row.map(|cell| printable(&cell).replace(['\n', '\t'], " ")))
        .collect();
    let widths: [usize; N] = std::array::from_fn(|at| {
        rows.iter()
            .map(|row| row[at].chars().count())
            .max()
            .unwrap_or(0)
    });
    for row in rows {
        let cells: String = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell:width$}  "))
            .collect();
        line(cells.trim_end());
    }
}

pub(crate) fn json(value: &impl Serialize) {
    let mut stdout = io::stdout().lock();
    let written = serde_json::to_writer(&mut stdout, value).map_err(io::Error::from);
    note(written.and_then(|()| writeln!(stdout)));
}

/// In one write, since a command's own stderr could land between two.
fn aside(whole: &str) {
    let _ = io::stderr().write_all(whole.as_bytes());
}

pub(crate) fn notice(text: impl Display) {
    aside(&format!("cofferdam: {}\n", printable(&text.to_string())));
}

/// A terminal may be in raw mode, where a line feed does not return to the margin.
pub(crate) fn log_line(line: &str) {
    let end = if io::stderr().is_terminal() {
        "\r\n"
    } else {
        "\n"
    };
    aside(&format!("{line}{end}"));
}

pub(crate) fn notices(texts: impl IntoIterator<Item: Display>) {
    for text in texts {
        notice(text);
    }
}

pub(crate) fn json_notice(value: &impl Serialize) {
    if let Ok(text) = serde_json::to_string(value) {
        aside(&format!("{text}\n"));
    }
}

/// The files that a command wrote.
pub(crate) fn files(paths: &[PathBuf], as_json: bool) {
    let files: Vec<_> = paths
        .iter()
        .map(|path| path.display().to_string())
        .collect();
    if as_json {
        json(&answers::Written { files })
    } else {
        lines(files)
    }
}

/// What became of a sandbox's work. A log gets it only if something needs attention.
pub(crate) fn report(report: &Report) {
    if !report.text.is_empty() && (report.urgent || io::stderr().is_terminal()) {
        notice(report.text.trim_end());
    }
}

pub(crate) fn failure(failure: &Failure, as_json: bool) {
    if as_json {
        json(&answers::Failed { error: failure });
    } else {
        aside(&format!("{failure}\n"));
    }
}

/// Reads the answer from stdin. All but a yes is a no.
pub(crate) fn agrees(question: &str) -> std::io::Result<bool> {
    notice(format_args!("{question} [y/N]"));
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}
