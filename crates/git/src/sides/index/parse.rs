//! Reads git's index format, versions 2 to 4. See gitformat-index(5).

use std::collections::BTreeSet;
use std::sync::Arc;

use super::entries::{Entries, Entry, GITLINK, INTENDED, PLAIN, SKIPPED};

const ASSUME_UNCHANGED: u16 = 0x8000;
const EXTENDED: u16 = 0x4000;
const SKIP_WORKTREE: u16 = 0x4000;
const INTENT_TO_ADD: u16 = 0x2000;
/// In version 4 a few bytes can stand for a long path. The entries may take this much more than
/// four times the file.
const SLACK: usize = 16 << 20;

#[derive(Debug, Clone, Default)]
pub(crate) struct Listing {
    pub(crate) entries: Arc<Entries>,
    /// The gitlinks that git would look into.
    pub(crate) open_gitlinks: BTreeSet<Vec<u8>>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Unlisted {
    /// It is split or sparse, or has some other extension that a reader must know.
    #[error("it needs an unknown extension")]
    Indirect,
    #[error("{0}")]
    Damaged(&'static str),
}

const SHORT: Unlisted = Unlisted::Damaged("it is cut short");

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn take(&mut self, count: usize) -> Result<&'a [u8], Unlisted> {
        self.0.split_off(..count).ok_or(SHORT)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], Unlisted> {
        self.take(N)?.try_into().map_err(|_| SHORT)
    }

    fn number(&mut self) -> Result<usize, Unlisted> {
        Ok(u32::from_be_bytes(self.array()?) as usize)
    }

    fn flags(&mut self) -> Result<u16, Unlisted> {
        Ok(u16::from_be_bytes(self.array()?))
    }

    fn varint(&mut self) -> Result<usize, Unlisted> {
        let mut value = 0_usize;
        loop {
            let [byte] = self.array()?;
            value = value.saturating_add(usize::from(byte & 0x7f));
            if byte < 0x80 {
                return Ok(value);
            }
            value = value.saturating_add(1).saturating_mul(0x80);
        }
    }

    /// One entry. `path` holds the last one's, and gets this one's.
    fn record(
        &mut self,
        version: usize,
        hash: usize,
        path: &mut Vec<u8>,
    ) -> Result<Record<'a>, Unlisted> {
        let left = self.0.len();
        self.take(24)?;
        let mode = self.number()?;
        self.take(12)?;
        let (oid, flags) = (self.take(hash)?, self.flags()?);
        let more = if flags & EXTENDED == 0 {
            0
        } else {
            self.flags()?
        };
        let dropped = if version == 4 {
            self.varint()?
        } else {
            path.len()
        };
        path.truncate(path.len().checked_sub(dropped).ok_or(SHORT)?);
        let length = self.0.iter().position(|byte| *byte == 0).ok_or(SHORT)?;
        path.extend_from_slice(self.take(length)?);
        self.take(if version == 4 {
            1
        } else {
            8 - (left - self.0.len()) % 8
        })?;
        Ok(Record {
            mode,
            oid,
            flags,
            more,
        })
    }
}

struct Record<'a> {
    mode: usize,
    oid: &'a [u8],
    flags: u16,
    more: u16,
}

impl Record<'_> {
    fn stage(&self) -> u8 {
        (self.flags >> 12 & 3) as u8
    }

    fn mode(&self) -> Option<&'static str> {
        match self.mode >> 12 {
            0o10 if self.mode & 0o100 == 0 => Some("100644"),
            0o10 => Some("100755"),
            0o12 => Some("120000"),
            0o16 => Some(GITLINK),
            _ => None,
        }
    }

    fn mark(&self, sparse: bool) -> &'static str {
        match self.stage() {
            0 if self.more & INTENT_TO_ADD != 0 && self.mode() != Some(GITLINK) => INTENDED,
            0 if self.more & SKIP_WORKTREE != 0 && sparse => SKIPPED,
            _ => PLAIN,
        }
    }

    fn is_open_gitlink(&self) -> bool {
        let is_closed = self.flags & ASSUME_UNCHANGED != 0 || self.more & SKIP_WORKTREE != 0;
        self.mode() == Some(GITLINK) && self.stage() == 0 && !is_closed
    }

    fn append_to(&self, entry: &mut Vec<u8>) {
        const DIGITS: &[u8; 16] = b"0123456789abcdef";
        entry.extend_from_slice(self.mode().unwrap_or_default().as_bytes());
        let start = entry.len() + 1;
        entry.resize(start + 2 * self.oid.len() + 1, b' ');
        for (pair, byte) in entry[start..].as_chunks_mut().0.iter_mut().zip(self.oid) {
            *pair = [
                DIGITS[usize::from(byte >> 4)],
                DIGITS[usize::from(byte & 15)],
            ];
        }
        entry.push(b'0' + self.stage());
    }
}

fn push(entries: &mut Entries, entry: &[u8], path: &[u8]) {
    if entry.ends_with(b"0") {
        entries.push(entry, path);
    } else if !entry.is_empty() {
        let mut entry = Entry::of(entry);
        if entry.is_gitlink() {
            entry.settle_gitlink();
        }
        entries.push(entry.0.as_bytes(), path);
    }
}

