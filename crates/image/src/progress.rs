//! What a build says of its work.

use std::cell::RefCell;

use cofferdam_runtime::builder::{Progress, Step};
use serde::Serialize;

use crate::Feature;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    /// Another process is building the same image.
    Waiting,
    /// Which versions were chosen for the toolchains whose versions the user left open, and why.
    Toolchains {
        summary: String,
    },
    /// Published Features, or an agent's CLI, that are not in the cache.
    Downloading {
        features: Vec<String>,
    },
    Pulling {
        image: String,
    },
    /// In bytes. `total` is 0 if it is not known.
    Pulled {
        done: u64,
        total: u64,
    },
    /// A step of a base's own Dockerfile.
    BaseStep {
        instruction: String,
    },
    /// `number` counts from 1.
    Installing {
        feature: String,
        number: usize,
        total: usize,
    },
    /// The step just announced comes from the layer cache.
    Cached,
    /// A line that the running step printed.
    Output {
        line: String,
    },
    Pushing {
        image: String,
    },
}

/// Holds cached steps back until one has to run, so that a build with no work says nothing.
pub(crate) struct Announcer<'a> {
    features: &'a [Feature],
    report: &'a dyn Fn(Event),
    /// `None` once a step has run.
    held: RefCell<Option<Vec<Event>>>,
}

impl<'a> Announcer<'a> {
    pub(crate) fn new(features: &'a [Feature], report: &'a dyn Fn(Event)) -> Self {
        Self {
            features,
            report,
            held: RefCell::new(Some(Vec::new())),
        }
    }

    pub(crate) fn take(&self, progress: Progress) {
        let (mut events, is_work) = match progress {
            Progress::Cached(step) => (vec![self.event(step), Event::Cached], false),
            Progress::Running(step) => (vec![self.event(step)], true),
            Progress::Output(line) => (vec![Event::Output { line }], true),
        };
        if !is_work && let Some(held) = self.held.borrow_mut().as_mut() {
            held.append(&mut events);
            return;
        }
        for event in self.held.take().into_iter().flatten().chain(events) {
            (self.report)(event);
        }
    }

    fn event(&self, step: Step) -> Event {
        match step {
            Step::Install(index) => Event::Installing {
                feature: feature_id(self.features, index),
                number: index + 1,
                total: self.features.len(),
            },
            Step::Other(instruction) => Event::BaseStep { instruction },
        }
    }
}

pub(crate) fn feature_id(features: &[Feature], index: usize) -> String {
    features
        .get(index)
        .map(|feature| feature.metadata.id.clone())
        .unwrap_or_default()
}
