//! The files that a build reads, each with a stamp of its content.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use walkdir::WalkDir;

use crate::stored::hash;
use crate::{ProjectError, location};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Inputs(BTreeMap<String, Stamp>);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Stamp {
    /// Inode, size and change time. While they stay the same, the file is not read again.
    stat: (u64, u64, i64),
    content: String,
}

pub(crate) fn change_time(metadata: &Metadata) -> i64 {
    metadata.ctime() * 1_000_000_000 + metadata.ctime_nsec()
}

/// What identifies the entry's content. A file's bytes also go to `copy`.
fn content(path: &Path, metadata: &Metadata, mut copy: impl Write) -> io::Result<String> {
    if metadata.is_dir() {
        return Ok("folder".into());
    }
    if metadata.is_symlink() {
        return Ok(format!("link {}", hash(fs_err::read_link(path)?.as_os_str().as_encoded_bytes())));
    }
    let (mut file, mut digest, mut buffer) = (location::open(path)?, Sha256::new(), vec![0; 1 << 16]);
    while let length @ 1.. = file.read(&mut buffer)? {
        digest.update(&buffer[..length]);
        copy.write_all(&buffer[..length])?;
    }
    Ok(format!("{} {:x}", if metadata.mode() & 0o100 == 0 { "file" } else { "program" }, digest.finalize()))
}

impl Inputs {
    /// Adds one entry, if it exists. `known` saves reading it.
    pub(crate) fn add(&mut self, path: &Path, known: &Self) -> io::Result<()> {
        let metadata = match fs_err::symlink_metadata(path) {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                return Ok(());
            }
            metadata => metadata?,
        };
        let name = path
            .to_str()
            .ok_or_else(|| io::Error::other(format!("{} is not named in UTF-8", path.display())))?;
        let stat = (metadata.ino(), metadata.len(), change_time(&metadata));
        let stamp = match known.0.get(name).filter(|stamp| stamp.stat == stat) {
            Some(stamp) => stamp.clone(),
            // Engines leave sockets and pipes out too.
            None if !(metadata.is_file() || metadata.is_dir() || metadata.is_symlink()) => return Ok(()),
            None => Stamp { stat, content: content(path, &metadata, io::sink())? },
        };
        self.0.insert(name.to_owned(), stamp);
        Ok(())
    }

    pub(crate) fn add_tree(
        &mut self,
        top: &Path,
        known: &Self,
        is_barred: &dyn Fn(&Path) -> bool,
    ) -> io::Result<()> {
        let mut walk = WalkDir::new(top).into_iter().filter_entry(|entry| !is_barred(entry.path()));
        walk.try_for_each(|entry| self.add(entry?.path(), known))
    }

    /// Those of the entries that exist, as they are now.
    pub(crate) fn of(paths: impl IntoIterator<Item: AsRef<Path>>, known: &Self) -> io::Result<Self> {
        let mut now = Self::default();
        paths.into_iter().try_for_each(|path| now.add(path.as_ref(), known))?;
        Ok(now)
    }

    pub(crate) fn paths(&self) -> impl Iterator<Item = PathBuf> {
        self.0.keys().map(PathBuf::from)
    }

    pub(crate) fn content(&self, path: &Path) -> Option<&str> {
        Some(&self.0.get(path.to_str()?)?.content)
    }

    pub(crate) fn still_present(&self) -> Self {
        let mut present = self.clone();
        present.0.retain(|path, _| Path::new(path).symlink_metadata().is_ok());
        present
    }

    /// Whether text that was read earlier is the text that was stamped.
    pub(crate) fn has_text(&self, path: &Path, text: &str) -> bool {
        let forms = [hash(text), hash(format!("\u{feff}{text}"))];
        self.content(path).is_some_and(|content| forms.iter().any(|digest| content.ends_with(digest)))
    }

    pub(crate) fn extend(&mut self, other: &Self) {
        self.0.extend(other.0.clone());
    }

    /// The same for equal trees, wherever they are.
    pub(crate) fn digest(&self, top: &Path) -> String {
        let named = self.0.iter().map(|(path, stamp)| {
            (Path::new(path).strip_prefix(top).unwrap_or(Path::new(path)), &stamp.content)
        });
        hash(serde_json::json!(named.collect::<Vec<_>>()).to_string())
    }

    /// Copies the entries below `from`. What is copied is what was stamped, whatever writes meanwhile.
    pub(crate) fn copy(&self, from: &Path, to: &Path) -> Result<(), ProjectError> {
        fs_err::create_dir_all(to)?;
        let below =
            self.0.iter().filter_map(|(path, stamp)| Some((Path::new(path).strip_prefix(from).ok()?, stamp)));
        let mut links = Vec::new();
        for (relative, stamp) in below {
            let (source, target) = (from.join(relative), to.join(relative));
            let metadata = fs_err::symlink_metadata(&source)?;
            fs_err::create_dir_all(if metadata.is_dir() { &target } else { target.parent().unwrap_or(to) })?;
            let copied = if metadata.is_file() {
                content(&source, &metadata, fs_err::File::create(&target)?)?
            } else {
                content(&source, &metadata, io::sink())?
            };
            if copied != stamp.content {
                return Err(ProjectError::Moving(source));
            }
            if metadata.is_symlink() {
                links.push((fs_err::read_link(&source)?, target));
            } else {
                let writable = if metadata.is_dir() { 0o700 } else { 0o400 };
                fs_err::set_permissions(
                    &target,
                    PermissionsExt::from_mode(metadata.mode() & 0o777 | writable),
                )?;
            }
        }
        // Last, so that nothing is written through one.
        Ok(links
            .into_iter()
            .try_for_each(|(points_at, link)| fs_err::os::unix::fs::symlink(points_at, link))?)
    }
}
