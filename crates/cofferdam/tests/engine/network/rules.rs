//! Modes, refusals, the log, and ports.

use std::io::{BufRead, BufReader};
use std::net::{TcpListener, TcpStream};
use std::process::Stdio;

use cofferdam_testkit::engine::DEBIAN_12;
use cofferdam_testkit::web::MockWeb;
use cofferdam_testkit::{Finish, eventually, signal};
use rustix::process::Signal;
use serde_json::json;

use super::{Site, greet};
use crate::scratch;

fn site(options: &str) -> Site {
    Site::new(scratch(), DEBIAN_12, options, MockWeb::start(greet))
}

/// With the proxy variables, and without.
const BOTH_WAYS: &str = "get() { curl -sS \"$1\" 2>&1; curl -sS --noproxy '*' \"$1\" 2>&1; true; }";

#[test]
fn the_command_in_a_refusal_lifts_it_at_once_and_for_later_runs() {
    let site = site("--net allowlist --allow a.test --allow bad.test --deny bad.test");
    let get = |url: &str| site.run(&format!("{BOTH_WAYS}; get {url}")).finish();
    let local = format!("localhost:{}", site.web.port());
    let hold = site.hold();
    assert_eq!(get("https://a.test").ok(), "hello a.test\nhello a.test");
    site.web.take();

    let refused = get("http://b.test");
    let command = "cofferdam net allow --name box b.test";
    assert_eq!(
        refused
            .stdout
            .lines()
            .filter(|line| line.ends_with(command))
            .count(),
        2,
        "{refused:?}"
    );
    assert!(
        get("https://b.test").stdout.contains("403")
            && get("http://bad.test").stdout.contains("deny rule")
    );
    let closed = get(&local);
    assert!(
        closed.stdout.contains("Failed to connect") && closed.stderr.contains(command),
        "{closed:?}"
    );
    assert!(site.web.take().is_empty());

    site.scratch
        .cofferdam(&command.split(' ').skip(1).collect::<Vec<_>>())
        .ok();
    site.net(&["allow", &local]).ok();
    site.net(&["allow", "bad.test"])
        .finish()
        .failed(1, "network_conflict");
    assert_eq!(get("https://b.test").ok(), "hello b.test\nhello b.test");
    assert_eq!(get(&local).ok(), format!("hello {local}\nhello {local}"));
    drop(hold);

    site.net(&["allow", "c.test"]).ok();
    let restarted = get("http://b.test; get http://c.test; get http://d.test").ok();
    let hellos: Vec<_> = restarted
        .lines()
        .filter(|line| line.starts_with("hello"))
        .collect();
    assert_eq!(
        hellos,
        [
            "hello b.test",
            "hello b.test",
            "hello c.test",
            "hello c.test"
        ]
    );

    let log = site.log();
    assert_eq!(
        (&log[0]["host"], &log[0]["verdict"]),
        (&json!("a.test"), &json!("allowed"))
    );
    assert!(
        log[0]["sent"].as_u64() > Some(100) && log[0]["received"].as_u64() > Some(100),
        "{}",
        log[0]
    );
    // Plain reads may share a connection.
    let unshared = log
        .iter()
        .filter(|entry| entry["port"] != 80 || entry["verdict"] != "allowed");
    assert_eq!(unshared.count(), 14, "{log:#?}");
    let suggested = site.net(&["suggest", "--json"]).finish().json();
    assert_eq!(
        suggested,
        json!({ "allow": ["a.test", "b.test", "c.test", local], "refused": ["d.test"] })
    );
    site.scratch.write(
        "home/.config/cofferdam/config.toml",
        site.net(&["suggest"]).ok(),
    );
    let plan = site
        .scratch
        .cofferdam(&[
            "run",
            "--dry-run",
            "--json",
            "--image",
            DEBIAN_12,
            "-c",
            ":",
        ])
        .finish();
    assert_eq!(plan.json()["network"]["allow"], suggested["allow"]);
}

