//! What else the broker reads by itself: hosts, package settings, and the body of a fetch.

use cofferdam_broker::{Index, Source, Target};

pub(crate) fn check(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    // The rules, the log and the dialler must all see one destination.
    if let Ok(target) = Target::parse(&text, 443) {
        assert_eq!(Target::parse(&target.to_string(), 1), Ok(target));
    }
    for source in Source::in_settings(&text, Index::Other) {
        let authority = source.url.split('/').nth(2).unwrap();
        assert!(source.target().is_some() && !authority.contains('@'));
    }
    cofferdam_broker::fuzz::fetch(bytes);
}

pub(crate) fn samples() -> Vec<Vec<u8>> {
    let oid = "a".repeat(64);
    crate::texts(&[
        "A-b.test.:8080",
        "[::ffff:127.0.0.1]:1",
        "registry=https://me:pw@a.test:8/b/?c # d\nextra-index-url =\n 'http://127.0.0.1/config.json'",
        "0012command=fetch\n00010009done\n0000",
        &format!(r#"{{"operation":"download","objects":[{{"oid":"{oid}","size":1}}]}}"#),
    ])
}
