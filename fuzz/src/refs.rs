//! A sandbox's `HEAD`, `packed-refs` and index.

pub(crate) fn check(bytes: &[u8]) {
    cofferdam_git::fuzz::refs(bytes);
    cofferdam_git::fuzz::index(bytes);
}

pub(crate) fn samples() -> Vec<Vec<u8>> {
    let (short, long) = ("1".repeat(40), "a".repeat(64));
    let mut samples = crate::texts(&[
        "ref: refs/heads/caf\u{e9}/a.b\n",
        &short,
        &format!(
            "# pack-refs with: peeled \n{short} refs/tags/b\n^{short}\n{long} refs/heads/a\r\n\
             {short} refs/stash\n{short} refs/cofferdam/s/a\n{short} refs/heads/a\n"
        ),
        &format!("H100644 {short} 1,160000 {short} 2\0a/.git/b\0N100644 {long} 0\0c\0"),
    ]);
    samples.push([&b"DIRC\0\0\0\x02\0\0\0\x01"[..], &[0; 26], b"\xe0\0"].concat());
    samples
}
