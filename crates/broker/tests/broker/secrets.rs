//! Where a secret's value goes, and that it never comes back.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::world::{Given, PLACEHOLDER, Peer, VALUE, World};

fn world() -> World {
    World::new(Given {
        secret: "api.test,other.test",
        ..Given::default()
    })
}

fn request(host: &str, more: &str) -> String {
    format!("GET / HTTP/1.1\r\nHost: {host}\r\nAuthorization: Bearer {PLACEHOLDER}\r\n{more}\r\n")
}

async fn client(world: &World, host: &'static str) -> Peer {
    world
        .secure(world.connect(&format!("{host}:443")).await.0, host)
        .await
        .unwrap()
}

/// A client that has sent a request, its server, and the head that the server got.
async fn exchange(world: &mut World, more: &str) -> (Peer, Peer, String) {
    let mut client = client(world, "api.test").await;
    client.send(&request("API.Test.", more)).await;
    let mut server = world.tls_server().await.unwrap();
    let head = server.head().await;
    assert!(
        head.contains(&format!("Authorization: Bearer {VALUE}\r\n"))
            && head.contains("Host: api.test\r\n"),
        "{head}"
    );
    (client, server, head)
}

#[tokio::test(start_paused = true)]
async fn an_echo_reveals_nothing_even_if_it_is_cut_short() {
    let mut world = world();
    let (mut client, mut server, head) = exchange(&mut world, "Accept-Encoding: gzip\r\n").await;
    assert!(head.contains("Accept-Encoding: identity"));
    let (start, end) = VALUE.split_at(10);
    server
        .send(&format!(
            "HTTP/1.1 401 {VALUE}\r\nX-Echo: {VALUE}\r\nContent-Length: 99\r\n\r\n<{start}"
        ))
        .await;
    sleep(Duration::from_secs(1)).await;
    server.send(&format!("{end}> and {start}")).await;
    sleep(Duration::from_secs(1)).await;
    drop(server);
    let answer = client.rest().await;
    assert!(
        answer.ends_with("<*****************> and ") && !answer.contains("cana"),
        "{answer}"
    );
    assert!(!format!("{:?}", world.log().await).contains("cana"));
}

#[tokio::test(start_paused = true)]
async fn events_arrive_at_once_however_long_the_stream_is_idle() {
    let mut world = world();
    let (mut client, mut server, _) = exchange(&mut world, "").await;
    server
        .send("HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n")
        .await;
    client.head().await;
    for _ in 0..3 {
        let sent = Instant::now();
        server.send("9\r\ndata: c\n\n\r\n").await;
        client.until("data: c\n\n").await;
        assert_eq!(Instant::now(), sent);
        sleep(Duration::from_secs(6 * 3600)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_websocket_gets_the_secret_and_the_same_guards() {
    let mut world = world();
    let upgrade = "Connection: keep-alive, Upgrade\r\nUpgrade: websocket\r\n";
    let (mut client, mut server, head) =
        exchange(&mut world, &format!("{upgrade}X-Api-Key: foreign\r\n")).await;
    assert!(
        head.contains("Upgrade: websocket") && !head.contains("foreign"),
        "{head}"
    );
    server
        .send(&format!(
            "HTTP/1.1 101 Switching Protocols\r\n{upgrade}\r\nhello c"
        ))
        .await;
    assert!(client.head().await.starts_with("HTTP/1.1 101"));
    client.until("hello c").await;

    sleep(Duration::from_secs(6 * 3600)).await;
    client.send(PLACEHOLDER).await;
    server.until(PLACEHOLDER).await;
    server.send(&format!(" {VALUE}.")).await;
    assert_eq!(client.until(".").await, " *****************.");
}

#[tokio::test(start_paused = true)]
async fn connect_the_handshake_and_the_host_header_must_agree() {
    let world = world();
    let tunnel = world.connect("api.test:443").await.0;
    assert!(world.secure(tunnel, "other.test").await.is_err());
    let twice = request("api.test", "Host: other.test\r\n");
    let in_url = request("api.test", "").replacen('/', "https://other.test/", 1);
    for text in [
        request("other.test", ""),
        request("api.test:8443", ""),
        twice,
        in_url,
    ] {
        let mut client = client(&world, "api.test").await;
        client.send(&text).await;
        assert!(client.head().await.starts_with("HTTP/1.1 403"), "{text}");
    }
    assert_eq!(world.calls(), [""; 0]);

    // Nor does a tunnel to the same server's address get around the broker.
    assert!(
        world
            .secure(world.connect("1.1.1.1:443").await.0, "api.test")
            .await
            .is_err()
    );
    assert_eq!(world.reasons().await, ["name_mismatch"; 6]);
}

#[tokio::test(start_paused = true)]
async fn a_server_with_the_wrong_certificate_gets_no_request() {
    let mut world = world();
    let mut client = client(&world, "other.test").await;
    client.send(&request("other.test", "")).await;
    assert!(world.tls_server().await.is_err());
    let head = client.head().await;
    assert!(
        head.starts_with("HTTP/1.1 502") && head.contains("certificate"),
        "{head}"
    );
}

#[tokio::test(start_paused = true)]
async fn plain_http_carries_a_secret_only_to_a_named_port_of_localhost() {
    let secret = "api.test,api.test:8080,localhost:9";
    let mut world = World::new(Given {
        secret,
        allow: "api.test:8080 localhost:9 localhost:10",
        ..Given::default()
    });
    for port in [443, 8080] {
        let mut client = world.direct("api.test", port);
        client.send(&request("api.test", "")).await;
        assert!(client.head().await.contains("plain_http"));
    }
    for (host, port, credential) in [
        ("api.test", 80, PLACEHOLDER),
        ("localhost", 10, PLACEHOLDER),
        ("localhost", 9, VALUE),
    ] {
        let mut client = world.direct(host, port);
        client.send(&request(host, "")).await;
        assert!(
            world.server().await.head().await.contains(credential),
            "{host}:{port}"
        );
    }
}
