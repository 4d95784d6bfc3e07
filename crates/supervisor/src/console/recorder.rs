//! Keeps a detached command's or a service's latest output on disk, as it comes, so that it outlasts a crash.

use std::io::{self, Write};
use std::path::PathBuf;

use cofferdam_diagnostic::log::OrLog;
use cofferdam_store::files;
use cofferdam_wire::Size;

/// Of each of the two files.
const LIMIT: usize = 4 << 20;

pub(crate) struct Recorder {
    /// The earlier one, and the one that grows.
    paths: [PathBuf; 2],
    file: Option<fs_err::File>,
    length: usize,
    size: Size,
    /// Whether the file has been told that size.
    has_size: bool,
}

impl Recorder {
    pub(crate) fn start(paths: [PathBuf; 2], size: Size) -> Self {
        for path in &paths {
            files::remove(path).or_log("remove the last command's output");
        }
        let mut recorder = Self {
            paths,
            file: None,
            length: 0,
            size,
            has_size: false,
        };
        recorder.add(&[]).or_log("begin the log of the output");
        recorder
    }

    pub(super) fn resize(&mut self, size: Size) {
        (self.size, self.has_size) = (size, false);
    }

    pub(crate) fn add(&mut self, bytes: &[u8]) -> io::Result<()> {
        let [earlier, latest] = &self.paths;
        if self.length > LIMIT {
            fs_err::rename(latest, earlier)?;
            (self.file, self.length, self.has_size) = (None, 0, false);
        }
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(fs_err::File::create(latest)?),
        };
        if !std::mem::replace(&mut self.has_size, true) {
            // The sequence that resizes a window.
            file.write_all(format!("\x1b[8;{};{}t", self.size.rows, self.size.columns).as_bytes())?;
        }
        self.length += bytes.len();
        file.write_all(bytes)
    }
}
