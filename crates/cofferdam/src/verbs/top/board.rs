//! What `top` knows of the sandboxes. It reads a record only when that has changed, and looks at
//! worktrees in a small share of the time.

use std::collections::BTreeMap;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use cofferdam_launch::{Task, Work};
use cofferdam_spec::Name;
use cofferdam_supervisor::{Sandboxes, Status, Transcript};

use crate::verbs::diff;

/// After a look that nothing called for, the next such waits this many times as long.
const REST: u32 = 200;
const LIST_EVERY: Duration = Duration::from_millis(450);
/// So that the keys still answer while a command floods its terminal.
const PLAYED_AT_ONCE: Duration = Duration::from_millis(100);
const DIFF_LINES: usize = 20_000;

type Lines = Vec<(String, Option<u8>)>;

struct Row {
    stamp: (Option<(u64, i64)>, bool),
    status: Status,
    work: Work,
    /// `None` once something has happened since.
    looked: Option<Instant>,
}

struct Look {
    name: Name,
    began: Instant,
    thread: JoinHandle<(Work, Option<Lines>, Duration)>,
}

pub(super) enum Pane {
    Screen(Box<Transcript>),
    Diff(Lines),
    Empty(&'static str),
}

pub(super) struct Board {
    sandboxes: Sandboxes,
    rows: BTreeMap<Name, Row>,
    chosen: Option<Name>,
    listed: Option<Instant>,
    look: Option<Look>,
    next_look: Instant,
    pub(super) pane: Pane,
    /// Whose it is, from which run, and whether it is the diff.
    pane_is: Option<(Name, u64, bool)>,
}

impl Board {
    pub(super) fn new(sandboxes: Sandboxes) -> Self {
        let (rows, chosen, listed, look, pane_is) = Default::default();
        Self {
            sandboxes,
            rows,
            chosen,
            listed,
            look,
            next_look: Instant::now(),
            pane: Pane::Empty(""),
            pane_is,
        }
    }

    pub(super) fn statuses(&self) -> Vec<Status> {
        self.rows
            .values()
            .map(|row| row.work.added_to(row.status.clone()))
            .collect()
    }

    pub(super) fn chosen(&self) -> Option<Status> {
        let row = self.rows.get(self.chosen.as_ref()?)?;
        Some(row.work.added_to(row.status.clone()))
    }

    pub(super) fn place(&self) -> Option<usize> {
        self.rows
            .keys()
            .position(|name| Some(name) == self.chosen.as_ref())
    }

    pub(super) fn step(&mut self, by: isize) {
        let place = self.place().unwrap_or(0).saturating_add_signed(by);
        self.chosen = self
            .rows
            .keys()
            .nth(place)
            .or(self.rows.keys().last())
            .cloned();
    }

    /// Whether a look is under way that the user is waiting for.
    pub(super) fn is_looking(&self) -> bool {
        let is_awaited = |look: &Look| {
            look.began.elapsed() < Duration::from_secs(1)
                && self.rows.values().any(|it| it.looked.is_none())
        };
        self.look.as_ref().is_some_and(is_awaited) || matches!(self.pane, Pane::Empty(WAITING))
    }

    /// Returns whether anything has changed.
    pub(super) fn update(&mut self) -> bool {
        let mut changed = self.listed.is_none_or(|it| it.elapsed() > LIST_EVERY) && self.list();
        if let Some(Look { name, thread, .. }) = self.look.take_if(|it| it.thread.is_finished())
            && let (Ok((work, lines, took)), Some(row)) = (thread.join(), self.rows.get_mut(&name))
        {
            self.next_look = Instant::now() + took * REST;
            changed |= std::mem::replace(&mut row.work, work) != row.work;
            if let (Some(lines), Some((own, _, true))) = (lines, &self.pane_is)
                && *own == name
            {
                (self.pane, changed) = (Pane::Diff(lines), true);
            }
        }
        if self.look.is_none() {
            self.start_look();
        }
        changed
    }

