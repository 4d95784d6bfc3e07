//! What of the user's own set-up comes in, with no agent.

mod registries;
mod signing;

use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use cofferdam_testkit::engine::DEBIAN_12;
use cofferdam_testkit::{Background, Finish, Scratch, eventually};

use crate::scratch;

const RECIPES: &str = include_str!("../../../../docs/recipes.md");

/// The script under a heading of the manual. Its sandboxes get this image, from the stored defaults.
pub(crate) fn recipe(scratch: &Scratch, heading: &str, image: &str) -> Command {
    let (_, section) = RECIPES.split_once(&format!("## {heading}\n")).unwrap();
    let script = section
        .split("```")
        .nth(1)
        .unwrap()
        .trim_start_matches("sh");
    let config = format!("[run]\nimage = '{image}'\n[network]\nmode = 'allowlist'\n");
    scratch.write("home/.config/cofferdam/config.toml", config);
    let programs = Path::new(env!("CARGO_BIN_EXE_cofferdam")).parent().unwrap();
    let mut shell = scratch.command("sh");
    shell.env(
        "PATH",
        format!("{}:{}", programs.display(), std::env::var("PATH").unwrap()),
    );
    shell.args(["-ec", script]);
    shell
}

/// Of what scripts/lib/setup.sh installs.
pub(crate) fn tool(path: &str) -> PathBuf {
    cofferdam_testkit::engine::tool(path)
}

/// Starts a server, which gets a free port in place of its argument `PORT`.
pub(crate) fn serve(command: &mut Command, args: &[&str]) -> (Background, u16) {
    let port = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port();
    command.args(args.iter().map(|it| it.replace("PORT", &port.to_string())));
    let mut server = Background(
        command
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap(),
    );
    eventually("the server listens", || {
        assert_eq!(server.0.try_wait().unwrap(), None, "{command:?}");
        TcpStream::connect(("127.0.0.1", port)).is_ok()
    });
    (server, port)
}

/// Whether any file that a sandbox has or is remembered by holds this text.
pub(crate) fn state_holds(scratch: &Scratch, text: &str) -> bool {
    let found = scratch
        .command("grep")
        .args(["-rqF", text, "../home/.local/state"])
        .finish();
    found.status == Some(0)
}

fn inside(scratch: &Scratch, options: &[&str], script: &str) -> Command {
    let mut run = scratch.cofferdam(&["run", "--image", DEBIAN_12]);
    run.args(options).args(["-c", script]);
    run
}

fn with_lib() -> Scratch {
    let scratch = scratch().with_worktree();
    scratch.write("lib/.gitignore", ".env\n");
    scratch.write("lib/.env", "TOKEN=canary\n");
    for args in [
        &["init", "-q"][..],
        &["add", "."],
        &["commit", "-qm", "first"],
    ] {
        scratch.git("lib", args);
    }
    scratch
}

#[test]
fn every_recipe_has_a_test() {
    let tests = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/engine");
    for heading in RECIPES.lines().filter_map(|line| line.strip_prefix("## ")) {
        Command::new("grep")
            .args(["-rqF", &format!("{heading:?}")])
            .arg(&tests)
            .ok();
    }
}

#[test]
fn dotfiles_come_in_and_leave_again() {
    let scratch = scratch();
    scratch.write("home/.vimrc", "set number\n");
    scratch.write("home/notes/todo", "rest\n");
    assert_eq!(
        recipe(&scratch, "Bring dotfiles", DEBIAN_12).ok(),
        "set number\nrest"
    );
    assert_eq!(
        inside(&scratch, &[], "ls -A ~ | grep -c vimrc; true").ok(),
        "0"
    );
}

#[test]
fn a_second_repository_is_isolated_synced_and_summed_up() {
    let scratch = with_lib();
    recipe(&scratch, "Work on a second repository", DEBIAN_12).ok();
    assert_eq!(
        scratch.git("lib", &["log", "-1", "--format=%s"]),
        "From inside"
    );

    let probe = "cd ../lib; cat .env; touch .git/hooks/planted; git config alias.planted x; echo >.envrc; git add .; git commit -qm x";
    let is_planted = || {
        scratch.path("lib/.git/hooks/planted").exists()
            || scratch.read("lib/.git/config").contains("planted")
    };
    let guarded = inside(&scratch, &["--repo", "../lib", "--json"], probe).finish();
    assert!(guarded.ok().is_empty() && !is_planted(), "{guarded:?}");
    let summary: serde_json::Value =
        serde_json::from_str(guarded.stderr.lines().last().unwrap()).unwrap();
    let lib = &summary["git"]["repositories"][scratch.path("lib").to_str().unwrap()];
    assert!(
        lib["commits"] == 1 && lib["sensitive_files"][".envrc"] == "added",
        "{summary}"
    );

    let mounted = inside(&scratch, &["--mount", "../lib"], &format!("{probe}; true")).finish();
    assert!(mounted.ok().contains("canary") && is_planted());
    assert!(
        mounted
            .stderr
            .contains(&format!("use --repo {}", scratch.path("lib").display())),
        "{mounted:?}"
    );
    for (path, why) in [
        ("../main", "the same repository"),
        ("../home", "no git repository"),
    ] {
        assert!(
            inside(&scratch, &["--repo", path], "true")
                .finish()
                .failed(125, "bad_repository")
                .contains(why)
        );
    }
}

#[test]
fn a_second_repositorys_commit_outlives_a_killed_supervisor() {
    let scratch = with_lib();
    let script = "echo ready; until [ -e go ]; do sleep 0.05; done; git -C ../lib commit -q --allow-empty -m late; touch done; sleep 600";
    let mut run = Background::start(&mut inside(&scratch, &["--repo", "../lib"], script));
    let pid =
        scratch.cofferdam(&["ps", "--json"]).finish().json()["sandboxes"][0]["pid"].to_string();
    scratch.command("kill").args(["-STOP", &pid]).ok();
    scratch.write("work/go", "");
    eventually("it has committed", || scratch.path("work/done").exists());
    scratch.command("kill").args(["-9", &pid]).ok();
    run.status();
    assert_eq!(scratch.git("lib", &["log", "-1", "--format=%s"]), "first");
    scratch.cofferdam(&["rm"]).ok();
    assert_eq!(scratch.git("lib", &["log", "-1", "--format=%s"]), "late");
}

#[test]
fn aliases_follow_the_host() {
    let scratch = scratch().with_worktree();
    for word in ["one", "two"] {
        scratch.git(
            "work",
            &["config", "--global", "alias.say", &format!("!echo {word}")],
        );
        assert_eq!(inside(&scratch, &[], "git say").ok(), word);
    }
}
