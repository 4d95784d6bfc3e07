//! Makes the repositories that a sandbox left in the workspace harmless to the host's git.
//!
//! Nothing is deleted. What could run a program, or lead git elsewhere, is renamed to `NAME.disarmed`,
//! and the repository keeps its history.

use std::collections::BTreeSet;
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use walkdir::WalkDir;

use crate::command::{Git, records};
use crate::config::{Config, Setting};
use crate::confined::{Confined, is_refusal};
use crate::ledger::Unit;
use crate::survey::{Survey, read_small, stamp};
use crate::{Repository, files, index, lfs};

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

/// A key for everything in the survey that [`disarm`] would act on.
pub(crate) fn hazards(survey: &Survey) -> BTreeSet<String> {
    let mut keys: BTreeSet<String> = survey.pointers.iter().map(|path| pointer_key(path)).collect();
    for git_dir in &survey.git_dirs {
        keys.extend(
            obeyed_files(git_dir)
                .chain(["config", "index"].map(|name| git_dir.join(name)))
                .map(|path| stamp(&path)),
        );
        let settings = read_config(git_dir).unwrap_or_default().0;
        keys.extend(
            settings.iter().filter(|setting| !is_inert(setting)).map(|setting| setting_key(git_dir, setting)),
        );
    }
    keys
}

/// Acts on all that is not in `trusted`, and goes on after a failure. Returns each path that it acted on,
/// with the outcome. No sandbox may be running.
pub(crate) fn disarm(
    survey: &Survey,
    trusted: &BTreeSet<String>,
    units: &[Unit],
) -> Vec<(PathBuf, io::Result<()>)> {
    let (mut outcomes, mut adopted) = (Vec::new(), Vec::new());
    for pointer in survey.pointers.iter().filter(|path| !trusted.contains(&pointer_key(path))) {
        match classify(pointer, units) {
            Pointer::Harmless => {}
            Pointer::Submodule(private, git_dir) => match adopt(pointer, &private, &git_dir) {
                Ok(()) => {
                    adopted.push(private.join(git_dir));
                    let failures =
                        disarm_git_dir(pointer, trusted).into_iter().filter(|(_, outcome)| outcome.is_err());
                    outcomes.extend(failures);
                }
                Err(error) => outcomes.push((pointer.clone(), set_aside(pointer).and(Err(error)))),
            },
            Pointer::Foreign => outcomes.push((pointer.clone(), set_aside(pointer))),
        }
    }
    for copied in adopted {
        // One that stays is only out of date.
        let _ = files::remove(&copied);
    }
    outcomes.extend(survey.git_dirs.iter().flat_map(|git_dir| disarm_git_dir(git_dir, trusted)));
    outcomes
}

fn disarm_git_dir(git_dir: &Path, trusted: &BTreeSet<String>) -> Vec<(PathBuf, io::Result<()>)> {
    if git_dir.symlink_metadata().is_ok_and(|found| found.uid() == rustix::process::geteuid().as_raw()) {
        files::unlock(git_dir);
    }
    let is_new = |path: &PathBuf| path.symlink_metadata().is_ok() && !trusted.contains(&stamp(path));
    let planted: Vec<PathBuf> = obeyed_files(git_dir).filter(is_new).collect();
    let mut outcomes: Vec<_> = planted.into_iter().map(|path| (path.clone(), set_aside(&path))).collect();
    if let Some(path) = Some(git_dir.join("config")).filter(is_new) {
        let found = read_config(git_dir);
        let fit = |setting: &&Setting| is_inert(setting) || trusted.contains(&setting_key(git_dir, setting));
        let kept = Config(found.iter().flat_map(|config| &config.0).filter(fit).cloned().collect());
        if found.as_ref() != Some(&kept) {
            outcomes
                .push((path.clone(), set_aside(&path).and_then(|()| fs_err::write(&path, kept.render()))));
        }
    }
    if let Some(path) = Some(git_dir.join("index")).filter(is_new).filter(|_| !has_safe_index(git_dir)) {
        outcomes.push((path.clone(), set_aside(&path)));
    }
    outcomes
}

/// Links count anywhere: git would write through one, and we would mount what it leads to.
fn obeyed_files(git_dir: &Path) -> impl Iterator<Item = PathBuf> {
    let obeyed = move |entry: &walkdir::DirEntry| {
        let path = entry.path();
        let relative = path.strip_prefix(git_dir).unwrap_or(path).as_os_str().to_ascii_lowercase();
        let listed = OBEYED.iter().any(|top| Path::new(&relative).starts_with(top));
        let inert = path.extension().is_some_and(|kind| kind == SUFFIX || (kind == "sample" && listed));
        !entry.file_type().is_dir() && !inert && (listed || !entry.file_type().is_file())
    };
    WalkDir::new(git_dir).min_depth(1).into_iter().flatten().filter(obeyed).map(walkdir::DirEntry::into_path)
}

fn read_config(git_dir: &Path) -> Option<Config> {
    Config::parse(&read_small(&git_dir.join("config"))?).ok()
}

