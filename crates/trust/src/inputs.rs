//! The files that a build reads, each with a stamp of its content.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use cofferdam_store::digest;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::TrustError;
use crate::content::{self, ABSENT, Stat};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Inputs(BTreeMap<String, Stamp>, #[serde(skip)] Spent);

/// The bytes that were read to make it. A sparse file of any size costs a sandbox nothing.
#[derive(Debug, Clone, Default, Eq)]
struct Spent(u64);

impl PartialEq for Spent {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Spent {
    /// Counts the file, unless it would be too much.
    fn refuses(&mut self, length: u64) -> bool {
        self.0 = self.0.saturating_add(length);
        self.0 > 16 << 30
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    pub(crate) stat: Option<Stat>,
    pub(crate) content: String,
}

impl Inputs {
    /// Adds one entry, if it exists. `known` saves reading it.
    pub fn add(&mut self, path: &Path, known: &Self) -> io::Result<()> {
        let metadata = match fs_err::symlink_metadata(path) {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                return Ok(());
            }
            metadata => metadata?,
        };
        let unnamed = || io::Error::other(format!("{} is not named in UTF-8", path.display()));
        let name = path.to_str().ok_or_else(unnamed)?;
        let stat = content::stat(&metadata);
        let stamp = match known
            .0
            .get(name)
            .filter(|stamp| stat.is_some() && stamp.stat == stat)
        {
            Some(stamp) => stamp.clone(),
            None if !content::is_buildable(&metadata) => return Ok(()),
            None if self.1.refuses(metadata.len()) => {
                return Err(io::Error::other(format!(
                    "with {name}, the build's inputs are over the limit of 16 GiB; remove it, or list it in .dockerignore"
                )));
            }
            // A folder's stat changes with each file that is made in it.
            None => Stamp {
                stat: stat.filter(|_| !metadata.is_dir()),
                content: content::read(
                    path,
                    cofferdam_store::listings::Stat::of(&metadata),
                    io::sink(),
                )?,
            },
        };
        self.0.insert(name.to_owned(), stamp);
        Ok(())
    }

    pub fn add_tree(
        &mut self,
        top: &Path,
        known: &Self,
        is_barred: &dyn Fn(&Path) -> bool,
    ) -> io::Result<()> {
        for entry in WalkDir::new(top)
            .into_iter()
            .filter_entry(|entry| !is_barred(entry.path()))
        {
            self.add(entry?.path(), known)?;
        }
        Ok(())
    }

    /// Those of the entries that exist, as they are now.
    pub fn of(paths: impl IntoIterator<Item: AsRef<Path>>, known: &Self) -> io::Result<Self> {
        let mut now = Self::default();
        for path in paths {
            now.add(path.as_ref(), known)?;
        }
        Ok(now)
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.keys().map(Path::new)
    }

    pub(crate) fn stamp(&self, path: &Path) -> Option<&Stamp> {
        self.0.get(path.to_str()?)
    }

    pub(crate) fn content(&self, path: &Path) -> &str {
        self.stamp(path).map_or(ABSENT, |stamp| &stamp.content)
    }

    pub(crate) fn retain(&mut self, is_kept: impl Fn(&Path) -> bool) {
        self.0.retain(|path, _| is_kept(Path::new(path)));
    }

    /// Fails unless bytes that were read earlier are the bytes that were stamped.
    pub fn require_bytes(&self, path: &Path, bytes: &[u8]) -> Result<(), TrustError> {
        match self.content(path).split_once(' ') {
            Some(("file" | "program", stamped)) if stamped == digest(bytes, 64) => Ok(()),
            _ => Err(TrustError::Moving(path.to_owned())),
        }
    }

    pub fn extend(&mut self, other: &Self) {
        self.0.extend(other.0.clone());
    }

    /// The same for equal trees, wherever they are.
    pub fn digest(&self, top: &Path) -> String {
        let named = self.0.iter().map(|(path, stamp)| {
            (
                Path::new(path).strip_prefix(top).unwrap_or(Path::new(path)),
                &stamp.content,
            )
        });
        digest(serde_json::json!(named.collect::<Vec<_>>()).to_string(), 64)
    }

    /// Copies the entries below `from`. What is copied is what was stamped, whatever writes
    /// meanwhile.
    pub fn copy(&self, from: &Path, to: &Path) -> Result<(), TrustError> {
        fs_err::create_dir_all(to)?;
        let mut links = Vec::new();
        for source in self.paths() {
            let Ok(relative) = source.strip_prefix(from) else {
                continue;
            };
            let target = to.join(relative);
            let metadata = fs_err::symlink_metadata(source)?;
            fs_err::create_dir_all(if metadata.is_dir() {
                &target
            } else {
                target.parent().unwrap_or(to)
            })?;
            let copied = if metadata.is_file() {
                content::read(
                    source,
                    cofferdam_store::listings::Stat::of(&metadata),
                    fs_err::File::create(&target)?,
                )?
            } else {
                content::read(
                    source,
                    cofferdam_store::listings::Stat::of(&metadata),
                    io::sink(),
                )?
            };
            if copied != self.content(source) {
                return Err(TrustError::Moving(source.to_owned()));
            }
            if metadata.is_symlink() {
                links.push((fs_err::read_link(source)?, target));
            } else {
                let least = if metadata.is_dir() { 0o700 } else { 0o400 };
                let mode = PermissionsExt::from_mode(metadata.mode() & 0o777 | least);
                fs_err::set_permissions(&target, mode)?;
            }
        }
        // Last, so that nothing is written through one.
        for (points_at, link) in links {
            fs_err::os::unix::fs::symlink(points_at, link)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_very_bytes_match_a_stamp() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        fs_err::write(&path, "\u{feff}text").unwrap();
        let inputs = Inputs::of([&path], &Inputs::default()).unwrap();
        assert!(
            inputs
                .require_bytes(&path, "\u{feff}text".as_bytes())
                .is_ok()
        );
        assert!(inputs.require_bytes(&path, b"text").is_err());
    }
}
