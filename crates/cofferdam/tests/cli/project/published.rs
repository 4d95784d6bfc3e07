//! Downloads, from servers that ask for a login, redirect, fail or lie.

use std::fs;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use cofferdam_testkit::project::LOCKFILE;
use cofferdam_testkit::web::{MockWeb, Reply, Seen, reply};
use cofferdam_testkit::{Finish, Scratch};
use serde_json::json;

use super::without_engine;
use crate::scratch;

/// `user:secret`
const LOGIN: &str = "Basic dXNlcjpzZWNyZXQ=";

/// The archive that `feature package` makes.
fn package(scratch: &Scratch, version: &str) -> Vec<u8> {
    scratch.write_feature("src/f", json!({"name": "F", "version": version}), "");
    scratch.cofferdam(&["feature", "package"]).ok();
    fs::read(scratch.path("work/output/devcontainer-feature-f.tgz")).unwrap()
}

fn digest(scratch: &Scratch, bytes: &[u8]) -> String {
    format!(
        "sha256:{}",
        &scratch
            .command("sha256sum")
            .arg(scratch.write("hashed", bytes))
            .ok()[..64]
    )
}

fn manifest(scratch: &Scratch, archive: &[u8]) -> String {
    let blob = |kind: &str, bytes: &[u8]| json!({"mediaType": kind, "digest": digest(scratch, bytes), "size": bytes.len()});
    let config = blob("application/vnd.devcontainers", b"{}");
    let layer = blob("application/vnd.devcontainers.layer.v1+tar", archive);
    json!({"schemaVersion": 2, "config": config, "layers": [layer]}).to_string()
}

fn with_header(status: u16, name: &'static str, value: &str) -> Reply {
    let mut answer = reply(status, "");
    answer.headers_mut().insert(name, value.parse().unwrap());
    answer
}

/// Downloads the one Feature, with none of the real user's logins.
fn fetch(scratch: &Scratch, id: &str) -> Command {
    scratch.configure(&json!({"image": "base", "features": {id: {}}}));
    let mut command = without_engine(scratch, &["config", "--fetch"]);
    command
        .env("DOCKER_CONFIG", scratch.path("docker"))
        .env("XDG_RUNTIME_DIR", scratch.path("run"));
    command
}

