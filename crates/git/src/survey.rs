//! Walks the workspace for what the host may later run: nested repositories, and tools' settings.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsStr;
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use crate::files::{self, SETTLING};

/// Every file below a folder of one of these names counts.
const SENSITIVE_FOLDERS: &str = ".buildkite .circleci .claude .codex .cursor .devcontainer .forgejo .gemini .githooks \
    .github .husky .idea .opencode .vscode .zed";
const SENSITIVE_FILES: &str = ".devcontainer.json .dir-locals.el .envrc .exrc .gitattributes .gitlab-ci.yml .gitmodules \
    .lefthook.yml .lfsconfig .mcp.json .mise.toml .npmrc .nvim.lua .pre-commit-config.yaml .travis.yml .yarnrc.yml \
    agents.md azure-pipelines.yml claude.md gemini.md jenkinsfile lefthook.yml mise.toml opencode.json opencode.jsonc";
static FOLDERS: LazyLock<BTreeSet<&str>> = LazyLock::new(|| SENSITIVE_FOLDERS.split(' ').collect());
static FILES: LazyLock<BTreeSet<&str>> = LazyLock::new(|| SENSITIVE_FILES.split(' ').collect());
/// Packages bring many such files, and no tool of the host looks for them there.
const PACKAGE_FOLDERS: [&str; 3] = ["node_modules", "site-packages", "worktrees"];
/// Listings that another version made may lack what this one looks for.
const RULES: &[u8] = include_bytes!("survey.rs");
const DIGEST_LIMIT: u64 = 1 << 20;

#[derive(Debug, Default)]
pub(crate) struct Survey {
    pub(crate) git_dirs: Vec<PathBuf>,
    /// Each `.git` that is no folder.
    pub(crate) pointers: Vec<PathBuf>,
    /// A digest of each, by its path in the workspace.
    pub(crate) sensitive: BTreeMap<String, String>,
    /// The folders that git may be able to enter, but that could not be listed.
    pub(crate) unlisted: Vec<(PathBuf, io::Error)>,
}

/// What was there before the sandbox could act, and so is the user's.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Inventory {
    pub(crate) hazards: BTreeSet<String>,
    pub(crate) sensitive: BTreeMap<String, String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Region {
    Plain,
    Sensitive,
    Ignored,
}

/// What matters in one folder.
#[derive(Default, Serialize, Deserialize)]
struct Listing {
    folders: Vec<(PathBuf, Region)>,
    pointers: Vec<PathBuf>,
    sensitive: Vec<PathBuf>,
    is_git_dir: bool,
}

/// Remembers folders, so that a later survey lists only those that have changed.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Surveyor {
    /// A digest of [`RULES`].
    rules: String,
    folders: HashMap<PathBuf, (Identity, Listing)>,
    #[serde(skip)]
    unsaved: bool,
}

/// A folder's inode and change time. A sandbox cannot set that time back.
type Identity = (u64, i64, i64);

impl Surveyor {
    /// Takes up what an earlier run remembered. A file that cannot be used only costs time.
    pub(crate) fn load(file: &Path) -> Self {
        let rules = files::digest(RULES);
        let saved = files::load::<Self>(file).ok().flatten();
        saved.filter(|saved| saved.rules == rules).unwrap_or(Self { rules, ..Self::default() })
    }

    pub(crate) fn save(&mut self, file: &Path) {
        if std::mem::take(&mut self.unsaved) {
            // JSON holds only text.
            self.folders.retain(|folder, (_, listing)| {
                let below = listing.folders.iter().map(|(path, _)| path).chain(&listing.sensitive);
                below.chain([folder]).all(|path| path.to_str().is_some())
            });
            let _ = files::save(file, self);
        }
    }

