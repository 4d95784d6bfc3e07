//! What goes wrong during a round of the model.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use cofferdam_testkit::Finish;
use fastrand::Rng;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::world::{Door, World};

/// Set if the temporary folder is a small disk of the game's own, which may really be filled.
pub(super) const OWN_DISK: &str = "COFFERDAM_MODEL_OWN_DISK";

const KILLS: [&str; 3] = [
    "kill -9 $$",
    r#"git "$@"; kill -9 $$"#,
    r#"timeout -s KILL 0.00$(($$ % 5 + 1)) git "$@"; exit"#,
];
/// Git is held at the point where it has its locks.
const KILL_WITH_LOCKS: &str = r#"mkfifo $0.in $0.out; git "$@" <$0.in >$0.out & exec 3>$0.in 4<$0.out
    sed -z 's/^commit$/prepare/' >&3; read -r _ <&4; read -r _ <&4; kill -9 $! $$"#;
/// The first half of a gc: it finds what no ref leads to.
const DOOM: &str = r#"(unset GIT_DIR GIT_INDEX_FILE GIT_WORK_TREE GIT_OBJECT_DIRECTORY GIT_ALTERNATE_OBJECT_DIRECTORIES
    cd $ROOT/main; : >.git/gc.pid; git prune -n --expire=now >$ROOT/doomed </dev/null 2>&1)"#;
const PRUNE: &str = r#"(cd $ROOT/main/.git; [ ! -e gc.pid ] ||
    sed -n 's,^\(..\)\([0-9a-f]\{38\}\) .*,objects/\1/\2,p' $ROOT/doomed | xargs rm -f gc.pid)"#;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fault {
    GitKilled,
    GitKilledWithLocks,
    /// A gc reads the refs at one of the sync's steps, and deletes after that step or after the round.
    GcRaces,
    RealGc,
    DiskFull,
    SupervisorKilled,
    FileDamaged,
}

/// A `git` that is first on the path, while it exists.
pub(super) struct Shim(pub(super) PathBuf);

impl Shim {
    /// `action` is taken once, at the call after `skipped` of those that match `pattern`.
    pub(super) fn arm(&self, world: &World, pattern: &str, skipped: u32, action: &str) {
        let root = world.scratch.path("");
        let script = format!(
            "#!/bin/sh\nPATH=${{PATH#*:}} ROOT={}\ncase $* in {pattern})\n\
             read -r n <$0.count; echo $((n - 1)) >$0.count\n\
             if [ $n = 0 ]; then : >$0.fired; {action}\nfi\nesac\nexec git \"$@\"\n",
            root.display()
        );
        fs::create_dir_all(&self.0).unwrap();
        fs::write(self.0.join("git.count"), format!("{skipped}\n")).unwrap();
        fs::write(self.0.join("git"), script).unwrap();
        fs::set_permissions(self.0.join("git"), fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// Returns whether the action was taken.
    pub(super) fn disarm(&self) -> bool {
        let fired = self.0.join("git.fired").exists();
        // A killed supervisor's git may still be writing there.
        cofferdam_testkit::eventually("the shim is gone", || {
            cofferdam_store::files::remove(&self.0).is_ok()
        });
        fired
    }
}

/// Does `work` under a fault that a process outlives. `calls` is about how often it runs git. Also
/// returns whether the fault struck.
pub(super) fn during<T>(
    fault: Fault,
    (world, shim, random): (&World, &Shim, &mut Rng),
    calls: u32,
    work: impl FnOnce() -> T,
) -> (T, bool) {
    let prune = || world.host(&format!("ROOT=$PWD/..; {PRUNE}"));
    match fault {
        Fault::GitKilled => shim.arm(
            world,
            "*",
            random.u32(..calls),
            random.choice(KILLS).unwrap(),
        ),
        Fault::GitKilledWithLocks => shim.arm(world, "*update-ref*", 0, KILL_WITH_LOCKS),
        Fault::GcRaces => {
            let soon = format!("{DOOM}; git \"$@\"; status=$?; {PRUNE}; exit $status");
            let pattern = random.choice(["*update-ref*", "*update-index*", "*rev-list*"]);
            shim.arm(
                world,
                pattern.unwrap(),
                0,
                if random.bool() { &soon } else { DOOM },
            );
        }
        Fault::RealGc => {
            return std::thread::scope(|scope| {
                scope.spawn(|| world.shell("git gc -q --prune=now").finish());
                (work(), true)
            });
        }
        Fault::DiskFull => return (on_a_full_disk(world, random, work), true),
        Fault::SupervisorKilled | Fault::FileDamaged => unreachable!(),
    }
    let (outcome, struck) = (work(), shim.disarm());
    if fault == Fault::GcRaces {
        prune();
    }
    (outcome, struck)
}

fn on_a_full_disk<T>(world: &World, random: &mut Rng, work: impl FnOnce() -> T) -> T {
    if std::env::var_os(OWN_DISK).is_some() {
        let ballast = world.scratch.path("ballast");
        let disk = rustix::fs::statvfs(world.scratch.path("")).unwrap();
        let taken = disk.f_bavail.saturating_sub(random.u64(..16)) * disk.f_frsize;
        let file = fs::File::create(&ballast).unwrap();
        rustix::fs::fallocate(file, rustix::fs::FallocateFlags::empty(), 0, taken).unwrap();
        let outcome = work();
        fs::remove_file(ballast).unwrap();
        return outcome;
    }
    let before = getrlimit(Resource::Fsize);
    let current = random.choice([0, 100, 300, 1000, 3000]);
    setrlimit(Resource::Fsize, Rlimit { current, ..before }).unwrap();
    let outcome = work();
    setrlimit(Resource::Fsize, before).unwrap();
    outcome
}

pub(super) fn files_in(folder: &Path) -> Vec<PathBuf> {
    let walk = walkdir::WalkDir::new(folder)
        .sort_by_file_name()
        .into_iter()
        .flatten();
    walk.filter(|it| it.file_type().is_file())
        .map(walkdir::DirEntry::into_path)
        .collect()
}

/// Spoils one file of the state, or one that leads to the sandbox's commits. Returns what it did.
pub(super) fn damage(world: &World, door: &Door, random: &mut Rng) -> String {
    let state = ["ledger.json", "checkout.json", "first-refs", "agreed-index"];
    let mut files = Vec::from(state.map(|name| door.private.with_file_name(name)));
    files.push(world.store().join("run.json"));
    files.extend(["HEAD", "index"].map(|name| door.admin.join(name)));
    files.extend(["packed-refs", "logs/refs/stash"].map(|name| door.private.join(name)));
    let refs = files_in(&door.private.join("refs"));
    files.extend((0..4).filter_map(|_| random.choice(&refs).cloned()));
    files.retain(|file| file.exists());
    let file = random.choice(files).unwrap();
    let content = fs::read(&file).unwrap();
    // A tag has no log, so the loss of its file is a deletion.
    let kinds = if file.ends_with("tags/v1") { 3 } else { 4 };
    let (kind, spoiled) = match random.u8(..kinds) {
        0 => ("emptied", Some(Vec::new())),
        1 => ("zeroed", Some(vec![0; content.len()])),
        2 => (
            "cut in a line",
            Some(content[..content.len() / 2].trim_ascii_end().to_vec()),
        ),
        _ => ("removed", None),
    };
    spoiled
        .map_or_else(|| fs::remove_file(&file), |it| fs::write(&file, it))
        .unwrap();
    format!("{} {kind}", file.display())
}
