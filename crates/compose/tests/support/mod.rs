//! A project in memory, and the cases that are written as text.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use cofferdam_compose::{ComposeError, Found, Stack, Surroundings};

/// Each is a project's files, with a line `--- NAME` before each file.
pub(crate) const CASES: [(&str, &str); 8] = [
    ("environment", include_str!("../cases/environment.txt")),
    ("extends", include_str!("../cases/extends.txt")),
    ("limits", include_str!("../cases/limits.txt")),
    ("merge", include_str!("../cases/merge.txt")),
    ("mounts", include_str!("../cases/mounts.txt")),
    ("networks", include_str!("../cases/networks.txt")),
    ("processes", include_str!("../cases/processes.txt")),
    ("yaml", include_str!("../cases/yaml.txt")),
];

#[derive(Default)]
pub(crate) struct Project {
    /// The files that are named `compose*`, in order.
    pub(crate) compose_files: Vec<PathBuf>,
    pub(crate) files: HashMap<PathBuf, Vec<u8>>,
    pub(crate) withheld: Vec<PathBuf>,
    pub(crate) host: HashMap<&'static str, String>,
    /// The usage of each request for a host's variable, after the variable's name.
    pub(crate) asked: Vec<String>,
}

impl Project {
    /// Text before the first `--- NAME` is `compose.yaml`.
    pub(crate) fn new(folder: impl AsRef<Path>, text: &str) -> Self {
        let (mut project, mut name) = (Self::default(), "compose.yaml");
        for line in text.split_inclusive('\n') {
            if let Some(next) = line.strip_prefix("--- ") {
                name = next.trim();
                continue;
            }
            let path = folder.as_ref().join(name);
            if name.starts_with("compose") && !project.files.contains_key(&path) {
                project.compose_files.push(path.clone());
            }
            project.files.entry(path).or_default().extend(line.bytes());
        }
        project
    }

    /// As Windows might save it, with blank lines around and before each top-level section.
    pub(crate) fn untidy(mut self) -> Self {
        for bytes in self.files.values_mut() {
            let text = String::from_utf8_lossy(bytes).replace("\nvolumes:", "\n\n  \nvolumes:");
            *bytes = format!("\u{feff}\n\n{text}\n \n")
                .replace('\n', "\r\n")
                .into();
        }
        self
    }

    pub(crate) fn load(&mut self) -> Result<Stack, ComposeError> {
        cofferdam_compose::load(&self.compose_files.clone(), self)
    }
}

impl Surroundings for Project {
    fn read(&mut self, path: &Path) -> Result<Found, String> {
        assert!(path.is_absolute() && path.iter().all(|it| it != ".."));
        if self.withheld.iter().any(|it| it == path) {
            return Ok(Found::Withheld);
        }
        Ok(self
            .files
            .get(path)
            .cloned()
            .map_or(Found::Missing, Found::Bytes))
    }

    fn host_variable(&mut self, name: &str, usage: &str, _: &Path) -> Option<String> {
        self.asked.push(format!("{name} {usage}"));
        self.host.get(name).cloned()
    }
}
