//! Git settings, and which of them are fit to cross the wall.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::command::{Git, records};
use crate::disk::spelling;
use crate::error::Result;

/// They hold no secret, name no program, and decide how git treats the project. `*` is any
/// subsection.
const HARMLESS: &str = "user.name user.email author.name author.email committer.name committer.email \
    core.autocrlf core.eol core.safecrlf core.filemode core.symlinks core.ignorecase core.precomposeunicode \
    core.whitespace core.commentchar core.sparsecheckout core.sparsecheckoutcone index.sparse init.defaultbranch \
    remote.*.url remote.*.pushurl remote.*.fetch remote.*.push remote.*.tagopt remote.*.promisor \
    remote.*.partialclonefilter remote.*.gh-resolved remote.pushdefault branch.*.remote branch.*.pushremote \
    branch.*.merge branch.*.rebase submodule.*.url submodule.*.active submodule.*.branch submodule.active \
    pull.rebase pull.ff push.default push.autosetupremote fetch.prune merge.conflictstyle rebase.autosquash \
    rebase.autostash lfs.url lfs.pushurl lfs.repositoryformatversion remote.*.lfsurl";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Setting {
    /// As `git config --list` spells it: in lower case, but for the subsection.
    pub(crate) key: String,
    pub(crate) value: String,
    /// Whether both are held as their [`spelling`], since one is not UTF-8.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_spelled: bool,
}

impl Setting {
    pub(crate) fn new(key: &str, value: impl Into<String>) -> Self {
        Self {
            key: key.to_owned(),
            value: value.into(),
            is_spelled: false,
        }
    }

    pub(crate) fn parse(record: &[u8]) -> Self {
        let text = spelling::shown(record);
        let (key, value) = text.split_once('\n').unwrap_or((&text, "true"));
        Self {
            is_spelled: text.len() != record.len(),
            ..Self::new(key, value)
        }
    }

    fn raw(&self, text: &str) -> Vec<u8> {
        if self.is_spelled {
            spelling::bytes(text).into_owned()
        } else {
            text.into()
        }
    }

    /// Its value, with the user's home for `~`.
    pub(crate) fn path(&self) -> PathBuf {
        let path = crate::disk::path_of(&self.raw(&self.value)).to_owned();
        let expanded = path.strip_prefix("~").ok().zip(std::env::home_dir());
        expanded.map_or_else(|| path.clone(), |(rest, home)| home.join(rest))
    }

    fn with_value(&self, value: String) -> Self {
        Self {
            value,
            ..self.clone()
        }
    }

    pub(crate) fn parts(&self) -> (&str, Option<&str>, &str) {
        let (section, rest) = self.key.split_once('.').unwrap_or((&self.key, ""));
        rest.rsplit_once('.')
            .map_or((section, None, rest), |(subsection, name)| {
                (section, Some(subsection), name)
            })
    }

    pub(crate) fn is_harmless(&self) -> bool {
        let (section, subsection, name) = self.parts();
        let pattern =
            subsection.map_or_else(|| self.key.clone(), |_| format!("{section}.*.{name}"));
        // `ext::` makes a command of a URL, and a URL as a subsection can hold a password.
        HARMLESS.split(' ').any(|harmless| harmless == pattern)
            && !self.value.starts_with("ext::")
            && !self.key.contains("://")
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Config(pub(crate) Vec<Setting>);

impl Config {
    /// Reads one file's bytes, and none of the files that it includes.
    pub(crate) fn parse(content: &[u8]) -> Result<Self> {
        let git = Git::within(Path::new("/")).without_settings();
        let listed = git
            .args(["config", "--file", "-", "--no-includes", "--list", "-z"])
            .input(content)
            .run()?;
        // Git lists a line that stands before any section, but could not read it back once
        // rendered.
        Ok(Self(
            records(&listed)
                .map(Setting::parse)
                .filter(|setting| setting.key.contains('.'))
                .collect(),
        ))
    }

    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        self.0
            .iter()
            .rfind(|setting| setting.key == key)
            .map(|setting| setting.value.as_str())
    }

    pub(crate) fn path(&self, key: &str) -> Option<PathBuf> {
        let last = self.0.iter().rfind(|setting| setting.key == key);
        last.filter(|it| !it.value.is_empty()).map(Setting::path)
    }

    pub(crate) fn is_on(&self, key: &str) -> bool {
        let off = |value: &str| {
            ["", "false", "no", "off", "0"]
                .iter()
                .any(|word| value.eq_ignore_ascii_case(word))
        };
        self.get(key).is_some_and(|value| !off(value))
    }

    /// Each subsection of `section` that sets `name`, with the value.
    pub(crate) fn each<'a>(
        &'a self,
        section: &'a str,
        name: &'a str,
    ) -> impl Iterator<Item = (&'a str, &'a str)> + Clone {
        self.0
            .iter()
            .filter_map(move |setting| match setting.parts() {
                (found, Some(subsection), last) if found == section && last == name => {
                    Some((subsection, &*setting.value))
                }
                _ => None,
            })
    }

