//! Makes the private git dir match the host at the start of a run, and keeps what only the sandbox
//! has.

use std::io;
use std::path::{Path, PathBuf};

use cofferdam_diagnostic::log::OrLog;
use cofferdam_store::{Confined, files};

use super::layout::Mounts;
use crate::disk;
use crate::error::Result;
use crate::objects::lfs;
use crate::refs::names::Oid;
use crate::repo::config::{Config, Setting};
use crate::repo::preferences::preferences;
use crate::repo::repository::{HostConfig, Repository};
use crate::sides::private::{STASH_LOG, TEXT_LIMIT};
use crate::state::checkout::Checkout;
use crate::state::ledger::Ledger;

/// Written anew at each start, in the common dir and in the worktree's own.
const RENEWED: [&str; 11] = [
    "HEAD",
    "commondir",
    "config.worktree",
    "gc.pid",
    "gitdir",
    "index",
    "info",
    "locked",
    "packed-refs",
    "refs",
    "reftable",
];
const FOLDERS: [&str; 7] = [
    "refs/heads",
    "refs/tags",
    "objects/info",
    "objects/pack",
    "logs/refs",
    "info",
    "hooks",
];
/// Each marks an operation that can be continued.
const OPERATIONS: [&str; 8] = [
    "BISECT_START",
    "CHERRY_PICK_HEAD",
    "MERGE_AUTOSTASH",
    "MERGE_HEAD",
    "REVERT_HEAD",
    "rebase-apply",
    "rebase-merge",
    "sequencer",
];
/// They name objects that go when the private ones do.
const HISTORY: [&str; 8] = [
    "AUTO_MERGE",
    "BISECT_LOG",
    "FETCH_HEAD",
    "MERGE_MSG",
    "ORIG_HEAD",
    "REBASE_HEAD",
    "logs",
    "shallow",
];

/// The part that works by path, and so needs the container to be stopped.
pub(crate) fn renew(
    checkout: &Checkout,
    host: &HostConfig,
    signing: Vec<Setting>,
    ledger: &mut Ledger,
) -> Result<()> {
    let (repository, private) = (&checkout.repository, checkout.private());
    fs_err::create_dir_all(&private)?;
    fs_err::create_dir_all(&checkout.pin)?;
    files::unlock(&private);
    let old = Confined::open(&private)?;
    let [config, stashes] = ["config", STASH_LOG].map(|name| {
        old.read(name, TEXT_LIMIT)
            .or_log("keep a file of the last run")
            .flatten()
            .unwrap_or_default()
    });
    let admin = files::force_folder(&private, repository.admin())?;
    clear(checkout, ledger, &admin)?;

    for folder in FOLDERS {
        files::force_folder(&private, folder.as_ref())?;
    }
    // The log of a branch that is gone would tell of damage.
    files::remove(&private.join("logs/refs/heads"))?;
    put(
        &private.join("objects/info/alternates"),
        [disk::bytes_of(&checkout.pin_inside), b"\n"].concat(),
    )?;
    put(&private.join(STASH_LOG), stashes)?;
    let mut given = settings(checkout, host);
    given.0.extend(signing);
    put(
        &private.join("config"),
        with_changes(&given, &ledger.given, &config).render(),
    )?;
    ledger.given = given;
    put(&private.join("info/exclude"), excludes(checkout, host)?)?;
    copy(
        &repository.common_dir.join("info/attributes"),
        &private.join("info/attributes"),
    )?;
    let info = files::force_folder(&admin, "info".as_ref())?;
    copy(
        &repository.git_dir.join("info/sparse-checkout"),
        &info.join("sparse-checkout"),
    )?;

    for name in std::mem::take(&mut ledger.hooks) {
        files::remove(&private.join("hooks").join(name))?;
    }
    if host.hooks_path(repository).is_none() && !host.global_hooks {
        ledger.hooks = copy_hooks(
            &host.hooks(repository),
            &private.join("hooks"),
            &repository.worktree,
        )?;
    }
    if repository.is_linked() {
        put(&private.join("HEAD"), "ref: refs/heads/cofferdam-none\n")?;
        put(&admin.join("commondir"), "../..\n")?;
        put(
            &admin.join("gitdir"),
            [disk::bytes_of(&repository.worktree.join(".git")), b"\n"].concat(),
        )?;
    }
    Ok(put(
        &checkout.git_file(),
        [b"gitdir: ", disk::bytes_of(&repository.git_dir), b"\n"].concat(),
    )?)
}

