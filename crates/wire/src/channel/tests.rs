use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tokio::io::{DuplexStream, duplex, split};

use super::frame::{Kind, MAX_BODY};
use super::state::WINDOW;
use super::*;
use crate::message::Author;

fn start(side: Side, connection: DuplexStream) -> (Channel, Incoming) {
    let (reader, writer) = split(connection);
    Channel::start(side, reader, writer)
}

fn connected() -> ((Channel, Incoming), (Channel, Incoming)) {
    let (host, guest) = duplex(4096);
    (start(Side::Host, host), start(Side::Guest, guest))
}

async fn pair(opener: &Channel, acceptor: &mut Incoming) -> (Stream, Stream) {
    let near = opener.open(&"hello").await.unwrap();
    let mut far = acceptor.next().await.unwrap();
    assert_eq!(
        message::receive::<String>(&mut far, Author::Sandbox)
            .await
            .unwrap(),
        "hello"
    );
    (near, far)
}

#[tokio::test]
async fn a_stalled_stream_holds_up_no_other_and_half_close_works() {
    let ((host, mut at_host), (guest, mut at_guest)) = connected();
    let (mut stalled, _unread) = pair(&host, &mut at_guest).await;
    let stalled = tokio::spawn(async move { stalled.write_all(&vec![0; 4 * WINDOW]).await });

    let (mut near, mut far) = pair(&guest, &mut at_host).await;
    let sent: Vec<u8> = (0..=250).cycle().take(10 * WINDOW).collect();
    let (mut echoed, mut seen) = (Vec::new(), Vec::new());
    tokio::join!(
        async {
            near.write_all(&sent).await.unwrap();
            near.shutdown().await.unwrap();
            near.read_to_end(&mut echoed).await.unwrap();
        },
        async {
            far.read_to_end(&mut seen).await.unwrap();
            far.write_all(&seen).await.unwrap();
            far.shutdown().await.unwrap();
        }
    );
    assert!(echoed == sent);
    assert!(!stalled.is_finished());
}

#[tokio::test]
async fn a_writer_is_released_when_its_reader_leaves_after_a_half_close() {
    let ((host, _at_host), (_guest, mut at_guest)) = connected();
    let (mut near, mut far) = pair(&host, &mut at_guest).await;
    near.shutdown().await.unwrap();
    drop(near);
    assert_eq!(
        far.write_all(&vec![0; 2 * WINDOW])
            .await
            .unwrap_err()
            .kind(),
        io::ErrorKind::BrokenPipe
    );
}

#[tokio::test]
async fn a_cut_stream_delivers_its_data_and_then_an_error() {
    let ((host, _at_host), (_guest, mut at_guest)) = connected();
    let (mut near, mut far) = pair(&host, &mut at_guest).await;
    near.write_all(b"part").await.unwrap();
    drop(near);
    let mut seen = Vec::new();
    assert_eq!(
        far.read_to_end(&mut seen).await.unwrap_err().kind(),
        io::ErrorKind::ConnectionReset
    );
    assert_eq!(seen, b"part");
}

#[tokio::test]
async fn opening_waits_at_the_limit_until_both_ends_have_closed_a_stream() {
    let ((_host, mut at_host), (guest, _at_guest)) = connected();
    let mut open = Vec::new();
    for _ in 0..MAX_STREAMS {
        open.push(pair(&guest, &mut at_host).await);
    }
    let (near, far) = open.pop().unwrap();
    drop(near);
    assert_eq!(guest.vacancies.available_permits(), 0);
    drop(far);
    pair(&guest, &mut at_host).await;
}

#[tokio::test]
async fn dropping_one_end_ends_the_other() {
    let ((host, at_host), (guest, mut at_guest)) = connected();
    let (_near, mut far) = pair(&host, &mut at_guest).await;
    drop(at_host);
    assert!(at_guest.next().await.is_none());
    assert!(far.read_u8().await.is_err());
    assert!(guest.open(&"late").await.is_err());
}

fn frames(list: impl IntoIterator<Item = (Kind, u64, usize)>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for (kind, stream, count) in list {
        let header = Header {
            kind,
            stream,
            count,
        };
        header.encode(&mut bytes);
        bytes.resize(bytes.len() + header.body_length(), 0);
    }
    bytes
}

#[tokio::test]
async fn each_breach_ends_the_channel_while_the_connection_is_still_open() {
    let full = (Kind::Data, 1, MAX_BODY);
    for (breach, bytes) in [
        ("unknown kind", vec![9; Header::LENGTH]),
        (
            "oversized frame",
            frames([(Kind::Open, 1, 0), (Kind::Data, 1, MAX_BODY + 1)]),
        ),
        (
            "past its credit",
            frames([(Kind::Open, 1, 0), full, full, (Kind::Data, 1, 1)]),
        ),
        ("the host's id", frames([(Kind::Open, 2, 0)])),
        (
            "an id in use",
            frames([(Kind::Open, 1, 0), (Kind::Open, 1, 0)]),
        ),
        (
            "too many streams",
            frames((0..=MAX_STREAMS as u64).map(|n| (Kind::Open, 2 * n + 1, 0))),
        ),
    ] {
        let (host, mut guest) = duplex(1 << 20);
        let (channel, mut incoming) = start(Side::Host, host);
        guest.write_all(&bytes).await.unwrap();
        let mut held = Vec::new();
        while let Some(stream) = incoming.next().await {
            held.push(stream);
        }
        assert!(channel.open(&"late").await.is_err(), "{breach}");
    }
}

#[test]
fn a_peer_that_provokes_replies_and_never_reads_is_cut_off() {
    let mut state = State::new(Side::Host);
    let refused = (0..1_000_000).any(|_| {
        let opened = state.receive(
            Header {
                kind: Kind::Open,
                stream: 1,
                count: 0,
            },
            &[],
        );
        state.close(1);
        opened.is_err()
    });
    assert!(refused);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_frames_leave_each_stream_within_its_window(
        steps in prop::collection::vec((0..7u8, 0..6u8, any::<[u8; 2]>(), 0..2u8), 0..200),
    ) {
        let mut state = State::new(Side::Host);
        for (kind, stream, [middle, low], high) in steps {
            match Header::decode([kind, high, middle, low, 0, 0, 0, 0, 0, 0, 0, stream]) {
                Ok(header) => drop(state.receive(header, &vec![0; header.body_length()])),
                Err(_) => state.close(stream.into()),
            }
            prop_assert!(state.unread().all(|bytes| bytes <= WINDOW));
        }
    }
}
