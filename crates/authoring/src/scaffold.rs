//! Writes a new Feature that passes lint and test as it is.

use std::io::Write;
use std::path::{Path, PathBuf};

use cofferdam_devcontainer::feature::Options;
use cofferdam_image::{Feature, METADATA_FILE};
use fs_err::os::unix::fs::OpenOptionsExt;

use crate::AuthoringError;
use crate::layout::{Collection, HELPERS_FILE};

const SOURCES: [(&str, &str); 2] = [
    (
        METADATA_FILE,
        include_str!("scaffold/devcontainer-feature.json.in"),
    ),
    ("install.sh", include_str!("scaffold/install.sh")),
];
const TESTS: [(&str, &str); 4] = [
    ("test.sh", include_str!("scaffold/test.sh")),
    ("duplicate.sh", include_str!("scaffold/duplicate.sh")),
    ("scenarios.json", include_str!("scaffold/scenarios.json.in")),
    (
        "other_greeting.sh",
        include_str!("scaffold/other_greeting.sh"),
    ),
];

/// Returns the files that it wrote. It replaces none.
pub fn scaffold(root: &Path, id: &str) -> Result<Vec<PathBuf>, AuthoringError> {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    if !id.starts_with(|c: char| c.is_ascii_lowercase())
        || !id.chars().all(is_allowed)
        || id.len() > 64
    {
        return Err(AuthoringError::InvalidId(id.to_owned()));
    }
    let collection = Collection::open_or_empty(root)?;
    let (source, tests) = (collection.source(id), collection.tests(id));
    if let Some(taken) = [&source, &tests]
        .into_iter()
        .find(|folder| folder.symlink_metadata().is_ok())
    {
        return Err(AuthoringError::Exists(taken.clone()));
    }
    let fill = |folder: &Path, (name, text): (&str, &str)| {
        (folder.join(name), text.replace("FEATURE_ID", id).into())
    };
    let mut files: Vec<(PathBuf, Vec<u8>)> = SOURCES.map(|template| fill(&source, template)).into();
    files.push((source.join(HELPERS_FILE), helpers(&collection)?));
    files.extend(TESTS.map(|template| fill(&tests, template)));

    fs_err::create_dir_all(&source)?;
    fs_err::create_dir_all(&tests)?;
    for (path, content) in &files {
        let mode = if content.starts_with(b"#!") {
            0o777
        } else {
            0o666
        };
        fs_err::OpenOptions::new()
            .write(true)
            .create_new(true)
            .mode(mode)
            .open(path)?
            .write_all(content)?;
    }
    Ok(files.into_iter().map(|(path, _)| path).collect())
}

/// The collection's own copy, since all must agree; else the one that the built-in Features use.
fn helpers(collection: &Collection) -> Result<Vec<u8>, AuthoringError> {
    let mut copies = collection
        .ids
        .iter()
        .map(|id| collection.source(id).join(HELPERS_FILE));
    if let Some(copy) = copies.find(|copy| copy.is_file()) {
        return Ok(crate::layout::read(&copy)?);
    }
    let built_in = Feature::built_in("pip-extras", Options::new())?;
    let ours = built_in
        .files()
        .filter(|(path, _)| path.as_os_str() == HELPERS_FILE);
    Ok(ours.flat_map(|(_, content)| content).copied().collect())
}
