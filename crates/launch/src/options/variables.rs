//! Which of the host's variables go in.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use cofferdam_diagnostic::Failure;
use cofferdam_store::text;
use cofferdam_wire::Environment;
use serde::{Deserialize, Serialize};

use crate::error::LaunchError;

/// These describe the terminal and the user's language, and name nothing on the host.
const FLOOR: [&str; 12] = [
    "TERM",
    "COLORTERM",
    "TERM_PROGRAM",
    "TERM_PROGRAM_VERSION",
    "NO_COLOR",
    "TZ",
    "LANG",
    "LANGUAGE",
    "LC_ALL",
    "LC_CTYPE",
    "LC_MESSAGES",
    "LC_COLLATE",
];

/// Without a value, it takes the host's, and stays unset if the host has none.
#[derive(Clone, Serialize, Deserialize)]
pub struct Variable {
    name: String,
    pub(crate) value: Option<OsString>,
}

impl Variable {
    /// Reads `NAME[=VALUE]`.
    pub fn parse(text: &OsStr) -> Result<Self, LaunchError> {
        let mut parts = text
            .as_bytes()
            .splitn(2, |&byte| byte == b'=')
            .map(OsStr::from_bytes);
        let named = Self::named(&parts.next().unwrap_or_default().to_string_lossy(), "--env")?;
        Ok(Self {
            value: parts.next().map(OsStr::to_owned),
            ..named
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    fn named(name: &str, place: &str) -> Result<Self, LaunchError> {
        let valid = name.starts_with(|c: char| !c.is_ascii_digit())
            && name
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        if valid {
            return Ok(Self {
                name: name.to_owned(),
                value: None,
            });
        }
        // What follows `=` may be a secret.
        let name = name
            .split_once('=')
            .map_or(name.to_owned(), |(name, _)| format!("{name}=…"));
        Err(LaunchError::BadVariable {
            place: place.to_owned(),
            name,
        })
    }
}

/// One name a line. Blank lines and lines that start with `#` are skipped.
pub fn read_allowlist(path: &Path) -> Result<Vec<Variable>, Failure> {
    (text::read(path)?.lines().map(str::trim).zip(1..))
        .filter(|(line, _)| !line.is_empty() && !line.starts_with('#'))
        .map(|(line, number)| {
            Ok(Variable::named(
                line,
                &format!("{}:{number}", path.display()),
            )?)
        })
        .collect()
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct VariableOptions {
    pub named: Vec<Variable>,
    /// As if they were in the allowlist. An agent's key among those stays on the host.
    pub listed: Vec<Variable>,
    pub allowlist: Option<PathBuf>,
}

impl VariableOptions {
    pub(crate) fn all_listed(&self) -> Result<Vec<Variable>, Failure> {
        let of_file = self
            .allowlist
            .as_deref()
            .map_or(Ok(Vec::new()), read_allowlist)?;
        Ok([of_file, self.listed.clone()].concat())
    }

    /// With their values from this process.
    pub fn environment(&self) -> Result<Environment, Failure> {
        Ok(self.environment_with(self.all_listed()?))
    }

    pub(crate) fn environment_with(&self, listed: Vec<Variable>) -> Environment {
        let named = listed.into_iter().chain(self.named.clone());
        let mut env = select(&std::env::vars_os().collect(), named);
        super::zone::add(&mut env);
        env
    }

    /// Whether it goes in without being named. A project's own value replaces such a one.
    pub(crate) fn is_unasked(&self, name: &str) -> bool {
        FLOOR.contains(&name) && self.named.iter().all(|variable| variable.name != name)
    }
}

/// The floor, and then `named`. A later one wins.
fn select(
    host: &HashMap<OsString, OsString>,
    named: impl Iterator<Item = Variable>,
) -> Environment {
    let floor = FLOOR.into_iter().map(|name| Variable {
        name: name.to_owned(),
        value: None,
    });
    floor
        .chain(named)
        .filter_map(|Variable { name, value }| {
            let value = value.or_else(|| host.get(OsStr::new(&name)).cloned())?;
            Some((name, value))
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_floor_and_named_variables_go_in() {
        let host = [
            ("TERM", "t"),
            ("SECRET", "s"),
            ("PATH", "p"),
            ("NAMED", "n"),
            ("EMPTY", ""),
            ("LANG", "l"),
        ];
        let host = host
            .into_iter()
            .map(|(name, value)| (name.into(), value.into()))
            .collect();
        let named = ["NAMED", "EMPTY", "UNSET", "LANG=a=b"]
            .map(|text| Variable::parse(text.as_ref()).unwrap());
        let wanted = [
            ("TERM", "t"),
            ("NAMED", "n"),
            ("EMPTY", ""),
            ("LANG", "a=b"),
        ];
        assert_eq!(
            select(&host, named.into_iter()),
            wanted
                .map(|(name, value)| (name.into(), value.into()))
                .into()
        );
    }

    #[test]
    fn an_allowlist_is_read_as_editors_save_it() {
        let folder = tempfile::tempdir().unwrap();
        let read = |content: &[u8]| {
            std::fs::write(folder.path().join("list"), content).unwrap();
            let names =
                read_allowlist(&folder.path().join("list")).map_err(|failure| failure.message)?;
            Ok::<Vec<_>, String>(names.into_iter().map(|variable| variable.name).collect())
        };
        assert_eq!(
            read("\u{feff}A\r\n\r\n# note\r\n _b1 \r\n".as_bytes()).unwrap(),
            ["A", "_b1"]
        );
        assert_eq!(read(b"# note\rA\rB\r").unwrap(), ["A", "B"]);
        assert!(
            read(b"A\nKEY=hunter2\n")
                .unwrap_err()
                .ends_with("list:2: `KEY=…` is not a variable's name")
        );
        assert!(read(b"\xff\xfeA\0").unwrap_err().contains("UTF-8"));
        assert!(read(&[b'\n'; 2 << 20]).unwrap_err().contains("1 MiB"));
    }
}
