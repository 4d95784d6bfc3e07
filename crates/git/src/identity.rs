//! The user's name and email, for the repositories that are made or cloned inside.

use std::path::Path;

use crate::command::{Git, records};
use crate::config::{Config, Setting};
use crate::confined::Confined;

/// `~/.gitconfig` wins over it, and stays free for the image and the user.
const FILE: &str = ".config/git/config";
const KEYS: &str = r"^(user\.(name|email)|init\.defaultbranch)$";

/// Gives a new home the identity that the host's git has in `workspace`. The worktree's own git dir does
/// not depend on this, so a host with no git or no identity is no error.
pub fn lend_identity(workspace: &Path, home: &Path) {
    if home.join(FILE).symlink_metadata().is_err() {
        let listed =
            Git::within(workspace).args(["config", "-z", "--get-regexp", KEYS]).run().unwrap_or_default();
        let identity = Config(records(&listed).map(Setting::parse).collect());
        let _ = Confined::open(home).and_then(|home| home.write(FILE, identity.render()));
    }
}
