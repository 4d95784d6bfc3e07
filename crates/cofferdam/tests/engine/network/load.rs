//! More connections than the channel carries at once, and connections that fail.

use std::net::{Ipv4Addr, SocketAddrV4};

use cofferdam_testkit::Finish;
use cofferdam_testkit::engine::{DEBIAN_12, is_native};
use cofferdam_testkit::web::MockWeb;
use rustix::net::{self, AddressFamily, SocketType};

use super::{Site, TOOLS, greet};
use crate::scratch;

/// Holds every connection open until 1024 are answered, which is more than the guest could with
/// the limit that it was started with.
const BURST: &str = r#"ulimit -Sn; ulimit -Sn 8192; python3 - <<'END'
import os, socket
port = int(os.environ["http_proxy"].rsplit(":", 1)[1])
clients = [socket.create_connection(("127.0.0.1", port), timeout=120) for _ in range(3000)]
for client in clients:
    client.sendall(b"GET http://a.test/ HTTP/1.1\r\n\r\n")
answered = 0
for start in range(0, 3000, 1024):
    batch = clients[start:start + 1024]
    answered += sum(client.recv(99).startswith(b"HTTP/1.1 200") for client in batch)
    for client in batch:
        client.close()
print(answered)
END"#;

#[test]
fn three_thousand_connections_at_once_are_all_served() {
    // The native runtime passes on the supervisor's own limit.
    let (limit, ending) = match is_native() {
        true => ("", "\n3000"),
        false => ("--engine-arg=--ulimit=nofile=1024:8192", "1024\n3000"),
    };
    let options = format!("--rm --net allowlist --allow a.test {limit}");
    let site = Site::new(scratch(), TOOLS, &options, MockWeb::start(greet));
    let printed = site.run(BURST).ok();
    assert!(printed.ends_with(ending), "{printed}");
    let log = site.log();
    assert!(!log.is_empty());
    assert!(log.iter().all(|it| it["verdict"] == "allowed"), "{log:?}");
}

#[test]
fn a_host_that_cannot_be_reached_is_reported_once() {
    // Bound and not listening, so it refuses, and nobody else can take it.
    let closed = net::socket(AddressFamily::INET, SocketType::STREAM, None).unwrap();
    net::bind(&closed, &SocketAddrV4::new(Ipv4Addr::LOCALHOST, 0)).unwrap();
    let address = SocketAddrV4::try_from(net::getsockname(&closed).unwrap()).unwrap();
    let target = format!("localhost:{}", address.port());
    let site = Site::new(
        scratch(),
        DEBIAN_12,
        &format!("--rm --allow {target}"),
        MockWeb::start(greet),
    );
    let outcome = site
        .run(&format!(
            "curl -so /dev/null -w '%{{http_code}} ' 'http://{target}/[1-3]'"
        ))
        .finish();
    assert!(outcome.ok().contains("502"), "{outcome:#?}");
    assert_eq!(
        outcome
            .stderr
            .matches(&format!("could not reach {target}: "))
            .count(),
        1,
        "{outcome:#?}"
    );
}
