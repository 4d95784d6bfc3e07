use std::fmt;

use cofferdam_diagnostic::Failure;

/// A failure of cofferdam's own. A command that fails is none: see
/// [`Output::status`](crate::Output::status).
#[derive(Debug, Clone)]
pub struct Error(pub(super) Box<Failure>);

impl Error {
    /// A name that stays the same in every release, such as `engine_down`. The command's JSON has
    /// the same ones.
    pub fn code(&self) -> &str {
        &self.0.code
    }

    /// What to do next.
    pub fn hint(&self) -> &str {
        &self.0.hint
    }

    /// The path of the sandbox's log, if that tells how it came about.
    pub fn log(&self) -> Option<&std::path::Path> {
        self.0.log_file().map(AsRef::as_ref)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.cause.as_deref()?.source()
    }
}
