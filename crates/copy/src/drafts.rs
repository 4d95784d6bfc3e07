//! Files on their way to the host, and the step that puts each in place.

use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use cofferdam_diagnostic::log::OrLog;
use cofferdam_replica::protocol::receive_content;
use cofferdam_replica::{DRAFTS, Kind, Stamp, path_of};
use cofferdam_store::confined::refusal;
use cofferdam_store::{Confined, files};
use rustix::fs::{self, OFlags, RenameFlags};
use rustix::io::Errno;

use crate::content::{Digest, Hasher, Side};
use crate::session::Session;

/// What is left free on the host's disk, unless that is over a tenth of it.
const RESERVE: u64 = 1 << 30;
const LONGEST_LINK: usize = 4096;

#[derive(Debug, Clone)]
pub(crate) struct Draft {
    pub(crate) inside: Stamp,
    pub(crate) content: Digest,
    name: String,
}

/// A folder at the tree's top, since a rename does not leave its disk.
pub(crate) struct Drafts {
    top: PathBuf,
    name: String,
    folder: Option<Confined>,
    count: u64,
}

impl Drafts {
    /// `key` tells this sandbox's from another's in the same workspace.
    pub(crate) fn new(top: &Path, key: &str) -> Self {
        Self {
            top: top.to_owned(),
            name: format!("{DRAFTS}s-{key}"),
            folder: None,
            count: 0,
        }
    }

    fn folder(&mut self) -> io::Result<&Confined> {
        let folder = match self.folder.take() {
            Some(folder) => folder,
            None => {
                files::remove(&self.top.join(&self.name))?;
                let folder = Confined::open(&self.top)?.make_folder(&self.name)?;
                folder.put(".gitignore", b"*\n", 0o644)?;
                folder
            }
        };
        Ok(self.folder.insert(folder))
    }

    fn next_name(&mut self) -> String {
        self.count += 1;
        self.count.to_string()
    }

    /// The outer error is the connection's.
    pub(crate) fn receive(
        &mut self,
        session: &mut Session,
        inside: Stamp,
    ) -> io::Result<io::Result<Draft>> {
        let (name, mut hasher) = (self.next_name(), Hasher::new(inside.kind));
        let (mut file, mut target) = (None, Vec::new());
        let received = receive_content(&mut session.from, |bytes| {
            hasher.add(bytes);
            let Kind::File { mode } = inside.kind else {
                return match target.len() + bytes.len() {
                    ..=LONGEST_LINK => target.write_all(bytes),
                    _ => Err(refusal("it is a link that is too long")),
                };
            };
            let folder = self.folder()?;
            check_room(folder)?;
            if file.is_none() {
                let new =
                    folder.open_file(&name, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL)?;
                new.set_permissions(Permissions::from_mode(mode & 0o775 | 0o400))?;
                file = Some(new);
            }
            file.iter_mut().try_for_each(|it| it.write_all(bytes))
        })?;
        Ok(received.and_then(|()| {
            if inside.kind == Kind::Link {
                fs::symlinkat(path_of(&target), self.folder()?, &name)?;
            }
            let content = hasher.finish();
            Ok(Draft {
                inside,
                content,
                name,
            })
        }))
    }

    /// Replaces `old` with `new`, either of which may be nothing. It fails as `ResourceBusy` if the
    /// host has something else there, or a folder that is not empty.
    pub(crate) fn land(
        &mut self,
        side: &Side<'_>,
        name: &[u8],
        old: Option<Stamp>,
        new: Option<&Draft>,
    ) -> io::Result<Option<Stamp>> {
        let (top, path) = (Confined::open(side.top)?, path_of(name));
        let file = new.filter(|it| it.inside.kind != Kind::Folder);
        let spare = file.map_or_else(|| self.next_name(), |it| it.name.clone());
        let in_drafts = self.top.join(&self.name).join(&spare);
        let drafted = || side.form.stamp(name, &in_drafts.symlink_metadata().ok()?);
        let ours = drafted();
        let (parent, last) = top.parent_of(path, new.is_some())?;
        let drafts = self.folder()?;
        let rename = |flags| fs::renameat_with(drafts, &spare, &parent, last, flags);
        // What was there is moved out first and checked then, so that no edit falls in between.
        let is_displaced = || old.zip(drafted()).is_some_and(|(old, it)| old.is_moved(it));
        let moved = match (old.map(|it| it.kind), file) {
            (Some(Kind::Folder), _) => fs::unlinkat(&parent, last, fs::AtFlags::REMOVEDIR)
                .and_then(|()| file.map_or(Ok(()), |_| rename(RenameFlags::NOREPLACE))),
            (Some(_), Some(_)) => {
                rename(RenameFlags::EXCHANGE).and_then(|()| match is_displaced() {
                    true => Ok(()),
                    false => rename(RenameFlags::EXCHANGE).and(Err(Errno::EXIST)),
                })
            }
            (Some(_), None) => {
                fs::renameat(&parent, last, drafts, &spare).and_then(|()| match is_displaced() {
                    true => Ok(()),
                    false => fs::renameat(drafts, &spare, &parent, last).and(Err(Errno::EXIST)),
                })
            }
            (None, Some(_)) => rename(RenameFlags::NOREPLACE),
            (None, None) => Ok(()),
        };
        match moved {
            // A network's disk may have only the plain rename.
            Err(Errno::INVAL | Errno::NOTSUP)
                if side.stamp(name).is_none_or(|it| Some(it) == old) =>
            {
                fs::renameat(drafts, &spare, &parent, last)?;
            }
            Err(Errno::EXIST | Errno::NOTEMPTY | Errno::NOENT) => {
                return Err(io::ErrorKind::ResourceBusy.into());
            }
            moved => moved?,
        }
        if new.is_some() && file.is_none() {
            return top.make_folder(path).map(|_| side.stamp(name));
        }
        // If an editor has been quicker, the stamp must not pass for that of its file.
        let is_ours = |it: &Stamp| ours.is_some_and(|ours| ours.is_moved(*it));
        Ok(side.stamp(name).filter(is_ours).or(ours))
    }
}

impl Drop for Drafts {
    fn drop(&mut self) {
        files::remove(&self.top.join(&self.name)).or_log("remove the drafts");
    }
}

fn check_room(folder: &Confined) -> io::Result<()> {
    let disk = fs::fstatvfs(folder)?;
    let [free, total] = [disk.f_bavail, disk.f_blocks].map(|it| it.saturating_mul(disk.f_frsize));
    match free < RESERVE.min(total / 10) {
        true => Err(io::Error::other("the host's disk is nearly full")),
        false => Ok(()),
    }
}
