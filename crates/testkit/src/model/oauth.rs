//! A token endpoint whose refresh tokens work once each.

use serde_json::{Value, json};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Tokens {
    /// The newest pair is `access-N` and `refresh-N`, with this number.
    pub issued: u32,
    /// Requests that came with a spent refresh token. A real vendor would end the login.
    pub reused: u32,
}

impl Tokens {
    pub(super) fn grant(&mut self, request: &Value) -> Option<Value> {
        if request["grant_type"] == "refresh_token"
            && request["refresh_token"] != self.name("refresh")
        {
            self.reused += 1;
            return None;
        }
        self.issued += 1;
        Some(json!({
            "token_type": "Bearer", "expires_in": 8 * 3600, "scope": "user:inference user:profile",
            "access_token": self.name("access"), "refresh_token": self.name("refresh"),
        }))
    }

    fn name(&self, kind: &str) -> String {
        format!("{kind}-{}", self.issued)
    }
}
