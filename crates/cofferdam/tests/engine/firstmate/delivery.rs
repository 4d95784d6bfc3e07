//! Delivery through no-mistakes, for which a script stands in.

use std::process::Command;

use cofferdam_testkit::engine::DEBIAN_12;
use cofferdam_testkit::forge::MockForge;
use cofferdam_testkit::web::{MockWeb, reply};
use cofferdam_testkit::{Finish, Pane, eventually};

use super::{ROOT, Ship, TOKEN};

/// Serves the stand-in as no-mistakes' releases are laid out.
fn releases(ship: &Ship) -> MockWeb {
    ship.0
        .write_program("release/no-mistakes", include_str!("no-mistakes.sh"));
    let pack = "cd ../release; for arch in amd64 arm64; do
        tar -czf no-mistakes-v1.0.0-linux-$arch.tar.gz no-mistakes; done; sha256sum *.gz >checksums.txt";
    ship.0.command("sh").args(["-c", pack]).ok();
    let folder = ship.0.path("release");
    MockWeb::start(move |seen| {
        let name = seen.path.strip_prefix("/v1.0.0/").unwrap();
        reply(200, std::fs::read(folder.join(name)).unwrap())
    })
}

#[test]
fn the_pipeline_runs_inside_and_its_commits_outlast_a_kill() {
    let ship = Ship::new(DEBIAN_12);
    let (scratch, releases) = (&ship.0, releases(&ship));
    let forge = MockForge::start(scratch, "github.com", TOKEN);
    let feature = format!("version=1.0.0,mirror=http://127.0.0.1:{}", releases.port());
    scratch.write(format!("{ROOT}/config/crew-container-feature"), feature);
    scratch.write(
        format!("{ROOT}/config/crew-container-args"),
        "--net allowlist --build-network host",
    );
    let settings =
        "\u{feff}agent_path_override:\r\n  claude: /host/claude\r\n\r\nagent: [codex, claude]\r\n";
    scratch.write("home/.no-mistakes/config.yaml", settings);
    scratch.git(".", &["init", "-q", "--bare", "gate.git"]);
    let hosts_gate = scratch.path("gate.git").display().to_string();
    scratch.git("main", &["remote", "add", "no-mistakes", &hosts_gate]);
    crate::built_in_features::claude_with_tools();

    let (pane, mut variables) = (Pane::open(scratch), Command::new("env"));
    forge.intercept(&mut variables).env("MODE", "no-mistakes");
    variables
        .env("ANTHROPIC_API_KEY", "made-up")
        .env("GH_TOKEN", "expired");
    let spawn =
        |variables: &Command, launch| ship.spawn(&pane, variables, ["claude", "t1", launch], &[]);
    let ended = || {
        eventually("only the shell is left", || {
            ship.foreground(&pane) == "bash bash"
        })
    };
    spawn(&variables, "echo started");
    pane.expect("fatal: ");
    ended();
    assert!(
        ship.state("t1.status")
            .unwrap()
            .starts_with("failed: its sandbox cannot push")
    );

    variables.env("GH_TOKEN", TOKEN);
    spawn(
        &variables,
        "git switch -qc fm/t1 && no-mistakes axi run && gh-axi --version && echo first run && exec sleep 600",
    );
    pane.expect("first run");
    ship.kill_processes_in_the_worktree(&pane);
    ended();
    pane.tmux(&["send-keys", "-l", "stty sane\n"]);
    spawn(
        &variables,
        "no-mistakes axi run && echo second run && read -r _",
    );
    pane.expect("second run");

    let status = ship
        .orchestrator(&["pipeline", "t1", "axi", "status"])
        .finish();
    assert_eq!(
        (&*status.stdout, &*status.stderr),
        ("fixes: 2\nagent: [codex, claude]\n", "")
    );
    let pushed = scratch.git(
        forge.folder().to_str().unwrap(),
        &["log", "-2", "--format=%s", "fm/t1"],
    );
    assert_eq!(pushed, "fix\nfix");
    assert_eq!(scratch.git("gate.git", &["for-each-ref"]), "");
    pane.enter("");
    ended();
    assert!(!pane.expect("").contains("no-mistakes/fm/t1"));
    ship.orchestrator(&["teardown", "t1"]).ok();
}

#[test]
fn what_could_not_deliver_is_refused_at_spawn() {
    let ship = Ship::new(DEBIAN_12);
    let refuses = |harness, mode, why: &str| {
        let outcome = ship
            .orchestrator(&["spawn", harness, "t1", "go"])
            .env("MODE", mode)
            .finish();
        assert!(
            outcome.status == Some(1) && outcome.stderr.contains(why),
            "{outcome:#?}"
        );
        assert_eq!(outcome.stdout, "export FM_TASK_ID=t1\n");
    };
    refuses("pi", "direct-PR", "origin, which is on no server");
    ship.0.git(
        "main",
        &["remote", "add", "origin", "git@github.com:team/app.git"],
    );
    refuses("pi", "no-mistakes", "pi has no profile");
    ship.0.write(
        "home/.no-mistakes/config.yaml",
        "agent: codex # not claude\n",
    );
    refuses("claude", "no-mistakes", "add claude to that list");
    ship.0.write(
        format!("{ROOT}/config/launch-env-allowlist"),
        "# GH_TOKEN\n",
    );
    refuses("pi", "direct-PR", "no token to push with");
    ship.0.write(
        format!("{ROOT}/config/crew-container-args"),
        "--mount /absent",
    );
    refuses("pi", "local-only", "cannot mount /absent");
}
