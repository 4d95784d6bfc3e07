//! Object ids and ref names, checked before they reach a command line or a path. A name is held as
//! its [`spelling`].

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::disk::spelling;

pub(crate) const BRANCHES: &str = "refs/heads/";
pub(crate) const REMOTES: &str = "refs/remotes/";
pub(crate) const PARKING: &str = "refs/cofferdam/";
pub(crate) const MAX_NAME: usize = 1024;
/// They belong to one worktree, or to an operation in progress.
const UNSHARED: [&str; 5] = [
    "refs/stash",
    "refs/bisect",
    "refs/worktree",
    "refs/rewritten",
    "refs/prefetch",
];

/// Which refs a sandbox shares with the host. Of the parked ones, it sees only its own.
#[derive(Debug, Clone)]
pub(crate) struct Scope {
    /// `refs/cofferdam/NAME/`
    pub(crate) parking: String,
}

impl Scope {
    /// It covers every ref, shared or not.
    pub(crate) const ALL: Self = Self {
        parking: String::new(),
    };

    pub(crate) fn covers(&self, name: &str) -> bool {
        let under = |top: &str| {
            name.strip_prefix(top)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        let is_others = name.starts_with(PARKING) && !under(self.parking.trim_end_matches('/'));
        self.parking.is_empty() || !(is_others || UNSHARED.into_iter().any(under))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Oid(String);

impl Oid {
    pub(crate) fn is_valid(text: &str) -> bool {
        matches!(text.len(), 40 | 64) && is_hex(text) && text.bytes().any(|digit| digit != b'0')
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        Self::is_valid(text).then(|| Self(text.to_owned()))
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn short(&self) -> &str {
        self.0.get(..12).unwrap_or(&self.0)
    }
}

impl fmt::Display for Oid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Head {
    /// The full name of a branch, which may be unborn.
    Branch(String),
    Detached(Oid),
}

impl Head {
    pub(crate) fn parse(content: &[u8]) -> Option<Self> {
        let text = spelling::spell(content.trim_ascii());
        match text.strip_prefix("ref: ") {
            Some(name) => (name.starts_with(BRANCHES) && is_ref_name(name))
                .then(|| Self::Branch(name.to_owned())),
            None => Oid::parse(&text).map(Self::Detached),
        }
    }

    pub(crate) fn render(&self) -> Vec<u8> {
        match self {
            Self::Branch(name) => pointer_to(name),
            Self::Detached(oid) => format!("{oid}\n").into(),
        }
    }

    pub(crate) fn branch(&self) -> Option<&str> {
        match self {
            Self::Branch(name) => Some(name),
            Self::Detached(_) => None,
        }
    }
}

/// The content of a symbolic ref's file.
pub(crate) fn pointer_to(name: &str) -> Vec<u8> {
    [b"ref: ", &*spelling::bytes(name), b"\n"].concat()
}

pub(crate) fn is_hex(text: &str) -> bool {
    // With no early exit, this is vectorised.
    text.bytes().fold(true, |all, digit| {
        all & matches!(digit, b'0'..=b'9' | b'a'..=b'f')
    })
}

/// The rules of `git check-ref-format`, for a name under `refs/`.
pub(crate) fn is_ref_name(name: &str) -> bool {
    let name = &*spelling::bytes(name);
    let sound = |at: usize, before: u8, byte: u8| match byte {
        0..=b' ' | 0x7f | b'~' | b'^' | b':' | b'?' | b'*' | b'[' | b'\\' => false,
        b'/' => before != b'/' && !name[..at].ends_with(b".lock"),
        b'.' => before != b'/' && before != b'.',
        b'{' => before != b'@',
        _ => true,
    };
    name.starts_with(b"refs/")
        && !(matches!(name.last(), Some(b'/' | b'.')) || name.ends_with(b".lock"))
        && name
            .array_windows()
            .zip(1..)
            .all(|([before, byte], at)| sound(at, *before, *byte))
}

pub(crate) fn short_branch(name: &str) -> &str {
    name.strip_prefix(BRANCHES).unwrap_or(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ref_names_are_judged_as_git_judges_them() {
        let pieces = [
            "a", "a", "é", "/", ".", ".lock", "@", "{", " ", "\n", "~", "*", "\\", "-", "\"",
            "\x7f", r"\351",
        ];
        let mut random = fastrand::Rng::with_seed(4);
        let tail = |_| {
            (0..random.usize(1..5))
                .map(|_| pieces[random.usize(..pieces.len())])
                .collect()
        };
        let mut accepted = 0;
        for tail in (0..600)
            .map(tail)
            .collect::<std::collections::BTreeSet<String>>()
        {
            let name = format!("refs/heads/{tail}");
            let git = std::process::Command::new("git")
                .arg("check-ref-format")
                .arg(spelling::os(&name))
                .status()
                .unwrap();
            assert_eq!(is_ref_name(&name), git.success(), "{name:?}");
            accepted += usize::from(git.success());
        }
        assert!(accepted > 20);
    }
}
