//! Reads the commands at the start of a `git push`, and refuses those that reach beyond the task.

use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::Method;
use hyper::body::{Body, Frame, Incoming};
use hyper::header::{CONTENT_ENCODING, CONTENT_TYPE};
use hyper::http::request::Parts;
use percent_encoding::percent_decode_str;

use crate::refusal::Refusal;

const MAX_COMMANDS: usize = 64 << 10;
const UNREADABLE: Refusal =
    Refusal::BadRequest("the push is malformed, signed or compressed, so it cannot be checked");

#[derive(Debug, PartialEq, Eq)]
struct Update {
    name: String,
    creates: bool,
    deletes: bool,
    /// The remote's commit, and the new one.
    ids: [String; 2],
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Push {
    updates: Vec<Update>,
    side_band: bool,
}

pub(crate) fn is_push(request: &Parts) -> bool {
    let path = percent_decode_str(request.uri.path()).decode_utf8_lossy();
    let types = request
        .headers
        .get_all(CONTENT_TYPE)
        .into_iter()
        .map(|value| String::from_utf8_lossy(value.as_bytes()));
    request.method == Method::POST
        && types
            .chain([path])
            .any(|text| text.to_lowercase().contains("git-receive-pack"))
}

impl Push {
    /// Returns the commands, and the body as it was.
    pub(crate) async fn read(
        request: &Parts,
        mut rest: Incoming,
    ) -> Result<(Self, Rewound), Refusal> {
        if request.headers.contains_key(CONTENT_ENCODING) {
            return Err(UNREADABLE);
        }
        let (mut push, mut head, mut parsed) = (Self::default(), Vec::new(), 0);
        while !push.parse(&head, &mut parsed)? {
            let frame = rest.frame().await.and_then(Result::ok).ok_or(UNREADABLE)?;
            head.extend_from_slice(&frame.into_data().unwrap_or_default());
        }
        Ok((
            push,
            Rewound {
                head: Some(head.into()),
                rest,
            },
        ))
    }

    /// Takes the whole packets after `parsed`. True once the commands have ended.
    pub(crate) fn parse(&mut self, bytes: &[u8], parsed: &mut usize) -> Result<bool, Refusal> {
        while let Some(digits) = bytes.get(*parsed..*parsed + 4) {
            let mut length = [0; 2];
            hex::decode_to_slice(digits, &mut length).map_err(|_| UNREADABLE)?;
            let end = match u16::from_be_bytes(length) {
                0 => return Ok(true),
                1..=4 => return Err(UNREADABLE),
                length => *parsed + usize::from(length),
            };
            if end > MAX_COMMANDS {
                return Err(Refusal::BadRequest(
                    "the push's commands are over the limit of 64 KiB",
                ));
            }
            let Some(line) = bytes.get(*parsed + 4..end) else {
                break;
            };
            self.add(str::from_utf8(line).map_err(|_| UNREADABLE)?)?;
            *parsed = end;
        }
        Ok(false)
    }

    fn add(&mut self, line: &str) -> Result<(), Refusal> {
        let (command, capabilities) = line.split_once('\0').unwrap_or((line, ""));
        self.side_band |= capabilities
            .split_whitespace()
            .any(|word| word == "side-band-64k");
        let is_id = |id: &str| {
            [40, 64].contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_hexdigit())
        };
        let is_zero = |id: &str| id.bytes().all(|byte| byte == b'0');
        match command
            .trim_end_matches('\n')
            .split(' ')
            .collect::<Vec<_>>()[..]
        {
            ["shallow", id] if is_id(id) => {}
            [old, new, name] if is_id(old) && is_id(new) && name.len() < 1000 => {
                self.updates.push(Update {
                    name: name.to_owned(),
                    creates: is_zero(old),
                    deletes: is_zero(new),
                    ids: [old, new].map(Into::into),
                });
            }
            _ => return Err(UNREADABLE),
        }
        Ok(())
    }

    /// Git sends an empty push first, to see whether it must log in.
    pub(crate) fn is_empty(&self) -> bool {
        self.updates.is_empty()
    }

    pub(crate) fn creating(&self) -> Vec<String> {
        self.updates
            .iter()
            .filter(|update| update.creates)
            .map(|update| update.name.clone())
            .collect()
    }

    /// Each ref, with its commit on the remote, or zeros, and the new one.
    pub(crate) fn moves(&self) -> Vec<[String; 3]> {
        self.updates
            .iter()
            .map(
                |Update {
                     name,
                     ids: [old, new],
                     ..
                 }| [name, old, new].map(String::clone),
            )
            .collect()
    }

