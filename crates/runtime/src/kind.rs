//! The container engines that we can drive.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    Docker,
    Podman,
    /// Apple's, on macOS.
    Apple,
}

impl Kind {
    /// In order of preference.
    pub(crate) const ALL: [Self; 3] = [Self::Docker, Self::Podman, Self::Apple];

    pub fn program(self) -> &'static str {
        match self {
            Self::Docker => "docker",
            Self::Podman => "podman",
            Self::Apple => "container",
        }
    }

    /// Elsewhere, a program named `container` is something else.
    pub(crate) fn is_native(self) -> bool {
        self != Self::Apple || cfg!(target_os = "macos")
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.program())
    }
}
