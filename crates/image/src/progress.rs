//! Reads the log of BuildKit, the classic builder or Podman, and says what is happening.

use std::collections::{BTreeSet, VecDeque};
use std::sync::LazyLock;

use cofferdam_devcontainer::render::{INSTALL_FOLDER, LAUNCHER_FILE};
use regex::Regex;
use serde::Serialize;

const TAIL_LINES: usize = 30;
const TAIL_BYTES: usize = 4000;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    /// Another process is building the same image.
    Waiting,
    /// Published Features that are not in the cache.
    Downloading {
        features: Vec<String>,
    },
    Pulling {
        image: String,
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

#[expect(clippy::unwrap_used, reason = "the patterns are constants, which the tests compile")]
pub(crate) fn pattern(text: &str) -> Regex {
    Regex::new(text).unwrap()
}

static COLOUR: LazyLock<Regex> = LazyLock::new(|| pattern(r"\x1b\[[0-9;?]*[A-Za-z]"));
static STEP: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^(?:Step [0-9]+/[0-9]+ :|(?:\[[0-9/]+\] )?STEP [0-9/]+:|#[0-9]+ \[[^\]]*[0-9]+/[0-9]+\]) (.*)")
});
static CACHED: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?: ---> Using cache|--> Using cache|#[0-9]+ CACHED)"));
static BOOKKEEPING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(?: ---> |--> |Removing intermediate container |Sending build context|Successfully (?:built|tagged) )",
    )
});
/// Of BuildKit's numbered lines, those with a time are a step's output.
static NUMBERED: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^#[0-9]+ (?:[0-9]+\.[0-9]+(?: |$)(.*)|(ERROR.*))?"));

#[derive(Debug, Default)]
pub(crate) struct Log {
    /// The ids of the Features being installed. There are none when the Dockerfile is a base's.
    features: Option<Vec<String>>,
    instruction: Option<String>,
    announced: BTreeSet<String>,
    buildkit: bool,
    /// BuildKit ends a failed build by repeating its output.
    repeating: bool,
    tail: VecDeque<String>,
}

impl Log {
    pub(crate) fn of_features(ids: Vec<String>) -> Self {
        Self { features: Some(ids), ..Self::default() }
    }

    pub(crate) fn read(&mut self, raw: &str) -> Option<Event> {
        let text = COLOUR.replace_all(raw, "");
        // A progress bar redraws its line, and only the last state counts.
        let mut line = text.trim_end().rsplit('\r').next()?;
        self.buildkit |= self.instruction.is_none() && NUMBERED.is_match(line);
        if let Some(step) = STEP.captures(line) {
            return self.start(&step[1]);
        }
        if CACHED.is_match(line) {
            let announced =
                self.instruction.is_some() && (self.features.is_none() || self.feature().is_some());
            return announced.then_some(Event::Cached);
        }
        if let Some(numbered) = NUMBERED.captures(line).filter(|_| self.buildkit) {
            line = numbered.get(1).or(numbered.get(2))?.as_str();
        } else if self.buildkit && line == "------" && !self.tail.is_empty() {
            self.repeating = true;
        }
        if self.repeating || line.is_empty() || BOOKKEEPING.is_match(line) {
            return None;
        }
        self.tail.push_back(line.to_owned());
        if self.tail.len() > TAIL_LINES {
            self.tail.pop_front();
        }
        let in_step = self.instruction.is_some() && (self.features.is_none() || self.feature().is_some());
        in_step.then(|| Event::Output { line: line.to_owned() })
    }

    fn start(&mut self, instruction: &str) -> Option<Event> {
        if self.instruction.as_deref() != Some(instruction) {
            self.instruction = Some(instruction.to_owned());
            self.tail.clear();
        }
        // BuildKit names a step again each time that it returns to it.
        if !self.announced.insert(instruction.to_owned()) && self.buildkit {
            return None;
        }
        let Some(features) = &self.features else {
            // The classic builder shows the label that we add as one more step.
            let is_ours = instruction.starts_with("LABEL dev.cofferdam.");
            return (!is_ours).then(|| Event::BaseStep { instruction: instruction.to_owned() });
        };
        let (number, feature) = self.feature()?;
        Some(Event::Installing { feature: feature.to_owned(), number, total: features.len() })
    }

    /// The number and id of the Feature whose script is the running step.
    pub(crate) fn feature(&self) -> Option<(usize, &str)> {
        let (_, path) =
            self.instruction.as_ref().filter(|text| text.starts_with("RUN "))?.split_once(INSTALL_FOLDER)?;
        let (number, _) =
            path.strip_prefix('/').filter(|path| path.contains(LAUNCHER_FILE))?.split_once('-')?;
        let number: usize = number.parse().ok()?;
        Some((number, self.features.as_ref()?.get(number.checked_sub(1)?)?))
    }

    pub(crate) fn has_started(&self) -> bool {
        self.instruction.is_some()
    }

    pub(crate) fn step(&self) -> String {
        match (self.feature(), &self.instruction) {
            (Some((_, feature)), _) => format!("the Feature `{feature}`"),
            (None, Some(instruction)) => format!("`{instruction}`"),
            (None, None) => "its start".into(),
        }
    }

    /// The end of the running step's output.
    pub(crate) fn tail(&self) -> String {
        let text = Vec::from_iter(self.tail.iter().map(String::as_str)).join("\n");
        text[text.ceil_char_boundary(text.len().saturating_sub(TAIL_BYTES))..].to_owned()
    }
}
