//! Plays random git commands on both sides, with syncs, restarts, removals and faults between them.
//!
//! `COFFERDAM_MODEL_SEEDS=100..200` plays other games, and `scripts/model` plays many. A process of
//! its own plays them, since a fault changes its path and its limits.

mod faults;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};
use std::{env, thread};

use cofferdam_git::{check_disposable, recover};
use cofferdam_testkit::Finish;
use fastrand::Rng;

use self::faults::{Fault, OWN_DISK, Shim};
use crate::world::{Sandbox, World, copy_of_this_test, root_of_copy, start_in};

const SEEDS: &str = "COFFERDAM_MODEL_SEEDS";
/// Set in a copy of the test that plays a supervisor which is to be killed.
const VICTIM: &str = "COFFERDAM_MODEL_VICTIM";
const PATIENCE: Duration = Duration::from_secs(60);
const ROUNDS: usize = 25;
/// `#` is a fresh number, and `%` any branch. A command may fail, as it may for a user.
const EITHER: [&str; 12] = [
    "save f#",
    "save f#",
    "save shared #",
    "echo # >f#; git add f#",
    "git commit -q --amend -m #",
    "git reset -q --soft HEAD~",
    "git reset -q --hard",
    "git switch -q %",
    "git switch -q --detach",
    "git merge -q % || { git add -u; git commit -qm #; }",
    "git rebase -q --autostash % || git rebase --abort",
    "git gc -q --prune=now",
];
const INSIDE: [&str; 10] = [
    "git switch -qc own#$(printf '\\351'); save f#",
    "git update-ref refs/worktree/w# $(git commit-tree -m # -p HEAD HEAD:)",
    "git switch -qc own#",
    "git switch -qc own#; save f#",
    "git branch -f %",
    "git branch -D %",
    "git tag -f v1",
    "echo # >README; git stash -q",
    "git stash pop -q || git reset -q --hard",
    "git update-ref refs/remotes/origin/main HEAD",
];
const HOST: [&str; 4] = [
    "cd ../main; save m#",
    "cd ../main; save shared #; git push -q origin main",
    "cd ../main; echo # >README; git stash -q",
    "git branch users#",
];
const TIPS: &str = "git show-ref --head";
/// The tips, the branch, and the status.
const VIEW: &str =
    "git show-ref --head 2>&1; echo ---; git --no-optional-locks status --porcelain -b";

type Tips = BTreeMap<String, String>;

fn tips(listed: &str) -> Tips {
    let pairs = listed.lines().filter_map(|line| line.split_once(' '));
    pairs.map(|(oid, name)| (name.into(), oid.into())).collect()
}

/// One side between two rounds. Starting programs is most of a game's time, so each is read once.
struct View {
    tips: Tips,
    branch: String,
    /// HEAD's commit, and the status.
    files: String,
}

impl View {
    fn parse(shown: &str) -> Self {
        let (listed, status) = shown.split_once("---\n").unwrap();
        let (branch, status) = status.split_once('\n').unwrap_or((status, ""));
        let (tips, branch) = (tips(listed), branch.split("...").next().unwrap().to_owned());
        Self {
            files: format!(
                "{}\n{status}",
                tips.get("HEAD").map_or(shown, String::as_str)
            ),
            tips,
            branch,
        }
    }

    /// Inside, and on the host.
    fn of(world: &World, sandbox: &Sandbox<'_>) -> (Self, Self) {
        (
            Self::parse(&sandbox.unsynced(VIEW)),
            Self::parse(&world.host(VIEW)),
        )
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Ending {
    /// The run goes on. After each of the others, a new one starts.
    Sync,
    Exit,
    Crash,
    /// The sandbox is deleted, if cofferdam agrees.
    Removal,
}

/// How often each thing has happened.
type Tally = BTreeMap<String, u32>;

struct Game<'a> {
    world: &'a World,
    shim: &'a Shim,
    tally: &'a mut Tally,
    random: Rng,
    history: Vec<String>,
    /// The branches that runs have started on.
    started_on: BTreeSet<String>,
    /// The commits of earlier rounds. Either side may have dropped one on purpose since.
    old: BTreeSet<String>,
    /// The refs that reach the host only when the run ends.
    unshared: Tips,
}

impl<'a> Game<'a> {
    fn start(&mut self) -> Sandbox<'a> {
        match self.world.try_start(&[]) {
            Ok(sandbox) => sandbox,
            Err(error) => panic!("no start: {error}, after:\n{}", self.history.join("\n")),
        }
    }

