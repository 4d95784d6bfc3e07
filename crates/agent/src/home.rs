//! Writes files into a sandbox's home, which that sandbox may be rearranging at the same time.
//!
//! No link is followed. What is read from the home is only compared, or merged and put back.

use std::io;
use std::path::{Path, PathBuf};

use cofferdam_store::Confined;

use crate::document::{self, Document, Format};
use crate::error::ProfileError;

/// A larger settings file is replaced, unread.
pub(crate) const SETTINGS_LIMIT: u64 = 8 << 20;

#[derive(Debug, Clone)]
pub struct HomeFile {
    /// Has only plain names.
    pub path: PathBuf,
    pub(crate) content: Content,
}

#[derive(Debug, Clone)]
pub(crate) enum Content {
    Bytes {
        bytes: Vec<u8>,
        executable: bool,
    },
    /// Merged into those that are there, since agents keep their own state in the same files.
    Settings(Format, Document),
    Link(PathBuf),
}

impl HomeFile {
    pub fn new(path: impl Into<PathBuf>, bytes: impl Into<Vec<u8>>) -> Self {
        let content = Content::Bytes {
            bytes: bytes.into(),
            executable: false,
        };
        Self {
            path: path.into(),
            content,
        }
    }
}

/// Leaves alone each file that is right already.
pub fn write_home(home: &Path, files: &[HomeFile]) -> Result<(), ProfileError> {
    for file in files {
        let placed = Confined::open(home).and_then(|home| place(&home, file));
        placed.map_err(|source| ProfileError::Home {
            path: file.path.clone(),
            source,
        })?;
    }
    Ok(())
}

fn place(home: &Confined, HomeFile { path, content }: &HomeFile) -> io::Result<()> {
    // Whatever cannot be read is replaced.
    let read = |limit| home.read(path, limit).ok().flatten();
    match content {
        Content::Bytes { bytes, executable } => {
            if read(bytes.len() as u64).as_ref() != Some(bytes) {
                home.put(path, bytes, if *executable { 0o700 } else { 0o600 })?;
            }
        }
        Content::Settings(format, changes) => {
            let found = read(SETTINGS_LIMIT)
                .and_then(|bytes| format.parse_untrusted(&bytes))
                .unwrap_or_default();
            let mut merged = found.clone();
            document::merge(&mut merged, changes);
            // An agent may expect the folder, even with no settings in it.
            home.parent_of(path, true)?;
            if merged != found {
                home.put(path, format.render(&merged)?.as_bytes(), 0o600)?;
            }
        }
        Content::Link(target) => {
            if home.read_link(path).ok().as_ref() != Some(target) {
                home.put_link(path, target)?;
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use serde_json::{Value, json};

    use super::*;

    fn settings(path: &str, changes: Value) -> HomeFile {
        let format = Format::of(path.as_ref()).unwrap();
        HomeFile {
            path: path.into(),
            content: Content::Settings(format, serde_json::from_value(changes).unwrap()),
        }
    }

    fn json_at(path: PathBuf) -> Value {
        serde_json::from_slice(&fs_err::read(path).unwrap()).unwrap()
    }

    #[test]
    fn settings_are_merged_into_the_agents_own() {
        let home = tempfile::tempdir().unwrap();
        write_home(
            home.path(),
            &[settings(
                "a/b.json",
                json!({"own": 1, "table": {"own": 1, "ours": 1}}),
            )],
        )
        .unwrap();
        write_home(
            home.path(),
            &[settings("a/b.json", json!({"table": {"ours": 2}}))],
        )
        .unwrap();
        assert_eq!(
            json_at(home.path().join("a/b.json")),
            json!({"own": 1, "table": {"own": 1, "ours": 2}})
        );
    }

    #[test]
    fn links_in_the_home_are_neither_read_nor_written_through() {
        let (home, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let private = outside.path().join("x.json");
        fs_err::write(&private, r#"{"private": 1}"#).unwrap();
        symlink(&private, home.path().join("x.json")).unwrap();
        symlink(outside.path(), home.path().join("folder")).unwrap();
        assert_eq!(
            json_at(home.path().join("folder/x.json")),
            json_at(home.path().join("x.json"))
        );

        write_home(home.path(), &[settings("x.json", json!({"ours": 1}))]).unwrap();
        let error = write_home(
            home.path(),
            &[settings("folder/x.json", json!({"ours": 1}))],
        )
        .unwrap_err();
        assert!(error.to_string().contains("folder is a link"), "{error}");
        assert_eq!(json_at(home.path().join("x.json")), json!({"ours": 1}));
        assert_eq!(json_at(private), json!({"private": 1}));
    }

    #[test]
    fn a_pipe_or_a_broken_file_is_replaced() {
        let home = tempfile::tempdir().unwrap();
        assert!(
            std::process::Command::new("mkfifo")
                .arg(home.path().join("pipe.json"))
                .status()
                .unwrap()
                .success()
        );
        fs_err::write(home.path().join("deep.json"), "{\"a\":".repeat(100_000)).unwrap();
        fs_err::write(
            home.path().join("deep.toml"),
            format!("a = {}", "[".repeat(100_000)),
        )
        .unwrap();
        let files =
            ["pipe.json", "deep.json", "deep.toml"].map(|path| settings(path, json!({"a": 1})));
        write_home(home.path(), &files).unwrap();
        assert_eq!(
            json_at(home.path().join("pipe.json")),
            json_at(home.path().join("deep.json"))
        );
        assert_eq!(
            fs_err::read_to_string(home.path().join("deep.toml")).unwrap(),
            "a = 1\n"
        );
    }
}
