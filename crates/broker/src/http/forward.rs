//! Checks a request, gives it its secrets, and streams the response back.

use std::sync::Arc;

use cofferdam_diagnostic::log::OrLog;
use http_body_util::BodyExt;
use hyper::body::{Body as _, Bytes, Incoming};
use hyper::ext::ReasonPhrase;
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Response, StatusCode, Version};
use hyper_util::rt::TokioIo;

use super::admission;
use super::exchange::{Exchange, read_up_to, whole};
use super::refresh::{self, Refresh};
use crate::gate::Gate;
use crate::headers::{is_websocket, strip_hop_headers};
use crate::mask::{Mask, Masked};
use crate::policy::Scope;
use crate::pool::{Body, Origin};
use crate::push::{self, Push};
use crate::refusal::Refusal;
use crate::{Target, Unlocked, credentials, lfs, reading, realms, tunnel};

/// `None` if a kept connection broke.
type Answered = Result<Option<Response<Body>>, Refusal>;

/// Serves one client.
pub(super) struct Forwarder {
    gate: Arc<Gate>,
    exchange: Exchange,
}

impl Forwarder {
    pub(super) fn new(gate: Arc<Gate>) -> Self {
        Self {
            exchange: Exchange::new(gate.clone()),
            gate,
        }
    }

    pub(super) async fn send(&self, request: Request<Incoming>, origin: Origin) -> Answered {
        let scope = admission::judge(&self.gate, &origin.target).await?.scope;
        let (head, body) = request.into_parts();
        let path = head.uri.path_and_query().map_or("", |it| it.as_str());
        let mut readers = self.gate.readers_for(&origin.target);
        let reader = readers.find(|own| credentials::offers(&head, own));
        drop(readers);
        match scope {
            Scope::Full if reader.is_none() && !self.asks_for_token(&head, &origin) => {
                self.send_whole(head, body, origin).await
            }
            Scope::Led if !self.gate.leads.lead_to(&origin, path) => Err(Refusal::NotAllowed),
            Scope::Withheld => self.read_withheld(head, body, &origin).await,
            _ => self.read(head, body, &origin, scope, reader).await,
        }
    }

    /// No rule lifts these refusals, so they must not suggest one.
    async fn read_withheld(&self, head: Parts, body: Incoming, origin: &Origin) -> Answered {
        if credentials::has_credential(&head.uri) {
            return Err(Refusal::AgentOnly("a credential in its URL".into()));
        }
        match self.read(head, body, origin, Scope::Withheld, None).await {
            Err(Refusal::ReadOnly(what)) => Err(Refusal::AgentOnly(what)),
            Err(Refusal::NeedsLogin(_)) => Err(Refusal::AgentOnly("need of a login".into())),
            answered => answered,
        }
    }

    /// `reader` is the package source's login that the request asks for.
    async fn read(
        &self,
        mut head: Parts,
        body: Incoming,
        origin: &Origin,
        scope: Scope,
        reader: Option<&Unlocked>,
    ) -> Answered {
        if reader.is_some() && !origin.tls && !origin.target.host.is_local() {
            return Err(Refusal::PlainHttp);
        }
        let realms = &self.gate.leads.realms;
        let token = realms.login(origin, &head.headers);
        let body = if reading::restrict(&mut head, !body.is_end_stream())? {
            let sent = read_up_to(body, reading::MAX_BODY).await?;
            whole(reading::check_body(&mut head, &sent)?)
        } else {
            whole(Bytes::new())
        };
        head.headers
            .extend(token.map(|it| (header::AUTHORIZATION, it)));
        // What a realm gives to a package source's login is not anonymous.
        let registries = match reader {
            Some(_) => Vec::new(),
            None => realms.registries_of(origin, head.uri.path()),
        };
        if !registries.is_empty() {
            // The token could not be read from a compressed answer.
            head.headers.insert(
                header::ACCEPT_ENCODING,
                HeaderValue::from_static("identity"),
            );
        }
        let mask = reader
            .map(|own| credentials::lend(&mut head, own))
            .transpose()?;
        let is_git = credentials::is_git(head.uri.path());
        let Some(response) = self.exchange.send(origin, head, body).await? else {
            return Ok(None);
        };
        // Git would ask for a password, which would not be passed on.
        if is_git && response.status() == StatusCode::UNAUTHORIZED {
            return Err(Refusal::NeedsLogin(origin.target.authority(true)));
        }
        self.note_leads(&response, origin, scope);
        let response = pass_back(response, None, mask)?;
        if registries.is_empty() || response.status() != StatusCode::OK {
            return Ok(Some(response));
        }
        Ok(Some(
            response.map(|answer| realms.clone().watch(registries, answer)),
        ))
    }

    /// The answers of a withheld host open nothing for the agent, so they open nothing here.
    fn note_leads(&self, response: &Response<Incoming>, origin: &Origin, scope: Scope) {
        let (leads, headers) = (&self.gate.leads, response.headers());
        if response.status().is_redirection()
            && scope != Scope::Withheld
            && let Some(Ok(location)) = headers.get(header::LOCATION).map(HeaderValue::to_str)
        {
            leads.redirect(location);
        }
        // A realm takes any query, so only a host that a rule names may open one.
        if response.status() == StatusCode::UNAUTHORIZED
            && let Some(realm) = realms::named_in(headers)
            && (scope == Scope::Read
                || scope == Scope::Withheld && self.gate.policy().judge(&realm.target).is_ok())
        {
            leads.realms.add(origin, realm);
        }
    }

