//! The headers that belong to a connection, and not to the message that it carries.

use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};

/// These describe one connection, and are not passed on.
const HOP_HEADERS: [&str; 10] = [
    "connection",
    "expect",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

/// Whether a header routes or frames a request.
pub(crate) fn is_structural(name: &HeaderName) -> bool {
    HOP_HEADERS.contains(&name.as_str()) || [header::HOST, header::CONTENT_LENGTH].contains(name)
}

/// Any other upgrade, such as to HTTP/2, would carry requests that we do not see.
pub(crate) fn is_websocket(headers: &HeaderMap) -> bool {
    headers
        .get(header::UPGRADE)
        .is_some_and(|protocol| protocol.as_bytes().eq_ignore_ascii_case(b"websocket"))
}

pub(crate) fn strip_hop_headers(headers: &mut HeaderMap, websocket: bool) {
    let lists = headers
        .get_all(header::CONNECTION)
        .into_iter()
        .filter_map(|list| list.to_str().ok());
    let mut named: Vec<String> = lists
        .flat_map(|list| list.split(','))
        .map(|name| name.trim().into())
        .collect();
    // With both, the length is not the body's, and the next server might believe it.
    named.extend(
        headers
            .contains_key(header::TRANSFER_ENCODING)
            .then(|| "content-length".into()),
    );
    for name in named.iter().map(String::as_str).chain(HOP_HEADERS) {
        headers.remove(name);
    }
    if websocket {
        headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
        headers.insert(header::UPGRADE, HeaderValue::from_static("websocket"));
    }
}
