//! What each file was on both sides when they last agreed.
//!
//! It needs no flush. With an old one or none, more files look as if both sides had changed them,
//! and those are set aside.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use cofferdam_replica::{Name, Stamp};
use cofferdam_store::files;
use serde::{Deserialize, Serialize};

use crate::content::Digest;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Agreed {
    pub(crate) host: Option<Stamp>,
    pub(crate) inside: Option<Stamp>,
    pub(crate) content: Option<Digest>,
    /// The number and the content of the file that the sandbox's version waits in.
    pub(crate) aside: Option<(u32, Digest)>,
}

pub(crate) struct Ledger {
    file: PathBuf,
    entries: BTreeMap<Name, Agreed>,
    is_saved: bool,
}

impl Ledger {
    pub(crate) fn load(file: PathBuf) -> Self {
        let bytes = std::fs::read(&file).unwrap_or_default();
        Self {
            entries: postcard::from_bytes(&bytes).unwrap_or_default(),
            file,
            is_saved: true,
        }
    }

    pub(crate) fn entries(&self) -> &BTreeMap<Name, Agreed> {
        &self.entries
    }

    pub(crate) fn get(&self, name: &[u8]) -> Agreed {
        self.entries.get(name).copied().unwrap_or_default()
    }

    pub(crate) fn set(&mut self, name: &[u8], agreed: Agreed) {
        self.is_saved = false;
        match (agreed.host, agreed.inside) {
            (None, None) => self.entries.remove(name),
            _ => self.entries.insert(name.to_vec(), agreed),
        };
    }

    pub(crate) fn save(&mut self) -> io::Result<()> {
        if !self.is_saved {
            let bytes = postcard::to_stdvec(&self.entries).map_err(io::Error::other)?;
            files::replace_cache(&self.file, &bytes)?;
        }
        self.is_saved = true;
        Ok(())
    }
}
