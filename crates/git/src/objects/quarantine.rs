//! A bare repository of the host's own, where the sandbox's objects are sorted before any reaches
//! the host.
//!
//! Only object bytes are copied in: never a pack index, a commit graph, alternates or settings.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Instant;

use cofferdam_diagnostic::log::OrLog;
use cofferdam_store::confined::is_refusal;
use cofferdam_store::{Confined, files};
use rustix::fs::{FileType, SeekFrom, seek};

use super::published::quoted;
use crate::disk::{self, Stamp};
use crate::error::Result;
use crate::refs::names::{Oid, is_hex};
use crate::repo::command::Git;
use crate::repo::repository::Repository;
use crate::retry::Retry;
use crate::state::checkout::Checkout;

const SHARED_INDEX_LIMIT: u64 = 256 << 20;
const LOOSE_LIMIT: u64 = 4 << 30;
pub(crate) const PACK_LIMIT: u64 = 32 << 30;
/// What a git that reads the sandbox's objects may allocate.
pub(super) const MEMORY_LIMIT: u64 = 8 << 30;
const MAX_FILES: usize = 1_000_000;
const MAX_PACKS: usize = 10_000;
const SMALL: u64 = 16 << 10;

pub(crate) struct Quarantine {
    path: PathBuf,
    pub(super) repository: Repository,
    pub(super) partial: bool,
    /// The host's objects, and the pinned ones.
    borrowed: OsString,
    /// The files that have been taken, relative to the private git dir.
    taken: BTreeSet<PathBuf>,
    /// Those that could not be.
    unread: BTreeMap<PathBuf, Retry>,
    linked: BTreeMap<Stamp, PathBuf>,
}

