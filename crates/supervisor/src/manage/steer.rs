//! Gives a detached command its next prompt, and reads what it has printed.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::Duration;

use cofferdam_diagnostic::Failure;
use cofferdam_spec::Name;
use cofferdam_spec::service::Member;
use cofferdam_store::StoreError;

use super::Sandboxes;
use crate::control::{self, Call, Reply};
use crate::error::SandboxError;
use crate::state::{History, Signature};
use crate::transcript::Transcript;

const LONGEST_PROMPT: usize = 1 << 20;

impl Sandboxes {
    /// An agent that is at work gets it when its turn has ended.
    pub fn send(&self, name: &Name, text: &str, limit: Option<Duration>) -> Result<(), Failure> {
        if text.len() > LONGEST_PROMPT {
            return Err(SandboxError::BadPrompt {
                why: "the prompt is too long",
            }
            .into());
        }
        let status = || {
            self.status(name)?
                .ok_or_else(|| Failure::from(SandboxError::Unknown { name: name.clone() }))
        };
        status()?;
        let folder = self.folder(name);
        let connection = control::call(&folder, &Call::Send(text.to_owned()));
        let reply = connection.and_then(|it| control::reply_within(&folder, &it, limit));
        match reply {
            Ok(Reply::Done(_)) => Ok(()),
            Ok(Reply::Failed(failure)) => Err(failure),
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) => {
                Err(SandboxError::WaitTimeout {
                    name: name.clone(),
                    state: status()?.state.name(),
                }
                .into())
            }
            _ => {
                // This tells of a supervisor of another version.
                control::ask(&self.folder(name), &Call::Ping)?;
                Err(SandboxError::NotRunning { name: name.clone() }.into())
            }
        }
    }

    pub fn transcript(&self, name: &Name) -> Result<Transcript, Failure> {
        let name = name.clone();
        match Transcript::open(self.folder(&name).console_logs()).map_err(StoreError::from)? {
            Some(transcript) => Ok(transcript),
            None if self.exists(&name) => Err(SandboxError::NotDetached { name }.into()),
            None => Err(SandboxError::Unknown { name }.into()),
        }
    }

    /// Its number among the sandbox's containers.
    pub(crate) fn find_service(&self, name: &Name, service: &str) -> Result<Member, Failure> {
        let status = self
            .status(name)?
            .ok_or_else(|| SandboxError::Unknown { name: name.clone() })?;
        let known = Vec::from_iter(status.services.into_iter().map(|it| it.name));
        let found = known.iter().position(|it| it == service).map(|at| at + 1);
        let service = service.to_owned();
        Ok(found.ok_or(SandboxError::UnknownService { service, known })?)
    }

    pub fn service_transcript(&self, name: &Name, service: &str) -> Result<Transcript, Failure> {
        self.find_service(name, service)?;
        let found =
            Transcript::open(self.folder(name).service_logs(service)).map_err(StoreError::from)?;
        let service = service.to_owned();
        Ok(found.ok_or(SandboxError::ServiceDown { service })?)
    }

    pub fn signatures(&self, name: &Name) -> Result<Vec<Signature>, StoreError> {
        Ok(History::read(&self.folder(name))?.signatures())
    }

    /// Where the options of its last run are kept.
    pub fn launch_record(&self, name: &Name) -> PathBuf {
        self.folder(name).path().join("launch.json")
    }

    /// It is there once its agent has taken a prompt.
    pub fn prompt_mark(&self, name: &Name) -> PathBuf {
        self.folder(name).prompted()
    }

    /// What its git is in the middle of, such as `rebase`.
    pub fn unfinished(&self, name: &Name) -> Option<&'static str> {
        cofferdam_git::unfinished(&self.folder(name).git())
    }
}
