//! The objects that a clone of the repository would get, in packs that its sandboxes share.
//!
//! The host's own store also holds what any worktree has staged or stashed, so it is never mounted.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Seek, Write};
use std::path::{Path, PathBuf};

use cofferdam_diagnostic::log::{self, OrLog};
use cofferdam_store::{Lock, files};

use crate::disk;
use crate::error::Result;
use crate::repo::command::Git;
use crate::repo::repository::Repository;

/// Beyond this, the small ones are joined.
const MAX_PACKS: usize = 32;
pub(super) const LENIENT: &str = "--missing=allow-any";

pub(crate) struct Published<'a> {
    repository: &'a Repository,
    /// A bare repository with no refs.
    path: &'a Path,
    is_partial: bool,
    _turn: Lock,
}

impl<'a> Published<'a> {
    pub(crate) fn open(
        path: &'a Path,
        repository: &'a Repository,
        is_partial: bool,
    ) -> Result<Self> {
        fs_err::create_dir_all(path)?;
        Ok(Self {
            _turn: Lock::wait(path)?,
            repository,
            path,
            is_partial,
        })
    }

    pub(crate) fn packs(&self) -> PathBuf {
        self.path.join("objects/pack")
    }

    /// Adds all that these lead to.
    pub(crate) fn extend(&self, tips: &BTreeSet<&str>) -> Result<()> {
        let (file, depth) = (self.path.join("tips"), self.depth());
        let recorded = std::fs::read_to_string(&file).unwrap_or_default();
        let known = recorded
            .strip_prefix(&depth)
            .map(|rest| BTreeSet::from_iter(rest.lines()));
        if known.as_ref().is_some_and(|known| tips.is_subset(known)) {
            return Ok(());
        }
        let _step = log::step("pack the objects that are new on the host");
        let is_first = known.is_none();
        let known = known.unwrap_or_default();
        let wanted = Vec::from_iter(tips.difference(&known).copied());
        let (mut objects, whole) = list_new(
            self.repository,
            &wanted,
            known.iter().copied(),
            self.is_partial,
            self.path,
        )?;
        if is_first {
            self.renew()?;
            objects = self.link_packs(objects)?;
        }
        pack(self.repository, objects, &self.packs(), self.is_partial)?;
        let held = tips.intersection(&known).chain(&whole);
        let lines = String::from_iter(held.flat_map(|tip| [tip, "\n"]));
        files::replace(&file, (depth + &lines).as_bytes(), 0o600)?;
        if packs_in(&self.packs()).count() > MAX_PACKS && !self.is_partial {
            let git = Git::on(self.path).without_settings();
            let repack = ["repack", "-dnq", "--geometric=2", "--no-write-bitmap-index"];
            git.args(repack).run().or_log("join small packs");
        }
        Ok(())
    }

    /// A line that changes when the same refs may lead to more: a shallow or partial clone fills up.
    fn depth(&self) -> String {
        let common = &self.repository.common_dir;
        let mut marks = std::fs::read(common.join("shallow")).unwrap_or_default();
        if self.is_partial {
            let packs = BTreeSet::from_iter(packs_in(&common.join("objects/pack")));
            marks.extend(packs.iter().flat_map(|pack| disk::bytes_of(pack)));
        }
        format!(
            "{} {}\n",
            self.repository.object_format,
            disk::digest(&marks)
        )
    }

    fn renew(&self) -> Result<()> {
        files::remove(&self.path.join("tips"))?;
        files::remove(&self.path.join("objects"))?;
        Ok(disk::make_bare(self.path, &self.repository.object_format)?)
    }

    /// Links the host's packs that hold nothing but `objects`, and returns the rest of those.
    fn link_packs(&self, mut objects: File) -> Result<File> {
        let mut wanted = Vec::new();
        for line in lines(&mut objects)? {
            wanted.extend(key(&line?));
        }
        wanted.sort_unstable();
        let mut linked = Vec::new();
        for pack in packs_in(&self.repository.common_dir.join("objects/pack")) {
            // A gc may have taken it, or the two folders may be on different disks.
            linked.extend(
                self.link_if_within(&pack, &wanted)
                    .or_log("link a pack")
                    .unwrap_or_default(),
            );
        }
        linked.sort_unstable();
        let mut rest = BufWriter::new(tempfile::tempfile_in(self.path)?);
        for line in lines(&mut objects)? {
            let line = line?;
            if key(&line).is_some_and(|key| linked.binary_search(&key).is_err()) {
                rest.write_all(&line)?;
                rest.write_all(b"\n")?;
            }
        }
        Ok(rest.into_inner().map_err(|error| error.into_error())?)
    }

