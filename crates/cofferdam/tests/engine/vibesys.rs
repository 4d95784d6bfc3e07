//! The Python module in integrations/vibesys.

use std::env;
use std::path::Path;

use cofferdam_testkit::Finish;
use cofferdam_testkit::engine::DEBIAN_12;

use crate::scratch;

#[test]
fn the_python_module_passes_its_tests() {
    let scratch = scratch();
    // The caller's own project must have no part in the image.
    scratch.write(
        "work/.devcontainer/devcontainer.json",
        r#"{"features": {"./absent": {}}}"#,
    );
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../integrations/vibesys");
    let binaries = Path::new(env!("CARGO_BIN_EXE_cofferdam")).parent().unwrap();
    let mut python = scratch.command("/usr/bin/python3");
    python
        .args([
            "-B",
            "-m",
            "unittest",
            "discover",
            "--start-directory",
            folder,
        ])
        .env("BASE", DEBIAN_12);
    let outcome = python
        .env(
            "PATH",
            format!("{}:{}", binaries.display(), env::var("PATH").unwrap()),
        )
        .finish();
    outcome.ok();
    assert!(!outcome.stderr.contains("Ran 0 tests"), "{outcome:#?}");
}
