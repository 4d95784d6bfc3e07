//! What the parsers of a sandbox's traffic promise, for the targets in `fuzz/`.
#![allow(clippy::unwrap_used)]

use std::io::Cursor;

use rustls::server::Acceptor;
use tokio::io::{AsyncReadExt, duplex, join, sink};

use crate::push::Push;
use crate::{reading, tunnel};

/// A server gets the client's bytes or none, and never a whole hello for a name that is refused.
pub async fn hello(bytes: &[u8]) {
    let (first, rest) = bytes.split_at(bytes.len() % 61);
    let client = Cursor::new(first.to_vec()).chain(Cursor::new(rest.to_vec()));
    let (server, mut far) = duplex(bytes.len() + 1);
    let server = Box::new(join(tokio::io::empty(), server));
    let is_allowed = |host: &crate::Host| host.to_string() == "a.test";
    let verdict = tunnel::checked(Box::new(join(client, sink())), server, is_allowed).await;
    let mut passed = Vec::new();
    far.read_to_end(&mut passed).await.unwrap();
    assert_eq!(passed, if verdict.is_ok() { bytes } else { &[] });

    let (mut acceptor, mut unread) = (Acceptor::default(), &passed[..]);
    while acceptor.read_tls(&mut unread).is_ok_and(|count| count > 0) {
        if let Ok(Some(accepted)) = acceptor.accept() {
            let hello = accepted.client_hello();
            let name = hello.server_name().unwrap_or("a.test");
            return assert!(is_allowed(&name.parse().unwrap()));
        }
    }
}

/// The commands read the same however they arrive, and pass only if they keep to the task.
pub fn push(bytes: &[u8]) {
    let read = |step: usize| {
        let (mut push, mut parsed) = (Push::default(), 0);
        let mut ends = (0..bytes.len()).step_by(step).chain([bytes.len()]);
        let ended = ends.find_map(|end| match push.parse(&bytes[..end], &mut parsed) {
            Ok(false) => None,
            other => Some(other.is_ok()),
        });
        ended?.then_some(push)
    };
    let whole = read(usize::MAX);
    assert_eq!(whole, read(7));
    let Some(push) = whole else { return };
    let is_zero = |id: &str| id.trim_matches('0').is_empty();
    if let Some(why) = push.objection(&["refs/heads/task".into()]) {
        let answer = push.rejection(&why);
        let mut rest = &answer[..];
        while let Some(digits) = rest.get(..4) {
            let length = usize::from_str_radix(str::from_utf8(digits).unwrap(), 16).unwrap();
            rest = &rest[length.max(4)..];
        }
        return assert!(rest.is_empty());
    }
    for [name, old, new] in push.moves() {
        let is_new_tag = name.starts_with("refs/tags/") && is_zero(&old);
        assert!(!is_zero(&new) && (name == "refs/heads/task" || is_new_tag));
    }
}

/// A body that has been checked passes again, unchanged.
pub fn fetch(bytes: &[u8]) {
    for path in ["/a/git-upload-pack", "/a/info/lfs/objects/batch"] {
        let (mut head, ()) = hyper::Request::post(path).body(()).unwrap().into_parts();
        if let Ok(body) = reading::check_body(&mut head, bytes) {
            assert_eq!(reading::check_body(&mut head, &body).ok(), Some(body));
        }
    }
}
