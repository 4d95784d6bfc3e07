//! Seeded changes to the cases.

use fastrand::Rng;

use crate::support::CASES;
use crate::{project, promises};

const PIECES: &[&str] = &[
    "${NONE}",
    "${FLAVOUR}",
    "$HOME",
    "${",
    "}",
    "$",
    ":",
    "-",
    "..",
    "/",
    "~",
    "\"",
    "'",
    "\\",
    "é",
    "\n",
    " ",
    "[]",
    "{}",
    "null",
    "!reset ",
    "!override ",
    "&a ",
    "*a",
    "<<",
    "0",
    "=",
    "app",
    "db",
];

#[test]
fn untidy_files_mean_the_same_as_clean_ones() {
    for (case, text) in CASES {
        let clean = project(text).load().unwrap();
        assert_eq!(project(text).untidy().load().unwrap(), clean, "{case}");
    }
}

#[test]
fn the_promises_hold_for_changed_cases() {
    let mut random = Rng::with_seed(1);
    for (_, text) in CASES.iter().cycle().take(1200) {
        let is_edge = |it: char| !it.is_alphanumeric();
        let mut words = Vec::from_iter(text.split_inclusive(is_edge).flat_map(|it| {
            let word = it.trim_end_matches(is_edge);
            [word, &it[word.len()..]]
        }));
        words.retain(|it| !it.is_empty());
        for _ in 0..random.u8(1..3) {
            let at = std::iter::repeat_with(|| random.usize(..words.len()))
                .find(|it| !words[*it].trim().is_empty())
                .unwrap();
            words[at] = match random.bool() {
                true => PIECES[random.usize(..PIECES.len())],
                false => words[random.usize(..words.len())],
            };
        }
        let changed = words.concat();
        let kept = std::panic::catch_unwind(|| promises::check(changed.as_bytes()));
        assert!(kept.is_ok(), "{changed}");
    }
}

#[test]
fn any_text_survives_once_its_dollars_are_doubled() {
    let mut random = Rng::with_seed(2);
    for _ in 0..300 {
        let text = String::from_iter((0..8).map(|_| PIECES[random.usize(..PIECES.len())]));
        let quoted = serde_json::json!(text.replace('$', "$$"));
        let mut project = project(&crate::with(&format!("environment: {{A: {quoted}}}")));
        assert_eq!(crate::app(&mut project).environment["A"], text);
        assert!(project.asked.is_empty());
    }
}
