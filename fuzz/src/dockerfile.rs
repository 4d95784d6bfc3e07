//! A project's Dockerfile, and its ignore file.

#[path = "../../crates/project/src/dockerfile/arguments.rs"]
mod arguments;
#[path = "../../crates/project/src/dockerfile/needs.rs"]
mod needs;
#[path = "../../crates/project/src/dockerfile/patterns.rs"]
mod patterns;

use std::path::Path;

use indexmap::IndexMap;

use self::patterns::Patterns;

pub(crate) fn check(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    if let Some(ignored) = text.strip_prefix('!') {
        return try_on_paths(Patterns::ignore_file(ignored));
    }
    let args = IndexMap::from([("GIVEN".to_owned(), "given".to_owned())]);
    let Ok(all) = needs::needs(&text, &args, None) else {
        return;
    };
    assert!(all.images.contains(&all.base));
    // A target narrows what is built, and hides no request.
    if let Ok(part) = needs::needs(&text, &args, Some("one")) {
        assert!(all.images.starts_with(&part.images) && all.sources.starts_with(&part.sources));
        assert_eq!(all.entitlements, part.entitlements);
    }
    try_on_paths(Patterns::sources(&all.sources));
}

fn try_on_paths(patterns: Result<Patterns, String>) {
    let Ok(patterns) = patterns else { return };
    let (folder, file) = (Path::new("a"), Path::new("a/b.c"));
    // A walk skips a folder on the word of these two.
    match (patterns.matches(folder), patterns.matches(file)) {
        (false, true) => assert!(patterns.may_match_below(folder)),
        (true, false) => assert!(patterns.may_except_below(folder)),
        _ => {}
    }
}

pub(crate) fn samples() -> Vec<Vec<u8>> {
    crate::texts(&[
        "# syntax=a/b\nARG A=x GIVEN\nARG B=\"${A:-$GIVEN}${C+y}\"\nARG A=$A$A\nFROM $A:${B} AS one\n\
         COPY a/* $B/c /d\nFROM one\nRUN --network=host --mount=type=bind,src=a \\\n true\n",
        "# escape=`\r\nFROM a\r\nONBUILD ADD [\"a\", \"b\"]\r\nCOPY --from=b <<-E /c\r\n\tx\r\n\tE\r\n",
        "!# a comment\n*\n!a/**.c\n/a/[b-d].?\n**/{x}\\*\n",
    ])
}
