//! What can go wrong between a repository and its sandbox.

use std::io;
use std::path::PathBuf;

use cofferdam_diagnostic::Diagnose;
use cofferdam_store::StoreError;

pub(crate) type Result<T> = std::result::Result<T, GitError>;

#[derive(Debug, thiserror::Error)]
pub enum GitError {
    #[error("{}", id.map_or("no checkpoint of this worktree differs from it".into(), |id| format!("this worktree has no checkpoint {id}")))]
    NoCheckpoint { id: Option<u64> },
    #[error("cannot run git: {0}")]
    Missing(#[source] io::Error),
    #[error("git {verb} failed: {stderr}")]
    Failed { verb: String, stderr: String },
    #[error("the index is damaged: {0}")]
    BadIndex(String),
    #[error("{0}")]
    Storage(#[from] io::Error),
    #[error("{}: {why}", path.display())]
    Layout {
        path: PathBuf,
        why: &'static str,
        remedy: &'static str,
    },
    #[error("the host's git runs or obeys {}, which the sandbox could replace: {why}", path.display())]
    Unguardable { path: PathBuf, why: &'static str },
    #[error("`{pattern}` is not a usable pattern: {why}")]
    BadPattern { pattern: String, why: String },
    #[error("`{name}` cannot name a branch")]
    BadBranch { name: String },
    #[error("`{name}` names no commit")]
    NoCommit { name: String },
    #[error("a branch named `{name}` would shadow the remote's")]
    RemoteBranch { name: String, own: String },
    #[error("{} cannot be a workspace: {source}", path.display())]
    NoFolder { path: PathBuf, source: io::Error },
    #[error("{} is not in a git repository", path.display())]
    NoRepository { path: PathBuf },
    #[error("the repository {} is gone, and the sandbox may hold commits for it", path.display())]
    RepositoryGone { path: PathBuf, store: PathBuf },
    #[error("the sandbox holds work that is not on the host: {what}")]
    Unsynced { what: String, store: PathBuf },
    #[error("the sandbox may hold work that is not on the host: {why}")]
    InDoubt { why: String, git_dir: PathBuf },
    #[error("the record of the sandbox's last run is lost, and it may hold commits")]
    Unplaced { git_dir: PathBuf },
    #[error(transparent)]
    BadState(StoreError),
}

impl From<StoreError> for GitError {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Io(error) => Self::Storage(error),
            error => Self::BadState(error),
        }
    }
}

impl Diagnose for GitError {
    fn code(&self) -> &'static str {
        match self {
            Self::NoCheckpoint { .. } => "no_checkpoint",
            Self::Missing(_) => "git_missing",
            Self::Failed { .. } | Self::BadIndex(_) => "git_failed",
            Self::Storage(_) => "git_storage",
            Self::Layout { .. } => "git_layout",
            Self::Unguardable { .. } => "git_unguardable",
            Self::BadPattern { .. } => "bad_pattern",
            Self::BadBranch { .. } | Self::NoCommit { .. } | Self::RemoteBranch { .. } => {
                "bad_branch"
            }
            Self::NoFolder { .. } => "unsafe_workspace",
            Self::NoRepository { .. } => "no_repository",
            Self::RepositoryGone { .. } => "repository_gone",
            Self::Unsynced { .. } | Self::InDoubt { .. } | Self::Unplaced { .. } => "unsynced_work",
            Self::BadState(_) => "git_bad_state",
        }
    }

    fn hint(&self) -> String {
        match self {
            Self::NoCheckpoint { .. } => "see them with `cofferdam checkpoints`".into(),
            Self::Missing(_) => "install git 2.36 or later on the host".into(),
            Self::Failed { .. } => {
                "correct what git reports, then try again; a sandbox keeps its work meanwhile".into()
            }
            Self::BadIndex(_) => "delete the worktree's index on the host, and make it anew with `git reset`".into(),
            Self::Storage(_) => "check free space and permissions, then run `cofferdam sync`".into(),
            Self::Layout { remedy, .. } => (*remedy).into(),
            Self::Unguardable { .. } => {
                "make it a real file or folder below the worktree's top, or move it out of the worktree"
                    .into()
            }
            Self::BadPattern { .. } => {
                "write a glob relative to the worktree, such as .env or config/*.key".into()
            }
            Self::BadBranch { .. } => "choose a name that `git check-ref-format --branch` accepts".into(),
            Self::NoCommit { .. } => "give --from a branch, a tag or a commit of this repository".into(),
            Self::RemoteBranch { own, .. } => format!("name it `{own}`; a new branch starts at the remote's"),
            Self::NoFolder { .. } => "change to a project's folder, or name one with -C".into(),
            Self::NoRepository { .. } => "change to a checkout, or name one with -C".into(),
            Self::RepositoryGone { store, .. } => {
                format!("put the repository back, or give that work up by deleting {}", store.display())
            }
            Self::Unsynced { store, .. } => format!(
                "run the sandbox again and repair or delete its refs/unsynced/*, or give that work up by deleting {}",
                store.display()
            ),
            Self::InDoubt { git_dir, .. } => format!(
                "take what you need from {}, then delete that and try again",
                git_dir.display()
            ),
            Self::Unplaced { git_dir } => format!(
                "run the sandbox again in its worktree, which brings them in, or give them up by deleting {}",
                git_dir.display()
            ),
            Self::BadState(_) => "use the version of cofferdam that wrote it, or a later one".into(),
        }
    }
}
