//! Refreshes a stored login when a sandbox asks to, and answers with placeholders.

use std::io;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use hyper::header::{CONTENT_TYPE, HeaderValue, USER_AGENT};
use hyper::http::request::Parts;
use hyper::{Method, Request, Response, StatusCode};
use serde_json::{Map, Value, json};

use super::exchange::{Exchange, read_up_to, whole};
use crate::gate::Gate;
use crate::login::Login;
use crate::pool::{Body, Origin};
use crate::refusal::Refusal;

pub(super) const MAX_BODY: usize = 64 << 10;
const DEADLINE: Duration = Duration::from_secs(60);
/// Any other member could turn the refresh into a trade for something else.
const PASSED_ON: [&str; 4] = ["grant_type", "client_id", "client_secret", "scope"];

pub(super) struct Refresh {
    members: Map<String, Value>,
    is_form: bool,
    agent: Option<HeaderValue>,
    path: String,
}

pub(super) fn may_be_one(head: &Parts) -> bool {
    head.method == Method::POST && head.uri.path().ends_with("/token")
}

impl Refresh {
    /// `None` for any other request.
    pub(super) fn parse(head: &Parts, body: &[u8]) -> Option<Self> {
        let object = serde_json::from_slice::<Map<_, _>>(body).ok();
        let is_form = object.is_none();
        let members = object.unwrap_or_else(|| {
            let pairs = form_urlencoded::parse(body);
            pairs
                .map(|(name, value)| (name.into(), value.into()))
                .collect()
        });
        (members.get("grant_type")? == "refresh_token").then(|| Self {
            members,
            is_form,
            agent: head.headers.get(USER_AGENT).cloned(),
            path: head.uri.path().to_owned(),
        })
    }

    /// A refresh token works once, so this goes on when the client does not.
    pub(super) async fn serve(
        self,
        gate: Arc<Gate>,
        login: Login,
        origin: Origin,
    ) -> Result<Response<Body>, Refusal> {
        let work = tokio::spawn(async move { self.answer(&gate, login, &origin).await });
        let (status, answer) = work.await.map_err(Refusal::unreachable)??;
        let mut response = Response::new(whole(answer.to_string()));
        *response.status_mut() = status;
        let kind = HeaderValue::from_static("application/json");
        response.headers_mut().insert(CONTENT_TYPE, kind);
        Ok(response)
    }

    async fn answer(
        &self,
        gate: &Arc<Gate>,
        login: Login,
        origin: &Origin,
    ) -> Result<(StatusCode, Value), Refusal> {
        let mut known = gate.known_login.lock().await;
        let same = login.clone();
        let (_turn, mut stored) = on_disk(move || Ok((same.lock()?, same.read()?))).await?;
        let offered = self.members.get("refresh_token").and_then(Value::as_str);
        let session = offered.and_then(|offered| login.session(&stored, offered, &origin.target));
        let session = session.ok_or(Refusal::ForeignCredential("the stored login".into()))?;
        let mut scope = self.members.get("scope").cloned();
        // Otherwise another sandbox has refreshed it since this one last heard.
        if *known == stored.digest() || stored.is_expiring(&session, SystemTime::now()) {
            let asking = self.ask(gate, origin, &session.refresh_token);
            let asked = tokio::time::timeout(DEADLINE, asking).await;
            let (status, answer) = asked.map_err(Refusal::unreachable)??;
            if !status.is_success() {
                let code = answer["error"].as_str().filter(|code| code.len() <= 32);
                return Ok((status, json!({"error": code.unwrap_or("refresh_failed")})));
            }
            scope = answer.get("scope").cloned().or(scope);
            stored.renew(&session, &answer, SystemTime::now());
            stored = on_disk(move || login.save(&stored).map(|()| stored)).await?;
        }
        *known = stored.digest();
        let mut answer = stored.answer(&session, SystemTime::now());
        if let Some(scope) = scope {
            answer["scope"] = scope;
        }
        Ok((StatusCode::OK, answer))
    }

    async fn ask(
        &self,
        gate: &Arc<Gate>,
        origin: &Origin,
        token: &str,
    ) -> Result<(StatusCode, Value), Refusal> {
        let passed = |name: &'static str| Some((name, self.members.get(name)?.as_str()?));
        let members = PASSED_ON.into_iter().filter_map(passed);
        let members = members.chain([("refresh_token", token)]);
        let (kind, body) = if self.is_form {
            let mut form = form_urlencoded::Serializer::new(String::new());
            let body = form.extend_pairs(members).finish();
            ("application/x-www-form-urlencoded", body)
        } else {
            ("application/json", Value::from_iter(members).to_string())
        };
        let request = Request::post(&self.path)
            .header(CONTENT_TYPE, kind)
            .body(());
        let (mut head, ()) = request.map_err(Refusal::unreachable)?.into_parts();
        head.headers
            .extend(self.agent.clone().map(|it| (USER_AGENT, it)));
        let response = Exchange::new(gate.clone())
            .once(origin, head, whole(body))
            .await?;
        let status = response.status();
        let answer = read_up_to(response.into_body(), MAX_BODY).await?;
        Ok((status, serde_json::from_slice(&answer).unwrap_or_default()))
    }
}

/// The sandbox reads the refusal, so it names no path of the host.
pub(super) async fn on_disk<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T, Refusal> {
    let done = tokio::task::spawn_blocking(work).await;
    done.map_err(Refusal::unreachable)?.map_err(|error| {
        tracing::debug!("cannot use the stored login: {error}");
        Refusal::Unreachable("the stored login is gone or damaged; the user must log in".into())
    })
}
