//! Reads and writes one repository of a registry. A project chooses the registry, so every answer
//! has a limit.

use std::collections::BTreeSet;
use std::fs::File;

use http_auth::{ChallengeParser, ChallengeRef};
use reqwest::header::{ACCEPT, CONTENT_LENGTH, CONTENT_TYPE, LOCATION, WWW_AUTHENTICATE};
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode, Url};
use serde_json::Value;

use super::file_body;
use crate::credentials::Login;
use crate::digest;
use crate::error::Fault;
use crate::transfer::{self, Limit};

pub(super) const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";
const BLOB_TYPE: &str = "application/octet-stream";
const MAX_TAGS: usize = 100_000;
const TAGS: Limit = Limit {
    what: "its list of tags",
    mebibytes: 4,
};
/// The size that the distribution specification asks registries and clients to take.
const MANIFEST: Limit = Limit {
    what: "its manifest",
    mebibytes: 4,
};
const TOKEN: Limit = Limit {
    what: "the registry's token",
    mebibytes: 1,
};

#[derive(Clone, Copy)]
pub(super) enum Right {
    Pull,
    Push,
}

/// What the registry's last challenge was met with.
#[derive(Clone, Default)]
pub(super) enum Shown {
    #[default]
    Nothing,
    Login,
    Token(String),
}

#[derive(Clone, Copy)]
pub(super) enum Content<'a> {
    /// With their media type.
    Bytes(&'a str, &'a [u8]),
    File(&'a File),
}

pub(super) struct Repository<'a> {
    client: Client,
    url: Url,
    login: Option<&'a Login>,
    pub(super) shown: Shown,
    /// The kinds of manifest that are asked for.
    pub(super) accepted: &'static str,
    scope: String,
}

impl<'a> Repository<'a> {
    pub(super) fn new(
        registry: &str,
        name: &str,
        login: Option<&'a Login>,
        right: Right,
    ) -> Result<Self, Fault> {
        let (scheme, host) = match registry {
            "docker.io" => ("https", "index.docker.io"),
            local if transfer::is_local(local) => ("http", local),
            other => ("https", other),
        };
        let actions = match right {
            Right::Pull => "pull",
            Right::Push => "pull,push",
        };
        Ok(Self {
            client: transfer::client()?,
            url: transfer::checked_url(&format!("{scheme}://{host}/v2/{name}/"))?,
            login,
            shown: Shown::Nothing,
            accepted: MANIFEST_TYPE,
            scope: format!("repository:{name}:{actions}"),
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

    /// A repository that does not exist has none.
    pub(super) async fn tags(&mut self) -> Result<BTreeSet<String>, Fault> {
        let (mut tags, mut url) = (BTreeSet::new(), self.place("tags/list")?);
        loop {
            let answer = self.request(Method::GET, &url, None).await?;
            let page: Value = match transfer::body(answer, TAGS).await {
                Err(Fault::NotFound) => return Ok(tags),
                page => serde_json::from_slice(&page?)
                    .map_err(|error| Fault::Invalid(format!("its list of tags: {error}")))?,
            };
            let page = page["tags"].as_array().into_iter().flatten();
            // The specification allows no longer tag.
            let page = Vec::from_iter(page.filter_map(Value::as_str).filter(|it| it.len() <= 128));
            let known = tags.len();
            tags.extend(page.iter().copied().map(str::to_owned));
            match page.last() {
                _ if tags.len() > MAX_TAGS => {
                    return Err(Fault::Invalid(format!("it has over {MAX_TAGS} tags")));
                }
                Some(last) if tags.len() > known => {
                    url.query_pairs_mut().clear().append_pair("last", last);
                }
                _ => return Ok(tags),
            }
        }
    }

    pub(super) async fn has_blob(&mut self, digest: &str) -> Result<bool, Fault> {
        let url = self.place(&format!("blobs/{digest}"))?;
        let answer = self.request(Method::HEAD, &url, None).await?;
        Ok(answer.status().is_success())
    }

    pub(super) async fn put_blob(&mut self, bytes: &[u8]) -> Result<(), Fault> {
        self.upload(&digest(bytes), Content::Bytes(BLOB_TYPE, bytes))
            .await
    }

    pub(super) async fn upload(&mut self, digest: &str, content: Content<'_>) -> Result<(), Fault> {
        let start = self.place("blobs/uploads/")?;
        let opened = self.request(Method::POST, &start, None).await?;
        let location = opened
            .headers()
            .get(LOCATION)
            .and_then(|it| it.to_str().ok());
        let upload = location.and_then(|location| opened.url().join(location).ok());
        transfer::body(opened, MANIFEST).await?;
        let upload = upload.ok_or_else(|| Fault::Invalid("it named no place to upload".into()))?;
        let mut upload = transfer::checked_url(upload.as_str())?;
        upload.query_pairs_mut().append_pair("digest", digest);
        self.put(&upload, content).await
    }

    pub(super) async fn put_manifest(&mut self, tag: &str, bytes: &[u8]) -> Result<(), Fault> {
        let url = self.place(&format!("manifests/{tag}"))?;
        self.put(&url, Content::Bytes(MANIFEST_TYPE, bytes)).await
    }

    async fn put(&mut self, url: &Url, content: Content<'_>) -> Result<(), Fault> {
        let answer = self.request(Method::PUT, url, Some(content)).await?;
        transfer::body(answer, MANIFEST).await.map(drop)
    }

    pub(super) async fn get(&mut self, path: &str) -> Result<Response, Fault> {
        self.request(Method::GET, &self.place(path)?, None).await
    }

    fn place(&self, path: &str) -> Result<Url, Fault> {
        transfer::checked_url(&format!("{}{path}", self.url))
    }

    async fn request(
        &mut self,
        method: Method,
        url: &Url,
        content: Option<Content<'_>>,
    ) -> Result<Response, Fault> {
        let response = self.send(method.clone(), url, content).await?;
        // A server that we were sent on to may not ask for the registry's login.
        if response.status() != StatusCode::UNAUTHORIZED
            || response.url().origin() != self.url.origin()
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
            Some(challenge) => Shown::Token(self.token(&challenge).await?),
            None => Shown::Login,
        };
        self.send(method, url, content).await
    }

    /// A redirect to another server drops the credential.
    async fn send(
        &self,
        method: Method,
        url: &Url,
        content: Option<Content<'_>>,
    ) -> Result<Response, Fault> {
        let is_read = matches!(method, Method::GET | Method::HEAD);
        let request = match content {
            Some(Content::File(_)) => transfer::upload_client()?.request(method, url.clone()),
            _ => self.client.request(method, url.clone()),
        };
        let request = match content {
            Some(Content::Bytes(kind, bytes)) => {
                request.header(CONTENT_TYPE, kind).body(bytes.to_vec())
            }
            Some(Content::File(file)) => request
                .header(CONTENT_TYPE, BLOB_TYPE)
                .body(file_body::of(file)?),
            None if is_read => request.header(ACCEPT, self.accepted),
            None => request.header(CONTENT_LENGTH, 0),
        };
        let request = match &self.shown {
            _ if url.origin() != self.url.origin() => request,
            Shown::Nothing => request,
            Shown::Login => self.with_login(request),
            Shown::Token(token) => request.bearer_auth(token),
        };
        Ok(request.send().await?)
    }

    fn with_login(&self, request: RequestBuilder) -> RequestBuilder {
        match self.login {
            Some(Login { user, password }) => request.basic_auth(user, Some(password)),
            None => request,
        }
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
        let response = self.with_login(self.client.get(url)).send().await?;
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
