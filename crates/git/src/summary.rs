//! What became of a run's work, for people and for programs.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use serde::{Deserialize, Serialize};

use crate::refs::decide::Reason;
use crate::refs::names::short_branch;

/// The text lists this many of a kind. JSON lists all.
const LISTED: usize = 8;

#[derive(Debug, Clone, Default, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Summary {
    /// `None` outside a repository.
    #[serde(flatten)]
    pub repository: Option<Work>,
    /// By their paths in the workspace.
    pub submodules: BTreeMap<String, Work>,
    /// Those of `--repo`, by their paths.
    #[serde(default)]
    pub repositories: BTreeMap<String, Summary>,
    /// Files that a tool on the host may run or obey. They are compared when the sandbox ends.
    pub sensitive_files: BTreeMap<String, Change>,
    /// Files of nested repositories that were set aside.
    pub disarmed: Vec<String>,
    /// Settings and hooks whose changes wait beside them, as `NAME.held`.
    #[serde(default)]
    pub held: Vec<String>,
    /// Worktrees that were added inside, and that the host's git cannot read.
    #[serde(default)]
    pub inner_worktrees: Vec<String>,
    pub warnings: Vec<String>,
}

/// One worktree, as the host has it.
#[derive(Debug, Clone, Default, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Work {
    pub branch: Option<String>,
    pub head: Option<String>,
    /// Those that HEAD has gained since the run began.
    pub commits: u64,
    /// Those that differ between HEAD and the commit that the run began at.
    pub changed_files: Vec<String>,
    pub parked: Vec<ParkedRef>,
    /// Why each of these refs could not be brought to the host.
    pub unsynced: BTreeMap<String, String>,
    /// Why each of these remote-tracking refs was not moved on the host.
    pub unconfirmed_pushes: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, schemars::JsonSchema)]
pub struct ParkedRef {
    /// What it was inside.
    pub name: String,
    /// Where it is on the host.
    pub at: String,
    pub commit: String,
    pub reason: Reason,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    Added,
    Changed,
    Removed,
}

impl Work {
    fn needs_attention(&self) -> bool {
        !(self.parked.is_empty() && self.unsynced.is_empty() && self.unconfirmed_pushes.is_empty())
    }

    fn describe(&self, prefix: &str, text: &mut String) -> fmt::Result {
        if self.commits > 0 || !self.changed_files.is_empty() {
            let detached = || {
                format!(
                    "detached at {}",
                    self.head
                        .as_deref()
                        .and_then(|head| head.get(..12))
                        .unwrap_or_default()
                )
            };
            let (commits, files) = (
                count(self.commits, "commit"),
                count(self.changed_files.len() as u64, "file"),
            );
            writeln!(
                text,
                "{prefix}{}: {commits}, {files} changed",
                self.branch.clone().unwrap_or_else(detached)
            )?;
        }
        let parked = |it: &ParkedRef| {
            format!(
                "{prefix}{} is parked at {}: {}",
                short_branch(&it.name),
                it.at,
                it.reason.explanation()
            )
        };
        list(text, self.parked.iter().map(parked))?;
        list(
            text,
            self.unsynced.iter().map(|(name, why)| {
                format!("{prefix}{} is not on the host: {why}", short_branch(name))
            }),
        )?;
        list(
            text,
            self.unconfirmed_pushes
                .iter()
                .map(|(name, why)| format!("{prefix}the push to {name} is not confirmed: {why}")),
        )
    }
}

impl Summary {
    pub(crate) fn works(&self) -> impl Iterator<Item = &Work> {
        self.repository.iter().chain(self.submodules.values())
    }

    /// What the sandbox has that did not reach the host, in a line.
    pub fn shortfall(&self) -> Option<String> {
        let mut all = self.works().flat_map(|work| &work.unsynced);
        let Some((name, why)) = all.next() else {
            let mut others = self.repositories.iter();
            return others.find_map(|(path, it)| {
                Some(format!("in {}, {}", one_line(path), it.shortfall()?))
            });
        };
        let first = format!("{} is not on the host: {why}", short_branch(name));
        Some(one_line(&match all.count() {
            0 => first,
            more => format!("{first} (and {more} more)"),
        }))
    }

    /// Whether it holds more than the news of commits, and so belongs in a log too.
    pub fn needs_attention(&self) -> bool {
        self.works().any(Work::needs_attention)
            || self
                .repositories
                .values()
                .any(|it| it.needs_attention() || !it.sensitive_files.is_empty())
            || !self.inner_worktrees.is_empty()
            || !(self.disarmed.is_empty() && self.held.is_empty() && self.warnings.is_empty())
    }
}

/// One line for each fact, and nothing if nothing changed.
impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::new();
        if let Some(work) = &self.repository {
            work.describe("", &mut text)?;
        }
        for (path, work) in &self.submodules {
            work.describe(&format!("in {}, ", one_line(path)), &mut text)?;
        }
        let review = |(path, change): (&String, &Change)| {
            format!(
                "review {path} ({}): the host may run or obey it",
                format!("{change:?}").to_lowercase()
            )
        };
        list(&mut text, self.sensitive_files.iter().map(review))?;
        list(
            &mut text,
            self.disarmed
                .iter()
                .map(|path| format!("disarmed {path}: the original is beside it, as *.disarmed")),
        )?;
        let held = |path: &String| {
            let [held, path] = [&format!("{path}.held"), path]
                .map(|it| shlex::try_quote(it).unwrap_or_default().into_owned());
            format!(
                "the host would run the change to {path}, so it waits; to take it: mv {held} {path}"
            )
        };
        list(&mut text, self.held.iter().map(held))?;
        let inner = |path: &String| {
            format!(
                "{path} is a worktree that was added inside, so the host's git cannot read it; its commits have arrived. For one that both can use, write `cofferdam run --worktree BRANCH AGENT`"
            )
        };
        list(&mut text, self.inner_worktrees.iter().map(inner))?;
        list(&mut text, self.warnings.iter().cloned())?;
        for (path, other) in &self.repositories {
            for line in other.to_string().lines() {
                writeln!(text, "in {}, {line}", one_line(path))?;
            }
        }
        f.write_str(text.trim_end())
    }
}

fn list(text: &mut String, lines: impl ExactSizeIterator<Item = String>) -> fmt::Result {
    let more = lines.len().saturating_sub(LISTED);
    for line in lines.take(LISTED) {
        writeln!(text, "{}", one_line(&line))?;
    }
    if more > 0 {
        writeln!(text, "and {more} more; `cofferdam sync --json` lists all")
    } else {
        Ok(())
    }
}

/// A file's name could otherwise pass for a line of ours.
fn one_line(text: &str) -> String {
    text.replace('\n', "\\n")
}

fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
