//! Data goes to stdout, and everything else to stderr. A reader that has gone away is no error.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use cofferdam_diagnostic::{Failure, printable};
use cofferdam_sandbox::Report;
use serde::Serialize;

pub(crate) fn line(text: impl Display) {
    let _ = writeln!(io::stdout(), "{}", printable(&text.to_string()));
}

pub(crate) fn table<const N: usize>(rows: impl Iterator<Item = [String; N]>) {
    let rows: Vec<_> = rows.map(|row| row.map(|cell| printable(&cell).replace(['\n', '\t'], " "))).collect();
    let widths: [usize; N] =
        std::array::from_fn(|at| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0));
    for row in rows {
        let cells: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        line(cells.trim_end());
    }
}

pub(crate) fn json(value: &impl Serialize) {
    let mut stdout = io::stdout().lock();
    if serde_json::to_writer(&mut stdout, value).is_ok() {
        let _ = writeln!(stdout);
    }
}

pub(crate) fn notice(text: impl Display) {
    let _ = writeln!(io::stderr(), "cofferdam: {}", printable(&text.to_string()));
}

pub(crate) fn json_notice(value: &serde_json::Value) {
    let _ = writeln!(io::stderr(), "{value}");
}

/// What became of a sandbox's work. A log gets it only if something needs attention.
pub(crate) fn report(report: &Report) {
    if !report.text.is_empty() && (report.urgent || io::stderr().is_terminal()) {
        notice(report.text.trim_end());
    }
}

pub(crate) fn failure(failure: &Failure, as_json: bool) {
    if as_json {
        json(&serde_json::json!({ "error": failure }));
    } else {
        let _ = writeln!(io::stderr(), "{failure}");
    }
}
