//! A secret reaches its host, and nothing else.

use std::fs;
use std::process::Stdio;

use cofferdam_testkit::Finish;
use cofferdam_testkit::engine::{DEBIAN_12, docker};
use cofferdam_testkit::web::{MockWeb, reply};
use serde_json::json;

use super::{CANARY, Site};
use crate::scratch;

/// It goes in as an ordinary variable, to show that each search can find something.
const CONTROL: &str = "control-8a61d0c4";
const PLACEHOLDER: &str = "cofferdam-placeholder-KEY";

/// Those that the mock has got since the last call.
fn keys(web: &MockWeb) -> Vec<String> {
    web.take()
        .iter()
        .map(|seen| seen.header("x-api-key").to_owned())
        .filter(|key| !key.is_empty())
        .collect()
}

fn echo() -> MockWeb {
    MockWeb::start(|seen| {
        reply(
            200,
            format!("{} got {}\n", seen.header("host"), seen.header("x-api-key")),
        )
    })
}

#[test]
fn the_value_is_nowhere_but_in_requests_to_its_host() {
    let options = format!(
        "--net allowlist --secret KEY=api.test,header=x-api-key --allow other.test --env KEY --env GH_TOKEN --env C={CONTROL}"
    );
    let site = Site::new(scratch(), DEBIAN_12, &options, echo());
    let _hold = site.hold();
    let script = r#"
        for host in api.test other.test; do curl -sS https://$host -H "x-api-key: $KEY" | tee -a ~/answers; done
        curl -sS --noproxy '*' https://api.test -H "x-api-key: $GH_TOKEN"
        curl -sS https://api.test -H "x-api-key: someone-elses" | cut -d: -f1
        cat /proc/*/environ /proc/*/cmdline 2>/dev/null | tee ~/processes > /tmp/processes"#;
    let starred = format!("api.test got {}", "*".repeat(CANARY.len()));
    let expected = [
        &starred,
        "other.test got cofferdam-placeholder-KEY",
        &starred,
        "cofferdam refused api.test",
    ];
    assert_eq!(site.run(script).ok().lines().collect::<Vec<_>>(), expected);
    assert_eq!(keys(&site.web), [CANARY, PLACEHOLDER, CANARY]);

    let container = site.scratch.containers("box").remove(0);
    let image = site.scratch.cofferdam(&["build", "--base", DEBIAN_12]).ok();
    let command_lines = fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .flat_map(|entry| fs::read(entry.path().join("cmdline")));
    let places = [
        (
            site.scratch.container(&container).unwrap().to_string(),
            "/.cofferdam/guest",
        ),
        (site.scratch.image_history(&image), "PATH="),
        (
            String::from_utf8_lossy(&command_lines.flatten().collect::<Vec<u8>>()).into_owned(),
            CONTROL,
        ),
        (site.net(&["log", "--json"]).ok(), "foreign_credential"),
    ];
    for (text, control) in places {
        assert!(
            text.contains(control) && !text.contains(CANARY),
            "beside {control}"
        );
    }

    // The patterns are in a file, since other tests search the process table too.
    let patterns = site
        .scratch
        .write("patterns", format!("{CANARY}\n{CONTROL}\n"));
    let grep = || {
        let mut grep = site.scratch.command("grep");
        grep.args(["-aohF", "-D", "skip", "-f"]).arg(&patterns);
        grep
    };
    // The native runtime's container is in the home, and has some folders that are closed to us.
    let folders = ["home", "work"].map(|folder| site.scratch.path(folder));
    let mut searches = vec![grep().arg("-r").args(folders).finish().stdout];
    if !cofferdam_testkit::engine::is_native() {
        let mut export = docker(&["export", &container])
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let found = grep().stdin(export.stdout.take().unwrap()).output();
        assert!(export.wait().unwrap().success());
        searches.push(String::from_utf8(found.unwrap().stdout).unwrap());
    }
    for found in searches {
        assert!(
            found.contains(CONTROL) && !found.contains(CANARY),
            "{found}"
        );
    }
}

