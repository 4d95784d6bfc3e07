//! Changes that would run on the host wait beside their file, as `NAME.held`, for the user to take.
//!
//! A sandbox's next run has them in place again, so that git inside finds what it left.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use cofferdam_store::{Confined, files};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::disk;

pub(crate) const SUFFIX: &str = "held";
const LIMIT: u64 = 1 << 20;
/// An agent or an editor obeys these when it opens the workspace.
const FILES: [&str; 17] = [
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".codex/config.toml",
    ".codex/hooks.json",
    ".cursor/hooks.json",
    ".cursor/mcp.json",
    ".gemini/settings.json",
    ".mcp.json",
    ".opencode/opencode.json",
    ".opencode/opencode.jsonc",
    ".opencode/package.json",
    ".vscode/mcp.json",
    ".vscode/settings.json",
    ".vscode/tasks.json",
    ".zed/settings.json",
    "opencode.json",
    "opencode.jsonc",
];
/// And every file in these.
const FOLDERS: [&str; 8] = [
    ".claude/hooks",
    ".codex/hooks",
    ".cursor/hooks",
    ".gemini/hooks",
    ".opencode/plugin",
    ".opencode/plugins",
    ".opencode/tool",
    ".opencode/tools",
];
/// Settings that start so run nothing.
const HARMLESS: [&str; 18] = [
    "$schema",
    "[",
    "attribution",
    "cSpell.",
    "diffEditor.",
    "editor.",
    "explorer.",
    "files.",
    "includeCoAuthoredBy",
    "language",
    "model",
    "outputStyle",
    "recommendations",
    "search.",
    "theme",
    "version",
    "window.",
    "workbench.",
];

/// What a file held, by its path in the workspace.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Versions(#[serde(with = "disk::spelling::keys")] BTreeMap<PathBuf, Version>);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
enum Version {
    File {
        hex: String,
        mode: u32,
    },
    Link(#[serde(with = "disk::spelling::path")] PathBuf),
    /// It is too large to keep, and this is its change time.
    Large(i64, i64),
}

/// Whether a change at this path in the workspace is one that waits. A link could take a folder's place.
pub(crate) fn is_setting(path: &Path) -> bool {
    let mut all = FILES.iter().chain(&FOLDERS);
    FOLDERS.iter().any(|it| path.starts_with(it)) || all.any(|it| Path::new(it).starts_with(path))
}

/// The files below a folder. No link is followed.
fn files_below(top: &Confined, folder: &Path) -> Vec<PathBuf> {
    let (mut found, mut pending) = (Vec::new(), vec![folder.to_owned()]);
    while let Some(folder) = pending.pop() {
        for entry in top.entries(&folder).unwrap_or_default() {
            match entry.kind {
                rustix::fs::FileType::Directory => pending.push(folder.join(entry.name)),
                _ => found.push(folder.join(entry.name)),
            }
        }
    }
    found
}

/// Those that may exist. A link in place of one of their folders counts as one.
fn settings(top: &Confined) -> Vec<PathBuf> {
    let named = FILES
        .iter()
        .chain(&FOLDERS)
        .flat_map(|it| Path::new(it).ancestors());
    let below = FOLDERS.iter().flat_map(|it| files_below(top, it.as_ref()));
    let below = below.map(|path| {
        let stem = disk::bytes_of(&path).strip_suffix(b".held");
        stem.map_or(&*path, disk::path_of).to_owned()
    });
    let mut all = Vec::from_iter(named.map(Path::to_owned).chain(below));
    all.retain(|path| !path.as_os_str().is_empty());
    all.sort();
    all.dedup();
    all
}

impl Version {
    fn of(top: &Confined, path: &Path) -> Option<Self> {
        if let Ok(target) = top.read_link(path) {
            return Some(Self::Link(target));
        }
        let file = top.file(path, u64::MAX).ok()?;
        let found = file.metadata().ok()?;
        Some(match cofferdam_store::confined::read_up_to(&file, LIMIT) {
            Ok(bytes) => Self::File {
                hex: hex::encode(bytes),
                mode: found.permissions().mode() & 0o777,
            },
            Err(_) => Self::Large(found.ctime(), found.ctime_nsec()),
        })
    }

    fn put(&self, top: &Confined, path: &Path) -> io::Result<()> {
        match self {
            Self::File { hex, mode } => {
                let bytes = hex::decode(hex).map_err(io::Error::other)?;
                top.put(path, &bytes, *mode).map(drop)
            }
            Self::Link(target) => top.put_link(path, target),
            Self::Large(..) => Ok(()),
        }
    }

