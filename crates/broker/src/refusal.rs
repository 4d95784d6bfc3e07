//! Why a connection or request went nowhere, in words for the agent and the user.

use hyper::StatusCode;

use crate::{Rule, Target};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("no rule allows it")]
    NotAllowed,
    #[error("it may only be read, and this request has {0}")]
    ReadOnly(String),
    /// Every `npm install` asks for one, and goes on without.
    #[error("it may only be read, and an audit sends the list of the project's packages")]
    Audit,
    #[error(
        "it gets a secret of the agent's, so a service may only read it, and this request has {0}"
    )]
    AgentOnly(String),
    #[error("it is on the host or a private network, and no rule names it")]
    PrivateAddress,
    #[error("the deny rule {0} forbids it")]
    Denied(Rule),
    #[error("the sandbox was started with --net none")]
    NetworkOff,
    #[error("the connection, its TLS handshake and the Host header must name the same host")]
    NameMismatch,
    #[error("the only credential that may go to this host is {0}")]
    ForeignCredential(String),
    #[error("the repository needs a login, which the user can give with --secret {}", secret_for(.0))]
    NeedsLogin(String),
    #[error("this host gets a secret, so it must be reached over HTTPS")]
    PlainHttp,
    #[error("{0}")]
    Push(String),
    #[error("{0}")]
    BadRequest(&'static str),
    /// It was allowed, and failed.
    #[error("{0}")]
    Unreachable(String),
}

fn secret_for(host: &str) -> String {
    match host {
        "github.com" => "'GH_TOKEN=command=gh auth token'".into(),
        _ => format!("NAME={host}, where the variable NAME holds a token"),
    }
}

/// The codes of the refusals that an allow rule lifts.
pub(crate) const LIFTABLE: [&str; 3] = ["not_allowed", "private_address", "read_only"];

impl Refusal {
    pub(crate) fn code(&self) -> &'static str {
        match self {
            Self::NotAllowed => "not_allowed",
            Self::ReadOnly(_) => "read_only",
            Self::Audit => "audit",
            Self::AgentOnly(_) => "agent_only",
            Self::PrivateAddress => "private_address",
            Self::Denied(_) => "denied",
            Self::NetworkOff => "network_off",
            Self::NameMismatch => "name_mismatch",
            Self::ForeignCredential(_) => "foreign_credential",
            Self::NeedsLogin(_) => "needs_login",
            Self::PlainHttp => "plain_http",
            Self::Push(_) => "push_refused",
            Self::BadRequest(_) => "bad_request",
            Self::Unreachable(_) => "unreachable",
        }
    }

    pub(crate) fn status(&self) -> StatusCode {
        match self {
            Self::BadRequest(_) => StatusCode::BAD_REQUEST,
            Self::Unreachable(_) => StatusCode::BAD_GATEWAY,
            _ => StatusCode::FORBIDDEN,
        }
    }

    pub(crate) fn unreachable(error: impl std::error::Error) -> Self {
        let cause = error
            .source()
            .map(|cause| format!(": {cause}"))
            .unwrap_or_default();
        Self::Unreachable(format!("{error}{cause}"))
    }

    pub(crate) fn remedy(&self, target: &Target, sandbox: &str) -> Option<String> {
        remedy(self.code(), target, sandbox)
    }

    /// One line.
    pub(crate) fn explain(&self, target: Option<&Target>, sandbox: &str) -> String {
        let verb = if matches!(self, Self::Unreachable(_)) {
            "could not reach"
        } else {
            "refused"
        };
        let what = target.map_or("a request".into(), Target::to_string);
        let remedy = target.and_then(|target| self.remedy(target, sandbox));
        let remedy = remedy.map(|remedy| format!(" The user can allow it on the host{remedy}"));
        format!(
            "cofferdam {verb} {what}: {self}.{}",
            remedy.unwrap_or_default()
        )
    }
}

/// The end of a sentence, with the command that lifts the refusal of this code, if one does.
pub(crate) fn remedy(code: &str, target: &Target, sandbox: &str) -> Option<String> {
    let rule = match Rule::suggested_for(target).to_string() {
        rule if rule.starts_with('[') => format!("'{rule}'"),
        // It would be read as an option.
        rule if rule.starts_with('-') => format!("-- {rule}"),
        rule => rule,
    };
    let options = match code {
        "read_only" => "--save for the project",
        _ => "--read for reading only, --save for the project",
    };
    let remedy = format!(" (add {options}): cofferdam net allow --name {sandbox} {rule}");
    LIFTABLE.contains(&code).then_some(remedy)
}
