//! What the parsers of a sandbox's git dir promise, for the targets in `fuzz/`.

use std::collections::BTreeMap;
use std::path::Component;

use crate::disk::path_of;
use crate::refs::names::{Head, Scope};
use crate::refs::packed::Packed;
use crate::sides::index::{IndexFile, deserialize, is_safe_path, serialize};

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

/// Git itself decodes an index. This is our glance at the file, and our list of its entries.
pub fn index(bytes: &[u8]) {
    let file = IndexFile {
        bytes: bytes.to_vec().into(),
        ..IndexFile::absent()
    };
    assert!(file.may_hold_gitlink() || bytes.starts_with(b"DIRC"));
    let entries = deserialize(bytes);
    assert_eq!(deserialize(&serialize(&entries)), entries);
    for (path, entry) in &entries {
        assert!(!is_safe_path(path) || stays_below(path));
        assert!(entry.blobs().all(|oid| oid.as_str().len() >= 40));
    }
}

fn stays_below(path: &[u8]) -> bool {
    let is_plain = |part| matches!(part, Component::Normal(name) if name != ".git");
    path_of(path).components().all(is_plain)
}
