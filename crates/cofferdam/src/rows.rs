//! A sandbox's status in a few short cells, for `ps` and `top`.

use std::time::SystemTime;

use cofferdam_supervisor::{Attention, Concern, Status};

pub(crate) struct Cells {
    pub(crate) state: String,
    /// How long it has been in that state.
    pub(crate) age: String,
    pub(crate) ahead: String,
    pub(crate) uncommitted: String,
    pub(crate) ports: String,
    pub(crate) attention: String,
}

impl Cells {
    pub(crate) fn of(status: &Status) -> Self {
        let now = SystemTime::UNIX_EPOCH
            .elapsed()
            .unwrap_or_default()
            .as_secs();
        let count = |count: Option<u64>| count.map_or("-".into(), |it| it.to_string());
        let ports = status.ports.iter().map(|it| match it.host_port == it.port {
            true => it.port.to_string(),
            false => format!("{}:{}", it.host_port, it.port),
        });
        let mut attention = status.attention.clone();
        attention.dedup_by_key(|it| it.kind);
        Self {
            state: match status.exit_status.filter(|_| status.pid.is_none()) {
                Some(exit_status) => format!("{} ({exit_status})", status.state),
                None => status.state.to_string(),
            },
            age: match now.saturating_sub(status.since) {
                seconds @ ..60 => format!("{seconds}s"),
                seconds @ ..3600 => format!("{}m", seconds / 60),
                seconds @ ..86400 => format!("{}h", seconds / 3600),
                seconds => format!("{}d", seconds / 86400),
            },
            ahead: count(status.ahead),
            uncommitted: count(status.uncommitted),
            ports: list(ports),
            attention: list(attention.iter().map(brief)),
        }
    }
}

fn list(items: impl Iterator<Item = String>) -> String {
    Some(Vec::from_iter(items).join(", "))
        .filter(|it| !it.is_empty())
        .unwrap_or("-".into())
}

fn brief(attention: &Attention) -> String {
    let host = attention
        .host
        .as_deref()
        .unwrap_or_default()
        .trim_end_matches(":443");
    match attention.kind {
        Concern::Question => "question".into(),
        Concern::Sync => "not synced".into(),
        Concern::Disk => "disk nearly full".into(),
        Concern::Service => format!(
            "{} failed",
            attention.service.as_deref().unwrap_or_default()
        ),
        Concern::Memory => "out of memory".into(),
        Concern::Unreachable => format!("cannot reach {host}"),
        Concern::Conflict => "conflict".into(),
        Concern::Refused => format!("refused {host}"),
        _ => attention.detail.clone(),
    }
}

/// Its branch, unless the user gave it a name.
pub(crate) fn label(status: &Status) -> String {
    let is_derived = status.name == cofferdam_spec::Name::of_workspace(&status.worktree);
    let branch = status.branch.as_deref().filter(|_| is_derived);
    cofferdam_diagnostic::printable(branch.unwrap_or(status.name.as_str()))
}
