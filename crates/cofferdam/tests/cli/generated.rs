//! The files in docs that are made from the code.

use std::path::Path;
use std::{env, fs};

use cofferdam_testkit::Finish;

use crate::scratch;

#[test]
fn the_reference_and_the_schemas_are_up_to_date() {
    let docs = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs"));
    let files: [(&str, &[&str]); 3] = [
        ("cli.md", &["reference"]),
        ("schemas/config.json", &["schema", "config"]),
        ("schemas/output.json", &["schema", "output"]),
    ];
    for (file, args) in files {
        let fresh = scratch().cofferdam(&["generate"]).args(args).ok() + "\n";
        if env::var_os("COFFERDAM_REGENERATE").is_some() {
            fs::write(docs.join(file), &fresh).unwrap();
        }
        assert!(
            fs::read_to_string(docs.join(file)).unwrap() == fresh,
            "docs/{file} is stale; run scripts/generate"
        );
    }
}

#[test]
fn a_place_that_cannot_be_written_is_named() {
    let scratch = scratch();
    scratch.write("work/file", "");
    let outcome = scratch
        .cofferdam(&["generate", "man", "file/pages"])
        .finish();
    assert!(
        outcome
            .failed(1, "unwritable_output")
            .contains("file/pages"),
        "{outcome:?}"
    );
}
