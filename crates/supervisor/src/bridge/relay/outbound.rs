//! A file whose appends and touches are repeated on the host. The host's file is never cut or
//! replaced.

use std::io::{self, Write};
use std::time::SystemTime;

use cofferdam_store::{confined, files};
use rustix::fs::OFlags;

use super::Ends;
use super::tree::{SIZE_LIMIT, Stamp};

#[derive(Default)]
pub(super) struct Outbound {
    stamp: Option<Stamp>,
    content: Vec<u8>,
    /// How much of `content` the host has, if it is yet to be told of a change.
    undelivered_from: Option<usize>,
}

impl Outbound {
    pub(super) fn collect(&mut self, ends: &Ends) -> io::Result<bool> {
        if self.undelivered_from.is_some() {
            return Ok(true);
        }
        let Some(file) = files::optional(ends.inside.file(&ends.name, SIZE_LIMIT))? else {
            *self = Self::default();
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
        let mut file = ends
            .host
            .open_file(&ends.name, OFlags::WRONLY | OFlags::APPEND | OFlags::CREATE)?;
        file.write_all(&self.content[from..])?;
        self.undelivered_from = None;
        file.set_modified(SystemTime::now())
    }
}
