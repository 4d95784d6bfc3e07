//! Writes files into a sandbox's home, which that sandbox may be rearranging at the same time.
//!
//! Each step goes from one open folder to the next and follows no link. What is read from
//! the home is only compared, or merged and put back.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Mode, OFlags, mkdirat, openat, readlinkat, renameat, symlinkat, unlinkat};
use rustix::io::Errno;

use super::ProfileError;
use super::document::{self, Document, Format};

/// A larger settings file is replaced, unread.
const SETTINGS_LIMIT: u64 = 8 << 20;

#[derive(Debug, Clone)]
pub(crate) struct HomeFile {
    /// Has only plain names.
    pub(super) path: PathBuf,
    pub(super) content: Content,
}

#[derive(Debug, Clone)]
pub(super) enum Content {
    Bytes {
        bytes: Vec<u8>,
        executable: bool,
    },
    /// Merged into those that are there, since agents keep their own state in the same files.
    Settings(Format, Document),
    Link(PathBuf),
}

/// Leaves alone each file that is right already.
pub(crate) fn furnish(home: &Path, files: &[HomeFile]) -> Result<(), ProfileError> {
    files.iter().try_for_each(|file| {
        place(home, file).map_err(|source| ProfileError::Home { path: file.path.clone(), source })
    })
}

fn place(home: &Path, file: &HomeFile) -> io::Result<()> {
    let mut names = file.path.iter();
    let name = names.next_back().ok_or(io::ErrorKind::InvalidInput)?;
    let folder = &names.try_fold(File::open(home)?.into(), enter)?;
    match &file.content {
        Content::Bytes { bytes, executable } => match read(folder, name, bytes.len() as u64) {
            Some(found) if found == *bytes => Ok(()),
            _ => write(folder, name, bytes, if *executable { Mode::RWXU } else { Mode::RUSR | Mode::WUSR }),
        },
        Content::Settings(format, changes) => {
            let found = read(folder, name, SETTINGS_LIMIT).and_then(|bytes| format.parse_untrusted(&bytes));
            let mut merged = found.clone().unwrap_or_default();
            document::merge(&mut merged, changes);
            match found {
                Some(found) if found == merged => Ok(()),
                None if merged.is_empty() => Ok(()),
                _ => write(folder, name, format.render(&merged)?.as_bytes(), Mode::RUSR | Mode::WUSR),
            }
        }
        Content::Link(target) => match readlinkat(folder, name, Vec::new()) {
            Ok(found) if found.as_bytes() == target.as_os_str().as_encoded_bytes() => Ok(()),
            _ => replace(folder, name, |draft| Ok(symlinkat(target, folder, draft)?)),
        },
    }
}

fn enter(parent: OwnedFd, name: &OsStr) -> io::Result<OwnedFd> {
    match mkdirat(&parent, name, Mode::RWXU) {
        Ok(()) | Err(Errno::EXIST) => {}
        Err(error) => return Err(error.into()),
    }
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    openat(&parent, name, flags, Mode::empty()).map_err(|error| match error {
        Errno::LOOP | Errno::NOTDIR => {
            io::Error::other(format!("{} is a link or a file, not a folder", name.display()))
        }
        other => other.into(),
    })
}

/// `None` unless it is a regular file of at most `limit` bytes.
fn read(folder: &OwnedFd, name: &OsStr, limit: u64) -> Option<Vec<u8>> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(openat(folder, name, flags, Mode::empty()).ok()?);
    file.metadata().ok().filter(|found| found.is_file() && found.len() <= limit)?;
    let mut bytes = Vec::new();
    file.take(limit).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

fn write(folder: &OwnedFd, name: &OsStr, bytes: &[u8], mode: Mode) -> io::Result<()> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    replace(folder, name, |draft| File::from(openat(folder, draft, flags, mode)?).write_all(bytes))
}

fn replace(folder: &OwnedFd, name: &OsStr, make: impl FnOnce(&str) -> io::Result<()>) -> io::Result<()> {
    let draft = format!(".cofferdam-{:016x}", fastrand::u64(..));
    make(&draft).and_then(|()| Ok(renameat(folder, &draft, folder, name)?)).inspect_err(|_| {
        let _ = unlinkat(folder, &draft, AtFlags::empty());
    })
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
        furnish(home.path(), &[settings("a/b.json", json!({"own": 1, "table": {"own": 1, "ours": 1}}))])
            .unwrap();
        furnish(home.path(), &[settings("a/b.json", json!({"table": {"ours": 2}}))]).unwrap();
        assert_eq!(json_at(home.path().join("a/b.json")), json!({"own": 1, "table": {"own": 1, "ours": 2}}));
    }

    #[test]
    fn links_in_the_home_are_neither_read_nor_written_through() {
        let (home, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let private = outside.path().join("x.json");
        fs_err::write(&private, r#"{"private": 1}"#).unwrap();
        symlink(&private, home.path().join("x.json")).unwrap();
        symlink(outside.path(), home.path().join("folder")).unwrap();
        assert_eq!(json_at(home.path().join("folder/x.json")), json_at(home.path().join("x.json")));

        furnish(home.path(), &[settings("x.json", json!({"ours": 1}))]).unwrap();
        let error = furnish(home.path(), &[settings("folder/x.json", json!({"ours": 1}))]).unwrap_err();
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
        fs_err::write(home.path().join("deep.toml"), format!("a = {}", "[".repeat(100_000))).unwrap();
        let files = ["pipe.json", "deep.json", "deep.toml"].map(|path| settings(path, json!({"a": 1})));
        furnish(home.path(), &files).unwrap();
        assert_eq!(json_at(home.path().join("pipe.json")), json_at(home.path().join("deep.json")));
        assert_eq!(fs_err::read_to_string(home.path().join("deep.toml")).unwrap(), "a = 1\n");
    }
}
