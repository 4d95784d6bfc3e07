//! The channel's frames, and the messages in its streams.

use std::io::Cursor;

use cofferdam_wire::message::{self, Author};
use cofferdam_wire::{Callback, Channel, Event, Side, ToGuest, ToHost};
use tokio::io::{AsyncReadExt, AsyncWriteExt, sink};

/// However the guest's bytes end, every stream ends too, and gives no more than was sent.
pub(crate) fn check(bytes: &[u8]) {
    let received = crate::block_on(async {
        let (channel, mut incoming) =
            Channel::start(Side::Host, Cursor::new(bytes.to_vec()), sink());
        let mut streams = vec![channel.open(&ToGuest::Callback).await.unwrap()];
        drop(channel.open(&ToGuest::Hold).await.unwrap());
        while let Some(stream) = incoming.next().await {
            streams.push(stream);
        }
        assert!(channel.open(&ToGuest::Hold).await.is_err());
        let mut received = 0;
        for mut stream in streams {
            let mut data = Vec::new();
            let _ = stream.read_to_end(&mut data).await;
            assert!(stream.write_all(b"late").await.is_err());
            let _ = message::receive::<ToHost>(&mut &data[..], Author::Sandbox).await;
            let _ = message::receive::<Event>(&mut &data[..], Author::Sandbox).await;
            let _ = message::receive::<Callback>(&mut &data[..], Author::Sandbox).await;
            received += data.len();
        }
        received
    });
    assert!(received <= bytes.len());
}

pub(crate) fn samples() -> Vec<Vec<u8>> {
    let frame = |kind: u8, stream: u64, body: &[u8]| {
        let count = u16::try_from(body.len()).unwrap().to_be_bytes();
        [&[kind, 0], &count[..], &stream.to_be_bytes(), body].concat()
    };
    let sample = |json: &str| {
        let length = u32::try_from(json.len()).unwrap().to_be_bytes();
        let body = [&length, json.as_bytes()].concat();
        let data = [frame(0, 1, b""), frame(1, 1, &body), frame(1, 0, &body)];
        let ends = [(2, 0), (3, 1), (4, 2)].map(|(kind, stream)| frame(kind, stream, b""));
        [data, ends].concat().concat()
    };
    Vec::from(
        [
            r#"{"Direct":{"host":"a.test","port":22}}"#,
            r#"{"HostCommand":{"stub":0,"args":["a"]}}"#,
            r#"{"NotStarted":{"Other":{"reason":"\u00e9"}}}"#,
        ]
        .map(sample),
    )
}
