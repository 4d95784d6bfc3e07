//! Git LFS: the sandbox borrows the host's files, and the ones it adds are copied out.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::config::{Config, Setting};
use crate::confined::{Confined, is_refusal};
use crate::names::is_hex;
use crate::{Repository, files};

const FILE_LIMIT: u64 = 32 << 30;
const FILTER: [(&str, &str); 4] = [
    ("filter.lfs.clean", "git-lfs clean -- %f"),
    ("filter.lfs.smudge", "git-lfs smudge -- %f"),
    ("filter.lfs.process", "git-lfs filter-process"),
    ("filter.lfs.required", "true"),
];

pub(crate) fn objects(repository: &Repository, config: &Config) -> PathBuf {
    repository.common_dir.join(config.get("lfs.storage").unwrap_or("lfs")).join("objects")
}

pub(crate) fn is_usual(setting: &Setting) -> bool {
    FILTER.contains(&(&setting.key, &setting.value))
}

/// The usual filter, if the host has one. Without it a large file would be committed whole.
pub(crate) fn settings(host: &Config) -> Vec<Setting> {
    let used = FILTER.iter().any(|(key, _)| host.get(key).is_some());
    FILTER.into_iter().filter(|_| used).map(|(key, value)| Setting::new(key, value)).collect()
}

/// Copies the files that the host lacks, if their content matches their name.
pub(crate) fn deliver(private: &Confined, host_objects: &Path) -> io::Result<()> {
    let top = Path::new("lfs/objects");
    for first in private.entries(top)? {
        for second in private.entries(top.join(&first.name))? {
            let folder = top.join(&first.name).join(second.name);
            for file in private.entries(&folder)? {
                let Some(oid) = file.name.to_str().filter(|name| name.len() == 64 && is_hex(name)) else {
                    continue;
                };
                let home = host_objects.join(&oid[..2]).join(&oid[2..4]);
                if !home.join(oid).exists() {
                    match files::optional(private.file(folder.join(oid), FILE_LIMIT)) {
                        Err(error) if is_refusal(&error) => {}
                        source => {
                            source?.map_or(Ok(()), |source| copy(source.take(FILE_LIMIT), &home, oid))?
                        }
                    }
                }
            }
        }
    }
    Ok(())
}

fn copy(mut source: impl Read, folder: &Path, oid: &str) -> io::Result<()> {
    fs_err::create_dir_all(folder)?;
    let readable = std::os::unix::fs::PermissionsExt::from_mode(0o644);
    let mut draft = tempfile::Builder::new().permissions(readable).tempfile_in(folder)?;
    let (mut hash, mut buffer) = (Sha256::new(), vec![0; 1 << 16]);
    while let length @ 1.. = source.read(&mut buffer)? {
        hash.update(&buffer[..length]);
        draft.write_all(&buffer[..length])?;
    }
    if hex::encode(hash.finalize()) == oid {
        draft.persist(folder.join(oid))?;
    }
    Ok(())
}
