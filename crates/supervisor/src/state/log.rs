//! The supervisor's debug log: a file of bounded size, and the one before it.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use tracing::Dispatch;

const LIMIT: u64 = 512 << 10;
/// A sandbox can provoke long lines.
const LONGEST_LINE: usize = 32 << 10;

pub(crate) fn open(path: PathBuf) -> io::Result<Dispatch> {
    let append = |path: &PathBuf| {
        fs_err::OpenOptions::new()
            .append(true)
            .create(true)
            .open(path)
    };
    let file = Mutex::new(append(&path)?);
    let write = move |line: &str| {
        let mut file = file.lock().unwrap_or_else(PoisonError::into_inner);
        if file.metadata()?.len() > LIMIT {
            cofferdam_store::files::optional(fs_err::rename(&path, path.with_extension("log.1")))?;
            *file = append(&path)?;
        }
        file.write_all(format!("{line:.LONGEST_LINE$}\n").as_bytes())
    };
    // There is nowhere to say that the log cannot be written.
    Ok(cofferdam_diagnostic::log::to(move |line| drop(write(line))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_the_latest_lines_within_its_limit() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("supervisor.log");
        tracing::dispatcher::with_default(&open(path.clone()).unwrap(), || {
            for number in 0..200 {
                tracing::debug!("{number} {}", "x".repeat(10_000));
            }
        });
        let sizes = cofferdam_store::files::children(folder.path())
            .map(|file| file.metadata().unwrap().len());
        assert!(sizes.sum::<u64>() < 2 * (LIMIT + LONGEST_LINE as u64));
        assert!(fs_err::read_to_string(path).unwrap().contains(" 199 x"));
    }
}
