//! A first devcontainer.json, which describes the image that a run would have built without one.

use std::io::Write;
use std::path::{Path, PathBuf};

use cofferdam_diagnostic::log::without_logins;
use cofferdam_image::Feature;
use cofferdam_store::Confined;
use serde_json::{Map, Value, json};

use super::location::configs_in;
use crate::ProjectError;

const FOLDER: &str = ".devcontainer";

/// For each toolchain, the first whose file is at the top fetches the dependencies.
const INSTALLERS: [(&str, &str, &str); 10] = [
    ("rust", "Cargo.toml", "cargo fetch"),
    ("go", "go.mod", "go mod download"),
    ("node", "pnpm-lock.yaml", "pnpm install --frozen-lockfile"),
    ("node", "yarn.lock", "yarn install"),
    ("node", "package-lock.json", "npm ci"),
    ("node", "package.json", "npm install --no-package-lock"),
    ("python", "uv.lock", "uv sync --frozen"),
    (
        "python",
        "requirements.txt",
        "pip install --requirement requirements.txt",
    ),
    ("python", "pyproject.toml", "pip install --editable ."),
    ("python", "setup.py", "pip install --editable ."),
];

/// A worktree that has no configuration yet.
#[derive(Debug)]
pub struct Init<'a> {
    root: &'a Path,
}

impl<'a> Init<'a> {
    pub fn new(root: &'a Path) -> Result<Self, ProjectError> {
        let folder = root.join(FOLDER);
        let taken = Some(folder.join("features")).filter(|path| path.symlink_metadata().is_ok());
        let link = Some(folder).filter(|folder| folder.is_symlink());
        match configs_in(root).into_iter().next().or(link).or(taken) {
            Some(existing) => Err(ProjectError::Exists(existing)),
            None => Ok(Self { root }),
        }
    }

    /// The Features are copied beside the file, so that any tool can build it. Returns the file's
    /// path.
    pub fn write(&self, base: &str, features: &[Feature]) -> Result<PathBuf, ProjectError> {
        let folder = Confined::open(self.root)?.make_folder(FOLDER)?;
        for feature in features {
            let copy = folder.make_folder(Path::new("features").join(&feature.metadata.id))?;
            for (path, content) in feature.files() {
                copy.put(
                    path,
                    content,
                    if content.starts_with(b"#!") {
                        0o755
                    } else {
                        0o644
                    },
                )?;
            }
        }
        let path = self.root.join(FOLDER).join("devcontainer.json");
        let config = self.config(base, features);
        writeln!(
            fs_err::OpenOptions::new()
                .write(true)
                .create_new(true)
                .open(&path)?,
            "{config:#}"
        )?;
        Ok(path)
    }

    fn config(&self, base: &str, features: &[Feature]) -> Value {
        let (mut named, mut commands) = (Map::new(), Map::new());
        for Feature {
            metadata, options, ..
        } in features
        {
            // The file is meant to be committed, and a mirror's URL may hold a password.
            let options = options
                .iter()
                .map(|(name, value)| (name.clone(), json!(without_logins(value))));
            named.insert(
                format!("./features/{}", metadata.id),
                Map::from_iter(options).into(),
            );
            let mut installers = INSTALLERS.iter().filter(|(id, ..)| *id == metadata.id);
            if let Some((id, _, command)) =
                installers.find(|(_, file, _)| self.root.join(file).is_file())
            {
                commands.insert((*id).to_owned(), json!(command));
            }
        }
        let mut config = json!({ "image": base });
        if !named.is_empty() {
            let order = Value::from_iter(named.keys().cloned());
            config["features"] = named.into();
            config["overrideFeatureInstallOrder"] = order;
        }
        if !commands.is_empty() {
            config["postCreateCommand"] = commands.into();
        }
        config
    }
}
