//! A whole broker, with a resolver and a dialler that touch no network.
//!
//! The clock is paused, so a wait for something that never comes fails at once.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod egress;
mod hostile;
mod load;
mod pulls;
mod reading;
mod secrets;
mod services;
mod world;