impl Quarantine {
    /// Starts empty. It borrows the host's objects, and the pinned ones.
    pub(crate) fn create(checkout: &Checkout, partial: bool) -> Result<Self> {
        let (
            path,
            Checkout {
                repository, pin, ..
            },
        ) = (checkout.quarantine(), checkout);
        disk::empty_bare(&path)?;
        disk::make_bare(&path, &repository.object_format)?;
        fs_err::create_dir_all(pin)?;
        let objects = repository.common_dir.join("objects");
        Ok(Self {
            path,
            repository: repository.clone(),
            partial,
            borrowed: format!("{}:{}", quoted(&objects), quoted(pin)).into(),
            taken: BTreeSet::new(),
            unread: BTreeMap::new(),
            linked: BTreeMap::new(),
        })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn oid_length(&self) -> usize {
        self.repository.oid_length()
    }

    pub(crate) fn git(&self) -> Git {
        let git = Git::on(&self.path).without_settings().memory(MEMORY_LIMIT);
        git.env("GIT_ALTERNATE_OBJECT_DIRECTORIES", &self.borrowed)
    }

    /// Makes the next [`Self::fill`] take every file again.
    pub(crate) fn distrust(&mut self) {
        self.taken.clear();
        self.unread.clear();
    }

    /// A file of the sandbox's that may hold objects, and could not be taken.
    pub(crate) fn unread(&self) -> Option<&Path> {
        self.unread
            .keys()
            .map(PathBuf::as_path)
            .find(|path| path.starts_with("objects"))
    }

    /// Takes what is new in the private git dir. Git packs an object before it deletes it, so packs
    /// come last.
    pub(crate) fn fill(&mut self, top: &Confined) -> Result<()> {
        let objects = Path::new("objects");
        let is_named =
            |name: &OsString, digits| name.len() == digits && name.to_str().is_some_and(is_hex);
        for folder in top.entries(objects)? {
            if !is_named(&folder.name, 2) {
                continue;
            }
            let folder = objects.join(folder.name);
            for file in top.entries(&folder)? {
                if file.kind == FileType::RegularFile && is_named(&file.name, self.oid_length() - 2)
                {
                    let path = folder.join(file.name);
                    self.copy(top, &path, &path, LOOSE_LIMIT)?;
                }
            }
        }
        let mut packs = top.entries("objects/pack")?;
        packs.retain(|file| {
            let name = file.name.as_encoded_bytes();
            file.kind == FileType::RegularFile
                && name.ends_with(b".pack")
                && !name.starts_with(b".")
        });
        if packs.len() > MAX_PACKS {
            return Err(io::Error::other(format!("the sandbox has over {MAX_PACKS} packs")).into());
        }
        for file in packs {
            self.take_pack(top, objects.join("pack").join(file.name))?;
        }
        match disk::read(&self.repository.common_dir.join("shallow"))? {
            Some(shallow) => Ok(fs_err::write(self.path.join("shallow"), shallow)?),
            None => Ok(files::remove(&self.path.join("shallow"))?),
        }
    }

    fn take_pack(&mut self, top: &Confined, path: PathBuf) -> Result<()> {
        let Some(pack) = self.open_new(top, &path, PACK_LIMIT)? else {
            return Ok(());
        };
        let (limit, began) = (format!("--max-input-size={PACK_LIMIT}"), Instant::now());
        let git = self.git().args(["index-pack", "--stdin", &limit]);
        if git.input_file(pack).run().or_log("take a pack").is_some() {
            self.unread.remove(&path);
            self.taken.insert(path);
            return Ok(());
        }
        self.unread.entry(path).or_default().failed(began);
        // Git leaves the copy that it has begun.
        for file in files::children(&self.path.join("objects/pack")) {
            if file
                .file_name()
                .is_some_and(|it| it.as_encoded_bytes().starts_with(b"tmp_"))
            {
                files::remove(&file)?;
            }
        }
        Ok(())
    }

    /// Takes the other halves of a split index from a git dir.
    pub(crate) fn take_shared_indexes(&mut self, top: &Confined, admin: &Path) -> Result<()> {
        for file in top.entries(admin)? {
            if file
                .name
                .to_str()
                .and_then(|name| name.strip_prefix("sharedindex."))
                .and_then(Oid::parse)
                .is_some()
            {
                self.copy(
                    top,
                    &admin.join(&file.name),
                    file.name.as_ref(),
                    SHARED_INDEX_LIMIT,
                )?;
            }
        }
        Ok(())
    }

    /// `None` for a file that has been taken, or cannot be.
    fn open_new(&mut self, top: &Confined, path: &Path, limit: u64) -> Result<Option<File>> {
        if self.taken.contains(path) || self.unread.get(path).is_some_and(|it| !it.is_due()) {
            return Ok(None);
        } else if self.taken.len() + self.unread.len() >= MAX_FILES {
            let why = format!("the sandbox has made over {MAX_FILES} files of objects");
            return Err(io::Error::other(why).into());
        }
        match files::optional(top.file(path, limit)) {
            Ok(Some(file)) if is_inflated(&file, &mut self.linked, path)? => {}
            Err(error) if is_refusal(&error) => {}
            file => return Ok(file?),
        }
        self.unread.entry(path.to_owned()).or_default();
        Ok(None)
    }

    fn copy(&mut self, top: &Confined, from: &Path, to: &Path, limit: u64) -> Result<()> {
        let Some(source) = self.open_new(top, from, limit)? else {
            return Ok(());
        };
        let to = self.path.join(to);
        fs_err::create_dir_all(to.parent().unwrap_or(&self.path))?;
        let length = source.metadata()?.len().min(limit);
        let copied = io::copy(&mut source.take(length), &mut fs_err::File::create(&to)?);
        if let Err(error) = copied {
            // Git would stop at half an object, even if the host has it whole.
            files::remove(&to)?;
            return Err(error.into());
        }
        self.unread.remove(from);
        self.taken.insert(from.to_owned());
        Ok(())
    }

    /// Every commit that has been taken, whether or not a ref leads to it.
    pub(crate) fn commits(&self) -> Result<BTreeSet<Oid>> {
        let format = "--batch-check=%(objecttype) %(objectname)";
        let git = Git::on(&self.path).without_settings();
        let listed = git
            .args(["cat-file", "--batch-all-objects", format])
            .bounded()
            .text()?;
        let commits = listed
            .lines()
            .filter_map(|line| line.strip_prefix("commit "));
        Ok(commits.filter_map(Oid::parse).collect())
    }
}

/// A file that is mostly holes, or that has been taken under another name, costs the sandbox
/// nothing, and its copy would fill the host's disk. Git makes neither.
fn is_inflated(file: &File, seen: &mut BTreeMap<Stamp, PathBuf>, path: &Path) -> io::Result<bool> {
    let found = file.metadata()?;
    if found.len() <= SMALL {
        return Ok(false);
    }
    let is_hollow = found.blocks() * 512 < found.len() / 16
        && seek(file, SeekFrom::Hole(0)).is_ok_and(|hole| hole < found.len());
    seek(file, SeekFrom::Start(0))?;
    let is_twin = found.nlink() > 1 && seen.entry(Stamp::of(&found)).or_insert(path.into()) != path;
    Ok(is_hollow || is_twin)
}
