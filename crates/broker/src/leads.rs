//! The places that the answers of a host which may be read have led to.
//!
//! Only a redirect, a registry's realm and an index's own word on its files count. Any other link
//! could be a stranger's, in the description of a package.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::host::Target;
use crate::policy::Reach;
use crate::pool::Origin;
use crate::realms::Realms;
use crate::source::{Address, Index, Source};

/// Beyond this, the oldest is forgotten. A client follows one at once.
const MAX_REDIRECTS: usize = 2048;
const MAX_FOLDERS: usize = 8;

#[derive(Default)]
pub(crate) struct Leads {
    known: Mutex<Known>,
    pub(crate) realms: Arc<Realms>,
}

#[derive(Default)]
struct Known {
    /// All below each of these may be read. On shared storage, the next folder is a stranger's.
    folders: Vec<Address>,
    redirects: VecDeque<Address>,
}

/// The page on which a source says where its files are, if it has one.
pub(crate) fn signpost(source: &Source) -> Option<Address> {
    let page = match source.index {
        Index::Python => "pip/",
        Index::Cargo => "config.json",
        Index::Other => return None,
    };
    Address::parse(&format!("{}{page}", source.url))
}

impl Leads {
    fn lock(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes the text of a source's [`signpost`].
    pub(crate) fn read_signpost(&self, page: &str) {
        let is_link = |before: &str| {
            let key = before.trim_end_matches(['"', '\'', ':', ' ']);
            key.ends_with("href=") || key.ends_with("\"dl")
        };
        let mut folders = Vec::new();
        for (_, mut address) in Address::all_in(page).filter(|(before, _)| is_link(before)) {
            let top = address.path.split(['/', '?', '{']).nth(1);
            address.path = format!("/{}/", top.unwrap_or_default()).replace("//", "/");
            if folders.len() < MAX_FOLDERS && !folders.contains(&address) {
                folders.push(address);
            }
        }
        self.lock().folders.extend(folders);
    }

    pub(crate) fn redirect(&self, location: &str) {
        let redirects = &mut self.lock().redirects;
        if let Some(address) = Address::parse(location) {
            redirects.truncate(MAX_REDIRECTS);
            redirects.push_front(address);
        }
    }

    /// A company's index may keep its files on the company's network. A redirect can often be
    /// chosen by whoever asks.
    pub(crate) fn reach(&self, target: &Target) -> Option<Reach> {
        let known = self.lock();
        let is_there = |address: &Address| address.target == *target;
        if known.folders.iter().any(is_there) {
            return Some(Reach::Routable);
        }
        let is_led = known.redirects.iter().any(is_there) || self.realms.any_at(target);
        is_led.then_some(Reach::Public)
    }

    /// `path` is with its query.
    pub(crate) fn lead_to(&self, origin: &Origin, path: &str) -> bool {
        let page = path.split('?').next().unwrap_or_default();
        if !self.realms.registries_of(origin, page).is_empty() {
            return true;
        }
        let (known, target) = (self.lock(), &origin.target);
        let plain = percent_encoding::percent_decode_str(path).decode_utf8_lossy();
        let climbs = plain.split(['/', '\\', ';', '?']).any(|part| part == "..");
        let holds = |it: &Address| it.target == *target && path.starts_with(&it.path) && !climbs;
        let is = |it: &Address| it.target == *target && it.path == path;
        known.folders.iter().any(holds) || known.redirects.iter().any(is)
    }
}
