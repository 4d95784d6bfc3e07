//! `~/.npmrc`, which pnpm, Yarn 1 and Bun read too.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use cofferdam_agent::HomeFile;
use cofferdam_diagnostic::Failure;

use super::{Reader, basic, split_login};

/// Older tools send these to the default registry.
const UNSCOPED: [&str; 2] = ["_auth", "_authToken"];

pub(super) fn read(reader: &mut Reader<'_>) -> Result<(), Failure> {
    let lookup = reader.variable;
    let variable = |name: &str| lookup(name).or_else(|| lookup(&name.to_uppercase()));
    let text = reader.text(&variable("npm_config_userconfig").unwrap_or(".npmrc".into()))?;
    let mut settings = BTreeMap::new();
    for (key, value) in text.lines().filter_map(|line| line.trim().split_once('=')) {
        let key = key.trim();
        let names_registry = key.ends_with("registry") && !key.starts_with([';', '#']);
        if names_registry || key.starts_with("//") || UNSCOPED.contains(&key) {
            match [key, value.trim().trim_matches(['"', '\''])].map(|it| expand(reader, it)) {
                [Ok(key), Ok(value)] => drop(settings.insert(key, value)),
                [Err(name), _] | [_, Err(name)] => {
                    let text =
                        format!("a line of your .npmrc is left out, since {name:.64} is not set");
                    reader.found.left_out.push(text);
                }
            }
        }
    }
    settings.extend(variable("npm_config_registry").map(|url| ("registry".into(), url)));
    for key in UNSCOPED {
        if let Some((value, url)) = settings.remove(key).zip(settings.get("registry")) {
            let scoped = format!("{}:{key}", place_of(&split_login(url).0));
            settings.entry(scoped).or_insert(value);
        }
    }

    let (mut inside, mut logins, mut urls) = (String::new(), BTreeMap::new(), Vec::new());
    for (key, value) in &settings {
        let login = match key.rsplit_once(':').filter(|_| key.starts_with("//")) {
            Some((place, "_authToken")) => Some((place.to_owned(), format!("Bearer {value}"))),
            Some((place, "_auth")) => Some((place.to_owned(), format!("Basic {value}"))),
            Some((place, "_password")) => {
                let password = BASE64_STANDARD.decode(value).unwrap_or_default();
                let user = settings
                    .get(&format!("{place}:username"))
                    .map_or("", String::as_str);
                Some((
                    place.to_owned(),
                    basic(user, &String::from_utf8_lossy(&password)),
                ))
            }
            Some(_) => None,
            None => {
                let (url, login) = split_login(value);
                reader.admit(&url, None)?;
                inside += &format!("{key}={url}\n");
                let place = place_of(&url);
                urls.push(url);
                login.map(|login| (place, login))
            }
        };
        logins.extend(login);
    }
    for (place, login) in logins {
        let is_plain = urls
            .iter()
            .any(|url| format!("{url}/").starts_with(&format!("http:{place}")));
        let scheme = if is_plain { "http" } else { "https" };
        if let Some(placeholder) = reader.admit(&format!("{scheme}:{place}"), Some(login))? {
            inside += &format!("{place}:_authToken={placeholder}\n");
        }
    }
    reader.found.files.push(HomeFile::new(".npmrc", inside));
    Ok(())
}

/// As npm writes it before a login's key.
fn place_of(url: &str) -> String {
    format!(
        "{}/",
        url.split_once(':')
            .unwrap_or_default()
            .1
            .trim_end_matches('/')
    )
}

/// The error is a variable that is not set.
fn expand(reader: &Reader<'_>, text: &str) -> Result<String, String> {
    let mut parts = text.split("${");
    let mut expanded = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (name, rest) = part.split_once('}').unwrap_or((part, ""));
        let value =
            (reader.variable)(name.trim_end_matches('?')).or(name.ends_with('?').then(String::new));
        expanded += &value.ok_or(name)?;
        expanded += rest;
    }
    Ok(expanded)
}
