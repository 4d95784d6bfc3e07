//! Keeps every target working: each takes its samples, and a few hundred changes to them.

use std::panic::catch_unwind;

use cofferdam_fuzz::TARGETS;
use fastrand::Rng;

fn change(bytes: &mut Vec<u8>, random: &mut Rng) {
    let (at, from) = (random.usize(..bytes.len()), random.usize(..bytes.len()));
    match random.u8(..4) {
        0 => bytes[at] = random.u8(..),
        1 => bytes[at] = bytes[from],
        2 => bytes.truncate(at + 1),
        _ => drop(bytes.splice(
            at..at,
            Vec::from_iter(bytes[from..].iter().copied().take(16)),
        )),
    }
}

#[test]
fn every_target_keeps_its_promises() {
    for target in TARGETS {
        let (samples, mut random) = ((target.samples)(), Rng::with_seed(1));
        assert!(!samples.is_empty(), "{}", target.name);
        for round in 0..300 {
            let mut bytes = samples[round % samples.len()].clone();
            for _ in 0..round / samples.len() % 5 {
                change(&mut bytes, &mut random);
            }
            let kept = catch_unwind(|| (target.check)(&bytes)).is_ok();
            assert!(kept, "{} on \"{}\"", target.name, bytes.escape_ascii());
        }
    }
}
