//! A Feature's metadata, and the options that it is installed with.

mod metadata;
mod options;
mod request;

pub use metadata::{Metadata, MetadataError, OptionKind, OptionSpec, short_id};
pub use options::{OptionError, Options, option_text, variable_name, variables};
pub use request::{Request, RequestError};
