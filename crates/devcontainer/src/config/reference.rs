//! The ways to name a Feature, and a Feature as someone asks for it.

use std::fmt;
use std::str::FromStr;

use serde_json::{Map, Value};

use super::{ConfigError, Document, option_text};

const OFFICIAL: &str = "ghcr.io/devcontainers/features";

/// Names from before Features were published, which are now ids under [`OFFICIAL`].
const LEGACY: &str = "aws-cli azure-cli desktop-lite docker-in-docker docker-from-docker dotnet git git-lfs \
    github-cli java kubectl-helm-minikube node powershell python ruby rust sshd terraform";

/// Old names that lead to another id, some with an option of that Feature switched on.
const RENAMED: [(&str, &str, Option<&str>); 5] = [
    ("golang", "go", None),
    ("common", "common-utils", None),
    ("gradle", "java", Some("installGradle")),
    ("maven", "java", Some("installMaven")),
    ("jupyterlab", "python", Some("installJupyterlab")),
];

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum FeatureRef {
    /// A folder, relative to the configuration's.
    Local(String),
    Tarball(String),
    Oci(Oci),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Oci {
    pub registry: String,
    /// The namespace and the id.
    pub repository: String,
    pub tag: Option<String>,
    pub digest: Option<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("`{written}` does not name a Feature: {why}")]
pub struct ReferenceError {
    written: String,
    why: &'static str,
}

/// A member of `features` or `dependsOn`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Wanted {
    /// As written, which is also its key in the lockfile.
    pub id: String,
    pub reference: FeatureRef,
    /// An object of options, or one value that stands for `version`.
    pub options: Value,
}

impl FromStr for FeatureRef {
    type Err = ReferenceError;

    fn from_str(text: &str) -> Result<Self, ReferenceError> {
        let refuse = |why| ReferenceError {
            written: text.to_owned(),
            why,
        };
        if text.starts_with("./") || text.starts_with("../") {
            Ok(Self::Local(text.to_owned()))
        } else if text.starts_with("https://") || text.starts_with("http://") {
            Ok(Self::Tarball(text.to_owned()))
        } else if text.starts_with('/') {
            Err(refuse(
                "a folder is written relative to the configuration, as ./NAME",
            ))
        } else if text.contains('/') {
            text.parse().map(Self::Oci).map_err(refuse)
        } else {
            let renamed = RENAMED
                .iter()
                .find(|(old, ..)| *old == text)
                .map(|(_, id, _)| *id);
            let id = renamed.or_else(|| LEGACY.split(' ').find(|id| *id == text));
            let id = id.ok_or_else(|| {
                refuse("write REGISTRY/NAMESPACE/ID:TAG, ./FOLDER or a tarball's URL")
            })?;
            format!("{OFFICIAL}/{id}:1").parse()
        }
    }
}

impl FromStr for Oci {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let made_of = |text: &str, more: &str| {
            text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
                && text
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || more.contains(c))
        };
        let text = text.to_lowercase();
        let (name, digest) = text
            .split_once('@')
            .map_or((&*text, None), |(name, digest)| (name, Some(digest)));
        let (registry, path) = name.split_once('/').ok_or("it has no registry")?;
        let (repository, tag) = path
            .split_once(':')
            .map_or((path, None), |(path, tag)| (path, Some(tag)));
        if !made_of(registry, ".-:")
            || !(registry.contains('.') || registry.starts_with("localhost"))
        {
            return Err(
                "it does not start with a registry's host name (GitHub releases are not supported)",
            );
        }
        if !repository.contains('/')
            || !repository.split('/').all(|segment| made_of(segment, "._-"))
        {
            return Err("expected REGISTRY/NAMESPACE/ID, in letters, digits, `.`, `_` and `-`");
        }
        if tag.is_some_and(|tag| tag.len() > 128 || !made_of(tag, "._-")) {
            return Err("its tag is not valid");
        }
        if digest.is_some_and(|digest| !is_digest(digest)) {
            return Err("a digest is `sha256:` and 64 hexadecimal digits");
        }
        // That collection moved, and its old name is no longer its authors'.
        let moved = repository.strip_prefix("devcontainers-contrib/");
        Ok(Self {
            registry: registry.to_owned(),
            repository: moved.map_or(repository.to_owned(), |rest| {
                format!("devcontainers-extra/{rest}")
            }),
            tag: tag.map(str::to_owned),
            digest: digest.map(str::to_owned),
        })
    }
}

pub(super) fn is_digest(text: &str) -> bool {
    let is_hex =
        |hex: &str| hex.len() == 64 && hex.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'));
    text.strip_prefix("sha256:").is_some_and(is_hex)
}

