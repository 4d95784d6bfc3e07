//! A Feature that has been read into memory and checked, so that what is hashed is what is built.

mod ca_bundle;
pub(crate) mod files;

use std::path::Path;

use cofferdam_devcontainer::feature::{Metadata, Options, Request, variables};
use cofferdam_devcontainer::render;
use include_dir::{Dir, include_dir};

use self::files::Files;
use crate::ImageError;

pub(crate) const METADATA_FILE: &str = "devcontainer-feature.json";
pub(crate) const INSTALL_FILE: &str = "install.sh";

static BUILT_IN: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/../../features/src");

#[derive(Debug, Clone)]
pub struct Feature {
    /// Its `id` in the metadata label. At first that is its own id, so an image does not depend on a folder's path.
    pub label_id: String,
    pub metadata: Metadata,
    pub options: Options,
    pub(crate) files: Files,
}

impl Feature {
    /// Reads `builtin:ID` or a folder.
    pub fn load(request: &Request) -> Result<Self, ImageError> {
        match request.reference.strip_prefix("builtin:") {
            Some(id) => Self::built_in(id, request.options.clone()),
            None => Self::from_folder(Path::new(&request.reference), request.options.clone()),
        }
    }

    pub fn from_folder(folder: &Path, options: Options) -> Result<Self, ImageError> {
        if !folder.is_dir() {
            let reference = folder.display().to_string();
            return Err(ImageError::UnknownFeature { reference, reason: "it is not a folder".into() });
        }
        // Checked first, so that a wrong folder is not read whole.
        if folder.join(METADATA_FILE).symlink_metadata().is_err() {
            return Err(missing(folder, METADATA_FILE));
        }
        Self::new(folder, Files::read(folder)?, options)
    }

    pub fn built_in(id: &str, options: Options) -> Result<Self, ImageError> {
        let reference = format!("builtin:{id}");
        match BUILT_IN.dirs().find(|folder| folder.path().as_os_str() == id) {
            Some(folder) => Self::new(Path::new(&reference), Files::embedded(folder), options),
            None => {
                Err(ImageError::UnknownFeature { reference, reason: "none is built in by that id".into() })
            }
        }
    }

    /// A hash of its files' names and contents.
    pub fn digest(&self) -> String {
        self.files.digest()
    }

    fn new(origin: &Path, files: Files, options: Options) -> Result<Self, ImageError> {
        let text = files.get(METADATA_FILE).ok_or_else(|| missing(origin, METADATA_FILE))?;
        let metadata = parse_metadata(text)
            .map_err(|reason| ImageError::invalid_feature(origin.join(METADATA_FILE), reason))?;
        files.get(INSTALL_FILE).ok_or_else(|| missing(origin, INSTALL_FILE))?;
        for (path, content) in files.scripts() {
            if let Some((line, reason)) = script_fault(content) {
                return Err(ImageError::invalid_feature(origin.join(path), format!("line {line} {reason}")));
            }
        }
        Ok(Self { label_id: metadata.id.clone(), metadata, options, files })
    }
}

pub(crate) fn built_in_ids() -> Vec<&'static str> {
    BUILT_IN.dirs().filter_map(|folder| folder.path().to_str()).collect()
}

fn missing(folder: &Path, file: &str) -> ImageError {
    ImageError::invalid_feature(folder.join(file), "every Feature needs this file, and it is missing")
}

/// Also refuses metadata that no choice of options could build.
pub(crate) fn parse_metadata(bytes: &[u8]) -> Result<Metadata, String> {
    let text = str::from_utf8(bytes).map_err(|_| "it is not UTF-8 text; save it as UTF-8")?;
    let metadata = Metadata::parse(text).map_err(|error| error.to_string())?;
    variables(&metadata, &Options::new()).map_err(|error| error.to_string())?;
    render::container_env(&metadata.container_env).map_err(|error| format!("`containerEnv`: {error}"))?;
    Ok(metadata)
}

/// What an editor did to a script that would make it fail obscurely, and on which line.
pub(crate) fn script_fault(script: &[u8]) -> Option<(usize, &'static str)> {
    if [b"\xef\xbb\xbf".as_slice(), b"\xff\xfe", b"\xfe\xff"].iter().any(|mark| script.starts_with(mark)) {
        return Some((1, "starts with a byte order mark; save the script as UTF-8 without one"));
    }
    // A script may end in a binary payload.
    let text = script.split(|&byte| byte == 0).next()?;
    let index = text.split(|&byte| byte == b'\n').position(|line| line.ends_with(b"\r"))?;
    Some((index + 1, "ends in CRLF; save the script with LF line ends"))
}

#[cfg(test)]
impl Feature {
    pub(crate) fn sample(metadata: serde_json::Value, options: &[(&str, &str)]) -> Self {
        let mut files = Files::default();
        files.insert(METADATA_FILE, metadata.to_string());
        files.insert(INSTALL_FILE, "#!/bin/sh\n");
        let options = options.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        Self::new(Path::new("sample"), files, options).unwrap()
    }
}
