//! `prune`, beside builds and after them.

use std::fs;

use cofferdam_testkit::engine::DEBIAN_12;
use cofferdam_testkit::{Finish, Scratch};
use serde_json::json;

use super::{Flavour, answer, build, inside, salt, through_shim};
use crate::fleet::PRUNING;
use crate::scratch;

/// Its ID and its tag.
fn fresh_image(scratch: &Scratch) -> (String, String) {
    scratch.write_feature("word", json!({}), &format!("echo mine >/word # {}", salt()));
    let outcome = build(
        scratch,
        Flavour::Classic,
        &["--base", DEBIAN_12, "--feature=word"],
    )
    .finish();
    (
        answer(&outcome).0,
        outcome.json()["tag"].as_str().unwrap().to_owned(),
    )
}

#[test]
fn prune_takes_no_image_from_under_a_build() {
    let _turn = PRUNING.lock();
    let scratch = scratch();
    let (base, tag) = fresh_image(&scratch);
    scratch.write_feature("a", json!({}), "true");
    let mut raced = build(
        &scratch,
        Flavour::Classic,
        &["--base", &base, "--feature=a"],
    );
    let prune = format!("'{}' prune >../pruned 2>&1", raced.get_program().display());
    through_shim(
        &scratch,
        &mut raced,
        &format!("[ \"$1\" != build ] || {{ \"${{0##*/}}\" \"$@\" && {prune}; exit; }}"),
    );

    assert_eq!(inside(&answer(&raced.finish()).0, "cat /word"), "mine");
    assert!(scratch.read("pruned").contains("images are kept"));
    assert!(scratch.cofferdam(&["prune"]).ok().contains(&tag));
}

#[test]
fn prune_finds_our_images_without_the_cache() {
    let _turn = PRUNING.lock();
    let scratch = scratch();
    let (_, tag) = fresh_image(&scratch);
    fs::remove_dir_all(scratch.path("home/.cache/cofferdam")).unwrap();
    assert_eq!(scratch.cofferdam(&["prune"]).ok(), format!("image {tag}"));
}

#[test]
fn an_earlier_releases_lock_file_still_proves_that_an_image_is_ours() {
    let _turn = PRUNING.lock();
    let scratch = scratch();
    let (_, tag) = fresh_image(&scratch);
    fs::remove_dir_all(scratch.path("home/.local/state/cofferdam/images")).unwrap();
    assert_eq!(scratch.cofferdam(&["prune", "--dry-run"]).ok(), "");

    scratch.write(
        format!(
            "home/.cache/cofferdam/images-1/{}.lock",
            tag.rsplit(':').next().unwrap()
        ),
        "",
    );
    assert_eq!(
        scratch.cofferdam(&["prune", "--dry-run"]).ok(),
        format!("image {tag}")
    );
    fs::remove_dir_all(scratch.path("home/.cache/cofferdam")).unwrap();
    assert_eq!(scratch.cofferdam(&["prune"]).ok(), format!("image {tag}"));
}
