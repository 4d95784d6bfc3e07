//! integrations/firstmate, driven in a tmux pane as firstmate drives a crewmate.

mod delivery;
mod gate;

use std::path::Path;
use std::process::Command;

use cofferdam_testkit::engine::DEBIAN_12;
use cofferdam_testkit::forge::MockForge;
use cofferdam_testkit::model::{LAST_WORDS, MockModel};
use cofferdam_testkit::{Finish, Pane, Scratch, eventually};

const TOKEN: &str = "made-up-forge-token";
/// Every path has a space and a quote.
const ROOT: &str = "first 'mate";

/// firstmate is started by this link to it, and its hooks name the physical path.
const LINK: &str = "linked";

/// A firstmate home, with a task `other`; and `work` on a detached HEAD.
struct Ship(Scratch);

impl Ship {
    fn new(image: &str) -> Self {
        let scratch = crate::scratch().with_worktree();
        scratch.git("work", &["switch", "-q", "--detach"]);
        scratch.write_program(
            format!("{ROOT}/bin/fm-busy-event.sh"),
            include_str!("firstmate/busy-event.sh"),
        );
        let library = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../integrations/firstmate");
        let mut copy = scratch.command("cp");
        copy.args(["-r", "fm-container-lib.sh", "fm-container"])
            .current_dir(library);
        copy.arg(scratch.path(format!("{ROOT}/bin"))).ok();
        std::os::unix::fs::symlink(ROOT, scratch.path(LINK)).unwrap();
        for (path, text) in [
            ("config/crew-container", &*cofferdam_testkit::engine::name()),
            ("config/crew-container-image", image),
            ("config/crew-container-args", "--net allowlist"),
            ("config/launch-env-allowlist", "GH_TOKEN\nPATH\nTMUX\n"),
            ("state/other.status", "canary"),
            ("state/t1.meta", "canary"),
            ("state/operational-inbox/1-other.msg", "canary"),
            ("state/operational-inbox/2-mine.msg", "my record\n"),
            ("data/other/brief.md", "canary"),
        ] {
            scratch.write(format!("{ROOT}/{path}"), text);
        }
        Self(scratch)
    }

    fn orchestrator(&self, args: &[&str]) -> Command {
        let (own, binary) = (
            Path::new(env!("CARGO_MANIFEST_DIR")),
            Path::new(env!("CARGO_BIN_EXE_cofferdam")),
        );
        let mut command = self.0.command("bash");
        command
            .arg(own.join("tests/engine/firstmate/orchestrator.sh"))
            .args(args);
        command.env(
            "PATH",
            format!(
                "{}:{}",
                binary.parent().unwrap().display(),
                std::env::var("PATH").unwrap()
            ),
        );
        command.env("FM_ROOT", self.0.path(LINK));
        command
    }

    /// The pane's shell sources a file, and has the variables of `with`.
    fn spawn(
        &self,
        pane: &Pane<'_>,
        with: &Command,
        [harness, id, launch]: [&str; 3],
        options: &[&str],
    ) {
        let quote = |text: &str| shlex::try_quote(text).unwrap().into_owned();
        let launch = format!(
            "root={} linked={}\n{launch}",
            quote(self.0.path(ROOT).to_str().unwrap()),
            quote(self.0.path(LINK).to_str().unwrap())
        );
        let wrapped = self
            .orchestrator(&["spawn", harness, id, &launch])
            .args(options)
            .envs(with.get_envs().filter_map(|(name, value)| {
                Some((name, value?)).filter(|_| name == "MODE" || name == "KIND")
            }))
            .ok();
        let export = |(name, value): (&std::ffi::OsStr, Option<&std::ffi::OsStr>)| {
            Some(format!(
                "export {}={}\n",
                name.to_str()?,
                quote(value?.to_str()?)
            ))
        };
        self.0.write(
            "launch",
            with.get_envs().filter_map(export).collect::<String>() + &wrapped,
        );
        pane.enter("clear; . ../launch");
    }

    fn foreground(&self, pane: &Pane<'_>) -> String {
        let [tty, session] =
            ["#{pane_tty}", "#{pane_pid}"].map(|what| pane.tmux(&["display", "-p", what]));
        self.orchestrator(&["classify", &tty, &session]).ok()
    }

    fn state(&self, file: &str) -> Option<String> {
        std::fs::read_to_string(self.0.path(format!("{ROOT}/state/{file}"))).ok()
    }

