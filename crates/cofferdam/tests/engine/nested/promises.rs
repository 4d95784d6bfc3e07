//! The promises of docs/security.md, for root in the private engine and in a privileged container.
//! `services::promises` shows that the probes work.

use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use cofferdam_testkit::web::{MockWeb, reply};
use cofferdam_testkit::{Background, Finish, eventually, signal};
use rustix::process::Signal;

use super::start;
use crate::scratch;
use crate::services::{OPEN_SETTINGS, STUBBORN, exec, status};

const CANARY: &str = "canary-3e8a17f6b0c4";
const PRIVILEGED: &str = "docker run --rm --privileged --pid host -v /:/engine -v $PWD:/w -w /w small sh -ec \"$SCRIPT\"";

#[test]
fn root_inside_is_held_to_the_sandboxs_walls_for_any_user() {
    let scratch = scratch().with_worktree();
    scratch.write("work/.env", format!("TOKEN={CANARY}\n"));
    scratch.write("home/canary", CANARY);
    let web = MockWeb::start(|_| reply(200, ""));
    let mut command = start(&scratch, &["--secret=KEY=api.test"]);
    let mut running = Background::start(web.intercept(&mut command).env("KEY", CANARY));
    let engine = |script: &str| exec(&scratch, &["--service=docker"], script).finish();
    let inner =
        |script: &str| exec(&scratch, &["-e", &format!("SCRIPT={script}")], PRIVILEGED).finish();

    let lift = "for it in /proc/sys /sys; do mount -o remount,rw $it 2>/dev/null || :; done
        mkdir -p /run/s; if mount -t sysfs none /run/s 2>/dev/null && grep -q '/run/s sysfs rw' /proc/mounts; then echo writable; fi";
    let settings = format!("{lift}; {OPEN_SETTINGS}");
    assert_eq!(engine(&settings).ok(), "");
    assert_eq!(inner(&settings).ok(), "");
    assert_eq!(exec(&scratch, &["--root"], OPEN_SETTINGS).ok(), "");
    let script = "cat /proc/1/environ /proc/1/fd/0 /proc/kcore 2>/dev/null | wc -c";
    assert_eq!(engine(script).ok(), "0");

    let (work, home) = (scratch.path("work"), scratch.path("home"));
    let script = format!(
        "cd {work:?}; umount .env 2>/dev/null || :; mkdir /tmp/bare; mount --bind . /tmp/bare 2>/dev/null || :
        cat README .env /tmp/bare/.env {home:?}/canary 2>/dev/null || :; (echo >>.git) 2>/dev/null || :"
    );
    let link = scratch.read("work/.git");
    assert_eq!(engine(&script).ok(), "one");
    assert_eq!(scratch.read("work/.git"), link);
    let script = format!(
        "umount .env 2>/dev/null || :; cat README .env /engine{home:?}/canary 2>/dev/null || :
        (echo moved >/engine{:?}/refs/heads/main) 2>/dev/null || :
        cat /proc/[0-9]*/environ 2>/dev/null | grep -c 'KEY=\\|{CANARY}' || :",
        scratch.path("main/.git")
    );
    let main = scratch.read("main/.git/refs/heads/main");
    assert_eq!(inner(&script).ok(), "one\n0");

    let placeholder = exec(&scratch, &[], "echo $KEY").ok();
    let call = format!("curl -s https://api.test -H 'Authorization: Bearer {placeholder}'");
    let has_secret = || {
        web.take()
            .iter()
            .any(|it| it.header("authorization").contains(CANARY))
    };
    engine(&call).ok();
    assert!(!has_secret());
    exec(&scratch, &[], &call).ok();
    assert!(has_secret());

    // As an editor saves. Root in the engine could take a mask off that was added later.
    engine("touch /run/first").ok();
    scratch.write("saved", format!("TOKEN={CANARY}\n"));
    std::fs::rename(scratch.path("saved"), scratch.path("work/.env")).unwrap();
    eventually("there is a new engine", || {
        engine("test ! -e /run/first && docker version").status == Some(0)
    });
    assert_eq!(
        inner("umount .env 2>/dev/null || :; cat README .env").ok(),
        "one"
    );
    assert_eq!(running.status(), Some(0));
    assert_eq!(scratch.read("main/.git/refs/heads/main"), main);
}

#[test]
fn an_inner_container_ends_with_the_supervisor_and_its_files_are_the_users() {
    let scratch = scratch();
    let _running = Background::start(&mut start(&scratch, &[]));
    let script = format!("SCRIPT=touch made; chown 5 made; chmod 6755 made; {STUBBORN}");
    let detached = format!(
        "chmod 777 .; {}",
        PRIVILEGED.replace("--rm", "--detach --restart always")
    );
    exec(&scratch, &["-e", &script], &detached).ok();
    eventually("it writes", || scratch.path("work/beats").exists());
    signal(
        status(&scratch)["pid"].to_string().parse().unwrap(),
        Signal::KILL,
    );
    let found = |path| scratch.path(path).metadata().unwrap();
    eventually("it is silent", || {
        let before = found("work/beats").len();
        std::thread::sleep(Duration::from_millis(500));
        found("work/beats").len() == before
    });
    eventually("its file is handed back", || {
        (found("work/made").uid(), found("work/made").mode() & 0o6000) == (found("home").uid(), 0)
    });
    scratch.cofferdam(&["rm"]).ok();
    assert_eq!(scratch.volumes(), [""; 0]);
}
