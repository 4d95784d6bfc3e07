//! Reads rules and modes from the user's text. The errors quote both types, which cannot import
//! them.

use std::str::FromStr;

use crate::error::BrokerError;
use crate::mode::Mode;
use crate::rule::Rule;

impl FromStr for Rule {
    type Err = BrokerError;

    fn from_str(text: &str) -> Result<Self, BrokerError> {
        Self::parse(text).map_err(|why| BrokerError::BadRule {
            text: text.chars().take(300).collect(),
            why,
        })
    }
}

impl TryFrom<String> for Rule {
    type Error = BrokerError;

    fn try_from(text: String) -> Result<Self, BrokerError> {
        text.parse()
    }
}

impl FromStr for Mode {
    type Err = BrokerError;

    fn from_str(text: &str) -> Result<Self, BrokerError> {
        let modes = [
            Self::Packages,
            Self::Public,
            Self::Allowlist,
            Self::None,
            Self::Direct,
        ];
        let found = modes
            .into_iter()
            .find(|mode| mode.to_string().eq_ignore_ascii_case(text));
        found.ok_or_else(|| BrokerError::BadMode(text.to_owned()))
    }
}

impl TryFrom<String> for Mode {
    type Error = BrokerError;

    fn try_from(text: String) -> Result<Self, BrokerError> {
        text.parse()
    }
}
