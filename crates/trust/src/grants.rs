//! What the user has granted a repository, in all of its worktrees.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use cofferdam_store::{Folders, Keyed, digest};
use serde::{Deserialize, Serialize};

use crate::{Privilege, Request, TrustError};

/// From each request's key to what it said.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Grants(BTreeMap<String, String>);

#[derive(Debug)]
pub struct GrantFile(Keyed<Grants>);

impl GrantFile {
    /// `repository` is the shared git dir, or the workspace if it has none.
    pub fn of(folders: &Folders, repository: &Path) -> Self {
        Self(Keyed::new(&folders.state.join("grants"), repository))
    }

    pub fn load(&self) -> Result<Grants, TrustError> {
        Ok(self.0.load()?)
    }

    pub fn grant(&self, requests: &[&Request]) -> Result<(), TrustError> {
        let granted = requests
            .iter()
            .map(|asked| (asked.key.clone(), asked.what.clone()));
        Ok(self.0.update(|grants| grants.0.extend(granted))?)
    }

    /// `None` withdraws all that the repository was ever granted.
    pub fn revoke(&self, requests: Option<&[&Request]>) -> Result<(), TrustError> {
        let is_kept =
            |key: &String| requests.is_some_and(|all| all.iter().all(|it| it.key != *key));
        Ok(self
            .0
            .update(|grants| grants.0.retain(|key, _| is_kept(key)))?)
    }
}

/// Answers requests from the grants, and keeps a list of all that was asked.
#[derive(Debug)]
pub struct Judge<'a> {
    grants: &'a Grants,
    /// The configuration's `workspaceFolder`, which a request can draw on through a variable.
    folder: Option<&'a str>,
    pub requests: Vec<Request>,
    /// The place of each in that list, by its key.
    places: HashMap<String, usize>,
}

impl<'a> Judge<'a> {
    pub fn new(grants: &'a Grants, folder: Option<&'a str>) -> Self {
        Self {
            grants,
            folder,
            requests: Vec::new(),
            places: HashMap::new(),
        }
    }

    pub fn ask(&mut self, kind: Privilege, what: &str, origin: &str) -> bool {
        self.ask_while(kind, what, origin, "")
    }

    /// A grant holds only for as long as `condition` stays the same.
    pub fn ask_while(
        &mut self,
        kind: Privilege,
        what: &str,
        origin: &str,
        condition: &str,
    ) -> bool {
        let what = match self
            .folder
            .filter(|_| what.contains("${containerWorkspaceFolder"))
        {
            Some(folder) => format!("{what}, where workspaceFolder is {folder}"),
            None => what.to_owned(),
        };
        let key = digest(serde_json::json!([kind, what, condition]).to_string(), 64);
        let granted = self.grants.0.contains_key(&key);
        let place = self
            .places
            .entry(key.clone())
            .or_insert(self.requests.len());
        match self.requests.get_mut(*place) {
            Some(known) if known.origins.iter().any(|known| known == origin) => {}
            Some(known) => known.origins.push(origin.to_owned()),
            None => {
                let (id, origins) = (key[..16].to_owned(), vec![origin.to_owned()]);
                self.requests.push(Request {
                    id,
                    kind,
                    what,
                    origins,
                    granted,
                    key,
                });
            }
        }
        granted
    }

    /// Takes over what another judge of the same grants was asked.
    pub fn repeat(&mut self, requests: &[Request]) {
        for request in requests {
            for origin in &request.origins {
                self.ask(request.kind, &request.what, origin);
            }
        }
    }

    pub fn withheld(self) -> Vec<Request> {
        self.requests
            .into_iter()
            .filter(|request| !request.granted)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grant_covers_exactly_what_was_asked() {
        let none = Grants::default();
        let mut first = Judge::new(&none, None);
        assert!(!first.ask_while(Privilege::HostCommand, "make", "a", "v1"));
        let grants = Grants([(first.requests[0].key.clone(), String::new())].into());
        let mut judge = Judge::new(&grants, None);
        assert!(judge.ask_while(Privilege::HostCommand, "make", "another origin", "v1"));
        assert!(!judge.ask_while(Privilege::HostCommand, "make", "a", "v2"));
        assert!(!judge.ask_while(Privilege::HostCommand, "make all", "a", "v1"));
        assert!(!judge.ask_while(Privilege::Sudo, "make", "a", "v1"));
    }
}