    /// A registry that may only be read can have its realm on a host that is allowed in full.
    fn asks_for_token(&self, head: &Parts, origin: &Origin) -> bool {
        let realms = &self.gate.leads.realms;
        head.method == Method::GET
            && !head.headers.contains_key(header::AUTHORIZATION)
            && !self.gate.has_credential(&origin.target)
            && !realms.registries_of(origin, head.uri.path()).is_empty()
    }

    async fn send_whole(&self, mut head: Parts, body: Incoming, origin: Origin) -> Answered {
        let target = &origin.target;
        let upgrade = head.extensions.remove::<OnUpgrade>();
        let upgrade = upgrade.filter(|_| is_websocket(&head.headers));
        strip_hop_headers(&mut head.headers, upgrade.is_some());
        if !self.gate.has_credential(target) {
            let response = self.exchange.send(&origin, head, body.boxed()).await?;
            return response.map(|it| pass_back(it, upgrade, None)).transpose();
        } else if !origin.tls && !target.host.is_local() {
            return Err(Refusal::PlainHttp);
        }

        let login = self.gate.login_for(target).cloned();
        let body = if let Some(login) = login.as_ref().filter(|_| refresh::may_be_one(&head)) {
            let sent = read_up_to(body, refresh::MAX_BODY).await?;
            if let Some(refresh) = Refresh::parse(&head, &sent) {
                let served = refresh.serve(self.gate.clone(), login.clone(), origin);
                return served.await.map(Some);
            }
            whole(sent)
        } else if push::is_push(&head) {
            let (push, body) = Push::read(&head, body).await?;
            match self.objection(&push).await {
                Some(why) => return Ok(Some(self.reject(target, &push, body.boxed(), why).await)),
                None => body.boxed(),
            }
        } else {
            body.boxed()
        };
        // They are read each time, since any sandbox may have had them refreshed.
        let tokens = match login {
            Some(login) => {
                let target = target.clone();
                refresh::on_disk(move || Ok(login.secrets(&login.read()?, &target))).await?
            }
            None => Vec::new(),
        };
        let mut secrets = self.gate.secrets_for(target);
        secrets.extend(&tokens);
        let offer = head.headers.get(header::AUTHORIZATION);
        let issued = offer.and_then(|it| self.gate.seal.open(it.to_str().ok()?, target));
        let mask = credentials::swap(&mut head, &secrets, issued)?;
        let is_batch = lfs::is_batch(&head);
        match self.exchange.send(&origin, head, body).await? {
            Some(response) if is_batch => self.seal(response, mask).await.map(Some),
            response => response
                .map(|it| pass_back(it, upgrade, Some(mask)))
                .transpose(),
        }
    }

    async fn seal(
        &self,
        response: Response<Incoming>,
        mut mask: Mask,
    ) -> Result<Response<Body>, Refusal> {
        let (mut head, body) = response.into_parts();
        let answer = read_up_to(body, lfs::MAX_BATCH).await?;
        let sealed = self
            .gate
            .seal
            .batch(&answer, |target| self.gate.has_credential(target));
        let answer = [
            mask.push(sealed.as_deref().unwrap_or(&answer)),
            mask.finish(),
        ]
        .concat();
        head.version = Version::HTTP_11;
        strip_hop_headers(&mut head.headers, false);
        head.headers.remove(header::CONTENT_LENGTH);
        mask.headers(&mut head.headers);
        head.extensions.remove::<ReasonPhrase>();
        Ok(Response::from_parts(head, whole(answer)))
    }

    async fn objection(&self, push: &Push) -> Option<String> {
        if push.is_empty() {
            return None;
        }
        let owner = &self.gate.owner;
        match push.objection(&owner.branches(push.creating()).await) {
            None => owner.loss(push.moves()).await,
            why => why,
        }
    }

    async fn reject(
        &self,
        target: &Target,
        push: &Push,
        mut pack: Body,
        why: String,
    ) -> Response<Body> {
        let mut response = Response::new(whole(push.rejection(&why)));
        let kind = HeaderValue::from_static("application/x-git-receive-pack-result");
        response.headers_mut().insert(header::CONTENT_TYPE, kind);
        self.gate.refuse(Some(target), &Refusal::Push(why));
        // Git reads no answer until it has sent the whole pack.
        while let Some(Ok(_)) = pack.frame().await {}
        response
    }
}

fn pass_back(
    mut response: Response<Incoming>,
    upgrade: Option<OnUpgrade>,
    mask: Option<Mask>,
) -> Result<Response<Body>, Refusal> {
    let switches = response.status() == StatusCode::SWITCHING_PROTOCOLS;
    if switches {
        let client =
            upgrade.ok_or_else(|| Refusal::Unreachable("it switched protocols unasked".into()))?;
        let (server, mask) = (hyper::upgrade::on(&mut response), mask.clone());
        tokio::spawn(async move {
            if let Ok((client, server)) = tokio::try_join!(client, server) {
                let (client, server) = (
                    Box::new(TokioIo::new(client)),
                    Box::new(TokioIo::new(server)),
                );
                tunnel::masked(client, server, mask)
                    .await
                    .or_log("carry a WebSocket to its end");
            }
        });
    }
    *response.version_mut() = Version::HTTP_11;
    strip_hop_headers(response.headers_mut(), switches);
    let Some(mask) = mask else {
        return Ok(response.map(BodyExt::boxed));
    };
    mask.headers(response.headers_mut());
    response.extensions_mut().remove::<ReasonPhrase>();
    Ok(response.map(|body| {
        Masked {
            body: Some(body),
            mask,
        }
        .boxed()
    }))
}
