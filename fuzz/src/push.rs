//! The commands at the start of a `git push`.

pub(crate) use cofferdam_broker::fuzz::push as check;

pub(crate) fn samples() -> Vec<Vec<u8>> {
    let (none, one, long) = ("0".repeat(40), "1".repeat(40), "a".repeat(64));
    let push = |lines: &[String]| {
        let packets = lines.iter().map(|it| format!("{:04x}{it}", it.len() + 4));
        (packets.collect::<String>() + "0000PACK").into_bytes()
    };
    vec![
        push(&[
            format!("shallow {one}\n"),
            format!("{one} {one} refs/heads/task\0report-status side-band-64k"),
            format!("{none} {long} refs/tags/v1\n"),
        ]),
        push(&[format!("{one} {none} refs/heads/main")]),
    ]
}