fn is_inert(setting: &Setting) -> bool {
    // A push to a local path runs that repository's hooks.
    let is_url = matches!(setting.parts().2, "url" | "pushurl" | "remote" | "pushremote" | "pushdefault");
    let value = &setting.value;
    let remote =
        ["https://", "http://", "ssh://", "git://", "git@"].iter().any(|start| value.starts_with(start));
    let local = is_url && !remote && (value.contains(['/', ':']) || setting.parts().2.ends_with("url"));
    (setting.is_harmless() && !local) || STRUCTURAL.contains(&setting.key.as_str()) || lfs::is_usual(setting)
}

fn setting_key(git_dir: &Path, setting: &Setting) -> String {
    files::digest(format!("{git_dir:?} {setting:?}").as_bytes())
}

/// A checkout from an index that holds `../x` writes outside the worktree.
fn has_safe_index(git_dir: &Path) -> bool {
    let git = Git::on(git_dir).without_settings().deadline(Duration::from_secs(30));
    git.args(["ls-files", "-z"]).run().is_ok_and(|listed| records(&listed).all(index::is_safe_path))
}

fn target_of(pointer: &Path) -> Option<PathBuf> {
    let content = read_small(pointer).filter(|content| !content.contains(&0))?;
    let path = content.strip_prefix(b"gitdir: ")?.strip_suffix(b"\n")?;
    Some(files::real(&pointer.parent()?.join(files::path_of(path))))
}

fn pointer_key(pointer: &Path) -> String {
    files::digest(
        format!("{} {:?} {:?}", stamp(pointer), target_of(pointer), files::real(pointer)).as_bytes(),
    )
}

enum Pointer {
    Harmless,
    /// It was cloned inside. Holds a private git dir, and the submodule's own below it.
    Submodule(PathBuf, PathBuf),
    Foreign,
}

fn classify(pointer: &Path, units: &[Unit]) -> Pointer {
    let Some((target, top)) = target_of(pointer).zip(pointer.parent()) else { return Pointer::Foreign };
    let holders =
        units.iter().filter_map(|unit| Some((unit, target.strip_prefix(&unit.repository.common_dir).ok()?)));
    let Some((unit, relative)) = holders.min_by_key(|(_, relative)| relative.as_os_str().len()) else {
        return Pointer::Foreign;
    };
    if target.exists() {
        let hosts =
            Repository::discover(top).is_ok_and(|found| found.is_some_and(|found| found.worktree == top));
        return if hosts { Pointer::Harmless } else { Pointer::Foreign };
    }
    let holds = |name| {
        Confined::open(&unit.private())
            .and_then(|private| private.file(relative.join(name), u64::MAX))
            .is_ok()
    };
    match (holds("HEAD"), holds("commondir")) {
        // A worktree that was added inside. On the host it leads nowhere.
        (true, true) => Pointer::Harmless,
        (true, false) => Pointer::Submodule(unit.private(), relative.to_owned()),
        (false, _) => Pointer::Foreign,
    }
}

/// Moves a submodule's git dir into its worktree, where the host can use it and it outlasts the sandbox.
fn adopt(pointer: &Path, private: &Path, git_dir: &Path) -> io::Result<()> {
    let (from, to) = (Confined::open(private)?.folder(git_dir)?, pointer.with_file_name(".git.adopted"));
    open_folder_of(pointer)?;
    files::remove(&to)?;
    let mut pending = vec![PathBuf::new()];
    while let Some(folder) = pending.pop() {
        fs_err::create_dir(to.join(&folder))?;
        for entry in from.entries(&folder)? {
            let path = folder.join(entry.name);
            if entry.is_folder {
                pending.extend(
                    Some(path)
                        .filter(|path| !["modules", "hooks"].iter().any(|name| path == Path::new(name))),
                );
                continue;
            }
            match from.file(&path, crate::quarantine::PACK_LIMIT) {
                Err(error) if is_refusal(&error) => {}
                source => drop(io::copy(&mut source?, &mut fs_err::File::create(to.join(&path))?)?),
            }
        }
    }
    fs_err::remove_file(pointer)?;
    fs_err::rename(to, pointer)
}

fn open_folder_of(path: &Path) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    match fs_err::metadata(folder)?.mode() {
        mode if mode & 0o700 == 0o700 => Ok(()),
        mode => fs_err::set_permissions(folder, PermissionsExt::from_mode(mode | 0o700)),
    }
}

fn set_aside(path: &Path) -> io::Result<()> {
    open_folder_of(path)?;
    let mut aside = path.with_added_extension(SUFFIX);
    for count in 2.. {
        if aside.symlink_metadata().is_err() {
            break;
        }
        aside = path.with_added_extension(format!("{count}.{SUFFIX}"));
    }
    // A name can be too long to take a suffix.
    fs_err::rename(path, aside)
        .or_else(|_| fs_err::rename(path, path.with_file_name(format!("{}.{SUFFIX}", stamp(path)))))
}
