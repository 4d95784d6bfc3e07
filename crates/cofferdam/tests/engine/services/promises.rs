//! The promises of docs/security.md, for a service whose root is the machine's.

use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use cofferdam_testkit::engine::{self, DEBIAN_12, docker};
use cofferdam_testkit::web::{BANNER, MockWeb, reply};
use cofferdam_testkit::{Background, Finish, eventually, signal};
use rustix::process::Signal;

use super::{OPEN_SETTINGS, STUBBORN, assert_has, exec, run, stack, status, with_images};

const CANARY: &str = "canary-91b7c40e2d55";
const WORKER: &str = "services:
  worker:
    image: <TOOLS>
    command: sleep 600
    working_dir: /app
    volumes: ['.:/app', './.env:/settings']";

#[test]
fn a_bind_carries_the_guards_and_masks_for_any_user() {
    let scratch = stack(WORKER);
    scratch.write("work/.env", format!("TOKEN={CANARY}\n"));
    scratch.write("home/canary", CANARY);
    let started = run(&scratch, &["--detach"], "sleep 600").finish();
    started.ok();
    assert_has(
        &started.stderr,
        &["worker goes without its bind of .env", "--show .env"],
    );
    let inside = |script: &str| exec(&scratch, &["--service=worker"], script).finish();

    let (home, main) = (scratch.path("home"), scratch.path("main"));
    let script =
        format!("cat README .env; ls -d /settings {home:?} {main:?} /run/*.sock 2>/dev/null || :");
    assert_eq!(inside(&script).ok(), "one");
    for attempt in [
        "echo >>.git",
        "rm .git",
        "mv .git moved",
        "umount .env",
        "rm .env",
    ] {
        assert_ne!(inside(attempt).status, Some(0), "{attempt}");
    }

    // As an editor saves.
    scratch.write("saved", format!("TOKEN={CANARY}\n"));
    std::fs::rename(scratch.path("saved"), scratch.path("work/.env")).unwrap();
    eventually("the mask is back", || {
        inside("mountpoint -q .env").status == Some(0)
    });
    assert_eq!(inside("cat .env").ok(), "");

    let script = "cp /bin/true made; chown 999 made; chmod 700 made; mkdir folder
        for mode in u+s g+s; do chmod $mode made 2>/dev/null || echo refused; done
        python3 -c 'import os; os.open(\"opened\", os.O_CREAT, 0o4755)' 2>/dev/null || echo refused";
    assert_eq!(inside(script).ok(), "refused\nrefused\nrefused");
    let control = "cp /bin/true /tmp/made; chmod u+s /tmp/made; test -u /tmp/made";
    exec(&scratch, &["--root"], control).ok();
    assert_eq!(inside(OPEN_SETTINGS).ok(), "");
    assert_eq!(exec(&scratch, &["--root"], OPEN_SETTINGS).ok(), "");

    scratch.cofferdam(&["stop"]).ok();
    let owner = |path| scratch.path(path).metadata().unwrap().uid();
    assert_eq!(
        [owner("work/made"), owner("work/folder")],
        [owner("home"); 2]
    );
}

#[test]
fn the_probes_find_what_a_plain_container_leaves_open() {
    // A rootless engine has no uid that could open them.
    let unmasked = (engine::name() != "podman").then_some("--security-opt=systempaths=unconfined");
    let scratch = stack("");
    scratch.write("work/.env", CANARY);
    let found = docker(&["run", "--rm", "--network=none", "-w", "/app"])
        .arg(format!("--volume={}:/app", scratch.path("work").display()))
        .args(unmasked)
        .args([
            DEBIAN_12,
            "sh",
            "-ec",
            &format!("cat .env; echo >>.git; {OPEN_SETTINGS}"),
        ])
        .ok();
    assert_has(&found, &[CANARY]);
    assert_eq!(
        found.contains("/proc/sys/kernel/core_pattern"),
        unmasked.is_some()
    );
}

