//! A second client, and a supervisor of another version.

use std::os::unix::net::UnixListener;

use cofferdam_store::Lock;
use cofferdam_supervisor::{Plan, Session, State};

use crate::world::{PROCESS, World};

#[test]
fn a_sandbox_lasts_until_its_last_client_leaves() {
    let world = World::new();
    let first = world.open().unwrap();
    let second = Session::join(&world.sandboxes, &world.name, &|_| {}).unwrap();
    let third = world.open().unwrap();
    let supervisor = world.status().pid;
    for session in [first, second] {
        assert_eq!(world.run_in(session, "exit 5").unwrap().0, 5);
        assert_eq!(
            (world.status().state, world.status().pid),
            (State::Working, supervisor)
        );
    }
    assert_eq!(world.run_in(third, "exit 6").unwrap().0, 6);
    assert_eq!(world.status().state, State::Exited);
    let late = Session::join(&world.sandboxes, &world.name, &|_| {});
    assert_eq!(late.err().unwrap().code, "sandbox_not_running");
}

#[test]
fn a_join_never_gets_a_variable_or_a_key_that_it_did_not_ask_for() {
    let mut world = World::new();
    world
        .plan
        .project
        .env
        .push(("GRANTED".into(), "value".into()));
    world
        .plan
        .secret_values
        .0
        .insert("KEY".into(), "first".into());
    let _first = world.open().unwrap();
    let refusal = |plan: Plan| {
        world
            .open_with(&plan, PROCESS)
            .err()
            .map(|failure| failure.message)
    };
    assert_eq!(refusal(world.plan.clone()), None);
    let revoked = Plan {
        project: Default::default(),
        ..world.plan.clone()
    };
    assert!(
        refusal(revoked)
            .unwrap()
            .ends_with("another set of variables from its project")
    );
    let second_key = Plan {
        secret_values: cofferdam_supervisor::SecretValues([("KEY".into(), "second".into())].into()),
        ..world.plan.clone()
    };
    assert!(
        refusal(second_key)
            .unwrap()
            .ends_with("another value of KEY")
    );
}

#[test]
fn a_supervisor_of_another_version_is_named_with_what_to_do() {
    let world = World::new();
    let folder = world.sandboxes.home(&world.name).with_file_name("");
    let _claim = Lock::try_take_folder(&folder).unwrap().unwrap();
    let _listener = UnixListener::bind(folder.join("control.sock")).unwrap();
    let status = r#"{"format": 1, "git_dir": null, "status": {"name": "box", "state": "idle", "exit_status": null,
        "pid": 4242, "worktree": "/w", "branch": null, "engine": "docker", "image": "i", "started": 1}}"#;
    world.scratch.write(folder.join("status.json"), status);

    let (sandboxes, name) = (&world.sandboxes, &world.name);
    for failure in [
        world.open().err(),
        Session::join(sandboxes, name, &|_| {}).err(),
        sandboxes.stop(name).err(),
        sandboxes.sync(name).err(),
        sandboxes.remove(name).err(),
        sandboxes.publish(name, &[]).err(),
    ] {
        let failure = failure.unwrap();
        assert!(
            failure.code == "other_version" && failure.hint.contains("`kill 4242`"),
            "{failure}"
        );
    }
    assert_eq!(world.status().state, State::Idle);
}
