//! Where a package manager fetches from. No host is known here: each is read from some setting.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use crate::host::{Target, default_port};

/// No more are taken from one text, which a repository may have written.
const MAX_SOURCES: usize = 256;
const MAX_KEY: usize = 1024;

#[derive(
    Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema,
)]
pub struct Source {
    /// With no login and no query, and with a slash at its end.
    pub url: String,
    pub index: Index,
}

/// How a source says where its files are.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Index {
    /// By the links of a project's page.
    Python,
    /// In `config.json`.
    Cargo,
    /// They are on the same host, or behind a redirect.
    Other,
}

/// An http or https URL.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Address {
    pub(crate) target: Target,
    pub(crate) tls: bool,
    /// With the query.
    pub(crate) path: String,
}

impl Address {
    pub(crate) fn parse(url: &str) -> Option<Self> {
        let (tls, rest) = match url.split_once("://")? {
            ("https", rest) => (true, rest),
            ("http", rest) => (false, rest),
            _ => return None,
        };
        let (authority, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        let path = path.split('#').next()?;
        Some(Self {
            target: Target::parse(authority.rsplit('@').next()?, default_port(tls)).ok()?,
            tls,
            path: format!("/{}", path.strip_prefix('/').unwrap_or(path)),
        })
    }

    /// The first URL of each word in a text, with all that stands before it.
    pub(crate) fn all_in(text: &str) -> impl Iterator<Item = (&str, Self)> {
        let is_end = |c: char| c.is_whitespace() || "\"'`<>(),|\\".contains(c);
        let mut next = 0;
        text.split_inclusive(is_end).filter_map(move |word| {
            let start = next;
            next += word.len();
            let at = ["http://", "https://"]
                .iter()
                .filter_map(|it| word.find(it))
                .min()?;
            Some((
                &text[..start + at],
                Self::parse(word[at..].trim_end_matches(is_end))?,
            ))
        })
    }
}

impl Source {
    fn at(Address { target, tls, path }: Address, index: Index) -> Self {
        let path = path.split('?').next().unwrap_or_default();
        let folder = path.trim_end_matches("config.json").trim_end_matches('/');
        let scheme = if tls { "https" } else { "http" };
        Self {
            url: format!("{scheme}://{}{folder}/", target.authority(tls)),
            index,
        }
    }

    /// One for each URL in the text.
    pub fn all_in(text: &str, index: Index) -> Vec<Self> {
        let found = Address::all_in(text).map(|(_, address)| Self::at(address, index));
        found.take(MAX_SOURCES).collect()
    }

    /// Those that a package manager's settings name, in INI, TOML, YAML or as options. A comment,
    /// a proxy or a home page is none.
    pub fn in_settings(text: &str, index: Index) -> Vec<Self> {
        let (mut found, mut key) = (Vec::new(), String::new());
        for line in text.lines().map(str::trim) {
            let setting = line.split(" #").next().unwrap_or_default();
            // A list of URLs may go on over several lines.
            if !setting.trim_start_matches(['"', '\'']).starts_with("http") || key.is_empty() {
                key = setting
                    .split("://")
                    .next()
                    .unwrap_or_default()
                    .to_lowercase();
                key.truncate(key.floor_char_boundary(MAX_KEY));
            }
            let name = key.split('=').next().unwrap_or_default().trim();
            let names_source = ["registry", "index", "goproxy"]
                .iter()
                .any(|it| name.contains(it))
                || name == "url"
                || name.starts_with("-i ");
            if names_source && !name.starts_with(['#', ';']) && !name.contains("_proxy") {
                found.extend(Self::all_in(setting, index));
            }
            if !names_source {
                key.clear();
            }
        }
        let mut seen = HashSet::new();
        found.retain(|source: &Self| seen.len() < MAX_SOURCES && seen.insert(source.url.clone()));
        found
    }

    /// `None` only if `url` was not made here.
    pub fn target(&self) -> Option<Target> {
        Some(Address::parse(&self.url)?.target)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_megabyte_of_urls_gives_few_sources() {
        let many = String::from_iter((0..40_000).map(|n| format!("http://a/{n}\n")));
        for (key, value, count) in [
            ("registry".into(), "http".repeat(250_000), 0),
            ("registry".into(), "http://a/".repeat(100_000), 1),
            ("index".repeat(100_000), many, MAX_SOURCES),
        ] {
            let found = Source::in_settings(&format!("{key}={value}"), Index::Other);
            assert_eq!(found.len(), count);
        }
    }

    #[test]
    fn settings_give_their_sources_and_no_other_url() {
        let text = "registry=https://me:pw@A.test/npm?k=v\n@s:registry = http://b.test:81\n\
            ; registry=https://no.test\nhttps-proxy=http://no.test\n//a.test/:_authToken=x\n\
            extra-index-url =\n  https://c.test/simple\n  https://d.test/simple/\n\
            proxy = http://no.test\n-i https://e.test # https://no.test\n\
            Homepage = \"https://no.test/index\"\nregistry = \"sparse+https://f.test/\"\n\
            GOPROXY=https://g.test,https://h.test|direct\npkg @ https://no.test/a.whl";
        let found = Source::in_settings(text, Index::Other).into_iter();
        assert_eq!(
            Vec::from_iter(found.map(|it| it.url)).join(" "),
            "https://a.test/npm/ http://b.test:81/ https://c.test/simple/ https://d.test/simple/ \
             https://e.test/ https://f.test/ https://g.test/ https://h.test/"
        );
    }
}