/// The engine would make them as root, and follow any link that the sandbox left in their place.
pub(crate) fn make_mount_points(
    checkouts: &[Checkout],
    mounts: &Mounts,
    workspace: &Path,
) -> io::Result<()> {
    for target in mounts.keys().map(PathBuf::as_path).chain([workspace]) {
        let holder = target
            .ancestors()
            .skip(1)
            .find(|above| *above == workspace || mounts.contains_key(*above));
        if let Some(checkout) = checkouts
            .iter()
            .find(|it| Some(&*it.repository.common_dir) == holder)
        {
            let relative = target
                .strip_prefix(&checkout.repository.common_dir)
                .unwrap_or(target);
            files::force_folder(&checkout.private(), relative)?;
        }
    }
    Ok(())
}

/// Objects and reflogs stay only while something that the host lacks may need them.
fn clear(checkout: &Checkout, ledger: &Ledger, admin: &Path) -> Result<()> {
    let private = checkout.private();
    let head_stayed = || {
        let now = checkout
            .repository
            .git()
            .args(["rev-parse", "HEAD"])
            .text()
            .or_log("read the host's HEAD");
        now.and_then(|oid| Oid::parse(&oid))
            == ledger.heads.as_ref().and_then(|heads| heads.commit.clone())
    };
    let resuming = OPERATIONS.iter().any(|name| admin.join(name).exists()) && head_stayed();
    let added_worktrees = files::children(&private.join("worktrees")).any(|other| other != admin);
    let keep_objects = resuming || added_worktrees || !ledger.unsynced.is_empty();
    let stale = |name: &str| {
        RENEWED.contains(&name)
            || name.ends_with(".lock")
            || name.starts_with("sharedindex.")
            || (!resuming && OPERATIONS.contains(&name))
            || (!keep_objects && (name == "objects" || HISTORY.contains(&name)))
    };
    let mut spared = FOLDERS.map(|it| private.join(it)).to_vec();
    spared.push(admin.join("info"));
    // If this is cut short, a recovery must see that the refs are not whole.
    files::remove(&admin.join("HEAD"))?;
    for path in files::children(&private)
        .chain(files::children(admin))
        .collect::<Vec<_>>()
    {
        if path
            .file_name()
            .and_then(|name| name.to_str())
            .is_some_and(stale)
        {
            files::remove_around(&path, &spared)?;
        }
    }
    Ok(())
}

fn put(path: &Path, content: impl AsRef<[u8]>) -> io::Result<()> {
    files::remove(path)?;
    files::remove(&path.with_added_extension("lock"))?;
    fs_err::write(path, content)
}

fn copy(from: &Path, to: &Path) -> io::Result<()> {
    match disk::read(from)? {
        Some(content) => put(to, content),
        None => Ok(()),
    }
}

/// Copies the files of a hooks folder, and returns their names. A link into the worktree stays a
/// link.
fn copy_hooks(from: &Path, to: &Path, worktree: &Path) -> io::Result<Vec<PathBuf>> {
    let mut names = Vec::new();
    for hook in files::children(from)
        .filter(|hook| hook.is_file() && hook.extension().is_none_or(|kind| kind != "sample"))
    {
        let name = PathBuf::from(hook.file_name().unwrap_or_default());
        let (real, copy) = (files::real(&hook), to.join(&name));
        files::remove(&copy)?;
        if hook.is_symlink()
            && real.starts_with(worktree)
            && !real.starts_with(worktree.join(".git"))
        {
            fs_err::os::unix::fs::symlink(real, copy)?;
        } else {
            fs_err::copy(real, copy)?;
        }
        names.push(name);
    }
    Ok(names)
}

