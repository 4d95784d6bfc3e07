//! Takes the MCP servers that the user names from their own settings, with the tokens kept outside.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use cofferdam_broker::{Index, Secret, Source};
use cofferdam_store::{secrecy, text};
use regex::{Captures, Regex};
use serde_json::Value;

use crate::commands::Need;
use crate::copied::Copier;
use crate::document::{self, Document};
use crate::error::ProfileError;
use crate::profile::{HomePath, Mcp};

/// After a name, lets in the secrets that no header carries.
const WITH_SECRETS: &str = ":with-secrets";
const URLS: [&str; 2] = ["httpUrl", "url"];
/// They have values of their own inside.
const LOCAL_VARIABLES: [&str; 5] = ["HOME", "PATH", "PWD", "TMPDIR", "USER"];

/// The ways in which agents let a setting name a variable or a file.
static REFERENCE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"(?:\$\{|\{env:)(?<braced>[0-9A-Za-z_]+)(?::-(?<usual>[^}]*))?\}|\$(?<bare>[A-Z_][0-9A-Z_]*)|\{file:(?<file>[^}]+)\}").ok()
});

/// What the chosen servers add to a launch.
#[derive(Default)]
pub(crate) struct Servers {
    pub(crate) settings: Document,
    pub(crate) hosts: Vec<String>,
    pub(crate) secrets: Vec<Secret>,
    pub(crate) values: BTreeMap<String, String>,
    pub(crate) needs: Vec<Need>,
}

pub(crate) struct Chooser<'a, 'b> {
    pub(crate) agent: &'a str,
    pub(crate) form: &'a Mcp,
    pub(crate) copier: &'a mut Copier<'b>,
    /// Whether the user has let the variable of a name in, by value.
    pub(crate) is_passed: &'a dyn Fn(&str) -> bool,
    pub(crate) secrets: &'a [Secret],
}

impl Chooser<'_, '_> {
    /// `tables` are the form's, with their places filled in.
    pub(crate) fn choose(
        &mut self,
        tables: &[Vec<String>],
        chosen: &[String],
    ) -> Result<Servers, ProfileError> {
        let mut known = Document::new();
        for HomePath(path) in &self.form.files {
            if let (Some(name), Err(why)) = (chosen.first(), self.copier.settings(path)) {
                let (why, remedy) = (
                    format!("~/{}: {why}", path.display()),
                    "correct that file".into(),
                );
                return Err(ProfileError::Server {
                    name: name.clone(),
                    why,
                    remedy,
                });
            }
            let settings = self.copier.settings_or_none(path);
            let found = tables
                .iter()
                .filter_map(|keys| document::find(&settings, keys)?.as_object());
            known.extend(found.flat_map(Document::clone));
        }
        let (mut servers, mut table) = (Servers::default(), Document::new());
        for choice in chosen {
            let name = choice.strip_suffix(WITH_SECRETS).unwrap_or(choice);
            let Some(Value::Object(server)) = known.get(name) else {
                let (agent, name, known) = (
                    self.agent.into(),
                    name.into(),
                    known.keys().cloned().collect(),
                );
                return Err(ProfileError::UnknownServer { agent, name, known });
            };
            let has_leave = chosen.contains(&format!("{name}{WITH_SECRETS}"));
            let fitted = self.fit(name, server.clone(), has_leave, &mut servers);
            let fitted = fitted.map_err(|(why, remedy)| ProfileError::Server {
                name: name.into(),
                why,
                remedy,
            })?;
            table.insert(name.into(), fitted);
        }
        let is_on = |server: &Value| server["enabled"] != false;
        let left = known
            .iter()
            .filter(|(name, server)| is_on(server) && !table.contains_key(*name));
        let left = Vec::from_iter(left.map(|(name, _)| name.as_str())).join(",");
        if !left.is_empty() {
            self.copier.notices.push(format!(
                "MCP servers stay outside until you name them: --mcp {left}"
            ));
        }
        if let Some(keys) = tables.first().filter(|_| !table.is_empty()) {
            servers.settings = document::nest(keys, table.into());
        }
        Ok(servers)
    }

