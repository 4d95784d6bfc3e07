//! What holds wherever a sandbox is on another machine. Each such runtime plays these.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Stdio;
use std::thread;
use std::time::{Duration, Instant};

use cofferdam_testkit::model::{LAST_WORDS, MockModel};
use cofferdam_testkit::{Background, Finish, eventually};

use super::{Site, all_told, tell};

/// What the runtime itself says and does.
pub(super) trait Runtime {
    fn is_running(&self, container: &str) -> bool;

    fn destroy(&self, container: &str);
}

impl Site {
    /// Signals the process that holds the present connection, once there is one.
    fn cut(&self, supervisor: u64, signal: &str) {
        let script =
            format!("pid=$(pgrep -P {supervisor} -f 'guest joi[n]') && kill -{signal} $pid");
        eventually("there is a connection", || {
            self.command("sh", &["-c", &script]).finish().status == Some(0)
        });
    }
}

/// Lines go in on stdin and through a connection to the host's server, which echoes them.
pub(super) fn no_byte_is_lost_in_a_cut(site: &Site) {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    thread::spawn(move || {
        let (connection, _) = server.accept().unwrap();
        std::io::copy(&mut &connection, &mut &connection)
    });
    let script = format!(
        "bash -c 'exec 3<>/dev/tcp/127.0.0.1/{port} 4<&0; echo ready; cat <&4 >&3 & sed -u /^end/q <&3'"
    );
    let mut run = site.run(&["--allow", &format!("localhost:{port}")], &script);
    let mut held = Background::start(run.stderr(Stdio::piped()));
    let (mut input, output) = (held.0.stdin.take().unwrap(), held.0.stdout.take().unwrap());
    let supervisor = site.supervisor();
    let (sent, echoed) = thread::scope(|scope| {
        let echoed =
            scope.spawn(|| Vec::from_iter(BufReader::new(output).lines().map(Result::unwrap)));
        let cutter = scope.spawn(|| {
            // A stopped process is a network that says nothing.
            for signal in ["KILL", "KILL", "STOP"] {
                thread::sleep(Duration::from_millis(1500));
                site.cut(supervisor, signal);
            }
            thread::sleep(Duration::from_secs(1));
        });
        let mut sent = Vec::new();
        while !cutter.is_finished() {
            sent.push(format!("{:0200}", sent.len()));
            writeln!(input, "{}", sent[sent.len() - 1]).unwrap();
            thread::sleep(Duration::from_millis(2));
        }
        writeln!(input, "end").unwrap();
        sent.push("end".into());
        (sent, echoed.join().unwrap())
    });
    let told = all_told(&mut held);
    assert!(
        echoed == sent,
        "{} of {} lines: {told}",
        echoed.len(),
        sent.len()
    );
    assert_eq!(held.status(), Some(0));
    let log = site.host("cat ~/.local/state/cofferdam/sandboxes/box/supervisor.log");
    assert!(log.matches("the connection is back").count() > 0, "{log}");
}

