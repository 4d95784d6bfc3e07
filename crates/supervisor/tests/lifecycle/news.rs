//! What a run has to tell reaches the user once, also if nobody was there at its end.

use cofferdam_supervisor::Kept;

use crate::world::{World, until};

const PLANT: &str = "echo x >.envrc; exit 4";

/// The command ends only after its client has left.
fn plant_detached(world: &World) {
    let job = world.job(&format!("until [ -e go ]; do sleep 0.05; done; {PLANT}"));
    world.open().unwrap().detach(job, &|_| {}).unwrap();
    std::fs::write(world.plan.workspace.join("go"), "").unwrap();
}

#[test]
fn a_command_that_fails_at_once_has_its_warning_told_too() {
    let (world, told) = (World::new(), std::sync::Mutex::new(String::new()));
    let tell = |text: &str| told.lock().unwrap().push_str(text);
    let failed = world
        .open()
        .unwrap()
        .detach(world.job(PLANT), &tell)
        .unwrap();
    world.await_end();
    // On a slow machine it outlives its probation, and the warning is news.
    let news = world.sandboxes.take_news(&world.name).unwrap().concat();
    let said = if failed.is_some() {
        told.into_inner().unwrap()
    } else {
        news
    };
    assert!(said.contains("review .envrc"));
}

#[test]
fn a_detached_runs_warning_waits_for_the_next_command() {
    for kept in [Kept::All, Kept::Nothing] {
        let mut world = World::new();
        world.plan.kept = kept;
        plant_detached(&world);
        assert_eq!(world.await_end().exit_status, Some(4));
        until(|| world.sandboxes.with_news() == [world.name.clone()]);
        until(|| world.sandboxes.names().is_empty() == (kept == Kept::Nothing));

        assert!(
            world
                .sandboxes
                .take_news(&world.name)
                .unwrap()
                .concat()
                .contains("review .envrc")
        );
        assert!(world.sandboxes.take_news(&world.name).unwrap().is_empty());
    }
}

#[test]
fn the_next_run_tells_it() {
    for kept in [Kept::All, Kept::Nothing] {
        let mut world = World::new();
        world.plan.kept = kept;
        plant_detached(&world);
        world.await_end();
        world.run("true").unwrap();
        assert!(world.told().contains("review .envrc"));
        world.run("true").unwrap();
        assert_eq!(world.told(), "");
    }
}

#[test]
fn what_a_client_was_told_is_no_news() {
    let world = World::new();
    let (_, report) = world
        .open()
        .unwrap()
        .capture(world.job(PLANT), &|_| {})
        .unwrap();
    assert!(report.urgent && report.text.contains("review .envrc"));
    assert!(world.sandboxes.take_news(&world.name).unwrap().is_empty());
}

#[test]
fn only_a_container_that_is_made_anew_gets_a_notice() {
    let mut world = World::new();
    for (image, anew) in [(": one", false), (": one", false), (": two", true)] {
        world.plan.spec.image = image.into();
        world.run("true").unwrap();
        assert_eq!(world.told().contains("made anew"), anew, "{image}");
    }
}
