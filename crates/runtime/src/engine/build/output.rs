//! Reads the output of BuildKit, the classic builder or Podman, and says what is happening.
//!
//! Each of them names a step first, and only then shows whether it comes from the cache.

use std::collections::HashMap;
use std::sync::LazyLock;

use cofferdam_devcontainer::render::{INSTALL_FOLDER, LAUNCHER_FILE};
use regex::Regex;

use super::process::Tail;
use crate::builder::{Progress, Source, Step};

#[expect(
    clippy::unwrap_used,
    reason = "the patterns are constants, which the tests compile"
)]
fn pattern(text: &str) -> Regex {
    Regex::new(text).unwrap()
}

static COLOUR: LazyLock<Regex> = LazyLock::new(|| pattern(r"\x1b\[[0-9;?]*[A-Za-z]"));
static HEADING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(?:Step [0-9]+/[0-9]+ :|(?:\[[0-9/]+\] )?STEP [0-9/]+:|#[0-9]+ \[[^\]]*[0-9]+/[0-9]+\]) (.*)",
    )
});
static CACHED: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?: ---> Using cache|--> Using cache|#[0-9]+ CACHED)"));
/// A container starts, or a layer is being pulled.
static RUNNING: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?: ---> Running in |#[0-9]+ sha256:[0-9a-f]+ [^ ]+ / )"));
static DONE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?:(?: -)?--> [0-9a-f]+$|#[0-9]+ DONE)"));
static BOOKKEEPING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"^(?: ---> |--> |Removing intermediate container |Sending build context|COMMIT localhost/",
        r"|Successfully (?:built|tagged) )",
    ))
});
/// Of BuildKit's numbered lines, those with a time are a step's output.
static NUMBERED: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^#[0-9]+ (?:[0-9]+\.[0-9]+(?: |$)(.*)|(ERROR.*))?"));

/// A step can print what looks like any number of further ones.
const MAX_STEPS: usize = 2000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum State {
    /// It may yet prove to be cached.
    Named,
    Running,
    /// Nothing more is reported of it.
    Quiet,
}

pub(super) struct Output<'a> {
    source: Source<'a>,
    report: &'a dyn Fn(Progress),
    /// The line that named the current step.
    heading: String,
    step: Option<Step>,
    /// By heading, since BuildKit names a step again each time that it returns to it.
    states: HashMap<String, State>,
    buildkit: bool,
    /// BuildKit ends a failed build by repeating its output.
    repeating: bool,
    tail: Tail,
}

impl<'a> Output<'a> {
    pub(super) fn new(source: Source<'a>, report: &'a dyn Fn(Progress)) -> Self {
        Self {
            source,
            report,
            heading: String::new(),
            step: None,
            states: HashMap::new(),
            buildkit: false,
            repeating: false,
            tail: Tail::default(),
        }
    }

    pub(super) fn read(&mut self, raw: &str) {
        let text = COLOUR.replace_all(raw, "");
        // A progress bar redraws its line, and only the last state counts.
        let line = text.trim_end().rsplit('\r').next().unwrap_or_default();
        self.buildkit |= self.step.is_none() && NUMBERED.is_match(line);
        if let Some(heading) = HEADING.captures(line) {
            self.begin_step(line, &heading[1]);
        } else if CACHED.is_match(line) {
            self.settle(State::Quiet, Progress::Cached);
        } else if RUNNING.is_match(line) {
            self.settle(State::Running, Progress::Running);
        } else if DONE.is_match(line) {
            self.end_step();
        } else if let Some(numbered) = NUMBERED.captures(line).filter(|_| self.buildkit) {
            self.print(
                numbered
                    .get(1)
                    .or(numbered.get(2))
                    .map_or("", |text| text.as_str()),
            );
        } else {
            self.repeating |= self.buildkit && line == "------" && !self.tail.is_empty();
            self.print(line);
        }
    }

    /// Only the classic builder says that a step runs. With the others, silence shows it.
    pub(super) fn pause(&mut self) {
        if !self.heading.starts_with("Step ") {
            self.settle(State::Running, Progress::Running);
        }
    }

    /// The last step, and the end of its output.
    pub(super) fn finish(mut self) -> (Option<Step>, String) {
        self.end_step();
        (self.step, self.tail.text())
    }

