//! The files of a saved image. Its manifest may come last, so all are kept, in one file with no
//! name. No path of the archive ever reaches the file system.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, Read, Write};
use std::sync::Arc;

use cofferdam_layer::MAX_BYTES;
use cofferdam_layer::archive::{Archive, Kind};

use crate::manifest::MAX_DOCUMENT;
use crate::stream::{self, Part};
use crate::{DepotError, Result};

const MAX_MEMBERS: usize = 10_000;
const MAX_LINKS: usize = 8;

enum Member {
    File(Part),
    /// The old layout has one for a layer that it holds twice.
    Link(String),
}

pub(super) struct Members<'a> {
    image: &'a str,
    by_path: HashMap<String, Member>,
}

impl<'a> Members<'a> {
    pub(super) fn read(image: &'a str, mut source: impl Read, spool: File) -> Result<Self> {
        let invalid = |error: io::Error| DepotError::invalid(image, error);
        let mut archive = Archive::new(stream::decompressed(&mut source).map_err(invalid)?);
        let (file, mut by_path) = (Arc::new(spool), HashMap::new());
        let (mut start, mut count) = (0, 0);
        while let Some(entry) = archive.next_entry().map_err(invalid)? {
            count += 1;
            if count > MAX_MEMBERS || entry.size > MAX_BYTES - start {
                let why = format!(
                    "it holds over {MAX_MEMBERS} files or {} GiB",
                    MAX_BYTES >> 30
                );
                return Err(DepotError::invalid(image, why));
            }
            let path = tidy(&String::from_utf8_lossy(&entry.path));
            let target = String::from_utf8_lossy(&entry.target);
            let member = match entry.kind {
                Kind::File if entry.extents.is_some() => {
                    return Err(DepotError::invalid(image, "it holds a sparse file"));
                }
                Kind::File => {
                    while let bytes @ [_, ..] = archive.fill_buf().map_err(invalid)? {
                        (&*file).write_all(bytes)?;
                        let written = bytes.len();
                        archive.consume(written);
                    }
                    let part = Part {
                        file: file.clone(),
                        start,
                        size: entry.size,
                    };
                    start += entry.size;
                    Member::File(part)
                }
                Kind::Symlink if !target.starts_with('/') => {
                    Member::Link(tidy(&format!("{path}/../{target}")))
                }
                Kind::Symlink | Kind::HardLink => Member::Link(tidy(&target)),
                _ => continue,
            };
            by_path.insert(path, member);
        }
        drop(archive);
        // A program that writes the archive would fail if its padding were left unread.
        io::copy(&mut source.take(1 << 20), &mut io::sink()).map_err(invalid)?;
        Ok(Self { image, by_path })
    }

    pub(super) fn has(&self, path: &str) -> bool {
        self.by_path.contains_key(path)
    }

    pub(super) fn part(&self, path: &str) -> Result<Part> {
        let mut next = &tidy(path);
        for _ in 0..=MAX_LINKS {
            match self.by_path.get(next) {
                Some(Member::File(part)) => return Ok(part.clone()),
                Some(Member::Link(target)) => next = target,
                None => break,
            }
        }
        Err(DepotError::invalid(
            self.image,
            format!("it lacks the file `{path:.200}`"),
        ))
    }

    pub(super) fn document(&self, path: &str) -> Result<Vec<u8>> {
        let (mut part, mut bytes) = (self.part(path)?, Vec::new());
        if part.size > MAX_DOCUMENT {
            let why = format!("`{path:.200}` is larger than {} MiB", MAX_DOCUMENT >> 20);
            return Err(DepotError::invalid(self.image, why));
        }
        part.read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

fn tidy(path: &str) -> String {
    let mut names = Vec::new();
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." => drop(names.pop()),
            name => names.push(name),
        }
    }
    names.join("/")
}
