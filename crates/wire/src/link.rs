//! A run of bytes that outlasts the connections which carry it, for a channel to another machine.
//!
//! Each side keeps what it has sent until the other has counted it. The guest also sends its clock,
//! and lives for one lease from the last reading that the host has signed. So nobody in between can
//! keep it alive, not even with signatures that were saved up.

mod greeting;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::io::{
    AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, DuplexStream, ReadHalf,
    WriteHalf,
};
use tokio::sync::Notify;
use tokio::time::timeout;

pub use self::greeting::{Key, Lease, Welcome, admit, call};
use self::greeting::{Purpose, SIGNATURE};
use crate::{Channel, Incoming, Side};

/// The guest's first argument where it waits for a link. A name and the lease's seconds follow.
pub const WAIT_ROLE: &str = "wait";
/// The same where it joins its stdio to the guest that waits under a name.
pub const JOIN_ROLE: &str = "join";
/// In a pod, the volume that the guest is sent to. It is read-only to the sandbox.
pub const BOOT_FOLDER: &str = "/.cofferdam-boot";
pub const BOOT_GUEST: &str = "/.cofferdam-boot/guest";
/// Those that close a pod's network, or show that it is closed.
pub const UNPLUG_ROLE: &str = "unplug";
pub const WITNESS_ROLE: &str = "witness";
pub const REACH_ROLE: &str = "reach";
pub const WITNESS_PORT: u16 = 7341;
/// Data, since some proxies count no ping against an idle connection.
const BEAT: Duration = Duration::from_secs(1);
pub const SILENCE: Duration = Duration::from_secs(10);
const MAX_BODY: usize = 64 << 10;
const MAX_UNCOUNTED: usize = 8 << 20;

const DATA: u8 = 0;
/// How many bytes have come in all.
const COUNT: u8 = 1;
const CLOCK: u8 = 2;
const SIGNED_CLOCK: u8 = 3;
const BYE: u8 = 4;

