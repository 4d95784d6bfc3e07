//! A forge may answer Git LFS with a new token for each transfer, as GitLab does. The sandbox gets
//! that token sealed, so it works only through this broker, and nothing has to be remembered.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use hyper::http::request::Parts;
use hyper::{Method, Uri};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::error::Unspecified;
use ring::rand::{SystemRandom, generate};
use serde_json::Value;

use crate::host::{Target, default_port};

/// Of an answer. Git LFS asks for 100 objects at a time.
pub(crate) const MAX_BATCH: usize = 4 << 20;
const SCHEME: &str = "Cofferdam-Sealed ";

/// Its key lasts for one run.
pub(crate) struct Seal(Option<LessSafeKey>);

pub(crate) fn is_batch(head: &Parts) -> bool {
    head.method == Method::POST && head.uri.path().ends_with("/info/lfs/objects/batch")
}

impl Seal {
    pub(crate) fn new() -> Self {
        let key = || {
            UnboundKey::new(
                &CHACHA20_POLY1305,
                &generate::<[u8; 32]>(&SystemRandom::new())?.expose(),
            )
        };
        Self(key().ok().map(LessSafeKey::new))
    }

    /// Seals the login of each transfer that will pass through the broker. `None` if the answer is
    /// not JSON.
    pub(crate) fn batch(
        &self,
        answer: &[u8],
        is_seen: impl Fn(&Target) -> bool,
    ) -> Option<Vec<u8>> {
        let mut answer: Value = serde_json::from_slice(answer).ok()?;
        let objects = answer.get_mut("objects").and_then(Value::as_array_mut);
        let actions = (objects.into_iter().flatten())
            .filter_map(|object| object.get_mut("actions")?.as_object_mut())
            .flat_map(|actions| actions.values_mut());
        for action in actions {
            let Some(target) = action["href"].as_str().and_then(target).filter(&is_seen) else {
                continue;
            };
            let headers = action.get_mut("header").and_then(Value::as_object_mut);
            for (name, value) in headers.into_iter().flatten() {
                if name.eq_ignore_ascii_case("authorization") {
                    let login = value.as_str().unwrap_or_default();
                    *value = self.close(login, &target).unwrap_or_default().into();
                }
            }
        }
        Some(answer.to_string().into_bytes())
    }

    fn close(&self, login: &str, target: &Target) -> Result<String, Unspecified> {
        let nonce: [u8; NONCE_LEN] = generate(&SystemRandom::new())?.expose();
        let (mut bytes, host) = (login.as_bytes().to_vec(), Aad::from(target.to_string()));
        let key = self.0.as_ref().ok_or(Unspecified)?;
        key.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), host, &mut bytes)?;
        let text = BASE64_URL_SAFE_NO_PAD.encode([&nonce[..], &bytes].concat());
        Ok(format!("{SCHEME}{text}"))
    }

    /// `None` unless `offer` was sealed for this target.
    pub(crate) fn open(&self, offer: &str, target: &Target) -> Option<String> {
        let mut bytes = BASE64_URL_SAFE_NO_PAD
            .decode(offer.strip_prefix(SCHEME)?)
            .ok()?;
        let (nonce, sealed) = bytes.split_first_chunk_mut()?;
        let (nonce, host) = (
            Nonce::assume_unique_for_key(*nonce),
            Aad::from(target.to_string()),
        );
        let login = self.0.as_ref()?.open_in_place(nonce, host, sealed).ok()?;
        String::from_utf8(login.to_vec()).ok()
    }
}

fn target(url: &str) -> Option<Target> {
    let url: Uri = url.parse().ok()?;
    let port = default_port(url.scheme_str()? == "https");
    Target::parse(url.authority()?.as_str().rsplit('@').next()?, port).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_sealed_login_opens_only_for_its_host_and_in_its_run() {
        let [forge, other] = ["https://git.test/a", "https://other.test/a"];
        let action = |href| json!({"href": href, "header": {"Authorization": "Basic canary"}});
        let answer = json!({"objects": [7, {"actions": {"upload": action(forge), "verify": action(other)}}]});
        let (seal, [forge, other]) = (Seal::new(), [forge, other].map(|url| target(url).unwrap()));
        let sealed = seal.batch(answer.to_string().as_bytes(), |it| *it == forge);
        let sealed: Value = serde_json::from_slice(&sealed.unwrap()).unwrap();
        let login = |name| {
            sealed["objects"][1]["actions"][name]["header"]["Authorization"]
                .as_str()
                .unwrap()
        };

        assert_eq!(login("verify"), "Basic canary");
        assert!(!login("upload").contains("canary"));
        assert_eq!(seal.open(login("upload"), &forge).unwrap(), "Basic canary");
        assert_eq!(seal.open(login("upload"), &other), None);
        assert_eq!(Seal::new().open(login("upload"), &forge), None);
        assert_eq!(seal.open(SCHEME, &forge), None);
    }
}
