//! The private engine's way out: a second network namespace, which holds only the guest's listeners.
//!
//! Inner containers cannot reach a loopback. And among the engine's own sockets, those listeners
//! would keep it from publishing port 80.

use std::fs::File;
use std::io;
use std::net::Ipv4Addr;
use std::os::fd::AsFd;

use rustix::thread::{self, LinkNameSpaceType, UnshareFlags};

use super::netlink::{End, LOOPBACK, Netlink, UP, in_namespace};

pub(super) const ADDRESS: Ipv4Addr = Ipv4Addr::new(198, 18, 1, 1);
const ENGINES: Ipv4Addr = Ipv4Addr::new(198, 18, 1, 2);
/// Of 16 bits.
pub(super) const STAND_INS: Ipv4Addr = Ipv4Addr::new(198, 19, 0, 0);
const INDEX: u32 = 2 << 20;

pub(crate) struct Gateway {
    outer: File,
    inner: File,
}

impl Gateway {
    /// Leaves the guest in the engine's namespace.
    pub(super) fn make() -> io::Result<Self> {
        let (outer, outside) = enter_new()?;
        // So that a packet for an address is refused, and not passed over in silence.
        fs_err::write("/proc/sys/net/ipv4/ip_forward", "1")?;
        let (inner, inside) = enter_new()?;
        let end = |attributes| End {
            index: INDEX,
            name: "eth0",
            attributes,
        };
        inside.add_pair(&end(Vec::new()), &end(in_namespace(outer.as_fd())))?;
        for (netlink, address) in [(&outside, ADDRESS), (&inside, ENGINES)] {
            netlink.set_flags(LOOPBACK, UP)?;
            netlink.set_flags(INDEX, UP)?;
            netlink.add_address(INDEX, address, 30)?;
        }
        outside.add_address(LOOPBACK, STAND_INS, 16)?;
        inside.add_default_route(ADDRESS)?;
        Ok(Self { outer, inner })
    }

    /// A socket stays in the namespace where it was made.
    pub(super) fn within<T>(&self, make: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        let enter = |it: &File| {
            thread::move_into_link_name_space(it.as_fd(), Some(LinkNameSpaceType::Network))
        };
        enter(&self.outer)?;
        let made = make();
        enter(&self.inner)?;
        made
    }
}

fn enter_new() -> io::Result<(File, Netlink)> {
    crate::privileges::unshare(UnshareFlags::NEWNET)?;
    Ok((File::open("/proc/self/ns/net")?, Netlink::open()?))
}
