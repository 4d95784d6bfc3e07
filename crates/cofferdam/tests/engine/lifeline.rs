//! No container outlives its supervisor.

use std::time::Duration;

use cofferdam_testkit::engine::{DEBIAN_12, docker};
use cofferdam_testkit::{Background, Finish, Scratch, eventually, signal};
use rustix::process::Signal;

use crate::run::run;
use crate::scratch;

/// It ignores every signal that it can, leaves its session, and keeps writing.
const STUBBORN: &str = "trap '' TERM HUP INT; setsid sh -c 'while :; do echo >>beats; sleep 0.02; done' & echo ready; wait";

/// Whether anything still writes a second after this is called.
fn outlives_a_second(scratch: &Scratch) -> bool {
    std::thread::sleep(Duration::from_secs(1));
    let before = scratch.read("work/beats");
    std::thread::sleep(Duration::from_millis(500));
    scratch.read("work/beats") != before
}

fn ends_with_either_process(transport: &str) {
    for (ending, of_supervisor) in [Signal::TERM, Signal::HUP, Signal::KILL]
        .into_iter()
        .flat_map(|it| [(it, false), (it, true)])
    {
        let scratch = scratch();
        let client = Background::start(&mut run(&scratch, &["--transport", transport], STUBBORN));
        eventually("it writes", || scratch.path("work/beats").exists());
        let supervisor =
            scratch.cofferdam(&["ps", "--json"]).finish().json()["sandboxes"][0]["pid"]
                .as_u64()
                .unwrap();
        signal(
            if of_supervisor {
                supervisor.try_into().unwrap()
            } else {
                client.0.id()
            },
            ending,
        );
        assert!(
            !outlives_a_second(&scratch),
            "{ending:?}, of the supervisor: {of_supervisor}"
        );
    }
}

#[test]
fn nothing_runs_a_second_after_a_signal_over_the_socket() {
    ends_with_either_process("socket");
}

#[test]
fn nothing_runs_a_second_after_a_signal_over_stdio() {
    ends_with_either_process("stdio");
}

#[test]
fn a_plain_container_does_outlive_its_client() {
    let scratch = scratch();
    let (name, volume) = (
        format!("cofferdam-test-{}", fastrand::u64(..)),
        format!("{}:/w", scratch.path("work").display()),
    );
    let args = [
        "run",
        "--rm",
        "--network=none",
        "--name",
        &name,
        "-v",
        &volume,
        "-w",
        "/w",
        DEBIAN_12,
        "sh",
        "-c",
        STUBBORN,
    ];
    let client = Background::start(&mut docker(&args));
    eventually("it writes", || scratch.path("work/beats").exists());
    signal(client.0.id(), Signal::KILL);
    let outlived = outlives_a_second(&scratch);
    docker(&["kill", &name]).ok();
    assert!(outlived);
}
