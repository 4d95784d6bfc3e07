//! Writes the specification's install steps as a Dockerfile, and the files that each step reads.

use indexmap::IndexMap;

/// The build argument that names the base, so that the text does not depend on it.
pub const BASE_ARGUMENT: &str = "BASE_IMAGE";
/// The context's folder that holds one folder per [`Install`].
pub const CONTEXT_FOLDER: &str = "features";
/// Where a Feature's folder is while it installs.
pub const INSTALL_FOLDER: &str = "/usr/src/cofferdam-features";
/// The file beside `install.sh` that holds [`env_file`].
pub const ENV_FILE: &str = "devcontainer-features.env";
/// The file beside `install.sh` that holds [`LAUNCHER_SCRIPT`].
pub const LAUNCHER_FILE: &str = "devcontainer-features-install.sh";
pub const LAUNCHER_SCRIPT: &str = include_str!("render/launcher.sh");

#[derive(Debug, Default)]
pub struct Dockerfile<'a> {
    pub installs: Vec<Install<'a>>,
    /// The ids of the secrets that each install step finds in `/run/secrets`.
    pub secrets: Vec<&'a str>,
    /// Set after the last Feature, with no expansion.
    pub env: Vec<(&'a str, &'a str)>,
    pub labels: Vec<(&'a str, &'a str)>,
    pub workdir: Option<&'a str>,
    pub user: &'a str,
}

#[derive(Debug)]
pub struct Install<'a> {
    /// Its name in [`CONTEXT_FOLDER`].
    pub folder: &'a str,
    pub container_env: &'a IndexMap<String, String>,
    /// Unpacked before its script runs.
    pub archives: &'a [Archive],
}

#[derive(Debug, Clone)]
pub struct Archive {
    /// A tar file at the top of the context.
    pub file: String,
    /// A folder of the image, with a slash at its end.
    pub target: String,
}

#[derive(Debug, thiserror::Error)]
pub enum RenderError {
    #[error("{0} holds a line break or NUL, which a Dockerfile cannot express")]
    Unwritable(String),
    #[error("`{0}` is not a valid name: use letters, digits, `_`, `-` and `.`")]
    Name(String),
}

impl Dockerfile<'_> {
    pub fn render(&self) -> Result<String, RenderError> {
        let mut lines = vec![
            format!("ARG {BASE_ARGUMENT}"),
            format!("FROM ${{{BASE_ARGUMENT}}}"),
        ];
        if !self.installs.is_empty() {
            lines.push("USER root".into());
        }
        let mounts = self
            .secrets
            .iter()
            .map(|id| Ok(format!("--mount=type=secret,id={} ", name(id)?)));
        let mounts = mounts.collect::<Result<String, _>>()?;
        for install in &self.installs {
            let folder = name(install.folder)?;
            for Archive { file, target } in install.archives {
                lines.push(format!(
                    "ADD {} {}",
                    name(file)?,
                    literal("an archive's folder", target)?
                ));
            }
            lines.extend(container_env(install.container_env)?);
            lines.push(format!(
                "COPY {CONTEXT_FOLDER}/{folder} {INSTALL_FOLDER}/{folder}"
            ));
            // The JSON form does not depend on the base's SHELL.
            lines.push(format!(
                r#"RUN {mounts}["/bin/sh", "{INSTALL_FOLDER}/{folder}/{LAUNCHER_FILE}"]"#
            ));
        }
        for (instruction, pairs) in [("ENV", &self.env), ("LABEL", &self.labels)] {
            for (key, value) in pairs {
                lines.push(format!(
                    "{instruction} {}={}",
                    name(key)?,
                    literal(key, value)?
                ));
            }
        }
        if let Some(workdir) = self.workdir {
            lines.push(format!(
                "WORKDIR {}",
                literal("the working directory", workdir)?
            ));
        }
        lines.push(format!("USER {}", literal("the user", self.user)?));
        Ok(lines.join("\n") + "\n")
    }
}

/// A Feature's `ENV` lines. The builder expands `$NAME` and `${NAME}` in them.
pub fn container_env(variables: &IndexMap<String, String>) -> Result<Vec<String>, RenderError> {
    let line = |(key, value): (&String, &String)| {
        let escaped = one_line(key, value)?
            .replace('\\', r"\\")
            .replace('"', r#"\""#);
        Ok(format!("ENV {}=\"{escaped}\"", name(key)?))
    };
    variables.iter().map(line).collect()
}

/// Assignments that give each variable its value byte for byte when `sh` sources them.
pub fn env_file<'a>(variables: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    variables
        .into_iter()
        .fold(String::new(), |mut file, (variable, value)| {
            file += &format!("{variable}={}\n", quote(value));
            file
        })
}

fn is_plain(text: &str, also: &str) -> bool {
    !text.is_empty()
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c) || also.contains(c))
}

fn name(text: &str) -> Result<&str, RenderError> {
    if is_plain(text, "") {
        Ok(text)
    } else {
        Err(RenderError::Name(text.to_owned()))
    }
}

fn one_line<'a>(what: &str, text: &'a str) -> Result<&'a str, RenderError> {
    if text.contains(['\n', '\r', '\0']) {
        Err(RenderError::Unwritable(what.to_owned()))
    } else {
        Ok(text)
    }
}

fn literal(what: &str, text: &str) -> Result<String, RenderError> {
    one_line(what, text).map(quote)
}

/// Single quotes mean the same to `sh` and to every builder, which backslashes do not.
fn quote(text: &str) -> String {
    if is_plain(text, "/:") {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', r#"'"'"'"#))
    }
}

#[cfg(test)]
mod tests;
