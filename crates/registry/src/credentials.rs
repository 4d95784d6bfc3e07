//! The user's login for a registry, from where the reference CLI, Docker and Podman keep it.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use cofferdam_diagnostic::log::OrLog;
use cofferdam_store::child::Child;
use cofferdam_store::text;
use serde_json::Value;

use crate::error::Fault;

/// The user name with which Azure's registries, the ones that issue identity tokens, take one.
const TOKEN_USER: &str = "00000000-0000-0000-0000-000000000000";
/// Long enough to unlock a keychain.
const HELPER_DEADLINE: Duration = Duration::from_secs(120);
const HELPER_OUTPUT: usize = 1 << 20;
/// Docker Hub's name in Docker's own file and helpers.
const DOCKER_HUB: &str = "https://index.docker.io/v1/";

/// It has no `Debug`, so it cannot reach a log.
#[derive(Clone)]
pub(crate) struct Login {
    pub(crate) user: String,
    pub(crate) password: String,
}

fn login(user: &str, password: &str) -> Login {
    Login {
        user: user.to_owned(),
        password: password.to_owned(),
    }
}

pub(crate) fn find(registry: &str) -> Result<Option<Login>, Fault> {
    let listed = env::var("DEVCONTAINERS_OCI_AUTH").unwrap_or_default();
    for entry in listed.split(',') {
        if let [host, user, token] = entry.splitn(3, '|').collect::<Vec<_>>()[..]
            && host == registry
        {
            return Ok(Some(login(user, token)));
        }
    }
    let mut broken = None;
    for settings in files().iter().filter_map(|file| read(file)) {
        match in_settings(&settings, registry) {
            Ok(None) => {}
            Ok(found) => return Ok(found),
            Err(why) => broken = Some(why),
        }
    }
    match (env::var("GITHUB_TOKEN"), broken) {
        (Ok(token), _) if registry == "ghcr.io" => Ok(Some(login("token", &token))),
        (_, Some(why)) => Err(Fault::Credentials(why)),
        (_, None) => Ok(None),
    }
}

/// Docker's, and then Podman's in the order of its manual.
fn files() -> Vec<PathBuf> {
    let named = |name| {
        env::var_os(name)
            .filter(|it| !it.is_empty())
            .map(PathBuf::from)
    };
    let in_home = |folder| Some(env::home_dir()?.join(folder));
    let docker = named("DOCKER_CONFIG").or_else(|| in_home(".docker"));
    let config = named("XDG_CONFIG_HOME").or_else(|| in_home(".config"));
    let podman = [named("XDG_RUNTIME_DIR"), config, docker.clone()];
    let podman = podman.into_iter().flatten();
    let docker = docker.map(|folder| folder.join("config.json"));
    let files = docker.into_iter().chain(named("REGISTRY_AUTH_FILE"));
    files
        .chain(podman.map(|folder| folder.join("containers/auth.json")))
        .collect()
}

fn read(file: &Path) -> Option<Value> {
    let settings = file.exists().then(|| text::read(file))?;
    serde_json::from_str(&settings.or_log("read a file of logins")?).ok()
}

fn in_settings(settings: &Value, registry: &str) -> Result<Option<Login>, String> {
    let member = |table: &str| {
        let mut members = settings[table].as_object()?.iter();
        Some(members.find(|(name, _)| host(name) == host(registry))?.1)
    };
    if let Some(helper) = member("credHelpers").and_then(filled) {
        return ask(helper, registry, HELPER_DEADLINE);
    }
    let entry = member("auths").unwrap_or(&Value::Null);
    if let Some(token) = filled(&entry["identitytoken"]) {
        return Ok(Some(login(TOKEN_USER, token)));
    }
    if let Some(encoded) = filled(&entry["auth"]) {
        let decoded = BASE64_STANDARD_NO_PAD.decode(encoded.trim_end_matches('='));
        let decoded = String::from_utf8(decoded.unwrap_or_default()).unwrap_or_default();
        let (user, password) = decoded
            .split_once(':')
            .ok_or("its stored login is damaged")?;
        return Ok(Some(login(user, password)));
    }
    match filled(&entry["username"]).zip(filled(&entry["password"])) {
        Some((user, password)) => Ok(Some(login(user, password))),
        None => filled(&settings["credsStore"])
            .map_or(Ok(None), |helper| ask(helper, registry, HELPER_DEADLINE)),
    }
}

fn filled(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

/// A registry may be written as a URL.
fn host(name: &str) -> &str {
    let url = name
        .split_once("://")
        .and_then(|(_, it)| it.split('/').next());
    match url.unwrap_or(name) {
        "index.docker.io" | "registry-1.docker.io" => "docker.io",
        other => other,
    }
}

/// Its output is never shown, since that is where it prints secrets.
fn ask(helper: &str, registry: &str, deadline: Duration) -> Result<Option<Login>, String> {
    let program = format!("docker-credential-{helper}");
    let mut command = Command::new(&program);
    command.arg("get").current_dir("/");
    let name = match host(registry) {
        "docker.io" => DOCKER_HUB,
        other => other,
    };
    let asking = Child::new(command, deadline).limit(HELPER_OUTPUT);
    let output = (asking.input(name.into()).run()).map_err(|why| format!("`{program}`: {why}"))?;
    let answer: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
    match (answer["Username"].as_str(), answer["Secret"].as_str()) {
        (Some("<token>"), Some(token)) => Ok(Some(login(TOKEN_USER, token))),
        (Some(user), Some(password)) => Ok(Some(login(user, password))),
        _ => Err(format!("`{program}` gave none")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_form_of_a_stored_login_is_read() {
        let found = |name: &str, entry: Value, registry| {
            let found = in_settings(&json!({"auths": {name: entry}}), registry);
            found.map(|found| found.map(|it| format!("{} {}", it.user, it.password)))
        };
        for (name, entry, registry) in [
            ("r.test", json!({"auth": "dTpwOnE="}), "r.test"),
            ("https://r.test/v2/", json!({"auth": "dTpwOnE"}), "r.test"),
            (
                DOCKER_HUB,
                json!({"username": "u", "password": "p:q"}),
                "docker.io",
            ),
        ] {
            assert_eq!(
                found(name, entry, registry),
                Ok(Some("u p:q".into())),
                "{name}"
            );
        }
        let token = found("r.test", json!({"identitytoken": "t"}), "r.test");
        assert_eq!(token, Ok(Some(format!("{TOKEN_USER} t"))));
        assert_eq!(
            found("r.test:5000", json!({"auth": "dTpw"}), "r.test"),
            Ok(None)
        );
        assert!(found("r.test", json!({"auth": "?"}), "r.test").is_err());
    }
}
