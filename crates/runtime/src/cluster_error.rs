//! What can go wrong with a cluster. Where it has words of its own, they are passed on.

use cofferdam_diagnostic::Diagnose;

#[derive(Debug, thiserror::Error)]
pub enum ClusterError {
    #[error("no kubectl is on PATH")]
    Missing,
    #[error("a pod cannot have {what}")]
    Lacks { what: String },
    #[error(
        "a cluster cannot run an image of this machine's, built or a service's, until it is pushed"
    )]
    Unpushed,
    #[error("--node is for --engine kubernetes")]
    NoNodes,
    #[error("`kubectl {verb}` failed: {words}")]
    Failed { verb: String, words: String },
    #[error("the cluster refuses the pod: {words}")]
    Refused { words: String },
    #[error("the pod did not start: {words}")]
    NotStarted { words: String },
    #[error("the cluster has added {what} to the pod")]
    Altered { what: String },
    #[error("the pod cannot be kept off the network: {why}")]
    NetworkOpen { why: String },
}

impl Diagnose for ClusterError {
    fn code(&self) -> &'static str {
        match self {
            Self::Missing => "engine_missing",
            Self::Lacks { .. } | Self::Unpushed | Self::NoNodes => "engine_unsupported",
            Self::Failed { .. } => "engine_failed",
            Self::Refused { .. } | Self::NotStarted { .. } => "sandbox_not_started",
            Self::Altered { .. } | Self::NetworkOpen { .. } => "wall_missing",
        }
    }

    fn hint(&self) -> String {
        match self {
            Self::Missing => "install kubectl, and log in to the cluster with it",
            Self::Lacks { .. } | Self::NoNodes => "leave that out, or choose another --engine",
            Self::Unpushed => "add --push with a repository that the cluster can pull from",
            Self::Failed { .. } => {
                "check that `kubectl get pods` works, and that you have the role in docs/remote.md"
            }
            Self::Refused { .. } => {
                "for a quota, give --cpus and --memory within it, or end other pods; for a right, see the role in docs/remote.md"
            }
            Self::NotStarted { .. } => {
                "check --image, --node and the limits; the image needs sh, cat, chmod and sleep; a pod may wait for a node as long as its --lease"
            }
            Self::Altered { .. } => "use a namespace in which nothing is injected into pods",
            Self::NetworkOpen { .. } => {
                "use a namespace that allows NET_ADMIN, or one whose network plugin enforces NetworkPolicy and whose other policies do not select this pod; --net direct gives this wall up"
            }
        }
        .into()
    }
}
