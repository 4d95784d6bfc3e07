//! Where a private git dir is only a replica, the one that git inside works on.

use std::io;
use std::path::Path;

pub trait Original: Send + Sync {
    /// `write` changes `file` in the replica at `git_dir`. This fails, and leaves the replica as it
    /// was, unless the original has taken the same change.
    fn write_through(
        &self,
        git_dir: &Path,
        file: &Path,
        write: &mut dyn FnMut() -> io::Result<()>,
    ) -> io::Result<()>;

    /// Something else in a replica has changed, and can follow in its own time.
    fn stir(&self);
}
