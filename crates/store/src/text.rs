//! Reads the small text files that users write.

use std::io::{self, Read};
use std::path::Path;

use crate::StoreError;

const LIMIT: u64 = 1 << 20;

/// The text without its byte order mark, and with LF at each line's end.
pub fn read(path: &Path) -> Result<String, StoreError> {
    let bad = |error: io::Error| StoreError::BadFile {
        path: path.to_owned(),
        source: error.into(),
    };
    let mut file = std::fs::File::open(path).map_err(bad)?.take(LIMIT + 1);
    let text = io::read_to_string(&mut file);
    if file.limit() == 0 {
        return Err(bad(io::Error::other("it is over the limit of 1 MiB")));
    }
    Ok(without_bom(&text.map_err(bad)?)
        .replace("\r\n", "\n")
        .replace('\r', "\n"))
}

pub fn without_bom(text: &str) -> &str {
    text.trim_start_matches('\u{feff}')
}