    /// The parts of it that could run something. All of it, unless it is JSON that is understood.
    fn armed(&self, path: &Path) -> Vec<String> {
        let parsed = match self {
            Self::File { hex, .. } if FILES.iter().any(|it| path == Path::new(it)) => {
                let text =
                    String::from_utf8(hex::decode(hex).unwrap_or_default()).unwrap_or_default();
                let text = cofferdam_store::text::without_bom(&text);
                jsonc_parser::parse_to_serde_value::<Value>(text, &Default::default()).ok()
            }
            _ => None,
        };
        let Some(Value::Object(members)) = parsed else {
            return vec![disk::digest(format!("{self:?}").as_bytes())];
        };
        let is_armed = |(name, value): &(&String, &Value)| match name.as_str() {
            _ if path.ends_with("tasks.json") => Value::from(members.clone())
                .to_string()
                .to_lowercase()
                .contains("folderopen"),
            "permissions" => value.get("defaultMode").is_some(),
            name => !HARMLESS.iter().any(|start| name.starts_with(start)),
        };
        let armed = members.iter().filter(is_armed);
        armed
            .map(|(name, value)| format!("{name} {value}"))
            .collect()
    }
}

impl Versions {
    /// As the user has them, before a run.
    pub(crate) fn of_settings(workspace: &Path) -> Self {
        let Ok(top) = Confined::open(workspace) else {
            return Self::default();
        };
        let found = |path: PathBuf| Some((Version::of(&top, &path)?, path));
        let found = settings(&top).into_iter().filter_map(found);
        Self(found.map(|(version, path)| (path, version)).collect())
    }

    /// Sets aside each setting that runs more than the user's did, and gives that back.
    pub(crate) fn hold_settings(&self, workspace: &Path) -> Vec<(PathBuf, io::Result<()>)> {
        let Ok(top) = Confined::open(workspace) else {
            return Vec::new();
        };
        let mut outcomes = Vec::new();
        for path in settings(&top) {
            let (before, now) = (self.0.get(&path), Version::of(&top, &path));
            let agreed = before.map(|it| it.armed(&path)).unwrap_or_default();
            if now.is_some_and(|now| now.armed(&path).iter().any(|it| !agreed.contains(it))) {
                let outcome = set_aside(&top, &path)
                    .and_then(|()| before.map_or(Ok(()), |it| it.put(&top, &path)));
                outcomes.push((path, outcome));
            }
        }
        outcomes
    }

    /// Fills the copy of a hooks folder that a sandbox gets. Returns what it was given.
    pub(crate) fn copy_folder(from: &Path, copy: &Path) -> io::Result<Self> {
        files::unlock(copy);
        files::remove(copy)?;
        fs_err::create_dir_all(copy)?;
        let (source, target) = (Confined::open(from)?, Confined::open(copy)?);
        let mut given = Self::default();
        for path in files_below(&source, "".as_ref()) {
            if path.extension().is_some_and(|it| it == SUFFIX) {
                continue;
            }
            match Version::of(&source, &path) {
                Some(Version::Large(..)) => {
                    fs_err::create_dir_all(copy.join(&path).with_file_name(""))?;
                    fs_err::copy(from.join(&path), copy.join(&path))?;
                }
                Some(version) => version.put(&target, &path)?,
                None => {}
            }
        }
        for path in files_below(&target, "".as_ref()) {
            given
                .0
                .extend(Version::of(&target, &path).map(|it| (path, it)));
        }
        for path in files_below(&source, "".as_ref()) {
            if let Some(version) =
                Version::of(&source, &path).filter(|_| is_waiting(&source, &path))
            {
                version.put(&target, &path.with_extension(""))?;
            }
        }
        Ok(given)
    }

    /// Leaves beside the host's hooks each one that differs in the copy. `self` is what it was given.
    pub(crate) fn hold_copied(
        &self,
        workspace: &Path,
        folder: &Path,
        copy: &Path,
    ) -> Vec<(PathBuf, io::Result<()>)> {
        let (Ok(top), Ok(source)) = (Confined::open(workspace), Confined::open(copy)) else {
            return Vec::new();
        };
        let mut outcomes = Vec::new();
        // Husky writes `_` anew on every install.
        for path in files_below(&source, "".as_ref())
            .into_iter()
            .filter(|it| !it.starts_with("_"))
        {
            let place = folder.strip_prefix(workspace).unwrap_or(folder).join(&path);
            let is_news = |now: &Version| {
                self.0.get(&path) != Some(now) && Version::of(&top, &place).as_ref() != Some(now)
            };
            if let Some(now) = Version::of(&source, &path).filter(is_news) {
                let outcome = now.put(&top, &place.with_added_extension(SUFFIX));
                outcomes.push((place, outcome));
            }
        }
        outcomes
    }
}

/// Whether this is a held change that the user has not overtaken with one of their own.
fn is_waiting(top: &Confined, held: &Path) -> bool {
    let changed = |path: &Path| top.stat(path).ok().map(|it| it.st_ctime);
    held.extension().is_some_and(|it| it == SUFFIX)
        && changed(held)
            .is_some_and(|time| changed(&held.with_extension("")).is_none_or(|own| own <= time + 1))
}

/// The user's own versions must have been recorded.
pub(crate) fn resume_settings(workspace: &Path) -> io::Result<()> {
    let top = Confined::open(workspace)?;
    for path in settings(&top) {
        let held = path.with_added_extension(SUFFIX);
        let is_kept = !matches!(Version::of(&top, &path), Some(Version::Large(..)));
        if is_kept && is_waiting(&top, &held) && !workspace.join(&path).is_dir() {
            files::optional(top.remove(&path))?;
            top.rename(&held, &path)?;
        }
    }
    Ok(())
}

fn set_aside(top: &Confined, path: &Path) -> io::Result<()> {
    let held = path.with_added_extension(SUFFIX);
    files::optional(top.remove(&held))?;
    top.rename(path, &held)
}
