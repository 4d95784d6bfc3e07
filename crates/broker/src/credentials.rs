//! Swaps placeholders for values in a request, and lets no other credential through beside them.

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::Uri;
use hyper::header::{
    ACCEPT_ENCODING, AUTHORIZATION, COOKIE, HeaderName, HeaderValue, SEC_WEBSOCKET_EXTENSIONS,
};
use hyper::http::request::Parts;
use percent_encoding::percent_decode_str;

use crate::Unlocked;
use crate::mask::Mask;
use crate::refusal::Refusal;

const CREDENTIAL_HEADERS: [&str; 7] = [
    "authorization",
    "api-key",
    "job-token",
    "private-token",
    "x-api-key",
    "x-auth-token",
    "x-goog-api-key",
];
const CREDENTIAL_PARAMETERS: [&str; 6] = [
    "$key",
    "access_token",
    "api_key",
    "job_token",
    "key",
    "private_token",
];

/// `secrets` are those for the request's host. `issued` is a login that the host itself gave out, for the
/// `Authorization` header. Returns the mask for the response.
pub(crate) fn swap(
    request: &mut Parts,
    secrets: &[&Unlocked],
    issued: Option<String>,
) -> Result<Mask, Refusal> {
    let foreign = || {
        let each = secrets
            .iter()
            .map(|own| format!("${} in the {} header", own.secret.name, own.secret.header));
        Refusal::ForeignCredential(each.collect::<Vec<_>>().join(" or "))
    };
    let mut swapped = Vec::from_iter(issued.clone().map(|login| ("authorization", login)));
    for own in secrets {
        for header in own.secret.headers() {
            let mut offers = request.headers.get_all(header).into_iter();
            let real = offers.find_map(|offer| real_value(offer.to_str().ok()?, own));
            swapped.extend(real.map(|value| (header, value)));
        }
    }
    let mut offered = false;
    for header in CREDENTIAL_HEADERS
        .into_iter()
        .chain(secrets.iter().map(|own| own.secret.header.as_str()))
    {
        offered |= request.headers.remove(header).is_some();
    }
    if (offered && swapped.is_empty()) || has_credential(&request.uri) {
        return Err(foreign());
    }
    // Git offers nothing until it is asked, and then needs a helper, which some agents switch off.
    if swapped.is_empty() && is_git(request.uri.path()) {
        let token = secrets.iter().find(|own| own.secret.serves_git());
        swapped.extend(token.map(|own| ("authorization", basic("x-access-token", &own.value))));
    }

    let encoded = swapped
        .iter()
        .filter_map(|(_, value)| value.strip_prefix("Basic "));
    let mask = Mask::new(
        secrets
            .iter()
            .map(|own| own.value.as_str())
            .chain(encoded)
            .chain(issued.as_deref()),
    );
    request.headers.remove(COOKIE);
    // The mask cannot see into compressed bytes.
    request
        .headers
        .insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    request.headers.remove(SEC_WEBSOCKET_EXTENSIONS);
    for (header, value) in swapped {
        let header = HeaderName::try_from(header).map_err(|_| foreign())?;
        request
            .headers
            .insert(header, HeaderValue::try_from(value).map_err(|_| foreign())?);
    }
    Ok(mask)
}

/// Whether the request holds this secret's placeholder as its login.
pub(crate) fn offers(request: &Parts, own: &Unlocked) -> bool {
    let offer = request
        .headers
        .get(AUTHORIZATION)
        .and_then(|it| it.to_str().ok());
    offer.is_some_and(|offer| real_value(offer, own).is_some())
}

/// Gives a read a package source's login. Returns the mask for the response.
pub(crate) fn lend(request: &mut Parts, own: &Unlocked) -> Result<Mask, Refusal> {
    let login = HeaderValue::try_from(&own.value).map_err(Refusal::unreachable)?;
    request.headers.insert(AUTHORIZATION, login);
    request
        .headers
        .insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    let token = own.value.rsplit(' ').next().unwrap_or_default();
    let decoded = BASE64_STANDARD.decode(token).unwrap_or_default();
    let password = str::from_utf8(&decoded)
        .ok()
        .and_then(|it| Some(it.split_once(':')?.1));
    Ok(Mask::new([token].into_iter().chain(password)))
}

/// The placeholder must be the whole credential: alone, after a scheme, or as a Basic login.
fn real_value(offer: &str, own: &Unlocked) -> Option<String> {
    let placeholder = own.secret.placeholder();
    if offer == placeholder {
        return Some(own.value.clone());
    }
    let (scheme, token) = offer.split_once(' ')?;
    // A signed token's placeholder stands only for its signature.
    if token.rsplit('.').next() == Some(&placeholder)
        && scheme
            .bytes()
            .all(|byte| byte.is_ascii_alphabetic() || byte == b'-')
    {
        return Some(format!("{scheme} {}", own.value));
    }
    let login = BASE64_STANDARD
        .decode(token)
        .ok()
        .filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    match str::from_utf8(&login).ok()?.split_once(':')? {
        (user, password) if password == placeholder => Some(basic(user, &own.value)),
        (user, filler @ ("" | "x-oauth-basic")) if user == placeholder => {
            Some(basic(&own.value, filler))
        }
        _ => None,
    }
}

fn basic(user: &str, password: &str) -> String {
    format!(
        "Basic {}",
        BASE64_STANDARD.encode(format!("{user}:{password}"))
    )
}

