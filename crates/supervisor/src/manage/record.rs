//! Makes a sandbox's record anew, if it is damaged or missing.

use cofferdam_diagnostic::log::OrLog;
use cofferdam_runtime::Endpoint;
use cofferdam_store::StoreError;

use super::Sandboxes;
use crate::state::{Claim, History, Kept, Record};

impl Sandboxes {
    /// `None` if the sandbox has never run, or its events are lost too.
    pub(crate) fn record(&self, claim: &Claim) -> Result<Option<Record>, StoreError> {
        let folder = &claim.folder;
        let stored = folder.record()?;
        if stored.is_some() || !cofferdam_git::has_run(&folder.git()) {
            return Ok(stored);
        }
        let history = History::read(folder).or_log("read the sandbox's events");
        let Some((_, start)) = history.as_ref().and_then(History::start) else {
            return Ok(None);
        };
        let endpoint = Endpoint {
            name: start.engine.clone(),
            address: None,
        };
        let listed = (self.connect)(&endpoint).and_then(|runtime| runtime.list());
        let all = listed
            .or_log("look for the sandbox's containers")
            .into_iter()
            .flatten();
        let mut all = Vec::from_iter(
            all.filter_map(|(name, state)| (state == folder.path()).then_some(name)),
        );
        // A service's name has the sandbox's in it.
        all.sort_by_key(String::len);
        let mut all = all.into_iter();
        Ok(Some(Record {
            workspace: start.worktree.clone(),
            // It is not known whether it was to be removed.
            kept: Kept::All,
            endpoint,
            container: all.next(),
            services: all.map(|name| (name.clone(), name)).collect(),
            has_volumes: true,
            parts: Default::default(),
            running: true,
        }))
    }
}
