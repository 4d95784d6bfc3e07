//! A token endpoint whose refresh tokens work once each.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Tokens {
    /// The newest pair is `access-N` and `refresh-N`, with this number.
    pub issued: u32,
    /// Requests that came with a spent refresh token. A real vendor would end the login.
    pub reused: u32,
    pub revoked: u32,
}

impl Tokens {
    pub(super) fn grant(&mut self, request: &Value) -> Option<Value> {
        // Codex offers to trade its login for an API key, and goes on without.
        if request["requested_token"].is_string() {
            return None;
        }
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
            "id_token": self.identity(),
        }))
    }

    fn identity(&self) -> String {
        let account = json!({"chatgpt_account_id": "made-up", "chatgpt_plan_type": "plus"});
        let claims =
            json!({"email": "test@example.invalid", "https://api.openai.com/auth": account});
        let parts = [
            json!({"alg": "RS256"}).to_string(),
            claims.to_string(),
            self.name("signature"),
        ];
        parts
            .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part))
            .join(".")
    }

    fn name(&self, kind: &str) -> String {
        format!("{kind}-{}", self.issued)
    }
}