impl Oci {
    /// The name without tag or digest.
    pub fn resource(&self) -> String {
        format!("{}/{}", self.registry, self.repository)
    }
}

impl fmt::Display for FeatureRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local(text) | Self::Tarball(text) => f.write_str(text),
            Self::Oci(oci) => {
                f.write_str(&oci.resource())?;
                oci.tag.iter().try_for_each(|tag| write!(f, ":{tag}"))?;
                oci.digest
                    .iter()
                    .try_for_each(|digest| write!(f, "@{digest}"))
            }
        }
    }
}

impl Wanted {
    /// Reads the object under `key`.
    pub fn list(
        document: &Document,
        key: &str,
        written: Map<String, Value>,
    ) -> Result<Vec<Self>, ConfigError> {
        let (mut list, mut switches) = (Vec::new(), Vec::new());
        for (id, options) in written {
            let reference = id.parse().map_err(|why| document.error(&[key, &id], why))?;
            let switch = RENAMED
                .iter()
                .find(|(old, ..)| *old == id)
                .and_then(|(_, new, on)| Some((*new, (*on)?)));
            let wanted = Self {
                id,
                reference,
                options,
            };
            wanted
                .values(true)
                .map_err(|why| document.error(&[key, &wanted.id], why))?;
            match switch {
                Some((host, option)) => switches.push((host, option, wanted.reference)),
                None => list.push(wanted),
            }
        }
        for (host, option, reference) in switches {
            let index = list
                .iter()
                .position(|wanted| wanted.reference == reference)
                .unwrap_or_else(|| {
                    list.push(Self {
                        id: host.to_owned(),
                        reference,
                        options: Map::new().into(),
                    });
                    list.len() - 1
                });
            let options = &mut list[index].options;
            if !options.is_object() {
                *options = serde_json::json!({ "version": options });
            }
            options[option] = true.into();
        }
        Ok(list)
    }

    /// The options as text. A lone value is the version, for a Feature that has such an option.
    pub fn values(&self, has_version: bool) -> Result<Vec<(String, String)>, String> {
        let options = match &self.options {
            Value::Object(options) => options
                .iter()
                .map(|(name, value)| (name.as_str(), value))
                .collect(),
            Value::Null => Vec::new(),
            version => Vec::from_iter(has_version.then_some(("version", version))),
        };
        let as_text = |(name, value): (&str, &Value)| {
            let text = if value.is_null() {
                Some("null".to_owned())
            } else {
                option_text(value)
            };
            let text = text.ok_or_else(|| format!("the option `{name}`: expected a string"))?;
            Ok((name.to_owned(), text))
        };
        options.into_iter().map(as_text).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wanted(features: &str) -> Vec<Wanted> {
        let document = Document::parse("f".into(), features.as_bytes()).unwrap();
        Wanted::list(
            &document,
            "features",
            document.value().as_object().unwrap().clone(),
        )
        .unwrap()
    }

    #[test]
    fn references_are_normalised() {
        let pinned = format!("localhost:5000/n/f:1@sha256:{}", "a".repeat(64));
        for (written, meant) in [
            ("golang", "ghcr.io/devcontainers/features/go:1"),
            (
                "R.example/Devcontainers-Contrib/f/X:V1",
                "r.example/devcontainers-extra/f/x:v1",
            ),
            (&pinned, &pinned),
            ("./Mine", "./Mine"),
        ] {
            assert_eq!(written.parse::<FeatureRef>().unwrap().to_string(), meant);
        }
        for bad in [
            "",
            "fish",
            "/f",
            "owner/repo/id",
            "r.example/f",
            "r.example/../f",
            "r.example/n/f@sha256:1",
        ] {
            assert!(bad.parse::<FeatureRef>().is_err(), "{bad}");
        }
    }

    #[test]
    fn arrays_and_numbers_become_text() {
        let list =
            wanted(r#"{"./f": {"packages": ["jq", "curl"], "uid": 1000, "v": 1.0}, "./g": "2"}"#);
        let values: Vec<_> = list[0]
            .values(false)
            .unwrap()
            .into_iter()
            .map(|(_, value)| value)
            .collect();
        assert_eq!(values, ["jq,curl", "1000", "1"]);
        assert_eq!(
            list[1].values(true).unwrap(),
            [("version".into(), "2".into())]
        );
        assert_eq!(list[1].values(false).unwrap(), []);
    }

    #[test]
    fn old_tool_names_become_options() {
        let list = wanted(r#"{"maven": "latest", "java": "17"}"#);
        assert_eq!(list.len(), 1);
        assert_eq!(
            list[0].options,
            serde_json::json!({"version": "17", "installMaven": true})
        );
    }
}
