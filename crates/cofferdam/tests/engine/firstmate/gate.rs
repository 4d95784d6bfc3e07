//! A scout's calls of fm-captain-hold.sh.

use cofferdam_testkit::Finish;
use cofferdam_testkit::engine::DEBIAN_12;

use super::{ROOT, Ship};

#[test]
fn a_scout_holds_its_own_questions_and_passes_only_its_own_gate() {
    let ship = Ship::new(DEBIAN_12);
    // As firstmate's, it goes by the status file, and takes any task's id.
    let hold = "#!/bin/sh\ncd \"$FM_STATE_OVERRIDE\"; echo \"$* [$(cat t1.status)]\" >>calls; touch \"$2.row\"\n";
    ship.0
        .write_program(format!("{ROOT}/bin/fm-captain-hold.sh"), hold);
    let backlog = "#!/bin/sh\n[ -e \"state/$2.row\" ] || { [ \"$2\" = broken ] || echo 'code: NOT_FOUND'; exit 1; }\n";
    let backlog = ship.0.write_program("tools/tasks-axi", backlog);
    ship.0.write(format!("{ROOT}/state/queued.row"), "");

    let allowed = [
        "hold q1 --title Which --reason why",
        "hold q1 --reason again",
        "hold t1 --reason mine",
        "complete t1 q1",
        "verify t1",
    ];
    let refused = [
        "answer q1 --decision-file /etc/passwd",
        "hold q1 --reason later --until 2999-01-01",
        "hold q2 --title --body-file=/etc/passwd --reason why",
        "hold q2 --title Which --reason why --origin other",
        "hold --body-file --reason why",
        "hold queued --reason why",
        "hold other --title Which --reason why",
        "hold broken --title Which --reason why",
        "complete other --none",
        "bind source",
    ];
    let calls = allowed.iter().chain(&refused);
    let calls =
        calls.map(|call| format!("\"$root/bin/fm-captain-hold.sh\" {call}; printf '%s ' $?; "));
    let script = format!(
        "echo asked >>\"$root/state/t1.status\"; {}",
        String::from_iter(calls)
    );
    let mut spawn = ship.orchestrator(&["spawn", "pi", "t1", &script, "--env=root"]);
    let path = spawn
        .get_envs()
        .find(|(name, _)| *name == "PATH")
        .unwrap()
        .1
        .unwrap();
    let path = format!("{}:{}", backlog.parent().unwrap().display(), path.display());
    let launch = spawn.env("PATH", path).ok();
    let mut pane = ship.0.command("sh");
    let outcome = pane
        .args(["-c", &launch])
        .env("root", ship.0.path(ROOT))
        .finish();

    let statuses = "0 ".repeat(allowed.len()) + &"126 ".repeat(refused.len());
    assert_eq!(outcome.stdout, statuses, "{outcome:#?}");
    assert_eq!(
        outcome.stderr.matches("refused a call of").count(),
        refused.len()
    );
    let reached = "hold q1 --origin t1 --title Which --reason why [asked]\n\
        hold q1 --origin t1 --reason again [asked]\nhold t1 --origin t1 --reason mine [asked]\n\
        complete t1 q1 [asked]\nverify t1 [asked]\n";
    assert_eq!(ship.state("calls").unwrap(), reached);
}
