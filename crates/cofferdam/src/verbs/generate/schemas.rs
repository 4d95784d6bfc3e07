//! JSON schemas, made from the types that are read and printed.

use cofferdam_image::{Built, Event};
use cofferdam_launch::{BuildOutcome, Config};
use cofferdam_supervisor::Status;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::json;

use crate::answers;

type Describe = fn(&mut SchemaGenerator) -> Schema;

/// Each is named for its command.
const OUTPUTS: &[(&str, Describe)] = &[
    ("attach", answers::Ended::json_schema),
    ("build", BuildOutcome::<Built>::json_schema),
    (
        "build-dry-run",
        BuildOutcome::<cofferdam_image::Preview>::json_schema,
    ),
    ("build-event", Event::json_schema),
    ("checkpoints", answers::Checkpoints::json_schema),
    ("config", answers::Configured::json_schema),
    ("diff", cofferdam_git::Diff::json_schema),
    ("doctor", answers::Examined::json_schema),
    ("error", answers::Failed::json_schema),
    ("exec", answers::Ended::json_schema),
    ("feature-lint", answers::Linted::json_schema),
    ("feature-new", answers::Written::json_schema),
    ("feature-package", answers::Written::json_schema),
    ("feature-publish", answers::Publication::json_schema),
    ("feature-test", answers::Tested::json_schema),
    ("feature-test-event", answers::TestEvent::json_schema),
    ("generate-man", answers::Written::json_schema),
    ("init", answers::Initialised::json_schema),
    ("logs", answers::Logged::json_schema),
    (
        "logs-signatures",
        cofferdam_supervisor::Signature::json_schema,
    ),
    ("merge", cofferdam_git::Merged::json_schema),
    ("net-allow", answers::Allowed::json_schema),
    ("net-log", cofferdam_broker::log::Entry::json_schema),
    ("net-ports", answers::Ports::json_schema),
    ("net-publish", answers::Ports::json_schema),
    ("net-suggest", answers::Suggested::json_schema),
    ("path", answers::Located::json_schema),
    ("prune", answers::TornDown::json_schema),
    ("ps", answers::Listed::json_schema),
    ("resume", answers::Ended::json_schema),
    ("resume-detach", answers::Detached::json_schema),
    ("rm", answers::TornDown::json_schema),
    ("run", answers::Ended::json_schema),
    ("run-detach", answers::Detached::json_schema),
    ("run-dry-run", cofferdam_launch::Preview::json_schema),
    ("send", answers::Sent::json_schema),
    ("stop", answers::TornDown::json_schema),
    ("sync", answers::Synced::json_schema),
    ("top", answers::Listed::json_schema),
    ("trust", answers::Trust::json_schema),
    ("undo", cofferdam_git::Restored::json_schema),
    ("wait", Status::json_schema),
    ("wrap", answers::Wrapped::json_schema),
];

pub(super) fn config() -> String {
    format!(
        "{:#}\n",
        SchemaSettings::draft07()
            .into_generator()
            .into_root_schema_for::<Config>()
            .as_value()
    )
}

pub(super) fn output() -> String {
    let mut generator = SchemaSettings::draft2020_12()
        .for_serialize()
        .into_generator();
    for (name, describe) in OUTPUTS {
        let schema = describe(&mut generator);
        generator
            .definitions_mut()
            .insert((*name).to_owned(), schema.into());
    }
    let each: Vec<_> = OUTPUTS
        .iter()
        .map(|(name, _)| json!({ "$ref": format!("#/$defs/{name}") }))
        .collect();
    let schema = json!({
        "$schema": generator.settings().meta_schema,
        "title": "What cofferdam prints with --json",
        "description": "Each line is one of these objects. Events go to stderr. Later releases may add members.",
        "anyOf": each,
        "$defs": generator.take_definitions(true),
    });
    format!("{schema:#}\n")
}
