//! Many processes at once, and kills.

use std::os::unix::process::CommandExt;
use std::time::Instant;
use std::{fs, thread};

use cofferdam_store::files;
use rustix::process::{Pid, Signal, kill_process_group};

use crate::common::*;
use crate::keeping::collect;

const FILES: usize = 100;

/// An image of three layers.
fn write_archive(bench: &Bench) -> String {
    let layer = |mark: &str| {
        tar(&Vec::from_iter(
            (0..FILES).map(|at| (format!("{at}"), mark)),
        ))
    };
    fs::write(
        bench.path("image.tar"),
        saved(&[&layer("a"), &layer("b"), &layer("c")]),
    )
    .unwrap();
    bench.path("image.tar").display().to_string()
}

fn assert_whole(bench: &Bench) {
    for layer in files::children(&bench.depot.layers_folder()) {
        assert_eq!(files::children(&layer.join("t")).count(), FILES);
    }
    for key in bench
        .depot
        .list()
        .unwrap()
        .iter()
        .flat_map(|image| &image.layers)
    {
        assert_eq!(bench.read(key, "0").len(), 1);
    }
}

#[test]
fn racing_imports_unpack_once_and_lose_no_name() {
    let bench = Bench::new();
    let archive = write_archive(&bench);
    let verbs = (0..6).flat_map(|at| [format!("app:{at}"), "collect".into()]);
    let children =
        Vec::from_iter(verbs.map(|verb| bench.program(&verb, &archive).spawn().unwrap()));
    for mut child in children {
        assert!(child.wait().unwrap().success());
    }
    assert_whole(&bench);
    assert_eq!(bench.unpacks(), 3);
    assert_eq!(bench.depot.find("app:0").unwrap().unwrap().tags.len(), 6);
}

#[test]
fn a_kill_at_any_moment_leaves_each_thing_whole_or_absent() {
    let (bench, mut random) = (Bench::new(), fastrand::Rng::with_seed(1));
    let archive = write_archive(&bench);
    let mut run = |verb: &str, kill_within: Option<std::time::Duration>| {
        let began = Instant::now();
        let mut child = bench
            .program(verb, &archive)
            .process_group(0)
            .spawn()
            .unwrap();
        if let Some(time) = kill_within {
            thread::sleep(time.mul_f64(random.f64()));
            kill_process_group(Pid::from_child(&child), Signal::KILL).unwrap();
        }
        assert!(child.wait().unwrap().success() || kill_within.is_some());
        assert_whole(&bench);
        began.elapsed()
    };
    run("app", None);
    bench.depot.untag("app").unwrap();
    let (collecting, importing) = (run("collect", None), run("app", None));
    for _ in 0..12 {
        bench.depot.untag("app").unwrap();
        run("collect", Some(collecting));
        run("app", Some(importing));
    }
    run("app", None);
    bench.depot.untag("app").unwrap();
    collect(&bench, &[], &[], false);
    assert_eq!(
        ["drafts", "images", "layers", "trash"].map(|it| bench.count(it)),
        [0; 4]
    );
}
