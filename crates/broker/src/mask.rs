//! Stars out a secret that a server sends back, without changing lengths or delaying a stream.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::body::{Body, Frame, Incoming};
use hyper::header::{HeaderMap, HeaderValue};
use memchr::memmem;

/// A shorter value would match ordinary text.
pub(crate) const SHORTEST: usize = 8;
/// A chunk may end in this many of a value's first bytes by chance, and must not wait because of
/// them.
const COINCIDENCE: usize = 3;

#[derive(Clone, Default)]
pub(crate) struct Mask {
    values: Vec<Vec<u8>>,
    /// The end of the stream so far, which may be the start of a value.
    tail: Vec<u8>,
    /// How much of the tail has been passed on.
    passed: usize,
}

impl Mask {
    pub(crate) fn new<'a>(values: impl Iterator<Item = &'a str>) -> Self {
        Self {
            values: values
                .filter(|value| value.len() >= SHORTEST)
                .map(Into::into)
                .collect(),
            ..Self::default()
        }
    }

    pub(crate) fn headers(&self, headers: &mut HeaderMap) {
        for value in headers.values_mut() {
            let mut bytes = value.as_bytes().to_vec();
            self.star(&mut bytes);
            *value = HeaderValue::from_bytes(&bytes).unwrap_or(HeaderValue::from_static(""));
        }
    }

    /// Takes the next chunk, and returns what may be passed on now.
    pub(crate) fn push(&mut self, chunk: &[u8]) -> Bytes {
        let mut bytes = [&self.tail, chunk].concat();
        self.star(&mut bytes);
        let begun = |value: &Vec<u8>| {
            (1..value.len())
                .rev()
                .find(|&length| bytes.ends_with(&value[..length]))
        };
        let suspect = self.values.iter().filter_map(begun).max().unwrap_or(0);
        let tail_start = bytes.len() - suspect;
        let start = self.passed;
        let end = if suspect <= COINCIDENCE {
            bytes.len()
        } else {
            tail_start.max(start)
        };
        (self.tail, self.passed) = (bytes[tail_start..].to_vec(), end - tail_start);
        Bytes::from(bytes).slice(start..end)
    }

    /// What was held back when the stream ended. It may have been cut short in the middle of a
    /// value.
    pub(crate) fn finish(&mut self) -> Bytes {
        let mut tail = std::mem::take(&mut self.tail);
        if tail.len() >= SHORTEST {
            tail.fill(b'*');
        }
        Bytes::from(tail).slice(std::mem::take(&mut self.passed)..)
    }

    fn star(&self, bytes: &mut [u8]) {
        for value in &self.values {
            let mut from = 0;
            while let Some(offset) = memmem::find(&bytes[from..], value) {
                from += offset + value.len();
                bytes[from - value.len()..from].fill(b'*');
            }
        }
    }
}

/// A response body behind a mask. Trailers are dropped, and so is what was held back at an error.
pub(crate) struct Masked {
    pub(crate) body: Option<Incoming>,
    pub(crate) mask: Mask,
}

impl Body for Masked {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let this = self.get_mut();
        while let Some(body) = &mut this.body {
            let data = match ready!(Pin::new(body).poll_frame(cx)).transpose()? {
                Some(frame) => this.mask.push(&frame.into_data().unwrap_or_default()),
                None => {
                    this.body = None;
                    this.mask.finish()
                }
            };
            if !data.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(data))));
            }
        }
        Poll::Ready(None)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const VALUE: &str = "sk-sk-canary";

    fn mask() -> Mask {
        Mask::new([VALUE].into_iter())
    }

    #[test]
    fn an_event_is_passed_on_whole_and_a_cut_value_is_not() {
        let mut mask = mask();
        assert_eq!(mask.push(b"data: tasks"), "data: tasks");
        assert_eq!(mask.push(b" sk-sk-canary\n\n"), " ************\n\n");
        assert_eq!(mask.push(b"key sk-sk-canar"), "key ");
        assert_eq!(mask.finish(), "***********");
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_chunking_hides_the_value_and_keeps_the_rest(text in "(sk-sk-canary|sk-|s|x| ){0,12}\n", size in 1..20usize) {
            let mut mask = mask();
            let mut output: Vec<u8> = text.as_bytes().chunks(size).flat_map(|chunk| mask.push(chunk)).collect();
            output.extend(mask.finish());
            prop_assert_eq!(output.len(), text.len());
            let strictest = text.replace(VALUE, "************");
            let laxest = text.replace(VALUE, "sk-*********");
            for (index, byte) in output.iter().enumerate() {
                prop_assert!([strictest.as_bytes()[index], laxest.as_bytes()[index]].contains(byte));
            }
        }
    }
}
