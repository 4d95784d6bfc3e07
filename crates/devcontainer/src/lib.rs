//! The Dev Container specification as pure functions: parse, substitute, merge, order, render.

pub mod config;
pub mod feature;
pub mod render;
