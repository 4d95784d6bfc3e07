//! Image pulls from a registry that may only be read.

use cofferdam_broker::Mode;

use crate::reading::{answered, refusal};
use crate::world::{Given, World};

const END: &str = "\r\n\r\n";
const REALM: &str = "auth.test/token";

fn world() -> World {
    World::new(Given {
        mode: Some(Mode::Allowlist),
        allow: "api.test open.test localhost:9",
        read: "images.test other.test",
        secret: "localhost:9",
        ..Given::default()
    })
}

fn get(url: &str, login: &str) -> String {
    format!("GET http://{url} HTTP/1.1\r\nAuthorization: {login}{END}")
}

async fn challenge(world: &mut World, from: &str, realm: &str) {
    let answer = format!("401 No\r\nWWW-Authenticate: Bearer realm=\"{realm}\",service=\"s\"");
    answered(world, &get(&format!("{from}/v2/"), ""), END, &answer).await;
}

/// The answer comes in two pieces. Returns what the realm got.
async fn issue(world: &mut World, realm: &str, answer: &str) -> String {
    let mut client = world.proxy();
    let request = get(&format!("{realm}?scope=a:pull"), "Basic canary");
    client.send(&request).await;
    let mut server = world.server().await;
    let got = server.head().await;
    let (start, end) = answer.split_at(5);
    let head = "HTTP/1.1 200 OK\r\nConnection: close";
    server.send(&format!("{head}{END}{start}")).await;
    client.until(start).await;
    tokio::join!(server.send(end), client.until("}"));
    got
}

async fn passes(world: &mut World, host: &str, login: &str) -> bool {
    let got = answered(world, &get(&format!("{host}/v2/"), login), END, "200 OK").await;
    got.to_lowercase().contains("authorization")
}

