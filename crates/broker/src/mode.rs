//! How much a sandbox reaches with no rule.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(try_from = "String", into = "String")]
#[schemars(!try_from, !into, rename_all = "lowercase")]
pub enum Mode {
    /// As `allowlist`, and the package sources for reading.
    #[default]
    Packages,
    Public,
    Allowlist,
    None,
    /// The engine's own network. The broker carries nothing.
    Direct,
}

impl Mode {
    pub fn is_brokered(self) -> bool {
        matches!(self, Self::Packages | Self::Public | Self::Allowlist)
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Packages => "packages",
            Self::Public => "public",
            Self::Allowlist => "allowlist",
            Self::None => "none",
            Self::Direct => "direct",
        })
    }
}

impl From<Mode> for String {
    fn from(mode: Mode) -> Self {
        mode.to_string()
    }
}
