//! `top`, under tmux.

use cofferdam_testkit::{Pane, eventually};

use super::{row, start, wants};
use crate::scratch;

#[test]
fn each_key_acts_on_the_chosen_sandbox() {
    let scratch = scratch().with_worktree();
    for branch in ["first", "second"] {
        start(&scratch, branch, &[]);
    }
    let pane = Pane::open(&scratch);
    let press = |keys: &[&str]| pane.tmux(&[&["send-keys"], keys].concat());
    let send = |line: &str| {
        press(&["s"]);
        pane.enter(line);
    };
    pane.enter("LANG=C.UTF-8 cofferdam top; echo left with $?");
    pane.expect("first: screen");
    send(
        "echo $((6 * 7)) >answer; git add .; git commit -qm answer; curl -so /dev/null refused.test; echo sum $((1 + 2))",
    );
    let screen = pane.expect("sum 3");
    assert!(
        screen
            .lines()
            .any(|line| line.starts_with("first") && line.contains("│up")),
        "{screen}"
    );

    pane.tmux(&["resize-window", "-x", "80", "-y", "24"]);
    pane.expect("r resume  q quit");
    pane.expect("refused refused.test:80");
    press(&["a"]);
    pane.expect("Let first reach refused.test:80?");
    press(&["y"]);
    wants(&scratch, &[]);
    press(&["d"]);
    pane.expect("+42");
    press(&["m", "y"]);
    pane.expect("1 commit landed on main");
    assert_eq!(scratch.read("main/answer"), "42\n");
    press(&["u", "y"]);
    pane.expect("back at checkpoint 1");

    press(&["Down", "d"]);
    pane.expect("second: screen");
    press(&["Enter"]);
    eventually("the list has gone", || {
        !pane.expect("up").contains("ATTENTION")
    });
    pane.enter("echo typed $((2 + 2))");
    pane.expect("typed 4");
    press(&["C-\\"]);
    assert!(pane.expect("ATTENTION").contains("typed 4"));
    press(&["Up", "x", "y"]);
    pane.expect("exited");
    assert_eq!(row(&scratch)["state"], "exited");
    press(&["r"]);
    eventually("it runs again", || row(&scratch)["state"] == "working");
    press(&["q"]);
    pane.expect("left with 0");
}

#[test]
fn it_ends_when_its_terminal_closes() {
    let scratch = crate::scratch();
    let pane = cofferdam_testkit::Pane::open(&scratch);
    pane.enter("echo $$ >pid; exec cofferdam top");
    pane.expect("quit");
    drop(pane);
    let status = format!("/proc/{}/status", scratch.read("work/pid").trim());
    cofferdam_testkit::eventually("it has ended", || {
        std::fs::read_to_string(&status).map_or(true, |it| it.contains("(zombie)"))
    });
}