    fn begin_step(&mut self, heading: &str, instruction: &str) {
        if self.heading == heading {
            return;
        }
        self.end_step();
        let (step, is_reported) = match self.source {
            Source::Steps(steps) => {
                let index = steps
                    .installs
                    .iter()
                    .position(|it| installs(instruction, it.folder));
                (index.map(Step::Install), index.is_some())
            }
            // The label that we add shows as one more step.
            Source::Dockerfile {
                label: (key, _), ..
            } => (
                None,
                !(instruction.starts_with("LABEL ") && instruction.contains(key)),
            ),
        };
        self.step = Some(step.unwrap_or_else(|| Step::Other(instruction.to_owned())));
        self.heading = heading.to_owned();
        self.tail = Tail::default();
        let state = if is_reported {
            State::Named
        } else {
            State::Quiet
        };
        if self.states.len() < MAX_STEPS {
            self.states.entry(heading.to_owned()).or_insert(state);
        }
    }

    /// A step that ends with no word of the cache has run, unless it is of a kind that is never
    /// cached.
    fn end_step(&mut self) {
        let is_declaration = |text: &str| {
            let word = text.split(' ').next().unwrap_or_default();
            word.eq_ignore_ascii_case("FROM") || word.eq_ignore_ascii_case("ARG")
        };
        match (&self.step, self.states.get_mut(&self.heading)) {
            (Some(Step::Other(text)), Some(state @ State::Named)) if is_declaration(text) => {
                *state = State::Quiet;
            }
            _ => self.settle(State::Running, Progress::Running),
        }
    }

    fn settle(&mut self, now: State, progress: fn(Step) -> Progress) {
        if let Some(step) = &self.step
            && let Some(state @ State::Named) = self.states.get_mut(&self.heading)
        {
            *state = now;
            (self.report)(progress(step.clone()));
        }
    }

    fn print(&mut self, line: &str) {
        if self.repeating || line.is_empty() || BOOKKEEPING.is_match(line) {
            return;
        }
        self.tail.push(line);
        self.settle(State::Running, Progress::Running);
        if self.states.get(&self.heading) == Some(&State::Running) {
            (self.report)(Progress::Output(line.to_owned()));
        }
    }
}

fn installs(instruction: &str, folder: &str) -> bool {
    instruction.starts_with("RUN ")
        && instruction.contains(&format!("{INSTALL_FOLDER}/{folder}/{LAUNCHER_FILE}"))
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::path::Path;

    use super::*;

    /// The line `…` stands for a pause.
    fn reported(lines: &str) -> Vec<Progress> {
        let file = Path::new("Dockerfile");
        let label = ("owner", "us");
        let source = Source::Dockerfile {
            file,
            target: None,
            args: &[],
            options: &[],
            label,
        };
        let seen = RefCell::new(Vec::new());
        let report = |progress| seen.borrow_mut().push(progress);
        let mut output = Output::new(source, &report);
        for line in lines.split('|') {
            if line == "…" {
                output.pause()
            } else {
                output.read(line)
            }
        }
        seen.take()
    }

    #[test]
    fn a_step_is_reported_once_it_is_known_to_be_cached_or_to_run() {
        let classic = "Step 1/5 : ARG A|Step 2/5 : FROM a| ---> 01|Step 3/5 : RUN old|…\
                       | ---> Using cache| ---> 02|Step 4/5 : RUN new| ---> Running in 03";
        let podman =
            "STEP 1/3: FROM a|STEP 2/3: RUN old|--> Using cache 02|--> 02|STEP 3/3: RUN new|…";
        let buildkit = "#1 [internal] load .dockerignore|#1 DONE 0.0s|#4 [1/3] FROM a|#4 DONE 0.0s|…\
                        |#5 [2/3] RUN old|#5 CACHED|#6 [3/3] RUN new|…|#6 [3/3] RUN new|…";
        let step = |text: &str| Step::Other(text.into());
        for lines in [classic, podman, buildkit] {
            let expected = [
                Progress::Cached(step("RUN old")),
                Progress::Running(step("RUN new")),
            ];
            assert_eq!(reported(lines), expected, "{lines}");
        }
    }

    #[test]
    fn steps_that_a_step_makes_up_are_not_all_remembered() {
        let lines = String::from_iter((0..2 * MAX_STEPS).map(|n| format!("STEP 1/1: RUN {n}|")));
        assert_eq!(reported(&lines).len(), MAX_STEPS);
    }

    #[test]
    fn what_closes_a_cached_build_is_no_steps_output() {
        let lines = "STEP 1/3: FROM a|STEP 2/3: RUN old|--> Using cache 02|--> 02\
                     |STEP 3/3: LABEL \"owner\"=\"us\"|COMMIT localhost/a|--> 03|03";
        assert_eq!(
            reported(lines),
            [Progress::Cached(Step::Other("RUN old".into()))]
        );
    }
}