#[test]
fn a_private_feature_comes_with_each_kind_of_login_and_its_token_stays_with_the_registry() {
    let scratch = scratch();
    let archive = package(&scratch, "1.2.3");
    let manifest = manifest(&scratch, &archive);
    let storage = MockWeb::start(move |_| reply(200, archive.clone()));
    let elsewhere = format!("http://127.0.0.1:{}/blob", storage.port());
    let registry = MockWeb::start(move |seen: &Seen| {
        match (seen.path.as_str(), seen.header("authorization")) {
            ("/token", LOGIN) => reply(200, r#"{"token": "pass"}"#),
            ("/token", _) => reply(401, ""),
            ("/v2/n/f/manifests/1", "Bearer pass") => reply(200, manifest.clone()),
            (_, "Bearer pass") => with_header(307, "location", &elsewhere),
            _ => with_header(
                401,
                "www-authenticate",
                &format!(
                    r#"Bearer realm="http://{}/token",service="s""#,
                    seen.header("host")
                ),
            ),
        }
    });
    let host = format!("localhost:{}", registry.port());
    let id = format!("{host}/n/f:1");
    fetch(&scratch, &id).finish().failed(1, "registry_denied");

    scratch.write_program(
        "bin/docker-credential-test",
        "#!/bin/sh\ncat >/dev/null\necho '{\"Username\":\"user\",\"Secret\":\"secret\"}'",
    );
    let (stored, helper) = (
        json!({"auths": {&host: {"auth": &LOGIN[6..]}}}),
        json!({"credHelpers": {&host: "test"}}),
    );
    for file in [
        "docker/config.json",
        "run/containers/auth.json",
        "home/.config/containers/auth.json",
    ] {
        for login in [&stored, &helper] {
            let path = scratch.write(file, login.to_string());
            assert!(
                fetch(&scratch, &id).ok().contains("f:1 1.2.3"),
                "{file}: {login}"
            );
            fs::remove_file(path).unwrap();
            fs::remove_dir_all(scratch.path("home/.cache")).unwrap();
        }
    }
    fetch(&scratch, &id)
        .env("DEVCONTAINERS_OCI_AUTH", format!("{host}|user|secret"))
        .ok();
    let downloads = storage.take();
    assert!(
        downloads.len() == 7
            && downloads
                .iter()
                .all(|seen| seen.header("authorization").is_empty())
    );

    registry.take();
    assert!(fetch(&scratch, &id).ok().contains("f:1 1.2.3") && registry.take().is_empty());
}

#[test]
fn content_that_does_not_match_its_digest_is_refused() {
    let scratch = scratch();
    let (honest, forged) = (package(&scratch, "1.0.0"), package(&scratch, "6.6.6"));
    let (manifest, pin) = (manifest(&scratch, &honest), digest(&scratch, &honest));
    let server = MockWeb::start(move |seen| match seen.path.contains("/manifests/") {
        true => reply(200, manifest.clone()),
        false => reply(200, forged.clone()),
    });
    let host = format!("localhost:{}", server.port());
    let url = format!("http://{host}/devcontainer-feature-f.tgz");
    scratch.write(
        LOCKFILE,
        json!({"features": {&url: {"version": "1.0.0", "resolved": url, "integrity": pin}}})
            .to_string(),
    );
    for id in [
        format!("{host}/n/f:1"),
        format!("{host}/n/f:1@{pin}"),
        url.clone(),
    ] {
        fetch(&scratch, &id)
            .finish()
            .failed(1, "feature_digest_mismatch");
    }
    scratch.write(LOCKFILE, "");
    assert!(fetch(&scratch, &url).ok().contains("6.6.6"));
}

#[test]
fn a_manifest_and_a_token_are_read_only_up_to_a_limit() {
    let scratch = scratch();
    let archive = package(&scratch, "1.0.0");
    let (manifest, padding) = (manifest(&scratch, &archive), " ".repeat(5 << 20));
    let server =
        MockWeb::start(
            move |seen| match (seen.path.as_str(), seen.header("authorization")) {
                ("/token", _) if seen.header("host").starts_with("127.") => {
                    reply(200, format!(r#"{{"token": "pass"}}{padding}"#))
                }
                ("/token", _) => reply(200, r#"{"access_token": "pass"}"#),
                (_, "") => {
                    let challenge =
                        format!(r#"Bearer realm="http://{}/token""#, seen.header("host"));
                    with_header(401, "www-authenticate", &challenge)
                }
                ("/v2/n/f/manifests/small", _) => reply(200, manifest.clone()),
                ("/v2/n/f/manifests/large", _) => reply(200, manifest.clone() + &padding),
                _ => reply(200, archive.clone()),
            },
        );
    let get = |host, tag| fetch(&scratch, &format!("{host}:{}/n/f:{tag}", server.port())).finish();
    get("localhost", "small").ok();
    let refusal = |host, tag| {
        get(host, tag)
            .failed(1, "feature_package_invalid")
            .to_owned()
    };
    assert!(refusal("localhost", "large").contains("its manifest is larger than 4 MiB"));
    assert!(refusal("127.0.0.1", "small").contains("token is larger than 1 MiB"));
}

#[test]
fn a_tarball_comes_over_tls_with_a_few_retries() {
    let scratch = scratch();
    scratch.write("f.tar", package(&scratch, "1.0.0"));
    scratch.command("gzip").arg(scratch.path("f.tar")).ok();
    let (archive, calls) = (
        fs::read(scratch.path("f.tar.gz")).unwrap(),
        AtomicUsize::new(0),
    );
    let web = MockWeb::start(move |seen| match seen.path.as_str() {
        "/moved" => with_header(302, "location", "https://cdn.example/flaky"),
        "/flaky" if calls.fetch_add(1, Ordering::Relaxed) > 0 => reply(200, archive.clone()),
        "/downgrade" => with_header(302, "location", "http://cdn.example/flaky"),
        "/page" => reply(200, "<html>"),
        "/absent" => reply(404, ""),
        _ => reply(503, ""),
    });
    let get = |url: &str| web.intercept(&mut fetch(&scratch, url)).finish();
    assert!(get("https://h.example/moved").ok().contains("moved 1.0.0"));
    get("https://h.example/absent").failed(1, "feature_not_found");
    for url in [
        "https://h.example/downgrade",
        "http://h.example/flaky",
        "https://h.example/page",
    ] {
        get(url).failed(1, "feature_package_invalid");
    }
    get("https://h.example/down").failed(1, "registry_unreachable");
    assert_eq!(
        web.take()
            .iter()
            .filter(|seen| seen.path == "/down")
            .count(),
        3
    );

    let offline = web
        .intercept(&mut without_engine(&scratch, &["build", "--offline"]))
        .finish();
    offline.failed(1, "feature_not_cached");
    assert!(web.take().is_empty());
}

#[test]
fn an_old_bare_name_comes_from_the_official_collection() {
    let scratch = scratch();
    let archive = package(&scratch, "1.0.0");
    let manifest = manifest(&scratch, &archive);
    let web = MockWeb::start(
        move |seen| match (seen.header("host"), seen.path.as_str()) {
            ("ghcr.io", "/v2/devcontainers/features/go/manifests/1") => {
                reply(200, manifest.clone())
            }
            _ => reply(200, archive.clone()),
        },
    );
    assert!(
        web.intercept(&mut fetch(&scratch, "golang"))
            .ok()
            .contains("golang 1.0.0")
    );
}

#[test]
fn a_credential_helper_that_never_stops_printing_is_named() {
    let scratch = scratch();
    let registry = MockWeb::start(|_| reply(401, ""));
    scratch.write_program("bin/docker-credential-test", "#!/bin/sh\nexec /usr/bin/yes");
    scratch.write("docker/config.json", r#"{"credsStore": "test"}"#);
    let outcome = fetch(&scratch, &format!("localhost:{}/n/f:1", registry.port())).finish();
    let message = outcome.failed(1, "registry_denied");
    assert!(
        message.contains("`docker-credential-test`: it printed over"),
        "{message}"
    );
}

#[test]
fn publishing_outlasts_a_busy_token_service_and_tells_github_what_it_is() {
    let scratch = scratch();
    package(&scratch, "1.0.0");
    let asked = AtomicUsize::new(0);
    let web = MockWeb::start(move |seen| {
        match (
            seen.method.as_str(),
            seen.path.as_str(),
            seen.header("authorization"),
        ) {
            (_, "/token", _) if asked.fetch_add(1, Ordering::Relaxed) == 0 => reply(503, ""),
            (_, "/token", LOGIN) => reply(200, r#"{"token": "pass"}"#),
            ("GET", _, "Bearer pass") => reply(404, ""),
            ("POST", _, "Bearer pass") => with_header(202, "location", "/upload?state=1"),
            ("PUT", _, "Bearer pass") => reply(201, ""),
            _ => with_header(
                401,
                "www-authenticate",
                r#"Bearer realm="https://ghcr.io/token""#,
            ),
        }
    });
    let mut publish = scratch.cofferdam(&["feature", "publish", "--to", "ghcr.io/me/features"]);
    publish.env("DEVCONTAINERS_OCI_AUTH", "ghcr.io|user|secret");
    web.intercept(&mut publish).ok();
    let seen = web.take();
    for (repository, kind) in [
        ("/f", "devcontainer_feature"),
        ("", "devcontainer_collection"),
    ] {
        let path = format!("/v2/me/features{repository}/manifests/latest");
        let sent = seen.iter().find(|seen| seen.path == path).unwrap();
        let manifest: serde_json::Value = serde_json::from_slice(&sent.body).unwrap();
        assert_eq!(manifest["annotations"]["com.github.package.type"], kind);
    }
}

#[test]
fn what_cannot_be_published_is_refused() {
    let scratch = scratch();
    let refused = |args: &[&str], code| {
        scratch
            .cofferdam(&[&["feature"], args].concat())
            .finish()
            .failed(1, code)
            .to_owned()
    };
    refused(&["package", "."], "feature_package_invalid");
    scratch.write_feature("src/f", json!({"name": "F", "version": "1.0"}), "");
    assert!(refused(&["package"], "config_invalid").contains("such as 1.0.0"));
    package(&scratch, "1.0.0");
    assert!(
        refused(
            &["publish", "--to", "no-namespace"],
            "feature_package_invalid"
        )
        .contains("REGISTRY/NAMESPACE")
    );
    std::os::unix::fs::symlink(
        scratch.path("home/.gitconfig"),
        scratch.path("work/src/f/link"),
    )
    .unwrap();
    assert!(refused(&["package"], "feature_package_invalid").contains("`link`"));
}
