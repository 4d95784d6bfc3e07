//! Shares named files of a host folder, and nothing else in it.
//!
//! A private folder is mounted at the host folder's path, so renames and lock folders work inside
//! as usual. The supervisor copies between the two. It polls, since change events do not cross
//! into the virtual machines that some engines use.

mod inbound;
mod outbound;
#[cfg(test)]
mod tests;
mod tree;
mod two_way;

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;

use cofferdam_store::{Confined, digest, files};
use serde::{Deserialize, Serialize};

use self::inbound::Inbound;
use self::outbound::Outbound;
use self::two_way::TwoWay;
use crate::state::SandboxFolder;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Relayed {
    /// The folder's real path on the host.
    pub source: PathBuf,
    /// The folder as the user spelt it. Inside, it has both paths.
    pub target: PathBuf,
    pub name: String,
    pub way: Way,
}

/// In the order of delivery, so that a line which announces a file comes after it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Way {
    Both,
    In,
    Out,
}

impl Relayed {
    pub(super) fn private(&self, folder: &SandboxFolder) -> PathBuf {
        folder.path().join(format!(
            "relay-{}",
            digest(self.source.as_os_str().as_encoded_bytes(), 12)
        ))
    }
}

/// One name, in its folder on each side.
struct Ends {
    host: Confined,
    inside: Confined,
    name: OsString,
}

enum Direction {
    Out(Outbound),
    In(Inbound),
    Both(TwoWay),
}

pub(crate) struct Relay {
    entries: Vec<(PathBuf, Ends, Direction)>,
    faults: Vec<String>,
}

impl Relay {
    /// The sandbox must not be running. What it last had under these names is cleared away.
    pub(crate) fn open(folder: &SandboxFolder, relayed: &[Relayed]) -> io::Result<Self> {
        let mut relayed = relayed.to_vec();
        relayed.sort_by_key(|entry| entry.way);
        let entries = relayed.iter().map(|entry| {
            let private = entry.private(folder);
            fs_err::create_dir_all(&private)?;
            files::remove(&private.join(&entry.name))?;
            let name = entry.name.clone().into();
            let ends = Ends {
                host: Confined::open(&entry.source)?,
                inside: Confined::open(&private)?,
                name,
            };
            let direction = match entry.way {
                Way::Both => Direction::Both(TwoWay::default()),
                Way::In => Direction::In(Inbound::default()),
                Way::Out => Direction::Out(Outbound::default()),
            };
            Ok((entry.target.join(&entry.name), ends, direction))
        });
        let mut relay = Self {
            entries: entries.collect::<io::Result<_>>()?,
            faults: Vec::new(),
        };
        relay.deliver();
        Ok(relay)
    }

    /// Notes what has changed inside, and says whether the host has news coming.
    pub(crate) fn collect(&mut self) -> bool {
        let mut news = false;
        self.each(|ends, direction| {
            news |= match direction {
                Direction::Out(file) => file.collect(ends)?,
                Direction::In(tree) => tree.collect(ends)?,
                Direction::Both(_) => false,
            };
            Ok(())
        });
        news
    }

    /// Gives the host what was collected, and nothing newer. It also brings in the host's changes.
    pub(crate) fn deliver(&mut self) {
        self.each(|ends, direction| match direction {
            Direction::Out(file) => file.deliver(ends),
            Direction::In(tree) => tree.deliver(ends),
            Direction::Both(tree) => tree.deliver(ends),
        });
    }

    pub(crate) fn take_faults(&mut self) -> Vec<String> {
        std::mem::take(&mut self.faults)
    }

    fn each(&mut self, mut act: impl FnMut(&Ends, &mut Direction) -> io::Result<()>) {
        for (path, ends, direction) in &mut self.entries {
            let fault = act(ends, direction).err();
            self.faults
                .extend(fault.map(|error| format!("cannot relay {}: {error}", path.display())));
        }
    }
}
