//! `build`

mod pruning;
mod push;
mod stopping;

use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs};

use cofferdam_testkit::engine::{DEBIAN_12, docker, is_native};
use cofferdam_testkit::{Finish, Outcome, Pty, Scratch};
use serde_json::{Value, json};

use crate::scratch;

/// Docker's two builders. Podman has one, whichever is asked for.
#[derive(Debug, Clone, Copy)]
enum Flavour {
    Classic,
    BuildKit,
}

const FLAVOURS: [Flavour; 2] = [Flavour::Classic, Flavour::BuildKit];

fn build(scratch: &Scratch, flavour: Flavour, args: &[&str]) -> Command {
    let mut command = scratch.cofferdam(&["build", "--json"]);
    command.args(args).env(
        "DOCKER_BUILDKIT",
        if matches!(flavour, Flavour::BuildKit) {
            "1"
        } else {
            "0"
        },
    );
    let plugins = cofferdam_testkit::engine::tool("buildx/bin");
    if plugins.is_dir()
        && cofferdam_testkit::engine::name() != "podman"
        && matches!(flavour, Flavour::BuildKit)
    {
        scratch.write(
            "docker/config.json",
            json!({ "cliPluginsExtraDirs": [plugins] }).to_string(),
        );
        command.env("DOCKER_CONFIG", scratch.path("docker"));
    }
    command
}

/// Makes a layer that no earlier run has cached.
fn salt() -> String {
    format!("{:016x}", fastrand::u64(..))
}

/// For a test that counts on the layer cache, or bypasses it. The classic builder follows only the
/// newest copy of a step, so one build that repeats `USER root` hides the layers of all others on
/// its base.
pub(crate) fn own_base(scratch: &Scratch) -> String {
    scratch.write(
        "work/own/Dockerfile",
        format!("FROM {DEBIAN_12}\nENV SALT={}\n", salt()),
    );
    let name = format!("localhost/cofferdam-test-base:{}", salt());
    build(
        scratch,
        Flavour::Classic,
        &["--dockerfile", "own/Dockerfile", "--tag", &name],
    )
    .ok();
    name
}

#[track_caller]
fn answer(outcome: &Outcome) -> (String, bool) {
    outcome.ok();
    let answer = outcome.json();
    (
        answer["image_id"].as_str().unwrap().to_owned(),
        answer["cached"].as_bool().unwrap(),
    )
}

