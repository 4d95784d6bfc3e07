use super::*;

const COPY: &str = "\x1b]52;c;Y2FuYXJ5\x07";

/// The same, however the stream is cut.
fn shown(bytes: impl AsRef<[u8]>) -> String {
    let (bytes, now) = (bytes.as_ref(), Instant::now());
    let whole = Filter::default().output(bytes, now);
    let mut filter = Filter::default();
    let singly: String = bytes.chunks(1).map(|it| filter.output(it, now)).collect();
    assert_eq!(whole, singly);
    whole
}

#[test]
fn what_draws_or_reads_keys_passes_unchanged() {
    for sequence in [
        "plain \u{e9}\u{1f980}\u{2714}\r\n\t\x08\x07",
        "\x1b[0;1;3;38;2;1;2;3;48;2;4;5;6;58:2::7:8:9;4:3m\x1b[m\x1b[;5H",
        "\x1b[?1049h\x1b[?2004h\x1b[?2026$p\x1b[?25l\x1b[2 q\x1b[s\x1b[u",
        "\x1b[>1u\x1b[?u\x1b[<u\x1b[>4;2m\x1b[c\x1b[>q\x1b[6n\x1b[14t\x1b[22;0;0t",
        "\x1b7\x1b8\x1bM\x1b(B\x1b=\x1b#6",
        "\x1b]0;caf\u{e9}\x07\x1b]11;?\x1b\\\x1b]9;4;1;50\x07\x1b]9;3 tests failed\x07",
        "\x1b]8;id=1;https://example.test/a;b\x1b\\a\x1b]8;;\x1b\\",
        "\x1bP+q544e;4d73\x1b\\\x1bP$q q\x1b\\\x1bP0;1q#0~\x1b\\\x1b_Ga=T,t=d;AAAA\x1b\\",
    ] {
        assert_eq!(shown(sequence), sequence);
    }
}

#[test]
fn what_acts_on_the_host_is_dropped_in_every_spelling() {
    for sequence in [
        COPY,
        "\x1b]52;p;?\x07",
        "\x1b]052;c;Y2F0\x1b\\",
        "\x1b]5\n2;c;Y2F0\x07",
        "\x1b]1337;File=name=YQ==:YQ==\x07",
        "\x1b]5113;ac=send\x1b\\",
        "\x1b]5522;type=read\x1b\\",
        "\x1b]7;file:///tmp\x07",
        "\x1b]9;7;calc\x07",
        "\x1b]8;;ssh://host\x07",
        "\x1b]777;perl;x\x07",
        "\x1b]0;title\x1b]52;c;Y2F0\x07",
        "\x1bPtmux;\x1b\x1b]52;s;Y2F0\x07",
        "\x1bP1000p\x1b\\",
        "\x1bP@kitty-cmd{}\x1b\\",
        "\x1bP$q;id\x1b\\",
        "\x1bP+qid\x1b\\",
        "\x1b_Ga=T,t=f;L2E=\x1b\\",
        "\x1b[21t\x1b[021t\x1b[3;0;0t\x1b[5i\x1b[1;1;1;1;1;1*y\x1b[?25;2l\x1b%@",
        "\x05\x18\u{9d}\u{9b}",
    ] {
        assert_eq!(shown(format!("a{sequence}b")), "ab", "{sequence:?}");
    }
    assert_eq!(shown(b"a\x9d52;\xc2\x1b[m"), "a\u{fffd}52;\u{fffd}\x1b[m");
}

#[test]
fn dropping_a_part_never_joins_the_rest_into_a_sequence() {
    let parts = [
        "\x1b", "]", "52;c;", "Y2F0", "\x07", "\\", "\x05", "\x18", "[", "21", "t", "P", "0;", "\n",
    ];
    let mut seed = 1_usize;
    for _ in 0..5000 {
        let mut pick = |_| {
            seed = seed * 48271 % 0x7fff_ffff;
            parts[seed % parts.len()]
        };
        let once = shown((0..12).map(&mut pick).collect::<String>());
        assert!(
            !once.contains("\x1b]52") && !once.contains("\x1b[21t"),
            "{once:?}"
        );
        assert_eq!(shown(&once), once);
    }
}

#[test]
fn a_copy_passes_once_and_only_just_after_a_key() {
    let copied = |input: &str, delay, copy: &str| {
        let (last_key, now) = (LastKey::default(), Instant::now());
        Filter::new(last_key.clone()).note_input(input.as_bytes(), now);
        let later = now + Duration::from_millis(delay);
        Filter::new(last_key).output(copy.repeat(2).as_bytes(), later)
    };
    for key in ["y", "\r", "\x1bw", "\x1b[99;5u", "\x1b[<0;3;4m"] {
        assert_eq!(copied(key, 900, COPY), COPY, "{key:?}");
    }
    assert_eq!(copied("y", 1100, COPY), "");
    assert_eq!(copied("y", 0, "\x1b]52;c;?\x07"), "");
    assert_eq!(copied("y", 0, "\x1b]52;c;G1syMDF+aWQK\x07"), "");
    let answers =
        "\x1b[3;1R\x1b[?62c\x1b[?1u\x1b[I\x1b[<35;1;1M\x1b]11;rgb:0/0/0\x07\x1bP>|x\x1b\\";
    assert_eq!(copied(answers, 0, COPY), "");
}
