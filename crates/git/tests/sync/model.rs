//! Plays random git commands on both sides, with syncs, restarts and crashes between them.
//!
//! `COFFERDAM_MODEL_SEEDS=100..200` plays other games.

use std::collections::{BTreeMap, BTreeSet};
use std::thread;

use cofferdam_testkit::Finish;
use fastrand::Rng;

use crate::world::{Sandbox, World};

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
const INSIDE: [&str; 8] = [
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
const VIEW: &str = "git show-ref --head; echo ---; git --no-optional-locks status --porcelain -b";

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
            files: format!("{}\n{status}", tips["HEAD"]),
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

struct Game<'a> {
    world: &'a World,
    random: Rng,
    history: Vec<String>,
    /// The branches that runs have started on.
    started_on: BTreeSet<String>,
    /// The commits of earlier rounds. Either side may have dropped one on purpose since.
    old: BTreeSet<String>,
}

impl<'a> Game<'a> {
    fn start(&mut self) -> Sandbox<'a> {
        self.started_on
            .insert(self.world.host("git symbolic-ref -q HEAD || :"));
        self.world.start()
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

    fn round(
        &mut self,
        mut sandbox: Sandbox<'a>,
        first: (View, View),
    ) -> (Sandbox<'a>, (View, View)) {
        let world = self.world;
        let agreed = first.0.files == first.1.files && first.0.branch == first.1.branch;
        let turns = self
            .random
            .choice([
                &[true][..],
                &[true, true],
                &[false],
                &[true, false],
                &[false, true],
            ])
            .unwrap();
        for inside in turns {
            self.play(&sandbox, *inside, &first.1.tips);
        }
        let (inside, host) = (tips(&sandbox.unsynced(TIPS)), tips(&world.host(TIPS)));

        let ending = self
            .random
            .choice(["sync", "sync", "sync", "sync", "sync", "exit", "crash"])
            .unwrap();
        self.history.push(ending.into());
        if ending == "sync" {
            sandbox.isolation.step().unwrap();
        } else {
            if ending == "exit" {
                drop(sandbox.finish())
            } else {
                drop(sandbox)
            }
            sandbox = self.start();
        }

        let last = View::of(world, &sandbox);
        let after = &last.1.tips;
        for name in host
            .keys()
            .chain(after.keys())
            .filter(|name| host.get(*name) != after.get(*name))
        {
            let own = ["HEAD", "refs/heads/own", "refs/cofferdam/box/"]
                .iter()
                .any(|start| name.starts_with(start));
            let made = name.starts_with("refs/heads/") && !host.contains_key(name);
            self.check(
                own || made || self.started_on.contains(name),
                &format!("{name} is not the sandbox's to move"),
            );
        }
        self.old
            .extend(first.0.tips.into_values().chain(first.1.tips.into_values()));
        let standing = inside
            .iter()
            .chain(&host)
            .filter(|(name, _)| !name.starts_with("refs/remotes/"));
        for (name, commit) in standing.filter(|(_, commit)| !self.old.contains(*commit)) {
            let kept = after.values().any(|tip| tip == commit)
                || world.host("git rev-list --all").contains(commit);
            self.check(kept, &format!("{name} at {commit} is not lost"));
        }
        if ending != "sync" || (agreed && turns.iter().all(|side| *side == turns[0])) {
            let (inside, host) = (&last.0.files, &last.1.files);
            self.check(
                inside == host,
                &format!("both sides agree:\n{inside}\n--\n{host}\n"),
            );
        }
        (sandbox, last)
    }
}

fn play(seed: u64) {
    let world = World::linked();
    world.host("git branch idle");
    let settings = "cat ../main/.git/config; ls ../main/.git/hooks; git -C ../main status -sb";
    let before = world.host(settings);
    let (random, history) = (Rng::with_seed(seed), vec![format!("seed {seed}")]);
    let mut game = Game {
        world: &world,
        random,
        history,
        started_on: BTreeSet::new(),
        old: BTreeSet::new(),
    };
    let mut sandbox = game.start();
    let mut views = View::of(&world, &sandbox);
    for _ in 0..ROUNDS {
        (sandbox, views) = game.round(sandbox, views);
    }
    sandbox.finish();
    assert_eq!(world.host(settings), before);
    cofferdam_git::check_disposable(&world.store()).unwrap();
    world.assert_sound();
}

#[test]
fn no_sequence_loses_a_commit_or_moves_anothers_ref() {
    let seeds = std::env::var("COFFERDAM_MODEL_SEEDS").unwrap_or("0..6".into());
    let (from, to) = seeds.split_once("..").unwrap();
    let seeds = from.parse::<u64>().unwrap()..to.parse().unwrap();
    let fails = |seed: &u64| std::panic::catch_unwind(|| play(*seed)).is_err();
    let failed = thread::scope(|scope| {
        let half = |first| {
            let seeds = seeds.clone();
            scope.spawn(move || {
                seeds
                    .skip(first)
                    .step_by(2)
                    .filter(fails)
                    .collect::<Vec<_>>()
            })
        };
        [0, 1].map(half).map(|half| half.join().unwrap()).concat()
    });
    assert_eq!(failed, [0; 0], "these seeds failed");
}
