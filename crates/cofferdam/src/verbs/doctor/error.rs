use std::io;

use cofferdam_diagnostic::Diagnose;

#[derive(Debug, thiserror::Error)]
pub(super) enum DoctorError {
    #[error("cannot use git: {0}")]
    Git(String),
    #[error("cannot prepare the scratch repository: {0}")]
    Scratch(#[from] io::Error),
    #[error("the probe did not run: {0}")]
    Probe(String),
    #[error("it lets no unconfined program use a user namespace, and the private engine needs one")]
    AppArmor,
    #[error("{}", .0.join("; "))]
    Broken(Vec<String>),
}

impl Diagnose for DoctorError {
    fn code(&self) -> &'static str {
        match self {
            Self::Git(_) => "git_missing",
            Self::Scratch(_) => "storage",
            Self::Probe(_) => "sandbox_not_started",
            Self::AppArmor => "sandbox_not_started",
            Self::Broken(_) => "promise_broken",
        }
    }

    fn hint(&self) -> String {
        match self {
            Self::Git(_) => "install git 2.36 or later",
            Self::Scratch(_) => "check that your home and $TMPDIR can be written",
            Self::Probe(_) => "see to the cause above. The image needs bash, and the engine must be able to mount your home",
            Self::AppArmor => "`sysctl kernel.apparmor_restrict_unprivileged_userns=0` lifts that limit, for the whole machine",
            Self::Broken(_) => {
                "run no agent yet: look for a wrapper of the engine's command, or engine settings that add mounts or networks"
            }
        }
        .into()
    }
}
