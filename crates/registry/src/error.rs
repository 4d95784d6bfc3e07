//! What can go wrong with a published Feature.

use std::error::Error;
use std::io;

use cofferdam_diagnostic::Diagnose;

#[derive(Debug, thiserror::Error)]
#[error("{subject}: {fault}")]
pub struct RegistryError {
    /// The Feature's reference, or its folder.
    subject: String,
    #[source]
    fault: Fault,
}

/// A failure, before it is known what it is about.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("it has not been downloaded yet")]
    NotCached,
    #[error("cannot reach the server: {}", first_cause(.0.as_ref()))]
    Unreachable(#[source] Box<dyn Error + Send + Sync>),
    #[error("the server has no such Feature")]
    NotFound,
    #[error("the server refuses access")]
    Denied,
    #[error("cannot read the registry's credentials: {0}")]
    Credentials(String),
    #[error("expected the digest {expected}, and got {actual}")]
    Digest { expected: String, actual: String },
    /// What was asked for, or what came back, is not a Feature that can be used.
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Fault {
    pub(crate) fn about(self, subject: impl ToString) -> RegistryError {
        RegistryError {
            subject: subject.to_string(),
            fault: self,
        }
    }

    pub(crate) fn from_status(status: u16) -> Self {
        match status {
            401 | 403 => Self::Denied,
            404 => Self::NotFound,
            408 | 429 | 500.. => {
                Self::Unreachable(format!("it answers with status {status}").into())
            }
            _ => Self::Invalid(format!("the server answers with status {status}")),
        }
    }
}

impl From<reqwest::Error> for Fault {
    fn from(error: reqwest::Error) -> Self {
        // The URL of a redirect may carry a token.
        let error = error.without_url();
        if error.is_redirect() || error.is_builder() {
            Self::Invalid(first_cause(&error))
        } else {
            Self::Unreachable(error.into())
        }
    }
}

/// It says most.
fn first_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source())
        .last()
        .unwrap_or(error)
        .to_string()
}

impl RegistryError {
    pub fn is_not_cached(&self) -> bool {
        matches!(self.fault, Fault::NotCached)
    }
}

impl Diagnose for RegistryError {
    fn code(&self) -> &'static str {
        match self.fault {
            Fault::NotCached => "feature_not_cached",
            Fault::Unreachable(_) => "registry_unreachable",
            Fault::NotFound => "feature_not_found",
            Fault::Denied | Fault::Credentials(_) => "registry_denied",
            Fault::Digest { .. } => "feature_digest_mismatch",
            Fault::Invalid(_) => "feature_package_invalid",
            Fault::Io(_) => "feature_io",
        }
    }

    fn hint(&self) -> String {
        match self.fault {
            Fault::NotCached => "run once without --offline",
            Fault::Unreachable(_) => "check the host's name, the network and HTTPS_PROXY, then try again",
            Fault::NotFound => "check the Feature's name and tag",
            Fault::Denied | Fault::Credentials(_) => "check the name, and sign in with `docker login REGISTRY`",
            Fault::Digest { .. } => {
                "the content is not what was pinned; if its author changed it, run `cofferdam build --write-lockfile --refresh`"
            }
            Fault::Invalid(_) => "correct the reference or the Feature; docs/devcontainer.md lists the limits",
            Fault::Io(_) => "check that the path exists, its permissions, and the free space",
        }
        .into()
    }
}
