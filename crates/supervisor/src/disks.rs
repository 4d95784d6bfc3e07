//! Tells the user when a guest has paused its commands for want of room.

use std::io;

use cofferdam_wire::message::{self, Author};
use cofferdam_wire::{Channel, Disk, ToGuest};

use crate::journal::Journal;

pub(crate) async fn watch_disks(journal: Journal, channel: Channel) -> io::Result<()> {
    let mut news = channel.open(&ToGuest::WatchDisks).await?;
    loop {
        journal.notice(match message::receive(&mut news, Author::Sandbox).await? {
            Disk::Paused { free } => format!(
                "the sandbox is paused, since a disk has only {} MiB left; it goes on once there is room",
                free >> 20
            ),
            Disk::Resumed => "there is room again, and the sandbox goes on".into(),
        });
    }
}