    /// An error is a cause and its remedy.
    fn fit(
        &mut self,
        name: &str,
        mut server: Document,
        has_leave: bool,
        all: &mut Servers,
    ) -> Result<Value, (String, String)> {
        server.remove("enabled");
        self.spell_out(&mut server);
        let headers = server.remove(&self.form.headers);
        let mut server = Value::Object(server);
        let mut secret = None;
        document::each_string("", &mut server, &mut |member, text| {
            if let Some(own) = self.secrets.iter().find(|it| it.name == member) {
                let value = self
                    .expand(&std::mem::replace(text, own.placeholder()), true)
                    .0;
                all.values.extend(
                    std::env::var_os(member)
                        .is_none()
                        .then(|| (member.into(), value)),
                );
                return;
            }
            let (expanded, took_secret) = self.expand(text, false);
            let literal = REFERENCE
                .as_ref()
                .map_or("".into(), |it| it.replace_all(text, ""));
            let is_path = self
                .copier
                .host_path(&literal)
                .is_some_and(|it| it.exists());
            let is_named = ["args", "command"].contains(&member)
                && literal.starts_with("--")
                && !literal.contains('=');
            let is_list_of_names = self.form.passed_variables.as_deref() == Some(member);
            if took_secret
                || (!is_path && !is_list_of_names && secrecy::is_secret(member, &literal))
            {
                secret.get_or_insert(if is_named {
                    literal.to_string()
                } else {
                    member.into()
                });
            }
            *text = expanded;
        });
        if let Some(member) = secret.filter(|_| !has_leave) {
            let is_variable = server[&self.form.env].get(&member).is_some();
            let outside = if is_variable {
                format!("keep it outside with --secret {member}=HOST, or ")
            } else {
                String::new()
            };
            return Err((
                format!("its `{member}` may be a secret, and no header carries it"),
                format!("{outside}let it in with --mcp {name}{WITH_SECRETS}"),
            ));
        }
        let Some(url) = URLS.iter().find_map(|key| server[key].as_str()) else {
            self.fit_program(name, &mut server, all);
            return Ok(server);
        };
        let headers = self.fit_remote(name, url, headers.as_ref(), has_leave, all)?;
        if !headers.is_empty() {
            server[&self.form.headers] = headers.into();
        }
        Ok(server)
    }

    /// Allows its host, and returns its headers with a placeholder for each token.
    fn fit_remote(
        &self,
        name: &str,
        url: &str,
        headers: Option<&Value>,
        has_leave: bool,
        all: &mut Servers,
    ) -> Result<Document, (String, String)> {
        let mut fitted = Document::new();
        let target = Source::all_in(url, Index::Other)
            .first()
            .and_then(Source::target);
        let target = target.ok_or((
            "its URL is not one of http or https".into(),
            "correct it".into(),
        ))?;
        let (host, is_protected) = (
            target.to_string(),
            url.starts_with("https:") || target.host.is_local(),
        );
        for (header, value) in headers.and_then(Value::as_object).into_iter().flatten() {
            let (mut value, took_secret) = self.expand(value.as_str().unwrap_or_default(), true);
            if let Some(unset) = REFERENCE
                .as_ref()
                .and_then(|it| it.find(&value))
                .filter(|it| it.as_str().ends_with('}'))
            {
                return Err((
                    format!("its header {header} needs {}", unset.as_str()),
                    "provide that on the host".into(),
                ));
            }
            if (took_secret || secrecy::is_secret(header, &value)) && (is_protected || !has_leave) {
                if !is_protected {
                    let remedy = format!(
                        "give it an https URL, or let the token in with --mcp {name}{WITH_SECRETS}"
                    );
                    return Err((
                        "its token would cross the network in the clear".into(),
                        remedy,
                    ));
                }
                let variable = format!("MCP_{name}_{header}")
                    .to_uppercase()
                    .replace(|c: char| !c.is_ascii_alphanumeric(), "_");
                let own = Secret::new(&variable, &[&host], Some(header));
                let own = own.map_err(|why| (why.to_string(), "remove that header".into()))?;
                let (scheme, token) = value.split_at(value.rfind(' ').map_or(0, |at| at + 1));
                let scheme = if scheme.trim_end().bytes().all(|it| it.is_ascii_alphabetic()) {
                    scheme
                } else {
                    ""
                };
                all.values.insert(
                    variable,
                    if scheme.is_empty() { &value } else { token }.to_owned(),
                );
                value = format!("{scheme}{}", own.placeholder());
                all.secrets.push(own);
            }
            fitted.insert(header.clone(), value.into());
        }
        all.hosts.push(host);
        Ok(fitted)
    }

