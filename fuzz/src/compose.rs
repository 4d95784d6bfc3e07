//! Compose files and env files. An input is a whole project, with `--- NAME` before each file.

#[path = "../../crates/compose/tests/support/promises.rs"]
mod promises;
#[allow(dead_code)]
#[path = "../../crates/compose/tests/support/mod.rs"]
mod support;

pub(crate) use promises::check;

pub(crate) fn samples() -> Vec<Vec<u8>> {
    crate::texts(&support::CASES.map(|(_, text)| text))
}
