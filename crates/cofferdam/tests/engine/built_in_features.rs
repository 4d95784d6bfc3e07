//! The built-in Features, installed for real. scripts/lib/setup.sh makes the base with the mirrors.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, OnceLock};
use std::{env, fs};

use cofferdam_testkit::engine::{DEBIAN_12, docker, keep};
use cofferdam_testkit::web::{MockWeb, reply};
use cofferdam_testkit::{Finish, Outcome};
use serde_json::json;

use crate::scratch;

const MIRROR_BASE: &str = "localhost/cofferdam-feature-base:2";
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
                only_claude(),
                &[r#"builtin:agent,"clis=codex,gemini,opencode""#],
            )
            .ok(),
            "agents",
        )
    })
}

fn only_claude() -> &'static str {
    static IMAGE: OnceLock<String> = OnceLock::new();
    IMAGE.get_or_init(|| build(DEBIAN_12, &["builtin:agent,clis=claude"]).ok())
}

/// What `run claude` builds where there is no language. Tests that build at once would each make
/// its layers.
pub(crate) fn claude_with_tools() -> &'static str {
    static IMAGE: OnceLock<String> = OnceLock::new();
    only_claude();
    IMAGE.get_or_init(|| {
        scratch()
            .cofferdam(&["build", "--base", DEBIAN_12, "--agent", "claude"])
            .ok()
    })
}

/// Its layers are the first of the scenario `system`, which is the only other test to have them.
fn a_project_with_no_configuration_gets_its_toolchains() {
    let (scratch, filter) = (scratch(), MockWeb::start(|_| reply(403, "")));
    scratch.write("work/package.json", "{}");
    scratch.write("work/.nvmrc", "\u{feff}22\r\n");
    scratch.write("work/requirements.txt", "");
    // So that the image is new to the engine, though its layers may not be.
    scratch.write_feature(
        "new",
        json!({}),
        &format!("# {}", scratch.path("").display()),
    );
    let mut run = scratch.cofferdam(&[
        "run",
        "--base",
        DEBIAN_12,
        "--feature",
        "./new",
        "--net",
        "none",
    ]);
    run.args([
        "--sudo",
        "--agent",
        "claude",
        "--",
        "bash",
        "-c",
        "command -v cc pip pnpm | xargs; sudo id -u",
    ]);
    let site = format!("127.0.0.1:{}", filter.port());
    run.env("ANTHROPIC_API_KEY", "made-up")
        .env("COFFERDAM_MIRROR", format!("http://{site}"));

    let cold = run.finish();
    assert_eq!(
        cold.ok(),
        "/usr/bin/cc /opt/python/bin/pip /opt/node/bin/pnpm\n0"
    );
    let said = format!(
        "cofferdam: using the distribution's gh, the distribution's Python, \
         the distribution's Node (not 22, for .nvmrc); no answer from {site}\n"
    );
    assert!(cold.stderr.contains(&said), "{cold:#?}");
    assert_eq!(filter.take().len(), 2);

    let warm = run.finish();
    assert_eq!(
        (warm.ok(), warm.stderr.as_str(), filter.take().len()),
        (cold.ok(), "", 0)
    );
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
    claude_with_tools();
    a_project_with_no_configuration_gets_its_toolchains();
    let image = oracle("system");

    // No engine has the native runtime's image, to build a Dockerfile on it.
    if cofferdam_testkit::engine::is_native() {
        return;
    }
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
fn an_agent_is_checked_and_downloaded_once_for_all_bases() {
    let scratch = scratch();
    scratch.write(
        "work/package/claude",
        format!("#!/bin/sh\necho kept # {}\n", scratch.path("").display()),
    );
    let pack =
        "tar -czf good.tgz package && openssl dgst -sha512 -binary good.tgz | openssl base64 -A";
    let integrity = format!("sha512-{}", scratch.command("sh").args(["-c", pack]).ok());
    let served = scratch.path("work/served.tgz");
    // An image of an earlier run would need no download.
    let version = format!("0.0.{}", fastrand::u32(..));
    let listed = version.clone();
    let registry = MockWeb::start(move |seen| {
        let dist = json!({"tarball": format!("http://{}/a.tgz", seen.header("host")), "integrity": integrity});
        match seen.path.as_str() {
            "/a.tgz" => reply(200, fs::read(&served).unwrap()),
            _ => reply(200, json!({"version": listed, "dist": dist}).to_string()),
        }
    });
    let build = |base: &str, clis: &str| {
        let feature = format!(r#"builtin:agent,claudeVersion={version},"clis={clis}""#);
        let mut build = scratch.cofferdam(&["build", "--base", base, "--feature", &feature]);
        build.env(
            "npm_config_registry",
            format!("http://127.0.0.1:{}", registry.port()),
        );
        let outcome = build.args(["--build-network", "none"]).finish();
        (
            outcome,
            registry
                .take()
                .iter()
                .filter(|seen| seen.path == "/a.tgz")
                .count(),
        )
    };

    // The unknown CLI ends that build at once. The next download shows that nothing was kept.
    scratch.write("work/served.tgz", "damaged");
    assert_eq!(build(only_claude(), "claude,unknown").1, 1);
    fs::copy(
        scratch.path("work/good.tgz"),
        scratch.path("work/served.tgz"),
    )
    .unwrap();
    for (base, expected) in [(only_claude(), 1), (claude_with_tools(), 0)] {
        let (outcome, downloads) = build(base, "claude");
        assert_eq!(
            (
                crate::build::inside(&outcome.ok(), "claude").as_str(),
                downloads
            ),
            ("kept", expected)
        );
    }
}

#[test]
fn bad_options_are_refused_by_name() {
    for (feature, cause) in [
        (
            "builtin:agent,clis=copilot",
            "the option clis names 'copilot'",
        ),
        (
            "builtin:apt,packages=git-",
            "'git-' is not a package's bare name",
        ),
        ("builtin:apt,packages=gi.", "no package named 'gi.'"),
        (
            "builtin:node,version=3,mirror=file:///mirror/node",
            "no release of Node 3",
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
