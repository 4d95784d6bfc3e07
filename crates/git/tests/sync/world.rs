//! A repository, and a stand-in for its sandbox: a git that is pointed at the private git dir.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, thread};

use cofferdam_git::{GitError, Hiding, Isolation, IsolationPlan, Repository, Summary};
use cofferdam_spec::Mount;
use cofferdam_testkit::{Finish, Scratch};

/// `save NAME` commits a new file. `create DIR [OPTIONS]` makes a repository with one commit.
const WORDS: &str = r#"
save() { echo "${2:-$1}" >"$1" && git add "$1" && git commit -qm "$1"; }
create() (git init -q "$@" && cd "$1" && git config user.name Host && git config user.email host@example.invalid && save README)
"#;
/// `git` is the sandbox's. `$P` is the private git dir, and `$G` the worktree's own folder in it.
const INSIDE: &str =
    r#"git() { HOME=/nonexistent GIT_DIR=$G GIT_WORK_TREE=$PWD command git "$@"; }"#;
/// What an orchestrator reads.
const VIEW: &str =
    "git rev-parse -q --verify HEAD || :; git --no-optional-locks status --porcelain";

/// The repository `main` on its branch `main`, with the remote `origin`, and `work` on the branch
/// `task`.
const LINKED: &str = "create main; git clone -q --bare main origin.git; cd main
    git remote add origin \"$PWD/../origin.git\"; git fetch -q origin; git worktree add -q -b task ../work";

pub(crate) struct World {
    pub(crate) scratch: Scratch,
}

/// The way into a sandbox.
pub(crate) struct Door {
    pub(crate) private: PathBuf,
    pub(crate) admin: PathBuf,
}

pub(crate) struct Sandbox<'a> {
    world: &'a World,
    pub(crate) door: Door,
    pub(crate) isolation: Isolation,
    pub(crate) mounts: Vec<Mount>,
    pub(crate) notices: Vec<String>,
}

impl World {
    /// `script` runs above `work`, and makes that a worktree.
    #[track_caller]
    pub(crate) fn new(script: &str) -> Self {
        let world = Self {
            scratch: Scratch::new(""),
        };
        // These would start one more program after each commit, fetch and push.
        let quiet = "[maintenance]\nauto = false\n[receive]\nautogc = false\n";
        world.scratch.write(
            "home/.gitconfig",
            world.scratch.read("home/.gitconfig") + quiet,
        );
        world.host(&format!("cd ..\n{script}"));
        world
    }

    pub(crate) fn linked() -> Self {
        Self::new(LINKED)
    }

    pub(crate) fn shell(&self, script: &str) -> Command {
        let mut command = self.scratch.command("sh");
        command
            .args(["-ec", &format!("{WORDS}{script}")])
            .env("GIT_EDITOR", "true");
        command
    }

    pub(crate) fn shell_inside(&self, door: &Door, script: &str) -> Command {
        let mut command = self.shell(&format!("{INSIDE}\n{script}"));
        command.env("P", &door.private).env("G", &door.admin);
        command
    }

    /// Runs in `work`.
    #[track_caller]
    pub(crate) fn host(&self, script: &str) -> String {
        self.shell(script).ok()
    }

    /// Puts one arm of a `case $*` before the real git. Returns the script that puts it on the
    /// path.
    pub(crate) fn shim(&self, arm: &str) -> &'static str {
        let script = format!(
            "#!/bin/sh\nPATH=${{PATH#*:}} ROOT=${ROOT}\ncase $* in {arm} ;; esac\nexec git \"$@\"\n"
        );
        self.scratch.write_program("shim/git", script);
        "PATH=$PWD/../shim:$PATH"
    }

    pub(crate) fn store(&self) -> PathBuf {
        self.scratch.path("store")
    }

    pub(crate) fn repository(&self) -> Repository {
        Repository::discover(&self.scratch.path("work"))
            .unwrap()
            .unwrap()
    }

    #[track_caller]
    pub(crate) fn start(&self) -> Sandbox<'_> {
        self.try_start(&[]).unwrap()
    }

    pub(crate) fn try_start(&self, hide: &[String]) -> Result<Sandbox<'_>, GitError> {
        let (isolation, door, mounts, notices) = start_in(&self.scratch.path(""), hide)?;
        Ok(Sandbox {
            world: self,
            door,
            isolation,
            mounts,
            notices,
        })
    }

    #[track_caller]
    pub(crate) fn recover(&self) -> Summary {
        cofferdam_git::recover(&self.store()).unwrap().unwrap().0
    }

    #[track_caller]
    pub(crate) fn assert_sound(&self) {
        assert_eq!(
            self.host(
                "git -c advice.sparseIndexExpanded=false fsck --strict --no-dangling --no-progress 2>&1"
            ),
            ""
        );
    }
}

