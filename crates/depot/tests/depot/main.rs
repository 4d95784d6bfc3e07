//! The depot, with no registry.

#![cfg(target_os = "linux")]
#![cfg(test)]

mod archives;
#[path = "../common/mod.rs"]
mod common;
mod keeping;
mod races;
