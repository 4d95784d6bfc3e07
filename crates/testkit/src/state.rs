//! Restores the files that an earlier release left, as `states/record.py` wrote them down.
//!
//! A recording is a list of entries in the order of their change times. Each starts with a line of
//! `=== KIND MODE PATH`, or of `=== moment N` for a time that a later entry names. What depends on
//! the folder or the engine is in `<<…>>`.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

use crate::{Scratch, eventually};

impl Scratch {
    /// Restores `states/RELEASE.txt`, as if its sandboxes had run `image` on `engine`.
    pub fn with_state(self, release: &str, engine: &str, image: &str) -> Self {
        let file = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("states/{release}.txt"));
        let recording = format!("\n{}", fs::read_to_string(file).unwrap());
        let mut moments: Vec<i64> = Vec::new();
        for entry in recording
            .strip_suffix('\n')
            .unwrap()
            .split("\n=== ")
            .skip(1)
        {
            let entry = fill(entry, |words| match words {
                ["root"] => self.path("work").parent().unwrap().display().to_string(),
                ["engine"] => engine.to_owned(),
                ["image"] => image.to_owned(),
                ["moment", index] => moments[index.parse::<usize>().unwrap()].to_string(),
                ["sha256", length, text] => {
                    let digest = Sha256::digest(self.path(text).to_str().unwrap());
                    format!("{digest:x}")[..length.parse().unwrap()].to_owned()
                }
                _ => panic!("unknown placeholder {words:?}"),
            });
            let (head, body) = entry.split_once('\n').unwrap_or((&entry, ""));
            match head.splitn(3, ' ').collect::<Vec<_>>()[..] {
                ["moment", _] => {
                    moments.push(self.next_tick());
                    self.next_tick();
                }
                [kind, mode, path] => self.restore(kind, mode, path, body),
                _ => panic!("unknown entry {head}"),
            }
        }
        self
    }

    fn restore(&self, kind: &str, mode: &str, path: &str, body: &str) {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        match kind {
            "link" => return symlink(body, path).unwrap(),
            "folder" => fs::create_dir_all(&path).unwrap(),
            "text" => fs::write(&path, body).unwrap(),
            "base64" => fs::write(&path, BASE64_STANDARD.decode(body).unwrap()).unwrap(),
            _ => panic!("unknown kind {kind}"),
        }
        let mode = u32::from_str_radix(mode, 8).unwrap();
        fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
    }

    /// Waits until the clock that stamps files has moved on, and returns its nanoseconds.
    fn next_tick(&self) -> i64 {
        let now = || {
            let found = self.write("clock", "tick").metadata().unwrap();
            found.ctime() * 1_000_000_000 + found.ctime_nsec()
        };
        let first = now();
        eventually("the clock moves on", || now() > first);
        now()
    }
}

/// Replaces each `<<WORD…>>`.
fn fill(text: &str, value: impl Fn(&[&str]) -> String) -> String {
    let mut pieces = text.split("<<");
    let mut filled = pieces.next().unwrap().to_owned();
    for piece in pieces {
        let (placeholder, rest) = piece.split_once(">>").unwrap();
        filled += &value(&placeholder.split(' ').collect::<Vec<_>>());
        filled += rest;
    }
    filled
}
