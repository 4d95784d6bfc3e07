//! The few requests that make links, addresses and routes.

use std::io;
use std::net::Ipv4Addr;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};

use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketType};

pub(super) const LOOPBACK: u32 = 1;
// From linux/if_link.h and linux/veth.h.
pub(super) const HARDWARE_ADDRESS: u16 = 1;
const NAME: u16 = 3;
pub(super) const MTU: u16 = 4;
const LINK_INFO: u16 = 18;
const NAMESPACE: u16 = 28;
const KIND: u16 = 1;
const DATA: u16 = 2;
const VETH_PEER: u16 = 1;
const IPV4: u8 = 2;
pub(super) const UP: u32 = 1;
pub(super) const NO_ARP: u32 = 0x80;

/// It acts on the namespace in which it was opened.
pub(super) struct Netlink(OwnedFd);

/// A link that is to be made.
pub(super) struct End<'a> {
    pub(super) index: u32,
    pub(super) name: &'a str,
    pub(super) attributes: Vec<u8>,
}

impl End<'_> {
    fn encode(&self) -> Vec<u8> {
        let name = attribute(NAME, format!("{}\0", self.name).as_bytes());
        [link(self.index, 0), name, self.attributes.clone()].concat()
    }
}

impl Netlink {
    pub(super) fn open() -> io::Result<Self> {
        Ok(Self(net::socket(
            AddressFamily::NETLINK,
            SocketType::RAW,
            None,
        )?))
    }

    pub(super) fn add_dummy(&self, end: &End<'_>) -> io::Result<()> {
        let info = attribute(LINK_INFO, &attribute(KIND, b"dummy"));
        self.ask(libc::RTM_NEWLINK, &[&end.encode(), &info])
    }

    pub(super) fn add_pair(&self, near: &End<'_>, far: &End<'_>) -> io::Result<()> {
        let peer = attribute(DATA, &attribute(VETH_PEER, &far.encode()));
        let info = attribute(LINK_INFO, &[attribute(KIND, b"veth"), peer].concat());
        self.ask(libc::RTM_NEWLINK, &[&near.encode(), &info])
    }

    pub(super) fn set_flags(&self, index: u32, flags: u32) -> io::Result<()> {
        self.ask(libc::RTM_SETLINK, &[&link(index, flags)])
    }

    pub(super) fn take_down(&self, index: u32) -> io::Result<()> {
        self.ask(
            libc::RTM_SETLINK,
            &[&[0, index, 0, UP].map(u32::to_ne_bytes).concat()],
        )
    }

    pub(super) fn add_address(&self, index: u32, address: Ipv4Addr, bits: u8) -> io::Result<()> {
        let address = attribute(libc::IFA_LOCAL, &address.octets());
        self.ask(
            libc::RTM_NEWADDR,
            &[&[IPV4, bits, 0, 0], &index.to_ne_bytes(), &address],
        )
    }

    pub(super) fn add_default_route(&self, gateway: Ipv4Addr) -> io::Result<()> {
        let (table, origin, kind) = (libc::RT_TABLE_MAIN, libc::RTPROT_BOOT, libc::RTN_UNICAST);
        let route = [IPV4, 0, 0, 0, table, origin, 0, kind, 0, 0, 0, 0];
        let gateway = attribute(libc::RTA_GATEWAY, &gateway.octets());
        self.ask(libc::RTM_NEWROUTE, &[&route, &gateway])
    }

    fn ask(&self, kind: u16, parts: &[&[u8]]) -> io::Result<()> {
        const REQUEST_ACK_CREATE: u16 = 0x405;
        let body = parts.concat();
        let length = u32::try_from(body.len() + 16).map_err(io::Error::other)?;
        let [kind, flags] = [kind, REQUEST_ACK_CREATE].map(u16::to_ne_bytes);
        let message = [&length.to_ne_bytes()[..], &kind, &flags, &[0; 8], &body].concat();
        net::send(&self.0, &message, SendFlags::empty())?;
        let mut answer = [0; 512];
        net::recv(&self.0, &mut answer[..], RecvFlags::DONTWAIT)?;
        match i32::from_ne_bytes([answer[16], answer[17], answer[18], answer[19]]) {
            0 => Ok(()),
            error => Err(io::Error::from_raw_os_error(-error)),
        }
    }
}

/// A `struct ifinfomsg`.
fn link(index: u32, flags: u32) -> Vec<u8> {
    [0, index, flags, flags].map(u32::to_ne_bytes).concat()
}

pub(super) fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    let length = u16::try_from(value.len() + 4).unwrap_or_default();
    let mut bytes = [&length.to_ne_bytes(), &kind.to_ne_bytes(), value].concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}

pub(super) fn in_namespace(namespace: BorrowedFd<'_>) -> Vec<u8> {
    attribute(NAMESPACE, &namespace.as_raw_fd().to_ne_bytes())
}
