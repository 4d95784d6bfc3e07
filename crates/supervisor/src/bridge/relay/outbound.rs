//! A file whose appends and touches are repeated on the host. The host's file is never cut or
//! replaced.

use std::io::{self, Write};
use std::time::SystemTime;

use cofferdam_store::{confined, files};
use rustix::fs::OFlags;

use super::Ends;
use super::tree::{SIZE_LIMIT, Stamp};

/// In one run. The sandbox can write its file over as often as it likes.
const APPEND_LIMIT: usize = 64 << 20;

#[derive(Default)]
pub(super) struct Outbound {
    stamp: Option<Stamp>,
    content: Vec<u8>,
    /// How much of `content` the host has, if it is yet to be told of a change.
    undelivered_from: Option<usize>,
    appended: usize,
}

impl Outbound {
    pub(super) fn collect(&mut self, ends: &Ends) -> io::Result<bool> {
        if self.undelivered_from.is_some() {
            return Ok(true);
        }
        let Some(file) = files::optional(ends.inside.file(&ends.name, SIZE_LIMIT))? else {
            (self.stamp, self.content) = Default::default();
            return Ok(false);
        };
        let stamp = Some(Stamp::from(&file.metadata()?));
        if std::mem::replace(&mut self.stamp, stamp) == stamp {
            return Ok(false);
        }
        let content = confined::read_up_to(&file, SIZE_LIMIT)?;
        // What was written over the old content counts as appended.
        self.undelivered_from = Some(if content.starts_with(&self.content) {
            self.content.len()
        } else {
            0
        });
        self.content = content;
        Ok(true)
    }

    pub(super) fn deliver(&mut self, ends: &Ends) -> io::Result<()> {
        let Some(from) = self.undelivered_from else {
            return Ok(());
        };
        let appended = self.appended + self.content.len() - from;
        if appended > APPEND_LIMIT {
            let why = format!(
                "it is over the limit of {} MiB for one run",
                APPEND_LIMIT >> 20
            );
            return Err(io::Error::other(why));
        }
        let mut file = ends
            .host
            .open_file(&ends.name, OFlags::WRONLY | OFlags::APPEND | OFlags::CREATE)?;
        file.write_all(&self.content[from..])?;
        (self.undelivered_from, self.appended) = (None, appended);
        file.set_modified(SystemTime::now())
    }
}