    /// firstmate ends what has its working folder in the worktree.
    fn kill_processes_in_the_worktree(&self, pane: &Pane<'_>) {
        let (shell, work) = (
            pane.tmux(&["display", "-p", "#{pane_pid}"]),
            self.0.path("work"),
        );
        let children = |parent: &str| self.0.command("pgrep").args(["-P", parent]).ok();
        let agent = children(&shell);
        let pids = [children(&agent), agent];
        for pid in &pids {
            assert_eq!(
                std::fs::read_link(format!("/proc/{pid}/cwd")).unwrap(),
                work
            );
        }
        self.0.command("kill").arg("-KILL").args(pids).finish();
    }
}

const CREWMATE: &str = r#"export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=core.hooksPath GIT_CONFIG_VALUE_0="$root/state/t1.git-hooks"
    export root linked; /opt/host/pi -ec '
    state=$root/state busy=$root/bin/fm-busy-event.sh
    "$linked/bin/fm-busy-event.sh" apply "$linked/state" t1 unknown; "$busy" apply "$state" t1 busy
    "$busy" apply "$state" other busy || echo refused
    echo "$1 for $FM_TASK_ID, $(cat "$state/operational-inbox/2-mine.msg"), $GH_TOKEN, ${TMUX-no socket}"
    echo "canaries: $(grep -rl canary "$root" | wc -l)"
    git switch -qc fm/t1; echo remembered >~/history
    until [ -e "$state/t1.inbox/001.msg" ]; do sleep 0.05; done
    git commit -q --allow-empty -F "$state/t1.inbox/001.msg"
    mkdir -p "$state/t1.inbox/handled"; mv "$state/t1.inbox/001.msg" "$state/t1.inbox/handled/"
    git push -qu origin fm/t1; url=$(gh pr create --title Work --body Done)
    ln -sf "$state/t1.meta" "$root/data/t1/launch-brief.md"; echo report >"$root/data/t1/report.md"
    echo "done: $url" >>"$linked/state/t1.status"
    "$busy" apply "$state" t1 idle; touch "$state/t1.turn-ended"
    read -r line; [ "$line" = /exit ]' pi "$(cat "$root/data/t1/launch-brief.md")""#;

