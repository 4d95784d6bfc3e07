//! Even a public image is pulled with a token. A registry's 401 names a realm, which gives one to
//! anybody. Such a token is no credential of the sandbox's, so a read may carry it to that registry.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use http_body_util::BodyExt;
use hyper::header::{AUTHORIZATION, HeaderMap, HeaderValue, WWW_AUTHENTICATE};
use ring::digest::{Digest, SHA256, digest};
use serde_json::Value;

use crate::host::Target;
use crate::pool::{Body, Origin};
use crate::source::Address;

/// Beyond these, the oldest is forgotten. A client that then gets a 401 starts over.
const MAX_REALMS: usize = 64;
const MAX_TOKENS: usize = 256;
const MAX_URL: usize = 1 << 10;
/// Of a realm's answer, and so of a token.
const MAX_ANSWER: usize = 32 << 10;

#[derive(Default)]
pub(crate) struct Realms(Mutex<Known>);

#[derive(Default)]
struct Known {
    /// Each with a registry that named it.
    realms: VecDeque<(Origin, Address)>,
    /// Each with a registry that may get it.
    tokens: VecDeque<(Origin, Digest)>,
}

/// The realm that the headers of a 401 name, without its query.
pub(crate) fn named_in(headers: &HeaderMap) -> Option<Address> {
    let mut challenges = headers.get_all(WWW_AUTHENTICATE).into_iter();
    challenges.find_map(|challenge| {
        let mut parts = after_bearer(challenge)?.split('"');
        while let (Some(before), Some(value)) = (parts.next(), parts.next()) {
            let name = before.rsplit(',').next()?.trim().strip_suffix('=')?;
            if name.trim().eq_ignore_ascii_case("realm") && value.len() <= MAX_URL {
                return Address::parse(value.split('?').next()?);
            }
        }
        None
    })
}

fn after_bearer(value: &HeaderValue) -> Option<&str> {
    let (scheme, rest) = value.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(rest)
}

impl Realms {
    fn lock(&self) -> MutexGuard<'_, Known> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn add(&self, registry: &Origin, realm: Address) {
        let (realms, named) = (&mut self.lock().realms, (registry.clone(), realm));
        realms.retain(|known| *known != named);
        realms.push_front(named);
        realms.truncate(MAX_REALMS);
    }

    pub(crate) fn any_at(&self, target: &Target) -> bool {
        let realms = &self.lock().realms;
        realms.iter().any(|(_, realm)| realm.target == *target)
    }

    /// Those that have named this URL as their realm. `path` is without its query.
    pub(crate) fn registries_of(&self, origin: &Origin, path: &str) -> Vec<Origin> {
        let is_it = |it: &Address| it.target == origin.target && it.tls == origin.tls;
        let realms = &self.lock().realms;
        let named = realms.iter().filter(|(_, it)| is_it(it) && it.path == path);
        named.map(|(registry, _)| registry.clone()).collect()
    }

    /// Passes a realm's answer on, and notes its token before the client has the last of it.
    pub(crate) fn watch(self: Arc<Self>, registries: Vec<Origin>, answer: Body) -> Body {
        let mut seen = Vec::new();
        let watched = answer.map_frame(move |frame| {
            if let Some(data) = frame.data_ref() {
                seen.extend(data.iter().take(MAX_ANSWER - seen.len()));
                if seen.len() < MAX_ANSWER && data.trim_ascii_end().ends_with(b"}") {
                    self.note(&registries, &seen);
                }
            }
            frame
        });
        watched.boxed()
    }

    fn note(&self, registries: &[Origin], answer: &[u8]) {
        let answer: Value = serde_json::from_slice(answer).unwrap_or_default();
        let mut given = Vec::from_iter(["token", "access_token"].map(|it| answer[it].as_str()));
        given.dedup();
        let tokens = &mut self.lock().tokens;
        for token in given.into_iter().flatten() {
            let token = digest(&SHA256, token.as_bytes());
            for registry in registries {
                tokens.push_front((registry.clone(), token));
            }
        }
        tokens.truncate(MAX_TOKENS);
    }

    /// The request's login, if it is a token that this registry's realm gave out.
    pub(crate) fn login(&self, registry: &Origin, request: &HeaderMap) -> Option<HeaderValue> {
        let token = after_bearer(request.get(AUTHORIZATION)?)?;
        let offered = digest(&SHA256, token.as_bytes());
        let tokens = &self.lock().tokens;
        let mut own = tokens.iter().filter(|(origin, _)| origin == registry);
        own.find(|(_, known)| known.as_ref() == offered.as_ref())?;
        format!("Bearer {token}").try_into().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_bearer_challenge_with_a_url_names_a_realm() {
        let realm = |challenge: &str| {
            let lines = ["Negotiate", challenge].map(|it| it.try_into().unwrap());
            named_in(&lines.map(|it| (WWW_AUTHENTICATE, it)).into_iter().collect())
        };
        for challenge in [
            r#"Bearer realm="https://a.test/t",service="s""#,
            r#"bearer scope="r:a:pull,push", error=x, Realm = "https://a.test/t?b=c""#,
        ] {
            assert_eq!(realm(challenge), Address::parse("https://a.test/t"));
        }
        for challenge in [
            r#"Basic realm="https://a.test/t""#,
            r#"Bearer realm="a name""#,
            r#"Bearer scope="realm=",other_realm="https://a.test/t""#,
            &format!(r#"Bearer realm="https://a.test/{}""#, "t".repeat(MAX_URL)),
        ] {
            assert_eq!(realm(challenge), None, "{challenge}");
        }
    }
}
