//! A first devcontainer.json, from the files at a repository's top.

use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::{Map, json};

use super::location::configs_in;
use crate::ProjectError;

const BASE: &str = "mcr.microsoft.com/devcontainers/base:bookworm";

struct Language {
    markers: &'static [&'static str],
    feature: &'static str,
    /// The first whose file exists fetches the dependencies.
    installers: &'static [(&'static str, &'static str)],
}

const LANGUAGES: [Language; 4] = [
    Language {
        markers: &["Cargo.toml"],
        feature: "rust",
        installers: &[("Cargo.toml", "cargo fetch")],
    },
    Language {
        markers: &["go.mod"],
        feature: "go",
        installers: &[("go.mod", "go mod download")],
    },
    Language {
        markers: &["package.json"],
        feature: "node",
        installers: &[
            ("pnpm-lock.yaml", "pnpm install --frozen-lockfile"),
            ("yarn.lock", "yarn install"),
            ("package-lock.json", "npm ci"),
            ("package.json", "npm install --no-package-lock"),
        ],
    },
    Language {
        markers: &["pyproject.toml", "setup.py", "requirements.txt"],
        feature: "python",
        installers: &[
            ("uv.lock", "pip install uv && python -m uv sync --frozen"),
            (
                "requirements.txt",
                "pip install --requirement requirements.txt",
            ),
            ("pyproject.toml", "pip install --editable ."),
            ("setup.py", "pip install --editable ."),
        ],
    },
];

/// Returns the file that it wrote, and the languages that it found.
pub fn init(root: &Path) -> Result<(PathBuf, Vec<&'static str>), ProjectError> {
    if let Some(existing) = configs_in(root).into_iter().next() {
        return Err(ProjectError::Exists(existing));
    }
    let has = |file: &&str| root.join(file).is_file();
    let found: Vec<_> = LANGUAGES
        .iter()
        .filter(|language| language.markers.iter().any(has))
        .collect();
    let (mut features, mut commands) = (Map::new(), Map::new());
    for Language {
        feature,
        installers,
        ..
    } in &found
    {
        features.insert(
            format!("ghcr.io/devcontainers/features/{feature}:1"),
            json!({}),
        );
        let installer = installers.iter().find(|(file, _)| has(file));
        commands.extend(installer.map(|(_, command)| ((*feature).to_owned(), json!(command))));
    }
    let mut config = json!({ "image": BASE });
    if !found.is_empty() {
        config["features"] = features.into();
        config["postCreateCommand"] = commands.into();
    }
    let folder = root.join(".devcontainer");
    if folder.is_symlink() {
        return Err(ProjectError::Exists(folder));
    }
    fs_err::create_dir_all(&folder)?;
    let path = folder.join("devcontainer.json");
    writeln!(
        fs_err::OpenOptions::new()
            .write(true)
            .create_new(true)
            .open(&path)?,
        "{config:#}"
    )?;
    Ok((
        path,
        found.iter().map(|language| language.feature).collect(),
    ))
}
