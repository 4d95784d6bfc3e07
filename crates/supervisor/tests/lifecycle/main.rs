//! A supervisor's whole life, on the runtime that starts the guest as a plain child.
#![allow(clippy::unwrap_used, clippy::panic)]

mod endings;
mod joins;
mod news;
mod world;
