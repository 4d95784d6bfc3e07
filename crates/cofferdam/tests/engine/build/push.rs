//! `build --push`, against a real registry on the engine's loopback.

use std::fs;

use cofferdam_testkit::{Finish, Registry};

use super::{Flavour, answer, build, salt};
use crate::scratch;

#[test]
fn a_push_gives_the_registrys_digest_and_happens_once() {
    let scratch = scratch();
    let registry = Registry::for_engine(&scratch);
    scratch.write("work/file", salt());
    scratch.write("work/Dockerfile", "FROM scratch\nCOPY file /\n");
    let push = |name: &str| {
        let repository = format!("{}/{name}", registry.address);
        build(
            &scratch,
            Flavour::Classic,
            &[
                "--dockerfile",
                "Dockerfile",
                "--user",
                "7",
                "--push",
                &repository,
            ],
        )
        .finish()
    };
    let uploads = || scratch.read("registry.log").matches("\"PUT ").count();

    let first = push("team/image");
    let short = &answer(&first).0["sha256:".len()..][..12];
    let tags = "store/docker/registry/v2/repositories/team/image/_manifests/tags";
    let stored = scratch.read(format!("{tags}/{short}/current/link"));
    let pushed = &first.json()["pushed"];
    assert_eq!(
        pushed["digest"],
        format!("{}/team/image@{stored}", registry.address)
    );
    assert_eq!(pushed["skipped"], false);

    let before = uploads();
    let second = &push("team/image").json()["pushed"];
    assert_eq!(
        (&second["digest"], &second["skipped"]),
        (&pushed["digest"], &true.into())
    );
    assert!(before > 0 && uploads() == before);

    // The engine still remembers the digest that the registry has lost.
    fs::remove_dir_all(scratch.path(tags)).unwrap();
    assert_eq!(push("team/image").json()["pushed"]["skipped"], false);
    let other = &push("other").json()["pushed"];
    assert!(
        other["digest"]
            .as_str()
            .unwrap()
            .starts_with(&format!("{}/other@sha256:", registry.address))
    );
    assert_eq!(
        push("team/image:tagged").json()["error"]["code"],
        "invalid_tag"
    );

    let repository = format!("{}/team/image", registry.address);
    drop(registry);
    let unreachable = build(
        &scratch,
        Flavour::Classic,
        &["--base", &answer(&first).0, "--push", &repository],
    )
    .finish();
    assert_eq!(unreachable.json()["error"]["code"], "push_failed");
}