pub(crate) fn has_credential(uri: &Uri) -> bool {
    // In GitHub's list of a repository's caches, `key` is a cache's name.
    let path = uri.path().trim_start_matches("/api/v3");
    let parts = Vec::from_iter(path.splitn(7, '/'));
    let lists_caches = matches!(parts[..], ["", "repos", _, _, "actions", "caches"]);
    let pairs = uri.query().unwrap_or_default().split(['&', ';']);
    pairs
        .filter(|pair| !(lists_caches && pair.starts_with("key=")))
        .any(|pair| {
            let name =
                percent_decode_str(pair.split('=').next().unwrap_or_default()).decode_utf8_lossy();
            CREDENTIAL_PARAMETERS
                .iter()
                .any(|known| name.eq_ignore_ascii_case(known))
        })
}

pub(crate) fn is_git(path: &str) -> bool {
    ["/info/refs", "/git-upload-pack", "/git-receive-pack"]
        .iter()
        .any(|end| path.ends_with(end))
        || path.contains("/info/lfs/")
}

#[cfg(test)]
mod tests {
    use hyper::Request;

    use super::*;
    use crate::Secret;

    const PLACEHOLDER: &str = "cofferdam-placeholder-K";

    /// The headers that go out, but for `Accept-Encoding`.
    fn sent(spec: &str, path: &str, headers: &[(&str, &str)]) -> Result<Vec<String>, &'static str> {
        let own = spec
            .parse::<Secret>()
            .unwrap()
            .unlock("real-value")
            .unwrap();
        let request = headers
            .iter()
            .fold(Request::get(path), |request, (name, value)| {
                request.header(*name, *value)
            });
        let mut parts = request.body(()).unwrap().into_parts().0;
        swap(&mut parts, &[&own], None).map_err(|refusal| refusal.code())?;
        assert_eq!(parts.headers.remove(ACCEPT_ENCODING).unwrap(), "identity");
        let mut lines: Vec<_> = parts
            .headers
            .iter()
            .map(|(name, value)| format!("{name}: {}", value.to_str().unwrap()))
            .collect();
        lines.sort();
        Ok(lines)
    }

    #[test]
    fn the_value_goes_in_the_named_header_only_and_other_credentials_are_stripped() {
        let headers = [
            ("x-api-key", "foreign"),
            ("x-api-key", PLACEHOLDER),
            ("authorization", "Bearer foreign"),
            ("cookie", "session=foreign"),
            ("x-echo", PLACEHOLDER),
        ];
        let lines = sent("K=a.test,header=x-api-key", "/", &headers).unwrap();
        assert_eq!(
            lines,
            [
                "x-api-key: real-value".to_owned(),
                format!("x-echo: {PLACEHOLDER}")
            ]
        );
    }

    #[test]
    fn schemes_and_basic_logins_keep_their_form() {
        let forms = [
            (format!("Bearer {PLACEHOLDER}"), "Bearer real-value".into()),
            (format!("token {PLACEHOLDER}"), "token real-value".into()),
            (basic("me", PLACEHOLDER), basic("me", "real-value")),
            (basic(PLACEHOLDER, ""), basic("real-value", "")),
        ];
        for (offer, real) in forms {
            let lines = sent("K=a.test", "/", &[("authorization", &offer)]).unwrap();
            assert_eq!(lines, [format!("authorization: {real}")]);
        }
    }

    #[test]
    fn a_foreign_credential_is_refused() {
        for offer in [
            "Bearer foreign".into(),
            format!("Bearer {PLACEHOLDER},x"),
            basic(PLACEHOLDER, "foreign"),
        ] {
            assert_eq!(
                sent("K=a.test", "/", &[("authorization", &offer)]),
                Err("foreign_credential"),
                "{offer}"
            );
        }
        assert_eq!(
            sent("K=a.test", "/", &[("x-api-key", PLACEHOLDER)]),
            Err("foreign_credential")
        );
        assert_eq!(
            sent(
                "K=a.test",
                "/?a=1&%6Bey=x",
                &[("authorization", PLACEHOLDER)]
            ),
            Err("foreign_credential")
        );
    }

    #[test]
    fn the_key_of_a_cache_is_no_credential() {
        let status = |path| sent("K=a.test", path, &[("authorization", PLACEHOLDER)]).is_ok();
        assert!(
            status("/repos/a/b/actions/caches?key=x")
                && status("/api/v3/repos/a/b/actions/caches?key=x")
        );
        assert!(
            !status("/repos/a/b/actions/caches?access_token=x")
                && !status("/v1/x/actions/caches?key=x")
        );
    }

    #[test]
    fn a_forges_token_serves_git_and_glab_whichever_header_it_names() {
        for secret in ["K=a.test", "K=a.test,header=private-token"] {
            let lines = sent(secret, "/api/v4/user", &[("private-token", PLACEHOLDER)]);
            assert_eq!(lines.unwrap(), ["private-token: real-value"]);
            assert_eq!(sent(secret, "/r.git/info/refs", &[]).unwrap().len(), 1);
        }
    }

    #[test]
    fn only_git_gets_the_value_without_asking() {
        assert_eq!(
            sent("K=a.test", "/index.html?monkey=1", &[]),
            Ok(Vec::new())
        );
        let login = format!("authorization: {}", basic("x-access-token", "real-value"));
        assert_eq!(
            sent("K=a.test", "/r.git/info/refs?service=git-upload-pack", &[]),
            Ok(vec![login])
        );
    }
}