#[test]
fn it_obeys_the_rules_and_cannot_use_the_agents_secrets() {
    let scratch = stack(
        "services:
  worker: {image: <TOOLS>, command: sleep 600, network_mode: host, environment: [KEY]}",
    );
    let web = MockWeb::start(|seen| reply(200, seen.header("host")));
    let options = ["--name=box", "--allow=open.test", "--secret=KEY=api.test"];
    let script = "busybox httpd -p 127.0.0.1:8000; echo ready; cat";
    let mut start = run(&scratch, &options, script);
    let mut running = Background::start(web.intercept(&mut start).env("KEY", CANARY));
    let agent = |script: &str| exec(&scratch, &["--name=box"], script).ok();
    let service = |script: &str| exec(&scratch, &["--name=box", "--service=worker"], script).ok();

    let script = "curl -sS https://open.test --noproxy '*'; echo; curl -s http://closed.test -o /dev/null -w '%{http_code}'";
    assert_eq!(service(script), "open.test\n403");
    let script = "echo ${KEY-unset}; grep -c '^eth0.00000000' /proc/net/route || :; grep CapBnd /proc/self/status";
    assert_eq!(service(script), "unset\n0\nCapBnd:\t00000000200405fb");

    // It shares the agent's localhost, but for the ports that lead to the broker.
    let (placeholder, proxy) = (agent("echo $KEY"), agent("echo $https_proxy"));
    let call = format!(
        "curl -s https://api.test -H 'Authorization: Bearer {placeholder}' -o /dev/null -w '%{{http_code}}'"
    );
    eventually("the agent's server appears", || {
        service("curl -s localhost:8000/README || :") == "one"
    });
    web.take();
    assert_eq!(service(&format!("{call} -d x || :")), "403");
    assert_eq!(
        service(&format!(
            "{call} >/dev/null; {call} --noproxy '' -x {proxy} || :"
        )),
        "000"
    );
    let has_secret = || {
        web.take()
            .iter()
            .any(|it| it.header("authorization").contains(CANARY))
    };
    assert!(!has_secret());
    assert_eq!(agent(&format!("{call} -x {proxy}")), "200");
    assert!(has_secret());
    scratch
        .cofferdam(&["net", "--name=box", "allow", "later.test:2222"])
        .ok();
    assert_eq!(
        service("head -1 </dev/tcp/later.test/2222").trim_end(),
        BANNER
    );
    assert_has(
        &scratch.cofferdam(&["net", "--name=box", "log"]).ok(),
        &["closed.test"],
    );
    assert_eq!(running.status(), Some(0));
}

#[test]
fn a_file_that_was_changed_inside_waits_for_the_users_word() {
    let compose = "services:\n  worker: {image: <TOOLS>, command: sleep 600}\n";
    let scratch = stack(compose);
    let added = with_images("  added: {image: <REDIS>}");
    run(&scratch, &[], &format!("echo '{added}' >>compose.yaml")).ok();
    let names = "getent hosts worker added | grep -o '[a-z]*$' || :";
    let held = run(&scratch, &[], names).finish();
    assert_eq!(held.ok(), "worker");
    assert_has(&held.stderr, &["compose.yaml", "until you agree"]);
    scratch.cofferdam(&["trust", "--changes"]).ok();
    assert_eq!(run(&scratch, &[], names).ok(), "worker\nadded");
}

#[test]
fn it_ends_with_its_supervisor_and_its_files_are_the_users() {
    let scratch = stack(
        &WORKER
            .replace("sleep 600", &format!("[sh, -c, {STUBBORN:?}]"))
            .replace(", './.env:/settings'", ""),
    );
    run(&scratch, &["--detach"], "sleep 600").ok();
    eventually("it writes", || scratch.path("work/beats").exists());
    signal(
        status(&scratch)["pid"].to_string().parse().unwrap(),
        Signal::KILL,
    );
    let beats = || scratch.path("work/beats").metadata().unwrap();
    eventually("it is silent, and its file is handed back", || {
        let before = beats().len();
        std::thread::sleep(Duration::from_millis(500));
        beats().len() == before && beats().uid() == scratch.path("home").metadata().unwrap().uid()
    });
    let name = status(&scratch)["name"].as_str().unwrap().to_owned();
    scratch.cofferdam(&["rm"]).ok();
    assert_eq!(super::containers(&scratch, &name), [""; 0]);
}
