//! The Dev Container specification as pure functions.
