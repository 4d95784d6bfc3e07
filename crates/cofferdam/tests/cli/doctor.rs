//! What `doctor` says when it cannot start a sandbox.

use cofferdam_testkit::Finish;

use crate::scratch;

#[test]
fn each_missing_part_is_named_with_its_remedy() {
    let scratch = scratch();
    scratch.write_program("bin/git", "#!/bin/sh\necho git version 2.9.5\n");
    scratch.write_program(
        "bin/docker",
        "#!/bin/sh\necho Cannot connect to the Docker daemon >&2; exit 1\n",
    );
    let outcome = scratch
        .cofferdam(&["doctor", "--engine=docker"])
        .env("PATH", scratch.path("bin"))
        .finish();
    assert_eq!(outcome.status, Some(1));
    for words in [
        "FAIL  engine",
        "FAIL  git     cannot use git: `git 2.9.5` is too old",
        "hint: start Docker",
    ] {
        assert!(outcome.stdout.contains(words), "{outcome:#?}");
    }
}
