//! The channel's rules, with no I/O: frames come in as values, and go out through a buffer.

use std::collections::{HashMap, VecDeque};
use std::task::{Context, Poll, Waker};
use std::{io, mem};

use tokio::io::ReadBuf;
use tokio::sync::OwnedSemaphorePermit;

use super::Side;
use super::frame::{Header, Kind, MAX_BODY, breach};

/// How many streams of its own opening each side may have at once.
pub(super) const MAX_STREAMS: usize = 1024;
/// How many unread bytes a stream may hold.
pub(super) const WINDOW: usize = 128 << 10;
/// The same for a stream that has been widened. It is 40 MB/s at a round trip of 50 ms.
const WIDE: usize = 2 << 20;
/// Writers wait while the outbox holds more than this.
const OUTBOX_FULL: usize = 256 << 10;
/// Only a peer that provokes replies and never reads them can fill the outbox this far.
const OUTBOX_LIMIT: usize = 4 << 20;

#[derive(Default)]
struct Slot {
    inbox: VecDeque<u8>,
    /// Bytes that were read, and not yet handed back to the peer as credit.
    consumed: usize,
    credit: usize,
    window: usize,
    finished: bool,
    closed: bool,
    peer_finished: bool,
    peer_closed: bool,
    reader: Option<Waker>,
    writer: Option<Waker>,
    /// Held by a stream of ours until the peer has closed it too, so that both sides count alike.
    vacancy: Option<OwnedSemaphorePermit>,
}

impl Slot {
    fn new(vacancy: Option<OwnedSemaphorePermit>) -> Self {
        Self {
            credit: WINDOW,
            window: WINDOW,
            vacancy,
            ..Self::default()
        }
    }

    fn wake(&mut self) {
        for waker in self.reader.take().into_iter().chain(self.writer.take()) {
            waker.wake();
        }
    }
}

#[derive(Default)]
struct Outbox {
    bytes: Vec<u8>,
    driver: Option<Waker>,
    /// Whether a writer waits for room.
    contended: bool,
}

impl Outbox {
    fn push(&mut self, kind: Kind, stream: u64, count: usize) {
        Header {
            kind,
            stream,
            count,
        }
        .encode(&mut self.bytes);
        if let Some(driver) = self.driver.take() {
            driver.wake();
        }
    }
}

pub(super) struct State {
    slots: HashMap<u64, Slot>,
    /// The host's streams are even, and the guest's odd.
    next_id: u64,
    accepted: usize,
    outbox: Outbox,
    ended: bool,
    /// Whether each new stream is widened.
    pub(super) is_wide: bool,
}

impl State {
    pub(super) fn new(side: Side) -> Self {
        let next_id = u64::from(side == Side::Guest);
        Self {
            slots: HashMap::new(),
            next_id,
            accepted: 0,
            outbox: Outbox::default(),
            ended: false,
            is_wide: false,
        }
    }

