//! Just enough DNS to give a name one IPv4 address.

use std::net::Ipv4Addr;

const HEADER: usize = 12;
const TYPE_A_CLASS_IN: [u8; 4] = [0, 1, 0, 1];

/// `None` for a packet that is not one question about a host name. Other types get an empty answer.
pub(super) fn answer(
    query: &[u8],
    address_of: impl FnOnce(&str) -> Option<Ipv4Addr>,
) -> Option<Vec<u8>> {
    let [id_high, id_low, flags, _, 0, 1, ..] = *query else {
        return None;
    };
    // Not a response, and a standard query.
    if flags & 0xf8 != 0 {
        return None;
    }
    let (mut labels, mut at) = (Vec::new(), HEADER);
    while let length @ 1.. = usize::from(*query.get(at)?) {
        labels.push(query.get(at + 1..at + 1 + length).filter(|_| length < 64)?);
        at += 1 + length;
    }
    let question = query.get(HEADER..at + 5)?;
    let is_plain = labels
        .concat()
        .iter()
        .all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(byte));
    let name = String::from_utf8_lossy(&labels.join(&b'.')).to_ascii_lowercase();
    let is_name = is_plain && (1..=253).contains(&name.len());
    let known = is_name.then(|| address_of(&name)).flatten();
    let address = known.filter(|_| question.ends_with(&TYPE_A_CLASS_IN));
    let no_such_name = if known.is_none() { 3 } else { 0 };

    // An authoritative response, with recursion available.
    let header = [
        id_high,
        id_low,
        0x84 | (flags & 1),
        0x80 | no_such_name,
        0,
        1,
        0,
        address.is_some().into(),
        0,
        0,
        0,
        0,
    ];
    let mut response = [&header, question].concat();
    if let Some(address) = address {
        let (pointer_to_question, one_minute, length) = ([0xc0, 12], [0, 0, 0, 60], [0, 4]);
        let address = address.octets();
        response.extend(
            [
                &pointer_to_question[..],
                &TYPE_A_CLASS_IN,
                &one_minute,
                &length,
                &address,
            ]
            .concat(),
        );
    }
    Some(response)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const QUERY: &[u8] = b"id\x01\0\0\x01\0\0\0\0\0\0\x02Db\x04test\0\0\x01\0\x01";

    #[test]
    fn a_name_has_an_ipv4_address_and_no_other() {
        let response = answer(QUERY, |name| {
            if name == "db.test" {
                Some([127, 1, 2, 3].into())
            } else {
                panic!("{name}")
            }
        });
        let response = response.unwrap();
        assert!(
            response.starts_with(b"id\x85\x80\0\x01\0\x01")
                && response.ends_with(&[0, 4, 127, 1, 2, 3])
        );

        let for_ipv6 = [&QUERY[..QUERY.len() - 4], &[0, 28, 0, 1]].concat();
        assert!(
            answer(&for_ipv6, |_| Some(Ipv4Addr::LOCALHOST))
                .unwrap()
                .starts_with(b"id\x85\x80\0\x01\0\0")
        );
        assert!(answer(QUERY, |_| None).unwrap().starts_with(b"id\x85\x83"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 5000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_damaged_query_gives_a_plain_name_or_none(at in 0..QUERY.len(), byte: u8, cut in 0..60usize) {
            let mut query = QUERY.to_vec();
            query[at] = byte;
            query.truncate(cut);
            let response = answer(&query, |name| {
                assert!(name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_' | b'.')));
                Some(Ipv4Addr::LOCALHOST)
            });
            prop_assert!(response.is_none_or(|response| response.len() <= query.len() + 16));
        }
    }
}
