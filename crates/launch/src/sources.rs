//! Finds the package sources: in the user's own settings, and by asking an image's tools.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use cofferdam_broker::{Index, Source};
use cofferdam_diagnostic::log::{self, OrLog};
use cofferdam_runtime::Runtime;
use cofferdam_store::{Folders, digest, files, text, versioned};
use cofferdam_wire::Environment;
use serde::{Deserialize, Serialize};

use crate::user::User;

const QUESTION: &str = include_str!("sources/ask.sh");
const DEADLINE: Duration = Duration::from_secs(60);
/// Relative to the home.
const FILES: [(&str, Index); 10] = [
    (".npmrc", Index::Other),
    (".yarnrc", Index::Other),
    (".yarnrc.yml", Index::Other),
    (".config/go/env", Index::Other),
    (".cargo/config.toml", Index::Cargo),
    (".config/pip/pip.conf", Index::Python),
    (".pip/pip.conf", Index::Python),
    ("Library/Application Support/pip/pip.conf", Index::Python),
    ("/etc/pip.conf", Index::Python),
    (".config/uv/uv.toml", Index::Python),
];
const VARIABLES: [(&str, Index); 10] = [
    ("npm_config_registry", Index::Other),
    ("NPM_CONFIG_REGISTRY", Index::Other),
    ("GOPROXY", Index::Other),
    ("RUSTUP_DIST_SERVER", Index::Other),
    ("PIP_INDEX_URL", Index::Python),
    ("PIP_EXTRA_INDEX_URL", Index::Python),
    ("UV_DEFAULT_INDEX", Index::Python),
    ("UV_EXTRA_INDEX_URL", Index::Python),
    ("UV_INDEX", Index::Python),
    ("UV_INDEX_URL", Index::Python),
];

#[derive(Default, Serialize, Deserialize)]
struct Kept {
    sources: BTreeSet<Source>,
}

/// `passed` are the variables that the user gives the sandbox.
pub(crate) fn of_user(home: &Path, passed: &Environment) -> Vec<Source> {
    let in_file = |(path, index): (&str, Index)| {
        let path = Some(home.join(path)).filter(|path| path.exists())?;
        let settings = text::read(&path).or_log("read a package manager's settings")?;
        Some(Source::in_settings(&settings, index))
    };
    let in_variable = |(name, index): (&str, Index)| {
        let value = passed
            .get(name)
            .cloned()
            .or_else(|| std::env::var_os(name))?;
        Some(Source::all_in(value.to_str()?, index))
    };
    let of_files = FILES.into_iter().filter_map(in_file);
    of_files
        .chain(VARIABLES.into_iter().filter_map(in_variable))
        .flatten()
        .collect()
}

/// An image is asked once.
pub(crate) fn of_image(user: &User<'_>, image_id: &str, runtime: &dyn Runtime) -> Vec<Source> {
    let file = place(&user.folders, &digest([image_id, QUESTION].concat(), 32));
    if let Some(kept) = load(&file) {
        return kept.sources.into_iter().collect();
    }
    if !runtime.is_cluster() && runtime.builder().is_err() {
        return Vec::new();
    }
    let _timed = log::step("ask the image for its package sources");
    match runtime.ask(image_id, QUESTION, DEADLINE) {
        Ok(answer) => {
            let sources = BTreeSet::from_iter(answer.lines().flat_map(read_line));
            save(&file, &sources);
            sources.into_iter().collect()
        }
        Err(error) => {
            let text = format!(
                "the image did not name its package sources, so installs may be refused: {error}"
            );
            user.observer.notice(&text);
            Vec::new()
        }
    }
}

/// Those of all the images that the user has chosen, the default one among them, with `more`.
pub(crate) fn chosen(folders: &Folders, more: &[Source]) -> Vec<Source> {
    let file = place(folders, "chosen");
    let mut sources = load(&file).unwrap_or_default().sources;
    if more.iter().any(|source| !sources.contains(source)) {
        sources.extend(more.iter().cloned());
        save(&file, &sources);
    }
    sources.into_iter().collect()
}

fn read_line(line: &str) -> Vec<Source> {
    let index = match line.split(' ').next() {
        Some("python") => Index::Python,
        Some("cargo") => Index::Cargo,
        _ => Index::Other,
    };
    Source::all_in(line, index)
}

fn place(folders: &Folders, name: &str) -> PathBuf {
    folders.cache.join("package-sources").join(name)
}

fn load(file: &Path) -> Option<Kept> {
    versioned::load(file).or_log("recall package sources")?
}

fn save(file: &Path, sources: &BTreeSet<Source>) {
    let write = || {
        let sources = sources.clone();
        fs_err::create_dir_all(file.with_file_name(""))?;
        files::replace_cache(file, &versioned::encode(&Kept { sources })?)
    };
    write().or_log("remember package sources");
}