pub(crate) fn start_in(
    root: &Path,
    hide: &[String],
) -> Result<(Isolation, Door, Vec<Mount>, Vec<String>), GitError> {
    let (workspace, store) = (root.join("work"), root.join("store"));
    let repository = Repository::discover(&workspace)?.unwrap();
    let site = IsolationPlan {
        sandbox: "box",
        workspace: &workspace,
        repository: Some(&repository),
        store: &store,
        shared: &root.join("shared"),
        hide: &Hiding::new(hide.into(), Vec::new())?,
        signing: None,
    };
    let (prepared, mounts) = site.prepare()?;
    let (isolation, notices) = prepared.start()?;

    let source = |target: &Path| {
        mounts
            .iter()
            .find(|it| it.target == target)
            .unwrap()
            .bind()
            .unwrap()
            .0
            .to_owned()
    };
    let private = source(repository.common_dir());
    // Nothing is mounted here, so each alternate is named by its source.
    let alternates = private.join("objects/info/alternates");
    let targets = fs::read_to_string(&alternates).unwrap();
    let sources: Vec<String> = targets
        .lines()
        .map(|line| source(line.as_ref()).display().to_string())
        .collect();
    fs::write(alternates, sources.join("\n")).unwrap();
    let admin = private.join(
        repository
            .git_dir()
            .strip_prefix(repository.common_dir())
            .unwrap(),
    );
    Ok((isolation, Door { private, admin }, mounts, notices))
}

impl Sandbox<'_> {
    /// No sync follows.
    #[track_caller]
    pub(crate) fn unsynced(&self, script: &str) -> String {
        self.world.shell_inside(&self.door, script).ok()
    }

    /// One live sync follows.
    #[track_caller]
    pub(crate) fn inside(&mut self, script: &str) -> String {
        let output = self.unsynced(script);
        self.isolation.step().unwrap();
        output
    }

    /// One live sync follows.
    #[track_caller]
    pub(crate) fn host(&mut self, script: &str) -> String {
        let output = self.world.host(script);
        self.isolation.step().unwrap();
        output
    }

    /// HEAD's commit and the status, inside and on the host.
    pub(crate) fn views(&self) -> (String, String) {
        (self.unsynced(VIEW), self.world.host(VIEW))
    }

    #[track_caller]
    pub(crate) fn assert_agreed(&self, after: &str) {
        let (inside, host) = self.views();
        assert_eq!(inside, host, "inside and on the host, after: {after}");
    }

    #[track_caller]
    pub(crate) fn finish(mut self) -> Summary {
        self.isolation.finish().unwrap()
    }
}

/// Each as `NAME REASON`.
pub(crate) fn parked(summary: &Summary) -> Vec<String> {
    let parked = &summary.repository.as_ref().unwrap().parked;
    parked
        .iter()
        .map(|it| format!("{} {:?}", it.at, it.reason))
        .collect()
}

/// Set in a copy of a test that plays the supervisor, to the world's root.
const ROOT: &str = "COFFERDAM_TEST_WORLD";

pub(crate) fn root_of_copy() -> Option<PathBuf> {
    env::var_os(ROOT).map(PathBuf::from)
}

pub(crate) fn copy_of_this_test(world: &World, before: &str) -> Command {
    let mut command = world.shell(&format!("{before}\nexec \"$0\" \"$@\""));
    command.arg(env::current_exe().unwrap());
    command.args([
        "--exact",
        "--nocapture",
        "--include-ignored",
        thread::current().name().unwrap(),
    ]);
    command.env(ROOT, world.scratch.path(""));
    command
}
