//! `~/.npmrc`, which pnpm, Yarn 1 and Bun read too.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use cofferdam_agent::HomeFile;
use cofferdam_diagnostic::Failure;

use super::{Reader, basic, split_login};

pub(super) fn read(reader: &mut Reader<'_>) -> Result<(), Failure> {
    let variable =
        |name: &str| (reader.variable)(name).or_else(|| (reader.variable)(&name.to_uppercase()));
    let text = reader.text(&variable("npm_config_userconfig").unwrap_or(".npmrc".into()))?;
    let mut settings = BTreeMap::new();
    for (key, value) in text.lines().filter_map(|line| line.trim().split_once('=')) {
        if key.trim_end().ends_with("registry") && !key.starts_with([';', '#'])
            || key.starts_with("//")
        {
            settings.insert(
                expand(reader, key.trim())?,
                expand(reader, value.trim().trim_matches(['"', '\'']))?,
            );
        }
    }
    settings.extend(variable("npm_config_registry").map(|url| ("registry".into(), url)));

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
                let place = format!(
                    "{}/",
                    url.split_once(':')
                        .unwrap_or_default()
                        .1
                        .trim_end_matches('/')
                );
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

fn expand(reader: &Reader<'_>, text: &str) -> Result<String, Failure> {
    let mut parts = text.split("${");
    let mut expanded = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (name, rest) = part.split_once('}').unwrap_or((part, ""));
        let value =
            (reader.variable)(name.trim_end_matches('?')).or(name.ends_with('?').then(String::new));
        expanded += &value
            .ok_or_else(|| reader.fault(format!("its settings need the variable {name:.64}")))?;
        expanded += rest;
    }
    Ok(expanded)
}
