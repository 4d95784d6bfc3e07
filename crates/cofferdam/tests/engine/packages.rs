//! One more package: from inside with no root, and from the host with it.

use cofferdam_testkit::engine::DEBIAN_12;
use cofferdam_testkit::{Finish, Scratch};

use crate::run::run;
use crate::scratch;

/// The image's one source is a folder with two packages. Each logs its script's user and variables.
const SOURCE: &str = r#"set -e
mkdir /srv/debs && cd /srv/debs
for name in one two; do
  mkdir -p $name/DEBIAN
  printf 'Package: %s\nVersion: 1\nArchitecture: all\nMaintainer: a\nDescription: a\n' $name >$name/DEBIAN/control
  printf '#!/bin/sh\n{ id -u; env; } >/var/log/%s\n' $name >$name/DEBIAN/postinst
  chmod 755 $name/DEBIAN/postinst
  dpkg-deb --build $name
  cat $name/DEBIAN/control >>Packages
  printf 'Filename: ./%s.deb\nSize: %s\nSHA256: %.64s\n\n' $name "$(wc -c <$name.deb)" "$(sha256sum $name.deb)" >>Packages
done
rm -f /etc/apt/sources.list.d/*
echo 'deb [trusted=yes] file:/srv/debs ./' >/etc/apt/sources.list
"#;

fn image(scratch: &Scratch) -> String {
    scratch.write_feature("source", serde_json::json!({}), SOURCE);
    scratch
        .cofferdam(&["build", "--base", DEBIAN_12, "--feature", "./source"])
        .ok()
}

#[test]
fn a_package_is_installed_by_its_bare_name_and_again_in_a_new_container() {
    let scratch = scratch();
    let image = image(&scratch);
    let inside = |options: &[&str], script: &str| {
        let mut command = scratch.cofferdam(&["run", "--image", &image, "--net", "none"]);
        command.args(options).args(["-c", script]).finish()
    };
    let first = inside(
        &["--env", "CANARY=1"],
        r#"install() { /.cofferdam/guest install "$@" 2>&1 | grep -o 'installed\( already\| one\)\|bare name\|no package named'; }
        install one; install one; head -1 /var/log/one; grep -c 'CANARY\|/home/agent' /var/log/one
        for name in -oA=b ./a.deb two=1 one- 'tw*' tw.; do install "$name"; done | uniq
        ls /var/log/two 2>/dev/null; grep CapEff /proc/self/status | tr -d '\t0'"#,
    );
    let expected = "installed one\ninstalled already\n0\n0\nbare name\nno package named\nCapEff:";
    assert_eq!(first.ok(), expected);
    assert!(
        first.stderr.contains("installed inside: one;"),
        "{first:#?}"
    );
    assert_eq!(inside(&[], "ls /var/log/one").stderr, "");

    let anew = inside(&["--shm-size", "999m"], "ls /var/log/one");
    assert_eq!(anew.ok(), "/var/log/one");
    assert!(
        anew.stderr
            .contains("since the limits or privileges changed"),
        "{anew:#?}"
    );

    let off = inside(
        &["--no-install"],
        "/.cofferdam/guest install two || ls /var/log/one /var/log/two",
    );
    assert!(
        off.stdout.is_empty() && off.stderr.contains("started with --no-install"),
        "{off:#?}"
    );
}

#[test]
fn root_comes_from_the_host_and_obeys_no_file_of_the_users() {
    let scratch = scratch();
    let image = image(&scratch);
    let mut start = scratch.cofferdam(&["run", "--image", &image, "--net", "none", "--detach"]);
    start.args(["--", "sleep", "600"]).ok();
    let exec = |options: &[&str], script: &str| {
        let mut command = scratch.cofferdam(&["exec"]);
        command.args(options).args(["sh", "-c", script]).finish()
    };
    let uid = exec(&[], "id -u").ok();
    let as_root = exec(
        &["--root"],
        "id -u; echo $HOME; chown 7 /srv/debs/one && echo capable",
    );
    assert_eq!(as_root.ok(), "0\n/root\ncapable");
    assert_ne!(exec(&[], "chown 8 /srv/debs/two").status, Some(0));
    // A root user's install has no capability to protect.
    if uid == "0" {
        return;
    }
    for (open, close) in [
        (
            format!("install -o {uid} /dev/null /etc/apt/apt.conf.d/own"),
            "rm /etc/apt/apt.conf.d/own",
        ),
        (
            "ln -s /home/agent/later /etc/apt/apt.conf".into(),
            "rm /etc/apt/apt.conf",
        ),
        ("chmod o+w /srv/debs".into(), "chmod o-w /srv/debs"),
    ] {
        exec(&["--root"], &open).ok();
        let refused = exec(&[], "/.cofferdam/guest install one");
        assert!(
            refused.stderr.contains("which root would obey"),
            "{open}: {refused:#?}"
        );
        exec(&["--root"], close).ok();
    }
    assert_eq!(
        exec(&[], "/.cofferdam/guest install one").ok(),
        "installed one"
    );
}

#[test]
fn a_command_can_ask_what_was_refused() {
    let scratch = scratch();
    let script =
        "/.cofferdam/guest refused; curl -s https://refused.example; /.cofferdam/guest refused";
    let said = run(
        &scratch,
        &["--rm", "--name", "box", "--net", "allowlist"],
        script,
    )
    .ok();
    assert!(
        said.starts_with("no connection has been refused\n"),
        "{said}"
    );
    assert!(
        said.contains("cofferdam net allow --name box refused.example"),
        "{said}"
    );
}
