//! Unpacks and verifies the layers that an image lacks, a few at a time.

use std::io::{self, PipeWriter, Read, Write};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{OnceLock, mpsc};
use std::time::{Duration, Instant};

use cofferdam_layer::MAX_BYTES;
use cofferdam_store::files;

use crate::error::check_digest;
use crate::images::Record;
use crate::layers::{self, TREE};
use crate::manifest::Config;
use crate::stream::{self, BUFFER, Hashed};
use crate::{Depot, DepotError, Progress, Result};

const AT_ONCE: usize = 3;
const TICK: Duration = Duration::from_millis(50);
/// Beside the tree. A key is too short to stand for it.
const DIFF_ID: &str = "diff-id";

/// The layers of one image, and where they come from.
pub(crate) struct Supply<'a> {
    pub(crate) image: &'a str,
    pub(crate) sizes: Vec<u64>,
    pub(crate) deadline: Option<Instant>,
    pub(crate) open: Open<'a>,
}

/// Opens the layer at a position, and keeps the count of its bytes that are done.
type Open<'a> = &'a (dyn for<'b> Fn(usize, &'b AtomicU64) -> Result<Box<dyn Read + 'b>> + Sync);

impl Depot {
    /// The caller keeps collection out.
    pub(crate) fn install(
        &self,
        config: Config,
        supply: &Supply<'_>,
        progress: Progress<'_>,
    ) -> Result<Record> {
        let ids = &config.diff_ids;
        let mut missing = Vec::new();
        for (at, id) in ids.iter().enumerate() {
            if !ids[..at].contains(id) && !self.is_installed(supply.image, id)? {
                missing.push((at, AtomicU64::new(0)));
            }
        }
        let total = missing.iter().map(|(at, _)| supply.sizes[*at]).sum();
        let (next, failure) = (AtomicUsize::new(0), OnceLock::new());
        let work = || {
            while failure.get().is_none()
                && let Some((at, done)) = missing.get(next.fetch_add(1, Relaxed))
            {
                match self.install_one(supply, *at, &ids[*at], done) {
                    Ok(()) => done.store(supply.sizes[*at], Relaxed),
                    Err(error) => drop(failure.set(error)),
                }
            }
        };
        std::thread::scope(|scope| {
            let (alive, ended) = mpsc::channel::<()>();
            for alive in std::iter::repeat_n(alive, AT_ONCE) {
                scope.spawn(move || {
                    let _alive = alive;
                    work();
                });
            }
            let mut goes_on = !missing.is_empty();
            while goes_on {
                goes_on = ended.recv_timeout(TICK) == Err(mpsc::RecvTimeoutError::Timeout);
                progress(
                    missing.iter().map(|(_, done)| done.load(Relaxed)).sum(),
                    total,
                );
            }
        });
        let keys = Vec::from_iter(ids.iter().map(|id| layers::key_of(id)));
        failure
            .into_inner()
            .map_or_else(|| Ok(Record::new(config.value, &keys)), Err)
    }

    fn is_installed(&self, image: &str, diff_id: &str) -> Result<bool> {
        let file = self
            .layers_folder()
            .join(layers::key_of(diff_id))
            .join(DIFF_ID);
        match files::optional(fs_err::read_to_string(file))? {
            Some(found) => check_digest(image, diff_id, found).map(|()| true),
            None => Ok(false),
        }
    }

    fn install_one(
        &self,
        supply: &Supply<'_>,
        at: usize,
        diff_id: &str,
        done: &AtomicU64,
    ) -> Result<()> {
        let key = layers::key_of(diff_id);
        let _lock = self.lock(&key, supply.deadline)?;
        if self.is_installed(supply.image, diff_id)? {
            return Ok(());
        }
        let (source, draft) = ((supply.open)(at, done)?, self.draft()?);
        let tree = draft.path().join(TREE);
        fs_err::create_dir(&tree)?;
        let (fed, unpacked) = self.unpack(&tree, supply.deadline, |pipe| feed(source, pipe))?;
        match fed {
            Ok(actual) => unpacked.and_then(|()| check_digest(supply.image, diff_id, actual))?,
            Err(error) => {
                if error.kind() == io::ErrorKind::BrokenPipe {
                    unpacked?;
                }
                return Err(DepotError::invalid(
                    supply.image,
                    format!("layer {}: {error}", at + 1),
                ));
            }
        }
        fs_err::write(draft.path().join(DIFF_ID), diff_id)?;
        Ok(self.publish(&draft, &key)?)
    }
}

/// Returns the digest of the whole tar.
fn feed(source: impl Read, pipe: PipeWriter) -> io::Result<String> {
    let mut tar = stream::decompressed(source)?.take(MAX_BYTES + 1);
    let mut out = Hashed::new(Feed { pipe, unwanted: 0 });
    let mut buffer = vec![0; BUFFER];
    while let count @ 1.. = tar.read(&mut buffer)? {
        out.write_all(&buffer[..count])?;
    }
    if out.size > MAX_BYTES {
        return Err(io::Error::other(format!(
            "it is larger than {} GiB",
            MAX_BYTES >> 30
        )));
    }
    Ok(out.finish().1)
}

/// The worker stops at the tar's end mark. The padding after that still counts for the digest.
struct Feed {
    pipe: PipeWriter,
    unwanted: usize,
}

impl Write for Feed {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self.pipe.write(bytes) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                self.unwanted += bytes.len();
                if self.unwanted > 16 << 20 {
                    return Err(io::Error::new(
                        error.kind(),
                        "it goes on for over 16 MiB after its end",
                    ));
                }
                Ok(bytes.len())
            }
            written => written,
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
