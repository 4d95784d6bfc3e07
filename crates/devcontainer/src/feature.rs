//! A Feature's metadata, and the options that it is installed with.

mod graph;
mod metadata;
mod options;
mod request;

pub use graph::{Graph, GraphError, Located, Resolved, Source, short_id, stands_for};
pub use metadata::{METADATA_FILE, Metadata, OptionKind, OptionSpec};
pub use options::{OptionError, Options, variable_name, variables};
pub use request::{Request, RequestError};

pub use crate::config::option_text;
