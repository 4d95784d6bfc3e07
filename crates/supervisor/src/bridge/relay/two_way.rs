//! A file or folder whose changes are copied to the other side. Only regular files cross, so the
//! sandbox cannot lead a reader or a writer on the host to another place.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use cofferdam_store::files;

use super::Ends;
use super::tree::{self, Stamp};

/// On either side. It bounds the time of one turn, which the end of a run waits for.
const TOTAL_LIMIT: u64 = 256 << 20;

#[derive(Default)]
pub(super) struct TwoWay {
    /// What each side had when it was last copied from or to.
    host: BTreeMap<PathBuf, Option<Stamp>>,
    inside: BTreeMap<PathBuf, Option<Stamp>>,
}

impl TwoWay {
    /// If both sides have changed a file, the host's stands.
    pub(super) fn deliver(&mut self, ends: &Ends) -> io::Result<()> {
        let mut outcome = Ok(());
        for is_inward in [true, false] {
            let (from, seen, to, written) = match is_inward {
                true => (&ends.host, &mut self.host, &ends.inside, &mut self.inside),
                false => (&ends.inside, &mut self.inside, &ends.host, &mut self.host),
            };
            let now = tree::list(from, ends.name.as_ref())?;
            if now
                .values()
                .flatten()
                .map(|it| it.size.min(tree::SIZE_LIMIT))
                .sum::<u64>()
                > TOTAL_LIMIT
            {
                let why = format!("it is over the limit of {} MiB in all", TOTAL_LIMIT >> 20);
                return Err(io::Error::other(why));
            }
            let before = std::mem::replace(seen, now);
            let changed = seen
                .iter()
                .filter(|(it, stamp)| before.get(*it) != Some(stamp));
            for (path, stamp) in changed {
                match files::optional(tree::copy(from, to, path, stamp.is_some())) {
                    Ok(Some(stamps)) => drop(written.insert(path.clone(), stamps.map(|it| it.1))),
                    Ok(None) => {}
                    Err(error) => outcome = outcome.and(Err(error)),
                }
            }
        }
        outcome
    }
}
