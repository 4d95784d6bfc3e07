//! Leaves of a request only what a fetch needs, so that it carries nothing out but its URL.

use std::io::Read;

use hyper::Method;
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::http::request::Parts;

use crate::refusal::Refusal;

/// Of a request's body. A repository with 50,000 refs can ask for them all.
pub(crate) const MAX_BODY: usize = 4 << 20;
/// Signed download links are long.
const MAX_URL: usize = 4 << 10;
const MAX_HEADER: usize = 256;
/// Of all its lines together. Docker sends one for each kind of manifest.
const MAX_ACCEPT: usize = 512;
const KEPT_HEADERS: [&str; 9] = [
    "accept-encoding",
    "cache-control",
    "content-encoding",
    "content-type",
    "git-protocol",
    "if-modified-since",
    "if-none-match",
    "if-range",
    "range",
];
/// The first words of the lines with which git asks for objects.
const FETCH_WORDS: &str = "agent command deepen deepen-not deepen-relative deepen-since done filter have \
    include-tag no-progress object-format ofs-delta packfile-uris peel ref-prefix session-id shallow \
    sideband-all symrefs thin-pack unborn wait-for-done want want-ref";

/// Returns whether the request may have a body, which [`check_body`] must then see.
pub(crate) fn restrict(head: &mut Parts, has_body: bool) -> Result<bool, Refusal> {
    let (path, query) = (head.uri.path(), head.uri.query().unwrap_or_default());
    let is_fetch = head.method == Method::POST && is_git_post(path);
    let what = if path.starts_with("/-/npm/v1/security/") {
        return Err(Refusal::Audit);
    } else if path.len() + query.len() > MAX_URL {
        "a URL of over 4 KiB".into()
    } else if path.ends_with("git-receive-pack") || query.contains("git-receive-pack") {
        "a push".into()
    } else if head.headers.contains_key(header::UPGRADE) {
        "a WebSocket".into()
    } else if !is_fetch && ![Method::GET, Method::HEAD].contains(&head.method) {
        format!("the method {:.16}", head.method.as_str())
    } else if !is_fetch && has_body {
        "a body".into()
    } else {
        head.headers = kept(&head.headers);
        head.extensions.clear();
        return Ok(is_fetch);
    };
    Err(Refusal::ReadOnly(what))
}

fn is_git_post(path: &str) -> bool {
    path.ends_with("/git-upload-pack") || path.ends_with("/info/lfs/objects/batch")
}

fn kept(headers: &HeaderMap) -> HeaderMap {
    let mut kept = HeaderMap::new();
    for name in KEPT_HEADERS {
        if let Some(value) = headers.get(name).filter(|it| it.len() <= MAX_HEADER) {
            kept.insert(name, value.clone());
        }
    }
    let mut length = 0;
    for value in headers.get_all(header::ACCEPT) {
        length += value.len() + ", ".len();
        if length <= MAX_ACCEPT {
            kept.append(header::ACCEPT, value.clone());
        }
    }
    // Some forges serve git only to a client of that name.
    let agent = headers.get(header::USER_AGENT);
    let is_git = agent.is_some_and(|it| it.as_bytes().starts_with(b"git/"));
    let agent = if is_git {
        "git/2 (cofferdam)"
    } else {
        "cofferdam"
    };
    kept.insert(header::USER_AGENT, HeaderValue::from_static(agent));
    kept
}

/// Returns the body to send, which is not compressed.
pub(crate) fn check_body(head: &mut Parts, sent: &[u8]) -> Result<Vec<u8>, Refusal> {
    let refusal = || Refusal::ReadOnly("a body that is not a fetch's".into());
    let mut body = Vec::new();
    match head.headers.remove(header::CONTENT_ENCODING) {
        Some(_) => flate2::read::GzDecoder::new(sent)
            .take(MAX_BODY as u64)
            .read_to_end(&mut body)
            .map(drop)
            .map_err(|_| refusal())?,
        None => body.extend(sent),
    }
    let checked = if head.uri.path().ends_with("/batch") {
        large_files(&body)
    } else {
        is_negotiation(&body).map(|()| body)
    };
    checked.ok_or_else(refusal)
}

fn is_negotiation(mut rest: &[u8]) -> Option<()> {
    while !rest.is_empty() {
        let length = usize::from_str_radix(str::from_utf8(rest.get(..4)?).ok()?, 16).ok()?;
        let (packet, after) = rest.split_at_checked(length.max(4))?;
        let line = str::from_utf8(&packet[4..]).ok()?;
        let word = line.split([' ', '=', '\n']).next()?;
        let is_known = FETCH_WORDS.split(' ').any(|known| known == word);
        if !(line.is_empty() || (is_known && line.len() <= 1024)) {
            return None;
        }
        rest = after;
    }
    Some(())
}

/// Git LFS's question, written anew with nothing else in it.
fn large_files(body: &[u8]) -> Option<Vec<u8>> {
    let asked: serde_json::Value = serde_json::from_slice(body).ok()?;
    let object = |it: &serde_json::Value| {
        let oid = it["oid"].as_str().filter(|oid| oid.len() == 64)?;
        Some(serde_json::json!({"oid": oid, "size": it["size"].as_u64()?}))
    };
    let objects: Option<Vec<_>> = asked["objects"].as_array()?.iter().map(object).collect();
    let question = serde_json::json!({"operation": "download", "objects": objects?});
    (asked["operation"] == "download").then(|| question.to_string().into_bytes())
}