/// Returns what `sync` then says.
pub(super) fn the_lease_ends_it(site: &Site, runtime: &dyn Runtime) -> String {
    let mut held = site.hold(&["--lease", "6s"], "save arrived");
    let container = site.container();
    site.until_host("git log -1 --format=%s", "arrived");
    thread::sleep(Duration::from_secs(7));
    // A command can call the guest as a connection does, and is turned away.
    let call =
        format!(r#"{{"key":{0:?},"signature":{0:?},"received":0}}"#, [0; 32]).replace(' ', "");
    let answer = site.inside(&format!(
        "printf '\\0\\0\\0\\{:o}%s' '{call}' | /.cofferdam/guest join {container} | tail -c 4",
        call.len()
    ));
    assert_eq!(answer, "null");
    tell(&mut held, "echo draft >draft");
    site.kill_supervisor();
    let killed = Instant::now();
    assert!(runtime.is_running(&container));
    eventually("the lease has run out", || !runtime.is_running(&container));
    assert!(
        killed.elapsed() < Duration::from_secs(20),
        "{:?}",
        killed.elapsed()
    );
    let synced = site.cofferdam(&["sync", "box"]).finish();
    assert_eq!(site.host("git log -1 --format=%s"), "arrived");
    synced.ok() + &synced.stderr
}

/// Each round commits without a pause, until a fault at a random moment.
pub(super) fn no_fault_loses_what_has_arrived(site: &Site, runtime: &dyn Runtime) {
    let rounds = std::env::var("COFFERDAM_TEST_FAULTS").map_or(3, |it| it.parse().unwrap());
    for round in 0..rounds {
        let script = format!(
            "save first-{round}; echo ready; for n in $(seq 100000); do save file {round}-$n; done"
        );
        let mut held =
            Background::start(site.run(&["--lease", "6s"], &script).stderr(Stdio::piped()));
        let (container, supervisor) = (site.container(), site.supervisor());
        site.until_host(
            &format!("git log -1 --format=%s -- first-{round}"),
            &format!("first-{round}"),
        );
        let nanoseconds = std::time::UNIX_EPOCH.elapsed().unwrap().subsec_nanos();
        let pause = Duration::from_millis((nanoseconds / 1000 % 1000).into());
        thread::sleep(pause);
        let arrived = site.host("git rev-parse task");
        match round % 3 {
            0 => site.cut(supervisor, "KILL"),
            1 => drop(site.host(&format!("kill -9 {supervisor}"))),
            _ => runtime.destroy(&container),
        }
        if round % 3 == 2 {
            assert_ne!(held.status(), Some(0));
        }
        let stopped = site.cofferdam(&["stop", "box"]).finish();
        let told = stopped.ok() + &stopped.stderr + &all_told(&mut held);
        let context = format!("round {round}, after {pause:?}: {told}");
        assert!(
            round % 3 != 2 || told.contains("is gone, and with it"),
            "{context}"
        );
        assert!(round % 3 != 0 || !told.contains("is gone"), "{context}");
        site.host(&format!(
            "git merge-base --is-ancestor {arrived} task; git fsck --no-dangling"
        ));
        eventually("nothing runs", || !runtime.is_running(&container));
    }
}

pub(super) fn the_fleets_verbs_a_port_and_a_secret_work(site: &Site) {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let secret = format!(
        "--secret=TOKEN=localhost:{}",
        server.local_addr().unwrap().port()
    );
    let script = "save served; curl -s -H \"Authorization: Bearer $TOKEN\" localhost:$PORT; echo $TOKEN
        perl -MIO::Socket::INET -e '$s = IO::Socket::INET->new(LocalPort => 80, Listen => 1); print {$s->accept} qq(inside) while 1'";
    let port = format!("--env=PORT={}", server.local_addr().unwrap().port());
    let heard = thread::spawn(move || {
        let (mut connection, _) = server.accept().unwrap();
        let lines = BufReader::new(&connection).lines().map(Result::unwrap);
        let head = String::from_iter(lines.take_while(|it| !it.is_empty()));
        connection
            .write_all(b"HTTP/1.1 204 No Content\r\n\r\n")
            .unwrap();
        head
    });
    let options = ["--detach", "--publish=80", &secret, &port];
    site.run(&options, script)
        .env("TOKEN", "made-up-canary")
        .ok();
    assert!(heard.join().unwrap().contains("Bearer made-up-canary"));
    let listed = site.cofferdam(&["ps", "--json"]).finish().json();
    let port = &listed["sandboxes"][0]["ports"][0]["host_port"];
    site.until_host(
        &format!("bash -c 'cat </dev/tcp/127.0.0.1/{port}'"),
        "inside",
    );
    let logs = site.cofferdam(&["logs", "box"]).ok();
    assert!(!logs.is_empty() && !logs.contains("canary"), "{logs}");
    site.inside("echo loose >loose");
    assert_eq!(
        site.cofferdam(&["diff", "box", "--name-only"]).ok(),
        "loose\nserved"
    );
    site.cofferdam(&["stop", "box"]).ok();
    site.cofferdam(&["rm", "box"]).ok();
    let listed = site.cofferdam(&["ps", "--json"]).finish().json();
    assert_eq!(listed["sandboxes"], serde_json::json!([]));
}

/// `options` build the image.
pub(super) fn claude_commits_and_its_work_lands(site: &Site, options: &[&str]) {
    let model =
        MockModel::start("echo hello >greeting && git add . && git commit -m from-the-agent");
    let mut run = site.cofferdam(&[
        "-C",
        "../main",
        "run",
        "--worktree",
        "fix",
        "--net",
        "allowlist",
    ]);
    run.args(options).args(["claude", "-p", "Commit."]);
    let key = "made-up-key-that-stays-on-the-host";
    assert_eq!(
        model.intercept(&mut run).env("ANTHROPIC_API_KEY", key).ok(),
        LAST_WORDS
    );
    assert!(
        model
            .take_requests()
            .iter()
            .any(|it| it.headers.get("x-api-key").is_some_and(|it| it == key))
    );
    let verb = |words: &[&str]| site.cofferdam(&["-C", "../main"]).args(words).ok();
    assert!(verb(&["diff", "fix"]).contains("+hello"));
    verb(&["merge", "fix"]);
    assert_eq!(
        site.host("cd ../main; cat greeting; git log -1 --format=%s"),
        "hello\nfrom-the-agent"
    );
    site.host("grep -rq Commit. ~/.local/state/cofferdam/sandboxes/*/home/.claude/projects");
    verb(&["rm", "--worktree", "fix"]);
}

pub(super) fn every_promise_holds(site: &Site, options: &[&str]) {
    let table = site.cofferdam(&["doctor"]).args(options).ok();
    assert_eq!(
        table.lines().filter(|it| it.starts_with("pass")).count(),
        11,
        "{table}"
    );
}

pub(super) fn wrap_starts_its_program_there(site: &Site, engine: &str, image: &str) {
    site.host(&format!("mkdir ../crew; echo {engine} >../crew/crew-container; echo {image} >../crew/crew-container-image"));
    let program = "hostname; git commit -q --allow-empty -m wrapped";
    let launch = site
        .cofferdam(&["wrap", "--config-dir", "../crew", "--", program])
        .ok();
    assert_eq!(
        site.host(&format!("({launch}); git log -1 --format=%s")),
        "cofferdam\nwrapped"
    );
}
