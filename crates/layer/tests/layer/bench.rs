//! Tars that no careful writer would make, and a place to unpack them.

use std::fs::{self, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use cofferdam_layer::{Owners, unpack};
use tar::{EntryType, Header};

pub(crate) const TIME: u64 = 1_000_000_000;

#[derive(Clone, Default)]
pub(crate) struct Tar(pub(crate) Vec<u8>);

impl Tar {
    pub(crate) fn raw(
        mut self,
        kind: EntryType,
        name: &[u8],
        content: &[u8],
        change: impl FnOnce(&mut Header),
    ) -> Self {
        if name.len() > 100 {
            self = self.raw(EntryType::GNULongName, b"long", name, Header::set_cksum);
        }
        let (mut header, name) = (Header::new_gnu(), &name[..name.len().min(100)]);
        header.as_old_mut().name[..name.len()].copy_from_slice(name);
        header.set_entry_type(kind);
        header.set_mode(0o755);
        header.set_mtime(TIME);
        header.set_size(content.len() as u64);
        change(&mut header);
        header.set_cksum();
        self.0.extend([header.as_bytes(), content].concat());
        self.0.resize(self.0.len().next_multiple_of(512), 0);
        self
    }

    pub(crate) fn file(self, name: &str, content: &str) -> Self {
        self.raw(
            EntryType::Regular,
            name.as_bytes(),
            content.as_bytes(),
            |_| {},
        )
    }

    pub(crate) fn with_mode(self, kind: EntryType, name: &str, mode: u32) -> Self {
        self.raw(kind, name.as_bytes(), b"", |header| header.set_mode(mode))
    }

    pub(crate) fn folder(self, name: &str) -> Self {
        self.with_mode(EntryType::Directory, name, 0o777)
    }

    pub(crate) fn symlink(self, name: &str, target: &str) -> Self {
        self.pax("linkpath", target.as_bytes())
            .with_mode(EntryType::Symlink, name, 0o777)
    }

    pub(crate) fn hard_link(self, name: &str, target: &str) -> Self {
        self.pax("linkpath", target.as_bytes())
            .with_mode(EntryType::Link, name, 0o777)
    }

    pub(crate) fn pax(self, key: &str, value: &[u8]) -> Self {
        let length = key.len() + value.len() + 10;
        let record = [format!("{length:07} {key}=").as_bytes(), value, b"\n"].concat();
        self.raw(EntryType::XHeader, b"pax", &record, |_| {})
    }
}

/// `layer` and `outside/victim`, side by side.
pub(crate) struct Bench(tempfile::TempDir);

impl Bench {
    pub(crate) fn new() -> Self {
        let bench = Self(tempfile::tempdir().unwrap());
        fs::create_dir(bench.beside("outside")).unwrap();
        fs::write(bench.beside("outside/victim"), "safe").unwrap();
        bench
    }

    pub(crate) fn of(tar: &Tar) -> Self {
        let bench = Self::new();
        bench.unpack(tar).unwrap();
        bench
    }

    pub(crate) fn unpack(&self, tar: &Tar) -> io::Result<()> {
        let owners = if is_root() {
            Owners::Kept
        } else {
            Owners::Dropped
        };
        unpack(&tar.0[..], &self.beside("layer"), owners)
    }

    pub(crate) fn beside(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.beside("layer").join(name)
    }

    pub(crate) fn stat(&self, name: &str) -> Metadata {
        self.path(name).symlink_metadata().unwrap()
    }

    pub(crate) fn read(&self, name: impl AsRef<Path>) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub(crate) fn xattr(&self, name: &str, key: &str) -> Option<Vec<u8>> {
        let mut value = [0; 256];
        let length = rustix::fs::lgetxattr(self.path(name), key, &mut value).ok()?;
        Some(value[..length].to_vec())
    }

    pub(crate) fn is_opaque(&self, name: &str) -> bool {
        self.xattr(name, "user.overlay.opaque")
            .is_some_and(|value| value == b"y")
    }

    pub(crate) fn is_whiteout(&self, name: &str) -> bool {
        self.stat(name).file_type().is_char_device() && self.stat(name).rdev() == 0
    }

    /// All that can be seen of what lies outside the layer.
    pub(crate) fn surroundings(&self) -> String {
        let mut seen = String::new();
        for folder in ["", "outside"] {
            for entry in fs::read_dir(self.beside(folder))
                .into_iter()
                .flatten()
                .flatten()
            {
                let (name, it) = (entry.file_name(), entry.metadata().unwrap());
                let facts = (it.mode(), it.nlink(), it.len(), it.mtime(), it.uid());
                let is_marked =
                    rustix::fs::lgetxattr(entry.path(), "user.overlay.opaque", &mut [0; 8]).is_ok();
                if name != "layer" {
                    seen += &format!("{name:?} {facts:?} {is_marked}\n");
                }
            }
        }
        seen
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        fn unlock(path: &Path) {
            if path.symlink_metadata().is_ok_and(|it| it.is_dir()) {
                fs::set_permissions(path, Permissions::from_mode(0o700)).unwrap();
                fs::read_dir(path)
                    .unwrap()
                    .for_each(|entry| unlock(&entry.unwrap().path()));
            }
        }
        unlock(self.0.path());
    }
}

/// Not in a user namespace that maps only one id.
pub(crate) fn is_root() -> bool {
    let map = fs::read_to_string("/proc/self/uid_map").unwrap();
    rustix::process::geteuid().is_root() && map.split_whitespace().last() != Some("1")
}
