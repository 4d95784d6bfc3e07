//! Walks the workspace for what the host may later run: nested repositories, and tools' settings.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::files;

/// Every file below a folder of one of these names counts.
const SENSITIVE_FOLDERS: &str = ".buildkite .circleci .claude .codex .cursor .devcontainer .forgejo .gemini .githooks \
    .github .husky .idea .opencode .vscode .zed";
const SENSITIVE_FILES: &str = ".devcontainer.json .dir-locals.el .envrc .exrc .gitattributes .gitlab-ci.yml .gitmodules \
    .lefthook.yml .lfsconfig .mcp.json .mise.toml .npmrc .nvim.lua .pre-commit-config.yaml .travis.yml .yarnrc.yml \
    agents.md azure-pipelines.yml claude.md gemini.md jenkinsfile lefthook.yml mise.toml opencode.json opencode.jsonc";
/// Packages bring many such files, and no tool of the host looks for them there.
const PACKAGE_FOLDERS: [&str; 3] = ["node_modules", "site-packages", "worktrees"];
const DIGEST_LIMIT: u64 = 1 << 20;

#[derive(Debug, Default)]
pub(crate) struct Survey {
    pub(crate) git_dirs: Vec<PathBuf>,
    /// Each `.git` that is no folder.
    pub(crate) pointers: Vec<PathBuf>,
    /// A digest of each, by its path in the workspace.
    pub(crate) sensitive: BTreeMap<String, String>,
}

/// What was there before the sandbox could act, and so is the user's.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Inventory {
    pub(crate) hazards: BTreeSet<String>,
    pub(crate) sensitive: BTreeMap<String, String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Region {
    Plain,
    Sensitive,
    Ignored,
}

impl Survey {
    /// Follows no link, and enters no folder in `skipped`.
    pub(crate) fn take(workspace: &Path, skipped: &[PathBuf]) -> Self {
        let [folders, names] =
            [SENSITIVE_FOLDERS, SENSITIVE_FILES].map(|list| list.split(' ').collect::<BTreeSet<_>>());
        let (mut survey, mut pending) = (Self::default(), vec![(workspace.to_owned(), Region::Plain)]);
        while let Some((folder, region)) = pending.pop() {
            let (mut has_head, mut has_store) = (false, false);
            for entry in list(&folder).into_iter().flatten().flatten() {
                // On some file systems git finds `.GIT` too.
                let name = entry.file_name().to_ascii_lowercase();
                let name = name.to_str().unwrap_or_default();
                has_head |= name == "head";
                has_store |= name == "objects" || name == "commondir";
                let marked =
                    region == Region::Sensitive || (region == Region::Plain && folders.contains(name));
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    let ignored = name == ".git" || PACKAGE_FOLDERS.contains(&name);
                    let region = if ignored {
                        Region::Ignored
                    } else if marked {
                        Region::Sensitive
                    } else {
                        region
                    };
                    pending.extend(Some((entry.path(), region)).filter(|(path, _)| !skipped.contains(path)));
                } else if name == ".git" {
                    survey.pointers.push(entry.path());
                } else if marked || (region == Region::Plain && is_sensitive(&folder, name, &names)) {
                    let path = entry.path();
                    let shown = path.strip_prefix(workspace).unwrap_or(&path).to_string_lossy().into_owned();
                    survey.sensitive.insert(shown, content_digest(&path));
                }
            }
            survey.git_dirs.extend((has_head && has_store).then_some(folder));
        }
        survey
    }
}

fn is_sensitive(folder: &Path, name: &str, names: &BTreeSet<&str>) -> bool {
    names.contains(name)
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
