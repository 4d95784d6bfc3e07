//! An agent's stored login. Its tokens stay on the host, and a sandbox's copy has placeholders.
//!
//! The agent asks for a refresh as it always does. The broker makes it, once for all sandboxes.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use cofferdam_store::{Confined, Lock, files};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::error::BrokerError;
use crate::host::Target;
use crate::rule::Rule;
use crate::secret::{Secret, Unlocked};

/// The name of the token in a file that holds nothing else.
const BARE: &str = "bare-token";
const LIMIT: u64 = 1 << 20;
/// An agent refreshes a token that has less left.
const NEARLY_EXPIRED: u64 = 300;

/// It holds no token.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Login {
    pub folder: PathBuf,
    /// JSON or one token, relative to the folder.
    pub file: PathBuf,
    pub hosts: Vec<Rule>,
    /// Hosts that get only the tokens in this member of the file.
    pub providers: BTreeMap<String, Vec<Rule>>,
    /// Those that can carry a token, in lower case.
    pub headers: Vec<String>,
}

/// The file's content. It has no `Debug`, so it cannot reach a log.
pub(crate) struct Stored(Value);

/// A credential in the file.
struct Token {
    /// The JSON pointer of the object that has it.
    parent: String,
    key: String,
    value: String,
}

impl Login {
    /// The file as a sandbox gets it.
    pub fn stand_in(&self) -> Result<Vec<u8>, BrokerError> {
        let mut stored = self.read().map_err(BrokerError::Login)?;
        for token in stored.tokens() {
            stored.set(&token.parent, &token.key, token.stand_in().into());
        }
        let bare = stored.0[BARE].as_str().map(|token| format!("{token}\n"));
        Ok(bare.unwrap_or_else(|| stored.0.to_string()).into_bytes())
    }

    pub(crate) fn goes_to(&self, target: &Target) -> bool {
        self.hosts.iter().any(|rule| rule.allows(target))
    }

    fn may_give(&self, token: &Token, target: &Target) -> bool {
        let serves = |hosts: &Vec<Rule>| hosts.iter().any(|rule| rule.allows(target));
        let own = token.parent.split('/').nth(1);
        own.and_then(|it| self.providers.get(it))
            .is_some_and(serves)
            || !self.providers.values().any(serves)
    }

    /// The one whose refresh token a sandbox knows as `offered`.
    pub(crate) fn session(
        &self,
        stored: &Stored,
        offered: &str,
        target: &Target,
    ) -> Option<Session> {
        let is_offered = |token: &Token| {
            token.is("refresh") && offered.ends_with(&crate::secret::placeholder(&token.name()))
        };
        let token = stored.tokens().into_iter().find(is_offered)?;
        self.may_give(&token, target).then_some(Session {
            parent: token.parent,
            refresh_token: token.value,
        })
    }

    /// The login's own sandbox wrote the folder, so no link is followed.
    pub(crate) fn read(&self) -> io::Result<Stored> {
        let bytes = Confined::open(&self.folder)?.read(&self.file, LIMIT)?;
        let bytes = bytes.ok_or_else(|| io::Error::other("it has been deleted"))?;
        let text = String::from_utf8_lossy(&bytes);
        match (serde_json::from_str(&text), text.trim()) {
            (Ok(members @ Value::Object(_)), _) => Ok(Stored(members)),
            (_, word) if !word.contains(char::is_whitespace) => Ok(Stored(json!({BARE: word}))),
            _ => Err(io::Error::other("it is neither JSON nor one token")),
        }
    }

    /// Held from reading a refresh token until its successor is stored.
    pub(crate) fn lock(&self) -> io::Result<Lock> {
        Lock::wait(&self.folder)
    }

    pub(crate) fn save(&self, stored: &Stored) -> io::Result<()> {
        let path = self.folder.join(&self.file);
        files::replace(&path, stored.0.to_string().as_bytes(), 0o600)
    }

    /// What may go in a header. A refresh token never does.
    pub(crate) fn secrets(&self, stored: &Stored, target: &Target) -> Vec<Unlocked> {
        let tokens = stored.tokens();
        let unlocked = |token: &Token, header: &String| Unlocked {
            secret: Secret {
                name: token.name(),
                hosts: Vec::new(),
                header: header.clone(),
                command: None,
                for_reading: false,
            },
            value: token.value.clone(),
        };
        let sent = tokens
            .iter()
            .filter(|token| !token.is("refresh") && self.may_give(token, target));
        sent.flat_map(|token| self.headers.iter().map(move |it| unlocked(token, it)))
            .collect()
    }
}

impl Token {
    fn is(&self, kind: &str) -> bool {
        self.key.to_lowercase().starts_with(kind)
    }

    fn name(&self) -> String {
        let place = format!("login{}-{}", self.parent, self.key);
        place.replace(|c: char| !c.is_ascii_alphanumeric(), "-")
    }

    /// Agents read the claims of a signed token. Without its signature it is worth nothing.
    fn stand_in(&self) -> String {
        let placeholder = crate::secret::placeholder(&self.name());
        match self.value.split('.').collect::<Vec<_>>()[..] {
            [head, claims, _] if head.starts_with("eyJ") => {
                format!("{head}.{claims}.{placeholder}")
            }
            _ => placeholder,
        }
    }
}

