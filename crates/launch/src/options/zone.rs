//! The host's time zone, for an image that may have no zone files.

use std::path::Path;

use cofferdam_wire::{Environment, ZONE_RULE_VARIABLE};

const ZONES: &str = "/usr/share/zoneinfo";

/// Adds the zone's name, unless `env` has one, and the rule that its file ends with.
pub(super) fn add(env: &mut Environment) {
    let of_machine = || {
        let file = Path::new("/etc/localtime").read_link().ok()?;
        Some(file.to_str()?.split_once("zoneinfo/")?.1.to_owned())
    };
    let given = env.get("TZ").and_then(|name| name.to_str());
    let Some(name) = given.map(str::to_owned).or_else(of_machine) else {
        return;
    };
    let file = std::fs::read(Path::new(ZONES).join(name.trim_start_matches(':')));
    let file = file.ok().filter(|file| file.starts_with(b"TZif"));
    let rule = file
        .as_ref()
        .and_then(|file| file.rsplit(|byte| *byte == b'\n').nth(1));
    if let Some(Ok(rule)) = rule.map(str::from_utf8).filter(|rule| *rule != Ok("UTC0")) {
        env.insert("TZ".into(), name.into());
        env.insert(ZONE_RULE_VARIABLE.into(), rule.into());
    }
}
