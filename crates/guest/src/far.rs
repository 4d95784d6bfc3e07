//! The channel of a sandbox on another machine. The runtime starts a second guest for each
//! connection, which joins its stdio to the first.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{self, SocketAddr};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use cofferdam_wire::link::{self, BOOT_GUEST, Keeper, Lease, Link, SILENCE, Welcome};
use cofferdam_wire::{Channel, GUEST_PATH, Incoming, OWN_FOLDER, Side, message};
use rustix::process::{DumpableBehavior, Pid, Signal, kill_process, set_dumpable_behavior};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

/// Commands can call too. The oldest are then dropped, so the host always gets its turn.
const MAX_CALLERS: usize = 64;

/// It is no file, so no command can put its own in its place.
fn address(name: &str) -> io::Result<SocketAddr> {
    let tail = name.len().saturating_sub(100);
    SocketAddr::from_abstract_name(&name.as_bytes()[tail..])
}

fn is_in_pod() -> bool {
    std::env::current_exe().is_ok_and(|it| it == Path::new(BOOT_GUEST))
}

/// In a pod, the guest is not at its usual path yet.
pub(crate) fn take_place() -> io::Result<()> {
    if is_in_pod() {
        fs_err::create_dir_all(OWN_FOLDER)?;
        fs_err::os::unix::fs::symlink(BOOT_GUEST, GUEST_PATH)?;
    }
    Ok(())
}

/// The channel ends with the lease, or with the host's word.
pub(crate) fn wait(name: &str, length: Duration) -> io::Result<(Channel, Incoming)> {
    let listener = net::UnixListener::bind_addr(&address(name)?)?;
    listener.set_nonblocking(true)?;
    let listener = UnixListener::from_std(listener)?;
    let (link, channel, incoming) = Link::start(Side::Guest);
    tokio::spawn(async move {
        let (lease, (admitted, callers)) = (Arc::new(Lease::new(length)), mpsc::channel(1));
        tokio::select! {
            () = lease.run_out() => {}
            () = accept(listener, &lease, admitted) => {}
            () = serve(link, &lease, length, callers) => {}
        }
    });
    Ok((channel, incoming))
}

async fn accept(
    listener: UnixListener,
    lease: &Arc<Lease>,
    admitted: mpsc::Sender<(UnixStream, u64)>,
) {
    let (mut greetings, mut order) = (JoinSet::new(), std::collections::VecDeque::new());
    loop {
        let Ok((mut caller, _)) = listener.accept().await else {
            // Out of descriptors, until some connection closes.
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        let (lease, admitted) = (lease.clone(), admitted.clone());
        order.push_back(greetings.spawn(async move {
            let theirs = tokio::time::timeout(SILENCE, link::admit(&mut caller, &lease)).await;
            admitted.send((caller, theirs.ok()?.ok()?)).await.ok()
        }));
        if let Some(oldest) = (order.len() > MAX_CALLERS)
            .then(|| order.pop_front())
            .flatten()
        {
            oldest.abort();
        }
        while greetings.try_join_next().is_some() {}
    }
}

async fn serve(
    mut link: Link,
    lease: &Lease,
    length: Duration,
    mut callers: mpsc::Receiver<(UnixStream, u64)>,
) {
    let mut next = callers.recv().await;
    while let Some((mut caller, theirs)) = next {
        let carried = async {
            let received = link.received();
            message::send(
                &mut caller,
                &Some(Welcome {
                    received,
                    lease: length,
                }),
            )
            .await?;
            let (reader, writer) = caller.into_split();
            link.carry(reader, writer, theirs, Keeper::Guest(lease))
                .await
        };
        // A connection that was cut can look alive for a long time.
        next = tokio::select! {
            Ok(()) = carried => None,
            later = callers.recv() => later,
        };
    }
}

pub(crate) fn join(name: &str) -> io::Result<()> {
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    let (address, began) = (address(name)?, Instant::now());
    let guest = loop {
        match net::UnixStream::connect_addr(&address) {
            // It has only just been started.
            Err(_) if began.elapsed() < SILENCE / 2 => {
                // A pod's shell waits for this. Once it has become the guest, it ignores it.
                if is_in_pod() {
                    kill_process(Pid::INIT, Signal::USR1)?;
                }
                std::thread::sleep(Duration::from_millis(10));
            }
            connected => break connected?,
        }
    };
    let (input, output) = (
        io::stdin().as_fd().try_clone_to_owned(),
        io::stdout().as_fd().try_clone_to_owned(),
    );
    let (input, output, to_guest) = (File::from(input?), File::from(output?), guest.try_clone()?);
    std::thread::spawn(move || {
        // Either way, the guest is to see the end.
        let _ = pass(input, &to_guest);
        to_guest.shutdown(std::net::Shutdown::Write)
    });
    pass(&guest, output)
}

/// The standard library would splice, which can hold a pipe's lock while it waits.
fn pass(mut from: impl Read, mut to: impl Write) -> io::Result<()> {
    let mut buffer = vec![0; 128 << 10];
    loop {
        match from.read(&mut buffer)? {
            0 => return Ok(()),
            length => to.write_all(&buffer[..length])?,
        }
    }
}
