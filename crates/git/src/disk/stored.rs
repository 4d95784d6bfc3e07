//! This crate's versioned files, which hold their value under `content`.

use std::io;
use std::path::Path;

use cofferdam_store::versioned;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::Result;

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    content: T,
}

/// `None` if it is missing or damaged. Each caller can do without.
pub(crate) fn load<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    Ok(versioned::load_if_whole::<Stored<T>>(path)?.map(|stored| stored.content))
}

/// Returns once the file is on the disk.
pub(crate) fn save(path: &Path, content: &impl Serialize) -> Result<()> {
    Ok(versioned::save(path, &Stored { content })?)
}

/// For a file that need not wait for the disk.
pub(crate) fn encode(content: &impl Serialize) -> io::Result<Vec<u8>> {
    versioned::encode(&Stored { content })
}

#[cfg(test)]
mod tests {
    use cofferdam_diagnostic::Diagnose;

    use super::*;

    #[test]
    fn another_format_is_named_whatever_its_content() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("state.json");
        save(&path, &7).unwrap();
        assert_eq!(
            std::fs::read_to_string(&path).unwrap(),
            r#"{"format":1,"content":7}"#
        );
        assert_eq!(load::<u32>(&path).unwrap(), Some(7));

        std::fs::write(&path, r#"{"content": {"shape": "new"}, "format": 2}"#).unwrap();
        let refused = load::<u32>(&path).unwrap_err();
        assert_eq!(refused.code(), "git_bad_state");
        assert!(refused.to_string().contains("has format 2"), "{refused}");
    }
}