    pub(super) fn open(&mut self, vacancy: OwnedSemaphorePermit) -> io::Result<u64> {
        if self.ended {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        let id = self.next_id;
        self.next_id += 2;
        self.slots.insert(id, Slot::new(Some(vacancy)));
        self.outbox.push(Kind::Open, id, 0);
        if self.is_wide {
            self.widen(id);
        }
        Ok(id)
    }

    pub(super) fn widen(&mut self, id: u64) {
        if let Some(slot) = self.slots.get_mut(&id) {
            let more = WIDE - mem::replace(&mut slot.window, WIDE);
            self.outbox.push(Kind::Credit, id, more);
        }
    }

    /// Applies one of the peer's frames, and returns the stream that it opened, if any.
    pub(super) fn receive(&mut self, header: Header, body: &[u8]) -> io::Result<Option<u64>> {
        let id = header.stream;
        if self.outbox.bytes.len() > OUTBOX_LIMIT {
            return Err(breach("does not read"));
        }
        match (header.kind, self.slots.get_mut(&id)) {
            (Kind::Open, None) if id % 2 != self.next_id % 2 && self.accepted < MAX_STREAMS => {
                self.accepted += 1;
                self.slots.insert(id, Slot::new(None));
                if self.is_wide {
                    self.widen(id);
                }
                return Ok(Some(id));
            }
            (Kind::Open, _) => return Err(breach("opened a stream that it may not")),
            // It crossed our Close on the way.
            (_, None) => {}
            (Kind::Close, Some(slot)) if slot.closed => drop(self.slots.remove(&id)),
            (_, Some(slot)) if slot.closed => {}
            (Kind::Data, Some(slot))
                if slot.inbox.len() + slot.consumed + body.len() > slot.window =>
            {
                return Err(breach("wrote past its credit"));
            }
            (Kind::Data, Some(slot)) => slot.inbox.extend(body),
            (Kind::Credit, Some(slot)) => slot.credit = WIDE.min(slot.credit + header.count),
            (Kind::Finish, Some(slot)) => slot.peer_finished = true,
            (Kind::Close, Some(slot)) => slot.peer_closed = true,
        }
        if let Some(slot) = self.slots.get_mut(&id) {
            slot.wake();
        }
        Ok(None)
    }

    /// Data that was sent is read first. After it, a stream that was never finished gives an error.
    pub(super) fn poll_read(
        &mut self,
        id: u64,
        cx: &Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let slot = self.slots.get_mut(&id).ok_or(io::ErrorKind::NotConnected)?;
        if slot.inbox.is_empty() && !slot.peer_finished {
            if slot.peer_closed {
                return Poll::Ready(Err(io::ErrorKind::ConnectionReset.into()));
            }
            slot.reader = Some(cx.waker().clone());
            return Poll::Pending;
        }
        let (front, _) = slot.inbox.as_slices();
        let count = front.len().min(buf.remaining());
        buf.put_slice(&front[..count]);
        slot.inbox.drain(..count);
        slot.consumed += count;
        if slot.consumed >= WINDOW / 2 && !slot.peer_closed {
            self.outbox
                .push(Kind::Credit, id, mem::take(&mut slot.consumed));
        }
        Poll::Ready(Ok(()))
    }

    pub(super) fn poll_write(
        &mut self,
        id: u64,
        cx: &Context<'_>,
        data: &[u8],
    ) -> Poll<io::Result<usize>> {
        let slot = self.slots.get_mut(&id).ok_or(io::ErrorKind::NotConnected)?;
        if slot.finished || slot.peer_closed {
            return Poll::Ready(Err(io::ErrorKind::BrokenPipe.into()));
        }
        let full = self.outbox.bytes.len() > OUTBOX_FULL;
        if full || slot.credit == 0 {
            self.outbox.contended |= full;
            slot.writer = Some(cx.waker().clone());
            return Poll::Pending;
        }
        let count = data.len().min(slot.credit).min(MAX_BODY);
        slot.credit -= count;
        self.outbox.push(Kind::Data, id, count);
        self.outbox.bytes.extend_from_slice(&data[..count]);
        Poll::Ready(Ok(count))
    }

    pub(super) fn finish(&mut self, id: u64) {
        if let Some(slot) = self.slots.get_mut(&id)
            && !mem::replace(&mut slot.finished, true)
        {
            self.outbox.push(Kind::Finish, id, 0);
        }
    }

    pub(super) fn close(&mut self, id: u64) {
        let Some(Slot {
            vacancy,
            peer_closed,
            ..
        }) = self.slots.remove(&id)
        else {
            return;
        };
        self.outbox.push(Kind::Close, id, 0);
        if vacancy.is_none() {
            self.accepted -= 1;
        } else if !peer_closed {
            self.slots.insert(
                id,
                Slot {
                    closed: true,
                    ..Slot::new(vacancy)
                },
            );
        }
    }

    /// Swaps the pending bytes with `batch`, which is empty.
    pub(super) fn poll_outbox(&mut self, cx: &Context<'_>, batch: &mut Vec<u8>) -> Poll<()> {
        if self.outbox.bytes.is_empty() {
            self.outbox.driver = Some(cx.waker().clone());
            return Poll::Pending;
        }
        mem::swap(&mut self.outbox.bytes, batch);
        if mem::take(&mut self.outbox.contended) {
            for writer in self
                .slots
                .values_mut()
                .filter_map(|slot| slot.writer.take())
            {
                writer.wake();
            }
        }
        Poll::Ready(())
    }

    /// The connection is gone, which closes every stream.
    pub(super) fn end(&mut self) {
        self.ended = true;
        self.slots.retain(|_, slot| {
            slot.peer_closed = true;
            slot.wake();
            !slot.closed
        });
    }

    #[cfg(test)]
    pub(super) fn unread(&self) -> impl Iterator<Item = usize> {
        self.slots.values().map(|slot| slot.inbox.len())
    }
}
