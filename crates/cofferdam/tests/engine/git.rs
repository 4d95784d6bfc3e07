//! Git in a real sandbox. The sync's rules have their own tests, which need no engine.

mod containment;
mod everyday;
mod kills;
mod layouts;
mod parallel;

use std::process::Command;

use cofferdam_testkit::{Background, Finish, Scratch};

use crate::scratch;

/// `save NAME` commits a new file, and `create DIR [OPTIONS]` makes a repository with one commit.
const WORDS: &str = r#"set -e; export GIT_EDITOR=true
save() { echo "${2:-$1}" >"$1" && git add "$1" && git commit -qm "$1"; }
create() (git init -q "$@" && cd "$1" && save README)
"#;
const LINKED: &str = "create main; git -C main worktree add -q -b task ../work";
const PRIMARY: &str = "create work -b task";

/// `layout` runs above `work`.
#[track_caller]
fn laid_out(layout: &str) -> Scratch {
    let scratch = scratch();
    host(&scratch, &format!("cd ..\n{layout}"));
    scratch
}

fn on_host(scratch: &Scratch, script: &str) -> Command {
    let mut command = scratch.command("sh");
    command.args(["-c", &format!("{WORDS}{script}")]);
    command
}

#[track_caller]
fn host(scratch: &Scratch, script: &str) -> String {
    on_host(scratch, script).ok()
}

fn inside(scratch: &Scratch, options: &[&str], script: &str) -> Command {
    crate::run::run(scratch, options, &format!("{WORDS}{script}"))
}

/// Runs `script`, and then keeps the sandbox running, so that later commands join it.
#[track_caller]
fn hold(scratch: &Scratch, options: &[&str], script: &str) -> Background {
    Background::start(&mut inside(
        scratch,
        options,
        &format!("{script}\necho ready; cat"),
    ))
}

#[track_caller]
fn assert_sound(scratch: &Scratch) {
    assert_eq!(
        host(
            scratch,
            "git fsck --strict --no-dangling --no-progress 2>&1"
        ),
        ""
    );
}
