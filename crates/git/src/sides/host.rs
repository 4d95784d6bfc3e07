//! The host's side of one worktree: its refs, HEAD and index, read and changed by git's own rules.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use cofferdam_diagnostic::log::OrLog;
use cofferdam_store::{Confined, files};

use super::index::IndexFile;
use crate::disk::{self, spelling};
use crate::error::Result;
use crate::refs::loose::LooseRefs;
use crate::refs::names::{Head, Oid, Scope};
use crate::refs::packed::Packed;
use crate::refs::table::Refs;
use crate::repo::command::{Git, records};
use crate::repo::repository::Repository;
use crate::state::checkout::Checkout;
use crate::state::ledger::{Intent, Update};

const REFLOG_MESSAGE: &str = "cofferdam: sync";
/// A git that is alive holds a ref's lock for less than this.
const LOCK_LIFETIME: Duration = Duration::from_secs(2);

pub(crate) struct Host {
    pub(crate) repository: Repository,
    scope: Scope,
    /// Where the next index is written before it takes the lock.
    draft: PathBuf,
    loose: LooseRefs,
    packed: Arc<Packed>,
    /// The last reading of a reftable repository, with the tables that it was made from.
    tables: Option<(Vec<u8>, HostState)>,
    ancestry: HashMap<(Oid, Oid), bool>,
    /// Whether [`Self::contains`] has had to guess.
    pub(crate) has_guessed: bool,
}

#[derive(Clone)]
pub(crate) struct HostState {
    /// `None` once the worktree has been removed.
    pub(crate) head: Option<Head>,
    pub(crate) refs: Refs,
}

impl HostState {
    pub(crate) fn head_commit(&self) -> Option<&Oid> {
        self.refs.resolve(self.head.as_ref()?)
    }
}

impl Host {
    pub(crate) fn new(checkout: &Checkout) -> Self {
        let (repository, scope) = (checkout.repository.clone(), checkout.scope());
        let draft = repository
            .git_dir
            .join(format!("index.cofferdam-{}", checkout.sandbox));
        Self {
            repository,
            scope,
            draft,
            loose: LooseRefs::default(),
            packed: Arc::default(),
            tables: None,
            ancestry: HashMap::new(),
            has_guessed: false,
        }
    }

    pub(crate) fn read(&mut self) -> Result<HostState> {
        let Repository {
            common_dir,
            git_dir,
            ..
        } = &self.repository;
        if let Some(mut tables) = disk::read(&common_dir.join("reftable/tables.list"))? {
            tables.extend(disk::read(&git_dir.join("reftable/tables.list"))?.unwrap_or_default());
            let state = match self.tables.take() {
                Some((known, state)) if known == tables => state,
                _ => self.ask_git()?,
            };
            return Ok(self.tables.insert((tables, state)).1.clone());
        }
        let head = disk::read(&git_dir.join("HEAD"))?.and_then(|content| Head::parse(&content));
        let mut refs = self
            .loose
            .read(&Confined::open(&common_dir.join("refs"))?, &self.scope)?;
        refs.packed = self.packed.refresh(
            disk::read(&common_dir.join("packed-refs"))?.unwrap_or_default(),
            &self.scope,
        );
        Ok(HostState { head, refs })
    }

    fn ask_git(&self) -> Result<HostState> {
        let git = || self.repository.git();
        let branch = git()
            .args(["symbolic-ref", "-q", "HEAD"])
            .spelled()
            .map(|name| format!("ref: {name}"));
        let head = branch.or_else(|_| git().args(["rev-parse", "HEAD"]).text())?;
        let format =
            "--format=%(if)%(symref)%(then)> %(symref)%(else)%(objectname)%(end) %(refname)";
        let listed = git().args(["for-each-ref", format]).spelled()?;
        let symbolic = listed
            .lines()
            .filter_map(|line| line.strip_prefix("> ")?.split_once(' '));
        let symbolic = symbolic
            .map(|(target, name)| (name.to_owned(), target.to_owned()))
            .collect();
        let refs = Refs {
            symbolic,
            packed: Packed::parse(spelling::bytes(&listed).into_owned(), &self.scope),
            ..Refs::default()
        };
        Ok(HostState {
            head: Head::parse(&spelling::bytes(&head)).filter(|_| self.repository.git_dir.exists()),
            refs,
        })
    }