    fn note(&mut self, what: String) {
        *self.tally.entry(what.clone()).or_default() += 1;
        self.history.push(what);
    }

    fn play(&mut self, sandbox: &Sandbox<'_>, inside: bool, known: &Tips) {
        let moves = [&EITHER[..], if inside { &INSIDE } else { &HOST }].concat();
        let branches: Vec<&str> = known
            .keys()
            .filter_map(|name| name.strip_prefix("refs/heads/"))
            .collect();
        let script = self
            .random
            .choice(moves)
            .unwrap()
            .replace('#', &self.history.len().to_string());
        let script = script.replace('%', self.random.choice(branches).unwrap());
        let mut command = if inside {
            self.world.shell_inside(&sandbox.door, &script)
        } else {
            self.world.shell(&script)
        };
        let status = command.finish().status;
        self.history.push(format!(
            "{}: {script} -> {status:?}",
            if inside { "inside" } else { "host" }
        ));
    }

    #[track_caller]
    fn check(&self, holds: bool, promise: &str) {
        assert!(holds, "{promise}, after:\n{}", self.history.join("\n"));
    }

    /// Returns the sandbox, unless none is running afterwards.
    fn end_with(
        &mut self,
        mut sandbox: Sandbox<'a>,
        ending: Ending,
        fault: Option<Fault>,
    ) -> Option<Sandbox<'a>> {
        let (world, store) = (self.world, self.world.store());
        match fault {
            Some(Fault::FileDamaged) => {
                let done = faults::damage(world, &sandbox.door, &mut self.random);
                self.history.push(done);
            }
            Some(Fault::SupervisorKilled) => self.kill_a_supervisor(),
            _ => {}
        }
        let has_crashed = matches!(fault, Some(Fault::FileDamaged | Fault::SupervisorKilled));
        let mut removed = false;
        let work = || match ending {
            Ending::Sync if !has_crashed => {
                let outcome = sandbox.isolation.step();
                assert!(outcome.is_ok() || fault.is_some(), "{outcome:?}");
                Some(sandbox)
            }
            Ending::Exit | Ending::Removal => {
                let ended = if has_crashed {
                    recover(&store).map(drop)
                } else {
                    sandbox.isolation.finish().map(drop)
                };
                assert!(ended.is_ok() || fault.is_some(), "{ended:?}");
                removed = ending == Ending::Removal && check_disposable(&store).is_ok();
                if removed {
                    cofferdam_store::files::remove(&store).unwrap();
                }
                None
            }
            Ending::Sync | Ending::Crash => world.try_start(&[]).ok(),
        };
        let calls = if ending == Ending::Sync { 6 } else { 20 };
        let (sandbox, struck) = match fault.filter(|_| !has_crashed) {
            Some(fault) => faults::during(fault, (world, self.shim, &mut self.random), calls, work),
            None => ({ work }(), true),
        };
        if let Some(fault) = fault.filter(|_| struck) {
            self.note(format!("{fault:?}"));
        }
        if removed {
            self.note("deleted".into());
        }
        sandbox
    }

    /// It recovers the run and starts the next, and dies at one of its calls of git, or at any time.
    fn kill_a_supervisor(&mut self) {
        let kills = ["kill -9 $PPID; exit", r#"git "$@"; kill -9 $PPID; exit"#];
        let (skipped, kill) = (self.random.u32(..16), self.random.choice(kills).unwrap());
        self.shim.arm(self.world, "*", skipped, kill);
        let mut victim = copy_of_this_test(self.world, "");
        let victim = victim
            .env(VICTIM, "")
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let mut victim = victim.spawn().unwrap();
        if self.random.bool() {
            thread::sleep(Duration::from_micros(self.random.u64(3000..60_000)));
            victim.kill().unwrap();
        }
        victim.wait().unwrap();
        self.shim.disarm();
    }

    /// Live syncs alone must get over a fault.
    fn heal(&mut self, sandbox: &mut Sandbox<'_>) {
        let (began, git_dir) = (Instant::now(), self.world.scratch.path("main/.git"));
        loop {
            let outcome = sandbox.isolation.step();
            let mut locks = faults::files_in(&git_dir);
            locks.retain(|path| path.extension().is_some_and(|it| it == "lock"));
            let fsck = self
                .world
                .shell("git fsck --connectivity-only --no-dangling >&2")
                .finish();
            if matches!(outcome, Ok(false)) && locks.is_empty() && fsck.status == Some(0) {
                return;
            }
            let state = format!("{outcome:?} {locks:?} {}", fsck.stderr);
            self.check(
                began.elapsed() < PATIENCE,
                &format!("the sync heals: {state}"),
            );
            thread::sleep(began.elapsed() / 4);
        }
    }

    fn draw(&mut self) -> (Ending, Option<Fault>) {
        use Ending::*;
        use Fault::*;
        let endings = [
            Sync, Sync, Sync, Sync, Sync, Sync, Sync, Exit, Crash, Removal,
        ];
        let faults = [
            GitKilled,
            GitKilled,
            GcRaces,
            RealGc,
            DiskFull,
            SupervisorKilled,
            FileDamaged,
            FileDamaged,
        ];
        let fault = match self.random.u8(..100) {
            // It costs a wait.
            0 => Some(GitKilledWithLocks),
            1..33 => self.random.choice(faults),
            _ => None,
        };
        let ending = match fault {
            Some(SupervisorKilled | FileDamaged) => self.random.choice([Crash, Removal]),
            Some(_) => self.random.choice([Sync, Sync, Sync, Exit, Crash, Removal]),
            None => self.random.choice(endings),
        };
        (ending.unwrap(), fault)
    }

    fn round(&mut self, sandbox: Sandbox<'a>, first: (View, View)) -> (Sandbox<'a>, (View, View)) {
        let world = self.world;
        let agreed = first.0.files == first.1.files && first.0.branch == first.1.branch;
        let turns = [
            &[true][..],
            &[true, true],
            &[false],
            &[true, false],
            &[false, true],
        ];
        let turns = self.random.choice(turns).unwrap();
        for inside in turns {
            self.play(&sandbox, *inside, &first.1.tips);
        }
        let before = |side, view: &View, read: &dyn Fn() -> String| {
            if turns.contains(&side) {
                tips(&read())
            } else {
                view.tips.clone()
            }
        };
        let inside = before(true, &first.0, &|| sandbox.unsynced(TIPS));
        let host = before(false, &first.1, &|| world.host(TIPS));

        let (ending, fault) = self.draw();
        self.history.push(format!("{ending:?}, with {fault:?}"));
        *self.tally.entry("rounds".into()).or_default() += 1;
        let sandbox = self.end_with(sandbox, ending, fault);
        let mut sandbox = sandbox.unwrap_or_else(|| self.start());
        if fault.is_some() {
            self.heal(&mut sandbox);
        }
        let last = View::of(world, &sandbox);
        for view in [&last.0, &last.1] {
            self.check(
                view.tips.contains_key("HEAD"),
                &format!("HEAD is sound:\n{}", view.files),
            );
        }
        if ending != Ending::Sync {
            self.started_on
                .insert(last.1.branch.replace("## ", "refs/heads/"));
        }

        self.old
            .extend(first.0.tips.into_values().chain(first.1.tips.into_values()));
        self.check_refs(&inside, &host, &last.1.tips);
        if ending != Ending::Sync || (agreed && turns.iter().all(|side| *side == turns[0])) {
            let (inside, host) = (&last.0.files, &last.1.files);
            self.check(
                inside == host,
                &format!("both sides agree:\n{inside}\n--\n{host}\n"),
            );
        }
        if ending != Ending::Sync {
            for (name, commit) in std::mem::take(&mut self.unshared) {
                self.check_kept(&name, &commit, &last.1.tips);
            }
        }
        (sandbox, last)
    }

    /// Takes each side's tips before the round's ending, and the host's after it.
    fn check_refs(&mut self, inside: &Tips, host: &Tips, after: &Tips) {
        let names = host.keys().chain(after.keys());
        for name in names.filter(|name| host.get(*name) != after.get(*name)) {
            let own = ["HEAD", "refs/heads/own", "refs/cofferdam/box/"];
            let own = own.iter().any(|start| name.starts_with(start));
            let made = name.starts_with("refs/heads/") && !host.contains_key(name);
            self.check(
                own || made || self.started_on.contains(name),
                &format!("{name} is not the sandbox's to move"),
            );
        }
        for (name, commit) in inside.iter().chain(host) {
            let is_on_both = name.starts_with("refs/heads/") && inside.get(name) == host.get(name);
            if name.starts_with("refs/worktree/") {
                self.unshared.insert(name.clone(), commit.clone());
            } else if is_on_both
                || !(self.old.contains(commit) || name.starts_with("refs/remotes/"))
            {
                self.check_kept(name, commit, after);
            }
        }
    }

    fn check_kept(&self, name: &str, commit: &str, after: &Tips) {
        let kept = after.values().any(|tip| tip == commit)
            || self.world.host("git rev-list --all").contains(commit);
        self.check(kept, &format!("{name} at {commit} is not lost"));
    }
}

