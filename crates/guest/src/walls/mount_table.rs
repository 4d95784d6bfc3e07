//! The kernel's list of this container's mounts.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

pub(super) struct MountTable(Vec<Line>);

struct Line {
    point: PathBuf,
    read_only: bool,
    is_sysbox: bool,
}

impl MountTable {
    pub(super) fn read() -> Self {
        Self::parse(&std::fs::read("/proc/self/mountinfo").unwrap_or_default())
    }

    fn parse(text: &[u8]) -> Self {
        let line = |line: &[u8]| {
            let mut fields = line.split(|byte| *byte == b' ').skip(4);
            Some(Line {
                point: unescape(fields.next()?),
                read_only: fields.next()?.starts_with(b"ro"),
                is_sysbox: fields.any(|field| field == b"sysboxfs"),
            })
        };
        Self(text.split(|byte| *byte == b'\n').filter_map(line).collect())
    }

    pub(super) fn points(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().map(|line| line.point.as_path())
    }

    /// Whether the last mount at this real path is read-only. `None` if there is none.
    pub(super) fn is_read_only(&self, path: &Path) -> Option<bool> {
        Some(self.0.iter().rfind(|line| line.point == path)?.read_only)
    }

    /// Docker Desktop can put every container under Sysbox, whose root has all capabilities in a
    /// namespace of its own.
    pub(super) fn is_sysbox(&self) -> bool {
        self.0.iter().any(|line| line.is_sysbox)
    }
}

/// A space, a tab, a line break and a backslash are written in octal.
fn unescape(mut field: &[u8]) -> PathBuf {
    let mut bytes = Vec::new();
    loop {
        let (byte, rest) = match field {
            [
                b'\\',
                a @ b'0'..=b'1',
                b @ b'0'..=b'7',
                c @ b'0'..=b'7',
                rest @ ..,
            ] => ((a & 7) << 6 | (b & 7) << 3 | c & 7, rest),
            [byte, rest @ ..] => (*byte, rest),
            [] => return OsString::from_vec(bytes).into(),
        };
        bytes.push(byte);
        field = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn odd_names_are_read_and_the_last_mount_counts() {
        let table = MountTable::parse(
            b"1 0 8:1 /x /a\\040b\\012\\134 rw,relatime shared:1 - ext4 /dev/a ro\n\
              2 1 0:9 / /c rw  - 9p none rw\n3 2 0:9 / /c ro - tmpfs none ro\n",
        );
        let found = ["/a b\n\\", "/c", "/d"].map(|path| table.is_read_only(path.as_ref()));
        assert_eq!(found, [Some(false), Some(true), None]);
        assert!(!table.is_sysbox());
        assert!(
            MountTable::parse(b"4 1 0:5 /proc/sys /proc/sys rw - fuse sysboxfs rw").is_sysbox()
        );
    }
}
