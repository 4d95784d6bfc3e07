//! Malformed, oversized and endless input.

use cofferdam_broker::Mode;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tokio::io::AsyncWriteExt;

use crate::world::{Given, Peer, World};

/// How many bytes the broker takes before it hangs up. It stops counting at a megabyte.
async fn flood(client: &mut Peer, start: &[u8], filler: &[u8]) -> usize {
    let (mut taken, mut next) = (0, start);
    while taken < 1 << 20 && client.0.write_all(next).await.is_ok() {
        (taken, next) = (taken + next.len(), filler);
    }
    taken
}

#[tokio::test(start_paused = true)]
async fn an_endless_head_handshake_or_push_is_cut_off() {
    let world = World::new(Given {
        secret: "localhost:9",
        allow: "localhost:9",
        ..Given::default()
    });
    let push = b"POST /git-receive-pack HTTP/1.1\r\nContent-Length: 99999999\r\n\r\n";
    let command = format!("0034shallow {}", "1".repeat(40));
    let floods: [(Peer, &[u8], &[u8]); 4] = [
        (world.proxy(), b"GET http://a.test/", &[b'a'; 512]),
        (
            world.proxy(),
            b"GET http://a.test/ HTTP/1.1\r\n",
            b"Header: value\r\n",
        ),
        (
            world.direct("a.test", 443),
            b"\x16\x03\x01\x00\x04\x01\x00\xff\xff",
            b"\x16\x03\x01\x00\x01\x00",
        ),
        (world.direct("localhost", 9), push, command.as_bytes()),
    ];
    for (mut client, start, filler) in floods {
        let taken = flood(&mut client, start, filler).await;
        assert!(
            (1..200 << 10).contains(&taken),
            "{taken} bytes after {}",
            start.escape_ascii()
        );
    }
    assert_eq!(world.reasons().await, ["bad_request"; 4]);
}

const REQUESTS: [&str; 3] = [
    "CONNECT a.test:443 HTTP/1.1\r\nHost: b.test\r\n\r\n",
    "GET http://b.test@a.test:80/b.test HTTP/1.1\r\nHost: b.test\r\n\r\n",
    "POST http://a.test/ HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\nGET http://b.test/ HTTP/1.1\r\n\r\n",
];

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_damaged_request_reaches_the_allowed_host_or_none(
        request in prop::sample::select(&REQUESTS[..]),
        edits in prop::collection::vec((0..45usize, prop::sample::select(&b"\0\r\n @:/\\#?%.[]A0\xff"[..])), 0..3),
    ) {
        let mut bytes = request.as_bytes().to_vec();
        edits.iter().for_each(|&(at, byte)| bytes.insert(at, byte));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        let calls = runtime.block_on(async {
            let world = World::new(Given { mode: Some(Mode::Allowlist), allow: "a.test", ..Given::default() });
            let mut client = world.proxy();
            client.0.write_all(&bytes).await.unwrap();
            world.log().await;
            world.calls()
        });
        let allowed = ["resolve a.test", "dial 1.1.1.1:80", "dial 1.1.1.1:443"];
        prop_assert!(calls.iter().all(|call| allowed.contains(&call.as_str())), "{calls:?}");
        prop_assert!(!edits.is_empty() || !calls.is_empty());
    }
}
