//! Makes the repositories that a sandbox left in the workspace harmless to the host's git.
//!
//! Nothing is deleted. What could run a program, or lead git elsewhere, is renamed to
//! `NAME.disarmed`, and the repository keeps its history. Another sandbox may be writing to the
//! workspace meanwhile, so every change goes through a [`Tree`].

use std::collections::BTreeSet;
use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use cofferdam_diagnostic::log::OrLog;
use cofferdam_store::confined::is_refusal;
use cofferdam_store::{Confined, files};
use rustix::fs::{FileType, Mode, OFlags, renameat};

use super::survey::Survey;
use super::tree::Tree;
use crate::disk;
use crate::objects::lfs;
use crate::objects::quarantine::PACK_LIMIT;
use crate::repo::command::{Git, records};
use crate::repo::config::{Config, Setting};
use crate::repo::repository::Repository;
use crate::sides::index;
use crate::state::checkout::Checkout;

const NEW_FILE: OFlags = OFlags::WRONLY.union(OFlags::CREATE).union(OFlags::EXCL);
const SUFFIX: &str = "disarmed";
/// Git runs or obeys every file at or below these paths of a git dir.
const OBEYED: [&str; 8] = [
    "commondir",
    "config.worktree",
    "hooks",
    "objects/info/alternates",
    "objects/info/http-alternates",
    "rebase-apply",
    "rebase-merge",
    "sequencer",
];
const STRUCTURAL: [&str; 6] = [
    "core.bare",
    "core.logallrefupdates",
    "core.repositoryformatversion",
    "extensions.objectformat",
    "extensions.partialclone",
    "extensions.refstorage",
];

/// Each path that was acted on, with the outcome.
type Outcomes = Vec<(PathBuf, io::Result<()>)>;

/// A key for everything in the survey that [`disarm`] would act on. What cannot be read gets none,
/// and so is not trusted.
pub(crate) fn hazards(workspace: &Path, survey: &Survey) -> BTreeSet<String> {
    let Some(tree) = Tree::open(workspace).or_log("open the workspace") else {
        return BTreeSet::new();
    };
    let mut keys: BTreeSet<String> = survey
        .pointers
        .iter()
        .map(|path| pointer_key(&tree, path))
        .collect();
    keys.extend(survey.elevated.iter().map(|path| tree.change_key(path)));
    for path in &survey.git_dirs {
        let Some(git_dir) = tree.folder(path).or_log("open a nested git dir") else {
            continue;
        };
        let obeyed = obeyed_files(&git_dir, false)
            .or_log("list a nested git dir")
            .unwrap_or_default();
        let watched = obeyed
            .into_iter()
            .chain(["config", "index"].map(|name| path.join(name)));
        keys.extend(watched.map(|path| git_dir.change_key(&path)));
        let settings = read_config(&git_dir).unwrap_or_default().0;
        keys.extend(
            settings
                .iter()
                .filter(|it| !is_inert(it))
                .map(|it| setting_key(path, it)),
        );
    }
    keys
}

/// Acts on all that is not in `trusted`, and goes on after a failure. The sandbox of `checkouts`
/// must have ended.
pub(crate) fn disarm(
    workspace: &Path,
    survey: &Survey,
    trusted: &BTreeSet<String>,
    checkouts: &[Checkout],
    unreadable: &mut Vec<PathBuf>,
) -> Outcomes {
    if survey.pointers.is_empty() && survey.git_dirs.is_empty() && survey.elevated.is_empty() {
        return Vec::new();
    }
    let tree = match Tree::open(workspace) {
        Ok(tree) => tree,
        Err(error) => return vec![(workspace.to_owned(), Err(error))],
    };
    let (mut outcomes, mut adopted) = (Vec::new(), Vec::new());
    for pointer in survey
        .pointers
        .iter()
        .filter(|path| !trusted.contains(&pointer_key(&tree, path)))
    {
        match classify(&tree, pointer, checkouts) {
            Pointer::Harmless => {}
            Pointer::Worktree => unreadable.extend(pointer.parent().map(Path::to_owned)),
            Pointer::Submodule(private, git_dir) => match adopt(&tree, pointer, &private, &git_dir)
            {
                Ok(()) => {
                    adopted.push(private.join(git_dir));
                    let done = disarm_git_dir(&tree, pointer, trusted);
                    outcomes.extend(done.into_iter().filter(|(_, outcome)| outcome.is_err()));
                }
                Err(error) => {
                    outcomes.push((pointer.clone(), set_aside(&tree, pointer).and(Err(error))))
                }
            },
            Pointer::Foreign => outcomes.push((pointer.clone(), set_aside(&tree, pointer))),
        }
    }
    for path in survey
        .elevated
        .iter()
        .filter(|it| !trusted.contains(&tree.change_key(it)))
    {
        let lowered = tree
            .top
            .file(tree.relative(path), u64::MAX)
            .and_then(|file| {
                let mode = file.metadata()?.permissions().mode();
                file.set_permissions(Permissions::from_mode(mode & 0o777))
            });
        outcomes.extend(
            files::optional(lowered)
                .err()
                .map(|error| (path.clone(), Err(error))),
        );
    }
    for copied in adopted {
        files::remove(&copied).or_log("remove an adopted git dir");
    }
    for git_dir in &survey.git_dirs {
        outcomes.append(&mut disarm_git_dir(&tree, git_dir, trusted));
    }
    outcomes
}

