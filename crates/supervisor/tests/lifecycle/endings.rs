//! Each way that a supervisor can end, in each phase.

use std::thread;

use cofferdam_broker::Secret;
use cofferdam_supervisor::{State, Supervision};
use rustix::process::Signal;

use crate::world::{PROCESS, World, until};

const LOG: &str = "home/.local/state/cofferdam/sandboxes/box/supervisor.log";

#[test]
fn a_run_goes_through_each_phase_and_leaves_its_status() {
    for supervision in [PROCESS, Supervision::Thread] {
        let world = World::new();
        let session = world.open_with(&world.plan, supervision).unwrap();
        assert_eq!(world.status().state, State::Starting);
        assert_eq!(
            world.run_in(session, "echo hello; exit 3").unwrap(),
            (3, "hello\n".into())
        );
        let status = world.status();
        assert_eq!(
            (status.state, status.exit_status, status.pid),
            (State::Exited, Some(3), None)
        );
        let log = world.scratch.read(LOG);
        let phases: Vec<&str> = log
            .lines()
            .filter_map(|line| Some(line.split_once("phase: ")?.1))
            .collect();
        assert_eq!(
            phases,
            ["preparing", "starting", "running", "ending", "ended"]
        );
    }
}

/// Holds a sandbox up in one phase with a sleeper, and returns what its client was told.
fn interrupt(phase: &str, end: impl Fn(&World)) -> String {
    let mut world = World::new();
    match phase {
        "preparing" => {
            let command = Some(world.sleeper());
            world.plan.network.secrets.push(Secret {
                command,
                .."KEY=api.test".parse().unwrap()
            });
        }
        "starting" => world.plan.spec.image = world.sleeper(),
        _ => {}
    }
    thread::scope(|scope| {
        let client = scope.spawn(|| world.run(&world.sleeper()));
        let sleeper = world.await_sleeper();
        assert!(sleeper.is_alive());
        assert_eq!(
            world.sandboxes.remove(&world.name).unwrap_err().code,
            "sandbox_busy"
        );
        end(&world);
        until(|| !sleeper.is_alive());
        let told = client
            .join()
            .unwrap()
            .map_or_else(|failure| failure.message, |(status, _)| status.to_string());
        // Only a sandbox that has run is kept.
        assert_eq!(
            world.sandboxes.names().len(),
            usize::from(phase == "running"),
            "{phase}"
        );
        told
    })
}

#[test]
fn stop_is_obeyed_in_every_phase() {
    let stop = |world: &World| assert!(world.sandboxes.stop(&world.name).unwrap().is_some());
    for phase in ["preparing", "starting"] {
        assert_eq!(
            interrupt(phase, stop),
            "the sandbox was stopped while it was starting"
        );
    }
    assert_eq!(interrupt("running", stop), "143");
}

#[test]
fn a_signal_is_obeyed_in_every_phase() {
    for (phase, signal, told) in [
        ("preparing", Signal::TERM, "stopped while it was starting"),
        ("starting", Signal::INT, "stopped while it was starting"),
        (
            "running",
            Signal::HUP,
            "ended while the command was running",
        ),
    ] {
        let message = interrupt(phase, |world| world.signal(signal));
        assert!(message.contains(told), "{phase}: {message}");
    }
}

#[test]
fn a_killed_supervisor_takes_its_commands_along_and_the_sandbox_runs_again() {
    let world = World::new();
    let failure = thread::scope(|scope| {
        let client = scope.spawn(|| world.run(&world.sleeper()));
        let sleeper = world.await_sleeper();
        assert_eq!(world.status().state, State::Working);
        world.signal(Signal::KILL);
        until(|| !sleeper.is_alive());
        client.join().unwrap().unwrap_err()
    });
    assert_eq!(
        (&*failure.code, failure.log_file()),
        ("sandbox_lost", world.scratch.path(LOG).to_str())
    );
    assert_eq!(world.await_end().exit_status, None);
    assert_eq!(world.run("echo again").unwrap(), (0, "again\n".into()));
}

#[test]
fn a_client_that_goes_away_ends_the_sandbox() {
    let world = World::new();
    let session = world.open().unwrap();
    assert_ne!(world.status().state, State::Exited);
    drop(session);
    assert_eq!(world.await_end().pid, None);
}

#[test]
fn a_first_start_that_fails_leaves_only_the_log_that_it_names() {
    let mut world = World::new();
    world.plan.spec.image = "echo 'no kernel' >&2; exit 1".into();
    let failure = world.open().err().unwrap();
    assert!(
        failure.code == "sandbox_not_started" && failure.message.contains("no kernel"),
        "{failure}"
    );
    assert!(
        failure
            .to_string()
            .contains(&format!("log: {}", failure.log_file().unwrap()))
    );
    let log = std::fs::read_to_string(failure.log_file().unwrap()).unwrap();
    assert!(
        log.contains("phase: starting") && log.contains("no kernel"),
        "{log}"
    );
    assert!(world.sandboxes.names().is_empty() && world.sandboxes.with_news().is_empty());
}

#[test]
fn a_later_start_that_fails_keeps_the_home() {
    let mut world = World::new();
    world.run("true").unwrap();
    let file = world
        .scratch
        .write(world.sandboxes.home(&world.name).join("file"), "kept");
    world.plan.spec.image = "exit 1".into();
    assert_eq!(world.open().err().unwrap().code, "sandbox_not_started");
    assert!(file.exists() && world.told().contains("made anew"));
}
