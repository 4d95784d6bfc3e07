//! The guest's name server.

#[path = "../../crates/guest/src/network/dns.rs"]
mod product;

use std::net::Ipv4Addr;

pub(crate) fn check(query: &[u8]) {
    let answer = product::answer(query, |name| {
        let is_plain = |it: char| matches!(it, 'a'..='z' | '0'..='9' | '-' | '_' | '.');
        assert!(name.len() <= 253 && name.chars().all(is_plain));
        assert!(name.split('.').all(|label| (1..64).contains(&label.len())));
        name.ends_with("test")
            .then_some(Ipv4Addr::new(127, 1, 2, 3))
    });
    if let Some(answer) = answer {
        assert!(answer[..2] == query[..2] && answer.len() <= query.len() + 16);
        // Or two servers could keep each other busy for ever.
        assert_eq!(product::answer(&answer, |_| None), None);
    }
}

pub(crate) fn samples() -> Vec<Vec<u8>> {
    crate::texts(&["ab\x01\0\0\x01\0\0\0\0\0\0\x03A-1\x04test\0\0\x01\0\x01"])
}
