//! Which addresses belong to the public internet.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

const RESERVED_V4: [([u8; 4], u32); 15] = [
    ([0, 0, 0, 0], 8),
    ([10, 0, 0, 0], 8),
    // Carrier-grade NAT, which overlay networks and one cloud's metadata service use.
    ([100, 64, 0, 0], 10),
    ([127, 0, 0, 0], 8),
    // Azure's host agent, which only looks public.
    ([168, 63, 129, 16], 32),
    ([169, 254, 0, 0], 16),
    ([172, 16, 0, 0], 12),
    ([192, 0, 0, 0], 24),
    ([192, 0, 2, 0], 24),
    ([192, 88, 99, 0], 24),
    ([192, 168, 0, 0], 16),
    ([198, 18, 0, 0], 15),
    ([198, 51, 100, 0], 24),
    ([203, 0, 113, 0], 24),
    ([224, 0, 0, 0], 3),
];

pub(crate) fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(v4) => is_public_v4(v4),
        IpAddr::V6(v6) => is_public_v6(v6),
    }
}

/// Whether a company's server could have it: it is not this machine, its link or a cloud's agent.
pub(crate) fn is_routable(address: IpAddr) -> bool {
    const CLOUD_AGENTS: [[u8; 4]; 3] = [[100, 100, 100, 200], [168, 63, 129, 16], [192, 0, 0, 192]];
    match address {
        IpAddr::V4(v4) => {
            !(matches!(v4.octets(), [0 | 127 | 224.., ..] | [169, 254, ..])
                || CLOUD_AGENTS.contains(&v4.octets()))
        }
        IpAddr::V6(v6) => {
            is_public_v6(v6) || (v6.is_unique_local() && v6.segments()[..2] != [0xfd00, 0xec2])
        }
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    let differs = |network| (address.to_bits() ^ u32::from_be_bytes(network)).leading_zeros();
    !RESERVED_V4
        .iter()
        .any(|&(network, length)| differs(network) >= length)
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    let [.., a, b, c, d] = address.octets();
    match address.segments() {
        // NAT64, through which an IPv6-only network reaches every IPv4 host.
        [0x64, 0xff9b, 0, 0, 0, 0, ..] => is_public_v4(Ipv4Addr::new(a, b, c, d)),
        // Teredo and other protocol assignments, documentation, and 6to4.
        [0x2001, 0..0x200 | 0xdb8, ..] | [0x3fff, 0..0x1000, ..] | [0x2002, ..] => false,
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_public_internet_is_public() {
        let public = "1.1.1.1 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 \
                      223.255.255.255 2606:4700::1 2001:4860::1 64:ff9b::101:101";
        let reserved = "0.0.0.0 10.0.0.1 100.100.100.200 127.0.0.1 127.255.0.3 168.63.129.16 169.254.169.254 \
                        172.16.0.0 172.31.255.255 192.168.1.1 198.19.0.1 224.0.0.1 255.255.255.255 :: ::1 \
                        ::ffff:127.0.0.1 ::ffff:1.1.1.1 ::10.0.0.1 64:ff9b::a00:1 64:ff9b:1::1 2001::1 \
                        2001:db8::1 2002:7f00:1:: fc00::1 fd00:ec2::254 fe80::1 fec0::1 ff02::1";
        for (list, expected) in [(public, true), (reserved, false)] {
            for text in list.split_whitespace() {
                assert_eq!(is_public(text.parse().unwrap()), expected, "{text}");
            }
        }
    }
}
