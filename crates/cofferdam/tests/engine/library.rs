//! The library, through its example, so that it runs with a scratch home.

use std::path::Path;

use cofferdam_testkit::Finish;
use cofferdam_testkit::engine::DEBIAN_12;

use crate::scratch;

#[test]
fn the_example_builds_an_image_and_commits_in_it() {
    let scratch = scratch().with_worktree();
    let example = Path::new(env!("CARGO_BIN_EXE_cofferdam")).with_file_name("examples/build_and_run");
    scratch.write_feature("greet", serde_json::json!({}), "echo from the library >/greeting");
    let run = |args: &[&str]| scratch.command(&example).args([DEBIAN_12, "greet"]).args(args).finish();

    let outcome =
        run(&["sh", "-c", "git commit -q --allow-empty -F /greeting; echo out; echo err >&2; exit 7"]);
    assert_eq!((outcome.status, &*outcome.stdout, &*outcome.stderr), (Some(7), "out\n", "err\n"));
    assert_eq!(scratch.git("main", &["log", "-1", "--format=%s", "task"]), "from the library");
    assert!(run(&["absent"]).stderr.contains("program_missing"));
    assert_eq!(scratch.cofferdam(&["ps", "--json"]).finish().json()["sandboxes"], serde_json::json!([]));
}
