//! Tells a command what the broker has refused, since few programs show the broker's own words.

use std::collections::HashSet;

use cofferdam_broker::log::{self, Entry, Verdict};
use cofferdam_wire::Answer;

use crate::bridge::refusal;
use crate::state::SandboxFolder;

const SHOWN: usize = 20;

pub(super) fn list(folder: &SandboxFolder) -> Answer {
    let entries = match log::read(folder.path()) {
        Ok(entries) => entries,
        Err(error) => return refusal(&format!("the network log cannot be read: {error}")),
    };
    let mut seen = HashSet::new();
    let newest = entries
        .iter()
        .rev()
        .filter(|it| it.verdict != Verdict::Allowed);
    let distinct = newest.filter(|it| seen.insert((&it.host, it.port, &it.reason)));
    let mut text: String = distinct.take(SHOWN).map(|it| line(it, folder)).collect();
    if text.is_empty() {
        text = "no connection has been refused\n".into();
    }
    Answer {
        stdout: text.into_bytes(),
        ..Answer::default()
    }
}

fn line(entry: &Entry, folder: &SandboxFolder) -> String {
    let target = entry.host.as_ref().zip(entry.port);
    let target = target.map_or("a request".into(), |(host, port)| format!("{host}:{port}"));
    let remedy = entry.remedy(folder.name.as_str());
    let remedy = remedy.map(|it| format!(". The user can allow it{it}"));
    let (time, why) = (&entry.time, entry.detail.as_deref().unwrap_or_default());
    format!("{time} {target}: {why}{}\n", remedy.unwrap_or_default())
}
