//! How a folder becomes a layer.

use std::io;
use std::path::{Path, PathBuf};

use cofferdam_diagnostic::log::OrLog;
use cofferdam_store::files;

use crate::{Depot, Hold, Result};

/// The tree lies inside a folder of ours, since only its owner may move a folder to a new parent.
pub(crate) const TREE: &str = "t";
const KEY_LENGTH: usize = 16;

/// A scratch folder on the layers' disk. It keeps collection out, and is removed when dropped.
pub struct Draft {
    path: PathBuf,
    depot: Depot,
    _hold: Hold,
}

impl Draft {
    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        self.depot.discard(&self.path).or_log("remove a draft");
    }
}

impl Depot {
    /// The tree itself, which is `KEY/t` in [`Self::layers_folder`].
    pub fn layer_folder(&self, key: &str) -> PathBuf {
        self.layers_folder().join(key).join(TREE)
    }

    /// From here, the paths of all an image's layers fit in an overlay's options.
    pub fn layers_folder(&self) -> PathBuf {
        self.root.join("layers")
    }

    /// The key of the layer that was last committed for `recipe`.
    pub fn layer(&self, recipe: &str) -> Option<String> {
        self.built(&self.recipe_file(recipe))
    }

    pub fn draft(&self) -> Result<Draft> {
        let hold = self.hold()?;
        let path = self.root.join("drafts").join(new_key());
        fs_err::create_dir(&path)?;
        Ok(Draft {
            path,
            depot: self.clone(),
            _hold: hold,
        })
    }

    /// Makes a layer of `folder`, which is a name in the draft, and removes the rest.
    pub fn commit(&self, draft: Draft, folder: &str, recipe: &str) -> Result<String> {
        let tree = draft.path.join(folder);
        if tree.file_name() != Some(folder.as_ref()) || !fs_err::symlink_metadata(&tree)?.is_dir() {
            let why = format!("`{folder}` is not a folder of the draft");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, why).into());
        }
        for other in files::children(&draft.path).filter(|other| *other != tree) {
            self.discard(&other)?;
        }
        fs_err::rename(&tree, draft.path.join(TREE))?;
        let key = new_key();
        self.publish(&draft, &key)?;
        files::save(&self.recipe_file(recipe), key.as_bytes())?;
        Ok(key)
    }

    /// The tree is on the disk before it has its key.
    pub(crate) fn publish(&self, draft: &Draft, key: &str) -> io::Result<()> {
        let layers = fs_err::File::open(self.layers_folder())?;
        #[cfg(target_os = "linux")]
        rustix::fs::syncfs(layers.file())?;
        #[cfg(not(target_os = "linux"))]
        rustix::fs::sync();
        fs_err::rename(&draft.path, layers.path().join(key))?;
        layers.sync_all()
    }

    pub(crate) fn has_layer(&self, key: &str) -> bool {
        let is_digit = |byte: u8| byte.is_ascii_digit() || byte.is_ascii_lowercase();
        key.len() == KEY_LENGTH && key.bytes().all(is_digit) && self.layer_folder(key).is_dir()
    }

    pub(crate) fn built(&self, recipe_file: &Path) -> Option<String> {
        std::fs::read_to_string(recipe_file)
            .ok()
            .filter(|key| self.has_layer(key))
    }

    fn recipe_file(&self, recipe: &str) -> PathBuf {
        self.root
            .join("recipes")
            .join(cofferdam_store::digest(recipe, 64))
    }
}

/// 82 bits of the digest of a layer's tar.
pub(crate) fn key_of(diff_id: &str) -> String {
    let digits = diff_id.trim_start_matches("sha256:").chars().take(32);
    key(digits
        .filter_map(|digit| digit.to_digit(16))
        .fold(0, |sum, digit| sum << 4 | u128::from(digit)))
}

pub(crate) fn new_key() -> String {
    // Not `fastrand`, whose seed is the time, and may be the same in two processes.
    use std::hash::{BuildHasher, RandomState};

    let half = || u128::from(RandomState::new().hash_one(()));
    key(half() << 64 | half())
}

fn key(number: u128) -> String {
    let rests = std::iter::successors(Some(number), |rest| Some(rest / 36));
    rests
        .filter_map(|rest| char::from_digit((rest % 36) as u32, 36))
        .take(KEY_LENGTH)
        .collect()
}
