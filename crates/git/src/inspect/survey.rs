//! Walks the workspace for what the host may later run: nested repositories, and tools' settings.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsStr;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use cofferdam_diagnostic::log::OrLog;
use cofferdam_store::files;
use rustix::fs::Mode;
use serde::{Deserialize, Serialize};

use super::held::Versions;
use super::tree::Tree;
use crate::disk::{self, Stamp, stored};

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

#[derive(Debug, Default)]
pub(crate) struct Survey {
    pub(crate) git_dirs: Vec<PathBuf>,
    /// Each `.git` that is no folder.
    pub(crate) pointers: Vec<PathBuf>,
    /// The files that have more than one name.
    pub(crate) linked: Vec<PathBuf>,
    /// Those with a setuid or setgid bit.
    pub(crate) elevated: Vec<PathBuf>,
    /// A digest of each, by its path in the workspace.
    pub(crate) sensitive: BTreeMap<String, String>,
    /// The folders that git may be able to enter, but that could not be listed.
    pub(crate) unlisted: Vec<(PathBuf, io::Error)>,
}

impl Survey {
    fn note_unlisted(&mut self, folder: PathBuf, error: io::Error) {
        if !matches!(
            error.kind(),
            io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied
        ) {
            self.unlisted.push((folder, error));
        }
    }
}

/// What was there before the sandbox could act, and so is the user's.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Inventory {
    pub(crate) hazards: BTreeSet<String>,
    pub(crate) sensitive: BTreeMap<String, String>,
    /// A recovery does without.
    #[serde(skip)]
    pub(crate) git_dirs: Option<Vec<PathBuf>>,
    /// A release that noted none must not be taken to say that the user had none.
    pub(crate) settings: Option<Versions>,
    /// Each hooks folder, the copy that the sandbox got, and what that held.
    #[serde(default)]
    pub(crate) copies: Vec<(PathBuf, PathBuf, Versions)>,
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
    linked: Vec<PathBuf>,
    elevated: Vec<PathBuf>,
    is_git_dir: bool,
}

/// Remembers folders, so that a later survey lists only those that have changed.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Surveyor {
    /// A digest of [`RULES`].
    rules: String,
    folders: HashMap<PathBuf, (Stamp, Listing)>,
    #[serde(skip)]
    unsaved: bool,
}

impl Surveyor {
    /// Takes up what an earlier run remembered. A file that cannot be used only costs time.
    pub(crate) fn load(file: &Path) -> Self {
        let rules = disk::digest(RULES);
        let saved = stored::load::<Self>(file)
            .or_log("recall the workspace's folders")
            .flatten();
        saved.filter(|saved| saved.rules == rules).unwrap_or(Self {
            rules,
            ..Self::default()
        })
    }

    pub(crate) fn save(&mut self, file: &Path) -> io::Result<()> {
        if std::mem::take(&mut self.unsaved) {
            // JSON holds only text.
            self.folders.retain(|folder, (_, listing)| {
                let below = listing
                    .folders
                    .iter()
                    .map(|(path, _)| path)
                    .chain(&listing.pointers)
                    .chain(&listing.sensitive)
                    .chain(&listing.linked)
                    .chain(&listing.elevated);
                below.chain([folder]).all(|path| path.to_str().is_some())
            });
            files::replace_cache(file, &stored::encode(self)?)?;
        }
        Ok(())
    }