    /// Follows no link, and enters no folder in `skipped`.
    pub(crate) fn take(&mut self, workspace: &Path, skipped: &[PathBuf]) -> Survey {
        let settled = (SystemTime::now() - SETTLING).duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let (mut survey, mut pending) = (Survey::default(), vec![(workspace.to_owned(), Region::Plain)]);
        let mut known = std::mem::take(&mut self.folders);
        while let Some((folder, region)) = pending.pop() {
            let Ok(found) = folder.symlink_metadata() else { continue };
            let identity = (found.ino(), found.ctime(), found.ctime_nsec());
            let listing = match known.remove(&folder) {
                Some((known, listing)) if known == identity => Ok(listing),
                _ => Listing::of(&folder, region).inspect(|_| self.unsaved = true),
            };
            let listing = match listing {
                Ok(listing) => listing,
                Err(error) => {
                    if !matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied) {
                        survey.unlisted.push((folder, error));
                    }
                    continue;
                }
            };
            pending.extend(listing.folders.iter().filter(|(path, _)| !skipped.contains(path)).cloned());
            survey.pointers.extend(listing.pointers.iter().cloned());
            survey.git_dirs.extend(listing.is_git_dir.then(|| folder.clone()));
            for path in &listing.sensitive {
                let shown = path.strip_prefix(workspace).unwrap_or(path).to_string_lossy().into_owned();
                survey.sensitive.insert(shown, content_digest(path));
            }
            if found.ctime().unsigned_abs() < settled {
                self.folders.insert(folder, (identity, listing));
            }
        }
        survey
    }
}

impl Listing {
    fn of(folder: &Path, region: Region) -> io::Result<Self> {
        let (mut listing, mut has_head, mut has_store) = (Self::default(), false, false);
        for entry in list(folder)? {
            let entry = entry?;
            // On some file systems git finds `.GIT` too.
            let mut name = entry.file_name();
            name.make_ascii_lowercase();
            let name = name.to_str().unwrap_or_default();
            has_head |= name == "head";
            has_store |= name == "objects" || name == "commondir";
            let marked = region == Region::Sensitive || (region == Region::Plain && FOLDERS.contains(name));
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                let region = match () {
                    () if name == ".git" || PACKAGE_FOLDERS.contains(&name) => Region::Ignored,
                    () if marked => Region::Sensitive,
                    () => region,
                };
                listing.folders.push((entry.path(), region));
            } else if name == ".git" {
                listing.pointers.push(entry.path());
            } else if marked || (region == Region::Plain && is_sensitive(folder, name)) {
                listing.sensitive.push(entry.path());
            }
        }
        Ok(Self { is_git_dir: has_head && has_store, ..listing })
    }
}

fn is_sensitive(folder: &Path, name: &str) -> bool {
    FILES.contains(name)
        || name.ends_with(".code-workspace")
        || (name.starts_with("config") && folder.file_name() == Some(OsStr::new(".cargo")))
}

/// Git can pass through a folder that its owner may not list.
fn list(folder: &Path) -> io::Result<std::fs::ReadDir> {
    std::fs::read_dir(folder).or_else(|error| {
        let mode = folder.symlink_metadata()?.mode();
        if error.kind() != io::ErrorKind::PermissionDenied || mode & 0o100 == 0 {
            return Err(error);
        }
        std::fs::set_permissions(folder, PermissionsExt::from_mode(mode | 0o400))?;
        std::fs::read_dir(folder)
    })
}

fn content_digest(path: &Path) -> String {
    let content = match path.symlink_metadata() {
        Ok(found) if found.is_file() && found.len() <= DIGEST_LIMIT => read_small(path),
        Ok(found) if found.is_symlink() => {
            std::fs::read_link(path).ok().map(|target| [b"\0", files::bytes_of(&target)].concat())
        }
        _ => None,
    };
    content.map_or_else(|| stamp(path), |content| files::digest(&content))
}

/// The content of a regular file in the workspace, unless it is large.
pub(crate) fn read_small(path: &Path) -> Option<Vec<u8>> {
    crate::confined::Confined::open(path.parent()?).ok()?.read(path.file_name()?, DIGEST_LIMIT).ok()?
}

/// It changes with the file, and a sandbox cannot set it back.
pub(crate) fn stamp(path: &Path) -> String {
    let found =
        path.symlink_metadata().map(|found| (found.ino(), found.size(), found.ctime(), found.ctime_nsec()));
    files::digest(format!("{path:?} {:?}", found.ok()).as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listing_that_failed_is_reported_and_not_remembered() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("file");
        std::fs::write(&file, "").unwrap();
        std::thread::sleep(SETTLING + std::time::Duration::from_millis(1100));
        for (path, listed) in [(folder.path(), true), (&file, false)] {
            let mut surveyor = Surveyor::default();
            assert_eq!(surveyor.take(path, &[]).unlisted.is_empty(), listed);
            assert_eq!(surveyor.folders.contains_key(path), listed);
        }
    }
}