    fn list(&mut self) -> bool {
        let (names, mut changed) = (
            self.sandboxes.names(),
            self.listed.replace(Instant::now()).is_none(),
        );
        changed |= self
            .rows
            .extract_if(.., |name, _| !names.contains(name))
            .count()
            > 0;
        for name in names {
            let stamp = self.sandboxes.stamp(&name);
            if self.rows.get(&name).is_none_or(|row| row.stamp != stamp)
                && let Ok(Some(status)) = self.sandboxes.status(&name)
            {
                let work = self
                    .rows
                    .remove(&name)
                    .map(|row| row.work)
                    .unwrap_or_default();
                self.rows.insert(
                    name,
                    Row {
                        stamp,
                        status,
                        work,
                        looked: None,
                    },
                );
                changed = true;
            }
        }
        if self.place().is_none() {
            self.step(0);
        }
        changed
    }

    /// Has the chosen one looked at again soon, as after a key's verb.
    pub(super) fn doubt(&mut self) {
        if let Some(row) = self
            .chosen
            .as_ref()
            .and_then(|name| self.rows.get_mut(name))
        {
            row.looked = None;
        }
    }

    fn start_look(&mut self) {
        let is_due = |row: &&mut Row| row.looked.is_none() || Instant::now() > self.next_look;
        let due = self.rows.values_mut().filter(is_due);
        let Some(row) =
            due.min_by_key(|row| (row.looked, Some(&row.status.name) != self.chosen.as_ref()))
        else {
            return;
        };
        let (sandboxes, status, began) =
            (self.sandboxes.clone(), row.status.clone(), Instant::now());
        let wants_diff = matches!(&self.pane_is, Some((name, _, true)) if *name == status.name);
        row.looked = Some(began);
        let name = status.name.clone();
        let thread = thread::spawn(move || {
            let lines = wants_diff.then(|| diff_of(&Task::of(&sandboxes, &status)));
            (Work::of(&sandboxes, &status), lines, began.elapsed())
        });
        self.look = Some(Look {
            name,
            began,
            thread,
        });
    }

    /// Returns whether it has changed.
    pub(super) fn update_pane(&mut self, shows_diff: bool) -> bool {
        let row = self.chosen.as_ref().and_then(|name| self.rows.get(name));
        let wanted = row.map(|row| (row.status.name.clone(), row.status.started, shows_diff));
        let mut changed = std::mem::replace(&mut self.pane_is, wanted.clone()) != wanted;
        match wanted {
            None => {
                self.pane = Pane::Empty(
                    "No sandbox yet. Start one with: cofferdam run --detach --worktree BRANCH AGENT",
                )
            }
            Some((_, _, true)) if changed => {
                self.pane = Pane::Empty(WAITING);
                self.doubt();
            }
            Some((name, _, false)) if changed || matches!(self.pane, Pane::Empty(_)) => {
                let transcript = self.sandboxes.transcript(&name);
                self.pane = transcript.map_or(
                    Pane::Empty("Only a detached command has a screen here."),
                    |it| Pane::Screen(it.into()),
                );
            }
            Some(_) => {}
        }
        if let Pane::Screen(transcript) = &mut self.pane {
            let began = Instant::now();
            while began.elapsed() < PLAYED_AT_ONCE && matches!(transcript.advance(), Ok(Some(_))) {
                changed = true;
            }
        }
        changed
    }
}

const WAITING: &str = "…";

fn diff_of(task: &Task) -> Lines {
    match task.git().and_then(|it| Ok(it.diff()?)) {
        Ok(diff) if diff.files.is_empty() && diff.omitted.is_empty() => {
            vec![("Nothing has changed.".into(), None)]
        }
        Ok(diff) => {
            let mut lines = Vec::from_iter(diff::lines(&diff).take(DIFF_LINES));
            lines.extend(
                (lines.len() == DIFF_LINES)
                    .then(|| ("`cofferdam diff` shows the rest.".into(), Some(3))),
            );
            lines
        }
        Err(failure) => vec![(cofferdam_diagnostic::printable(&failure.message), Some(1))],
    }
}