fn disarm_git_dir(workspace: &Tree, path: &Path, trusted: &BTreeSet<String>) -> Outcomes {
    if path != workspace.path {
        workspace
            .grant(path, Mode::RWXU)
            .or_log("restore access to a nested git dir");
    }
    let listed = workspace
        .folder(path)
        .and_then(|git_dir| Ok((obeyed_files(&git_dir, true)?, git_dir)));
    let (obeyed, git_dir) = match files::optional(listed) {
        Ok(Some(listed)) => listed,
        Ok(None) => return Vec::new(),
        Err(error) => return vec![(path.to_owned(), Err(error))],
    };
    let is_new = |path: &Path| is_new(&git_dir, path, trusted);
    let mut outcomes = Vec::new();
    for file in obeyed.into_iter().filter(|file| is_new(file)) {
        let outcome = set_aside(&git_dir, &file);
        outcomes.push((file, outcome));
    }
    let [config, index] = ["config", "index"].map(|name| path.join(name));
    if is_new(&config) {
        let found = read_config(&git_dir);
        let fit =
            |setting: &&Setting| is_inert(setting) || trusted.contains(&setting_key(path, setting));
        let kept = Config(
            found
                .iter()
                .flat_map(|config| &config.0)
                .filter(fit)
                .cloned()
                .collect(),
        );
        if found.as_ref() != Some(&kept) {
            outcomes.push((config, replace_config(&git_dir, &kept)));
        }
    }
    if is_new(&index) && !has_safe_index(path) {
        let outcome = set_aside(&git_dir, &index);
        outcomes.push((index, outcome));
    }
    outcomes
}

fn is_new(git_dir: &Tree, path: &Path, trusted: &BTreeSet<String>) -> bool {
    let hooks = git_dir.path.join("hooks");
    git_dir.holds(path)
        && !trusted.contains(&git_dir.change_key(path))
        && !(path.starts_with(&hooks) && trusted.contains(&sealed_key(&hooks)))
}

/// Stands for all that is ever in a folder of which the sandbox has only a copy.
pub(crate) fn sealed_key(folder: &Path) -> String {
    let found = folder
        .symlink_metadata()
        .ok()
        .map(|it| (it.ino(), it.created().ok()));
    disk::digest(format!("sealed {folder:?} {found:?}").as_bytes())
}

/// Acts only on what the host's git would run at once, since git inside may be at work there.
pub(crate) fn disarm_in_use(workspace: &Path, path: &Path, trusted: &BTreeSet<String>) -> Outcomes {
    let Ok(git_dir) = Tree::open(workspace).and_then(|tree| tree.folder(path)) else {
        return Vec::new();
    };
    let hooks = git_dir.top.entries("hooks").unwrap_or_default().into_iter();
    let hooks = hooks.map(|entry| path.join("hooks").join(entry.name));
    let linked = git_dir
        .top
        .read_link("hooks")
        .ok()
        .map(|_| path.join("hooks"));
    let armed = hooks
        .filter(|hook| hook.extension().is_none())
        .chain(linked)
        .chain([path.join("commondir")]);
    let new = armed.filter(|file| is_new(&git_dir, file, trusted));
    let mut outcomes = Vec::from_iter(new.map(|file| (file.clone(), set_aside(&git_dir, &file))));
    let config = path.join("config");
    if is_new(&git_dir, &config, trusted) {
        let found = read_config(&git_dir);
        let mut kept = found.clone().unwrap_or_default();
        kept.0
            .retain(|it| !runs_a_program(it) || trusted.contains(&setting_key(path, it)));
        if found.as_ref() != Some(&kept) {
            outcomes.push((config, replace_config(&git_dir, &kept)));
        }
    }
    outcomes
}

