//! Where connections go, and what is said and logged when they do not.

use std::time::Duration;

use cofferdam_broker::Mode;
use cofferdam_broker::log::{self, Verdict};
use tokio::io::AsyncWriteExt;

use crate::world::{Given, World};

#[tokio::test(start_paused = true)]
async fn a_refused_name_is_never_resolved_and_the_answer_names_the_remedy() {
    let world = World::new(Given {
        mode: Some(Mode::Allowlist),
        allow: "*.a.test",
        deny: "bad.a.test",
        ..Given::default()
    });
    let (mut client, head) = world.connect("Other.Test.:443").await;
    assert!(
        head.starts_with("HTTP/1.1 403 ") && head.contains("x-cofferdam-refusal: not_allowed"),
        "{head}"
    );
    assert!(
        client
            .until("\n")
            .await
            .ends_with(": cofferdam net allow --name box other.test\n")
    );

    let mut client = world.direct("other.test", 8080);
    client.send("GET / HTTP/1.1\r\n\r\n").await;
    assert!(
        client
            .rest()
            .await
            .ends_with("cofferdam net allow --name box other.test:8080\n")
    );

    let head = world.connect("BAD.a.test:443").await.1;
    assert!(
        head.contains("the deny rule bad.a.test") && !head.contains("net allow"),
        "{head}"
    );
    assert_eq!(world.direct("other.test", 22).rest().await, "");
    assert_eq!(world.calls(), [""; 0]);

    assert!(
        world
            .connect("x.a.test:443")
            .await
            .1
            .starts_with("HTTP/1.1 200")
    );
    assert_eq!(world.calls(), ["resolve x.a.test", "dial 1.1.1.1:443"]);
    let (used, refused) = log::suggest(&world.log().await);
    let rules: Vec<_> = used
        .iter()
        .chain(&refused)
        .map(ToString::to_string)
        .collect();
    assert_eq!(
        rules,
        ["x.a.test", "other.test", "other.test:22", "other.test:8080"]
    );
}

#[tokio::test(start_paused = true)]
async fn the_address_that_is_judged_is_the_one_that_is_dialled() {
    let world = World::new(Given {
        allow: "*.test",
        ..Given::default()
    });
    assert!(
        world
            .connect("rebind.test:443")
            .await
            .1
            .starts_with("HTTP/1.1 200")
    );
    // While the answer is kept, the name does not follow its new record.
    assert!(
        world
            .connect("rebind.test:443")
            .await
            .1
            .starts_with("HTTP/1.1 200")
    );
    tokio::time::sleep(Duration::from_secs(11)).await;
    for host in [
        "rebind.test",
        "inner.test",
        "mixed.test",
        "own.test",
        "[::ffff:10.0.0.5]",
        "localhost",
    ] {
        assert!(
            world
                .connect(&format!("{host}:443"))
                .await
                .1
                .contains("private_address"),
            "{host}"
        );
    }
    let dials = |world: &World| {
        world
            .calls()
            .into_iter()
            .filter(|call| call.starts_with("dial"))
            .collect::<Vec<_>>()
    };
    assert_eq!(dials(&world), ["dial 1.1.1.1:443"; 2]);

    let named = World::new(Given {
        allow: "inner.test",
        ..Given::default()
    });
    assert!(
        named
            .connect("inner.test:443")
            .await
            .1
            .starts_with("HTTP/1.1 200")
    );
    assert_eq!(dials(&named), ["dial 10.0.0.5:443"]);
}

#[tokio::test(start_paused = true)]
async fn a_silent_address_gives_way_to_the_next_and_at_last_to_a_502() {
    let world = World::new(Given::default());
    assert!(
        world
            .connect("dual.test:443")
            .await
            .1
            .starts_with("HTTP/1.1 200")
    );
    assert!(
        world
            .connect("[2606::1]:443")
            .await
            .1
            .starts_with("HTTP/1.1 502")
    );
    assert_eq!(world.log().await[1].verdict, Verdict::Failed);
}

