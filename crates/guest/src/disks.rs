//! Stops the commands before they fill a disk, and lets them go on once there is room.

use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use cofferdam_wire::{Disk, Stream, message};

use crate::family::Hold;

/// What is left for the host, unless the disk had under twice that at the start.
const RESERVE: u64 = 1 << 30;
/// Bytes in a millisecond: no program is expected to write faster.
const SPEED: u64 = 2 << 20;
const PAUSED: &str = "\r\ncofferdam: the sandbox is paused, since a disk is nearly full. \
    Make room on the host, or with `cofferdam exec`, and it goes on.\r\n";

struct Watched {
    place: PathBuf,
    reserve: u64,
}

fn free(place: &Path) -> Option<u64> {
    let found = rustix::fs::statvfs(place)
        .ok()
        .filter(|it| it.f_blocks > 0)?;
    Some(found.f_bavail.saturating_mul(found.f_frsize))
}

pub(crate) async fn watch(places: &[PathBuf], mut news: Stream) -> io::Result<()> {
    let watch = |place: &PathBuf| {
        let reserve = RESERVE.min(free(place)? / 2);
        let place = place.clone();
        Some(Watched { place, reserve })
    };
    let watched = Vec::from_iter(places.iter().filter_map(watch));
    let mut hold = None;
    loop {
        let room =
            |it: &Watched| free(&it.place).map(|free| (free.saturating_sub(it.reserve), free));
        let Some((room, free)) = watched.iter().filter_map(room).min() else {
            return Ok(());
        };
        if room == 0 && hold.is_none() {
            hold = Some(Hold::all());
            tell_terminals();
            message::send(&mut news, &Disk::Paused { free }).await?;
        } else if room > free / 8 && hold.take().is_some() {
            message::send(&mut news, &Disk::Resumed).await?;
        }
        let least = if hold.is_some() { 250 } else { 10 };
        tokio::time::sleep(Duration::from_millis((room / SPEED).clamp(least, 2000))).await;
    }
}

/// The host shows its own notices only once a command has let go of the terminal.
fn tell_terminals() {
    let entries = std::fs::read_dir("/dev/pts")
        .into_iter()
        .flatten()
        .flatten();
    for entry in entries.filter(|entry| entry.file_name() != "ptmx") {
        let mut options = std::fs::File::options();
        options
            .write(true)
            .custom_flags(libc::O_NOCTTY | libc::O_NONBLOCK);
        // One that is full or has closed goes without.
        let _ = options
            .open(entry.path())
            .and_then(|mut it| it.write_all(PAUSED.as_bytes()));
    }
}
