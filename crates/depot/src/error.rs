//! What can go wrong with an image.

use std::io;

use cofferdam_diagnostic::Diagnose;
use cofferdam_registry::Fault;
use cofferdam_store::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum DepotError {
    #[error("there is no image {0}")]
    NotFound(String),
    #[error("`{name}` is not an image's name: {why}")]
    BadName { name: String, why: &'static str },
    #[error("{image} is not made for {wanted}, but for: {offered}")]
    Platform {
        image: String,
        wanted: String,
        offered: String,
    },
    #[error("{image} cannot be used: {why}")]
    Invalid { image: String, why: String },
    #[error("{image}: expected the digest {expected}, and got {actual}")]
    Digest {
        image: String,
        expected: String,
        actual: String,
    },
    #[error("{image}: {fault}")]
    Registry {
        image: String,
        #[source]
        fault: Fault,
    },
    #[error("the layer {0} is not in the store")]
    NoLayer(String),
    #[error("cannot {verb} a layer: {why}")]
    Worker { verb: &'static str, why: String },
    #[error("the time is up: {0}")]
    Late(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl DepotError {
    /// The store, the registry or the archive has no such image.
    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::NotFound(_))
    }

    pub(crate) fn invalid(image: &str, why: impl ToString) -> Self {
        Self::Invalid {
            image: image.to_owned(),
            why: why.to_string(),
        }
    }

    pub(crate) fn from_registry(image: &str, fault: Fault) -> Self {
        let image = image.to_owned();
        match fault {
            Fault::NotFound => Self::NotFound(image),
            Fault::Digest { expected, actual } => Self::Digest {
                image,
                expected,
                actual,
            },
            Fault::Invalid(why) => Self::Invalid { image, why },
            Fault::Io(error) => error.into(),
            fault => Self::Registry { image, fault },
        }
    }
}

pub(crate) fn check_digest(image: &str, expected: &str, actual: String) -> Result<(), DepotError> {
    if actual == expected {
        return Ok(());
    }
    Err(DepotError::Digest {
        image: image.to_owned(),
        expected: expected.to_owned(),
        actual,
    })
}

impl From<io::Error> for DepotError {
    fn from(error: io::Error) -> Self {
        Self::Store(error.into())
    }
}

impl Diagnose for DepotError {
    fn code(&self) -> &'static str {
        match self {
            Self::NotFound(_) => "image_not_found",
            Self::BadName { .. } => "image_name_invalid",
            Self::Platform { .. } => "image_platform",
            Self::Invalid { .. } => "image_invalid",
            Self::Digest { .. } => "image_digest_mismatch",
            Self::Registry {
                fault: Fault::Unreachable(_),
                ..
            } => "registry_unreachable",
            Self::Registry { .. } => "registry_denied",
            Self::NoLayer(_) => "layer_missing",
            Self::Worker { .. } => "layer_failed",
            Self::Late(_) => "image_timeout",
            Self::Store(error) => error.code(),
        }
    }

    fn hint(&self) -> String {
        match self {
            Self::NotFound(_) => "check the image's name and tag",
            Self::BadName { .. } => "write it as [REGISTRY/]NAME[:TAG][@sha256:DIGEST]",
            Self::Platform { .. } => "choose an image that is published for this machine",
            Self::Invalid { .. } => {
                "check that this is a container image, and make or save it again"
            }
            Self::Digest { .. } => {
                "the content was damaged or changed; try again, and then tell its publisher"
            }
            Self::Registry {
                fault: Fault::Unreachable(_),
                ..
            } => "check the host's name, the network and HTTPS_PROXY, then try again",
            Self::Registry { .. } => "check the name, and sign in with `docker login REGISTRY`",
            Self::NoLayer(_) => "it may have been pruned meanwhile; try again",
            Self::Worker { .. } => "check the free space and the image, and run `cofferdam doctor`",
            Self::Late(_) => "try again, and allow more time",
            Self::Store(error) => return error.hint(),
        }
        .into()
    }
}
