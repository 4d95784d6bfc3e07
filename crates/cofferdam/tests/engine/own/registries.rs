//! Private registries that refuse whoever has no login: Verdaccio, pypiserver, and Cargo's static files.

use std::process::Command;

use cofferdam_testkit::web::{MockWeb, reply};
use cofferdam_testkit::{Finish, Scratch};

use super::{recipe, serve, state_holds, tool};
use crate::built_in_features::all_agents;
use crate::network::TOOLS;
use crate::scratch;

const PASSWORD: &str = "canary-7d1e0b95c4a2";

fn inside(scratch: &Scratch, image: &str, options: &str, script: &str) -> Command {
    let mut run = scratch.cofferdam(&["run", "--image", image]);
    run.args(options.split(' ')).args(["-c", script]);
    run
}

fn with_user() -> Scratch {
    let scratch = scratch();
    let hash = scratch
        .command("openssl")
        .args(["passwd", "-apr1", PASSWORD])
        .ok();
    scratch.write("server/users", format!("me:{hash}\n"));
    scratch
}

#[test]
fn npm_installs_and_cannot_publish() {
    let scratch = with_user();
    let settings = "storage: ./storage\nauth: {htpasswd: {file: ./users}}\nweb: {enable: false}\n\
        packages: {'**': {access: $authenticated, publish: $authenticated}}\n";
    scratch.write("server/config.yaml", settings);
    let mut node = scratch.command(tool("features/node/bin/node"));
    node.arg(tool("features/node_modules/.bin/verdaccio"));
    let (_server, port) = serve(
        &mut node,
        &[
            "--config",
            "../server/config.yaml",
            "--listen",
            "127.0.0.1:PORT",
        ],
    );
    let login = scratch
        .command("sh")
        .args(["-c", &format!("printf me:{PASSWORD} | base64")])
        .ok();
    let npmrc = format!(
        "update-notifier=false\n@acme:registry=http://localhost:{port}/\n//localhost:{port}/:_auth={login}\n"
    );
    scratch.write("home/.npmrc", &npmrc);
    scratch.write(
        "work/greet/package.json",
        r#"{"name": "@acme/greet", "version": "1.0.0"}"#,
    );
    scratch.write("work/package.json", "{}");
    let allow = format!("--allow localhost:{port}");
    let publish = "npm publish ./greet";

    let refused = inside(&scratch, TOOLS, &format!("--registry npm {allow}"), publish)
        .env_remove("npm_config_registry")
        .finish();
    assert!(
        refused.status != Some(0) && refused.stderr.contains("the method PUT"),
        "{refused:?}"
    );
    inside(
        &scratch,
        TOOLS,
        &format!("--rm {allow} --mount ~/.npmrc:~/.npmrc:ro"),
        publish,
    )
    .ok();
    recipe(&scratch, "Install from a private registry", TOOLS)
        .env_remove("npm_config_registry")
        .ok();
    assert!(
        scratch
            .read("work/node_modules/@acme/greet/package.json")
            .contains("1.0.0")
    );
    assert!(!state_holds(&scratch, &login) && state_holds(&scratch, "placeholder-NPM_REGISTRY"));
    let bare = format!("npm view @acme/greet --registry http://localhost:{port}/");
    assert!(
        inside(&scratch, TOOLS, &allow, &bare)
            .finish()
            .stderr
            .contains("401")
    );
}

#[test]
fn pip_and_uv_install() {
    let scratch = with_user();
    let wheel = "mkdir -p wheel/greet-1.0.dist-info packages; cd wheel; echo 'print(\"hello\")' >greet.py; cd greet-1.0.dist-info
        printf 'Metadata-Version: 2.1\\nName: greet\\nVersion: 1.0\\n' >METADATA
        printf 'Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n' >WHEEL
        cd ../..; /usr/bin/python3 -m wheel pack wheel -d packages";
    scratch
        .command("sh")
        .args(["-ec", wheel])
        .current_dir(scratch.path("server"))
        .ok();
    let args = "run -i 127.0.0.1 -p PORT -P ../server/users -a list,download,update --disable-fallback ../server/packages";
    let (_server, port) = serve(
        &mut scratch.command(tool("servers/bin/pypi-server")),
        &Vec::from_iter(args.split(' ')),
    );
    scratch.write(
        "home/.config/pip/pip.conf",
        format!("[global]\nindex-url = http://me:{PASSWORD}@localhost:{port}/simple\n"),
    );
    scratch.write(
        "home/.config/uv/uv.toml",
        format!(
            "[[index]]\nname = 'own'\nurl = 'http://localhost:{port}/simple'\ndefault = true\n"
        ),
    );
    let uv = "uv pip install -q --no-cache --target uv greet && python3 uv/greet.py";
    assert_ne!(
        inside(&scratch, all_agents(), "--registry uv", uv)
            .finish()
            .status,
        Some(0)
    );
    scratch.write(
        "home/.netrc",
        format!("machine localhost login me password {PASSWORD}\n"),
    );
    assert_eq!(
        inside(&scratch, all_agents(), "--registry uv", uv).ok(),
        "hello"
    );
    let pip = "pip install -q --target pip greet && python3 pip/greet.py && env >~/seen";
    assert_eq!(inside(&scratch, TOOLS, "--registry pip", pip).ok(), "hello");
    assert!(!state_holds(&scratch, PASSWORD) && state_holds(&scratch, "placeholder-PIP_REGISTRY"));
}

#[test]
fn cargo_fetches_from_a_replaced_source_and_its_download_host() {
    let scratch = scratch();
    scratch.write(
        "server/greet-1.0.0/Cargo.toml",
        "[package]\nname = 'greet'\nversion = '1.0.0'\n",
    );
    scratch.write("server/greet-1.0.0/src/lib.rs", "");
    let sum = scratch
        .command("sh")
        .args([
            "-ec",
            "cd ../server; tar czf crate greet-1.0.0; sha256sum crate",
        ])
        .ok();
    let archive = std::fs::read(scratch.path("server/crate")).unwrap();
    let entry = format!(
        r#"{{"name":"greet","vers":"1.0.0","deps":[],"features":{{}},"cksum":"{sum:.64}"}}"#
    );
    let web = MockWeb::start(
        move |seen| match (seen.header("host"), seen.path.as_str()) {
            ("files.test", "/crates/greet/1.0.0/download")
                if seen.header("authorization").is_empty() =>
            {
                reply(200, archive.clone())
            }
            _ if seen.header("authorization") != PASSWORD => reply(401, ""),
            (_, "/config.json") => reply(
                200,
                r#"{"dl": "https://files.test/crates", "auth-required": true}"#,
            ),
            (_, "/gr/ee/greet") => reply(200, entry.clone()),
            _ => reply(404, ""),
        },
    );
    scratch.write("home/.cargo/config.toml", "[registries.own]\nindex = 'sparse+https://own.test/'\n[source.crates-io]\nreplace-with = 'own'\n");
    scratch.write(
        "home/.cargo/credentials.toml",
        format!("[registries.own]\ntoken = '{PASSWORD}'\n"),
    );
    let script =
        "cargo new -q --vcs none app && cd app && echo 'greet = \"1\"' >>Cargo.toml && cargo fetch";
    web.intercept(&mut inside(
        &scratch,
        TOOLS,
        "--registry cargo --net allowlist",
        script,
    ))
    .ok();
    assert!(
        scratch.read("work/app/Cargo.lock").contains(&sum[..64])
            && !state_holds(&scratch, PASSWORD)
    );
}
