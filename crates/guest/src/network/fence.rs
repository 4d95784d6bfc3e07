//! Closes a pod's network, or shows that a policy has. It all happens before the sandbox's own
//! guest starts.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::time::{Duration, Instant};

use cofferdam_wire::link::WITNESS_PORT;

use super::netlink::Netlink;

/// A plugin takes a moment to apply a policy.
const PATIENCE: Duration = Duration::from_secs(15);
const ATTEMPT: Duration = Duration::from_millis(400);
/// One lost packet must not pass for a wall.
const FAILURES: u32 = 3;
const WITNESS_LIFE: Duration = Duration::from_secs(300);

/// Takes every link down but the loopback. The guest checks the result at its start.
pub(crate) fn unplug() -> io::Result<()> {
    let netlink = Netlink::open()?;
    for link in fs_err::read_dir("/sys/class/net")? {
        let link = link?;
        if link.file_name() != "lo" && link.path().is_dir() {
            let index = fs_err::read_to_string(link.path().join("ifindex"))?;
            netlink.take_down(index.trim().parse().map_err(io::Error::other)?)?;
        }
    }
    Ok(())
}

/// Takes connections for a while, and says nothing.
pub(crate) fn witness() -> io::Result<()> {
    let everywhere = [Ipv6Addr::UNSPECIFIED.into(), Ipv4Addr::UNSPECIFIED.into()];
    let listener = TcpListener::bind(&everywhere.map(|it| SocketAddr::new(it, WITNESS_PORT))[..])?;
    std::thread::spawn(move || listener.incoming().for_each(drop));
    std::thread::sleep(WITNESS_LIFE);
    Ok(())
}

/// Returns once the witness is as `wanted`: `open`, or `closed`.
pub(crate) fn reach(address: &str, wanted: &str) -> io::Result<()> {
    let address: SocketAddr = address.parse().map_err(io::Error::other)?;
    let (began, mut failures) = (Instant::now(), 0);
    while began.elapsed() < PATIENCE {
        let is_open = TcpStream::connect_timeout(&address, ATTEMPT).is_ok();
        failures = if is_open { 0 } else { failures + 1 };
        if (wanted == "open" && is_open) || (wanted == "closed" && failures == FAILURES) {
            return Ok(());
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    let seconds = PATIENCE.as_secs();
    Err(io::Error::other(format!(
        "the way to {address} is not {wanted} after {seconds} s"
    )))
}
