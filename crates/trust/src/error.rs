//! What can go wrong with grants and approvals.

use std::io;
use std::path::PathBuf;

use cofferdam_diagnostic::Diagnose;
use cofferdam_store::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum TrustError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("{} is damaged, or from a later version of cofferdam", path.display())]
    Stored {
        path: PathBuf,
        source: Box<StoreError>,
    },
    #[error("{} changed while the build was being prepared", .0.display())]
    Moving(PathBuf),
}

impl From<StoreError> for TrustError {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Damaged { ref path, .. } | StoreError::Newer { ref path, .. } => {
                Self::Stored {
                    path: path.clone(),
                    source: error.into(),
                }
            }
            StoreError::Io(error) => Self::Io(error),
            other => Self::Io(io::Error::other(other)),
        }
    }
}

impl Diagnose for TrustError {
    fn code(&self) -> &'static str {
        match self {
            Self::Io(_) => "project_io",
            Self::Stored { .. } => "project_state",
            Self::Moving(_) => "changed_in_sandbox",
        }
    }

    fn hint(&self) -> String {
        match self {
            Self::Io(_) => "check that the path exists and that this user may use it",
            Self::Stored { .. } => "upgrade cofferdam, or delete that file",
            Self::Moving(_) => "try again when nothing is writing to it",
        }
        .into()
    }
}
