//! What package managers do: many connections and requests at once, to a few hosts.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::Request;
use hyper::client::conn::http2::{self, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::time::sleep;

use crate::world::{Given, PLACEHOLDER, Peer, VALUE, World};

const GET: &str = "GET / HTTP/1.1\r\n\r\n";
const POST: &str = "POST / HTTP/1.1\r\nContent-Length: 0\r\n\r\n";
const DONE: &str = "HTTP/1.1 204 No Content\r\n\r\n";

fn count(world: &World, call: &str) -> usize {
    world
        .calls()
        .iter()
        .filter(|made| made.starts_with(call))
        .count()
}

async fn ask(world: &World, host: &'static str, request: &str) -> Peer {
    let mut client = world.direct(host, 80);
    client.send(request).await;
    client
}

async fn answer(server: &mut Peer, client: &mut Peer) {
    server.head().await;
    server.send(DONE).await;
    assert!(client.head().await.starts_with("HTTP/1.1 204"));
}

#[tokio::test(start_paused = true)]
async fn a_burst_of_connections_shares_one_lookup_and_its_retry() {
    let world = World::new(Given::default());
    let mut clients = Vec::new();
    for _ in 0..500 {
        let mut client = world.proxy();
        client.send("CONNECT flaky.test:443 HTTP/1.1\r\n\r\n").await;
        clients.push(client);
    }
    for client in &mut clients {
        assert!(client.head().await.starts_with("HTTP/1.1 200"));
    }
    assert_eq!(
        (count(&world, "resolve"), count(&world, "dial 1.1.1.1:443")),
        (2, 500)
    );
}

#[tokio::test(start_paused = true)]
async fn a_kept_answer_is_judged_anew_for_each_connection() {
    let world = World::new(Given {
        allow: "inner.test:8443",
        ..Given::default()
    });
    assert!(
        world
            .connect("inner.test:8443")
            .await
            .1
            .starts_with("HTTP/1.1 200")
    );
    assert!(
        world
            .connect("inner.test:443")
            .await
            .1
            .contains("private_address")
    );
    assert_eq!(world.calls(), ["resolve inner.test", "dial 10.0.0.5:8443"]);
}

#[tokio::test(start_paused = true)]
async fn a_failure_is_told_and_soon_forgotten_and_only_a_passing_one_is_retried() {
    let world = World::new(Given::default());
    for host in ["absent.test", "absent.test", "down.test", "inner.test"] {
        assert!(
            !world
                .connect(&format!("{host}:443"))
                .await
                .1
                .starts_with("HTTP/1.1 200")
        );
    }
    assert_eq!(
        (
            count(&world, "resolve absent"),
            count(&world, "resolve down")
        ),
        (1, 3)
    );
    let absent = "absent.test:443: entity not found";
    assert_eq!(
        *world.told.0.lock().unwrap(),
        [absent, absent, "down.test:443: timed out"]
    );

    sleep(Duration::from_secs(1)).await;
    world.connect("absent.test:443").await;
    assert_eq!(count(&world, "resolve absent"), 2);
}

#[tokio::test(start_paused = true)]
async fn reads_share_a_connection_to_their_own_host_until_it_has_been_idle() {
    let mut world = World::new(Given::default());
    let mut client = ask(&world, "a.test", GET).await;
    let mut server = world.server().await;
    answer(&mut server, &mut client).await;
    drop(client);
    answer(&mut server, &mut ask(&world, "a.test", GET).await).await;
    assert_eq!(count(&world, "dial"), 1);

    let login = "GET / HTTP/1.1\r\nAuthorization: NTLM x\r\n\r\n";
    for (host, request) in [("b.test", GET), ("a.test", POST), ("a.test", login)] {
        let mut client = ask(&world, host, request).await;
        answer(&mut world.server().await, &mut client).await;
    }
    assert_eq!(server.rest().await, "");
    assert!(
        world
            .log()
            .await
            .iter()
            .all(|entry| entry.received.is_some())
    );
}

#[tokio::test(start_paused = true)]
async fn only_a_read_is_sent_again_when_a_kept_connection_breaks() {
    for (request, dials) in [(GET, 2), (POST, 1)] {
        let mut world = World::new(Given::default());
        let mut client = ask(&world, "a.test", request).await;
        let mut server = world.server().await;
        answer(&mut server, &mut client).await;
        client.send(request).await;
        server.head().await;
        drop(server);
        if request == GET {
            answer(&mut world.server().await, &mut client).await;
        } else {
            assert_eq!(client.rest().await, "");
        }
        assert_eq!(count(&world, "dial"), dials);
    }
}

#[tokio::test(start_paused = true)]
async fn pipelined_reads_go_out_together_and_come_back_in_order_before_any_write() {
    let mut world = World::new(Given::default());
    let refused = "GET / HTTP/1.1\r\nHost: b.test\r\n\r\n";
    let mut client = ask(
        &world,
        "a.test",
        &[
            &GET.replacen('/', "/1", 1),
            refused,
            &GET.replacen('/', "/2", 1),
            POST,
        ]
        .concat(),
    )
    .await;
    let mut servers = Vec::new();
    for _ in 0..2 {
        let mut server = world.server().await;
        servers.push((server.head().await[5..6].to_owned(), server));
    }
    servers.sort_by(|one, other| other.0.cmp(&one.0));
    for (name, server) in &mut servers {
        sleep(Duration::from_secs(1)).await;
        assert_eq!(count(&world, "dial"), 2);
        server
            .send(&format!(
                "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{name}\n"
            ))
            .await;
    }
    for end in ["1\n", "same host.\n", "2\n"] {
        assert!(!client.head().await.contains("close"));
        assert!(client.until("\n").await.ends_with(end), "{end}");
    }
    answer(&mut world.server().await, &mut client).await;
}

#[tokio::test(start_paused = true)]
async fn reading_ahead_is_bounded_and_ends_with_the_client_or_a_broken_answer() {
    let mut world = World::new(Given::default());
    let mut client = ask(&world, "a.test", &GET.repeat(30)).await;
    sleep(Duration::from_secs(1)).await;
    assert_eq!(count(&world, "dial"), 10);
    let mut servers = Vec::new();
    for _ in 0..10 {
        let mut server = world.server().await;
        server.head().await;
        server
            .send("HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\ncut")
            .await;
        servers.push(server);
    }
    client.until("cut").await;
    drop(servers);
    assert_eq!(client.rest().await, "");

    let mut clients = Vec::new();
    for _ in 0..20 {
        clients.push(ask(&world, "a.test", &GET.repeat(30)).await);
    }
    sleep(Duration::from_secs(1)).await;
    assert_eq!(count(&world, "dial"), 10 + 20 + 128);
    drop(clients);
    assert!(
        world
            .log()
            .await
            .iter()
            .all(|entry| entry.received.is_some())
    );
}

async fn secured(world: &World) -> (Peer, String) {
    let client = world.connect("api.test:443").await.0;
    world
        .secure_offering(client, "api.test", &["h2", "http/1.1"])
        .await
        .unwrap()
}

async fn http2_client(world: &World) -> SendRequest<Full<Bytes>> {
    let (client, protocol) = secured(world).await;
    assert_eq!(protocol, "h2");
    let (sender, driver) = http2::handshake(TokioExecutor::new(), TokioIo::new(client.0))
        .await
        .unwrap();
    tokio::spawn(driver);
    sender
}

fn get(url: &str) -> Request<Full<Bytes>> {
    Request::get(url).body(Full::default()).unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_burst_of_reads_is_served_by_the_connections_that_come_free() {
    let mut world = World::new(Given {
        secret: "api.test",
        ..Given::default()
    });
    let mut client = http2_client(&world).await;
    let answers: Vec<_> = (0..60)
        .map(|_| tokio::spawn(client.send_request(get("https://api.test/"))))
        .collect();
    // The other handshakes stay unanswered.
    let mut server = world.tls_server().await.unwrap();
    for _ in 0..40 {
        server.head().await;
        server.send(DONE).await;
    }
    sleep(Duration::from_secs(1)).await;
    assert_eq!(
        answers.iter().filter(|answer| answer.is_finished()).count(),
        40
    );
    assert_eq!(count(&world, "dial"), 17);
}

#[tokio::test(start_paused = true)]
async fn http2_has_the_same_guards_and_an_open_answer_holds_up_no_other() {
    let mut world = World::new(Given {
        secret: "api.test,other.test",
        ..Given::default()
    });
    let mut client = http2_client(&world).await;
    let mut open = Vec::new();
    for _ in 0..2 {
        let request = Request::post("https://api.test/").header("authorization", PLACEHOLDER);
        let answer = tokio::spawn(client.send_request(request.body("hello".into()).unwrap()));
        let mut server = world.tls_server().await.unwrap();
        let asked = server.until("hello").await;
        assert!(
            asked.contains(VALUE) && asked.contains("host: api.test\r\n"),
            "{asked}"
        );
        server
            .send(&format!(
                "HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n<{VALUE}>"
            ))
            .await;
        let mut body = answer.await.unwrap().unwrap().into_body();
        assert_eq!(
            body.frame().await.unwrap().unwrap().into_data().unwrap(),
            "<*****************>"
        );
        open.push((server, body));
    }

    let mut in_header = get("https://api.test/");
    in_header
        .headers_mut()
        .insert("host", "other.test".parse().unwrap());
    for request in [
        get("https://other.test/"),
        get("https://api.test:8443/"),
        in_header,
    ] {
        assert_eq!(client.send_request(request).await.unwrap().status(), 403);
    }
    assert_eq!(world.reasons().await, ["name_mismatch"; 3]);
}

#[tokio::test(start_paused = true)]
async fn beyond_a_few_http2_clients_the_rest_get_http1() {
    let world = World::new(Given {
        secret: "api.test",
        ..Given::default()
    });
    let mut clients = Vec::new();
    for _ in 0..16 {
        clients.push(http2_client(&world).await);
    }
    assert_eq!(secured(&world).await.1, "http/1.1");
    clients.pop();
    sleep(Duration::from_secs(1)).await;
    assert_eq!(secured(&world).await.1, "h2");
}
