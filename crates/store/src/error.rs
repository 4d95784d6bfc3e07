//! What can go wrong with our own files, and with those that users write.

use std::io;
use std::path::PathBuf;

use cofferdam_diagnostic::Diagnose;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("cannot use cofferdam's own files: {0}")]
    Io(#[from] io::Error),
    #[error("{}: {source}", path.display())]
    BadFile {
        path: PathBuf,
        source: Box<dyn std::error::Error + Send + Sync>,
    },
    #[error("{} is damaged: {source}", path.display())]
    Damaged {
        path: PathBuf,
        source: serde_json::Error,
    },
    #[error("{} has format {format}, which is newer than this cofferdam", path.display())]
    Newer { path: PathBuf, format: u32 },
    #[error("this user has no home directory")]
    NoHome,
    #[error("{} belongs to another user", path.display())]
    Foreign { path: PathBuf },
}

impl Diagnose for StoreError {
    fn code(&self) -> &'static str {
        match self {
            Self::Io(_) => "storage",
            Self::BadFile { .. } | Self::Damaged { .. } => "bad_file",
            Self::Newer { .. } => "newer_state",
            Self::NoHome => "no_home",
            Self::Foreign { .. } => "foreign_state",
        }
    }

    fn hint(&self) -> String {
        match self {
            Self::Io(_) => {
                "check that folder's permissions and free space, or move it with XDG_STATE_HOME or XDG_CACHE_HOME"
            }
            Self::BadFile { .. } => "correct that file, and save it as UTF-8",
            Self::Damaged { .. } => "restore that file from a backup, or move it away",
            Self::Newer { .. } => "upgrade cofferdam",
            Self::NoHome => "set HOME",
            Self::Foreign { .. } => "set XDG_STATE_HOME and XDG_CACHE_HOME to folders of your own",
        }
        .into()
    }
}