#[tokio::test(start_paused = true)]
async fn a_tunnel_lets_the_server_speak_first_carries_half_close_and_counts_bytes() {
    let mut world = World::new(Given {
        allow: "db.test:5432",
        ..Given::default()
    });
    let mut client = world.direct("db.test", 5432);
    let mut server = world.server().await;
    server.send("ready\n").await;
    client.until("ready\n").await;
    assert_eq!(world.log().await[0].sent, None);

    client.send("query").await;
    client.0.shutdown().await.unwrap();
    assert_eq!(server.rest().await, "query");
    server.send("rows").await;
    drop(server);
    assert_eq!(client.rest().await, "rows");
    let [entry] = &world.log().await[..] else {
        panic!()
    };
    assert_eq!(
        (entry.verdict, entry.sent, entry.received),
        (Verdict::Allowed, Some(5), Some(10))
    );
}

#[tokio::test(start_paused = true)]
async fn a_tunnel_cannot_ask_its_server_for_a_site_that_is_not_allowed() {
    let mut world = World::new(Given {
        mode: Some(Mode::Allowlist),
        allow: "api.test",
        ..Given::default()
    });
    let honest = world.secure(world.connect("api.test:443").await.0, "api.test");
    tokio::try_join!(honest, world.tls_server()).unwrap();

    assert!(
        world
            .secure(world.connect("api.test:443").await.0, "other.test")
            .await
            .is_err()
    );
    assert_eq!(world.server().await.rest().await, "");
    let mut plain = world.connect("api.test:80").await.0;
    plain
        .send("GET / HTTP/1.1\r\nHost: other.test\r\n\r\n")
        .await;
    assert!(plain.head().await.starts_with("HTTP/1.1 403"));
    assert_eq!(world.reasons().await, ["name_mismatch"; 2]);
}

#[tokio::test(start_paused = true)]
async fn each_request_on_a_kept_connection_is_judged_and_names_the_judged_host() {
    let mut world = World::new(Given {
        mode: Some(Mode::Allowlist),
        allow: "a.test",
        ..Given::default()
    });
    let mut client = world.proxy();
    let request = "GET http://A.test?q HTTP/1.1\r\nHost: b.test\r\nProxy-Authorization: x\r\nUpgrade: h2c\r\n\r\n";
    client.send(request).await;
    let mut server = world.server().await;
    for _ in 0..2 {
        assert_eq!(
            server.head().await,
            "GET /?q HTTP/1.1\r\nHost: a.test\r\n\r\n"
        );
        server
            .send("HTTP/1.1 302 Found\r\nLocation: http://b.test/\r\nContent-Length: 0\r\n\r\n")
            .await;
        assert!(client.head().await.starts_with("HTTP/1.1 302"));
        client.send(request).await;
    }
    server.head().await;
    server.send("HTTP/1.1 204 No Content\r\n\r\n").await;
    client.head().await;
    client.send("GET http://b.test/ HTTP/1.1\r\n\r\n").await;
    assert!(client.head().await.starts_with("HTTP/1.1 403"));
    assert_eq!(world.calls(), ["resolve a.test", "dial 1.1.1.1:80"]);
}

#[tokio::test(start_paused = true)]
async fn the_hosts_proxy_is_used_with_its_login_and_lifts_no_rule() {
    let mut world = World::new(Given {
        proxy: "http://u:p@10.9.9.9:3128",
        allow: "localhost:9",
        ..Given::default()
    });
    let mut client = world.direct("a.test", 443);
    let mut proxy = world.server().await;
    let head = proxy.head().await;
    assert!(
        head.starts_with("CONNECT a.test:443 ") && head.contains("proxy-authorization: Basic dTpw"),
        "{head}"
    );
    proxy.send("HTTP/1.1 200 OK\r\n\r\nearly").await;
    client.until("early").await;

    let mut client = world.direct("a.test", 80);
    client.send("GET /x HTTP/1.1\r\n\r\n").await;
    assert!(
        world
            .server()
            .await
            .head()
            .await
            .starts_with("GET http://a.test/x HTTP/1.1")
    );

    let before = world.calls().len();
    assert!(
        world
            .connect("inner.test:443")
            .await
            .1
            .contains("private_address")
    );
    world.connect("near.test:443").await;
    world.connect("localhost:9").await;
    assert_eq!(
        world.calls()[before..],
        [
            "resolve inner.test",
            "resolve near.test",
            "dial 1.1.1.1:443",
            "dial 127.0.0.1:9"
        ]
    );
}
