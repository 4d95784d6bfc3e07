//! What the parsers of a sandbox's git dir promise, for the targets in `fuzz/`.

use std::collections::BTreeMap;
use std::path::Component;

use crate::disk::path_of;
use crate::refs::names::{Head, Scope};
use crate::refs::packed::Packed;
use crate::sides::index::{Entries, is_safe_path, parse};

/// Only refs that are shared come out, each once, and they read the same once written.
pub fn refs(bytes: &[u8]) {
    if let Some(head) = Head::parse(bytes) {
        assert_eq!(Head::parse(head.render().as_ref()), Some(head));
    }
    let scope = Scope {
        parking: "refs/cofferdam/s/".into(),
    };
    let packed = Packed::parse(bytes.to_vec(), &scope);
    assert_eq!(packed.source(), bytes);
    assert!(packed.entries().is_sorted_by(|one, next| one.0 < next.0));
    for (name, _) in packed.entries() {
        assert!(scope.covers(name) && packed.get(name).is_some() && stays_below(name.as_ref()));
    }
    let written = packed.with(&BTreeMap::new()).source().to_vec();
    assert!(
        Packed::parse(written, &scope)
            .entries()
            .eq(packed.entries())
    );
}

/// An index, or our stored list of one, gives entries that are in order and read the same once
/// stored.
pub fn index(bytes: &[u8]) {
    let listed = [20, 32].map(|hash| parse(bytes, hash, true).ok().map(|it| it.entries));
    for entries in listed
        .into_iter()
        .chain([Entries::from_bytes(bytes).map(Into::into)])
        .flatten()
    {
        assert_eq!(
            Entries::from_bytes(entries.as_bytes()).as_ref(),
            Some(&*entries)
        );
        for (path, entry) in entries.starting_at(b"") {
            assert!(!is_safe_path(path) || stays_below(path));
            assert!(entry.blobs().all(|oid| oid.as_str().len() >= 40));
            assert_eq!(entries.get(path), Some(entry));
        }
    }
}

fn stays_below(path: &[u8]) -> bool {
    let is_plain = |part| matches!(part, Component::Normal(name) if name != ".git");
    path_of(path).components().all(is_plain)
}