    /// Makes all of the updates, or none.
    pub(crate) fn update(&self, updates: &[Update]) -> Result<()> {
        let mut script = String::from("start\0");
        let zero = "0".repeat(self.repository.oid_length());
        for Update { name, old, new } in updates {
            let [old, new] = [old, new].map(|oid| oid.as_ref().map_or(zero.as_str(), Oid::as_str));
            script += &format!("update {name}\0{new}\0{old}\0");
        }
        let args = [
            "update-ref",
            "--no-deref",
            "--create-reflog",
            "-m",
            REFLOG_MESSAGE,
            "-z",
            "--stdin",
        ];
        let script = spelling::bytes(&(script + "commit\0")).into_owned();
        self.change_refs(self.repository.git().args(args).input(script), updates)
    }

    fn change_refs(&self, git: Git, updates: &[Update]) -> Result<()> {
        let began = SystemTime::now();
        git.run_locking(|| self.release_refs(updates, began, SystemTime::now()))
    }

    /// `from` is the commit that HEAD must still be at.
    pub(crate) fn set_head(&self, head: &Head, from: Option<&Oid>) -> Result<()> {
        match head {
            Head::Detached(oid) => self.update(&[Update {
                name: "HEAD".into(),
                old: from.cloned(),
                new: Some(oid.clone()),
            }]),
            Head::Branch(name) => {
                let args = ["symbolic-ref", "-m", REFLOG_MESSAGE, "HEAD", name];
                self.change_refs(self.repository.git().args(args.map(spelling::os)), &[])
            }
        }
    }

