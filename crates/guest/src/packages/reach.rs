//! Refuses an install that would read, as root, a file that the user can write.

use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::apt::OWN_FOLDER;

/// What apt, dpkg and packages' scripts run or obey.
const SYSTEM: [&str; 15] = [
    "/bin",
    "/etc",
    "/lib",
    "/sbin",
    "/usr/bin",
    "/usr/lib",
    "/usr/libexec",
    "/usr/local/lib",
    "/usr/sbin",
    "/usr/share",
    "/var/cache/apt",
    "/var/cache/debconf",
    "/var/lib/apt",
    "/var/lib/dpkg",
    OWN_FOLDER,
];
/// Links in these are followed. Elsewhere some lead into the home on purpose.
const SETTINGS: [&str; 2] = ["/etc/apt", "/etc/dpkg"];
/// Images give these to their user, and no package's script reads them.
const PASSED_OVER: &str = "node_modules";

pub(super) struct Reach {
    uid: u32,
    groups: Vec<u32>,
}

impl Reach {
    /// `ids` is the uid and then the groups, with commas between.
    pub(super) fn of(ids: &str) -> io::Result<Self> {
        let ids: Result<Vec<u32>, _> = ids.split(',').map(str::parse).collect();
        let mut groups = ids.map_err(io::Error::other)?;
        let uid = groups.remove(0);
        Ok(Self { uid, groups })
    }

    pub(super) fn check_system(&self) -> io::Result<()> {
        // Where /bin is a link into /usr, the walk stops at it.
        for top in SYSTEM.map(Path::new) {
            self.check_above(top)?;
            self.walk(top)?;
        }
        Ok(())
    }

    pub(super) fn check_trees(&self, tops: &[PathBuf]) -> io::Result<()> {
        tops.iter().try_for_each(|top| self.check_target(top))
    }

    /// What `path` leads to, or would lead to once the user had made it.
    fn check_target(&self, path: &Path) -> io::Result<()> {
        self.check_above(path)?;
        match path.canonicalize() {
            Ok(real) => self.check_above(&real).and_then(|()| self.walk(&real)),
            Err(_) if path.is_symlink() => Err(refusal(path)),
            Err(_) => Ok(()),
        }
    }

    fn check_above(&self, path: &Path) -> io::Result<()> {
        let is_open = |folder: &&Path| folder.metadata().is_ok_and(|it| self.may_write(&it));
        let open = path.ancestors().skip(1).find(is_open);
        open.map_or(Ok(()), |folder| Err(refusal(folder)))
    }

    fn walk(&self, path: &Path) -> io::Result<()> {
        let found = match fs_err::symlink_metadata(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            found => found?,
        };
        if found.is_symlink() {
            return self.check_link(path);
        }
        if !(found.is_dir() || found.is_file()) || path.ends_with(PASSED_OVER) {
            return Ok(());
        }
        if self.may_write(&found) {
            return Err(refusal(path));
        }
        if found.is_dir() {
            for entry in fs_err::read_dir(path)? {
                self.walk(&entry?.path())?;
            }
        }
        Ok(())
    }

    fn check_link(&self, link: &Path) -> io::Result<()> {
        if !SETTINGS.iter().any(|top| link.starts_with(top)) {
            return Ok(());
        }
        // The user could turn a link on the way, wherever it leads now.
        self.check_above(&link.with_file_name(fs_err::read_link(link)?))?;
        match link.canonicalize() {
            Ok(real) if SYSTEM.iter().any(|top| real.starts_with(top)) => Ok(()),
            _ => self.check_target(link),
        }
    }

    fn may_write(&self, found: &Metadata) -> bool {
        let is_member = self.groups.contains(&found.gid());
        found.uid() == self.uid
            || found.mode() & 0o002 != 0
            || (is_member && found.mode() & 0o020 != 0)
    }
}

fn refusal(path: &Path) -> io::Error {
    io::Error::other(format!(
        "nothing is installed, since you can change {}, which root would obey; \
         ask the user to start the sandbox with --apt PACKAGE",
        path.display()
    ))
}
