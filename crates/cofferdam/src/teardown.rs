//! Carries on past a failure, and reports each.

use std::process::ExitCode;

use cofferdam_diagnostic::Failure;

use crate::answers::{Item, TornDown};
use crate::output;

pub(crate) struct Teardown {
    as_json: bool,
    summary: TornDown,
}

impl Teardown {
    pub(crate) fn new(as_json: bool) -> Self {
        Self {
            as_json,
            summary: TornDown::default(),
        }
    }

    /// `Ok(false)` is for what was gone already.
    pub(crate) fn note(&mut self, kind: &str, name: &str, result: Result<bool, Failure>) {
        let item = |error| Item {
            error,
            ..Item::new(kind, name)
        };
        match result {
            Ok(false) => {}
            Ok(true) => {
                self.summary.done.push(item(None));
                if !self.as_json {
                    output::line(format_args!("{kind} {name}"));
                }
            }
            Err(failure) => {
                self.summary.errors.push(item(Some(failure.clone())));
                self.summary.error.get_or_insert_with(|| failure.clone());
                if !self.as_json {
                    output::failure(
                        &Failure {
                            message: format!("{name}: {}", failure.message),
                            ..failure
                        },
                        false,
                    );
                }
            }
        }
    }

    pub(crate) fn finish(self) -> ExitCode {
        if self.as_json {
            output::json(&self.summary);
        }
        if self.summary.errors.is_empty() {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        }
    }
}
