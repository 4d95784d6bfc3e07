//! The record of a sandbox's connections: JSON lines in two files of bounded size.
//!
//! A connection is written when it opens, so that a crash loses no verdict, and again with its
//! byte counts when it closes. [`read`] merges the two.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, ready};
use std::time::{SystemTime, UNIX_EPOCH};

use cofferdam_diagnostic::log::OrLog;
use cofferdam_store::files::optional;
use fs_err::File;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::refusal::{self, LIFTABLE, Refusal};
use crate::{BrokerError, Io, Rule, Target};

const FORMAT: u32 = 1;
const FILE_LIMIT: u64 = 2 << 20;
const CURRENT: &str = "network.log";
const OLDER: &str = "network.log.1";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Allowed,
    Refused,
    /// Allowed, but it could not be made.
    Failed,
}

#[derive(Debug, Clone, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Entry {
    pub format: u32,
    /// It rises with each connection.
    pub id: u64,
    pub time: String,
    /// Absent if the request named no valid host.
    pub host: Option<String>,
    pub port: Option<u16>,
    pub verdict: Verdict,
    /// A stable code.
    pub reason: Option<String>,
    pub detail: Option<String>,
    /// The counts are absent until the connection has closed.
    pub sent: Option<u64>,
    pub received: Option<u64>,
}

impl Entry {
    /// The end of a sentence, with the command that would let it through, if one does.
    pub fn remedy(&self, sandbox: &str) -> Option<String> {
        refusal::remedy(self.reason.as_ref()?, &self.target()?, sandbox)
    }

    fn target(&self) -> Option<Target> {
        Some(Target {
            host: self.host.as_ref()?.parse().ok()?,
            port: self.port?,
        })
    }
}

pub(crate) struct Log {
    folder: PathBuf,
    open: Mutex<Open>,
}

struct Open {
    file: File,
    size: u64,
    last_id: u64,
}

impl Log {
    pub(crate) fn open(folder: &Path) -> io::Result<Arc<Self>> {
        let file = append_to(folder)?;
        let open = Open {
            size: file.metadata()?.len(),
            file,
            last_id: 0,
        };
        Ok(Arc::new(Self {
            folder: folder.to_owned(),
            open: Mutex::new(open),
        }))
    }

    pub(crate) fn refusal(&self, target: Option<&Target>, refusal: &Refusal) {
        let verdict = if matches!(refusal, Refusal::Unreachable(_)) {
            Verdict::Failed
        } else {
            Verdict::Refused
        };
        let (reason, detail) = (Some(refusal.code().into()), Some(refusal.to_string()));
        let entry = Entry {
            reason,
            detail,
            sent: Some(0),
            received: Some(0),
            ..self.entry(target, verdict)
        };
        self.write(&entry).or_log("record a refusal");
    }

    /// Fails if the entry cannot be written, so that nothing leaves unrecorded.
    pub(crate) fn connection(self: &Arc<Self>, target: &Target, io: Io) -> io::Result<Io> {
        let entry = self.entry(Some(target), Verdict::Allowed);
        self.write(&entry)?;
        Ok(Box::new(Metered {
            io,
            entry,
            sent: 0,
            received: 0,
            log: self.clone(),
        }))
    }

    fn entry(&self, target: Option<&Target>, verdict: Verdict) -> Entry {
        let now = SystemTime::now().max(UNIX_EPOCH);
        let micros = now
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default()
            .as_micros();
        let mut open = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        open.last_id = u64::try_from(micros)
            .unwrap_or_default()
            .max(open.last_id + 1);
        Entry {
            format: FORMAT,
            id: open.last_id,
            time: humantime::format_rfc3339_seconds(now).to_string(),
            host: target.map(|target| target.host.to_string()),
            port: target.map(|target| target.port),
            verdict,
            reason: None,
            detail: None,
            sent: None,
            received: None,
        }
    }

    fn write(&self, entry: &Entry) -> io::Result<()> {
        let line = serde_json::to_string(entry)? + "\n";
        let mut open = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        if open.size + line.len() as u64 > FILE_LIMIT {
            // It is gone if the last rotation moved it, and then could not open a new one.
            optional(fs_err::rename(
                self.folder.join(CURRENT),
                self.folder.join(OLDER),
            ))?;
            (open.file, open.size) = (append_to(&self.folder)?, 0);
        }
        open.size += line.len() as u64;
        open.file.write_all(line.as_bytes())
    }
}

