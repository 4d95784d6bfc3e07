//! Which of a task's files the host would run, once they are in the user's checkout.

use std::path::{Path, PathBuf};

use cofferdam_diagnostic::log::OrLog;

use super::Task;
use crate::inspect::{held, survey};
use crate::repo::config::Setting;
use crate::repo::repository::Repository;
use crate::setup::guards::Guards;

/// The next git command runs what is in these, where a hook manager is set up.
const HOOKS: [&str; 5] = [
    ".githooks",
    ".husky",
    ".lefthook.yml",
    ".pre-commit-config.yaml",
    "lefthook.yml",
];

/// These load nothing from the repository.
const KNOWN_FILTERS: [&str; 3] = ["cat", "git-crypt", "git-lfs"];

pub(super) struct Hazards {
    /// What this user's git runs or obeys, by path in a worktree.
    obeyed: Vec<PathBuf>,
    /// Whether a filter of the user's may run a file of the repository, which may load any other.
    pub(super) has_own_filter: bool,
}

/// Some file systems find a name in any letter case.
fn lower(path: &Path) -> PathBuf {
    path.as_os_str().to_ascii_lowercase().into()
}

impl Hazards {
    pub(super) fn runs_unasked(&self, path: &Path) -> bool {
        let path = lower(path);
        let mut tops = HOOKS
            .iter()
            .map(Path::new)
            .chain(self.obeyed.iter().map(PathBuf::as_path));
        held::is_setting(&path) || tops.any(|top| path.starts_with(top))
    }

    pub(super) fn may_run(&self, path: &Path) -> bool {
        self.runs_unasked(path) || survey::is_to_review(&lower(path))
    }
}

impl Task {
    /// `checkout` is the worktree that it would land in.
    pub(super) fn hazards(&self, checkout: Option<&Repository>) -> Hazards {
        let (mut obeyed, mut has_own_filter) = (Vec::new(), false);
        for repository in [&self.repository].into_iter().chain(checkout) {
            let config = repository
                .config()
                .or_log("read a checkout's settings")
                .unwrap_or_default();
            let (top, git_dirs) = (&repository.worktree, [repository.common_dir.clone()]);
            let mut guards = Guards::new(top, &git_dirs);
            guards
                .protect(repository, &config)
                .or_log("list all that git obeys");
            obeyed.extend(
                guards
                    .list()
                    .filter_map(|(path, _)| Some(lower(path.strip_prefix(top).ok()?))),
            );

            let filters = config.all.0.iter().filter(|it| it.parts().0 == "filter");
            let is_unknown = |it: &&Setting| {
                let first = it
                    .value
                    .split(' ')
                    .next()
                    .unwrap_or_default()
                    .trim_matches('"');
                ["smudge", "process"].contains(&it.parts().2)
                    && !KNOWN_FILTERS
                        .iter()
                        .any(|known| Path::new(first).ends_with(known))
            };
            has_own_filter |= filters
                .clone()
                .filter(is_unknown)
                .any(|it| self.selects(it.parts().1.unwrap_or_default()));
            for word in filters.flat_map(|it| shlex::split(&it.value)).flatten() {
                let file = cofferdam_store::files::tidy(&top.join(word));
                if let (Ok(path), true) = (file.strip_prefix(top), file.is_file()) {
                    obeyed.push(lower(path));
                    has_own_filter = true;
                }
            }
        }
        Hazards {
            obeyed,
            has_own_filter,
        }
    }

    /// Whether the task's attributes name this filter. If that cannot be told, they do.
    fn selects(&self, filter: &str) -> bool {
        let sign = format!("filter={filter}");
        let own = std::fs::read_to_string(self.repository.common_dir.join("info/attributes"));
        let git = self
            .git()
            .args(["grep", "-qF", "-e", &sign, "HEAD", "--", "*.gitattributes"]);
        own.is_ok_and(|it| it.contains(&sign))
            || git
                .env("GIT_LITERAL_PATHSPECS", "0")
                .answer()
                .unwrap_or(true)
    }

    /// The folder of hooks that is in the worktree, if one is.
    pub(super) fn hooks_folder(&self) -> Option<PathBuf> {
        let mut folder = PathBuf::from(self.config.hooks_path(&self.repository)?);
        if folder.ends_with("_") {
            folder.pop();
        }
        folder.file_name().is_some().then_some(folder)
    }
}
