//! What can be wrong with rules and secrets, or keep a broker from starting.

use std::io;

use cofferdam_diagnostic::Diagnose;

use crate::Rule;

#[derive(Debug, thiserror::Error)]
pub enum BrokerError {
    #[error("{text:?} is not a network rule: {why}")]
    BadRule { text: String, why: &'static str },
    #[error(
        "{0:?} is not a network mode; the modes are packages, public, allowlist, none and direct"
    )]
    BadMode(String),
    #[error("the secret {name} is invalid: {why}")]
    BadSecret { name: String, why: String },
    #[error("the secret {name} has no usable value: {why}")]
    NoValue { name: String, why: String },
    #[error("cannot allow {rule}: the deny rule {deny} wins")]
    Denied { rule: Rule, deny: Rule },
    #[error("{what} would have no effect with the network mode `{mode}`")]
    NoEffect { what: String, mode: crate::Mode },
    #[error("cannot make the sandbox's certificates: {0}")]
    Certificate(#[source] Box<dyn std::error::Error + Send + Sync>),
    #[error("the stored login cannot be used: {0}")]
    Login(#[source] io::Error),
    #[error("cannot use the network log: {0}")]
    Log(#[source] io::Error),
}

impl Diagnose for BrokerError {
    fn code(&self) -> &'static str {
        match self {
            Self::BadRule { .. } | Self::BadMode(_) => "bad_network_rule",
            Self::BadSecret { .. } => "bad_secret",
            Self::NoValue { .. } => "secret_missing",
            Self::Denied { .. } | Self::NoEffect { .. } => "network_conflict",
            Self::Certificate(_) => "certificate",
            Self::Login(_) => "unusable_login",
            Self::Log(_) => "network_log",
        }
    }

    fn hint(&self) -> String {
        match self {
            Self::BadRule { .. } => "write HOST, HOST:PORT or *.DOMAIN, one to a rule".into(),
            Self::BadMode(_) => "choose one of those modes".into(),
            Self::BadSecret { .. } => {
                "write --secret NAME=HOST[:PORT][,header=HEADER][,command=COMMAND]".into()
            }
            Self::NoValue { name, .. } => {
                format!("export {name}, or give the secret a command that prints it on one line")
            }
            Self::Denied { .. } => {
                "take that rule out of --deny or config.toml, and start again".into()
            }
            Self::NoEffect { .. } => "leave it out, or choose another --net".into(),
            Self::Certificate(_) => "check this machine's clock".into(),
            Self::Login(_) => "run `cofferdam login AGENT` again, or export a key".into(),
            Self::Log(_) => "check the state folder's permissions and free space".into(),
        }
    }
}
