//! The product, installed outside the checkout in each of three ways, does its main job.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use cofferdam_testkit::engine::DEBIAN_12;
use cofferdam_testkit::model::{LAST_WORDS, MockModel};
use cofferdam_testkit::{Finish, Scratch};

use crate::scratch;

const CHECKOUT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

fn cargo_install(scratch: &Scratch) -> PathBuf {
    // Through rustup, if that is there, or a dependency's own toolchain file would choose the compiler.
    let mut cargo = Command::new("cargo");
    cargo.args([
        "install",
        "--locked",
        "--debug",
        "--quiet",
        "--path",
        env!("CARGO_MANIFEST_DIR"),
    ]);
    // With an example, the dependencies get the features that they have in tests, so all is
    // compiled already.
    cargo.args(["--bins", "--example", "build_and_run"]);
    cargo
        .arg("--root")
        .arg(scratch.path("cargo"))
        .arg("--target-dir")
        .arg(scratch.path("target"));
    // This reuses the checkout's build, and does not replace the binary that other tests are
    // running.
    cargo.env(
        "CARGO_BUILD_BUILD_DIR",
        Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap(),
    );
    // `cargo test` sets these, and ring's build script runs again when one changes.
    for (name, _) in env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"]
            .iter()
            .any(|start| name.to_string_lossy().starts_with(start))
        {
            cargo.env_remove(name);
        }
    }
    cargo.current_dir(CHECKOUT).ok();
    scratch.path("cargo/bin/cofferdam")
}

fn does_its_main_job(binary: &Path) {
    crate::built_in_features::claude_with_tools();
    let (scratch, model) = (
        Scratch::new(binary).with_worktree(),
        MockModel::start("git commit --allow-empty -m done"),
    );
    let mut run = scratch.cofferdam(&["run", "--rm", "--base", DEBIAN_12, "--net", "allowlist"]);
    let server = format!("localhost:{}", model.port());
    run.args([
        "--allow",
        &server,
        "--env",
        &format!("ANTHROPIC_BASE_URL=http://{server}"),
    ]);
    run.args([
        "--env",
        "ANTHROPIC_API_KEY=made-up",
        "claude",
        "-p",
        "Commit.",
    ]);
    assert_eq!(model.intercept(&mut run).ok(), LAST_WORDS);
    assert_eq!(
        scratch.git("main", &["log", "--format=%s", "task"]),
        "done\nfirst"
    );
}

fn has_completions_and_man_pages(scratch: &Scratch, share: &Path) {
    let shell = |program: &str, script: &str| {
        scratch
            .command(program)
            .current_dir(share)
            .args(["-c", script])
            .ok()
    };
    let found = format!("export PATH={}/../bin:$PATH", share.display());
    let bash =
        ". bash-completion/completions/cofferdam; COMP_WORDS=(cofferdam net sug) COMP_CWORD=2
        _clap_complete_cofferdam cofferdam sug net; echo $COMPREPLY";
    assert_eq!(shell("bash", &format!("{found}; {bash}")), "suggest");
    let fish = "set -p PATH $PWD/../bin; source fish/vendor_completions.d/cofferdam.fish; complete -C 'cofferdam build --stri'";
    assert!(shell("fish", fish).starts_with("--strict\t"));
    let zsh = "fpath=($PWD/zsh/site-functions $fpath); autoload compinit; compinit -uD
        _describe() { print -rl -- ${(P)3} }; words=(cofferdam build --stri) CURRENT=3; $_comps[cofferdam]";
    assert!(shell("zsh", &format!("{found}; {zsh}; true")).contains("--strict"));
    let page = shell(
        "sh",
        "mandoc -W error -T html man/man1/cofferdam-net-allow.1",
    );
    assert!(page.contains("HOST") && page.contains("--name"), "{page}");
}

#[test]
fn cargo_the_archive_and_the_wheel_each_give_a_working_product() {
    let scratch = scratch();
    let from_cargo = cargo_install(&scratch);
    does_its_main_job(&from_cargo);

    // It asks rustc for the target, and so needs this user's own variables.
    let mut package = Command::new(Path::new(CHECKOUT).join("scripts/package.py"));
    let packed = package.arg(&from_cargo).arg(scratch.path("work")).ok();
    let [archive, wheel] = packed.lines().collect::<Vec<_>>()[..] else {
        panic!("{packed}")
    };
    fs::remove_file(from_cargo).unwrap();
    scratch
        .command("sha256sum")
        .args([
            "--check",
            &format!("{archive}.sha256"),
            &format!("{wheel}.sha256"),
        ])
        .ok();

    scratch
        .command("tar")
        .args(["-xzf", archive, "--strip-components=1", "-C", "../home"])
        .ok();
    does_its_main_job(&scratch.path("home/bin/cofferdam"));
    has_completions_and_man_pages(&scratch, &scratch.path("home/share"));

    // Unlike pip, this checks each file against the wheel's record.
    scratch
        .command("/usr/bin/python3")
        .args(["-m", "wheel", "unpack", wheel])
        .ok();
    scratch
        .command("/usr/bin/python3")
        .args(["-m", "venv", "../venv"])
        .ok();
    let pip = |args: &[&str]| {
        scratch
            .command(scratch.path("venv/bin/pip"))
            .args(args)
            .ok()
    };
    pip(&[
        "install",
        "--no-index",
        "--disable-pip-version-check",
        wheel,
    ]);
    does_its_main_job(&scratch.path("venv/bin/cofferdam"));
    has_completions_and_man_pages(&scratch, &scratch.path("venv/share"));
    pip(&["uninstall", "--yes", "cofferdam-cli"]);
    assert!(!scratch.path("venv/bin/cofferdam").exists());
}
