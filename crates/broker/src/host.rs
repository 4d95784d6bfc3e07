//! The one spelling of a destination that rules, secrets, the log and the dialler all see.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

pub(crate) const HTTP: u16 = 80;
pub(crate) const HTTPS: u16 = 443;
pub(crate) const LOOPBACK: [IpAddr; 2] = [
    IpAddr::V4(Ipv4Addr::LOCALHOST),
    IpAddr::V6(Ipv6Addr::LOCALHOST),
];

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Host {
    /// In lower case, with no final dot.
    Name(String),
    Address(IpAddr),
}

impl Host {
    /// Whether this is `localhost`, by name or by address.
    pub fn is_local(&self) -> bool {
        match self {
            Self::Name(name) => name == "localhost",
            Self::Address(address) => LOOPBACK.contains(address),
        }
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        self == other || (self.is_local() && other.is_local())
    }

    /// Without the brackets of an IPv6 address, as certificates have it.
    pub(crate) fn bare(&self) -> String {
        match self {
            Self::Name(name) => name.clone(),
            Self::Address(address) => address.to_string(),
        }
    }
}

impl FromStr for Host {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if let Some(inner) = text
            .strip_prefix('[')
            .and_then(|rest| rest.strip_suffix(']'))
        {
            return inner
                .parse()
                .map(|v6| Self::Address(IpAddr::V6(v6)))
                .map_err(|_| "that is no IPv6 address");
        }
        let name = text.strip_suffix('.').unwrap_or(text);
        if !name.is_ascii() {
            return Err("write an international name in its xn-- form");
        }
        if !name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
        {
            return Err("a host has only letters, digits, `-`, `_` and dots");
        }
        if name.len() > 253
            || name
                .split('.')
                .any(|label| label.is_empty() || label.len() > 63)
        {
            return Err("a host has at most 253 characters, in parts of 1 to 63");
        }
        let name = name.to_ascii_lowercase();
        // Resolvers read `127.1` and `0x7f000001` as addresses, so these must not pass as names.
        let last = name.rsplit('.').next().unwrap_or_default();
        if last.starts_with("0x") || last.bytes().all(|byte| byte.is_ascii_digit()) {
            let address = name
                .parse()
                .map_err(|_| "write an IPv4 address as four decimal numbers")?;
            return Ok(Self::Address(IpAddr::V4(address)));
        }
        Ok(Self::Name(name))
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Address(IpAddr::V6(address)) => write!(f, "[{address}]"),
            other => f.write_str(&other.bare()),
        }
    }
}

pub(crate) fn split_port(text: &str) -> Result<(&str, Option<u16>), &'static str> {
    let Some((host, port)) = text.rsplit_once(':').filter(|_| !text.ends_with(']')) else {
        return Ok((text, None));
    };
    if host.contains(':') && !host.starts_with('[') {
        return Err("an IPv6 address goes in brackets");
    }
    match port.parse() {
        Ok(number @ 1..) if !port.starts_with('+') => Ok((host, Some(number))),
        _ => Err("a port is a number from 1 to 65535"),
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Target {
    pub host: Host,
    pub port: u16,
}

impl Target {
    pub fn parse(authority: &str, default_port: u16) -> Result<Self, &'static str> {
        let (host, port) = split_port(authority)?;
        Ok(Self {
            host: host.parse()?,
            port: port.unwrap_or(default_port),
        })
    }

    pub fn is(&self, other: &Self) -> bool {
        self.port == other.port && self.host.is(&other.host)
    }

    /// As a URL or a `Host` header has it.
    pub fn authority(&self, tls: bool) -> String {
        if self.port == default_port(tls) {
            self.host.to_string()
        } else {
            self.to_string()
        }
    }
}

pub(crate) fn default_port(tls: bool) -> u16 {
    if tls { HTTPS } else { HTTP }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_host_are_equal() {
        let parse = |text| Target::parse(text, HTTPS).unwrap();
        assert_eq!(parse("API.Example.COM.:443"), parse("api.example.com"));
        assert_eq!(parse("[2001:DB8:0::1]").to_string(), "[2001:db8::1]:443");
        assert!(
            parse("127.0.0.1:9").is(&parse("LocalHost:9"))
                && !parse("127.0.0.2:9").is(&parse("localhost:9"))
        );
    }

    #[test]
    fn what_another_parser_might_read_differently_is_refused() {
        let names = [
            "",
            ".",
            "a..b",
            "a.b..",
            "evil\0.example.com",
            "a b",
            "a\nb",
            "u@a.com",
            "a%2e.com",
            "bü.de",
        ];
        let addresses = [
            "127.1",
            "2130706433",
            "0x7f000001",
            "0177.0.0.1",
            "1.2.3.0X4",
            "::1",
            "[fe80::1%eth0]",
        ];
        let ports = ["a:0", "a:65536", "a:+80", "a:", "a:80:80"];
        for text in names.iter().chain(&addresses).chain(&ports) {
            assert!(Target::parse(text, HTTPS).is_err(), "{text:?}");
        }
    }
}
