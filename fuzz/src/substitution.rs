//! Variables in a configuration's values, and in a Feature's options.

use std::path::Path;

use cofferdam_devcontainer::config::{
    Variables, expand_container_env, expanding_word, host_variables,
};

pub(crate) fn check(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes).replace('\0', "");
    let (folder, text) = text.split_once('\n').unwrap_or(("/w", &text));
    let variables = Variables::new(Path::new("/p/c.json"), Path::new("/p"), folder);
    if variables.check_folder().is_err() {
        return;
    }

    // The user is asked about each of the host's variables that is read.
    let announced = host_variables(text);
    let expanded = variables.expand_with(text, &|name| {
        assert!(announced.iter().any(|it| it == name));
        Some("${env:\0}".into())
    });
    assert!(text.contains("${") || expanded == text);
    assert!(expanded.len() <= text.len() * 40);
    assert!(expand_container_env(text, &|_| None).len() <= text.len());

    assert_inert(&expanding_word(text));
}

/// Outside single quotes, a shell finds only `${NAME:-`, `}` and an escaped quote.
fn assert_inert(mut word: &str) {
    while !word.is_empty() {
        word = if let Some(quoted) = word.strip_prefix('\'') {
            quoted.split_once('\'').unwrap().1
        } else if let Some(variable) = word.strip_prefix("${") {
            let (name, rest) = variable.split_once(":-").unwrap();
            assert!(name.starts_with(|it: char| !it.is_ascii_digit()));
            assert!(
                name.chars()
                    .all(|it| it.is_ascii_alphanumeric() || it == '_')
            );
            rest
        } else {
            word.strip_prefix("\\'").or(word.strip_prefix('}')).unwrap()
        };
    }
}

pub(crate) fn samples() -> Vec<Vec<u8>> {
    crate::texts(&[
        "/w/${localWorkspaceFolderBasename}\n${containerWorkspaceFolder}/${devcontainerId}",
        "${localEnv:A:b:c}${env:B}${containerEnv:PATH:/bin}${containerWorkspaceFolderBasename}",
        "$A ${B:-it's} \\$C $(id) `id` ${1} ${D",
    ])
}