/// Narrower than all that is not inert, and so fit for a repository that is in use, or a fixture.
pub(crate) fn runs_a_program(setting: &Setting) -> bool {
    const SECTIONS: &str = "alias credential filter gpg hook include includeif pager sendemail";
    const NAMES: &str = "alternaterefscommand askpass cmd command difffilter driver editor external fsmonitor \
        gitproxy hookspath packobjectshook pager path receivepack sshcommand textconv uploadpack worktreeconfig";
    let (section, _, name) = setting.parts();
    let is_listed =
        SECTIONS.split(' ').any(|it| it == section) || NAMES.split(' ').any(|it| it == name);
    (is_listed || setting.value.starts_with("ext::")) && !is_inert(setting)
}

/// Links count anywhere: git would write through one, and we would mount what it leads to. With
/// `unlock`, the owner gets back the access that was taken away.
fn obeyed_files(git_dir: &Tree, unlock: bool) -> io::Result<Vec<PathBuf>> {
    let (mut obeyed, mut pending) = (Vec::new(), vec![PathBuf::new()]);
    while let Some(folder) = pending.pop() {
        let entries = match git_dir.top.entries(&folder) {
            // It is another user's, and so not a sandbox's work.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => continue,
            entries => entries?,
        };
        for entry in entries {
            let (relative, is_folder) =
                (folder.join(entry.name), entry.kind == FileType::Directory);
            let path = git_dir.path.join(&relative);
            if unlock {
                let needed = if is_folder { Mode::RWXU } else { Mode::RUSR };
                git_dir
                    .grant(&path, needed)
                    .or_log("restore access in a nested git dir");
            }
            let lower = relative.as_os_str().to_ascii_lowercase();
            let listed = OBEYED.iter().any(|top| Path::new(&lower).starts_with(top));
            let inert = path
                .extension()
                .is_some_and(|kind| kind == SUFFIX || (kind == "sample" && listed));
            if is_folder {
                pending.push(relative);
            } else if !inert && (listed || entry.kind != FileType::RegularFile) {
                obeyed.push(path);
            }
        }
    }
    Ok(obeyed)
}

fn read_config(git_dir: &Tree) -> Option<Config> {
    Config::parse(&git_dir.read_small(&git_dir.path.join("config"))?)
        .or_log("parse nested settings")
}

fn replace_config(git_dir: &Tree, kept: &Config) -> io::Result<()> {
    set_aside(git_dir, &git_dir.path.join("config"))?;
    git_dir
        .top
        .open_file("config", NEW_FILE)?
        .write_all(&kept.render())
}

fn is_inert(setting: &Setting) -> bool {
    // A push to a local path runs that repository's hooks.
    let is_url = matches!(
        setting.parts().2,
        "url" | "pushurl" | "remote" | "pushremote" | "pushdefault"
    );
    let value = &setting.value;
    let remote = ["https://", "http://", "ssh://", "git://", "git@"]
        .iter()
        .any(|start| value.starts_with(start));
    let local =
        is_url && !remote && (value.contains(['/', ':']) || setting.parts().2.ends_with("url"));
    (setting.is_harmless() && !local)
        || STRUCTURAL.contains(&setting.key.as_str())
        || lfs::is_usual(setting)
}

fn setting_key(git_dir: &Path, setting: &Setting) -> String {
    disk::digest(format!("{git_dir:?} {setting:?}").as_bytes())
}

/// A checkout from an index that holds `../x` writes outside the worktree.
fn has_safe_index(git_dir: &Path) -> bool {
    let git = Git::on(git_dir)
        .without_settings()
        .deadline(Duration::from_secs(30));
    git.args(["ls-files", "-z"])
        .run()
        .is_ok_and(|listed| records(&listed).all(index::is_safe_path))
}

