//! A sandbox's name, which is also part of a folder's, a container's and a git ref's.

use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::str::FromStr;

use cofferdam_diagnostic::Diagnose;
use cofferdam_store::digest;
use serde::{Deserialize, Serialize};

#[derive(
    Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema,
)]
pub struct Name(String);

impl Name {
    /// The folder's own name, for people, and a digest of its path.
    pub fn of_workspace(workspace: &Path) -> Self {
        let folder = workspace
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .to_ascii_lowercase();
        let words = folder
            .split(|c: char| !c.is_ascii_alphanumeric())
            .filter(|word| !word.is_empty());
        let stem: String = words
            .flat_map(|word| word.chars().chain(['-']))
            .take(24)
            .collect();
        let stem = if stem.is_empty() {
            "work"
        } else {
            stem.trim_end_matches('-')
        };
        Self(format!(
            "{stem}-{}",
            digest(workspace.as_os_str().as_bytes(), 12)
        ))
    }

    /// A new name for a sandbox that is thrown away, so that it touches nothing of this one.
    pub fn throwaway(&self) -> Self {
        Self(format!("{self}-rm{:08x}", fastrand::u32(..)))
    }

    pub fn is_throwaway_of(&self, kept: &Self) -> bool {
        self.0
            .strip_prefix(&kept.0)
            .is_some_and(|rest| rest.starts_with("-rm"))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

#[derive(Debug, thiserror::Error)]
#[error("`{0}` cannot name a sandbox")]
pub struct BadName(String);

impl Diagnose for BadName {
    fn code(&self) -> &'static str {
        "bad_name"
    }

    fn hint(&self) -> String {
        "use up to 63 letters, digits, `-`, `_` and inner single dots, starting with a letter or digit".into()
    }
}

impl FromStr for Name {
    type Err = BadName;

    fn from_str(name: &str) -> Result<Self, BadName> {
        let plain = |part: &str| {
            !part.is_empty()
                && part
                    .bytes()
                    .all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b))
        };
        let valid = name.len() <= 63
            && name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.split('.').all(plain)
            && !name.ends_with(".lock");
        if valid {
            Ok(Self(name.to_owned()))
        } else {
            Err(BadName(name.to_owned()))
        }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_folder_gets_a_valid_name_of_its_own() {
        let paths = [
            "/a/My App",
            "/b/My App",
            "/a/日本",
            "/a/..x.lock",
            &format!("/{}", "long-".repeat(40)),
        ];
        let names = paths.map(|path| Name::of_workspace(Path::new(path)));
        assert!(names[0].as_str().starts_with("my-app-") && names[0] != names[1]);
        for name in names {
            assert!(name.throwaway().is_throwaway_of(&name));
            name.throwaway().as_str().parse::<Name>().unwrap();
        }
    }

    #[test]
    fn a_name_that_could_leave_its_folder_or_break_a_ref_is_refused() {
        for name in [
            "",
            "..",
            "a/b",
            "-x",
            "a..b",
            "a.",
            "a.lock",
            "a b",
            "é",
            &"x".repeat(64),
        ] {
            assert!(name.parse::<Name>().is_err(), "{name}");
        }
        "Task_1.2-b".parse::<Name>().unwrap();
    }
}
