//! Who may take a link up, and how long the guest waits for that.
//!
//! The first caller gives the guest its key, before any command runs. Later ones only prove that
//! they have it, since a command may by then be listening.

use std::io::{self, Read};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use hmac::{Hmac, Mac};
use serde::{Deserialize, Serialize};
use sha2::Sha256;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::Instant;

use super::breach;
use crate::message::{self, Author};

pub(super) const SIGNATURE: usize = 32;
/// The first caller gets this long, however short the lease.
const FIRST_CALL: Duration = Duration::from_secs(30);

/// It is only ever in the memory of one supervisor and its guest.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Key([u8; 32]);

#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Call,
    Reading,
    Clock,
}

#[derive(Serialize, Deserialize)]
struct Call {
    key: Option<Key>,
    signature: [u8; SIGNATURE],
    received: u64,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Welcome {
    pub received: u64,
    pub lease: Duration,
}

fn random() -> io::Result<[u8; 32]> {
    let mut bytes = [0; 32];
    std::fs::File::open("/dev/urandom")?.read_exact(&mut bytes)?;
    Ok(bytes)
}

impl Key {
    pub fn new() -> io::Result<Self> {
        random().map(Self)
    }

    fn mac(&self, purpose: Purpose, text: &[u8]) -> Hmac<Sha256> {
        let mut block = [0; 64];
        block[..32].copy_from_slice(&self.0);
        Hmac::new(&block.into())
            .chain_update([purpose as u8])
            .chain_update(text)
    }

    pub(super) fn sign(&self, purpose: Purpose, text: &[u8]) -> [u8; SIGNATURE] {
        self.mac(purpose, text).finalize().into_bytes().into()
    }

    pub(super) fn has_signed(&self, purpose: Purpose, text: &[u8], signature: &[u8]) -> bool {
        self.mac(purpose, text).verify_slice(signature).is_ok()
    }
}

/// The guest's right to live.
pub struct Lease {
    length: Duration,
    key: OnceLock<Key>,
    began: Instant,
    /// The latest reading of the clock that the host has signed.
    signed: AtomicU64,
}

impl Lease {
    pub fn new(length: Duration) -> Self {
        let (key, signed) = Default::default();
        let began = Instant::now();
        Self {
            length,
            key,
            began,
            signed,
        }
    }

    /// The clock, signed. The host countersigns no other, or it could be shown the future.
    pub(super) fn reading(&self) -> Vec<u8> {
        let clock = self.clock().to_be_bytes();
        let signature = self.key.get().map(|it| it.sign(Purpose::Reading, &clock));
        [&clock[..], &signature.unwrap_or_default()].concat()
    }

    /// In milliseconds.
    fn clock(&self) -> u64 {
        u64::try_from(self.began.elapsed().as_millis()).unwrap_or(u64::MAX)
    }

    pub(super) fn renew(&self, clock: u64, signature: &[u8]) -> io::Result<()> {
        let is_signed = |key: &Key| key.has_signed(Purpose::Clock, &clock.to_be_bytes(), signature);
        if !self.key.get().is_some_and(is_signed) {
            return Err(breach("forged a renewal"));
        }
        self.signed.fetch_max(clock, Ordering::Relaxed);
        Ok(())
    }

    pub async fn run_out(&self) {
        loop {
            let length = self
                .key
                .get()
                .map_or(self.length.max(FIRST_CALL), |_| self.length);
            let signed = Duration::from_millis(self.signed.load(Ordering::Relaxed));
            match signed
                .saturating_add(length)
                .checked_sub(self.began.elapsed())
            {
                Some(left) if !left.is_zero() => tokio::time::sleep(left.min(super::BEAT)).await,
                _ => return,
            }
        }
    }
}

/// The host's side. `None` if the guest is another's.
pub async fn call(
    reader: &mut (impl AsyncRead + Unpin),
    writer: &mut (impl AsyncWrite + Unpin),
    key: &Key,
    is_first: bool,
    received: u64,
) -> io::Result<Option<Welcome>> {
    let challenge: [u8; 32] = message::receive(reader, Author::Sandbox).await?;
    let call = Call {
        key: is_first.then(|| key.clone()),
        signature: key.sign(Purpose::Call, &challenge),
        received,
    };
    message::send(writer, &call).await?;
    message::receive(reader, Author::Sandbox).await
}

/// The guest's side. Returns how much the caller has received. It must then be sent a
/// `Some(`[`Welcome`]`)`, once the connection before it has been dropped.
pub async fn admit(
    connection: &mut (impl AsyncRead + AsyncWrite + Unpin),
    lease: &Lease,
) -> io::Result<u64> {
    let (challenge, clock) = (random()?, lease.clock());
    message::send(connection, &challenge).await?;
    let call: Call = message::receive(connection, Author::Sandbox).await?;
    let key = match call.key {
        Some(offered) => Some(lease.key.get_or_init(|| offered)),
        None => lease.key.get(),
    };
    if !key.is_some_and(|it| it.has_signed(Purpose::Call, &challenge, &call.signature)) {
        message::send(connection, &None::<Welcome>).await?;
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    lease.signed.fetch_max(clock, Ordering::Relaxed);
    Ok(call.received)
}
