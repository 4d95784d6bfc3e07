//! What code says to the debug log, beside `tracing::debug!`. No secret may be among it.

use std::fmt::Display;
use std::io;
use std::process::Command;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Instant;

use tracing::{Dispatch, Level};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;

/// A log that gives each line to `write`, with the time since this call.
pub fn to(write: impl Fn(&str) + Send + Sync + 'static) -> Dispatch {
    let lines = Arc::new(Lines {
        write,
        began: Instant::now(),
    });
    let format = tracing_subscriber::fmt::layer()
        .without_time()
        .with_level(false)
        .with_target(false);
    // Other people's crates log headers and URLs.
    let ours = Targets::new().with_target("cofferdam", Level::DEBUG);
    Dispatch::new(
        tracing_subscriber::registry()
            .with(format.with_writer(lines))
            .with(ours),
    )
}

struct Lines<F> {
    write: F,
    began: Instant,
}

impl<F: Fn(&str)> io::Write for &Lines<F> {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let text = crate::printable(&without_logins(String::from_utf8_lossy(event).trim()));
        let seconds = self.began.elapsed().as_secs_f64();
        (self.write)(&format!("{seconds:7.3} {}", text.replace('\n', r"\n")));
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// For a result that changes nothing about what happens next.
pub trait OrLog<T> {
    /// `action` follows "cannot".
    fn or_log(self, action: &str) -> Option<T>;
}

impl<T, E: Display> OrLog<T> for Result<T, E> {
    fn or_log(self, action: &str) -> Option<T> {
        self.inspect_err(|error| tracing::debug!("cannot {action}: {error}"))
            .ok()
    }
}

/// Logs that a step begins, and its time when this is dropped.
#[must_use]
pub struct Timed(&'static str, Instant);

pub fn step(name: &'static str) -> Timed {
    tracing::debug!("{name}");
    Timed(name, Instant::now())
}

impl Drop for Timed {
    fn drop(&mut self) {
        tracing::debug!("{} took {:.1?}", self.0, self.1.elapsed());
    }
}

/// Makes `work` write to this thread's log, on whichever thread it runs.
pub fn carried<T>(work: impl FnOnce() -> T) -> impl FnOnce() -> T {
    let log = tracing::dispatcher::get_default(Clone::clone);
    move || tracing::dispatcher::with_default(&log, work)
}

/// A thread that writes to this thread's log.
pub fn spawn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    thread::spawn(carried(work))
}

/// The program and its arguments, without the login of any URL.
pub fn command_line(command: &Command) -> String {
    let words = [command.get_program()]
        .into_iter()
        .chain(command.get_args());
    words
        .map(|word| without_logins(&word.to_string_lossy()))
        .collect::<Vec<_>>()
        .join(" ")
}

/// Replaces what stands between a URL's scheme and its host.
pub fn without_logins(text: &str) -> String {
    let mut parts = text.split("://");
    let mut shown = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let authority = part
            .split(|c: char| c == '/' || c.is_whitespace())
            .next()
            .unwrap_or_default();
        shown += &match authority.rfind('@') {
            Some(at) => format!("://…{}", &part[at..]),
            None => format!("://{part}"),
        };
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_urls_login_is_left_out() {
        assert_eq!(
            without_logins("get https://me:p@ss@a.test/x@y and ssh://b.test/c@d"),
            "get https://…@a.test/x@y and ssh://b.test/c@d"
        );
    }
}
