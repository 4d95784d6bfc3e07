//! The indexes of pip and uv.

use std::collections::BTreeMap;

use cofferdam_agent::HomeFile;
use cofferdam_diagnostic::Failure;
use toml::Value;

use super::{Reader, basic, split_login};

/// A later one wins.
const PIP_FILES: [&str; 3] = [
    "/etc/pip.conf",
    ".pip/pip.conf",
    "Library/Application Support/pip/pip.conf",
];
const PIP_KEYS: [&str; 3] = ["extra-index-url", "index-url", "trusted-host"];
const UV_FILE: &str = ".config/uv/uv.toml";
const UV_KEYS: [&str; 4] = ["extra-index-url", "index", "index-strategy", "index-url"];
const UV_VARIABLES: [&str; 4] = [
    "UV_DEFAULT_INDEX",
    "UV_EXTRA_INDEX_URL",
    "UV_INDEX",
    "UV_INDEX_URL",
];

pub(super) fn read_pip(reader: &mut Reader<'_>) -> Result<(), Failure> {
    let (mut settings, chosen) = (
        BTreeMap::<String, String>::new(),
        (reader.variable)("PIP_CONFIG_FILE"),
    );
    let usual = reader.in_config("pip/pip.conf");
    for path in PIP_FILES
        .into_iter()
        .chain([&*usual])
        .chain(chosen.as_deref())
    {
        let (mut section, mut key) = (String::new(), String::new());
        for line in reader
            .text(path)?
            .lines()
            .filter(|it| !it.trim().is_empty() && !it.trim().starts_with(['#', ';']))
        {
            if line.trim().starts_with('[') {
                section = line.trim().to_lowercase();
            } else if line.starts_with([' ', '\t'])
                && (line.trim().starts_with("http") || !line.contains('='))
            {
                settings.entry(key.clone()).or_default().push_str(line);
            } else {
                let (name, value) = line.split_once(['=', ':']).unwrap_or_default();
                key = section.clone() + &name.trim().to_lowercase().replace('_', "-");
                settings.insert(key.clone(), value.into());
            }
        }
    }
    for key in PIP_KEYS {
        let variable = format!("PIP_{}", key.replace('-', "_").to_uppercase());
        let stored = ["install", "global"]
            .iter()
            .find_map(|it| settings.remove(&format!("[{it}]{key}")));
        if let Some(urls) = (reader.variable)(&variable).or(stored) {
            pass(reader, variable, &urls)?;
        }
    }
    Ok(())
}

pub(super) fn read_uv(reader: &mut Reader<'_>) -> Result<(), Failure> {
    let mut settings = reader
        .table(&(reader.variable)("UV_CONFIG_FILE").unwrap_or(reader.in_config("uv/uv.toml")))?;
    if let Some(Value::Table(mut for_pip)) = settings.remove("pip") {
        for_pip.extend(settings);
        settings = for_pip;
    }
    settings.retain(|key, _| UV_KEYS.contains(&key));
    for (_, value) in &mut settings {
        let items = match value {
            Value::Array(items) => items,
            one => std::slice::from_mut(one),
        };
        for item in items {
            let name = item
                .get("name")
                .and_then(Value::as_str)
                .unwrap_or_default()
                .to_owned();
            let url = match item {
                Value::Table(index) => {
                    index.remove("publish-url");
                    index.get_mut("url")
                }
                url => Some(url),
            };
            if let Some(Value::String(url)) = url {
                *url = conceal(reader, &name, url)?;
            }
        }
    }
    reader
        .found
        .files
        .push(HomeFile::new(UV_FILE, settings.to_string()));
    for variable in UV_VARIABLES {
        if let Some(urls) = (reader.variable)(variable) {
            pass(reader, variable.into(), &urls)?;
        }
    }
    Ok(())
}

/// Each word of `urls` may start with `NAME=`.
fn pass(reader: &mut Reader<'_>, variable: String, urls: &str) -> Result<(), Failure> {
    let mut words = Vec::new();
    for word in urls.split_whitespace() {
        words.push(
            match word.split_once('=').filter(|(name, _)| !name.contains('/')) {
                Some((name, url)) => format!("{name}={}", conceal(reader, name, url)?),
                None => conceal(reader, "", word)?,
            },
        );
    }
    reader.found.env.insert(variable, words.join(" ").into());
    Ok(())
}

/// The URL of the index of this name, with a placeholder for its login.
fn conceal(reader: &mut Reader<'_>, name: &str, url: &str) -> Result<String, Failure> {
    let (url, login) = split_login(url);
    let name = name
        .to_uppercase()
        .replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    let named = match ["USERNAME", "PASSWORD"]
        .map(|part| (reader.variable)(&format!("UV_INDEX_{name}_{part}")))
    {
        [None, None] => None,
        [user, password] => Some(basic(
            &user.unwrap_or_default(),
            &password.unwrap_or_default(),
        )),
    };
    let netrc = reader.text(&(reader.variable)("NETRC").unwrap_or(".netrc".into()))?;
    let login = login
        .or(named)
        .or_else(|| in_netrc(&netrc, url.split("://").nth(1)?.split(['/', ':']).next()?));
    Ok(match reader.admit(&url, login)? {
        Some(placeholder) => url.replacen("://", &format!("://cofferdam:{placeholder}@"), 1),
        None => url,
    })
}

fn in_netrc(text: &str, host: &str) -> Option<String> {
    let words =
        shlex::split(text).unwrap_or_else(|| text.split_whitespace().map(String::from).collect());
    let mut entries = words.split(|word| word == "machine" || word == "default");
    let entry = entries.find(|entry| {
        entry
            .first()
            .is_some_and(|it| it.eq_ignore_ascii_case(host))
    })?;
    let field =
        |name: &str| Some(entry[1..].chunks_exact(2).find(|pair| pair[0] == name)?[1].as_str());
    Some(basic(
        field("login").unwrap_or_default(),
        field("password")?,
    ))
}
