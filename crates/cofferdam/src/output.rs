//! Data goes to stdout, and everything else to stderr. A reader that has gone away is no error.

use std::fmt::Display;
use std::io::{self, Write};

use cofferdam_diagnostic::{Failure, printable};
use serde::Serialize;

pub(crate) fn line(text: impl Display) {
    let _ = writeln!(io::stdout(), "{}", printable(&text.to_string()));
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

pub(crate) fn failure(failure: &Failure, as_json: bool) {
    if as_json {
        json(&serde_json::json!({ "error": failure }));
    } else {
        let _ = writeln!(io::stderr(), "{failure}");
    }
}
