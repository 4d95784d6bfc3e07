//! Puts what the host says of its terminal, language and clock in a form that the image can use.

use std::io::Read;
use std::path::Path;

use cofferdam_wire::{Environment, ZONE_RULE_VARIABLE};

const TERMINFO: [&str; 4] = [
    "/etc/terminfo",
    "/lib/terminfo",
    "/usr/share/terminfo",
    "/usr/lib/terminfo",
];
/// Every terminal that has a name of its own also acts as these.
const COMMON_TERMINALS: [&str; 2] = ["xterm-256color", "xterm"];
const LOCALES: &str = "/usr/lib/locale";
/// The archive's names come before its data.
const ARCHIVE_HEAD: u64 = 256 << 10;

pub(crate) fn fit(env: &mut Environment) {
    let text = |env: &Environment, name: &str| Some(env.get(name)?.to_str()?.to_owned());
    if text(env, "TERM").is_some_and(|name| !has_terminal(&name))
        && let Some(common) = COMMON_TERMINALS.into_iter().find(|it| has_terminal(it))
    {
        env.insert("TERM".into(), common.into());
    }
    for (name, value) in env.iter_mut() {
        if (name == "LANG" || name.starts_with("LC_")) && value.to_str().is_some_and(lacks_locale) {
            *value = "C.UTF-8".into();
        }
    }
    let zone = text(env, "TZ").unwrap_or_default();
    let file = Path::new("/usr/share/zoneinfo").join(zone.trim_start_matches(':'));
    if let Some(rule) = env.remove(ZONE_RULE_VARIABLE).filter(|_| !file.is_file()) {
        env.insert("TZ".into(), rule);
    }
}

fn has_terminal(name: &str) -> bool {
    let entry = Path::new(name.get(..1).unwrap_or_default()).join(name);
    TERMINFO
        .iter()
        .any(|top| Path::new(top).join(&entry).is_file())
}

/// Only glibc has such a folder, and only it minds a name that it does not know.
fn lacks_locale(name: &str) -> bool {
    if ["", "C", "POSIX", "C.UTF-8"].contains(&name) || !Path::new(LOCALES).is_dir() {
        return false;
    }
    let usual = match name.split_once('.') {
        Some((language, set)) => format!("{language}.{}", set.to_lowercase().replace('-', "")),
        None => name.to_owned(),
    };
    let mut names = Vec::new();
    // Most images have no archive.
    let _ = std::fs::File::open(Path::new(LOCALES).join("locale-archive"))
        .and_then(|archive| archive.take(ARCHIVE_HEAD).read_to_end(&mut names));
    let is_archived = names
        .split(|byte| *byte == 0)
        .any(|it| it == usual.as_bytes());
    !(is_archived
        || [name, &usual]
            .iter()
            .any(|it| Path::new(LOCALES).join(it).is_dir()))
}
