//! The container's network link. It leads nowhere, or to the guest, which hands its frames to the
//! supervisor.
//!
//! With only a loopback, browsers say that they are offline, and a lookup of IPv4 addresses finds
//! none. Between services, frames are carried and not connections, so that any port works, a closed
//! one refuses, and two services can listen on the same.

use std::io;
use std::net::Ipv4Addr;
use std::os::fd::{AsRawFd, OwnedFd};

use cofferdam_wire::Stream;
use cofferdam_wire::service::LONGEST_FRAME;
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, sockopt};
use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader, Interest};

use super::netlink::{End, HARDWARE_ADDRESS, MTU, NO_ARP, Netlink, UP, attribute};

/// From the range for benchmarks, which no real network has.
pub(super) const ADDRESS: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);
/// An engine's own link keeps the index that it had on the host.
const NEAR: u32 = 1 << 30;
const FAR: u32 = NEAR + 1;
/// Without ARP a frame goes to its sender's own address, so with one for all it needs no change.
const EVERYONES: [u8; 6] = [2, 0, 0, 0, 0, 1];
const ETHERNET_HEADER: usize = 14;
const QUEUE: usize = 4 << 20;

fn ends(name: &str, attributes: Vec<u8>) -> [End<'_>; 2] {
    [(NEAR, name), (FAR, "cofferdam")].map(|(index, name)| End {
        index,
        name,
        attributes: attributes.clone(),
    })
}

pub(super) fn add_dead_end() -> io::Result<()> {
    let (netlink, [near, far]) = (Netlink::open()?, ends("eth0", Vec::new()));
    // A kernel may lack the first kind. Every one that runs containers has the second.
    if netlink.add_dummy(&near).is_err() {
        netlink.add_pair(&near, &far)?;
        netlink.set_flags(FAR, UP)?;
    }
    netlink.set_flags(NEAR, UP)?;
    netlink.add_address(NEAR, ADDRESS, 32)
}

/// The far end of a link.
pub(crate) struct Tap(AsyncFd<OwnedFd>);

impl Tap {
    pub(super) fn add(name: &str, address: Ipv4Addr) -> io::Result<Self> {
        let most = u32::try_from(LONGEST_FRAME - ETHERNET_HEADER).map_err(io::Error::other)?;
        let [mut near, far] = ends(name, attribute(MTU, &most.to_ne_bytes()));
        near.attributes
            .extend(attribute(HARDWARE_ADDRESS, &EVERYONES));
        let netlink = Netlink::open()?;
        netlink.add_pair(&near, &far)?;
        netlink.set_flags(FAR, UP | NO_ARP)?;
        netlink.set_flags(NEAR, UP | NO_ARP)?;
        netlink.add_address(NEAR, address, 24)?;

        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let socket = net::socket_with(AddressFamily::PACKET, SocketType::RAW, flags, None)?;
        complete_checksums(&socket, name)?;
        bind(&socket, FAR)?;
        // In a user namespace, the machine's limit holds.
        sockopt::set_socket_recv_buffer_size_force(&socket, QUEUE)
            .or_else(|_| sockopt::set_socket_recv_buffer_size(&socket, QUEUE))?;
        #[allow(unsafe_code)]
        // SAFETY: it owns the descriptor, and nothing replaces that.
        let watched = unsafe { AsyncFd::register_with_interest(socket, Interest::READABLE) };
        Ok(Self(watched?))
    }

    pub(super) async fn carry(&self, stream: Stream) -> io::Result<()> {
        let (from_host, mut to_host) = tokio::io::split(stream);
        let outward = async {
            let mut frame = vec![0; 2 + LONGEST_FRAME];
            loop {
                let receive =
                    |it: &OwnedFd| Ok(net::recv(it, &mut frame[2..], RecvFlags::empty())?);
                let (length, _) = self.0.async_io(Interest::READABLE, receive).await?;
                let header = u16::try_from(length).map_err(io::Error::other)?;
                frame[..2].copy_from_slice(&header.to_be_bytes());
                to_host.write_all(&frame[..2 + length]).await?;
            }
        };
        let inward = async {
            let (mut from_host, mut frame) = (BufReader::new(from_host), vec![0; 1 << 16]);
            loop {
                let frame = &mut frame[..from_host.read_u16().await?.into()];
                from_host.read_exact(frame).await?;
                // As on any link, a frame may be lost.
                let _ = net::send(&self.0, frame, SendFlags::empty());
            }
        };
        tokio::select! {
            ended = outward => ended,
            ended = inward => ended,
        }
    }
}

fn checked(status: libc::c_int) -> io::Result<()> {
    (status == 0)
        .then_some(())
        .ok_or_else(io::Error::last_os_error)
}

/// Otherwise the kernel leaves them, and the cutting of long packets, to hardware that is not there.
#[allow(unsafe_code)]
fn complete_checksums(socket: &OwnedFd, link: &str) -> io::Result<()> {
    const SET_CHECKSUM_OFFLOAD: u32 = 0x17;
    let mut order = [SET_CHECKSUM_OFFLOAD, 0];
    let mut request = libc::ifreq {
        ifr_name: [0; libc::IFNAMSIZ],
        ifr_ifru: libc::__c_anonymous_ifr_ifru {
            ifru_data: order.as_mut_ptr().cast(),
        },
    };
    for (place, byte) in request.ifr_name.iter_mut().zip(link.bytes()) {
        *place = libc::c_char::from_ne_bytes([byte]);
    }
    // SAFETY: the request, and the order that it points to, outlive the call.
    checked(unsafe { libc::ioctl(socket.as_raw_fd(), 0x8946, &raw mut request) })
}

/// To the IPv4 frames that arrive at one link.
#[allow(unsafe_code)]
fn bind(socket: &OwnedFd, index: u32) -> io::Result<()> {
    let address = libc::sockaddr_ll {
        sll_family: AddressFamily::PACKET.as_raw(),
        sll_protocol: 0x0800_u16.to_be(),
        sll_ifindex: index.cast_signed(),
        sll_hatype: 0,
        sll_pkttype: 0,
        sll_halen: 0,
        sll_addr: [0; 8],
    };
    let length = size_of_val(&address).try_into().map_err(io::Error::other)?;
    // SAFETY: the address outlives the call, and has that length.
    checked(unsafe { libc::bind(socket.as_raw_fd(), (&raw const address).cast(), length) })
}
