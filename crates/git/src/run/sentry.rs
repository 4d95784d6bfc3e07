//! Watches the workspace during a run. A mount ends when the host replaces its file, and what
//! appears later has none.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use super::events::Events;
use super::isolation::Isolation;
use super::post::{Author, Breach, Findings, Post};

/// Without the kernel's events, the workspace is looked over this often, or less if that is slow.
const POLL: Duration = Duration::from_millis(300);
/// How soon the thread sees that the run has ended.
const REST: Duration = Duration::from_secs(2);

/// What the watch needs from whoever runs the container.
pub trait Keeper: Send {
    fn author(&self) -> Author;

    /// Returns once the sandbox is kept from these, in whichever way.
    fn cover(&self, breaches: Vec<Breach>);
}

/// `with` lends the isolation, and says whether the run is still going on.
pub(super) fn watch(
    mut post: Post,
    keeper: &dyn Keeper,
    with: impl Fn(&mut dyn FnMut(&mut Isolation)) -> bool,
) {
    let (mut events, mut folders) = (Events::new(), HashMap::new());
    let mut changed = vec![post.workspace.clone()];
    loop {
        let (began, mut is_short) = (Instant::now(), false);
        let enter = |folder: &Path| match events.as_ref().map(|events| events.name(folder)) {
            Some(Ok(Some(key))) => drop(folders.insert(key, folder.to_owned())),
            Some(Err(_)) => is_short = true,
            Some(Ok(None)) | None => {}
        };
        let Findings { breaches, git_dirs } = post.judge(&changed, enter, || keeper.author());
        let hidden = Vec::from_iter(
            breaches
                .iter()
                .filter(|it| it.is_new)
                .map(|it| it.path.clone()),
        );
        if !breaches.is_empty() {
            keeper.cover(breaches);
        }
        let has_news = !(hidden.is_empty() && git_dirs.is_empty());
        if (has_news || changed.is_empty() || events.is_none())
            && !with(&mut |it| it.react(&hidden, &git_dirs))
        {
            return;
        }
        // The user has no watches left.
        events.take_if(|_| is_short);
        changed = match events.as_ref().and_then(|events| events.named(REST)) {
            Some(named) => {
                let path = |(key, name): (i32, PathBuf)| Some(folders.get(&key)?.join(name));
                named.into_iter().filter_map(path).collect()
            }
            None => {
                if events.is_none() {
                    thread::sleep(POLL.max(began.elapsed() * 10));
                }
                vec![post.workspace.clone()]
            }
        };
        changed.sort();
        changed.dedup();
    }
}