    /// Writes the members that only name variables as references to them.
    fn spell_out(&self, server: &mut Document) {
        let reference = |name: &Value| format!("${{{}}}", name.as_str().unwrap_or_default());
        let mut take = |member: &Option<String>| server.remove(member.as_ref()?);
        let (mut headers, mut env) = (Document::new(), Document::new());
        if let Some(name) = take(&self.form.token_variable) {
            headers.insert(
                "Authorization".into(),
                format!("Bearer {}", reference(&name)).into(),
            );
        }
        if let Some(Value::Object(names)) = take(&self.form.header_variables) {
            headers.extend(
                names
                    .iter()
                    .map(|(header, name)| (header.clone(), reference(name).into())),
            );
        }
        let passed = self
            .form
            .passed_variables
            .as_ref()
            .and_then(|it| server.get(it)?.as_array());
        for name in passed.into_iter().flatten() {
            let is_withheld =
                |name: &&str| !self.is_inside(name) && std::env::var_os(name).is_some();
            env.extend(
                name.as_str()
                    .filter(is_withheld)
                    .map(|key| (key.into(), reference(name).into())),
            );
        }
        for (member, more) in [(&self.form.headers, headers), (&self.form.env, env)] {
            if !more.is_empty() {
                document::merge(server, &document::nest(&[member], more.into()));
            }
        }
    }

    fn is_inside(&self, variable: &str) -> bool {
        LOCAL_VARIABLES.contains(&variable)
            || (self.is_passed)(variable)
            || self.secrets.iter().any(|it| it.name == variable)
    }

    /// Puts in the host's values, of `all` variables or of those that are not inside. Also returns
    /// whether one of them may be a secret.
    fn expand(&self, text: &str, all: bool) -> (String, bool) {
        let mut took_secret = false;
        let value = |found: &Captures<'_>| {
            let part = |name| found.name(name).map(|it| it.as_str());
            let value = match (part("file"), part("braced").or(part("bare"))) {
                (Some(file), _) => {
                    took_secret = true;
                    self.copier
                        .host_path(file)
                        .and_then(|it| Some(text::read(&it).ok()?.trim().to_owned()))
                }
                (_, Some(name)) if all || !self.is_inside(name) => {
                    let value = std::env::var(name).ok();
                    took_secret |= value
                        .as_ref()
                        .is_some_and(|it| secrecy::is_secret(name, it));
                    value.or(part("usual").map(str::to_owned))
                }
                _ => None,
            };
            value.unwrap_or_else(|| found[0].to_owned())
        };
        let expanded = REFERENCE
            .as_ref()
            .map_or(text.into(), |it| it.replace_all(text, value))
            .into_owned();
        (expanded, took_secret)
    }

    /// A program that the host has at some path is looked for by its name.
    fn fit_program(&mut self, name: &str, server: &mut Value, all: &mut Servers) {
        let mut is_program = true;
        for member in ["command", "args"] {
            let Some(words) = server.get_mut(member) else {
                continue;
            };
            document::each_string("", words, &mut |_, word| {
                if let Some(source) = self.copier.host_path(word) {
                    match self.copier.inside(&source) {
                        Some(inside) => *word = inside.display().to_string(),
                        None if is_program => {
                            *word = source
                                .file_name()
                                .map_or(Path::new(""), Path::new)
                                .display()
                                .to_string()
                        }
                        None if source.exists() => {
                            let why = format!(
                                "the MCP server {name} names it. To let it in: --mount {}:ro",
                                source.display()
                            );
                            self.copier.leave_out(&source, &why);
                        }
                        None => {}
                    }
                }
                if std::mem::take(&mut is_program) {
                    all.needs.push(Need {
                        program: word.clone(),
                        user: format!("the MCP server {name}"),
                    });
                }
            });
        }
        if let Value::Object(server) = server {
            document::join(server, &self.form.stdio);
        }
    }
}

