//! Has the host sign a sandbox's commits and tags, and records each.

use std::path::Path;

use cofferdam_git::{Signer, Unsigned};
use cofferdam_wire::{Answer, MAX_SIGNED};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::bridge::refusal;
use crate::journal::Journal;
use crate::off_loop::off_loop;
use crate::state::{Event, MAX_SIGNATURES};

pub(super) struct Signing {
    signers: Vec<Signer>,
    /// A run that could sign more would push its own first signatures out of the record.
    left: usize,
}

impl Signing {
    pub(super) fn new(signers: Vec<Signer>) -> Self {
        Self {
            signers,
            left: MAX_SIGNATURES,
        }
    }

    pub(super) async fn sign(
        &mut self,
        key: &str,
        unsigned: Unsigned,
        home: &Path,
        journal: &Journal,
    ) -> Answer {
        let named = self.signers.iter().find(|it| it.worktree == Path::new(key));
        let Some(signer) = named.or(self.signers.first()).cloned() else {
            return refusal("the host signs nothing for this sandbox");
        };
        let Some(left) = self.left.checked_sub(1) else {
            return refusal(&format!("a run gets at most {MAX_SIGNATURES} signatures"));
        };
        self.left = left;
        let event = Event::Signed {
            kind: unsigned.kind.into(),
            object: unsigned.object.clone(),
            title: unsigned.title.clone(),
        };
        let home = home.to_owned();
        match off_loop(move || signer.sign(unsigned, &home)).await {
            Ok(stdout) => {
                journal.record(event);
                journal.flush().await;
                Answer {
                    stdout,
                    ..Answer::default()
                }
            }
            Err(why) => {
                journal.notice(format!("a commit or tag was not signed, since {why}; unlock the key on the host, or run with --no-sign"));
                refusal("the host could not sign; ask the user to unlock their key")
            }
        }
    }
}

/// `None` unless it is a commit or a tag.
pub(super) async fn read(stream: impl AsyncRead + Unpin, length: usize) -> Option<Unsigned> {
    let (mut limited, mut bytes) = (stream.take(length.min(MAX_SIGNED) as u64), Vec::new());
    limited
        .read_to_end(&mut bytes)
        .await
        .ok()
        .filter(|count| *count == length)?;
    Unsigned::parse(bytes)
}
