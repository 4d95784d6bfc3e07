//! Refs as data: their names, their files, and which way one moves.

pub(crate) mod decide;
pub(crate) mod loose;
pub(crate) mod names;
pub(crate) mod packed;
pub(crate) mod table;