    /// Git does not wait for this lock, and other sandboxes of the repository take it too.
    pub(crate) fn set_config(&self, key: &str, value: &str) -> Result<()> {
        let set = || {
            let args = ["config", "--local", "--replace-all", "--", key, value];
            let (lock, began) = (
                self.repository.common_dir.join("config.lock"),
                SystemTime::now(),
            );
            let git = self.repository.git().args(args.map(spelling::os));
            git.run_locking(|| release(&lock, began, SystemTime::now()).map(drop))
        };
        for _ in 0..20 {
            if set().or_log("change a setting on the host").is_some() {
                return Ok(());
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        set()
    }

    /// Whether `ancestor` is in the history of `tip`. If git cannot tell, it is not, for this once.
    pub(crate) fn contains(&mut self, tip: &Oid, ancestor: &Oid) -> bool {
        let key = (tip.clone(), ancestor.clone());
        if let Some(known) = self.ancestry.get(&key) {
            return *known;
        }
        let git = self.repository.git().args([
            "merge-base",
            "--is-ancestor",
            ancestor.as_str(),
            tip.as_str(),
        ]);
        let Some(answer) = git.answer().or_log("compare two commits") else {
            self.has_guessed = true;
            return false;
        };
        self.ancestry.insert(key, answer);
        answer
    }

    /// As [`Self::contains`], for any of very many tips.
    pub(crate) fn any_contains(&self, tips: &BTreeSet<&Oid>, commit: &Oid) -> bool {
        let beyond = || {
            let git = self
                .repository
                .git()
                .args(["rev-list", "-1", commit.as_str(), "--stdin"]);
            git.input(String::from_iter(
                tips.iter().map(|tip| format!("^{tip}\n")),
            ))
            .run()
        };
        tips.contains(commit)
            || beyond()
                .or_log("look for a commit")
                .is_some_and(|it| it.is_empty())
    }

    /// The branches that other worktrees have checked out, or are rebasing. `head` is this
    /// worktree's.
    pub(crate) fn branches_in_use(&self, head: Option<&Head>) -> Result<BTreeSet<String>> {
        let Repository {
            common_dir,
            git_dir,
            ..
        } = &self.repository;
        let admins = files::children(&common_dir.join("worktrees")).chain([common_dir.clone()]);
        let admins: Vec<PathBuf> = admins.filter(|admin| admin != git_dir).collect();
        if admins.is_empty() {
            return Ok(BTreeSet::new());
        }
        let rebases = admins
            .iter()
            .flat_map(|admin| ["rebase-merge", "rebase-apply"].map(|kind| admin.join(kind)));
        let rebased = rebases.filter_map(|folder| std::fs::read(folder.join("head-name")).ok());
        let mut branches: BTreeSet<String> = rebased
            .map(|name| spelling::spell(name.trim_ascii_end()).into_owned())
            .collect();
        let listed = self
            .repository
            .git()
            .args(["worktree", "list", "--porcelain", "-z"])
            .run()?;
        // The paths that git lists are wrong for some layouts, so our own entry is known by its
        // branch.
        let mut ours = head.and_then(Head::branch);
        for name in records(&listed).filter_map(|record| record.strip_prefix(b"branch ")) {
            let name = spelling::spell(name);
            if ours.take_if(|ours| *ours == name).is_none() {
                branches.insert(name.into_owned());
            }
        }
        Ok(branches)
    }

    pub(crate) fn index(&self) -> Result<IndexFile> {
        let Some(mut file) =
            files::optional(fs_err::File::open(self.repository.git_dir.join("index")))?
        else {
            return Ok(IndexFile::absent());
        };
        let mut bytes = Vec::new();
        io::Read::read_to_end(&mut file, &mut bytes)?;
        Ok(IndexFile {
            bytes: bytes.into(),
            modified: file.metadata()?.modified()?,
        })
    }

    /// False if the index is locked, or is no longer `old`.
    pub(crate) fn replace_index(&self, old: &IndexFile, new: &IndexFile) -> Result<bool> {
        let [index, lock] = ["index", "index.lock"].map(|name| self.repository.git_dir.join(name));
        self.release_index()?;
        let replace = || {
            let mut draft = fs_err::File::create(&self.draft)?;
            draft.write_all(&new.bytes)?;
            draft.file().set_modified(new.modified)?;
            // A lock that is a link to the draft can be known as ours after a crash.
            match fs_err::hard_link(&self.draft, &lock) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => return Ok(false),
                linked => linked?,
            }
            let unchanged = self.index()?.bytes == old.bytes;
            if unchanged {
                fs_err::rename(&lock, index)?;
            }
            Ok(unchanged)
        };
        let replaced = replace();
        self.release_index()?;
        replaced
    }

    /// Removes the index's lock if it is ours.
    pub(crate) fn release_index(&self) -> Result<()> {
        let lock = self.repository.git_dir.join("index.lock");
        let inode = |path: &Path| path.symlink_metadata().map(|found| found.ino()).ok();
        if inode(&lock).is_some_and(|lock| inode(&self.draft) == Some(lock)) {
            files::remove(&lock)?;
        }
        Ok(files::remove(&self.draft)?)
    }

    /// Removes the locks left by a git that made `updates` in a process that has died.
    pub(crate) fn release_interrupted(&self, intent: &Intent) -> Result<()> {
        self.release_refs(
            &intent.updates,
            intent.began,
            intent.began + 5 * LOCK_LIFETIME,
        )
    }

    /// Removes the locks left by a git that was killed while it made `updates`.
    fn release_refs(&self, updates: &[Update], began: SystemTime, ended: SystemTime) -> Result<()> {
        let Repository {
            common_dir,
            git_dir,
            ..
        } = &self.repository;
        let shared = updates
            .iter()
            .map(|update| update.name.as_str())
            .filter(|name| *name != "HEAD");
        let shared = shared
            .chain(["reftable/tables.list"])
            .map(|name| common_dir.join(spelling::os(name)));
        let own = ["HEAD", "reftable/tables.list"].map(|name| git_dir.join(name));
        for path in shared.chain(own) {
            release(&path.with_added_extension("lock"), began, ended)?;
        }
        // Only a deletion takes this one, which a gc may hold for long.
        if updates.iter().any(|update| update.new.is_none())
            && release(&common_dir.join("packed-refs.lock"), began, ended)?
        {
            files::remove(&common_dir.join("packed-refs.new"))?;
        }
        Ok(())
    }
}

/// Removes a lock that was made between these times, once no living git can be holding it. Returns
/// whether it did.
fn release(lock: &Path, began: SystemTime, ended: SystemTime) -> Result<bool> {
    let made = || lock.symlink_metadata().and_then(|it| it.modified()).ok();
    // File times come from a coarser clock, and some keep only whole seconds.
    let is_ours = |time: &SystemTime| {
        let is_whole = time
            .duration_since(UNIX_EPOCH)
            .is_ok_and(|it| it.subsec_nanos() == 0);
        let tick = Duration::from_millis(if is_whole { 2000 } else { 20 });
        (began - tick..=ended).contains(time)
    };
    let Some(time) = made().filter(is_ours) else {
        return Ok(false);
    };
    std::thread::sleep(LOCK_LIFETIME.saturating_sub(time.elapsed().unwrap_or_default()));
    let is_stale = made() == Some(time);
    if is_stale {
        files::remove(lock)?;
    }
    Ok(is_stale)
}
