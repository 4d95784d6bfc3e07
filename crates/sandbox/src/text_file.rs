//! Reads the small text files that users write.

use std::io::{self, Read};
use std::path::Path;

use crate::SandboxError;

const LIMIT: u64 = 1 << 20;

/// The text without its byte order mark, and with LF at each line's end.
pub fn read(path: &Path) -> Result<String, SandboxError> {
    let bad = |why: String| SandboxError::BadFile { path: path.to_owned(), why };
    let mut file = std::fs::File::open(path).map_err(|error| bad(error.to_string()))?.take(LIMIT + 1);
    let text = io::read_to_string(&mut file);
    if file.limit() == 0 {
        return Err(bad("it is over the limit of 1 MiB".into()));
    }
    let text = text.map_err(|error| bad(error.to_string()))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

pub(crate) fn read_toml<T: serde::de::DeserializeOwned>(path: &Path) -> Result<T, SandboxError> {
    toml::from_str(&read(path)?).map_err(|error| SandboxError::BadFile {
        path: path.to_owned(),
        why: error.to_string().trim_end().to_owned(),
    })
}