fn events(outcome: &Outcome) -> Vec<Value> {
    outcome
        .stderr
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

pub(crate) fn inside(image: &str, script: &str) -> String {
    if is_native() {
        let run = ["run", "--rm", "--net=none", "--image", image, "-c", script];
        return scratch().cofferdam(&run).ok();
    }
    docker(&["run", "--rm", "--network=none", image, "sh", "-c", script]).ok()
}

/// Has the command reach its engine through a script that first runs `hook`.
fn through_shim(scratch: &Scratch, command: &mut Command, hook: &str) {
    let path = env::var("PATH").unwrap();
    for engine in ["docker", "podman"]
        .into_iter()
        .filter(|name| !scratch.path("shim").join(name).exists())
    {
        scratch.write_program(
            Path::new("shim").join(engine),
            format!("#!/bin/sh\nPATH=${{PATH#*:}}\n{hook}\nexec {engine} \"$@\"\n"),
        );
    }
    command.env("PATH", format!("{}:{path}", scratch.path("shim").display()));
}

#[test]
fn values_environment_users_and_label_arrive_as_written() {
    const VALUE: &str = "a'b \"$(id)\" `id` \\\\ $HOME,\né";
    const HOOK: &str = r#"echo "$A" 'b' \c"#;
    for flavour in FLAVOURS {
        let scratch = scratch();
        let metadata = json!({
            "options": {"my-text": {"type": "string", "default": ""}, "on": {"type": "boolean", "default": true}},
            "containerEnv": {"ZED": "/z \"q\"", "PATH": "${ZED}:${PATH}"},
            "postCreateCommand": HOOK,
        });
        let record = r#"printf '%s|' "$MY_TEXT" "$ON" "${PATH%%:*}" "$(id -un)" "$_REMOTE_USER" "$_REMOTE_USER_HOME" >/seen"#;
        scratch.write_feature("a: é/reader", metadata, &format!("{record} # {flavour:?}"));
        scratch.write_feature("user", json!({}), "useradd --home-dir /home/late dev");
        let base = "ARG BASE_IMAGE\nFROM $BASE_IMAGE AS wanted\nUSER nobody\n\
                    LABEL devcontainer.metadata='{\"remoteUser\":\"dev\"}'\nFROM wanted\nRUN false\n";
        scratch.write("work/task/Dockerfile", base);
        let reader = format!("a: é/reader,\"my-text={}\"", VALUE.replace('"', "\"\""));
        let args = [
            "--base",
            DEBIAN_12,
            "--dockerfile",
            "task/Dockerfile",
            "--target",
            "wanted",
            "--workdir",
            "/it's $here",
        ];
        let command = || {
            build(
                &scratch,
                flavour,
                &[&args[..], &["--feature", "user", "--feature", &reader]].concat(),
            )
        };
        let (image, _) = answer(&command().finish());

        let seen = inside(
            &image,
            "cat /seen; echo; ls /usr/src; echo ${MY_TEXT-unset}",
        );
        assert_eq!(
            seen,
            format!("{VALUE}|true|/z \"q\"|root|dev|/home/late|\nunset")
        );
        let config = scratch.image(&image).unwrap();
        assert_eq!(
            [&config["User"], &config["WorkingDir"]],
            ["nobody", "/it's $here"]
        );
        let labels = &config["Labels"];
        let entries: Value =
            serde_json::from_str(labels["devcontainer.metadata"].as_str().unwrap()).unwrap();
        assert_eq!(
            entries,
            json!([{"remoteUser": "dev"}, {"id": "user"}, {"id": "reader", "postCreateCommand": HOOK}])
        );
        assert!(labels["dev.cofferdam.image"].is_string());
        assert_eq!(answer(&command().finish()), (image, true));
    }
}

#[test]
fn a_changed_feature_rebuilds_itself_and_those_after_it() {
    for flavour in FLAVOURS {
        let scratch = scratch();
        let stamp = |id: &str| {
            let script = format!(
                "cat /proc/sys/kernel/random/uuid >>/stamps; echo from {id} # {}",
                salt()
            );
            scratch.write_feature(id, json!({}), &script);
        };
        ["a", "b", "c"].into_iter().for_each(stamp);
        let base = own_base(&scratch);
        let run = || {
            build(
                &scratch,
                flavour,
                &["--base", &base, "--feature=a", "--feature=b", "--feature=c"],
            )
            .finish()
        };
        let before = inside(&answer(&run()).0, "cat /stamps");
        stamp("b");
        let outcome = run();
        let after = inside(&answer(&outcome).0, "cat /stamps");
        assert_eq!(
            before
                .lines()
                .zip(after.lines())
                .map(|(a, b)| a == b)
                .collect::<Vec<_>>(),
            [true, false, false]
        );

        let installing = |feature, number| json!({"event": "installing", "feature": feature, "number": number, "total": 3});
        let output = |line| json!({"event": "output", "line": line});
        let cached = json!({"event": "cached"});
        let expected = [
            installing("a", 1),
            cached,
            installing("b", 2),
            output("from b"),
            installing("c", 3),
            output("from c"),
        ];
        assert_eq!(events(&outcome), expected, "{flavour:?}");
    }
}

#[test]
fn a_build_whose_steps_are_all_cached_announces_none() {
    for flavour in FLAVOURS {
        let scratch = scratch();
        let dockerfile = format!(
            "ARG BASE_IMAGE\nFROM $BASE_IMAGE\nCOPY word /\nRUN true {}\n",
            salt()
        );
        scratch.write("work/task/Dockerfile", dockerfile);
        scratch.write("work/task/word", "word");
        scratch.write_feature("a", json!({}), "true");
        let base = own_base(&scratch);
        let announced = |workdir| {
            let args = [
                "--base",
                &base,
                "--dockerfile=task/Dockerfile",
                "--feature=a",
                "--workdir",
                workdir,
            ];
            let outcome = build(&scratch, flavour, &args).finish();
            assert!(!answer(&outcome).1);
            events(&outcome)
        };
        let first = announced("/one");
        assert!(
            first.contains(&json!({"event": "base_step", "instruction": "COPY word /"})),
            "{first:?}"
        );
        assert_eq!(first.last().unwrap()["event"], "installing");
        let second = announced("/two");
        // On a busy machine, Podman's search of its cache is a silence that passes for work.
        if cofferdam_testkit::engine::name() == "docker" {
            assert!(second.is_empty(), "{flavour:?}: {second:?}");
        }
    }
}

#[test]
fn progress_is_a_live_line_on_a_terminal_and_plain_lines_in_a_log() {
    let scratch = scratch();
    scratch.write_feature(
        "a",
        json!({}),
        &format!("echo from a; sleep 1 # {}", salt()),
    );
    let base = own_base(&scratch);
    let command = || scratch.cofferdam(&["build", "--base", &base, "--feature", "a"]);
    let mut terminal = Pty::spawn(command().env("TERM", "xterm"));
    let shown = terminal.expect("sha256:");
    let (live, lasting) = shown.rsplit_once("\x1b[2K").unwrap();
    assert!(
        live.contains("from a") && lasting.starts_with("cofferdam: [1/1] installing a: "),
        "{shown:?}"
    );
    assert!(terminal.wait().success());

    scratch.write_feature("b", json!({}), &format!("echo from b # {}", salt()));
    let log = command()
        .args(["--feature", "b", "--progress", "plain"])
        .finish()
        .stderr;
    let expected = [
        "[1/2] installing a",
        "  cached",
        "[2/2] installing b",
        "  from b",
    ];
    assert_eq!(
        log,
        expected.map(|line| format!("cofferdam: {line}\n")).concat()
    );
}

#[test]
fn eight_builds_at_once_do_the_work_once_and_a_warm_one_makes_one_call() {
    let scratch = scratch();
    scratch.write_feature(
        "a",
        json!({}),
        &format!("cat /proc/sys/kernel/random/uuid >/stamp # {}", salt()),
    );
    let base = own_base(&scratch);
    scratch.write("calls", "");
    let command = || {
        let mut command = build(
            &scratch,
            Flavour::Classic,
            &["--base", &base, "--feature", "a"],
        );
        through_shim(&scratch, &mut command, "echo \"$1\" >>../calls");
        command
    };
    let children: Vec<_> = (0..8)
        .map(|_| {
            command()
                .stdout(Stdio::piped())
                .stderr(Stdio::piped())
                .spawn()
                .unwrap()
        })
        .collect();
    let mut answers: Vec<_> = children
        .into_iter()
        .map(|child| answer(&child.wait_with_output().unwrap().into()))
        .collect();
    answers.sort();
    let (image, _) = answers[0].clone();
    assert_eq!(
        answers,
        [vec![(image.clone(), false)], vec![(image.clone(), true); 7]].concat()
    );
    let calls = scratch
        .read("calls")
        .replace("info\n", "")
        .replace("version\n", "");
    scratch.write("calls", "");
    assert_eq!(answer(&command().finish()), (image.clone(), true));
    assert_eq!(
        [calls.replace("image\n", ""), scratch.read("calls")],
        if is_native() {
            [""; 2]
        } else {
            ["build\n", "image\n"]
        }
    );

    let (fresh, cached) = answer(&command().arg("--no-cache").finish());
    assert!(!cached && inside(&fresh, "cat /stamp") != inside(&image, "cat /stamp"));
}

#[test]
fn a_moved_base_or_a_removed_image_is_never_served_stale() {
    let scratch = scratch();
    let name = format!("localhost/cofferdam-test-base:{}", salt());
    let base = |word: &str| {
        scratch.write("work/task/word", word);
        scratch.write(
            "work/task/Dockerfile",
            format!("FROM {DEBIAN_12}\nCOPY word /word\n"),
        );
        answer(
            &build(
                &scratch,
                Flavour::Classic,
                &["--dockerfile", "task/Dockerfile", "--tag", &name],
            )
            .finish(),
        )
        .0
    };
    scratch.write_feature("a", json!({}), &format!("cp /word /copy # {}", salt()));
    let on = |flavour, base: &str| build(&scratch, flavour, &["--base", base, "--feature", "a"]);

    let first = base("first");
    let outcome = on(Flavour::Classic, &name).finish();
    docker(&["rmi", outcome.json()["tag"].as_str().unwrap()]).ok();
    assert!(!answer(&on(Flavour::Classic, &name).finish()).1);
    let second = base("second");
    assert_eq!(
        inside(
            &answer(&on(Flavour::Classic, &name).finish()).0,
            "cat /copy"
        ),
        "second"
    );

    // By now the first base has no name left.
    scratch.write("work/a/more", "");
    assert_eq!(
        inside(
            &answer(&on(Flavour::BuildKit, &first).finish()).0,
            "cat /copy"
        ),
        "first"
    );

    scratch.write(
        "work/Dockerfile",
        "ARG BASE_IMAGE\nFROM $BASE_IMAGE\nRUN true\n",
    );
    for step in ["--feature=a", "--dockerfile=Dockerfile"] {
        docker(&["tag", &second, &name]).ok();
        let mut raced = build(&scratch, Flavour::Classic, &["--base", &name, step]);
        through_shim(
            &scratch,
            &mut raced,
            &format!("[ \"$1\" != build ] || \"${{0##*/}}\" tag {first} {name}"),
        );
        assert_eq!(raced.finish().json()["error"]["code"], "base_changed");
    }
    assert_eq!(
        inside(
            &answer(&on(Flavour::Classic, &second).finish()).0,
            "cat /copy"
        ),
        "second"
    );
    docker(&["rmi", &name]).ok();
}

#[test]
fn a_base_of_ours_given_by_id_holds_while_its_tag_moves() {
    for (flavour, more) in FLAVOURS
        .into_iter()
        .zip([&["--feature=a"], &["--dockerfile=Dockerfile"]])
    {
        let scratch = scratch();
        scratch.write_feature("word", json!({}), &format!("echo mine >/word # {}", salt()));
        let base = build(&scratch, flavour, &["--base", DEBIAN_12, "--feature=word"]).finish();
        let (id, name) = (
            answer(&base).0,
            base.json()["tag"].as_str().unwrap().to_owned(),
        );
        scratch.write_feature("a", json!({}), "true");
        scratch.write(
            "work/Dockerfile",
            "ARG BASE_IMAGE\nFROM $BASE_IMAGE\nRUN true\n",
        );

        let preview = build(&scratch, flavour, &["--base", &id, "--dry-run"])
            .args(more)
            .ok();
        assert!(
            preview.contains("BASE_IMAGE=localhost/cofferdam:base-"),
            "{preview}"
        );

        let mut raced = build(&scratch, flavour, &["--base", &id]);
        let hook = format!("[ \"$1\" != build ] || \"${{0##*/}}\" tag {DEBIAN_12} {name}");
        through_shim(&scratch, raced.args(more), &hook);
        assert_eq!(inside(&answer(&raced.finish()).0, "cat /word"), "mine");
        docker(&["rmi", &name]).ok();
    }
}

#[test]
fn a_failure_names_its_step_and_shows_the_tail() {
    for flavour in FLAVOURS {
        let scratch = scratch();
        scratch.write_feature("bad", json!({}), "seq 100; exit 3");
        let error = &build(
            &scratch,
            flavour,
            &["--base", DEBIAN_12, "--feature", "bad"],
        )
        .finish()
        .json()["error"];
        assert_eq!(
            (&error["code"], &error["feature"]),
            (&json!("install_failed"), &json!("bad")),
            "{error}"
        );
        let output = error["output"].as_str().unwrap();
        assert!(
            output.matches("\n99\n100").count() == 1 && !output.contains("\n50\n"),
            "{output}"
        );

        scratch.write(
            "work/Dockerfile",
            format!("FROM {DEBIAN_12}\nRUN echo $((6 * 7)); false\n"),
        );
        let error = &build(&scratch, flavour, &["--dockerfile", "Dockerfile"])
            .finish()
            .json()["error"];
        assert_eq!(
            (&error["code"], &error["step"]),
            (
                &json!("build_failed"),
                &json!("`RUN echo $((6 * 7)); false`")
            )
        );
        assert!(
            error["output"].as_str().unwrap().starts_with("42\n"),
            "{error}"
        );
    }
    for base in [
        "localhost/cofferdam-absent",
        "0123456789abcdef",
        "localhost/Not A Name",
    ] {
        scratch()
            .cofferdam(&["build", "--base", base])
            .finish()
            .failed(1, "unknown_base");
    }
}

#[test]
fn secrets_proxies_and_certificates_reach_the_steps_and_only_certificates_stay() {
    let scratch = scratch();
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -keyout key.pem -out ca.pem";
    scratch.command("openssl").args(request.split(' ')).ok();
    scratch.write(
        "work/both.pem",
        scratch.read("work/key.pem") + &scratch.read("work/ca.pem"),
    );
    let [from_variable, from_file, password, control] = [salt(), salt(), salt(), salt()];
    scratch.write("work/token", &from_file);
    let script = format!(
        "echo $(cat /run/secrets/ONE) $(cat /run/secrets/two) $HTTPS_PROXY; echo {control} >/control\n\
         openssl verify -CAfile /etc/ssl/certs/ca-certificates.crt ca.pem"
    );
    scratch.write_feature("a", json!({}), &script);
    fs::copy(scratch.path("work/ca.pem"), scratch.path("work/a/ca.pem")).unwrap();
    let proxy = format!("http://user:{password}@proxy.invalid");
    let command = || {
        let mut command = build(
            &scratch,
            Flavour::BuildKit,
            &["--base", DEBIAN_12, "--feature", "a", "--build-proxy"],
        );
        command
            .args(["--build-secret", "ONE", "--build-secret", "two=token"])
            .env("HTTPS_PROXY", &proxy);
        command
    };
    assert_eq!(
        command().finish().json()["error"]["code"],
        "missing_build_secret"
    );
    let untrusted = command().env("ONE", &from_variable).finish().json();
    assert!(
        untrusted["error"]["output"]
            .as_str()
            .unwrap()
            .contains("verification failed"),
        "{untrusted}"
    );

    let outcome = command()
        .env("ONE", &from_variable)
        .args(["--ca-bundle", "both.pem"])
        .finish();
    let (image, _) = answer(&outcome);
    // The native runtime's steps get its broker, which follows the proxy for them.
    let given = if is_native() {
        "http://127.0.0.1:"
    } else {
        &proxy
    };
    assert!(
        outcome
            .stderr
            .contains(&format!("{from_variable} {from_file} {given}")),
        "{outcome:#?}"
    );
    let key = scratch
        .read("work/key.pem")
        .lines()
        .nth(1)
        .unwrap()
        .to_owned();
    let mut search = scratch.command("grep");
    search
        .args(["-raohsF", "-f", "../needles"])
        .args(scratch.image_files(&image))
        .env("LC_ALL", "C");
    scratch.write(
        "needles",
        [from_variable, from_file, password, key, control.clone()].join("\n"),
    );
    let found = search.finish().stdout;
    assert!(
        found.contains(&control) && found.lines().all(|line| line == control),
        "{found}"
    );
}

#[test]
fn the_shells_proxy_reaches_no_step_unasked() {
    let scratch = scratch();
    let shown = |options: &[&str]| {
        scratch.write(
            "work/Dockerfile",
            format!("FROM {DEBIAN_12}\nRUN echo {} base=$HTTPS_PROXY=\n", salt()),
        );
        scratch.write_feature("a", json!({}), "echo feature=${HTTPS_PROXY-}=");
        let mut command = build(
            &scratch,
            Flavour::BuildKit,
            &["--dockerfile", "Dockerfile", "--feature", "a"],
        );
        let outcome = command
            .args(options)
            .env("HTTPS_PROXY", "http://proxy.invalid")
            .finish();
        outcome.ok();
        ["base", "feature"].map(|step| {
            outcome
                .stderr
                .contains(&format!("{step}=http://proxy.invalid="))
        })
    };
    assert_eq!(shown(&[]), [false, false]);
    assert_eq!(shown(&["--build-proxy"]), [true, !is_native()]);
}
