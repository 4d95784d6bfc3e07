//! The command behaves on a terminal as if no container were between.

use cofferdam_testkit::engine::DEBIAN_12;
use cofferdam_testkit::{Pane, Pty, eventually, signal, without_usual_notices};
use rustix::process::Signal;

use crate::run::run;
use crate::scratch;

#[test]
fn the_terminals_number_is_none_that_a_pane_is_likely_to_have() {
    let scratch = scratch();
    let mut pty = Pty::spawn(&run(&scratch, &["--rm"], "tty"));
    pty.expect("/dev/pts/128");
    assert!(pty.wait().success());
}

#[test]
fn every_key_and_a_paste_arrive_as_they_are() {
    let scratch = scratch();
    // Docker's detach keys come first, and then every byte.
    let pasted = [
        b"\x10\x11\x1b[200~".as_slice(),
        "größe\r".repeat(2000).as_bytes(),
        b"\x1b[201~",
    ]
    .concat();
    let keys: Vec<u8> = pasted.into_iter().chain(0..=255).collect();
    for transport in ["socket", "stdio"] {
        let script = format!(
            "stty raw -echo; echo ready; head -c {} >keys; exit 3",
            keys.len()
        );
        let mut pty = Pty::spawn(&run(&scratch, &["--rm", "--transport", transport], &script));
        assert_eq!(without_usual_notices(&pty.expect("ready\n")), "ready\n");
        assert!(!pty.has_its_first_modes());
        pty.send(&keys);
        assert_eq!(pty.wait().code(), Some(3));
        assert!(std::fs::read(scratch.path("work/keys")).unwrap() == keys);
        assert!(pty.has_its_first_modes());
    }
}

#[test]
fn a_resize_and_ctrl_c_reach_the_command() {
    let scratch = scratch();
    let script = "trap 'stty size' WINCH; stty size; while sleep 0.05; do :; done";
    let mut pty = Pty::spawn(&run(&scratch, &["--rm"], script));
    pty.expect("24 80");
    pty.resize(41, 133);
    pty.expect("41 133");
    pty.send("\x03");
    assert_eq!(pty.wait().code(), Some(130));
    assert!(pty.has_its_first_modes());
}

#[test]
fn the_terminal_is_restored_however_the_run_ends() {
    let scratch = scratch();
    let supervisor = || {
        let listed =
            cofferdam_testkit::Finish::finish(&mut scratch.cofferdam(&["ps", "--json"])).json();
        u32::try_from(listed["sandboxes"][0]["pid"].as_u64().unwrap()).unwrap()
    };
    type Ending<'a> = &'a dyn Fn(&Pty);
    let endings: [(Ending<'_>, i32); 4] = [
        (&|pty| signal(pty.child.id(), Signal::TERM), 143),
        (&|pty| signal(pty.child.id(), Signal::HUP), 129),
        (&|_| signal(supervisor(), Signal::KILL), 125),
        (&|_| signal(supervisor(), Signal::TERM), 137),
    ];
    for (end, status) in endings {
        let mut pty = Pty::spawn(&run(
            &scratch,
            &[],
            r"trap '' TERM HUP; printf '\033[?25lready'; sleep 1000",
        ));
        pty.expect("ready");
        end(&pty);
        assert_eq!(pty.wait().code(), Some(status));
        assert!(pty.has_its_first_modes());
        pty.expect("\x1b[?25h");
    }
    let mut pty = Pty::spawn(&scratch.cofferdam(&["run", "--image", DEBIAN_12, "--", "absent"]));
    assert_eq!(pty.wait().code(), Some(127));
    assert!(pty.has_its_first_modes());
}

#[test]
fn it_is_an_ordinary_job_under_tmux() {
    let scratch = scratch();
    let pane = Pane::open(&scratch);
    let script = r#"trap "stty size" WINCH; stty size; while :; do read -r line && echo "got <$line>"; done"#;
    pane.enter(&format!("cofferdam run --image {DEBIAN_12} -c '{script}'"));
    pane.expect("50 200");
    pane.tmux(&["set-buffer", "größe\n"]);
    pane.tmux(&["paste-buffer"]);
    pane.expect("got <größe>");
    pane.tmux(&["resize-window", "-x", "150", "-y", "40"]);
    pane.expect("40 150");

    pane.tmux(&["send-keys", "C-z"]);
    pane.expect("Stopped");
    pane.enter("fg; echo status=$?");
    let tty = pane.tmux(&["display-message", "-p", "#{pane_tty}"]);
    let foreground =
        || pane.tmux(&["display-message", "-p", "#{pane_current_command}"]) == "cofferdam";
    let raw = || {
        cofferdam_testkit::Finish::ok(scratch.command("stty").args(["-F", &tty])).contains("-isig")
    };
    eventually("it has the terminal again", || foreground() && raw());
    pane.enter("again");
    pane.expect("got <again>");
    pane.tmux(&["send-keys", "C-c"]);
    pane.expect("status=130");
}

#[test]
fn what_acts_on_the_host_is_dropped_and_a_copy_after_a_key_is_not() {
    let scratch = scratch();
    let script = r"stty raw -echo
        copy() { printf '\033]52;c;%s\007' $1; }
        copy dW5hc2tlZA==; copy dW5hc2tlZA== >&2; printf '\033]1337;File=:eA==\007\033[1mready\n'
        head -c1 >/dev/null; copy YXNrZWQ=; echo done";
    let mut plain = scratch.command("sh");
    let pty = Pty::spawn(plain.args(["-c", script]));
    assert!(pty.expect("ready\n").contains("]52;"), "the control");

    let mut pty = Pty::spawn(&run(&scratch, &["--rm"], script));
    assert_eq!(
        without_usual_notices(&pty.expect("ready\n")),
        "\x1b[1mready\n"
    );
    pty.send("y");
    assert!(pty.expect("done").contains("\x1b]52;c;YXNrZWQ="));
    assert!(pty.wait().success());
}
