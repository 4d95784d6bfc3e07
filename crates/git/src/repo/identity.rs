//! The user's name, email and preferences, for the repositories that are made or cloned inside.

use std::path::Path;

use cofferdam_diagnostic::log::OrLog;
use cofferdam_store::Confined;

use super::command::{Git, records};
use super::config::{Config, Setting};
use super::preferences::preferences;
use crate::disk::lock;

/// `~/.gitconfig` wins over it, and stays free for the image and the user.
const FILE: &str = ".config/git/config";
/// Docker Desktop can show the top folder of a mount as root's, and git would then refuse it.
const ANY_OWNER: &[u8] = b"[safe]\n\tdirectory = *\n";
const KEYS: [&str; 3] = ["user.name", "user.email", "init.defaultbranch"];

/// Gives a new home the identity that the host's git has in `workspace`. The worktree's own git dir
/// does not depend on this, so a host with no git or no identity is no error.
pub fn lend_identity(workspace: &Path, home: &Path) {
    if home.join(FILE).symlink_metadata().is_err() {
        let listed = Git::within(workspace)
            .args(["config", "-z", "--list"])
            .run()
            .or_log("find an identity")
            .unwrap_or_default();
        let all = Config(records(&listed).map(Setting::parse).collect());
        let identity = all.0.iter().filter(|it| KEYS.contains(&it.key.as_str()));
        let identity = Config(identity.cloned().chain(preferences(&all)).collect());
        let text = [identity.render().as_ref(), ANY_OWNER].concat();
        let written = Confined::open(home).and_then(|home| lock::write(&home, FILE, text));
        written.or_log("lend the identity");
    }
}
