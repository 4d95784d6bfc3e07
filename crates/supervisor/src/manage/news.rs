//! The notices of runs that ended with nobody there to see them.

use cofferdam_diagnostic::Failure;
use cofferdam_diagnostic::log::OrLog;
use cofferdam_spec::Name;
use cofferdam_store::files;

use super::Sandboxes;
use crate::control;
use crate::state::{Event, History, SandboxFolder, State};

impl Sandboxes {
    /// The sandboxes, removed ones too, that have ended and have such notices.
    pub fn with_news(&self) -> Vec<Name> {
        let removed = SandboxFolder::removed(&self.folders)
            .into_iter()
            .map(|folder| folder.remains());
        let all = SandboxFolder::all(&self.folders).into_iter().chain(removed);
        all.filter(|folder| !untold(folder).is_empty() && !folder.is_claimed())
            .map(|it| it.name)
            .collect()
    }

    /// Those of this sandbox, and of the throwaway ones of the same workspace. Each is given once.
    pub fn take_news(&self, name: &Name) -> Result<Vec<String>, Failure> {
        let folder = self.folder(name);
        let mut news = control::retry(&folder, || {
            let history = History::read(&folder)?;
            let has_ended = history
                .status(true)
                .is_some_and(|status| status.state == State::Exited);
            if history.untold().is_empty() || (folder.is_claimed() && !has_ended) {
                return Ok(Some(Vec::new()));
            }
            // Its supervisor may be about to remove the folder, which a claim would make again.
            let claim = if folder.is_claimed() || !folder.events().exists() {
                None
            } else {
                folder.claim()?
            };
            let Some(_claim) = claim else { return Ok(None) };
            let mut history = History::read(&folder)?;
            let news = history.untold();
            history.add(Event::Told.into())?;
            Ok(Some(news))
        })?;
        news.extend(self.take_remains(|removed| removed == name || removed.is_throwaway_of(name)));
        Ok(news)
    }

    /// Those of a sandbox that still runs. Its terminal shows them only at the exit.
    pub fn notices_so_far(&self, name: &Name) -> Vec<String> {
        let folder = self.folder(name);
        if folder.is_claimed() {
            untold(&folder)
        } else {
            Vec::new()
        }
    }

    pub(super) fn take_remains(&self, wanted: impl Fn(&Name) -> bool) -> Vec<String> {
        let mut news = Vec::new();
        for folder in SandboxFolder::removed(&self.folders)
            .iter()
            .filter(|folder| wanted(&folder.name))
        {
            news.extend(untold(&folder.remains()));
            files::remove(&folder.remains().events()).or_log("remove a removed sandbox's events");
        }
        news
    }
}

fn untold(folder: &SandboxFolder) -> Vec<String> {
    History::read(folder)
        .or_log("read the events")
        .map(|history| history.untold())
        .unwrap_or_default()
}
