//! The ways to name an image.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use crate::{DepotError, Result};

const HUB: &str = "docker.io";

#[derive(Debug, Clone)]
pub(crate) struct Name {
    pub(crate) registry: String,
    pub(crate) repository: String,
    tag: String,
    pub(crate) digest: Option<String>,
}

impl Name {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        Self::parts(text).map_err(|why| DepotError::BadName {
            name: text.to_owned(),
            why,
        })
    }

    /// A name that an image can be given.
    pub(crate) fn parse_tag(text: &str) -> Result<Self> {
        let name = Self::parse(text)?;
        if name.digest.is_some() {
            return Err(DepotError::BadName {
                name: text.to_owned(),
                why: "a digest cannot be chosen",
            });
        }
        Ok(name)
    }

    fn parts(text: &str) -> Result<Self, &'static str> {
        if id_digits(text).is_some_and(|digits| digits.len() == 64 || digits != text) {
            return Err("it is an ID");
        }
        let (rest, digest) = text
            .split_once('@')
            .map_or((text, None), |(rest, digest)| (rest, Some(digest)));
        let (rest, tag) = rest
            .rsplit_once(':')
            .filter(|(_, tag)| !tag.contains('/'))
            .unwrap_or((rest, "latest"));
        let is_host = |first: &str| {
            first == "localhost" || first.contains(|c: char| matches!(c, '.' | ':' | 'A'..='Z'))
        };
        let (registry, path) = match rest.split_once('/') {
            Some(("index.docker.io", path)) => (HUB, path),
            Some((first, path)) if is_host(first) => (first, path),
            _ => (HUB, rest),
        };
        if !is_registry(registry) {
            return Err("its registry is not HOST or HOST:PORT");
        }
        if rest.len() > 255 || !path.split('/').all(is_component) {
            return Err(
                "it must be up to 255 small letters and digits, joined by `.`, `_`, `-` or `/`",
            );
        }
        let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
        if tag.len() > 128
            || !tag.starts_with(is_word)
            || !tag.chars().all(|c| is_word(c) || ".-".contains(c))
        {
            return Err("its tag must be up to 128 letters, digits, `_`, `.` and `-`");
        }
        if !digest.is_none_or(is_digest) {
            return Err("its digest must be `sha256:` and 64 digits");
        }
        let library = if registry == HUB && !path.contains('/') {
            "library/"
        } else {
            ""
        };
        Ok(Self {
            registry: registry.to_owned(),
            repository: format!("{library}{path}"),
            tag: tag.to_owned(),
            digest: digest.map(str::to_owned),
        })
    }

    /// What a registry is asked for.
    pub(crate) fn version(&self) -> &str {
        self.digest.as_deref().unwrap_or(&self.tag)
    }

    /// The one spelling that is stored: the short one that Docker shows.
    pub(crate) fn key(&self) -> String {
        match &self.digest {
            Some(digest) => self.at(digest),
            None => format!("{}:{}", self.short(), self.tag),
        }
    }

    pub(crate) fn at(&self, digest: &str) -> String {
        format!("{}@{digest}", self.short())
    }

    fn short(&self) -> String {
        let Self {
            registry,
            repository,
            ..
        } = self;
        // Without its registry, such a first part would be read as one.
        let first = repository.split('/').next().unwrap_or_default();
        if registry != HUB || first == "localhost" || first.contains('.') {
            return format!("{registry}/{repository}");
        }
        let official = repository
            .strip_prefix("library/")
            .filter(|it| !it.contains('/'));
        official.unwrap_or(repository).to_owned()
    }
}

fn is_registry(text: &str) -> bool {
    let (host, port) = text.split_once(':').unwrap_or((text, "0"));
    let is_label = |label: &str| {
        !label.is_empty()
            && label.trim_matches('-') == label
            && label
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    host.split('.').all(is_label) && !port.starts_with('+') && port.parse::<u16>().is_ok()
}

fn is_component(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_joint =
        |joint: &str| matches!(joint, "." | "_" | "__") || joint.bytes().all(|byte| byte == b'-');
    text.starts_with(is_plain) && text.ends_with(is_plain) && text.split(is_plain).all(is_joint)
}

pub(crate) fn is_digest(text: &str) -> bool {
    text.starts_with("sha256:") && id_digits(text).is_some_and(|digits| digits.len() == 64)
}

/// The digits of an ID, or of its start.
pub(crate) fn id_digits(text: &str) -> Option<&str> {
    let digits = text.strip_prefix("sha256:").unwrap_or(text);
    let is_hex = digits
        .bytes()
        .all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    (is_hex && (12..=64).contains(&digits.len())).then_some(digits)
}

/// The file that `docker-archive:FILE` or `oci-archive:FILE` names.
pub(crate) fn archive_file(text: &str) -> Option<PathBuf> {
    let file = text
        .strip_prefix("docker-archive:")
        .or_else(|| text.strip_prefix("oci-archive:"))?;
    Some(std::path::absolute(file).unwrap_or_else(|_| file.into()))
}

/// It differs after any change to the file, even one that keeps its size and time.
pub(crate) fn stamp(file: &std::fs::Metadata) -> String {
    let (inode, size) = (file.ino(), file.len());
    let times = [
        file.mtime(),
        file.mtime_nsec(),
        file.ctime(),
        file.ctime_nsec(),
    ];
    format!("{inode} {size} {times:?}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_of_a_name_has_one_key() {
        let digest = format!("sha256:{}", "a".repeat(64));
        for (text, key) in [
            ("redis", "redis:latest"),
            ("docker.io/library/redis:7", "redis:7"),
            ("index.docker.io/redis", "redis:latest"),
            ("library/a/b", "library/a/b:latest"),
            ("docker.io/me/a__b--c", "me/a__b--c:latest"),
            ("localhost/a", "localhost/a:latest"),
            ("docker.io/localhost/a", "docker.io/localhost/a:latest"),
            ("docker.io/r.test/a", "docker.io/r.test/a:latest"),
            ("r.test:5000/a/b:V_1.0", "r.test:5000/a/b:V_1.0"),
            (&format!("redis:7@{digest}"), &format!("redis@{digest}")),
        ] {
            assert_eq!(Name::parse(text).unwrap().key(), key);
            assert_eq!(Name::parse(key).unwrap().key(), key);
        }
        let bad = [
            "",
            "A",
            "a:",
            "a:-b",
            "a//b",
            "../a",
            "r.test/../a",
            "a..b",
            "a b",
            "a@sha256:0",
            "localhost:1@r.test/a",
            "localhost:x/a",
            "r.test/a?b",
            "-a",
            &digest,
            &digest[7..],
        ];
        for text in bad {
            assert!(Name::parse(text).is_err(), "{text}");
        }
    }
}
