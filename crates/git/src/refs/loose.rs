//! The refs that have a file each, in git's `files` backend.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use cofferdam_store::confined::{Confined, is_refusal, refusal};
use cofferdam_store::files;
use rustix::fs::{AtFlags, FileType, statat};

use super::names::{MAX_NAME, Oid, Scope, is_ref_name};
use super::table::{REF_LIMIT, Refs};
use crate::disk::spelling::spell;
use crate::disk::{Stamp, bytes_of};

/// The most bytes of all names and targets together. Each counts for at least [`LEAST_COST`].
const BUDGET: usize = 32 << 20;
const LEAST_COST: usize = 64;

enum Content {
    Object(Oid),
    Pointer(String),
    Broken(String),
}

impl Content {
    fn parse(bytes: &[u8]) -> Self {
        let text = spell(bytes.trim_ascii());
        match (Oid::parse(&text), text.strip_prefix("ref: ")) {
            (Some(oid), _) => Self::Object(oid),
            (_, Some(target)) => Self::Pointer(target.into()),
            _ => Self::Broken("it holds no object id".into()),
        }
    }
}

/// Remembers each file, so that only those that have changed are opened again.
#[derive(Default)]
pub(crate) struct LooseRefs(Known);

type Known = HashMap<String, (Stamp, Oid)>;

impl LooseRefs {
    /// Reads the files under `top`, a `refs` folder. The packed refs must be read afterwards, as
    /// git packs a ref before it deletes its file.
    pub(crate) fn read(&mut self, top: &Confined, scope: &Scope) -> io::Result<Refs> {
        let mut known = std::mem::take(&mut self.0);
        self.0.reserve(known.len());
        let (mut refs, mut loose, mut spent) = (Refs::default(), Vec::new(), 0);
        let mut pending = vec![PathBuf::new()];
        while let Some(path) = pending.pop() {
            let folder = match files::optional(top.folder(&path)) {
                Err(error) if is_refusal(&error) => None,
                folder => folder?,
            };
            let Some(folder) = folder else { continue };
            let above = spell(bytes_of(&PathBuf::from("refs").join(&path).join(""))).into_owned();
            for entry in folder.entries("")? {
                let name = [&*above, &spell(entry.name.as_encoded_bytes())].concat();
                spent += name.len().max(LEAST_COST);
                if spent > BUDGET {
                    let why = format!("the loose refs' names take over {} MiB", BUDGET >> 20);
                    return Err(refusal(why));
                } else if !scope.covers(&name) || name.ends_with(".lock") {
                    continue;
                }
                let content = if name.len() > MAX_NAME {
                    Content::Broken(format!("its name is longer than {MAX_NAME} bytes"))
                } else if entry.kind == FileType::Directory {
                    pending.push(path.join(entry.name));
                    continue;
                } else if !is_ref_name(&name) {
                    continue;
                } else {
                    match self.content(&folder, entry.name.as_ref(), &name, &mut known)? {
                        Some(content) => content,
                        None => continue,
                    }
                };
                match content {
                    Content::Object(oid) => loose.push((name, Some(oid))),
                    Content::Pointer(target) => {
                        spent += target.len();
                        refs.symbolic.insert(name, target);
                    }
                    Content::Broken(why) => drop(refs.broken.insert(name, why)),
                }
            }
        }
        refs.loose = loose.into_iter().collect();
        Ok(refs)
    }

    fn content(
        &mut self,
        folder: &Confined,
        file: &Path,
        name: &str,
        known: &mut Known,
    ) -> io::Result<Option<Content>> {
        let found = statat(folder, file, AtFlags::SYMLINK_NOFOLLOW).ok();
        let stamp = found.as_ref().map(Stamp::of_stat);
        if let Some((name, (was, oid))) = known.remove_entry(name)
            && Some(was) == stamp
        {
            self.0.insert(name, (was, oid.clone()));
            return Ok(Some(Content::Object(oid)));
        }
        let stamp = stamp.filter(|stamp| stamp.is_settled());
        let content = match folder.read(file, REF_LIMIT) {
            Err(error) if is_refusal(&error) => Some(Content::Broken(error.to_string())),
            bytes => bytes?.map(|bytes| Content::parse(&bytes)),
        };
        if let (Some(stamp), Some(Content::Object(oid))) = (stamp, &content) {
            self.0.insert(name.into(), (stamp, oid.clone()));
        }
        Ok(content)
    }
}
