//! What can go wrong in setting an agent up.

use std::io;
use std::path::PathBuf;

use cofferdam_diagnostic::Diagnose;
use cofferdam_store::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum ProfileError {
    #[error("there is no agent named `{name}`")]
    Unknown {
        name: String,
        known: Vec<String>,
        folder: PathBuf,
    },
    #[error("{}: {why}", path.display())]
    Invalid { path: PathBuf, why: String },
    #[error(transparent)]
    Unreadable(StoreError),
    #[error("{agent} has no key and no login")]
    MissingKey {
        agent: String,
        variables: Vec<String>,
        can_log_in: bool,
    },
    #[error("the profile of {agent} describes no login")]
    NoLogin { agent: String },
    #[error("{agent} ended with status {status}, without completing a login")]
    LoginFailed { agent: String, status: u8 },
    #[error("{}: {why}, so its deny rules cannot come in", path.display())]
    Settings { path: PathBuf, why: String },
    #[error("{agent} has no MCP server named `{name}` on the host")]
    UnknownServer {
        agent: String,
        name: String,
        known: Vec<String>,
    },
    #[error("the MCP server {name} cannot come in: {why}")]
    Server {
        name: String,
        why: String,
        remedy: String,
    },
    #[error("{} cannot be a dotfile: {why}", path.display())]
    Dotfile { path: PathBuf, why: &'static str },
    #[error("cannot write ~/{} in the sandbox: {source}", path.display())]
    Home { path: PathBuf, source: io::Error },
}

impl Diagnose for ProfileError {
    fn code(&self) -> &'static str {
        match self {
            Self::Unknown { .. } => "unknown_agent",
            Self::Invalid { .. } | Self::Unreadable(_) => "invalid_profile",
            Self::MissingKey { .. } => "missing_key",
            Self::NoLogin { .. } => "no_login",
            Self::LoginFailed { .. } => "login_failed",
            Self::Settings { .. } => "invalid_settings",
            Self::UnknownServer { .. } | Self::Server { .. } => "bad_server",
            Self::Dotfile { .. } => "bad_dotfile",
            Self::Home { .. } => "unusable_home",
        }
    }

    fn hint(&self) -> String {
        match self {
            Self::Unknown {
                name,
                known,
                folder,
            } => format!(
                "choose one of {}, add a profile in {}, or run any program with `cofferdam run -- {name}`",
                known.join(", "),
                folder.display()
            ),
            Self::Invalid { .. } | Self::Unreadable(_) => {
                "correct that file, and save it as UTF-8; docs/agents.md lists its fields".into()
            }
            Self::MissingKey {
                agent,
                variables,
                can_log_in,
            } => {
                let export =
                    (!variables.is_empty()).then(|| format!("export {}", variables.join(" or ")));
                let log_in = can_log_in.then(|| format!("run `cofferdam login {agent}`"));
                export
                    .into_iter()
                    .chain(log_in)
                    .collect::<Vec<_>>()
                    .join(", or ")
            }
            Self::NoLogin { .. } => {
                "export its key instead, or add a [login] table to its profile".into()
            }
            Self::LoginFailed { .. } => "see its own messages above, then try again".into(),
            Self::Settings { .. } => "correct that file, and save it as UTF-8".into(),
            Self::UnknownServer { agent, known, .. } if known.is_empty() => {
                format!("add it to your own settings of {agent}; a repository's are not read")
            }
            Self::UnknownServer { known, .. } => format!("choose from {}", known.join(", ")),
            Self::Server { remedy, .. } => remedy.clone(),
            Self::Dotfile { .. } => {
                "name a file or folder below your home, such as ~/.vimrc".into()
            }
            Self::Home { .. } => {
                "remove what is in the way from inside, or start afresh with `cofferdam rm`".into()
            }
        }
    }
}
