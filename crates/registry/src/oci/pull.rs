//! Reads one repository of a registry.
//!
//! A project chooses the registry, and `oci_client` reads manifests, tokens and errors of any size.

use http_auth::{ChallengeParser, ChallengeRef};
use oci_client::Reference;
use oci_client::manifest::OCI_IMAGE_MEDIA_TYPE;
use oci_client::secrets::RegistryAuth;
use reqwest::header::{ACCEPT, WWW_AUTHENTICATE};
use reqwest::{Client, RequestBuilder, Response, StatusCode, Url};
use serde_json::Value;

use crate::error::Fault;
use crate::transfer::{self, Limit};

/// The size that the distribution specification asks registries and clients to take.
const MANIFEST: Limit = Limit {
    what: "its manifest",
    mebibytes: 4,
};
const TOKEN: Limit = Limit {
    what: "the registry's token",
    mebibytes: 1,
};

pub(super) struct Repository<'a> {
    client: Client,
    url: String,
    login: &'a RegistryAuth,
    /// What the registry's last challenge was met with.
    shown: RegistryAuth,
    scope: String,
}

impl<'a> Repository<'a> {
    pub(super) fn new(reference: &Reference, login: &'a RegistryAuth) -> Result<Self, Fault> {
        let (registry, name) = (reference.resolve_registry(), reference.repository());
        let scheme = if transfer::is_local(registry) {
            "http"
        } else {
            "https"
        };
        Ok(Self {
            client: transfer::client()?,
            url: format!("{scheme}://{registry}/v2/{name}"),
            login,
            shown: RegistryAuth::Anonymous,
            scope: format!("repository:{name}:pull"),
        })
    }

    /// `version` is a tag or a digest.
    pub(super) async fn manifest(&mut self, version: &str) -> Result<Vec<u8>, Fault> {
        let response = self.get(&format!("manifests/{version}")).await?;
        let claim = response
            .headers()
            .get("docker-content-digest")
            .and_then(|claim| claim.to_str().ok());
        let claim = claim
            .filter(|claim| claim.starts_with("sha256:"))
            .map(str::to_owned);
        let bytes = transfer::body(response, MANIFEST).await?;
        if let Some(claim) = claim {
            transfer::check_digest(&bytes, &claim)?;
        }
        Ok(bytes)
    }

    pub(super) async fn blob(&mut self, digest: &str) -> Result<Vec<u8>, Fault> {
        let digits = digest
            .strip_prefix("sha256:")
            .filter(|digits| digits.len() == 64);
        if !digits.is_some_and(|digits| digits.bytes().all(|byte| byte.is_ascii_hexdigit())) {
            return Err(Fault::Invalid(
                "its manifest does not name its layer by SHA-256".into(),
            ));
        }
        let bytes = transfer::body(
            self.get(&format!("blobs/{digest}")).await?,
            transfer::DOWNLOAD,
        )
        .await?;
        transfer::check_digest(&bytes, digest)?;
        Ok(bytes)
    }

    async fn get(&mut self, path: &str) -> Result<Response, Fault> {
        let url = transfer::checked_url(&format!("{}/{path}", self.url))?;
        let response = self.send(&url).await?;
        // A server that we were redirected to may not ask for the registry's login.
        if response.status() != StatusCode::UNAUTHORIZED || response.url().origin() != url.origin()
        {
            return Ok(response);
        }
        let headers = response.headers().get_all(WWW_AUTHENTICATE).into_iter();
        let challenges = headers
            .filter_map(|header| header.to_str().ok())
            .flat_map(ChallengeParser::new);
        let bearer = challenges
            .flatten()
            .find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer"));
        self.shown = match bearer {
            Some(challenge) => RegistryAuth::Bearer(self.token(&challenge).await?),
            None => self.login.clone(),
        };
        self.send(&url).await
    }

    async fn send(&self, url: &Url) -> Result<Response, Fault> {
        let request = self
            .client
            .get(url.clone())
            .header(ACCEPT, OCI_IMAGE_MEDIA_TYPE);
        Ok(authorized(request, &self.shown).send().await?)
    }

    async fn token(&self, challenge: &ChallengeRef<'_>) -> Result<String, Fault> {
        let parameter = |wanted: &str| {
            let found = challenge
                .params
                .iter()
                .find(|(name, _)| name.eq_ignore_ascii_case(wanted));
            found.map(|(_, value)| value.to_unescaped())
        };
        let mut url = transfer::checked_url(&parameter("realm").ok_or(Fault::Denied)?)?;
        url.query_pairs_mut().append_pair("scope", &self.scope);
        if let Some(service) = parameter("service") {
            url.query_pairs_mut().append_pair("service", &service);
        }
        let response = authorized(self.client.get(url), self.login).send().await?;
        let bytes = match transfer::body(response, TOKEN).await {
            Err(Fault::NotFound) => return Err(Fault::Denied),
            bytes => bytes?,
        };
        // The parser's message could quote the token.
        let answer: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        let token = answer["token"].as_str().or(answer["access_token"].as_str());
        token
            .map(str::to_owned)
            .ok_or_else(|| Fault::Invalid("the registry gave no token".into()))
    }
}

/// A redirect to another server drops the header.
fn authorized(request: RequestBuilder, auth: &RegistryAuth) -> RequestBuilder {
    match auth {
        RegistryAuth::Anonymous => request,
        RegistryAuth::Basic(user, password) => request.basic_auth(user, Some(password)),
        RegistryAuth::Bearer(token) => request.bearer_auth(token),
    }
}
