//! Shows on stderr what a use case tells.

use std::io::{self, IsTerminal, Write};

use cofferdam_image::{Concern, Event};
use cofferdam_launch::Observer;
use cofferdam_launch::flags::Style;

use crate::build_progress::Progress;
use crate::output;

pub(crate) struct Stderr {
    progress: Progress,
    may_ask: bool,
    /// Unless they are part of the JSON answer.
    pub(crate) shows_concerns: bool,
}

impl Stderr {
    pub(crate) fn new(style: Style, as_json: bool) -> Self {
        Self {
            progress: Progress::new(style, as_json),
            may_ask: !as_json && io::stdin().is_terminal() && io::stderr().is_terminal(),
            shows_concerns: true,
        }
    }
}

impl Observer for Stderr {
    fn notice(&self, text: &str) {
        output::notice(text);
    }

    fn concern(&self, concern: &Concern) {
        if self.shows_concerns {
            output::notice(concern);
        }
    }

    fn agrees(&self, question: &str) -> bool {
        if self.may_ask {
            self.progress.finish(true);
        }
        self.may_ask && output::agrees(question).unwrap_or(false)
    }

    fn build_event(&self, event: &Event) {
        self.progress.show(event);
    }

    fn build_ended(&self, succeeded: bool) {
        self.progress.finish(succeeded);
    }

    fn step_output(&self, bytes: &[u8]) {
        // A reader that has gone away is no error.
        let _ = io::stderr().write_all(bytes);
    }
}