#[test]
fn a_task_goes_from_spawn_to_pull_request_relaunch_and_teardown() {
    let ship = Ship::new("localhost/cofferdam-network-tools:1");
    let (scratch, forge) = (&ship.0, MockForge::start(&ship.0, "github.com", TOKEN));
    let (pane, mut variables) = (Pane::open(scratch), Command::new("env"));
    forge.intercept(&mut variables).env("GH_TOKEN", TOKEN);
    let spawn = |id, launch| {
        ship.spawn(
            &pane,
            &variables,
            ["pi", id, launch],
            &["--map-program=/opt/host/pi=bash"],
        )
    };
    assert_eq!(ship.foreground(&pane), "bash bash");

    spawn("t1", CREWMATE);
    let screen = pane.expect("canaries: ");
    let expected = "refused\nthe brief of t1 for t1, my record, cofferdam-placeholder-GH_TOKEN, no socket\ncanaries: 0";
    assert!(screen.contains(expected), "{screen}");
    assert_eq!(ship.foreground(&pane), "pi pi");
    assert_eq!(ship.state("t1.busy-state").unwrap(), "busy\n");
    let name = &scratch.cofferdam(&["ps", "--json"]).finish().json()["sandboxes"][0]["name"];
    let told = scratch
        .cofferdam(&["sync", name.as_str().unwrap()])
        .finish()
        .stderr;
    assert!(
        told.contains("refused a call of") && told.contains(r#""other", "busy"]"#),
        "{told}"
    );
    assert_eq!(
        ["t1.status", "t1.turn-ended", "other.busy-state"].map(|file| ship.state(file)),
        [None, None, None]
    );

    let draft = scratch.write(format!("{ROOT}/state/t1.inbox/.draft"), "Do the work\n");
    std::fs::rename(&draft, draft.with_file_name("001.msg")).unwrap();
    eventually("the status line arrives", || {
        assert_eq!(ship.foreground(&pane), "pi pi", "{}", pane.expect(""));
        ship.state("t1.status")
            .is_some_and(|line| line.ends_with('\n'))
    });
    assert_eq!(
        scratch.git("work", &["log", "-1", "--format=%s%D"]),
        "Do the work HookedHEAD -> fm/t1, origin/fm/t1"
    );
    assert_eq!(
        ship.state("t1.status").unwrap(),
        "done: https://github.com/team/app/pull/1\n"
    );
    assert_eq!(forge.pull_requests()[0]["headRefName"], "fm/t1");
    assert_eq!(
        scratch.read(format!("{ROOT}/data/t1/report.md")),
        "report\n"
    );
    assert_eq!(
        scratch.read(format!("{ROOT}/data/t1/launch-brief.md")),
        "the brief of t1\n"
    );
    eventually("the turn ends", || ship.state("t1.turn-ended").is_some());
    assert_eq!(ship.state("t1.busy-state").unwrap(), "idle\n");
    assert!(
        ship.state("t1.inbox/handled/001.msg").is_some()
            && ship.state("t1.inbox/001.msg").is_none()
    );

    pane.enter("/exit");
    eventually("only the shell is left", || {
        ship.foreground(&pane) == "bash bash"
    });
    spawn(
        "t1",
        "git commit -q --allow-empty -m last; cat ~/history; while :; do echo >>beat; sleep 0.05; done",
    );
    pane.expect("remembered");
    eventually("it beats", || scratch.path("work/beat").exists());
    ship.kill_processes_in_the_worktree(&pane);
    let switch =
        ["crew-container", "off"].map(|name| scratch.path(format!("{ROOT}/config/{name}")));
    std::fs::rename(&switch[0], &switch[1]).unwrap();
    for id in ["t1", "t1", "never-launched"] {
        ship.orchestrator(&["teardown", id]).ok();
    }
    std::fs::rename(&switch[1], &switch[0]).unwrap();
    assert_eq!(
        scratch.cofferdam(&["ps", "--json"]).finish().json()["sandboxes"],
        serde_json::json!([])
    );
    std::fs::remove_file(scratch.path("work/beat")).unwrap();
    assert_eq!(
        scratch.git("main", &["log", "-1", "--format=%s", "fm/t1"]),
        "last"
    );

    // A kill leaves the terminal raw, as it does for any program.
    pane.tmux(&["send-keys", "-l", "stty sane\n"]);
    let whole = format!("--mount={}:/whole:ro", scratch.path(ROOT).display());
    let next = r#"ls -A ~ | grep -c history; echo "canaries: $(grep -rl canary /whole | wc -l)""#;
    ship.spawn(&pane, &variables, ["pi", "t2", next], &[&whole]);
    assert!(pane.expect("canaries: ").contains("0\ncanaries: 4"));
    eventually("only the shell is left", || {
        ship.foreground(&pane) == "bash bash"
    });
    assert!(!scratch.path("work/beat").exists());
}

#[test]
fn a_wrapped_claude_gets_its_first_run_files_and_key() {
    let (ship, model) = (
        Ship::new(DEBIAN_12),
        MockModel::start("git commit --allow-empty --message wrapped"),
    );
    let (pane, mut variables) = (Pane::open(&ship.0), Command::new("env"));
    model
        .intercept(&mut variables)
        .env("ANTHROPIC_API_KEY", "made-up-key-that-stays-on-the-host");
    ship.0.write(
        format!("{ROOT}/config/crew-container-feature"),
        "\u{feff}none\r\n",
    );
    crate::built_in_features::claude_with_tools();
    let launch =
        r#"claude --dangerously-skip-permissions "$(cat "$root/data/t1/launch-brief.md")""#;
    ship.spawn(&pane, &variables, ["claude", "t1", launch], &[]);
    pane.expect(LAST_WORDS);
    assert_eq!(ship.foreground(&pane), "claude claude");
    eventually("the commit shows", || {
        ship.0.git("work", &["log", "-1", "--format=%s"]) == "wrapped"
    });
    ship.orchestrator(&["teardown", "t1"]).ok();
    eventually("only the shell is left", || {
        ship.foreground(&pane) == "bash bash"
    });
}

#[test]
fn a_secondmate_is_launched_unchanged() {
    let ship = Ship::new(DEBIAN_12);
    let launch = |kind| {
        ship.orchestrator(&["spawn", "pi", "t1", "go"])
            .env("KIND", kind)
            .ok()
    };
    assert_eq!(launch("secondmate"), "export FM_TASK_ID=t1\ngo");
    assert!(launch("ship").contains(" run --rm "));
}