    /// Follows no link, and enters no folder in `skipped`.
    pub(crate) fn take(&mut self, workspace: &Path, skipped: &[PathBuf]) -> Survey {
        let (mut survey, mut pending) = (
            Survey::default(),
            vec![(workspace.to_owned(), Region::Plain)],
        );
        // Its own name is not the sandbox's to change, but its permissions are.
        if let Ok(found) = workspace.metadata()
            && found.mode() & 0o500 == 0o100
        {
            let readable = std::os::unix::fs::PermissionsExt::from_mode(found.mode() | 0o400);
            fs_err::set_permissions(workspace, readable).or_log("restore access to the workspace");
        }
        let tree = match Tree::open(workspace) {
            Ok(tree) => tree,
            Err(error) => {
                survey.note_unlisted(workspace.to_owned(), error);
                return survey;
            }
        };
        let mut known = std::mem::take(&mut self.folders);
        while let Some((folder, region)) = pending.pop() {
            let Ok(found) = folder.symlink_metadata() else {
                continue;
            };
            let stamp = Stamp::settled(&found);
            let listing = match known.remove(&folder) {
                Some((known, listing)) if Some(known) == stamp => listing,
                _ => match Listing::of(&tree, &folder, region) {
                    Ok(listing) => {
                        self.unsaved = true;
                        listing
                    }
                    Err(error) => {
                        survey.note_unlisted(folder, error);
                        continue;
                    }
                },
            };
            pending.extend(
                listing
                    .folders
                    .iter()
                    .filter(|(path, _)| !skipped.contains(path))
                    .cloned(),
            );
            survey.linked.extend(listing.linked.iter().cloned());
            survey.elevated.extend(listing.elevated.iter().cloned());
            survey.pointers.extend(listing.pointers.iter().cloned());
            survey
                .git_dirs
                .extend(listing.is_git_dir.then(|| folder.clone()));
            for path in &listing.sensitive {
                let short = path.strip_prefix(workspace).unwrap_or(path);
                let shown = disk::spelling::shown(disk::bytes_of(short));
                survey.sensitive.insert(shown, tree.content_key(path));
            }
            if let Some(stamp) = stamp {
                self.folders.insert(folder, (stamp, listing));
            }
        }
        survey
    }
}

impl Listing {
    fn of(tree: &Tree, folder: &Path, region: Region) -> io::Result<Self> {
        let (mut listing, mut has_head, mut has_store) = (Self::default(), false, false);
        for entry in list(tree, folder)? {
            let entry = entry?;
            // On some file systems git finds `.GIT` too.
            let mut name = entry.file_name();
            name.make_ascii_lowercase();
            let name = name.to_str().unwrap_or_default();
            has_head |= name == "head";
            has_store |= name == "objects" || name == "commondir";
            if entry.file_type().is_ok_and(|kind| kind.is_file())
                && let Ok(found) = entry.metadata()
            {
                listing
                    .linked
                    .extend((found.nlink() > 1).then(|| entry.path()));
                listing
                    .elevated
                    .extend((found.mode() & 0o6000 != 0).then(|| entry.path()));
            }
            let marked =
                region == Region::Sensitive || (region == Region::Plain && FOLDERS.contains(name));
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                let region = match () {
                    () if name == ".git" || PACKAGE_FOLDERS.contains(&name) => Region::Ignored,
                    () if marked => Region::Sensitive,
                    () => region,
                };
                listing.folders.push((entry.path(), region));
            } else if name == ".git" {
                listing.pointers.push(entry.path());
            } else if name.ends_with(".held") {
                continue;
            } else if marked || (region == Region::Plain && is_sensitive(folder, name)) {
                listing.sensitive.push(entry.path());
            }
        }
        Ok(Self {
            is_git_dir: has_head && has_store,
            ..listing
        })
    }
}

/// Whether a survey would list this file, whose path is in lower case.
pub(crate) fn is_to_review(path: &Path) -> bool {
    let mut parts = path.iter().filter_map(OsStr::to_str);
    let name = path.file_name().and_then(OsStr::to_str).unwrap_or_default();
    parts.any(|it| FOLDERS.contains(it)) || is_sensitive(path.parent().unwrap_or(path), name)
}

fn is_sensitive(folder: &Path, name: &str) -> bool {
    FILES.contains(name)
        || name.ends_with(".code-workspace")
        || (name.starts_with("config") && folder.file_name() == Some(OsStr::new(".cargo")))
}

/// Git can pass through a folder that its owner may not list. A link that is swapped in here can
/// only add names, which [`Tree`] then refuses.
fn list(tree: &Tree, folder: &Path) -> io::Result<std::fs::ReadDir> {
    std::fs::read_dir(folder).or_else(|error| {
        let mode = folder.symlink_metadata()?.mode();
        if error.kind() != io::ErrorKind::PermissionDenied || mode & 0o100 == 0 {
            return Err(error);
        }
        tree.grant(folder, Mode::RUSR)?;
        std::fs::read_dir(folder)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listing_that_failed_is_reported_and_not_remembered() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("file");
        std::fs::write(&file, "").unwrap();
        std::thread::sleep(std::time::Duration::from_millis(250));
        for (path, listed) in [(folder.path(), true), (&file, false)] {
            let mut surveyor = Surveyor::default();
            assert_eq!(surveyor.take(path, &[]).unlisted.is_empty(), listed);
            assert_eq!(surveyor.folders.contains_key(path), listed);
        }
    }
}
