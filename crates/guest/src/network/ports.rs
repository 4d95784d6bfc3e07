//! Finds the ports that commands listen on, so that other containers can borrow them.

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::time::Duration;

use cofferdam_wire::{Stream, message};
use tokio::sync::Notify;

/// They must fit in one message.
const MOST: usize = 1024;
const SOON: Duration = Duration::from_millis(10);
const SELDOM: Duration = Duration::from_millis(250);

/// The kernel tells nobody of a new listener, so this looks: often after a change or a `stir`.
pub(super) async fn watch(mut news: Stream, stir: &Notify) -> io::Result<()> {
    let (mut sockets, mut told, mut pause) = (Vec::new(), None, SOON);
    loop {
        let read = |path| std::fs::read_to_string(path).unwrap_or_default();
        let now = listening(&["/proc/net/tcp", "/proc/net/tcp6"].map(read).concat());
        if now != sockets || told.is_none() {
            (sockets, pause) = (now, SOON);
            let own = own_sockets();
            let theirs = sockets.iter().filter(|(_, inode)| !own.contains(inode));
            let ports = BTreeSet::from_iter(theirs.map(|(port, _)| *port).take(MOST));
            if told.as_ref() != Some(&ports) {
                message::send(&mut news, &ports).await?;
                told = Some(ports);
            }
        }
        tokio::time::sleep(SOON).await;
        pause = match tokio::time::timeout(pause - SOON, stir.notified()).await {
            Ok(()) => SOON,
            Err(_) => SELDOM.min(pause + pause / 16),
        };
    }
}

/// Each port, with its socket's inode.
fn listening(table: &str) -> Vec<(u16, u64)> {
    let read = |line: &str| {
        let fields = Vec::from_iter(line.split_whitespace().take(10));
        let [_, address, _, "0A", _, _, _, _, _, inode] = fields[..] else {
            return None;
        };
        let port = u16::from_str_radix(address.split_once(':')?.1, 16).ok()?;
        Some((port, inode.parse().ok()?))
    };
    table.lines().filter_map(read).collect()
}

/// These lead to the broker, which gives each container what is its own.
fn own_sockets() -> HashSet<u64> {
    let open = std::fs::read_dir("/proc/self/fd").into_iter().flatten();
    let inode = |entry: std::fs::DirEntry| {
        let target = entry.path().read_link().ok()?;
        let number = target.to_str()?.strip_prefix("socket:[")?;
        number.strip_suffix(']')?.parse().ok()
    };
    open.flatten().filter_map(inode).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listener_is_found_and_known_for_our_own() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let client = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let found = listening(&std::fs::read_to_string("/proc/net/tcp").unwrap());
        let at = |address: std::net::SocketAddr| found.iter().find(|it| it.0 == address.port());
        assert!(own_sockets().contains(&at(listener.local_addr().unwrap()).unwrap().1));
        assert_eq!(at(client.local_addr().unwrap()), None);
    }
}
