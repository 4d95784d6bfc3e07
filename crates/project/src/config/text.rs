//! Reads a project's small files. No link is followed, and no pipe blocks.

use std::io::{self, Read};
use std::path::Path;

use cofferdam_devcontainer::config::MAX_DOCUMENT_BYTES;
use cofferdam_store::text::without_bom;
use cofferdam_trust::open_regular;

/// Reads one byte more than a document may have, so that its parser can refuse it.
pub(crate) fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open_regular(path)?
        .take(MAX_DOCUMENT_BYTES as u64 + 1)
        .read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// A text file as it was read.
#[derive(Debug, Default)]
pub(crate) struct Text(String);

impl Text {
    pub(crate) fn read(path: &Path) -> io::Result<Self> {
        match String::from_utf8(read(path)?) {
            Ok(text) if text.len() <= MAX_DOCUMENT_BYTES => Ok(Self(text)),
            _ => Err(io::Error::other(format!(
                "{} is not UTF-8 text of up to 1 MiB",
                path.display()
            ))),
        }
    }

    pub(crate) fn as_str(&self) -> &str {
        without_bom(&self.0)
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }
}
