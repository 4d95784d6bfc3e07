//! Git LFS: the sandbox borrows the host's files, and the ones it adds are copied out.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use cofferdam_store::confined::is_refusal;
use cofferdam_store::{Confined, files};
use sha2::{Digest, Sha256};

use crate::disk::Stamp;
use crate::refs::names::is_hex;
use crate::repo::config::{Config, Setting};
use crate::repo::repository::Repository;

const FILE_LIMIT: u64 = 32 << 30;
/// Once this many bytes have been hashed in vain, no live sync of the run hashes any more. Any
/// other gives up after as many again.
const WASTE_LIMIT: u64 = 1 << 30;
const MAX_ENTRIES: usize = 500_000;
const FILTER: [(&str, &str); 4] = [
    ("filter.lfs.clean", "git-lfs clean -- %f"),
    ("filter.lfs.smudge", "git-lfs smudge -- %f"),
    ("filter.lfs.process", "git-lfs filter-process"),
    ("filter.lfs.required", "true"),
];

pub(crate) fn objects(repository: &Repository, config: &Config) -> PathBuf {
    repository
        .common_dir
        .join(config.path("lfs.storage").unwrap_or("lfs".into()))
        .join("objects")
}

pub(crate) fn is_usual(setting: &Setting) -> bool {
    FILTER.contains(&(&setting.key, &setting.value))
}

/// The usual filter, if the host has one. Without it a large file would be committed whole.
pub(crate) fn settings(host: &Config) -> Vec<Setting> {
    let used = FILTER.iter().any(|(key, _)| host.get(key).is_some());
    FILTER
        .into_iter()
        .filter(|_| used)
        .map(|(key, value)| Setting::new(key, value))
        .collect()
}

/// Copies the files that the host lacks, if their content matches their name.
pub(crate) struct LargeFiles {
    host_objects: PathBuf,
    /// Those that did not match, by name, with their stamps at the time.
    bad: BTreeMap<String, Option<Stamp>>,
    wasted: u64,
    /// Whether the last look ended before it had seen every file.
    pub(crate) gave_up: bool,
}

impl LargeFiles {
    pub(crate) fn new(repository: &Repository, config: &Config) -> Self {
        Self {
            host_objects: objects(repository, config),
            bad: BTreeMap::new(),
            wasted: 0,
            gave_up: false,
        }
    }

    pub(crate) fn warnings(&self) -> impl Iterator<Item = String> {
        self.bad
            .keys()
            .take(10)
            .map(|oid| format!("the LFS file {oid} does not match its name"))
    }

    /// A bad file gets a second look only with `retry`, and only if it has changed.
    pub(crate) fn deliver(&mut self, private: &Confined, retry: bool) -> io::Result<()> {
        let (present, wasted_before) = (list(private)?, self.wasted);
        self.gave_up = present.is_none();
        let present = present.unwrap_or_default();
        self.bad.retain(|oid, _| present.contains_key(oid));
        for (oid, path) in present {
            let home = self.host_objects.join(&oid[..2]).join(&oid[2..4]);
            let waits = !retry && (self.wasted >= WASTE_LIMIT || self.bad.contains_key(&oid));
            if waits || home.join(&oid).exists() {
                continue;
            }
            let file = match files::optional(private.file(path, FILE_LIMIT)) {
                Err(error) if is_refusal(&error) => None,
                file => file?,
            };
            let Some(file) = file else { continue };
            let found = file.metadata()?;
            if self.bad.get(&oid) == Some(&Some(Stamp::of(&found))) {
                continue;
            }
            if self.wasted - wasted_before >= WASTE_LIMIT {
                self.gave_up = true;
                break;
            }
            let stamp = Stamp::settled(&found);
            if copy(&file, found.len(), &home, &oid)? {
                self.bad.remove(&oid);
            } else {
                self.wasted += found.len();
                self.bad.insert(oid, stamp);
            }
        }
        Ok(())
    }
}

/// The sandbox's files, by name. `None` if there are too many.
fn list(private: &Confined) -> io::Result<Option<BTreeMap<String, PathBuf>>> {
    let (top, mut listed) = (Path::new("lfs/objects"), BTreeMap::new());
    let mut seen = 0;
    let mut entries = |folder: &Path| {
        let entries = (seen <= MAX_ENTRIES).then(|| private.entries(folder));
        let entries = entries.transpose()?.unwrap_or_default();
        seen += entries.len();
        io::Result::Ok(entries)
    };
    for first in entries(top)? {
        for second in entries(&top.join(&first.name))? {
            let folder = top.join(&first.name).join(second.name);
            for file in entries(&folder)? {
                if let Some(oid) = file
                    .name
                    .to_str()
                    .filter(|name| name.len() == 64 && is_hex(name))
                {
                    listed.insert(oid.to_owned(), folder.join(oid));
                }
            }
        }
    }
    Ok((seen <= MAX_ENTRIES).then_some(listed))
}

/// False if it does not match `oid`. It is checked first, so that a bad file takes none of the
/// host's disk, and again as it is copied, since the sandbox can change it.
fn copy(mut source: &File, length: u64, folder: &Path, oid: &str) -> io::Result<bool> {
    if hash_into(source.take(length), io::sink())? != oid {
        return Ok(false);
    }
    source.rewind()?;
    fs_err::create_dir_all(folder)?;
    let readable = std::os::unix::fs::PermissionsExt::from_mode(0o644);
    let mut draft = tempfile::Builder::new()
        .permissions(readable)
        .tempfile_in(folder)?;
    let matches = hash_into(source.take(length), &mut draft)? == oid;
    if matches {
        draft.persist(folder.join(oid))?;
    }
    Ok(matches)
}

fn hash_into(mut source: impl Read, mut copy: impl Write) -> io::Result<String> {
    let (mut hash, mut buffer) = (Sha256::new(), vec![0; 1 << 16]);
    while let length @ 1.. = source.read(&mut buffer)? {
        hash.update(&buffer[..length]);
        copy.write_all(&buffer[..length])?;
    }
    Ok(hex::encode(hash.finalize()))
}