#[test]
fn only_direct_mode_has_a_route_and_no_other_reaches_an_unnamed_port_of_the_host() {
    for (mode, reason) in [
        ("public", "private_address"),
        ("allowlist", "private_address"),
        ("none", "network_off"),
    ] {
        let site = site(&format!("--rm --net {mode}"));
        let port = site.web.port();
        let script =
            format!("tail -n +2 /proc/net/route; curl -si --noproxy '' http://127.0.0.1:{port}/");
        let answer = site.run(&script).ok();
        assert!(
            answer.starts_with("HTTP/1.1 403") && answer.contains(reason),
            "{mode}: {answer}"
        );
        assert!(site.web.take().is_empty());
    }
    let named = site("--rm --allow localhost:PORT");
    let script = format!(
        "curl -s --noproxy '' http://127.0.0.1:{}/",
        named.web.port()
    );
    assert!(named.run(&script).ok().starts_with("hello"));

    // It has no such mode.
    if cofferdam_testkit::engine::is_native() {
        return;
    }
    let direct = site("--rm --net direct")
        .run("tail -n +2 /proc/net/route; echo \"proxy=$https_proxy.\"")
        .finish();
    assert!(
        direct.ok().starts_with("eth0") && direct.ok().ends_with("proxy=."),
        "{direct:?}"
    );
    assert!(
        direct.stderr.contains("--net direct: no rule"),
        "{direct:?}"
    );
}

#[test]
fn a_published_port_moves_to_a_free_one_if_it_is_taken() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let (busy, free) = (
        taken.local_addr().unwrap().port(),
        TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap()
            .port(),
    );
    let site = site(&format!("--rm --publish {busy}:3000 --publish {free}:3000"));
    site.net(&["ports"]).finish().failed(1, "unknown_sandbox");
    let _hold = site.hold();
    let server = r#"perl -MSocket -e 'socket S, AF_INET, SOCK_STREAM, 0; bind S, sockaddr_in 3000, INADDR_LOOPBACK;
        listen S, 5; mkdir "up"; for (1..3) { accept C, S; print C "inside\n"; close C }'"#;
    let server = site
        .run(server)
        .stdin(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    eventually("the server listens", || {
        site.scratch.path("work/up").exists()
    });
    assert_eq!(
        site.run("curl -s --http0.9 localhost:3000 || true").ok(),
        "inside"
    );

    let ports = site.net(&["ports", "--json"]).finish().json();
    let ports = ports["ports"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| u16::try_from(it["host_port"].as_u64().unwrap()));
    let ports: Vec<u16> = ports.map(Result::unwrap).collect();
    assert!(
        ports.len() == 2 && ports.contains(&free) && !ports.contains(&busy),
        "{ports:?}"
    );
    for port in &ports {
        let connection = TcpStream::connect(("127.0.0.1", *port)).unwrap();
        assert_eq!(
            BufReader::new(connection).lines().next().unwrap().unwrap(),
            "inside"
        );
    }
    let told = String::from_utf8(server.wait_with_output().unwrap().stderr).unwrap();
    let moved = ports.iter().find(|port| **port != free).unwrap();
    assert!(
        told.contains(&format!("port 3000 is at localhost:{moved}")),
        "{told}"
    );
}

#[test]
fn the_same_refusals_hold_after_the_supervisor_is_killed() {
    let site = site("--net allowlist --allow a.test");
    let status = "status() { curl -so /dev/null -w '%{http_code} ' \"$@\"; }";
    let probes = format!(
        "{status}; status http://a.test; status http://b.test; status http://a.test:8080
        unset http_proxy HTTP_PROXY; status http://b.test; tail -n +2 /proc/net/route"
    );
    let hold = site.hold();
    assert_eq!(site.run(&probes).ok(), "200 403 403 403 ");

    let listed =
        || site.scratch.cofferdam(&["ps", "--json"]).finish().json()["sandboxes"][0]["pid"].take();
    signal(listed().as_u64().unwrap().try_into().unwrap(), Signal::KILL);
    drop(hold);
    eventually("the supervisor is gone", || listed().is_null());
    assert_eq!(site.run(&probes).ok(), "200 403 403 403 ");
}