fn settings(checkout: &Checkout, host: &HostConfig) -> Config {
    let repository = &checkout.repository;
    let sha256 = repository.object_format != "sha1";
    let mut settings = vec![
        Setting::new(
            "core.repositoryformatversion",
            if sha256 { "1" } else { "0" },
        ),
        Setting::new("core.bare", "false"),
        Setting::new("core.logallrefupdates", "true"),
    ];
    settings.extend(
        host.hooks_path(repository)
            .map(|path| Setting::new("core.hookspath", path)),
    );
    settings
        .extend(sha256.then(|| Setting::new("extensions.objectformat", &repository.object_format)));
    settings.extend([
        Setting::new("gc.auto", "0"),
        Setting::new("maintenance.auto", "false"),
    ]);
    Config(
        [
            settings,
            host.all.for_sandbox().0,
            preferences(&host.all),
            lfs::settings(&host.all),
        ]
        .concat(),
    )
}

/// `given`, and on top of it what was set inside since the sandbox was `given_before`.
fn with_changes(given: &Config, given_before: &Config, file: &[u8]) -> Config {
    if file.is_empty() || file == given_before.render() {
        return given.clone();
    }
    let structural = |key: &str| {
        ["core.repositoryformatversion", "core.bare", "core.worktree"].contains(&key)
            || key.starts_with("extensions.")
    };
    let is_change = |setting: &Setting| {
        !(structural(&setting.key) || given_before.0.contains(setting) || given.0.contains(setting))
    };
    let changes: Vec<Setting> = Config::parse(file)
        .or_log("keep the sandbox's settings")
        .unwrap_or_default()
        .0
        .into_iter()
        .filter(is_change)
        .collect();
    let replaced = |setting: &&Setting| {
        setting.parts().2 != "fetch" && changes.iter().any(|change| change.key == setting.key)
    };
    Config(
        given
            .0
            .iter()
            .filter(|setting| !replaced(setting))
            .chain(&changes)
            .cloned()
            .collect(),
    )
}

/// The user's and the repository's ignore rules, so that both sides list the same untracked files.
fn excludes(checkout: &Checkout, host: &HostConfig) -> io::Result<Vec<u8>> {
    let masks = checkout.hidden.iter().map(|path| ignore_rule(path));
    let parts = [general_excludes(&checkout.repository, host)?]
        .into_iter()
        .chain(masks);
    Ok(parts.chain([Vec::new()]).collect::<Vec<_>>().join(&b'\n'))
}

pub(super) fn general_excludes(repository: &Repository, host: &HostConfig) -> io::Result<Vec<u8>> {
    let usual = || std::env::home_dir().unwrap_or_default().join(".config");
    let settings_home = std::env::var_os("XDG_CONFIG_HOME").map_or_else(usual, PathBuf::from);
    let users = host
        .all
        .path("core.excludesfile")
        .unwrap_or_else(|| settings_home.join("git/ignore"));
    let worktree = &repository.worktree;
    let users = match &worktree.join(users) {
        path if let Ok(within) = path.strip_prefix(worktree) => {
            Confined::open(worktree)?.read(within, TEXT_LIMIT)
        }
        path => disk::read(path),
    };
    let own = disk::read(&repository.common_dir.join("info/exclude"))?.unwrap_or_default();
    let own = own
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(&own)
        .to_vec();
    let parts = [
        users
            .or_log("read the user's ignore rules")
            .flatten()
            .unwrap_or_default(),
        own,
    ];
    Ok(parts.join(&b'\n'))
}

/// A line that matches this one path.
pub(crate) fn ignore_rule(path: &Path) -> Vec<u8> {
    let literal = |byte: &u8| match byte {
        b'*' | b'?' | b'[' | b'\\' | b' ' => vec![b'\\', *byte],
        b'\n' => vec![b'?'],
        _ => vec![*byte],
    };
    let rule = b"/".iter().chain(disk::bytes_of(path)).flat_map(literal);
    rule.chain(*b"\n").collect()
}