fn is_credential(key: &str) -> bool {
    let key = key.to_lowercase().replace(['_', '-'], "");
    let ends = ["token", "key", "secret", "password"];
    ["access", "refresh"].contains(&key.as_str()) || ends.iter().any(|end| key.ends_with(end))
}

fn collect(value: &Value, pointer: &str, tokens: &mut Vec<Token>) {
    let members: Vec<(String, &Value)> = match value {
        Value::Object(members) => members.iter().map(|(key, it)| (key.clone(), it)).collect(),
        Value::Array(items) => (0..).map(|at: u32| at.to_string()).zip(items).collect(),
        _ => return,
    };
    for (key, member) in members {
        match member {
            Value::String(text) if is_credential(&key) && !text.is_empty() => tokens.push(Token {
                parent: pointer.to_owned(),
                key,
                value: text.clone(),
            }),
            _ => {
                let step = key.replace('~', "~0").replace('/', "~1");
                collect(member, &format!("{pointer}/{step}"), tokens);
            }
        }
    }
}

fn seconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH)
        .unwrap_or_default()
        .as_secs()
}

/// The tokens that are refreshed together, which one object of the file holds.
pub(crate) struct Session {
    parent: String,
    pub(crate) refresh_token: String,
}

impl Stored {
    fn tokens(&self) -> Vec<Token> {
        let mut tokens = Vec::new();
        collect(&self.0, "", &mut tokens);
        tokens
    }

    fn set(&mut self, parent: &str, key: &str, value: Value) {
        if let Some(object) = self.0.pointer_mut(parent) {
            object[key] = value;
        }
    }

    /// Changes with each refresh.
    pub(crate) fn digest(&self) -> String {
        cofferdam_store::digest(self.0.to_string(), 32)
    }

    /// The session's tokens, each with its name in an answer of OAuth.
    fn members(&self, session: &Session) -> Vec<(String, Token)> {
        let named = |token: Token| {
            let kind = ["access", "refresh", "id"]
                .into_iter()
                .find(|it| token.is(it))?;
            (token.parent == session.parent).then(|| (format!("{kind}_token"), token))
        };
        self.tokens().into_iter().filter_map(named).collect()
    }

    /// The member that holds the access token's end, in milliseconds.
    fn expiry(&self, session: &Session) -> Option<(String, u64)> {
        let members = self.0.pointer(&session.parent)?.as_object()?;
        let names = ["expiresAt", "expiry_date", "expires"];
        let found = |name: &str| Some((name.to_owned(), members.get(name)?.as_u64()?));
        names.into_iter().find_map(found)
    }

    fn seconds_left(&self, session: &Session, now: SystemTime) -> Option<u64> {
        Some((self.expiry(session)?.1 / 1000).saturating_sub(seconds(now)))
    }

    pub(crate) fn is_expiring(&self, session: &Session, now: SystemTime) -> bool {
        self.seconds_left(session, now)
            .is_some_and(|left| left < NEARLY_EXPIRED)
    }

    /// Takes a token server's answer.
    pub(crate) fn renew(&mut self, session: &Session, answer: &Value, now: SystemTime) {
        for (name, token) in self.members(session) {
            if answer[&name].is_string() {
                self.set(&token.parent, &token.key, answer[&name].clone());
            }
        }
        if let Some(((key, _), left)) = self.expiry(session).zip(answer["expires_in"].as_u64()) {
            let end = seconds(now).saturating_add(left).saturating_mul(1000);
            self.set(&session.parent, &key, end.into());
        }
        if let Some(last) = self.0.get_mut("last_refresh") {
            *last = humantime::format_rfc3339_seconds(now).to_string().into();
        }
    }

    /// The answer that a sandbox gets to a refresh.
    pub(crate) fn answer(&self, session: &Session, now: SystemTime) -> Value {
        let left = self.seconds_left(session, now);
        let left = left.unwrap_or(Duration::from_hours(1).as_secs());
        let mut answer = json!({"token_type": "Bearer", "expires_in": left});
        for (name, token) in self.members(session) {
            answer[name] = token.stand_in().into();
        }
        answer
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stand_in_holds_no_credential_and_all_else() {
        let folder = tempfile::tempdir().unwrap();
        let stored = json!({
            "OPENAI_API_KEY": "canary-1", "mode": "x",
            "tokens": {"id_token": "eyJh.eyJi.canary-2", "refreshToken": "canary-3", "token_type": "Bearer"},
            "a/b": [{"access": "canary-4", "expires": 7}],
        });
        std::fs::write(folder.path().join("f"), stored.to_string()).unwrap();
        let login = Login {
            folder: folder.path().into(),
            file: "f".into(),
            hosts: Vec::new(),
            providers: BTreeMap::new(),
            headers: vec!["authorization".into()],
        };
        let shown = String::from_utf8(login.stand_in().unwrap()).unwrap();
        assert!(!shown.contains("canary"), "{shown}");
        for kept in ["\"x\"", "\"eyJh.eyJi.cofferdam-", "\"Bearer\"", ":7"] {
            assert!(shown.contains(kept), "{kept} in {shown}");
        }
        let sent = login.secrets(
            &login.read().unwrap(),
            &Target::parse("a.test", 443).unwrap(),
        );
        assert_eq!(
            Vec::from_iter(sent.iter().map(|it| it.value.as_str())),
            ["canary-1", "eyJh.eyJi.canary-2", "canary-4"]
        );
    }
}