#[derive(Clone, Copy)]
pub enum Keeper<'a> {
    Host(&'a Key),
    Guest(&'a Lease),
}

pub struct Link {
    from_channel: ReadHalf<DuplexStream>,
    to_channel: WriteHalf<DuplexStream>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// What the peer has yet to count. It starts at byte `counted` of the run.
    kept: VecDeque<u8>,
    counted: u64,
    /// How far this connection has got.
    sent: u64,
    received: u64,
    /// The guest's, for the host to sign.
    clock: Option<u64>,
    is_closed: bool,
}

impl State {
    fn count(&mut self, total: u64) -> io::Result<()> {
        let more = total
            .checked_sub(self.counted)
            .filter(|_| total <= self.sent);
        let more = more.and_then(|it| usize::try_from(it).ok());
        self.kept
            .drain(..more.ok_or_else(|| breach("counted bytes that were not sent"))?);
        self.counted = total;
        Ok(())
    }

    fn unsent(&self) -> impl Iterator<Item = &[u8]> {
        let skipped = usize::try_from(self.sent - self.counted).unwrap_or(usize::MAX);
        let (front, back) = self.kept.as_slices();
        let parts = [
            front.get(skipped..),
            back.get(skipped.saturating_sub(front.len())..),
        ];
        parts
            .into_iter()
            .flatten()
            .flat_map(|it| it.chunks(MAX_BODY))
    }
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

fn breach(what: &str) -> io::Error {
    io::Error::new(
        io::ErrorKind::InvalidData,
        format!("the link's peer {what}"),
    )
}

impl Link {
    /// The channel ends when the link is dropped.
    pub fn start(side: Side) -> (Self, Channel, Incoming) {
        let (ours, theirs) = tokio::io::duplex(4 * MAX_BODY);
        let ((from_channel, to_channel), (reader, writer)) =
            (tokio::io::split(ours), tokio::io::split(theirs));
        let (channel, incoming) = Channel::start(side, reader, writer);
        if side == Side::Guest {
            channel.widen_all();
        }
        let state = Mutex::default();
        (
            Self {
                from_channel,
                to_channel,
                state,
            },
            channel,
            incoming,
        )
    }

    pub fn received(&self) -> u64 {
        lock(&self.state).received
    }

    /// Goes on from the `theirs` bytes that the peer has received. It returns `Ok` once either
    /// side has closed its channel. It may be dropped at any time, and no byte is lost.
    pub async fn carry(
        &mut self,
        reader: impl AsyncRead + Unpin,
        writer: impl AsyncWrite + Unpin,
        theirs: u64,
        keeper: Keeper<'_>,
    ) -> io::Result<()> {
        {
            let mut state = lock(&self.state);
            state.sent = state.counted + state.kept.len() as u64;
            state.count(theirs)?;
            state.sent = theirs;
        }
        let (state, news) = (&self.state, Notify::new());
        tokio::select! {
            read = read(reader, &mut self.to_channel, state, &news, keeper) => match read {
                // The peer hangs up on our last word.
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof && lock(state).is_closed => Ok(()),
                read => read,
            },
            Err(error) = write(writer, &mut self.from_channel, state, &news, keeper) => Err(error),
        }
    }
}

async fn read(
    reader: impl AsyncRead + Unpin,
    channel: &mut WriteHalf<DuplexStream>,
    state: &Mutex<State>,
    news: &Notify,
    keeper: Keeper<'_>,
) -> io::Result<()> {
    let (mut reader, mut body) = (BufReader::new(reader), Vec::new());
    loop {
        let frame = async {
            let (kind, length) = (reader.read_u8().await?, reader.read_u32().await? as usize);
            if length > MAX_BODY {
                return Err(breach("sent an oversized frame"));
            }
            body.resize(length, 0);
            reader.read_exact(&mut body).await.map(|_| kind)
        };
        let kind = timeout(SILENCE, frame).await??;
        let number = body
            .split_first_chunk()
            .map(|(it, rest)| (u64::from_be_bytes(*it), rest));
        match (kind, number, keeper) {
            (DATA, ..) => {
                let mut rest = body.as_slice();
                while !rest.is_empty() {
                    // A channel that has closed is about to say so.
                    let taken = channel.write(rest).await.unwrap_or(rest.len());
                    lock(state).received += taken as u64;
                    rest = &rest[taken..];
                }
            }
            (COUNT, Some((total, _)), _) => lock(state).count(total)?,
            (CLOCK, Some((clock, signature)), Keeper::Host(key))
                if key.has_signed(Purpose::Reading, &clock.to_be_bytes(), signature) =>
            {
                lock(state).clock = Some(clock)
            }
            (SIGNED_CLOCK, Some((clock, signature)), Keeper::Guest(lease)) => {
                lease.renew(clock, signature)?
            }
            (BYE, ..) => return Ok(()),
            _ => return Err(breach("sent an unknown or a forged frame")),
        }
        news.notify_one();
    }
}

async fn write(
    mut writer: impl AsyncWrite + Unpin,
    channel: &mut ReadHalf<DuplexStream>,
    state: &Mutex<State>,
    news: &Notify,
    keeper: Keeper<'_>,
) -> io::Result<()> {
    let (mut batch, mut chunk, mut told) = (Vec::new(), vec![0; MAX_BODY], 0);
    let mut beats = tokio::time::interval(BEAT);
    beats.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        let (has_room, is_last) = {
            let mut state = lock(state);
            if let (Some(clock), Keeper::Host(key)) = (state.clock.take(), keeper) {
                let clock = clock.to_be_bytes();
                let signature: [u8; SIGNATURE] = key.sign(Purpose::Clock, &clock);
                add_frame(&mut batch, SIGNED_CLOCK, &[&clock[..], &signature].concat());
            }
            // A count for each key that is typed would double the traffic.
            if state.received - told >= MAX_BODY as u64 {
                told = state.received;
                add_frame(&mut batch, COUNT, &told.to_be_bytes());
            }
            let length = state.unsent().next().map(|next| {
                add_frame(&mut batch, DATA, next);
                next.len()
            });
            state.sent += length.unwrap_or(0) as u64;
            let has_more = state.unsent().next().is_some();
            if has_more {
                news.notify_one();
            }
            (
                state.kept.len() < MAX_UNCOUNTED && !state.is_closed,
                state.is_closed && !has_more,
            )
        };
        if is_last {
            add_frame(&mut batch, BYE, &[]);
        }
        writer.write_all(&batch).await?;
        batch.clear();
        if is_last {
            return Ok(());
        }
        tokio::select! {
            () = news.notified() => {}
            _ = beats.tick() => {
                told = lock(state).received;
                add_frame(&mut batch, COUNT, &told.to_be_bytes());
                if let Keeper::Guest(lease) = keeper {
                    add_frame(&mut batch, CLOCK, &lease.reading());
                }
            }
            length = channel.read(&mut chunk), if has_room => match length? {
                0 => lock(state).is_closed = true,
                length => lock(state).kept.extend(&chunk[..length]),
            },
        }
    }
}

fn add_frame(batch: &mut Vec<u8>, kind: u8, body: &[u8]) {
    batch.push(kind);
    batch.extend(u32::try_from(body.len()).unwrap_or(u32::MAX).to_be_bytes());
    batch.extend_from_slice(body);
}
