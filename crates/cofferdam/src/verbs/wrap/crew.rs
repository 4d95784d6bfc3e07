//! The files with which an orchestrator's user switches containment on.

use std::io;
use std::path::{Path, PathBuf};

use cofferdam_diagnostic::{Diagnose, Failure};
use cofferdam_launch::read_allowlist;
use cofferdam_runtime::NAMES;
use cofferdam_store::text;

use crate::output;

/// The broker adds these to requests, so their values stay outside.
const SECRETS: [&str; 2] = ["GH_TOKEN", "GITHUB_TOKEN"];
/// These name places and sockets of the host, or settle how cofferdam itself runs.
const HOST_ONLY: [&str; 11] = [
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "TMPDIR",
    "TMP",
    "TEMP",
    "STY",
    "SSH_AUTH_SOCK",
    "CONTAINER_HOST",
];
const HOST_ONLY_PREFIXES: [&str; 7] = [
    "TMUX",
    "ZELLIJ",
    "HERDR_",
    "CMUX_",
    "XDG_",
    "DOCKER_",
    "COFFERDAM_",
];

pub(super) struct Crew {
    pub(super) engine: &'static str,
    pub(super) image: Option<String>,
    /// Further options of `run`.
    pub(super) args: Vec<String>,
    pub(super) variables: Vec<String>,
    pub(super) secrets: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum CrewError {
    #[error("{}: {why}", path.display())]
    File { path: PathBuf, why: String },
    #[error("the options and the crew-container files make no valid `run`: {0}")]
    Options(String),
    #[error("cannot tell this program's path or folder: {0}")]
    Own(io::Error),
}

impl Crew {
    /// `None` if containment is off.
    pub(super) fn read(folder: &Path) -> Result<Option<Self>, Failure> {
        let Some(path) = present(folder, "crew-container")? else {
            return Ok(None);
        };
        let engine = one_word(&path)?.and_then(|word| {
            NAMES
                .into_iter()
                .find(|name| word.eq_ignore_ascii_case(name))
        });
        let engine = engine.ok_or(CrewError::File {
            path,
            why: format!("it must hold one of {}", NAMES.join(", ")),
        })?;
        let image = present(folder, "crew-container-image")?
            .as_deref()
            .map(one_word)
            .transpose()?
            .flatten();
        let args = present(folder, "crew-container-args")?
            .as_deref()
            .map(words)
            .transpose()?
            .unwrap_or_default();
        let listed = present(folder, "launch-env-allowlist")?
            .as_deref()
            .map(read_allowlist)
            .transpose()?;

        let mut names: Vec<String> = listed
            .iter()
            .flatten()
            .map(|variable| variable.name().to_owned())
            .collect();
        names.sort();
        names.dedup();
        let withheld: Vec<String> = names.extract_if(.., |name| is_host_only(name)).collect();
        if !withheld.is_empty() {
            output::notice(format_args!(
                "these describe the host, and stay outside: {}",
                withheld.join(", ")
            ));
        }
        let (secrets, variables) = names
            .into_iter()
            .partition(|name| SECRETS.contains(&name.as_str()));
        Ok(Some(Self {
            engine,
            image,
            args,
            variables,
            secrets,
        }))
    }
}

fn is_host_only(name: &str) -> bool {
    HOST_ONLY.contains(&name)
        || HOST_ONLY_PREFIXES
            .iter()
            .any(|prefix| name.starts_with(prefix))
        || name.to_ascii_uppercase().ends_with("_PROXY")
}

/// Only a file that surely is not there counts as absent, since absence means no sandbox.
fn present(folder: &Path, name: &str) -> Result<Option<PathBuf>, CrewError> {
    let path = folder.join(name);
    match path.symlink_metadata() {
        Ok(_) => Ok(Some(path)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(CrewError::File {
            path,
            why: error.to_string(),
        }),
    }
}

/// Split as a shell would, with `#` comments and no expansion.
fn words(path: &Path) -> Result<Vec<String>, Failure> {
    let split = shlex::split(&text::read(path)?);
    Ok(split.ok_or_else(|| CrewError::File {
        path: path.to_owned(),
        why: "a quote is not closed".into(),
    })?)
}

fn one_word(path: &Path) -> Result<Option<String>, Failure> {
    match words(path)?.as_slice() {
        [_, _, ..] => Err(CrewError::File {
            path: path.to_owned(),
            why: "it holds more than one word".into(),
        }
        .into()),
        words => Ok(words.first().cloned()),
    }
}

impl Diagnose for CrewError {
    fn code(&self) -> &'static str {
        match self {
            Self::File { .. } => "bad_file",
            Self::Options(_) => "bad_options",
            Self::Own(_) => "bad_directory",
        }
    }

    fn hint(&self) -> String {
        match self {
            Self::File { .. } => "correct that file",
            Self::Options(_) => "crew-container-args holds options of `cofferdam run`; give the engine's own as --engine-arg=ARG",
            Self::Own(_) => "run it from a folder that exists",
        }
        .into()
    }
}