    fn link_if_within(&self, pack: &Path, wanted: &[u128]) -> Result<Vec<u128>> {
        let (index, mut shown) = (
            pack.with_extension("idx"),
            tempfile::tempfile_in(self.path)?,
        );
        let git = self.repository.git().args(["show-index"]);
        git.input_file(File::open(&index)?)
            .output_file(shown.try_clone()?)
            .run()?;
        let mut held = Vec::new();
        for line in lines(&mut shown)? {
            match line?.split(|byte| *byte == b' ').nth(1).and_then(key) {
                Some(key) if wanted.binary_search(&key).is_ok() => held.push(key),
                _ => return Ok(Vec::new()),
            }
        }
        let place = self.packs().join(pack.file_name().unwrap_or_default());
        fs_err::hard_link(pack, &place)?;
        fs_err::hard_link(index, place.with_extension("idx"))?;
        if self.is_partial {
            fs_err::write(place.with_extension("promisor"), "")?;
        }
        Ok(held)
    }
}

/// The start of an object's id, which is enough to tell it by, and small enough for ten million.
fn key(line: &[u8]) -> Option<u128> {
    u128::from_str_radix(str::from_utf8(line.get(..32)?).ok()?, 16).ok()
}

fn lines(file: &mut File) -> Result<impl Iterator<Item = std::io::Result<Vec<u8>>>> {
    file.rewind()?;
    Ok(BufReader::new(file).split(b'\n'))
}

fn packs_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    files::children(folder).filter(|path| path.extension().is_some_and(|it| it == "pack"))
}

/// What the host has of `wanted` beyond `known`, and those of `wanted` that it has in full. A gc
/// may have taken a part that a sync will bring back, and the others must then be listed again.
pub(super) fn list_new<'a, 'b>(
    repository: &Repository,
    wanted: &[&'a str],
    known: impl Iterator<Item = &'b str>,
    is_partial: bool,
    scratch: &Path,
) -> Result<(File, Vec<&'a str>)> {
    let tips = String::from_iter(wanted.iter().flat_map(|tip| [tip, "\n"]));
    let git = repository
        .git()
        .args(["cat-file", "--batch-check=%(objectname)"]);
    let found = git.input(tips.clone()).text()?;
    let found = BTreeSet::from_iter(found.lines());
    let mut whole = Vec::from_iter(wanted.iter().copied().filter(|tip| found.contains(tip)));
    let revisions = tips + &String::from_iter(known.flat_map(|tip| ["^", tip, "\n"]));
    let strictly = (!is_partial).then(|| list(repository, &[], revisions.clone(), scratch));
    let objects = match strictly {
        Some(Ok(objects)) => objects,
        _ => {
            whole.retain(|_| is_partial);
            list(repository, &[LENIENT], revisions, scratch)?
        }
    };
    Ok((objects, whole))
}

/// The objects that the host has of these revisions, one a line, in a file in `scratch`.
pub(super) fn list(
    repository: &Repository,
    options: &[&str],
    revisions: String,
    scratch: &Path,
) -> Result<File> {
    let file = tempfile::tempfile_in(scratch)?;
    let git = repository
        .git()
        .args(["rev-list", "--objects", "--ignore-missing"]);
    git.args(options)
        .args(["--stdin"])
        .input(revisions)
        .output_file(file.try_clone()?)
        .run()?;
    Ok(file)
}

pub(super) fn pack(
    repository: &Repository,
    mut objects: File,
    folder: &Path,
    is_partial: bool,
) -> Result<()> {
    if objects.metadata()?.len() == 0 {
        return Ok(());
    }
    objects.rewind()?;
    // Written elsewhere, git would make it in the host's store first.
    let git = repository
        .git()
        .env("GIT_OBJECT_DIRECTORY", folder.with_file_name(""));
    let git = git.env(
        "GIT_ALTERNATE_OBJECT_DIRECTORIES",
        quoted(&repository.common_dir.join("objects")),
    );
    let git = git
        .set("pack.compression=1")
        .set("pack.writeReverseIndex=false");
    let git = git.args([
        "pack-objects",
        "--quiet",
        "--delta-base-offset",
        "--window=0",
    ]);
    let names = git.args([folder.join("pack")]).input_file(objects).text()?;
    for name in names.lines().filter(|_| is_partial) {
        fs_err::write(folder.join(format!("pack-{name}.promisor")), "")?;
    }
    Ok(())
}

/// A colon would otherwise end it.
pub(super) fn quoted(path: &Path) -> String {
    let bytes = disk::bytes_of(path)
        .iter()
        .map(|byte| format!("\\{byte:03o}"));
    format!("\"{}\"", String::from_iter(bytes))
}
