//! A target takes any bytes, and panics if a parser breaks a promise on them.
//!
//! A private parser is reached by building its file here once more, where it stands alone, and
//! otherwise through its crate's `fuzz` module.
// Those files' own tests belong to their crates.
#![cfg(not(test))]
#![allow(clippy::panic, clippy::unwrap_used)]

mod channel;
mod compose;
mod dns;
mod dockerfile;
mod document;
mod filter;
mod hello;
mod push;
mod refs;
mod requests;
mod screen;
mod substitution;

pub struct Target {
    pub name: &'static str,
    pub check: fn(&[u8]),
    /// Well-formed inputs to start from.
    pub samples: fn() -> Vec<Vec<u8>>,
}

macro_rules! targets {
    ($($name:ident),*) => {
        &[$(Target { name: stringify!($name), check: $name::check, samples: $name::samples }),*]
    };
}

pub const TARGETS: &[Target] = targets![
    channel,
    compose,
    dns,
    dockerfile,
    document,
    filter,
    hello,
    push,
    refs,
    requests,
    screen,
    substitution
];

fn texts(samples: &[&str]) -> Vec<Vec<u8>> {
    samples.iter().map(|it| it.as_bytes().to_vec()).collect()
}

/// As a stream might deliver them. The length of the pieces depends on the input.
fn pieces(bytes: &[u8]) -> std::slice::Chunks<'_, u8> {
    bytes.chunks(1 + bytes.len() % 13)
}

fn block_on<T>(work: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().build();
    runtime.unwrap().block_on(work)
}