    /// Why the push is refused, if it is. `own` holds the full names of the task's branches.
    pub(crate) fn objection(&self, own: &[String]) -> Option<String> {
        self.updates.iter().find_map(
            |Update {
                 name,
                 creates,
                 deletes,
                 ..
             }| {
                let may_write = own.contains(name) || (*creates && name.starts_with("refs/tags/"));
                let name = name.escape_debug();
                if *deletes {
                    Some(format!("a sandbox may not delete {name}"))
                } else if may_write {
                    None
                } else {
                    Some(format!("{name} is not one of this task's branches"))
                }
            },
        )
    }

    /// The answer of a server that rejects every update. Git shows it, as it would not a 403's
    /// text.
    pub(crate) fn rejection(&self, why: &str) -> Vec<u8> {
        let packet = |data: &[u8]| [format!("{:04x}", data.len() + 4).as_bytes(), data].concat();
        let mut report = packet(b"unpack ok\n");
        for update in &self.updates {
            report.extend(packet(
                format!("ng {} cofferdam: {why}\n", update.name).as_bytes(),
            ));
        }
        report.extend(b"0000");
        if !self.side_band {
            return report;
        }
        report
            .chunks(60_000)
            .flat_map(|chunk| packet(&[b"\x01", chunk].concat()))
            .chain(*b"0000")
            .collect()
    }
}

/// A body whose start has been read, and is given again.
pub(crate) struct Rewound {
    head: Option<Bytes>,
    rest: Incoming,
}

impl Body for Rewound {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        match self.head.take() {
            Some(head) => Poll::Ready(Some(Ok(Frame::data(head)))),
            None => Pin::new(&mut self.rest).poll_frame(cx),
        }
    }
}

#[cfg(test)]
mod tests {
    use hyper::Request;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Each update is two digits, for the old and the new commit, and a ref.
    fn encode(updates: &[&str]) -> Vec<u8> {
        let line = |update: &&str| {
            format!(
                "{} {} {}\0 side-band-64k",
                update[..1].repeat(40),
                update[1..2].repeat(40),
                &update[2..]
            )
        };
        let packets: String = updates
            .iter()
            .map(line)
            .map(|line| format!("{:04x}{line}", line.len() + 4))
            .collect();
        (packets + "0000PACK").into()
    }

    fn objection(updates: &[&str]) -> Option<String> {
        let mut push = Push::default();
        assert_eq!(push.parse(&encode(updates), &mut 0), Ok(true));
        push.objection(&["refs/heads/task".into()])
    }

    #[test]
    fn only_the_tasks_branches_move_and_nothing_is_deleted() {
        assert_eq!(
            objection(&["01refs/heads/task", "12refs/heads/task", "01refs/tags/v1"]),
            None
        );
        for bad in [
            "12refs/heads/main",
            "01refs/heads/task2",
            "10refs/heads/task",
            "12refs/tags/v1",
            "01refs/for/task",
        ] {
            assert!(
                objection(&["12refs/heads/task", bad])
                    .unwrap()
                    .contains(&bad[2..]),
                "{bad}"
            );
        }
    }

    #[test]
    fn a_push_is_known_by_any_spelling_of_its_path() {
        for path in [
            "/r/git-receive-pack",
            "/r/x/../GIT-receive-pack/",
            "/r/git-receive%2Dpack?x",
        ] {
            assert!(
                is_push(&Request::post(path).body(()).unwrap().into_parts().0),
                "{path}"
            );
        }
        assert!(!is_push(
            &Request::post("/r/git-upload-pack")
                .body(())
                .unwrap()
                .into_parts()
                .0
        ));
    }

    #[test]
    fn endless_commands_are_refused() {
        assert!(
            Push::default()
                .parse(&encode(&["12refs/heads/task"; 1000]), &mut 0)
                .is_err()
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_damaged_push_reads_the_same_however_it_arrives(at in 0..200usize, byte: u8, cut in 0..200usize) {
            let mut bytes = encode(&["12refs/heads/task", "12refs/heads/main"]);
            bytes[at] = byte;
            let (mut whole, mut pieces, mut parsed) = (Push::default(), Push::default(), 0);
            let at_once = whole.parse(&bytes, &mut 0);
            let in_two = pieces.parse(&bytes[..cut], &mut parsed).and_then(|_| pieces.parse(&bytes, &mut parsed));
            prop_assert_eq!((at_once, whole), (in_two, pieces));
        }
    }
}