fn target_of(tree: &Tree, pointer: &Path) -> Option<PathBuf> {
    let content = tree
        .read_small(pointer)
        .filter(|content| !content.contains(&0))?;
    let path = content.strip_prefix(b"gitdir: ")?.strip_suffix(b"\n")?;
    Some(files::real(&pointer.parent()?.join(disk::path_of(path))))
}

fn pointer_key(tree: &Tree, pointer: &Path) -> String {
    disk::digest(
        format!(
            "{} {:?} {:?}",
            tree.change_key(pointer),
            target_of(tree, pointer),
            files::real(pointer)
        )
        .as_bytes(),
    )
}

enum Pointer {
    Harmless,
    /// It was added inside. On the host it leads nowhere.
    Worktree,
    /// It was cloned inside. Holds a private git dir, and the submodule's own below it.
    Submodule(PathBuf, PathBuf),
    Foreign,
}

fn classify(tree: &Tree, pointer: &Path, checkouts: &[Checkout]) -> Pointer {
    let Some((target, top)) = target_of(tree, pointer).zip(pointer.parent()) else {
        return Pointer::Foreign;
    };
    let holders = checkouts.iter().filter_map(|checkout| {
        Some((
            checkout,
            target.strip_prefix(&checkout.repository.common_dir).ok()?,
        ))
    });
    let Some((checkout, relative)) = holders.min_by_key(|(_, relative)| relative.as_os_str().len())
    else {
        return Pointer::Foreign;
    };
    if target.exists() {
        let hosts = Repository::discover(top)
            .is_ok_and(|found| found.is_some_and(|found| found.worktree == top));
        return if hosts {
            Pointer::Harmless
        } else {
            Pointer::Foreign
        };
    }
    let holds = |name| {
        Confined::open(&checkout.private())
            .and_then(|private| private.file(relative.join(name), u64::MAX))
            .is_ok()
    };
    match (holds("HEAD"), holds("commondir")) {
        (true, true) => Pointer::Worktree,
        (true, false) => Pointer::Submodule(checkout.private(), relative.to_owned()),
        (false, _) => Pointer::Foreign,
    }
}

/// Moves a submodule's git dir into its worktree, where the host can use it and it outlasts the
/// sandbox.
fn adopt(tree: &Tree, pointer: &Path, private: &Path, git_dir: &Path) -> io::Result<()> {
    let from = Confined::open(private)?.folder(git_dir)?;
    let (top, name) = tree.writable_parent(pointer)?;
    let draft = free_name(&top, Path::new(name), "adopted");
    let (to, mut pending) = (top.make_folder(&draft)?, vec![PathBuf::new()]);
    while let Some(folder) = pending.pop() {
        to.make_folder(&folder)?;
        for entry in from.entries(&folder)? {
            let path = folder.join(entry.name);
            if entry.kind != FileType::Directory {
                match from.file(&path, PACK_LIMIT) {
                    Err(error) if is_refusal(&error) => {}
                    source => {
                        io::copy(&mut source?, &mut to.open_file(&path, NEW_FILE)?)?;
                    }
                }
            } else if !["modules", "hooks"]
                .map(Path::new)
                .contains(&path.as_path())
            {
                pending.push(path);
            }
        }
    }
    top.remove(name)?;
    Ok(renameat(&top, draft, &top, name)?)
}

fn set_aside(tree: &Tree, path: &Path) -> io::Result<()> {
    let (folder, name) = tree.writable_parent(path)?;
    let rename = |stem: &Path| renameat(&folder, name, &folder, free_name(&folder, stem, SUFFIX));
    // A name can be too long to take a suffix.
    Ok(rename(name.as_ref()).or_else(|_| rename(tree.change_key(path).as_ref()))?)
}

/// `STEM.SUFFIX`, or else `STEM.2.SUFFIX` and so on.
fn free_name(folder: &Confined, stem: &Path, suffix: &str) -> PathBuf {
    let (mut name, mut count) = (stem.with_added_extension(suffix), 1);
    while folder.stat(&name).is_ok() {
        count += 1;
        name = stem.with_added_extension(format!("{count}.{suffix}"));
    }
    name
}