#[tokio::test(start_paused = true)]
async fn a_challenge_opens_its_realm_and_no_other_url() {
    let mut world = world();
    assert_eq!(refusal(&world, &get(REALM, "")).await, "not_allowed");
    challenge(&mut world, "images.test", "http://auth.test/token").await;
    let got = issue(&mut world, REALM, r#"{"token":"t"}"#).await;
    assert!(got.starts_with("GET /token?scope=a:pull "), "{got}");
    assert!(got.contains("identity") && !got.contains("canary"), "{got}");
    let post = get(REALM, "").replace("GET", "POST");
    assert_eq!(refusal(&world, &post).await, "read_only");

    // A host that is itself only a lead names no realm.
    let onward = "401 No\r\nWWW-Authenticate: Bearer realm=\"http://next.test/\"";
    answered(&mut world, &get(REALM, ""), END, onward).await;
    for url in ["auth.test/", "auth.test/token/x", "next.test/"] {
        assert_eq!(refusal(&world, &get(url, "")).await, "not_allowed", "{url}");
    }
    for url in ["inner.test/token", "own.test/token"] {
        challenge(&mut world, "images.test", &format!("http://{url}")).await;
        assert_eq!(refusal(&world, &get(url, "")).await, "private_address");
    }
}

#[tokio::test(start_paused = true)]
async fn a_token_goes_only_to_the_registry_that_named_its_realm() {
    let mut world = world();
    challenge(&mut world, "images.test", "http://auth.test/token").await;
    assert!(!passes(&mut world, "images.test", "Bearer one").await);
    let answer = r#"{"token":"one","access_token":"two","refresh_token":"three"}"#;
    issue(&mut world, REALM, answer).await;
    issue(&mut world, "images.test/file", r#"{"token":"four"}"#).await;
    for login in ["Bearer one", "bearer two"] {
        assert!(passes(&mut world, "images.test", login).await, "{login}");
        assert!(!passes(&mut world, "other.test", login).await, "{login}");
    }
    for login in ["Bearer three", "Bearer four", "Bearer one x", "Basic one"] {
        assert!(!passes(&mut world, "images.test", login).await, "{login}");
        assert!(passes(&mut world, "open.test", login).await, "{login}");
    }

    let blob = get(
        "images.test/v2/a/blobs/b",
        "Bearer one\r\nAuthorization: canary",
    );
    let redirect = "307 Go\r\nLocation: http://cdn.test/v2/";
    let got = answered(&mut world, &blob, END, redirect).await;
    assert!(
        got.contains("Bearer one") && !got.contains("canary"),
        "{got}"
    );
    assert!(!passes(&mut world, "cdn.test", "Bearer one").await);
}

#[tokio::test(start_paused = true)]
async fn tokens_are_bounded_in_size_and_number() {
    let mut world = world();
    challenge(&mut world, "images.test", "http://auth.test/token").await;
    for (length, is_kept) in [(8 << 10, true), (32 << 10, false)] {
        let token = "t".repeat(length);
        issue(&mut world, REALM, &format!(r#"{{"token":"{token}"}}"#)).await;
        let (mut client, login) = (world.proxy(), format!("Bearer {token}"));
        client.send(&get("images.test/", &login)).await;
        assert_eq!(world.server().await.head().await.contains(&login), is_kept);
    }
    for number in 0..=256 {
        issue(&mut world, REALM, &format!(r#"{{"token":"{number}"}}"#)).await;
    }
    assert!(!passes(&mut world, "images.test", "Bearer 0").await);
    assert!(passes(&mut world, "images.test", "Bearer 1").await);
}

#[tokio::test(start_paused = true)]
async fn a_realm_that_is_allowed_in_full_has_only_its_anonymous_tokens_noted() {
    let mut world = world();
    challenge(&mut world, "images.test", "https://api.test/token").await;
    for (token, login) in [("free", ""), ("own", "Authorization: Basic me\r\n")] {
        let (client, _) = world.connect("api.test:443").await;
        let mut client = world.secure(client, "api.test").await.unwrap();
        let request = format!("GET /token HTTP/1.1\r\n{login}\r\n");
        client.send(&request).await;
        let mut server = world.tls_server().await.unwrap();
        assert!(server.head().await.contains(login));
        let head = "HTTP/1.1 200 OK\r\nConnection: close";
        let answer = format!(r#"{head}{END}{{"token":"{token}"}}"#);
        server.send(&answer).await;
        client.until("}").await;
        let passed = passes(&mut world, "images.test", &format!("Bearer {token}")).await;
        assert_eq!(passed, login.is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn a_service_pulls_from_a_secrets_host_which_opens_no_other() {
    let mut world = world();
    world.broker = world.broker.for_services();
    challenge(&mut world, "localhost:9", "http://auth.test/token").await;
    assert_eq!(refusal(&world, &get(REALM, "")).await, "not_allowed");
    challenge(&mut world, "localhost:9", "http://localhost:9/token").await;
    issue(&mut world, "localhost:9/token", r#"{"token":"t"}"#).await;
    assert!(passes(&mut world, "localhost:9", "Bearer t").await);
}

#[tokio::test(start_paused = true)]
async fn every_kind_of_manifest_can_be_asked_for() {
    let mut world = world();
    let kinds = [
        "application/json",
        "application/vnd.docker.distribution.manifest.v1+prettyjws",
        "application/vnd.docker.distribution.manifest.v1+json",
        "application/vnd.docker.distribution.manifest.v2+json",
        "application/vnd.docker.distribution.manifest.list.v2+json",
        "application/vnd.oci.image.manifest.v1+json",
        "application/vnd.oci.image.index.v1+json",
    ];
    for between in [", ", "\r\nAccept: "] {
        let request = format!(
            "HEAD http://images.test/ HTTP/1.1\r\nRange: bytes=5-\r\nAccept: {}\r\nAccept: {}{END}",
            kinds.join(between),
            "canary".repeat(40)
        );
        let got = answered(&mut world, &request, END, "200 OK").await;
        assert!(kinds.iter().all(|kind| got.contains(kind)), "{got}");
        assert!(got.contains("bytes=5-") && !got.contains("canary"), "{got}");
    }
}