fn play(seed: u64, shim: &Shim, tally: &mut Tally) {
    let world = World::linked();
    world.host("git branch idle");
    let settings = "cat ../main/.git/config; ls ../main/.git/hooks; git -C ../main status -sb";
    let before = world.host(settings);
    let mut game = Game {
        world: &world,
        shim,
        tally,
        random: Rng::with_seed(seed),
        history: vec![format!("seed {seed}")],
        started_on: ["refs/heads/task".into()].into(),
        old: BTreeSet::new(),
        unshared: Tips::new(),
    };
    let mut sandbox = game.start();
    let mut views = View::of(&world, &sandbox);
    for _ in 0..ROUNDS {
        (sandbox, views) = game.round(sandbox, views);
    }
    sandbox.finish();
    assert_eq!(world.host(settings), before);
    check_disposable(&world.store()).unwrap();
    world.assert_sound();
}

fn seeds() -> Range<u64> {
    let seeds = env::var(SEEDS).unwrap_or("0..4".into());
    let (from, to) = seeds.split_once("..").unwrap();
    from.parse().unwrap()..to.parse().unwrap()
}

#[expect(clippy::print_stdout, reason = "a long run shows how far it is")]
fn play_all(root: &Path) {
    let (shim, mut tally, mut failed) = (Shim(root.join("shim")), Tally::new(), Vec::new());
    for seed in seeds() {
        let game = std::panic::AssertUnwindSafe(|| play(seed, &shim, &mut tally));
        if std::panic::catch_unwind(game).is_err() {
            shim.disarm();
            failed.push(seed);
        }
        println!("after seed {seed}: {tally:?}, failed: {failed:?}");
    }
    assert_eq!(failed, [0; 0], "these seeds failed");
}

#[test]
fn no_sequence_loses_a_commit_or_moves_anothers_ref() {
    match root_of_copy() {
        Some(root) if env::var_os(VICTIM).is_some() => return drop(start_in(&root, &[]).unwrap()),
        Some(root) => return play_all(&root),
        None => {}
    }
    let (Range { start, end }, own_disk) = (seeds(), env::var_os(OWN_DISK));
    let middle = if own_disk.is_some() {
        end
    } else {
        start.midpoint(end)
    };
    let players = [start..middle, middle..end].map(|seeds| {
        let table = World::new("");
        let mut player = copy_of_this_test(&table, "PATH=$PWD/../shim:$PATH; trap '' XFSZ");
        player
            .env(SEEDS, format!("{seeds:?}"))
            .env("TMPDIR", env::temp_dir());
        player.envs(own_disk.iter().map(|value| (OWN_DISK, value)));
        (player.spawn().unwrap(), table)
    });
    let outcomes = players.map(|(mut player, _table)| player.wait().unwrap().success());
    assert_eq!(outcomes, [true; 2]);
}
