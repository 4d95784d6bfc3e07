//! Carries on past a failure, and reports each.

use std::process::ExitCode;

use cofferdam_diagnostic::Failure;
use serde_json::{Value, json};

use crate::output;

pub(crate) struct Teardown {
    as_json: bool,
    done: Vec<Value>,
    errors: Vec<Value>,
}

impl Teardown {
    pub(crate) fn new(as_json: bool) -> Self {
        Self { as_json, done: Vec::new(), errors: Vec::new() }
    }

    /// `Ok(false)` is for what was gone already.
    pub(crate) fn note(&mut self, kind: &str, name: &str, result: Result<bool, Failure>) {
        match result {
            Ok(false) => {}
            Ok(true) => {
                self.done.push(json!({ "kind": kind, "name": name }));
                if !self.as_json {
                    output::line(format_args!("{kind} {name}"));
                }
            }
            Err(failure) => {
                self.errors.push(json!({ "kind": kind, "name": name, "error": failure }));
                if !self.as_json {
                    output::failure(
                        &Failure { message: format!("{name}: {}", failure.message), ..failure },
                        false,
                    );
                }
            }
        }
    }

    pub(crate) fn finish(self) -> ExitCode {
        if self.as_json {
            let mut summary = json!({ "done": self.done, "errors": self.errors });
            // Every failed command has an `error`.
            self.errors.first().into_iter().for_each(|first| summary["error"] = first["error"].clone());
            output::json(&summary);
        }
        if self.errors.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }
}
