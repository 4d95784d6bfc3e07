//! The names of refs and files need not be UTF-8.
#![cfg(target_os = "linux")]

use crate::world::{World, parked};

const NAMES: &str = r"a=$(printf 'caf\351') b=$(printf 'caf\350') c=café";
const REFS: &str = "git for-each-ref --format='%(refname) %(subject)' | grep -a caf | cat -v";

#[test]
fn branches_that_differ_in_one_such_byte_stay_apart_in_both_directions() {
    let world = World::linked();
    world.host(&format!(
        "{NAMES}; git tag $a; git tag $b; git tag $c; git tag cafz; git pack-refs --all"
    ));
    let mut sandbox = world.start();
    sandbox.inside(&format!(
        "{NAMES}; git rev-parse -q --verify $a; git rev-parse -q --verify $c; git rev-parse -q --verify cafz
        git switch -qc x$a; save one; git switch -qc x$b; save two; git push -qu origin x$b"
    ));
    sandbox.isolation.sync().unwrap();
    sandbox.host(&format!(
        "{NAMES}; git tag -d $a >/dev/null; git branch y$a"
    ));
    assert_eq!(sandbox.unsynced(REFS), world.host(REFS));
    assert_eq!(
        world.host("git status -sb | cat -v"),
        "## xcafM-h...origin/xcafM-h"
    );
    sandbox.inside(&format!("{NAMES}; git tag z$a"));
    assert_eq!(
        parked(&sandbox.finish()),
        [r"refs/cofferdam/box/tags/zcaf\351 NotABranch"]
    );

    let mut sandbox = world.start();
    sandbox.inside(&format!(
        "{NAMES}; git rev-parse @{{u}} z$a >/dev/null; git switch -q x$a; save three"
    ));
    assert_eq!(
        sandbox.finish().repository.unwrap().branch.unwrap(),
        r"xcaf\351"
    );
    let branches = world.host(&format!("{REFS} | grep heads/x"));
    assert_eq!(branches, "refs/heads/xcafM-h two\nrefs/heads/xcafM-i three");
}

#[test]
fn such_files_are_synced_stored_and_told_apart() {
    let world = World::linked();
    world.host(&format!(
        "{NAMES}; mkdir -p ../main/.git/hooks; touch ../main/.git/hooks/$a; mkdir -p .claude/hooks; ln -s $a .claude/hooks/$b; echo .claude >>../main/.git/info/exclude"
    ));
    world.start().unsynced(&format!(
        "{NAMES}; mkdir .github; save .github/$a; save .github/$b"
    ));
    let summary = world.recover();
    let names = [r".github/caf\350", r".github/caf\351"];
    assert_eq!(Vec::from_iter(summary.sensitive_files.keys()), names);
    assert_eq!(summary.repository.unwrap().changed_files, names);
    assert_eq!(world.host("git status -s"), "");
}
