//! Runs the target that `FUZZ_TARGET` names under libFuzzer. With none, it lists them.
#![no_main]
#![allow(clippy::expect_used, clippy::print_stdout)]

use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fs, process};

use cofferdam_fuzz::{TARGETS, Target};

static CHOSEN: LazyLock<&Target> = LazyLock::new(|| {
    let Ok(name) = env::var("FUZZ_TARGET") else {
        TARGETS.iter().for_each(|it| println!("{}", it.name));
        process::exit(0);
    };
    let found = TARGETS.iter().find(|it| it.name == name);
    found.expect("FUZZ_TARGET names no target")
});

fn prepare() {
    let samples = (CHOSEN.samples)();
    if let Some(corpus) = env::var_os("FUZZ_CORPUS").map(PathBuf::from) {
        for (number, sample) in samples.iter().enumerate() {
            fs::write(corpus.join(format!("sample-{number}")), sample).expect("write a sample");
        }
    }
}

libfuzzer_sys::fuzz_target!(init: prepare(), |bytes: &[u8]| (CHOSEN.check)(bytes));
