use std::time::Instant;

use tokio::io::{copy, duplex, split};

use super::*;
use crate::message::{self, Author};

const LONG: Duration = Duration::from_secs(600);

/// The host's key, and a lease that knows it.
async fn introduced(length: Duration) -> (Key, Lease) {
    let (key, lease) = (Key::new().unwrap(), Lease::new(length));
    assert!(is_admitted(&key, true, &lease).await);
    (key, lease)
}

async fn is_admitted(key: &Key, is_first: bool, lease: &Lease) -> bool {
    let (near, mut far) = duplex(1024);
    let (mut reader, mut writer) = split(near);
    let guest = async move { admit(&mut far, lease).await.is_ok() };
    tokio::join!(guest, call(&mut reader, &mut writer, key, is_first, 0)).0
}

/// One connection, which is cut once so many bytes have gone one way or the other.
async fn connect(
    host: &mut Link,
    guest: &mut Link,
    (key, lease): &(Key, Lease),
    budgets: [u64; 2],
) {
    let ((near, to_near), (far, to_far)) = (duplex(9000), duplex(9000));
    let [near, far, (from_near, mut to_near), (from_far, mut to_far)] =
        [near, far, to_near, to_far].map(split);
    let (mut from_near, mut from_far) = (from_near.take(budgets[0]), from_far.take(budgets[1]));
    let (hosts, guests) = (host.received(), guest.received());
    tokio::select! {
        _ = host.carry(near.0, near.1, guests, Keeper::Host(key)) => {}
        _ = guest.carry(far.0, far.1, hosts, Keeper::Guest(lease)) => {}
        _ = copy(&mut from_near, &mut to_far) => {}
        _ = copy(&mut from_far, &mut to_near) => {}
    }
}

#[tokio::test]
async fn no_byte_is_lost_or_repeated_wherever_the_cuts_fall() {
    let keys = introduced(LONG).await;
    let ((mut host, channel, _incoming), (mut guest, _, mut incoming)) =
        (Link::start(Side::Host), Link::start(Side::Guest));
    tokio::spawn(async move {
        let mut stream = incoming.next().await.unwrap();
        message::receive::<()>(&mut stream, Author::Host)
            .await
            .unwrap();
        let (mut reader, mut writer) = split(stream);
        copy(&mut reader, &mut writer).await.unwrap();
        writer.shutdown().await.unwrap();
        incoming.next().await;
    });
    let sent = Vec::from_iter((0..3_000_000_u32).flat_map(u32::to_be_bytes));
    let echo = async {
        let (mut reader, mut writer) = split(channel.open(&()).await.unwrap());
        let mut echoed = Vec::new();
        let writing = async { writer.write_all(&sent).await.and(writer.shutdown().await) };
        tokio::try_join!(writing, reader.read_to_end(&mut echoed)).unwrap();
        echoed
    };
    let mut cuts = 0_u64;
    let cutting = async {
        loop {
            cuts += 1;
            let budgets = [cuts * 7919 % 300_007, cuts * 104_729 % 200_003];
            connect(&mut host, &mut guest, &keys, budgets).await;
        }
    };
    let echoed = tokio::select! { echoed = echo => echoed, () = cutting => Vec::new() };
    assert!(
        echoed == sent && cuts > 50,
        "{} bytes, {cuts} cuts",
        echoed.len()
    );
}

#[tokio::test]
async fn only_the_first_callers_key_takes_the_link_up() {
    let ((key, lease), other) = (introduced(LONG).await, Key::new().unwrap());
    assert!(!is_admitted(&other, true, &lease).await);
    assert!(!is_admitted(&other, false, &lease).await);
    assert!(is_admitted(&key, false, &lease).await);
    assert!(!is_admitted(&key, false, &Lease::new(LONG)).await);
}

#[tokio::test]
async fn the_lease_lasts_while_the_host_answers_and_no_longer() {
    let length = Duration::from_millis(1800);
    let keys = introduced(length).await;
    let ((mut host, _, _hosts), (mut guest, _, _guests)) =
        (Link::start(Side::Host), Link::start(Side::Guest));
    let attended = timeout(
        length * 2,
        connect(&mut host, &mut guest, &keys, [u64::MAX; 2]),
    );
    let has_run_out = tokio::select! { () = keys.1.run_out() => true, _ = attended => false };
    assert!(!has_run_out);
    let (cut, old) = (
        Instant::now(),
        keys.0.sign(Purpose::Clock, &1_u64.to_be_bytes()),
    );
    keys.1.renew(1, &old).unwrap();
    keys.1.renew(1_000_000, &old).unwrap_err();
    keys.1.run_out().await;
    assert!(cut.elapsed() < length * 2);
}

#[tokio::test]
async fn a_peer_that_breaks_the_rules_is_dropped() {
    let key = Key::new().unwrap();
    let frame = |kind, body: &[u8]| {
        let mut bytes = Vec::new();
        add_frame(&mut bytes, kind, body);
        bytes
    };
    let oversized = frame(DATA, &vec![0; MAX_BODY + 1]);
    for bytes in [
        frame(COUNT, &[9; 8]),
        frame(CLOCK, &[9; 40]),
        frame(77, &[]),
        oversized,
    ] {
        let (mut link, _channel, _incoming) = Link::start(Side::Host);
        let carried = link
            .carry(&bytes[..], tokio::io::sink(), 0, Keeper::Host(&key))
            .await;
        assert_eq!(carried.unwrap_err().kind(), io::ErrorKind::InvalidData);
    }
}
