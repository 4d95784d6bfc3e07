//! Configurations: those that a test writes, and the samples.

use std::path::{Path, PathBuf};
use std::{env, fs};

use serde_json::Value;

use crate::{Finish, Scratch};

pub const CONFIG: &str = "work/.devcontainer/devcontainer.json";
pub const LOCKFILE: &str = "work/.devcontainer/devcontainer-lock.json";

/// Our own samples, and those in `$COFFERDAM_CORPUS`.
pub fn samples() -> Vec<PathBuf> {
    let own = Path::new(env!("CARGO_MANIFEST_DIR")).join("samples");
    let in_folder = |folder: PathBuf| {
        let mut files: Vec<_> = fs::read_dir(&folder)
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .collect();
        files.retain(|file| {
            file.extension()
                .is_some_and(|extension| extension == "json")
        });
        assert!(!files.is_empty(), "{} holds no samples", folder.display());
        files.sort();
        files
    };
    [own]
        .into_iter()
        .chain(env::var_os("COFFERDAM_CORPUS").map(PathBuf::from))
        .flat_map(in_folder)
        .collect()
}

/// Whether a sample has text before its first comment or brace, which only a careless parser
/// accepts.
pub fn is_malformed(sample: &[u8]) -> bool {
    !String::from_utf8_lossy(sample)
        .trim_start_matches('\u{feff}')
        .trim_start()
        .starts_with(['{', '/'])
}

/// One member of each item of a list.
#[track_caller]
pub fn each<'a>(list: &'a Value, member: &str) -> Vec<&'a str> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|item| item[member].as_str().unwrap())
        .collect()
}

impl Scratch {
    pub fn configure(&self, config: &Value) {
        self.write(CONFIG, format!("{config:#}"));
    }

    /// Grants the project's requests of one kind. `args` choose the configuration.
    #[track_caller]
    pub fn grant(&self, kind: &str, args: &[&str]) {
        let requests = self.survey(args)["requests"].take();
        let asked = requests
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["kind"] == kind);
        let ids = Vec::from_iter(asked.map(|it| it["id"].as_str().unwrap()));
        assert!(!ids.is_empty(), "{requests:#}");
        self.cofferdam(&["trust"]).args(args).args(ids).ok();
    }

    /// What `cofferdam config --json` prints.
    #[track_caller]
    pub fn survey(&self, args: &[&str]) -> Value {
        let outcome = self.cofferdam(&["config", "--json"]).args(args).finish();
        outcome.ok();
        outcome.json()
    }
}