    pub(crate) fn is_partial_clone(&self) -> bool {
        self.get("extensions.partialclone").is_some()
            || self
                .each("remote", "promisor")
                .any(|(remote, _)| self.is_on(&format!("remote.{remote}.promisor")))
    }

    /// The harmless settings, with URLs spelled out and stripped of credentials.
    pub(crate) fn for_sandbox(&self) -> Self {
        let cleaned = |setting: &Setting| match setting.parts().2 {
            "url" | "pushurl" | "lfsurl" => {
                setting.with_value(without_credentials(&self.expand(&setting.value)))
            }
            "remote" | "pushremote" | "pushdefault" => {
                setting.with_value(without_credentials(&setting.value))
            }
            _ => setting.clone(),
        };
        Self(
            self.0
                .iter()
                .map(cleaned)
                .filter(Setting::is_harmless)
                .collect(),
        )
    }

    /// Applies `url.*.insteadOf`.
    fn expand(&self, url: &str) -> String {
        let rules = self
            .each("url", "insteadof")
            .filter(|(_, short)| url.starts_with(short));
        let longest = rules.max_by_key(|(_, short)| short.len());
        longest.map_or_else(
            || url.to_owned(),
            |(base, short)| format!("{base}{}", &url[short.len()..]),
        )
    }

    pub(crate) fn render(&self) -> Vec<u8> {
        let (mut text, mut open) = (Vec::new(), None);
        for setting in &self.0 {
            let (section, subsection, name) = setting.parts();
            if open.replace((section, subsection)) != Some((section, subsection)) {
                text.extend(format!("[{section}").bytes());
                text.extend(
                    subsection
                        .into_iter()
                        .flat_map(|it| quoted(&setting.raw(it))),
                );
                text.extend(b"]\n");
            }
            text.extend(format!("\t{name} =").bytes());
            text.extend(quoted(&setting.raw(&setting.value)));
            text.push(b'\n');
        }
        text
    }
}

/// With a space before it.
fn quoted(text: &[u8]) -> Vec<u8> {
    let mut quoted = b" \"".to_vec();
    for byte in text {
        match byte {
            b'\\' | b'"' => quoted.extend([b'\\', *byte]),
            b'\n' => quoted.extend(b"\\n"),
            _ => quoted.push(*byte),
        }
    }
    quoted.push(b'"');
    quoted
}

/// An SSH login's name stays. Elsewhere the name is often the token, and so is the query.
fn without_credentials(url: &str) -> String {
    let Some((scheme, rest)) = url
        .split_once("://")
        .filter(|(scheme, _)| *scheme != "file")
    else {
        return url.to_owned();
    };
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let authority = match authority.rsplit_once('@') {
        Some((user, host)) if scheme.contains("ssh") => {
            format!("{}@{host}", user.split(':').next().unwrap_or_default())
        }
        Some((_, host)) => host.to_owned(),
        None => authority.to_owned(),
    };
    format!("{scheme}://{authority}{path}")
        .split(['?', '#'])
        .next()
        .unwrap_or_default()
        .to_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn no_credential_crosses() {
        let host = r#"
            [user] name = A B
            [remote "a"] url = https://me:SECRET@forge.test/a@b.git
            [remote "b"] url = forge:b.git
            [remote "c"] url = ssh://git:SECRET@forge.test:22/c
            [remote "d"] url = git@forge.test:d
            [remote "e"] url = https://forge.test/e?token=SECRET
            [remote "f"] url = ext::tunnel SECRET
            [remote "https://SECRET@forge.test/"] promisor
            [branch "x"] remote = https://SECRET@forge.test/x
            [url "https://SECRET@forge.test/"] insteadOf = forge:
            [http] extraHeader = Authorization: SECRET
            [credential] helper = !echo SECRET
        "#;
        let given = Config::parse(host.as_bytes()).unwrap().for_sandbox();
        let values: Vec<&str> = given
            .0
            .iter()
            .map(|setting| setting.value.as_str())
            .collect();
        let expected = "A B|https://forge.test/a@b.git|https://forge.test/b.git|ssh://git@forge.test:22/c|\
            git@forge.test:d|https://forge.test/e|https://forge.test/x";
        assert_eq!(values.join("|"), expected);
        assert!(
            !String::from_utf8(given.render())
                .unwrap()
                .contains("SECRET")
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(4), ..ProptestConfig::default() })]
        #[test]
        fn git_reads_back_what_is_rendered(sub in r#"[a-cA.\]\["\\ é]{1,8}"#, value in r#"[a\]\["\\ #;=\n\té]{0,12}"#) {
            let config = Config(vec![Setting::new(&format!("branch.{sub}.merge"), &value), Setting::new("user.name", value)]);
            prop_assert_eq!(Config::parse(&config.render()).unwrap(), config);
        }
    }
}