#[cfg(test)]
mod tests {
    use cofferdam_diagnostic::Failure;
    use serde_json::json;

    use super::*;
    use crate::Profile;
    use crate::copied::tests::home_with;

    fn choose(server: &Value, choice: &str, secrets: &[Secret]) -> Result<Servers, Failure> {
        let home = home_with(&[
            (
                ".claude.json",
                &json!({"mcpServers": {"s": server}}).to_string(),
            ),
            ("token", "from-a-file\n"),
        ]);
        let form = Profile::load("claude", home.path()).unwrap().mcp.unwrap();
        let copier = &mut Copier::new(home.path(), &[]);
        let mut chooser = Chooser {
            agent: "claude",
            form: &form,
            copier,
            is_passed: &|_| false,
            secrets,
        };
        Ok(chooser.choose(&form.tables, &[choice.into()])?)
    }

    #[test]
    fn a_token_in_a_header_stays_outside() {
        let headers =
            json!({"Authorization": "Bearer hunter2", "X-Own": "{file:~/token}", "X-Team": "blue"});
        let servers = choose(
            &json!({"url": "http://127.0.0.1:9/mcp", "headers": headers}),
            "s",
            &[],
        )
        .unwrap();
        assert_eq!(
            servers.settings["mcpServers"]["s"]["headers"],
            json!({"Authorization": "Bearer cofferdam-placeholder-MCP_S_AUTHORIZATION", "X-Own": "cofferdam-placeholder-MCP_S_X_OWN", "X-Team": "blue"})
        );
        assert_eq!(
            Vec::from_iter(servers.values.into_values()),
            ["hunter2", "from-a-file"]
        );
    }

    #[test]
    fn any_other_secret_needs_the_users_word() {
        for server in [
            json!({"command": "x", "env": {"API_KEY": "hunter2"}}),
            json!({"command": "x", "env": {"A": "{file:~/token}"}}),
            json!({"command": "x", "args": ["--token", "hunter2"]}),
            json!({"command": "x", "args": ["postgres://me:hunter2@db"]}),
            json!({"url": "https://a.test/mcp?api_key=hunter2"}),
            json!({"url": "https://a.test", "oauth": {"clientSecret": "hunter2"}}),
            json!({"url": "http://a.test", "headers": {"Authorization": "hunter2"}}),
        ] {
            let failure = choose(&server, "s", &[]).err().unwrap();
            assert!(
                failure.hint.ends_with("--mcp s:with-secrets")
                    && !format!("{failure:?}").contains("hunter2"),
                "{failure:?}"
            );
            assert!(choose(&server, "s:with-secrets", &[]).is_ok(), "{server}");
        }
    }

    #[test]
    fn a_variable_that_is_named_as_a_secret_gets_its_placeholder() {
        let server = json!({"command": "/opt/node/bin/npx", "env": {"MADE_UP_KEY": "hunter2"}});
        let servers = choose(&server, "s", &["MADE_UP_KEY=a.test".parse().unwrap()]).unwrap();
        assert_eq!(
            servers.settings["mcpServers"]["s"],
            json!({"command": "npx", "env": {"MADE_UP_KEY": "cofferdam-placeholder-MADE_UP_KEY"}})
        );
        assert_eq!(servers.values["MADE_UP_KEY"], "hunter2");
        assert_eq!(
            choose(&server, "t", &[]).err().unwrap().hint,
            "choose from s"
        );
    }
}