fn append_to(folder: &Path) -> io::Result<File> {
    fs_err::OpenOptions::new()
        .create(true)
        .append(true)
        .open(folder.join(CURRENT))
}

/// The entries in a sandbox's folder, oldest first.
pub fn read(folder: &Path) -> Result<Vec<Entry>, BrokerError> {
    let mut entries = BTreeMap::new();
    for name in [OLDER, CURRENT] {
        let bytes = optional(fs_err::read(folder.join(name)))
            .map_err(BrokerError::Log)?
            .unwrap_or_default();
        // A line may be half written: just now, or when a disk filled up.
        for line in bytes
            .split(|byte| *byte == b'\n')
            .flat_map(serde_json::from_slice::<serde_json::Value>)
        {
            if line["format"] != FORMAT {
                return Err(BrokerError::Log(io::Error::other(
                    "a newer cofferdam wrote it",
                )));
            }
            let entry: Entry =
                serde_json::from_value(line).map_err(|error| BrokerError::Log(error.into()))?;
            entries.insert(entry.id, entry);
        }
    }
    Ok(entries.into_values().collect())
}

/// Rules for the hosts that were reached, and for those that were only ever refused for want of
/// one.
pub fn suggest(entries: &[Entry]) -> (BTreeSet<Rule>, BTreeSet<Rule>) {
    let rules = |wanted: fn(&Entry) -> bool| -> BTreeSet<Rule> {
        let targets = entries
            .iter()
            .filter(|entry| wanted(entry))
            .filter_map(Entry::target);
        targets.map(|target| Rule::suggested_for(&target)).collect()
    };
    let used = rules(|entry| entry.verdict == Verdict::Allowed);
    let refused = &rules(|entry| {
        entry
            .reason
            .as_deref()
            .is_some_and(|code| LIFTABLE.contains(&code))
    }) - &used;
    (used, refused)
}

struct Metered {
    io: Io,
    entry: Entry,
    sent: u64,
    received: u64,
    log: Arc<Log>,
}

impl AsyncRead for Metered {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buf.filled().len();
        ready!(Pin::new(&mut self.io).poll_read(cx, buf))?;
        self.received += (buf.filled().len() - before) as u64;
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Metered {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        data: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = ready!(Pin::new(&mut self.io).poll_write(cx, data))?;
        self.sent += written as u64;
        Poll::Ready(Ok(written))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}

impl Drop for Metered {
    fn drop(&mut self) {
        (self.entry.sent, self.entry.received) = (Some(self.sent), Some(self.received));
        self.log
            .write(&self.entry)
            .or_log("record the end of a connection");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_log_keeps_its_newest_entries_in_bounded_space() {
        let folder = tempfile::tempdir().unwrap();
        let log = Log::open(folder.path()).unwrap();
        let long = Refusal::Unreachable("x".repeat(5000));
        for port in 1..=2000 {
            log.refusal(Some(&Target::parse("a.test", port).unwrap()), &long);
        }
        let files = folder.path().read_dir().unwrap();
        assert!(
            files
                .map(|file| file.unwrap().metadata().unwrap().len())
                .sum::<u64>()
                <= 2 * FILE_LIMIT
        );
        let ports: Vec<u16> = read(folder.path())
            .unwrap()
            .iter()
            .filter_map(|entry| entry.port)
            .collect();
        assert!(ports.len() > 400);
        assert_eq!(ports, (ports[0]..=2000).collect::<Vec<_>>());
    }

    #[test]
    fn a_rotation_that_stopped_halfway_is_finished_by_the_next() {
        let folder = tempfile::tempdir().unwrap();
        let (log, target) = (
            Log::open(folder.path()).unwrap(),
            Target::parse("a.test", 1).unwrap(),
        );
        log.refusal(Some(&target), &Refusal::NotAllowed);
        log.open.lock().unwrap().size = FILE_LIMIT;
        fs_err::rename(folder.path().join(CURRENT), folder.path().join(OLDER)).unwrap();

        log.connection(&target, Box::new(tokio::io::empty()))
            .unwrap();
        let verdicts: Vec<_> = read(folder.path())
            .unwrap()
            .iter()
            .map(|entry| entry.verdict)
            .collect();
        assert_eq!(verdicts, [Verdict::Refused, Verdict::Allowed]);
    }
}
