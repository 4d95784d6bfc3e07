//! JSON objects with a `format` member, which survive a power cut.

use std::io;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{StoreError, files};

const FORMAT: u32 = 1;

#[derive(Deserialize)]
struct Head {
    format: u32,
}

#[derive(Serialize)]
struct Versioned<'a, T> {
    format: u32,
    #[serde(flatten)]
    members: &'a T,
}

/// `None` if there is no such file. `T` must let the member `format` pass.
pub fn load<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, StoreError> {
    files::optional(fs_err::read(path))?
        .map(|bytes| decode(path, &bytes))
        .transpose()
}

/// As [`load`], for a file that can be done without. A damaged one counts as missing.
pub fn load_if_whole<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, StoreError> {
    match load(path) {
        Err(error @ StoreError::Damaged { .. }) => {
            tracing::debug!("{error}");
            Ok(None)
        }
        loaded => loaded,
    }
}

pub fn save(path: &Path, members: &impl Serialize) -> Result<(), StoreError> {
    Ok(files::save(path, &encode(members)?)?)
}

pub fn encode(members: &impl Serialize) -> io::Result<Vec<u8>> {
    Ok(serde_json::to_vec(&Versioned {
        format: FORMAT,
        members,
    })?)
}

/// `path` is for the error.
pub fn decode<T: DeserializeOwned>(path: &Path, bytes: &[u8]) -> Result<T, StoreError> {
    let damaged = |source| StoreError::Damaged {
        path: path.to_owned(),
        source,
    };
    // Another format's members may not parse.
    match serde_json::from_slice(bytes).map_err(damaged)? {
        Head { format: FORMAT } => serde_json::from_slice(bytes).map_err(damaged),
        Head { format } => Err(StoreError::Newer {
            path: path.to_owned(),
            format,
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Sample {
        count: u32,
    }

    #[test]
    fn a_newer_or_a_damaged_file_is_named() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("state.json");
        assert_eq!(load::<Sample>(&path).unwrap(), None);
        save(&path, &Sample { count: 7 }).unwrap();
        assert_eq!(load(&path).unwrap(), Some(Sample { count: 7 }));

        fs_err::write(&path, r#"{"count": {"shape": "new"}, "format": 2}"#).unwrap();
        assert!(matches!(
            load::<Sample>(&path),
            Err(StoreError::Newer { format: 2, .. })
        ));
        fs_err::write(&path, "").unwrap();
        assert!(matches!(
            load::<Sample>(&path),
            Err(StoreError::Damaged { .. })
        ));
    }
}
