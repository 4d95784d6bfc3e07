//! What a relayed file or folder holds now, within limits.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use cofferdam_store::{Confined, confined, files};
use rustix::fs::{FileType, OFlags};

pub(super) const SIZE_LIMIT: u64 = 4 << 20;
const ENTRY_LIMIT: usize = 2000;
const DEPTH_LIMIT: usize = 8;

/// Changes when a file is written, touched or replaced, and not when it is moved.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Stamp {
    inode: u64,
    pub(super) size: u64,
    modified: (i64, i64),
}

impl From<&Metadata> for Stamp {
    fn from(file: &Metadata) -> Self {
        Self {
            inode: file.ino(),
            size: file.size(),
            modified: (file.mtime(), file.mtime_nsec()),
        }
    }
}

/// Regular files, and folders, which have no stamp. A folder comes before what is in it.
pub(super) fn list(folder: &Confined, top: &Path) -> io::Result<BTreeMap<PathBuf, Option<Stamp>>> {
    let kind =
        files::optional(folder.stat(top))?.map(|found| FileType::from_raw_mode(found.st_mode));
    let (mut tree, mut pending) = (
        BTreeMap::new(),
        Vec::from_iter(kind.map(|kind| (top.to_owned(), kind))),
    );
    while let Some((path, kind)) = pending.pop() {
        if tree.len() + pending.len() >= ENTRY_LIMIT || path.iter().count() > DEPTH_LIMIT {
            let why =
                format!("it is over the limit of {ENTRY_LIMIT} entries or {DEPTH_LIMIT} levels");
            return Err(io::Error::other(why));
        }
        if kind == FileType::Directory {
            pending.extend(
                folder
                    .entries(&path)?
                    .into_iter()
                    .map(|entry| (path.join(entry.name), entry.kind)),
            );
            tree.insert(path, None);
        } else if kind == FileType::RegularFile
            && let Some(file) = files::optional(folder.open_file(&path, OFlags::RDONLY))?
        {
            tree.insert(path, Some(Stamp::from(&file.metadata()?)));
        }
    }
    Ok(tree)
}

/// The stamps of a file and of its copy. A folder has none.
pub(super) type Copied = Option<(Stamp, Stamp)>;

pub(super) fn copy(
    from: &Confined,
    to: &Confined,
    path: &Path,
    is_file: bool,
) -> io::Result<Copied> {
    if !is_file {
        return to.make_folder(path).map(|_| None);
    }
    let file = from.file(path, SIZE_LIMIT)?;
    let found = file.metadata()?;
    let content = confined::read_up_to(&file, SIZE_LIMIT)?;
    let written = to.put(path, &content, found.mode() & 0o777)?;
    Ok(Some((
        Stamp::from(&found),
        Stamp::from(&written.metadata()?),
    )))
}
