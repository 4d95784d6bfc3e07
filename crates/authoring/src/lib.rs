//! A Feature author's tools: scaffold, lint and test.

mod error;
mod layout;
mod lint;
mod scaffold;
mod testing;

pub use error::AuthoringError;
pub use layout::Collection;
pub use lint::{Finding, Rule, lint};
pub use scaffold::scaffold;
pub use testing::{Case, Choice, Runner, Told, cases};
