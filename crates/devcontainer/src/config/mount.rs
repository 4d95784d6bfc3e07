//! A mount, in any of the three ways to write one.

use std::fmt;
use std::str::FromStr;

use serde::Deserialize;
use serde_json::Value;

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Value")]
pub struct Mount {
    pub kind: MountKind,
    /// Empty for a tmpfs or an anonymous volume.
    pub source: String,
    pub target: String,
    pub read_only: bool,
    /// Further `--mount` fields. A volume's driver options can turn it into a bind of any host
    /// path.
    pub options: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MountKind {
    Bind,
    Volume,
    Tmpfs,
}

impl FromStr for MountKind {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().to_lowercase().as_str() {
            "bind" => Ok(Self::Bind),
            "volume" => Ok(Self::Volume),
            "tmpfs" => Ok(Self::Tmpfs),
            _ => Err(format!("`{text}` is not bind, volume or tmpfs")),
        }
    }
}

impl Mount {
    fn from_fields(fields: impl Iterator<Item = String>) -> Result<Self, String> {
        let (source, target) = (String::new(), String::new());
        let mut mount = Self {
            kind: MountKind::Volume,
            source,
            target,
            read_only: false,
            options: Vec::new(),
        };
        for field in fields {
            let (key, value) = field.split_once('=').unwrap_or((&field, "true"));
            match (key.trim().to_lowercase().as_str(), value) {
                ("type", kind) => mount.kind = kind.parse()?,
                ("source" | "src", _) => value.clone_into(&mut mount.source),
                ("target" | "destination" | "dst", _) => value.clone_into(&mut mount.target),
                ("readonly" | "ro", _) => {
                    mount.read_only = !matches!(&*value.to_lowercase(), "false" | "0")
                }
                // Engines ignore the first, and only Compose reads the second.
                ("consistency" | "external" | "", _) => {}
                _ => mount.options.push(field),
            }
        }
        if mount.target.is_empty() {
            return Err("the mount has no target".into());
        }
        if mount.kind == MountKind::Bind && mount.source.is_empty() {
            return Err("the bind mount has no source".into());
        }
        Ok(mount)
    }

    /// Reads the value of `--volume`: `[SOURCE:]TARGET[:FLAGS]`.
    pub fn from_volume_flag(text: &str) -> Result<Self, String> {
        // The colon in `${localEnv:NAME}` separates nothing.
        let mut in_variable = false;
        let parts = text.split(|c| {
            in_variable = c == '{' || (in_variable && c != '}');
            c == ':' && !in_variable
        });
        let (source, target, flags) = match parts.collect::<Vec<_>>()[..] {
            [target] => ("", target, ""),
            [source, target] => (source, target, ""),
            [source, target, flags] => (source, target, flags),
            _ => return Err("expected [SOURCE:]TARGET[:FLAGS]".into()),
        };
        let is_variable = ["${localEnv:", "${env:"]
            .iter()
            .any(|start| source.starts_with(start))
            && source.ends_with('}');
        let is_path = is_variable
            || source.contains('/')
            || source.starts_with('.')
            || source.starts_with("${localWorkspaceFolder}");
        let mut fields = vec![format!("source={source}"), format!("target={target}")];
        fields.extend(is_path.then(|| "type=bind".to_owned()));
        let flags = flags
            .split(',')
            .filter(|flag| !matches!(*flag, "rw" | "cached" | "delegated" | "z" | "Z"));
        Self::from_fields(fields.into_iter().chain(flags.map(str::to_owned)))
    }

    /// The fields of the engines' `--mount`.
    pub fn fields(&self) -> Vec<String> {
        let kind = match self.kind {
            MountKind::Bind => "bind",
            MountKind::Volume => "volume",
            MountKind::Tmpfs => "tmpfs",
        };
        let mut fields = vec![format!("type={kind}")];
        fields.extend((!self.source.is_empty()).then(|| format!("source={}", self.source)));
        fields.push(format!("target={}", self.target));
        fields.extend(self.read_only.then(|| "readonly".to_owned()));
        fields.extend(self.options.iter().cloned());
        fields
    }
}

/// As the value of `--mount`, quoted so that no field can spill into another.
impl fmt::Display for Mount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quote = |field: String| match field.contains([',', '"', '\n', '\r']) {
            true => format!("\"{}\"", field.replace('"', "\"\"")),
            false => field,
        };
        f.write_str(
            &self
                .fields()
                .into_iter()
                .map(quote)
                .collect::<Vec<_>>()
                .join(","),
        )
    }
}

impl FromStr for Mount {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut reader = csv::ReaderBuilder::new()
            .has_headers(false)
            .from_reader(text.as_bytes());
        let records: Vec<_> = reader.records().collect();
        let [Ok(record)] = &records[..] else {
            return Err("expected one line of KEY=VALUE fields".into());
        };
        Self::from_fields(record.iter().map(str::to_owned))
    }
}

impl TryFrom<Value> for Mount {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match value {
            Value::String(text) => text.parse(),
            Value::Object(fields) => {
                Self::from_fields(fields.iter().map(|(key, value)| match value {
                    Value::String(text) => format!("{key}={text}"),
                    other => format!("{key}={other}"),
                }))
            }
            _ => Err("expected a string or an object".into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_three_forms_agree() {
        let expected = "type=bind,\"source=${localEnv:HOME}/a,b\",target=/t,readonly";
        let object = json!({"type": "bind", "source": "${localEnv:HOME}/a,b", "target": "/t", "readonly": true});
        for mount in [
            "\"src=${localEnv:HOME}/a,b\",dst=/t,Type=bind,consistency=cached,ro".parse(),
            Mount::try_from(object),
            Mount::from_volume_flag("${localEnv:HOME}/a,b:/t:ro,cached"),
        ] {
            assert_eq!(mount.unwrap().to_string(), expected);
        }
    }

    #[test]
    fn driver_options_are_kept_for_the_judge() {
        let mount: Mount = "target=/t,volume-opt=device=/etc".parse().unwrap();
        assert_eq!(
            (mount.kind, mount.options),
            (MountKind::Volume, vec!["volume-opt=device=/etc".into()])
        );
        assert!("source=x".parse::<Mount>().is_err());
    }
}
