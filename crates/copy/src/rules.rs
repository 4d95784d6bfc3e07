//! Which paths of a tree cross.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::os::unix::ffi::OsStrExt;

use cofferdam_git::Tracking;
use cofferdam_replica::{DRAFTS, Name, join, path_of};
use cofferdam_store::Confined;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::layout::{Part, Purpose};
use crate::ledger::Agreed;

/// In the name of the file that the sandbox's version waits in.
pub(crate) const ASIDE: &str = ".from-sandbox";
pub(crate) const IGNORE_FILE: &str = ".gitignore";
const LONGEST_IGNORE_FILE: u64 = 1 << 20;
/// Of all ignore files together, which the sandbox can write.
const MAX_PATTERNS: usize = 100_000;
const LONGEST_PATH: usize = 4096;
const DEEPEST: usize = 128;
/// What a package manager would fetch again.
const CACHES: [&str; 12] = [
    ".bun/install",
    ".cache",
    ".cargo/git",
    ".cargo/registry",
    ".gradle",
    ".local/share/pnpm",
    ".local/share/uv",
    ".m2/repository",
    ".npm",
    ".nuget/packages",
    ".rustup",
    "go/pkg",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verdict {
    Crosses,
    Ignored,
    /// It is another mount's, or a mask's.
    Apart,
    Refused(&'static str),
}

/// For one pass. It reads each ignore file once.
pub(crate) struct Rules<'a> {
    part: &'a Part,
    /// In lower case, since the host's disk may ignore it.
    holes: BTreeSet<String>,
    checkouts: &'a [Tracking],
    /// What has crossed goes on doing so.
    known: &'a BTreeMap<Name, Agreed>,
    patterns: HashMap<Name, Gitignore>,
    pattern_count: usize,
    folders: HashMap<Name, Verdict>,
}

impl<'a> Rules<'a> {
    pub(crate) fn new(
        part: &'a Part,
        checkouts: &'a [Tracking],
        known: &'a BTreeMap<Name, Agreed>,
    ) -> Self {
        Self {
            part,
            holes: holes(part).map(folded).collect(),
            checkouts,
            known,
            patterns: HashMap::new(),
            pattern_count: 0,
            folders: HashMap::new(),
        }
    }

    pub(crate) fn judge(&mut self, name: &[u8], is_folder: bool) -> Verdict {
        let parts = || name.split(|byte| *byte == b'/');
        let is_unfit = |part: &[u8]| {
            matches!(part, b"" | b"." | b"..")
                || part.contains(&0)
                || part.to_ascii_lowercase().starts_with(DRAFTS.as_bytes())
        };
        if name.len() > LONGEST_PATH || parts().count() > DEEPEST || parts().any(is_unfit) {
            return Verdict::Refused("its path is not a plain one");
        }
        match self.by_path(name, is_folder) {
            Verdict::Ignored if self.is_kept(name) => Verdict::Crosses,
            verdict => verdict,
        }
    }

    fn by_path(&mut self, name: &[u8], is_folder: bool) -> Verdict {
        if let Some(verdict) = self.folders.get(name).filter(|_| is_folder) {
            return *verdict;
        }
        let (folder, last) = split(name);
        let above = folder.map_or(Verdict::Crosses, |it| self.by_path(it, true));
        let is_checkout = |name: &[u8]| self.checkouts.iter().any(|it| it.folder == name);
        let verdict = match above {
            Verdict::Apart | Verdict::Refused(_) => above,
            _ if self.holes.contains(&folded(name)) => Verdict::Apart,
            _ if !matches!(self.part.purpose, Purpose::Workspace(_)) => Verdict::Crosses,
            _ if is_git(last) && above == Verdict::Ignored => Verdict::Apart,
            _ if is_git(last) => Verdict::Refused("a nested repository's history is not copied"),
            _ if is_folder && is_checkout(name) => Verdict::Crosses,
            // As git does, it leaves the host's other clones and worktrees alone.
            _ if is_folder && join(&self.part.source, name).join(".git").exists() => Verdict::Apart,
            Verdict::Crosses if !self.is_ignored(name, is_folder) => Verdict::Crosses,
            Verdict::Crosses | Verdict::Ignored => Verdict::Ignored,
        };
        if is_folder {
            self.folders.insert(name.to_vec(), verdict);
        }
        verdict
    }

    /// Whether it, or something in it, is tracked or has crossed before.
    fn is_kept(&self, name: &[u8]) -> bool {
        let inner = [name, b"/"].concat();
        let is_inner = |next: Option<&Name>| next.is_some_and(|it| it.starts_with(&inner));
        self.known.contains_key(name)
            || self.checkouts.iter().any(|it| {
                it.tracked.contains(name) || is_inner(it.tracked.range(inner.clone()..).next())
            })
    }

    fn is_ignored(&mut self, name: &[u8], is_folder: bool) -> bool {
        let mut rest = name;
        while !rest.is_empty() && !self.checkouts.is_empty() {
            rest = split(rest).0.unwrap_or_default();
            let checkout = self.checkouts.iter().find(|it| it.folder == rest);
            if !self.patterns.contains_key(rest) {
                let patterns = self
                    .read(rest, checkout)
                    .unwrap_or_else(|_| Gitignore::empty());
                self.patterns.insert(rest.to_vec(), patterns);
            }
            let below = &name[rest.len() + usize::from(!rest.is_empty())..];
            let found = self.patterns[rest].matched(path_of(below), is_folder);
            if !found.is_none() || checkout.is_some() {
                return found.is_ignore();
            }
        }
        false
    }

    fn read(&mut self, folder: &[u8], checkout: Option<&Tracking>) -> io::Result<Gitignore> {
        let file = path_of(folder).join(IGNORE_FILE);
        let own = Confined::open(&self.part.source)?.read(file, LONGEST_IGNORE_FILE);
        let own = own.ok().flatten().unwrap_or_default();
        let general = checkout.map_or(&[][..], |it| &it.excludes);
        let mut builder = GitignoreBuilder::new(".");
        for text in [general, &own].map(String::from_utf8_lossy) {
            let lines = text.trim_start_matches('\u{feff}').lines();
            for line in lines.take(MAX_PATTERNS - self.pattern_count) {
                self.pattern_count += 1;
                // Git knows no alternatives in braces, and passes over a line that is no pattern.
                let _ = builder.add_line(None, &line.replace('{', "\\{").replace('}', "\\}"));
            }
        }
        builder.build().map_err(io::Error::other)
    }
}

/// The paths of a tree that never cross as its own.
pub(crate) fn holes(part: &Part) -> impl Iterator<Item = &[u8]> {
    let caches = CACHES
        .iter()
        .filter(|_| matches!(part.purpose, Purpose::Home));
    let mounts = part.holes.iter().map(|it| it.as_os_str().as_bytes());
    mounts.chain(caches.map(|it| it.as_bytes()))
}

/// Its folder, if it has one, and its last part.
pub(crate) fn split(name: &[u8]) -> (Option<&[u8]>, &[u8]) {
    match name.iter().rposition(|byte| *byte == b'/') {
        Some(at) => (Some(&name[..at]), &name[at + 1..]),
        None => (None, name),
    }
}

/// As any disk may read it: in one case, and without the characters that macOS passes over.
fn folded(name: &[u8]) -> String {
    let is_seen = |it: &char| !matches!(*it, '\u{200c}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{206a}'..='\u{206f}' | '\u{feff}');
    let text = String::from_utf8_lossy(name);
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    let seen = text.chars().filter(is_seen).flat_map(char::to_uppercase);
    let lower = seen.flat_map(char::to_lowercase);
    unicode_normalization::UnicodeNormalization::nfd(lower).collect()
}

/// Under any spelling, Windows's too.
fn is_git(last: &[u8]) -> bool {
    let last = folded(last);
    let stem = last.split([':', '\\']).next().unwrap_or_default();
    matches!(stem.trim_end_matches(['.', ' ']), ".git" | "git~1")
}
