//! A network link that leads nowhere. With only a loopback, browsers say that they are offline,
//! and a lookup of IPv4 addresses finds none.

use std::io;
use std::net::Ipv4Addr;
use std::os::fd::OwnedFd;

use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketType};

/// From the range for benchmarks, which no real network has.
pub(super) const ADDRESS: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);
const INDEX: u32 = 100;
const PEER: u32 = 101;
// From linux/if_link.h and linux/veth.h.
const NAME: u16 = 3;
const LINK_INFO: u16 = 18;
const KIND: u16 = 1;
const DATA: u16 = 2;
const VETH_PEER: u16 = 1;

pub(super) fn add() -> io::Result<()> {
    let socket = net::socket(AddressFamily::NETLINK, SocketType::RAW, None)?;
    let ask = |kind, parts: &[&[u8]]| request(&socket, kind, &parts.concat());
    let named = [link(INDEX, true), attribute(NAME, b"eth0\0")].concat();
    let of_kind =
        |kind: &[u8], data: &[u8]| attribute(LINK_INFO, &[&attribute(KIND, kind), data].concat());
    // A kernel may lack the first kind. Every one that runs containers has the second.
    if ask(libc::RTM_NEWLINK, &[&named, &of_kind(b"dummy", &[])]).is_err() {
        let peer = attribute(DATA, &attribute(VETH_PEER, &link(PEER, false)));
        ask(libc::RTM_NEWLINK, &[&named, &of_kind(b"veth", &peer)])?;
        ask(libc::RTM_SETLINK, &[&link(PEER, true)])?;
    }
    let (family, whole_address) = (2, 32);
    let address = attribute(libc::IFA_LOCAL, &ADDRESS.octets());
    ask(
        libc::RTM_NEWADDR,
        &[
            &[family, whole_address, 0, 0],
            &INDEX.to_ne_bytes(),
            &address,
        ],
    )
}

/// A `struct ifinfomsg`.
fn link(index: u32, is_up: bool) -> Vec<u8> {
    [0, index, is_up.into(), 1].map(u32::to_ne_bytes).concat()
}

fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    let length = u16::try_from(value.len() + 4).unwrap_or_default();
    let mut bytes = [&length.to_ne_bytes(), &kind.to_ne_bytes(), value].concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}

fn request(socket: &OwnedFd, kind: u16, body: &[u8]) -> io::Result<()> {
    const REQUEST_ACK_CREATE: u16 = 0x405;
    let length = u32::try_from(body.len() + 16).map_err(io::Error::other)?;
    let [kind, flags] = [kind, REQUEST_ACK_CREATE].map(u16::to_ne_bytes);
    let message = [&length.to_ne_bytes()[..], &kind, &flags, &[0; 8], body].concat();
    net::send(socket, &message, SendFlags::empty())?;
    let mut answer = [0; 512];
    net::recv(socket, &mut answer[..], RecvFlags::DONTWAIT)?;
    match i32::from_ne_bytes([answer[16], answer[17], answer[18], answer[19]]) {
        0 => Ok(()),
        error => Err(io::Error::from_raw_os_error(-error)),
    }
}