/// `hash` is the bytes of an object's id. The skip-worktree flag counts only if `sparse`: elsewhere
/// it would hide a changed file from the user.
pub(crate) fn parse(file: &[u8], hash: usize, sparse: bool) -> Result<Listing, Unlisted> {
    if file.is_empty() {
        return Ok(Listing::default());
    }
    let mut reader = Reader(&file[..file.len().checked_sub(hash).ok_or(SHORT)?]);
    let (b"DIRC", version @ 2..=4) = (&reader.array()?, reader.number()?) else {
        return Err(Unlisted::Damaged("it is not an index of a known version"));
    };
    let count = reader.number()?;
    let mut entries = Entries::with_capacity(count.min(file.len() / 64), file.len());
    let (mut open_gitlinks, mut fault) = (BTreeSet::new(), None);
    let (mut path, mut last, mut entry, mut last_stage) = (Vec::new(), Vec::new(), Vec::new(), 0);
    let mut budget = 4 * file.len() + SLACK;
    for _ in 0..count {
        let record = reader.record(version, hash, &mut path)?;
        budget = (budget.checked_sub(path.len() + 3 * hash))
            .ok_or(Unlisted::Damaged("its paths are too long"))?;
        if record.mode().is_none() || record.oid.iter().all(|byte| *byte == 0) {
            fault = Some("an entry has a bad mode or no object");
        } else if path > last {
            push(&mut entries, &entry, &last);
            last.clone_from(&path);
            entry.clear();
            entry.extend_from_slice(record.mark(sparse).as_bytes());
        } else if path == last && (1..record.stage()).contains(&last_stage) {
            entry.push(b',');
        } else {
            fault = Some("its entries are out of order");
        }
        if fault.is_none() {
            record.append_to(&mut entry);
            last_stage = record.stage();
            open_gitlinks.extend(record.is_open_gitlink().then(|| path.clone()));
        }
    }
    // The entries of a split or a sparse index look faulty until its extension is reached.
    while !reader.0.is_empty() {
        let (name, length) = (reader.array::<4>()?, reader.number()?);
        reader.take(length)?;
        if !name[0].is_ascii_uppercase() {
            return Err(Unlisted::Indirect);
        }
    }
    if let Some(why) = fault {
        return Err(Unlisted::Damaged(why));
    }
    push(&mut entries, &entry, &last);
    Ok(Listing {
        entries: entries.into(),
        open_gitlinks,
    })
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use cofferdam_testkit::Finish;

    use super::*;

    /// The index, and git's own list of it.
    fn sample(format: &str, version: u8) -> (Vec<u8>, String) {
        let script = format!(
            r#"git init -q --object-format={format}; id=$(echo x | git hash-object -w --stdin)
            long=$(printf 'folder/%.0s' $(seq 700))
            printf "%s $id %s\t%s\n" 100644 0 a 100755 0 a.b 120000 0 ab/link 160000 0 module \
                100644 1 both 100644 3 both 100644 0 ${{long}}x 100644 0 skipped | git update-index --index-info
            touch new; git add -N new; git update-index --skip-worktree skipped
            git update-index --index-version {version}; git ls-files --stage"#
        );
        let folder = tempfile::tempdir().unwrap();
        let listed = Command::new("sh")
            .args(["-ec", &script])
            .current_dir(&folder)
            .ok();
        (
            std::fs::read(folder.path().join(".git/index")).unwrap(),
            listed,
        )
    }

    #[test]
    fn it_lists_what_git_lists() {
        for (format, hash, version) in [("sha1", 20, 3), ("sha1", 20, 4), ("sha256", 32, 4)] {
            let (file, expected) = sample(format, version);
            let listing = parse(&file, hash, true).unwrap();
            let (mut lines, mut marks) = (Vec::new(), String::new());
            for (path, entry) in listing.entries.starting_at(b"") {
                let path = str::from_utf8(path).unwrap();
                lines.extend(entry.stages().map(|stage| format!("{stage}\t{path}")));
                marks += &entry.0[..1];
            }
            assert_eq!((lines.join("\n"), &*marks), (expected, "HHHHHHNS"));
            assert_eq!(Vec::from_iter(listing.open_gitlinks), [b"module"]);
        }
    }

    #[test]
    fn what_it_lists_of_a_damaged_file_is_in_order() {
        let (mut random, mut refused) = (fastrand::Rng::with_seed(4), 0);
        for (file, _) in [sample("sha1", 3), sample("sha1", 4)] {
            for _ in 0..1000 {
                let mut file = file.clone();
                file[random.usize(..600)] = random.u8(..);
                match parse(&file, 20, true) {
                    Ok(it) => assert_eq!(
                        Entries::from_bytes(it.entries.as_bytes()).as_ref(),
                        Some(&*it.entries)
                    ),
                    Err(_) => refused += 1,
                }
            }
        }
        assert!((50..1900).contains(&refused), "{refused}");
    }

    #[test]
    fn short_entries_cannot_stand_for_endless_paths() {
        let mut file = b"DIRC\0\0\0\x04\0\0\xff\xff".to_vec();
        for length in [100_000].into_iter().chain([1; 1000]) {
            file.extend(
                [
                    &[0; 26][..],
                    b"\x81\xa4",
                    &[1; 32],
                    &[0; 3],
                    &vec![b'a'; length],
                    b"\0",
                ]
                .concat(),
            );
        }
        assert_eq!(
            parse(&file, 20, false).unwrap_err(),
            Unlisted::Damaged("its paths are too long")
        );
    }
}
