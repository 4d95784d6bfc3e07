//! A small tree of files, held in memory.

use std::collections::BTreeMap;
use std::fs::Permissions;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use include_dir::{Dir, DirEntry};
use sha2::{Digest, Sha256};
use walkdir::WalkDir;

use crate::ImageError;

const BYTE_LIMIT: u64 = 256 << 20;
const ENTRY_LIMIT: usize = 10_000;

/// Contents by relative path. A folder has none.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Files(BTreeMap<PathBuf, Option<Vec<u8>>>);

impl Files {
    /// A link is read as what it points to, which must be in the folder too.
    pub(crate) fn read(folder: &Path) -> Result<Self, ImageError> {
        let root = folder
            .canonicalize()
            .map_err(|error| ImageError::invalid_feature(folder, error))?;
        let mut files = Self::default();
        let mut bytes = 0;
        for entry in WalkDir::new(folder).min_depth(1).follow_links(true) {
            let entry = entry.map_err(|error| {
                let reason = error
                    .io_error()
                    .map_or("it is a link in a loop".into(), ToString::to_string);
                ImageError::invalid_feature(error.path().unwrap_or(folder), reason)
            })?;
            let path = entry.path();
            let unreadable = |error: io::Error| ImageError::invalid_feature(path, error);
            if entry.path_is_symlink()
                && !path.canonicalize().map_err(unreadable)?.starts_with(&root)
            {
                return Err(ImageError::invalid_feature(
                    path,
                    "it is a link that leaves the Feature's folder",
                ));
            }
            let found = path.metadata().map_err(unreadable)?;
            bytes += if found.is_file() { found.len() } else { 0 };
            if bytes > BYTE_LIMIT || files.0.len() >= ENTRY_LIMIT {
                let reason = format!(
                    "it is over the limit of {} MiB or {ENTRY_LIMIT} files",
                    BYTE_LIMIT >> 20
                );
                return Err(ImageError::invalid_feature(folder, reason));
            }
            let content = match found {
                found if found.is_dir() => None,
                found if found.is_file() => Some(std::fs::read(path).map_err(unreadable)?),
                _ => {
                    return Err(ImageError::invalid_feature(
                        path,
                        "it is neither a file nor a folder",
                    ));
                }
            };
            files.0.insert(
                path.strip_prefix(folder).unwrap_or(path).to_owned(),
                content,
            );
        }
        Ok(files)
    }

    pub(crate) fn embedded(folder: &Dir<'_>) -> Self {
        let mut files = Self::default();
        let mut pending: Vec<_> = folder.entries().iter().collect();
        while let Some(entry) = pending.pop() {
            pending.extend(entry.children());
            if let (DirEntry::File(file), Ok(path)) =
                (entry, entry.path().strip_prefix(folder.path()))
            {
                files.insert(path, file.contents());
            }
        }
        files
    }

    pub(crate) fn insert(&mut self, path: impl AsRef<Path>, content: impl Into<Vec<u8>>) {
        self.add(path.as_ref().to_owned(), Some(content.into()));
    }

    pub(crate) fn insert_all(&mut self, under: &Path, files: &Self) {
        for (path, content) in &files.0 {
            self.add(under.join(path), content.clone());
        }
    }

    fn add(&mut self, path: PathBuf, content: Option<Vec<u8>>) {
        for folder in path
            .ancestors()
            .skip(1)
            .filter(|folder| !folder.as_os_str().is_empty())
        {
            self.0.entry(folder.to_owned()).or_default();
        }
        self.0.insert(path, content);
    }

    pub(crate) fn get(&self, path: impl AsRef<Path>) -> Option<&[u8]> {
        self.0.get(path.as_ref())?.as_deref()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&Path, &[u8])> {
        self.0
            .iter()
            .filter_map(|(path, content)| Some((path.as_path(), content.as_deref()?)))
    }

    pub(crate) fn scripts(&self) -> impl Iterator<Item = (&Path, &[u8])> {
        self.iter()
            .filter(|(path, _)| path.extension().is_some_and(|extension| extension == "sh"))
    }

    pub(crate) fn digest(&self) -> String {
        digest(self.0.iter().flat_map(|(path, content)| {
            let kind: &[u8] = if content.is_some() {
                b"file"
            } else {
                b"folder"
            };
            [
                path.as_os_str().as_bytes(),
                kind,
                content.as_deref().unwrap_or_default(),
            ]
        }))
    }

    /// Everything gets one mode, so that neither a checkout's modes nor the umask reach the layer
    /// cache.
    pub(crate) fn write(&self, folder: &Path, mode: u32) -> io::Result<()> {
        for (path, content) in &self.0 {
            let path = folder.join(path);
            match content {
                Some(content) => fs_err::write(&path, content)?,
                None => fs_err::create_dir_all(&path)?,
            }
            fs_err::set_permissions(&path, Permissions::from_mode(mode))?;
        }
        Ok(())
    }
}

/// Each part is hashed with its length, so that two lists never run together alike.
pub(crate) fn digest(parts: impl IntoIterator<Item: AsRef<[u8]>>) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.as_ref().len() as u64).to_le_bytes());
        hash.update(part);
    }
    hex::encode(hash.finalize())
}
