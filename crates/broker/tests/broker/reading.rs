//! Hosts that may only be read, and the places that their answers lead to.

use cofferdam_broker::{Index, Mode, Source};

use crate::world::{Given, World};

fn world(sources: Vec<Source>) -> World {
    World::new(Given {
        mode: Some(Mode::Packages),
        allow: "open.test",
        read: "a.test",
        sources,
        ..Given::default()
    })
}

pub(crate) async fn refusal(world: &World, request: &str) -> String {
    let mut client = world.proxy();
    client.send(request).await;
    let head = client.head().await;
    let code = head
        .lines()
        .find_map(|it| it.strip_prefix("x-cofferdam-refusal: "));
    code.unwrap_or(&head).to_owned()
}

/// Returns what the server got.
pub(crate) async fn answered(world: &mut World, request: &str, end: &str, answer: &str) -> String {
    let mut client = world.proxy();
    client.send(request).await;
    let mut server = world.server().await;
    let got = server.until(end).await;
    let answer = format!("HTTP/1.1 {answer}\r\nConnection: close\r\nContent-Length: 0\r\n\r\n");
    server.send(&answer).await;
    client.head().await;
    got
}

#[tokio::test(start_paused = true)]
async fn nothing_but_the_url_reaches_a_host_that_may_only_be_read() {
    let mut world = world(Vec::new());
    let post = |path: &str, body: &str| {
        format!(
            "POST http://a.test{path} HTTP/1.1\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        )
    };
    let writes = [
        post("/", "canary"),
        post("/", "canary").replace("POST", "GET"),
        post("/", "").replace("POST", "DELETE"),
        post("/r/git-upload-pack", "000acanary"),
        post("/r/git-receive-pack", "0000"),
        post(
            "/r/info/lfs/objects/batch",
            r#"{"operation":"upload","objects":[]}"#,
        ),
        "GET http://a.test/ HTTP/1.1\r\nUpgrade: websocket\r\n\r\n".into(),
        format!("GET http://a.test/{} HTTP/1.1\r\n\r\n", "a".repeat(5000)),
    ];
    for request in &writes {
        assert_eq!(refusal(&world, request).await, "read_only", "{request}");
    }
    assert_eq!(world.calls(), [""; 0]);

    let read = "GET http://a.test/p HTTP/1.1\r\nAccept: a/b\r\nAuthorization: canary\r\nCookie: canary\r\n\
        User-Agent: canary\r\nX-HTTP-Method-Override: canary\r\n\r\n";
    let got = answered(&mut world, read, "\r\n\r\n", "200 OK").await;
    assert!(got.contains("a/b") && !got.contains("canary"), "{got}");
    let control = read.replace("a.test", "open.test");
    assert!(
        answered(&mut world, &control, "\r\n\r\n", "200 OK")
            .await
            .contains("canary")
    );
    let fetch = post(
        "/r/git-upload-pack",
        "0014command=ls-refs\n00010009peel\n0000",
    );
    answered(&mut world, &fetch, "peel\n0000", "200 OK").await;
}

#[tokio::test(start_paused = true)]
async fn a_redirect_opens_its_own_url_and_no_other() {
    let mut world = world(Vec::new());
    let get = |url: &str| format!("GET http://{url} HTTP/1.1\r\n\r\n");
    assert_eq!(
        refusal(&world, &get("cdn.test/f?sig=1")).await,
        "not_allowed"
    );
    for place in ["cdn.test/f?sig=1", "inner.test/f"] {
        let answer = format!("302 Found\r\nLocation: http://{place}");
        answered(&mut world, &get("a.test/f"), "\r\n\r\n", &answer).await;
    }
    answered(&mut world, &get("cdn.test/f?sig=1"), "\r\n\r\n", "200 OK").await;
    assert_eq!(
        refusal(&world, &get("cdn.test/f?canary")).await,
        "not_allowed"
    );
    assert_eq!(
        refusal(&world, &get("inner.test/f")).await,
        "private_address"
    );
}

#[tokio::test(start_paused = true)]
async fn an_index_opens_the_folder_of_its_files_and_no_other_link() {
    let mut world = world(Source::all_in("http://inner.test/simple", Index::Python));
    let get = |url: &str| format!("GET http://{url} HTTP/1.1\r\n\r\n");
    let mut client = world.proxy();
    client.send(&get("files.test/ours/b.whl")).await;
    let mut index = world.server().await;
    assert!(index.head().await.starts_with("GET /simple/pip/ "));
    let page = r#"<a href="http://files.test/ours/a.whl#sha">see http://stranger.test/x</a>"#;
    let answer = format!(
        "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{page}",
        page.len()
    );
    index.send(&answer).await;
    assert!(
        world
            .server()
            .await
            .head()
            .await
            .starts_with("GET /ours/b.whl ")
    );
    for url in [
        "stranger.test/x",
        "files.test/theirs/a",
        "files.test/ours/%2e%2e/theirs",
    ] {
        assert_eq!(refusal(&world, &get(url)).await, "not_allowed", "{url}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_source_never_leads_to_this_machine_and_no_tunnel_reaches_one() {
    let world = world(Source::all_in(
        "http://own.test http://169.254.169.254",
        Index::Other,
    ));
    for host in ["own.test", "169.254.169.254"] {
        let request = format!("GET http://{host}/ HTTP/1.1\r\n\r\n");
        assert_eq!(refusal(&world, &request).await, "private_address");
    }
    let (client, _) = world.connect("open.test:443").await;
    assert!(world.secure(client, "a.test").await.is_err());
    assert_eq!(world.reasons().await.last().unwrap(), "name_mismatch");
}
