//! The private git dir and its sync, with real git and no container.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod checkpoints;
mod containment;
mod damage;
mod defaults;
mod everyday;
mod healing;
mod layouts;
mod limits;
mod model;
mod names;
mod ownership;
mod pushes;
mod recovery;
mod tasks;
mod workspace;
mod worktrees;
mod world;
