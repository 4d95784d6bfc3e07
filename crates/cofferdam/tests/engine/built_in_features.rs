//! The built-in Features, installed for real. scripts/lib/setup.sh makes the base with the mirrors.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, OnceLock};

use cofferdam_testkit::engine::{DEBIAN_12, docker, keep};
use cofferdam_testkit::{Finish, Outcome};

use crate::scratch;

const MIRROR_BASE: &str = "localhost/cofferdam-feature-base:trixie";
const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// Without BuildKit, the reference CLI stages its Features in an image of one fixed name.
pub(crate) static REFERENCE: Mutex<()> = Mutex::new(());

/// An image with all four agents. Its first layer is that of `run claude`, and of the scenario
/// `system`.
pub(crate) fn all_agents() -> &'static str {
    static IMAGE: OnceLock<String> = OnceLock::new();
    IMAGE.get_or_init(|| {
        keep(
            build(
                &only_claude(),
                &[r#"builtin:agent,"clis=codex,gemini,opencode""#],
            )
            .ok(),
            "agents",
        )
    })
}

fn only_claude() -> String {
    scratch()
        .cofferdam(&["build", "--base", DEBIAN_12, "--agent", "claude"])
        .ok()
}

fn build(base: &str, features: &[&str]) -> Outcome {
    let features = features.iter().flat_map(|feature| ["--feature", feature]);
    scratch()
        .cofferdam(&["build", "--base", base])
        .args(features)
        .finish()
}

/// Returns our image of the scenario.
fn oracle(scenario: &str) -> String {
    let _turn = REFERENCE.lock();
    let tools = env::var_os("COFFERDAM_TEST_TOOLS")
        .map_or("/var/tmp/cofferdam-tools".into(), PathBuf::from);
    let first =
        ["features/node/bin", "features/node_modules/.bin"].map(|folder| tools.join(folder));
    let path = env::join_paths(
        first
            .into_iter()
            .chain(env::split_paths(&env::var_os("PATH").unwrap())),
    );
    let scratch = scratch();
    let mut command = scratch.command(Path::new(REPOSITORY).join("scripts/oracle"));
    command
        .arg(scenario)
        .env("PATH", path.unwrap())
        .env("COFFERDAM", env!("CARGO_BIN_EXE_cofferdam"))
        .ok()
}

fn inside(image: &str, script: &str) -> Command {
    let helpers = format!("{REPOSITORY}/features/src/agent/helpers.sh:/helpers.sh:ro");
    docker(&[
        "run",
        "--rm",
        "--network",
        "none",
        "--user",
        "root",
        "--volume",
        &helpers,
        image,
        "sh",
        "-ec",
        script,
    ])
}

#[test]
fn the_distributions_packages_give_the_same_image_as_under_the_reference_cli() {
    only_claude();
    let image = oracle("system");

    // cargo-git, twice in one image.
    let commits = inside(
        MIRROR_BASE,
        "git -C /mirror/greet log --reverse --format=%H",
    )
    .ok();
    let scratch = scratch();
    let dockerfile = format!(
        "ARG BASE_IMAGE\nFROM $BASE_IMAGE\nCOPY --from={MIRROR_BASE} /mirror/greet /greet\n"
    );
    scratch.write("work/Dockerfile", dockerfile);
    let mut twice = scratch.cofferdam(&["build", "--base", &image, "--dockerfile", "Dockerfile"]);
    for (bin, commit) in ["greet", "spare"].into_iter().zip(commits.lines()) {
        twice.arg(format!(
            "--feature=builtin:cargo-git,url=file:///greet,package=greet,bins={bin},revision={commit}"
        ));
    }
    assert_eq!(inside(&twice.ok(), "greet; spare").ok(), "first\nsecond");
}

#[test]
fn vendors_downloads_give_the_same_image_as_under_the_reference_cli() {
    oracle("mirror");
}

#[test]
fn bad_options_are_refused_by_name() {
    for (feature, cause) in [
        (
            "builtin:agent,clis=copilot",
            "the option clis names 'copilot'",
        ),
        (
            "builtin:container-runtime,users=nobody-here",
            "the option users names 'nobody-here'",
        ),
        (
            "builtin:container-runtime,version=1.0.0,mirror=file:///mirror/docker",
            "the option sha256 does not list",
        ),
        (
            "builtin:cargo-git,url=file:///mirror/greet,package=greet,revision=main",
            "give all 40 digits",
        ),
    ] {
        let outcome = build(MIRROR_BASE, &[feature]);
        assert!(
            outcome.status == Some(1) && outcome.stderr.contains(cause),
            "{outcome:#?}"
        );
    }
}

#[test]
fn the_helpers_refuse_other_bases_wrong_checksums_and_stalled_servers() {
    let attempt = |script: &str| {
        let outcome = inside(
            DEBIAN_12,
            &format!(". /helpers.sh; sleep() {{ :; }}; cd /tmp; {script}"),
        )
        .finish();
        (outcome.status == Some(0), outcome.stderr)
    };
    let refusal = |script: &str| Some(attempt(script)).filter(|(ok, _)| !ok).expect(script).1;

    assert!(attempt("echo 'ID=linuxmint\nID_LIKE=ubuntu' >/etc/os-release; require_debian").0);
    assert!(
        refusal("echo ID=fedora >/etc/os-release; require_debian")
            .contains("Debian and Ubuntu only")
    );

    let download = |more| {
        format!(
            "echo a >f; echo b >g; sha256sum g f >sums; {more}; fetch_verified file:///tmp/f out file:///tmp/sums"
        )
    };
    assert!(attempt(&download(":")).0);
    assert!(refusal(&download("cp g f")).contains("does not match its published checksum"));
    assert!(refusal(&download("sha256sum g >sums")).contains("holds no checksum"));

    let silent_server = "perl -MIO::Socket -e '$s = IO::Socket::INET->new(LocalAddr => q(127.0.0.1:80), Listen => 9); fork and exit; sleep'";
    let stalled = refusal(&format!(
        "{silent_server}; stall_seconds=1; fetch http://127.0.0.1/f out"
    ));
    assert_eq!(stalled.matches("curl: (28)").count(), 5, "{stalled}");
}