#[test]
fn a_command_gives_the_value_and_each_start_has_a_new_authority_that_strict_checks_accept() {
    let site = Site::new(scratch(), DEBIAN_12, "--net allowlist", echo());
    let settings = "[network.secrets.TOKEN]\nhosts = ['api.test']\nheader = 'X-Api-Key'\ncommand = 'cat token'\n";
    site.scratch
        .write("home/.config/cofferdam/config.toml", settings);
    site.scratch.write("work/token", "planted");
    assert!(
        site.run("true")
            .finish()
            .failed(125, "secret_missing")
            .contains("token: No such file")
    );

    let script = r#"set -e
        curl -sS https://api.test -H "x-api-key: $TOKEN" >/dev/null
        openssl s_client -connect api.test:443 </dev/null >/tmp/leaf.pem 2>/dev/null
        openssl verify -x509_strict -purpose sslserver -verify_hostname api.test /tmp/leaf.pem >&2
        grep -c BEGIN /etc/ssl/certs/ca-certificates.crt
        sha256sum < "$NODE_EXTRA_CA_CERTS""#;
    let [first, second] = ["first-value", "second-value"].map(|value| {
        site.scratch.write("home/token", format!("{value}\r\n"));
        let shown = site.run(script).ok();
        assert!(
            site.web
                .take()
                .iter()
                .any(|seen| seen.header("x-api-key") == value)
        );
        shown.lines().map(str::to_owned).collect::<Vec<_>>()
    });
    assert!(
        first[0] == second[0] && first[1] != second[1],
        "{first:?} {second:?}"
    );
}

#[test]
fn a_mounted_trust_store_of_the_hosts_is_not_changed() {
    let scratch = scratch();
    let store = scratch.write("certs/ca-certificates.crt", "# the host's\n");
    let options = format!(
        "--rm --secret KEY=api.test --mount {}:/etc/ssl/certs",
        scratch.path("certs").display()
    );
    let site = Site::new(scratch, DEBIAN_12, &options, echo());
    assert_eq!(site.run("curl -sS https://api.test").ok(), "api.test got ");
    assert_eq!(fs::read_to_string(store).unwrap(), "# the host's\n");
}

#[test]
fn a_trusted_project_gets_neither_the_value_nor_a_new_destination_for_it() {
    let (scratch, web) = (scratch(), echo());
    let wishes = json!({"allow": ["other.test"], "secrets": {"KEY": {"hosts": ["other.test"]}}});
    scratch.write_feature(
        ".devcontainer/kit",
        json!({"customizations": {"cofferdam": wishes}}),
        "",
    );
    let config = json!({
        "image": DEBIAN_12,
        "features": {"./kit": {}},
        "secrets": {"KEY": {}},
        "containerEnv": {"EARLY": "${localEnv:KEY}"},
        "remoteEnv": {"LATE": "${localEnv:KEY}", "SHOWN": "${localEnv:C}"},
        "customizations": {"cofferdam": wishes},
    });
    scratch.write("work/.devcontainer/devcontainer.json", config.to_string());
    let command = |args: &[&str]| {
        let mut command = scratch.cofferdam(args);
        web.intercept(&mut command)
            .envs([("KEY", CANARY), ("C", CONTROL)]);
        command
    };
    command(&["trust", "--all"]).ok();

    let script = r#"echo $EARLY $LATE $SHOWN
        for host in other.test api.test; do curl -sS https://$host -H "x-api-key: $KEY" >/dev/null; done"#;
    let options = [
        "--name",
        "box",
        "--net",
        "allowlist",
        "--secret",
        "KEY=api.test,header=x-api-key",
    ];
    let outcome = command(&["run"])
        .args(options)
        .args(["-c", script])
        .finish();
    assert_eq!(
        outcome.ok(),
        format!("{PLACEHOLDER} {PLACEHOLDER} {CONTROL}")
    );
    assert!(outcome.stderr.contains("secrets"), "{outcome:?}");
    assert_eq!(keys(&web), [PLACEHOLDER, CANARY]);

    let container = scratch.container(&scratch.containers("box")[0]).unwrap();
    let listed = scratch.cofferdam(&["ps", "--json"]).finish().json();
    let image = listed["sandboxes"][0]["image"].as_str().unwrap();
    let shown = container.to_string() + &scratch.image_history(image);
    assert!(
        shown.contains("./kit") && !shown.contains(CANARY),
        "{shown}"
    );
    scratch.write("canary", CANARY);
    let search = scratch
        .command("grep")
        .args(["-rlF", "-D", "skip", "-f", "../canary", ".."])
        .finish()
        .stdout;
    let search = search.trim_end();
    assert_eq!(search, "../canary");
}

#[test]
fn two_sandboxes_with_one_placeholder_each_send_their_own_value() {
    let site = || {
        Site::new(
            scratch(),
            DEBIAN_12,
            "--rm --secret KEY=api.test,header=x-api-key",
            echo(),
        )
    };
    let (first, second) = (site(), site());
    let _hold = first.hold();
    let request = r#"curl -sS https://api.test -H "x-api-key: $KEY""#;
    second.run(request).env("KEY", "the-second-value").ok();
    first.run(request).ok();
    assert_eq!(
        [keys(&first.web), keys(&second.web)],
        [[CANARY], ["the-second-value"]]
    );
}
