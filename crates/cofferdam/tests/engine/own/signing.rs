//! The host's real ssh-keygen and gpg sign what is committed inside.

use cofferdam_testkit::engine::DEBIAN_12;
use cofferdam_testkit::{Finish, Scratch};

use super::{inside, recipe, state_holds};
use crate::scratch;

fn with_key(script: &str) -> Scratch {
    let scratch = scratch().with_worktree();
    scratch.command("sh").args(["-ec", script]).ok();
    scratch
}

const SSH: &str = "ssh-keygen -qt ed25519 -N '' -f ~/key; echo \"test@example.invalid $(cat ~/key.pub)\" >~/signers
git config --global gpg.format ssh; git config --global user.signingkey '~/key'
git config --global gpg.ssh.allowedSignersFile ~/signers";

fn signs(scratch: &Scratch) {
    let shown = recipe(scratch, "Sign commits", DEBIAN_12).ok();
    let tree = scratch.git("work", &["rev-parse", "HEAD:"]);
    assert!(
        shown.ends_with(&format!("commit {tree:.12} Signed inside")),
        "{shown}"
    );
    inside(
        scratch,
        &[],
        "git tag -sm Release v1; seq 20000 | git commit -q --allow-empty -F -",
    )
    .ok();
    scratch.git("work", &["verify-commit", "HEAD"]);
    let tag = scratch.git("work", &["for-each-ref", "--format=%(objectname)", "**/v1"]);
    scratch.git("work", &["verify-tag", &tag]);
    assert_eq!(
        scratch
            .cofferdam(&["logs", "--signatures"])
            .ok()
            .lines()
            .count(),
        3
    );
    let first = scratch.cofferdam(&["logs", "--signatures", "--json"]).ok();
    assert!(
        first.contains(&format!(r#""kind":"commit","object":"{tree}""#)),
        "{first}"
    );
    assert!(!state_holds(scratch, "PRIVATE KEY"));
}

#[test]
fn with_ssh() {
    signs(&with_key(SSH));
}

#[test]
fn with_gpg() {
    let scratch = with_key(
        "gpg --batch --passphrase '' --quick-generate-key 'Test User <test@example.invalid>' ed25519",
    );
    let outcome = std::panic::catch_unwind(|| signs(&scratch));
    scratch.command("gpgconf").args(["--kill", "all"]).ok();
    outcome.unwrap();
}

#[test]
fn nothing_else_is_signed_and_nothing_for_a_user_who_does_not_sign() {
    let scratch = with_key(SSH);
    let sign = |options: &[&str], text: &str| {
        let script = format!("{text} | /.cofferdam/guest --status-fd=2 -bsau any");
        inside(&scratch, options, &script)
            .finish()
            .stdout
            .contains("BEGIN SSH SIGNATURE")
    };
    let commit = "git cat-file commit HEAD";
    assert!(!sign(&[], commit));
    scratch.git("work", &["config", "commit.gpgsign", "true"]);
    assert!(sign(&[], commit) && !sign(&[], "echo I owe you") && !sign(&["--no-sign"], commit));
    inside(
        &scratch,
        &["--no-sign"],
        "git commit --allow-empty -m plain",
    )
    .ok();

    std::fs::remove_file(scratch.path("home/key")).unwrap();
    let failed = inside(&scratch, &[], "git commit --allow-empty -m lost").finish();
    assert!(
        failed.status != Some(0) && failed.stderr.contains("--no-sign"),
        "{failed:?}"
    );
}
