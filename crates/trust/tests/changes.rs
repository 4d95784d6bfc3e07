//! Which changes count as a sandbox's. A test's own writes during a period play the sandbox.

#![allow(clippy::unwrap_used, reason = "a test's helpers")]

use std::fs;
use std::path::{Path, PathBuf};

use cofferdam_store::Folders;
use cofferdam_trust::{Approval, Inputs, WritePeriod};
use tempfile::TempDir;

const NONE: [&str; 0] = [];

struct World {
    folders: Folders,
    root: PathBuf,
    _temporary: TempDir,
}

impl World {
    /// With a Dockerfile that has been built.
    fn new() -> Self {
        let temporary = tempfile::tempdir().unwrap();
        let at = |name: &str| temporary.path().canonicalize().unwrap().join(name);
        let (home, state, cache, config, data) = (at("h"), at("s"), at("c"), at("g"), at("d"));
        let folders = Folders {
            home,
            state,
            cache,
            config,
            data,
        };
        let world = Self {
            folders,
            root: at("work"),
            _temporary: temporary,
        };
        world.write("Dockerfile", "mine");
        world.approve(&["Dockerfile"]);
        world
    }

    fn write(&self, name: &str, text: &str) {
        let path = self.root.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    fn begin(&self) -> WritePeriod {
        WritePeriod::begin(
            &self.folders,
            vec![self.root.clone()],
            Default::default(),
            &self.folders.state.join("spare"),
        )
        .unwrap()
    }

    fn sandbox(&self, work: impl FnOnce()) {
        let period = self.begin();
        work();
        period.end().unwrap();
    }

    fn approval(&self) -> Approval {
        Approval::open(&self.folders, &self.root, Some(&self.root.join("config"))).unwrap()
    }

    fn inputs(&self, names: &[&str]) -> Inputs {
        Inputs::of(
            names.iter().map(|name| self.root.join(name)),
            &Inputs::default(),
        )
        .unwrap()
    }

    fn approve(&self, names: &[&str]) {
        self.approval().approve(&self.inputs(names)).unwrap();
    }

    fn suspects(&self, names: &[&str]) -> Vec<String> {
        let found = self.approval().suspects(&self.inputs(names)).unwrap();
        found
            .iter()
            .map(|path| path.strip_prefix(&self.root).unwrap().display().to_string())
            .collect()
    }
}

#[test]
fn a_change_outlasts_a_stash_a_formatter_and_a_build_in_between() {
    let world = World::new();
    world.sandbox(|| world.write("Dockerfile", "theirs"));
    world.write("Dockerfile", "theirs, formatted");
    assert_eq!(world.suspects(&[]), ["Dockerfile"]);
    world.write("Dockerfile", "mine");
    assert_eq!(world.suspects(&[]), NONE);
    world.approve(&["Dockerfile"]);
    world.sandbox(|| {});
    world.write("Dockerfile", "theirs");
    assert_eq!(world.suspects(&[]), ["Dockerfile"]);
    world.write("Dockerfile", "mine, edited");
    assert_eq!(world.suspects(&[]), NONE);
}

#[test]
fn what_was_never_built_is_told_apart_too() {
    let world = World::new();
    for name in ["kept", "edited", "restored", "rewritten", "old/moved"] {
        world.write(name, "mine");
    }
    world.sandbox(|| {
        for name in ["edited", "restored", "a/b/new"] {
            world.write(name, "theirs");
        }
        fs::remove_file(world.root.join("rewritten")).unwrap();
        world.write("rewritten", "mine");
        fs::rename(world.root.join("old"), world.root.join("new")).unwrap();
        fs::remove_file(world.root.join("Dockerfile")).unwrap();
    });
    for name in ["restored", "a/b/later"] {
        world.write(name, "mine");
    }
    let all = [
        "kept",
        "edited",
        "restored",
        "rewritten",
        "new/moved",
        "a/b/new",
        "a/b/later",
    ];
    assert_eq!(
        world.suspects(&all),
        ["Dockerfile", "a/b/new", "edited", "new/moved"]
    );
    world.approve(&all);
    world.write("edited", "mine again");
    assert_eq!(world.suspects(&all), NONE);
}

#[test]
fn a_running_period_counts_and_an_abandoned_one_is_ended_by_the_next_reader() {
    let world = World::new();
    let period = world.begin();
    world.write("Dockerfile", "theirs");
    assert_eq!(world.suspects(&[]), ["Dockerfile"]);
    drop(period);
    assert_eq!(world.suspects(&[]), ["Dockerfile"]);
    world.write("later", "mine");
    assert_eq!(world.suspects(&["later"]), ["Dockerfile"]);
}

#[test]
fn what_is_agreed_to_during_a_period_is_not_marked_at_its_end() {
    let world = World::new();
    world.sandbox(|| {
        world.write("Dockerfile", "theirs");
        world.approve(&["Dockerfile"]);
    });
    world.write("Dockerfile", "mine, edited");
    assert_eq!(world.suspects(&[]), NONE);
}

#[test]
fn overlapping_periods_do_not_hide_a_change_from_each_other() {
    for second_top in ["", "sub"] {
        let world = World::new();
        world.write("sub/file", "mine");
        let first = world.begin();
        world.write("sub/file", "theirs");
        let second = WritePeriod::begin(
            &world.folders,
            vec![world.root.join(second_top)],
            Default::default(),
            &world.folders.state.join("second"),
        )
        .unwrap();
        world.write("sub/file", "mine");
        first.end().unwrap();
        world.write("sub/file", "theirs");
        second.end().unwrap();
        assert_eq!(world.suspects(&["sub/file"]), ["sub/file"]);
    }
}

#[test]
fn content_that_was_read_before_a_period_ended_is_not_taken_for_the_users() {
    let world = World::new();
    let period = world.begin();
    world.write("Dockerfile", "theirs");
    let read = world.inputs(&["Dockerfile"]);
    world.write("Dockerfile", "mine");
    period.end().unwrap();
    assert_eq!(world.approval().suspects(&read).unwrap().len(), 1);
}

#[test]
fn a_folder_that_is_not_listed_is_suspect_until_it_is_built_from() {
    let world = World::new();
    let names = ["node_modules/a/file"];
    world.write(names[0], "mine");
    world.sandbox(|| {});
    assert_eq!(world.suspects(&names), names);
    world.approve(&names);
    world.write(names[0], "edited before a run");
    assert_eq!(world.suspects(&names), NONE);
    world.sandbox(|| {});
    world.write(names[0], "edited after a run");
    world.write("node_modules/a/added", "mine");
    assert_eq!(world.suspects(&["node_modules/a/added"]), NONE);
    world.sandbox(|| world.write(names[0], "theirs"));
    assert_eq!(world.suspects(&[]), names);
}

#[test]
fn a_flood_of_files_or_bytes_hides_nothing() {
    let world = World::new();
    world.sandbox(|| {
        world.write("many/0", "");
        for index in 1..11_000 {
            fs::hard_link(
                world.root.join("many/0"),
                world.root.join(format!("many/{index}")),
            )
            .unwrap();
        }
        fs::File::create(world.root.join("A huge file"))
            .unwrap()
            .set_len(1 << 40)
            .unwrap();
        world.write("Dockerfile", "theirs");
    });
    world.write("A huge file", "cut short");
    world.write("later", "mine");
    assert_eq!(
        world.suspects(&["many/7", "A huge file", "later"]),
        ["A huge file", "Dockerfile", "many/7"]
    );
}

#[test]
fn runs_that_leave_nothing_behind_store_nothing() {
    fn count(folder: &Path) -> usize {
        fs::read_dir(folder).map_or(0, Iterator::count)
    }
    let world = World::new();
    for _ in 0..3 {
        world.sandbox(|| world.write("Dockerfile", "mine"));
    }
    let stored = || ["write-periods", "written"].map(|name| count(&world.folders.state.join(name)));
    assert_eq!(stored(), [0, 0]);
    let _period = world.begin();
    assert_eq!(stored(), [2, 0], "the period, and the list of its folders");
}

#[test]
fn a_period_serves_again_only_while_no_file_has_changed_and_it_is_whole() {
    let world = World::new();
    let settle = || std::thread::sleep(std::time::Duration::from_millis(50));
    let spare = || {
        let mut kept = fs::read_dir(world.folders.state.join("spare")).unwrap();
        kept.next().unwrap().unwrap()
    };
    world.write("one", "mine");
    world.write("two", "mine");
    settle();
    world.sandbox(|| {});
    let first = spare().file_name();
    world.sandbox(|| {
        world.write("one", "ours");
        settle();
    });
    assert_eq!(spare().file_name(), first);
    assert_eq!(world.suspects(&["one", "two"]), ["one"]);

    world.write("two", "edit");
    settle();
    world.sandbox(|| {});
    assert_ne!(spare().file_name(), first);
    fs::write(spare().path(), "{").unwrap();
    world.sandbox(|| world.write("three", "ours"));
    assert_eq!(world.suspects(&["one", "two", "three"]), ["one", "three"]);
}
