//! Which instance of an engine its command talks to.

use std::collections::BTreeMap;
use std::env;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use cofferdam_store::text;
use serde_json::Value;

use crate::kind::Kind;

/// The values of some of the [`VARIABLES`].
pub(super) type Address = BTreeMap<String, String>;

pub(super) const VARIABLES: [&str; 6] = [
    "DOCKER_HOST",
    "DOCKER_CONTEXT",
    "DOCKER_TLS_VERIFY",
    "DOCKER_CERT_PATH",
    "CONTAINER_HOST",
    "CONTAINER_CONNECTION",
];
const DEFAULT_CONTEXT: &str = "default";
const DEFAULT_HOST: &str = "unix:///var/run/docker.sock";

/// By this process's variables, and by what `docker context use` chose.
pub(super) fn present(kind: Kind) -> Address {
    let set = |name: &str| {
        let value = env::var(name).ok().filter(|it| !it.is_empty())?;
        Some((name.to_owned(), value))
    };
    let mut address: Address = VARIABLES.into_iter().filter_map(set).collect();
    if kind == Kind::Docker && !address.contains_key("DOCKER_HOST") {
        let chosen = || docker_setting("config.json", "/currentContext");
        address
            .entry("DOCKER_CONTEXT".into())
            .or_insert_with(|| chosen().unwrap_or_else(|| DEFAULT_CONTEXT.into()));
    }
    address
}

pub(super) fn docker_context(address: &Address) -> &str {
    let named = address.get("DOCKER_CONTEXT");
    let named = named.filter(|_| !address.contains_key("DOCKER_HOST"));
    named.map_or(DEFAULT_CONTEXT, String::as_str)
}

/// A URL.
pub(super) fn docker_host(address: &Address) -> String {
    let of_context = || {
        let id = cofferdam_store::digest(docker_context(address), 64);
        let file = format!("contexts/meta/{id}/meta.json");
        docker_setting(&file, "/Endpoints/docker/Host")
    };
    let named = address.get("DOCKER_HOST").cloned().or_else(of_context);
    named.unwrap_or_else(|| DEFAULT_HOST.into())
}

/// Whether the engine at this URL cannot see our files. One behind a port of this machine is in a
/// virtual machine that shares them, as is that of `podman machine`, which is reached by SSH.
pub(super) fn is_elsewhere(kind: Kind, url: &str) -> bool {
    let Some((scheme @ ("ssh" | "tcp" | "http" | "https"), rest)) = url.split_once("://") else {
        return false;
    };
    let place = rest.split('/').next().unwrap_or_default();
    let host = place.rsplit('@').next().unwrap_or_default();
    let host = host
        .rsplit_once(':')
        .filter(|_| !host.ends_with(']'))
        .map_or(host, |it| it.0);
    let is_own = matches!(host, "" | "localhost" | "127.0.0.1" | "[::1]");
    !is_own || (scheme == "ssh" && (kind == Kind::Docker || cfg!(target_os = "linux")))
}

pub(super) fn socket(url: &str) -> Option<&Path> {
    url.strip_prefix("unix://").map(Path::new)
}

/// Spares each start a call to Docker, on a machine that has another engine too.
pub(super) fn docker_listens() -> bool {
    let host = docker_host(&present(Kind::Docker));
    socket(&host).is_some_and(|socket| UnixStream::connect(socket).is_ok())
}

fn docker_setting(file: &str, pointer: &str) -> Option<String> {
    let usual = || Some(env::home_dir()?.join(".docker"));
    let folder = env::var_os("DOCKER_CONFIG").map(PathBuf::from);
    let settings = text::read(&folder.or_else(usual)?.join(file)).ok()?;
    let settings: Value = serde_json::from_str(&settings).ok()?;
    let value = settings.pointer(pointer)?.as_str()?;
    (!value.is_empty()).then(|| value.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_engine_is_elsewhere_unless_it_is_behind_a_socket_or_a_port_of_ours() {
        for url in [
            "ssh://me@big",
            "ssh://localhost:2222",
            "tcp://big:2376",
            "tcp://[2001:db8::1]",
        ] {
            assert!(is_elsewhere(Kind::Docker, url), "{url}");
        }
        for url in [
            "unix:///run/docker.sock",
            "tcp://127.0.0.1:2375",
            "tcp://[::1]:2375",
            "tcp://:2375",
            "",
        ] {
            assert!(!is_elsewhere(Kind::Docker, url), "{url}");
        }
    }
}
