//! `ports`.

use std::net::IpAddr;
use std::ops::RangeInclusive;

use crate::Port;
use crate::error::Result;
use crate::field::Field;
use crate::limits::{Limit, MAX_PORTS};
use crate::reader::Reader;

/// The parts of an entry, each empty if it is left out.
struct Parts {
    address: String,
    published: String,
    target: String,
    protocol: String,
}

pub(super) fn read(reader: &mut Reader, items: Vec<Field>) -> Result<Vec<Port>> {
    let mut ports = Vec::new();
    for item in items {
        let unset_before = reader.unset_count;
        let parts = match item.node.map() {
            Some(_) => long(reader, &item)?,
            None => short(&reader.text(&item)?),
        };
        let entry = item.entry();
        match parts.protocol.to_ascii_lowercase().as_str() {
            "" | "tcp" => {}
            "udp" | "sctp" => {
                reader.no_effect(&entry, "this entry is not TCP, and only TCP is forwarded")?;
                continue;
            }
            _ => return Err(entry.error("the protocol must be `tcp`, `udp` or `sctp`")),
        }
        let Some(pairs) = parts.pairs() else {
            let why = "the form is `ADDRESS:PUBLISHED:TARGET`, with ports from 1 to 65535 and ranges of one length";
            if reader.unset_count == unset_before {
                return Err(entry.error(why));
            }
            reader.no_effect(&entry, why)?;
            continue;
        };
        if parts
            .address
            .parse()
            .is_ok_and(|it: IpAddr| !it.is_loopback())
        {
            let address = entry.child("host_ip", item.node);
            reader.no_effect(&address, "a port is published on loopback alone")?;
        }
        for port in pairs {
            if !ports.contains(&port) {
                ports.push(port);
            }
            if ports.len() > MAX_PORTS {
                return Err(entry.error(Limit::Ports));
            }
            reader.spend(&entry, 1, 0)?;
        }
    }
    Ok(ports)
}

fn short(text: &str) -> Parts {
    let (text, protocol) = text.split_once('/').unwrap_or((text, ""));
    let mut parts = text.rsplitn(3, ':');
    let mut next = || parts.next().unwrap_or_default();
    Parts {
        target: next().into(),
        published: next().into(),
        address: next().trim_matches(['[', ']']).into(),
        protocol: protocol.into(),
    }
}

fn long(reader: &mut Reader, item: &Field) -> Result<Parts> {
    let mut fields = item.fields()?;
    fields.ignore(&["name"]);
    let target = reader.text(&fields.need("target")?)?;
    let mut text = |key| {
        reader
            .optional(fields.take(key))
            .map(Option::unwrap_or_default)
    };
    let parts = Parts {
        target,
        address: text("host_ip")?,
        published: text("published")?,
        protocol: text("protocol")?,
    };
    reader.finish(fields)?;
    Ok(parts)
}

impl Parts {
    /// A range that is published for one target gives its first port.
    fn pairs(&self) -> Option<impl Iterator<Item = Port>> {
        if !self.address.is_empty() {
            self.address.parse::<IpAddr>().ok()?;
        }
        let targets = range(&self.target)?;
        let mut published = match self.published.as_str() {
            "" | "0" => None,
            text => Some(range(text).filter(|it| targets.len() == 1 || targets.len() == it.len())?),
        };
        Some(targets.map(move |target| Port {
            target,
            published: published.as_mut().and_then(Iterator::next),
        }))
    }
}

fn range(text: &str) -> Option<RangeInclusive<u16>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let (first, last) = (first.parse().ok()?, last.parse().ok()?);
    (0 < first && first <= last).then_some(first..=last)
}
