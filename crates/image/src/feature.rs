//! A Feature that has been read into memory and checked, so that what is hashed is what is built.

mod ca_bundle;
pub(crate) mod files;

use std::path::Path;

use cofferdam_devcontainer::config::{Document, Variables};
pub use cofferdam_devcontainer::feature::METADATA_FILE;
use cofferdam_devcontainer::feature::{
    Metadata, Options, Request, Resolved, variable_name, variables,
};
use cofferdam_devcontainer::render;
use cofferdam_diagnostic::Failure;
use include_dir::{Dir, include_dir};

use self::files::Files;
use crate::ImageError;

const INSTALL_FILE: &str = "install.sh";

static BUILT_IN: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/../../features/src");

#[derive(Debug, Clone)]
pub struct Feature {
    /// Its `id` in the metadata label. At first that is its own id, so an image does not depend on
    /// a folder's path.
    pub label_id: String,
    pub metadata: Metadata,
    pub options: Options,
    /// Whether `$NAME` in the given options expands, as it does in a devcontainer.json.
    pub expands_options: bool,
    pub(crate) is_built_in: bool,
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
            return Err(ImageError::UnknownFeature {
                reference,
                reason: "it is not a folder".into(),
            });
        }
        // Checked first, so that a wrong folder is not read whole.
        if folder.join(METADATA_FILE).symlink_metadata().is_err() {
            return Err(missing(folder, METADATA_FILE));
        }
        Self::new(folder, Files::read(folder)?, options)
    }

    /// One that a configuration asks for. `folder` is its own, or a copy of that.
    pub fn configured(
        resolved: &Resolved,
        folder: &Path,
        variables: &Variables,
    ) -> Result<Self, Failure> {
        let feature = Self::from_folder(folder, resolved.options(variables)?)?;
        Ok(Self {
            label_id: resolved.wanted.id.clone(),
            expands_options: true,
            ..feature
        })
    }

    pub fn built_in(id: &str, options: Options) -> Result<Self, ImageError> {
        let reference = format!("builtin:{id}");
        match BUILT_IN
            .dirs()
            .find(|folder| folder.path().as_os_str() == id)
        {
            Some(folder) => {
                let feature = Self::new(Path::new(&reference), Files::embedded(folder), options)?;
                Ok(Self {
                    is_built_in: true,
                    ..feature
                })
            }
            None => Err(ImageError::UnknownFeature {
                reference,
                reason: "none is built in by that id".into(),
            }),
        }
    }

    /// The given value, or else the default.
    pub(crate) fn option(&self, name: &str) -> Option<String> {
        let wanted = variable_name(name);
        let mut variables = variables(&self.metadata, &self.options).ok()?.into_iter();
        variables.find_map(|(variable, value)| (variable == wanted).then_some(value))
    }

    /// Whether the variable holds a given option in which something is to be expanded.
    pub(crate) fn expands(&self, variable: &str, value: &str) -> bool {
        self.expands_options
            && value.contains('$')
            && self
                .options
                .keys()
                .any(|option| variable_name(option) == variable)
    }

    /// A hash of its files' names and contents.
    pub fn digest(&self) -> String {
        self.files.digest()
    }

    /// Each file's path within the folder, and its content.
    pub fn files(&self) -> impl Iterator<Item = (&Path, &[u8])> {
        self.files.iter()
    }

    fn new(origin: &Path, files: Files, options: Options) -> Result<Self, ImageError> {
        let text = files
            .get(METADATA_FILE)
            .ok_or_else(|| missing(origin, METADATA_FILE))?;
        let metadata = parse_metadata(&origin.join(METADATA_FILE), text)?;
        files
            .get(INSTALL_FILE)
            .ok_or_else(|| missing(origin, INSTALL_FILE))?;
        for (path, script) in files.scripts() {
            check_script(&origin.join(path), script)?;
        }
        Ok(Self {
            label_id: metadata.id.clone(),
            metadata,
            options,
            expands_options: false,
            is_built_in: false,
            files,
        })
    }
}

pub(crate) fn built_in_ids() -> Vec<&'static str> {
    BUILT_IN
        .dirs()
        .filter_map(|folder| folder.path().to_str())
        .collect()
}

fn missing(folder: &Path, file: &str) -> ImageError {
    ImageError::invalid_feature(
        folder.join(file),
        "every Feature needs this file, and it is missing",
    )
}

/// Also refuses metadata that no choice of options could build.
fn parse_metadata(file: &Path, bytes: &[u8]) -> Result<Metadata, ImageError> {
    let invalid = |line, reason| ImageError::InvalidFeature {
        file: file.to_owned(),
        line,
        reason,
    };
    let metadata = Document::parse(file.to_owned(), bytes).and_then(Metadata::parse);
    let metadata = metadata
        .map_err(|error| invalid(Some(error.position().line), error.message().to_owned()))?;
    variables(&metadata, &Options::new()).map_err(|error| invalid(None, error.to_string()))?;
    render::container_env(&metadata.container_env)
        .map_err(|error| invalid(None, format!("`containerEnv`: {error}")))?;
    Ok(metadata)
}

/// Refuses what an editor did to a script that would make it fail obscurely.
pub fn check_script(file: &Path, script: &[u8]) -> Result<(), ImageError> {
    let invalid = |line, reason: &str| {
        Err(ImageError::InvalidFeature {
            file: file.to_owned(),
            line: Some(line),
            reason: reason.to_owned(),
        })
    };
    if [b"\xef\xbb\xbf".as_slice(), b"\xff\xfe", b"\xfe\xff"]
        .iter()
        .any(|mark| script.starts_with(mark))
    {
        return invalid(
            1,
            "the script starts with a byte order mark; save it as UTF-8 without one",
        );
    }
    // A script may end in a binary payload.
    let text = script.split(|&byte| byte == 0).next().unwrap_or_default();
    match text
        .split(|&byte| byte == b'\n')
        .position(|line| line.ends_with(b"\r"))
    {
        Some(index) => invalid(
            index + 1,
            "the line ends in CRLF; save the script with LF line ends",
        ),
        None => Ok(()),
    }
}

#[cfg(test)]
impl Feature {
    pub(crate) fn sample(metadata: serde_json::Value, options: &[(&str, &str)]) -> Self {
        let mut files = Files::default();
        files.insert(METADATA_FILE, metadata.to_string());
        files.insert(INSTALL_FILE, "#!/bin/sh\n");
        let options = options
            .iter()
            .map(|&(key, value)| (key.into(), value.into()))
            .collect();
        Self::new(Path::new("sample"), files, options).unwrap()
    }
}
