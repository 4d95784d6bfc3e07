//! `build` up to the point where it needs an engine.

use std::fs;
use std::os::unix::fs::symlink;

use cofferdam_testkit::{Finish, Outcome, Scratch};
use serde_json::json;

use crate::scratch;

/// With an engine that records each call, and does not answer.
fn build(scratch: &Scratch, args: &[&str]) -> Outcome {
    let script = "#!/bin/sh\necho \"$*\" >>../calls\necho 'Cannot connect to the Docker daemon' >&2\nexit 1\n";
    scratch.write("calls", "");
    if !scratch.path("bin/docker").exists() {
        scratch.write_program("bin/docker", script);
    }
    let mut command = scratch.cofferdam(&["--engine", "docker", "build"]);
    command
        .args(args)
        .env("PATH", scratch.path("bin"))
        .env("HTTPS_PROXY", "http://user:word@proxy.invalid")
        .finish()
}

#[test]
fn bad_input_names_its_file_and_cause_before_any_engine_call() {
    type Damage = fn(&Scratch);
    const METADATA: &str = "work/f/devcontainer-feature.json";
    let damages: [(Damage, &str); 12] = [
        (
            |it| drop(it.write(METADATA, " ".repeat(2 << 20))),
            "json:1: the file is larger than 1 MiB",
        ),
        (
            |it| drop(it.write(METADATA, "[".repeat(500_000))),
            "json:1: Maximum nesting",
        ),
        (
            |it| drop(it.write(METADATA, "{\n\"id\": \"f\"\n\"name\": 1}")),
            "f/devcontainer-feature.json:2: Expected comma",
        ),
        (
            |it| drop(it.write(METADATA, b"\xff\xfe{\0}\0")),
            "f/devcontainer-feature.json:1: this is not UTF-8",
        ),
        (
            |it| fs::remove_file(it.path(METADATA)).unwrap(),
            "f/devcontainer-feature.json: every Feature needs",
        ),
        (
            |it| fs::remove_file(it.path("work/f/install.sh")).unwrap(),
            "f/install.sh: every Feature needs",
        ),
        (
            |it| drop(it.write("work/f/lib/more.sh", "a\nb\r\n")),
            "f/lib/more.sh:2: the line ends in CRLF",
        ),
        (
            |it| drop(it.write("work/f/install.sh", "\u{feff}#!/bin/sh\n")),
            "f/install.sh:1: the script starts with a byte",
        ),
        (
            |it| symlink("../../home/.gitconfig", it.path("work/f/x")).unwrap(),
            "f/x: it is a link that leaves",
        ),
        (
            |it| symlink(".", it.path("work/f/x")).unwrap(),
            "f/x: it is a link in a loop",
        ),
        (
            |it| {
                fs::File::create(it.path("work/f/x"))
                    .unwrap()
                    .set_len(1 << 30)
                    .unwrap()
            },
            "f: it is over the limit",
        ),
        (
            |it| {
                it.write_feature(
                    "f",
                    json!({"options": {"a-b": {"type": "string"}, "a.b": {"type": "string"}}}),
                    "",
                )
            },
            "f/devcontainer-feature.json: the options `a-b` and `a.b` both map to the variable A_B",
        ),
    ];
    for (damage, expected) in damages {
        let scratch = scratch();
        scratch.write_feature("f", json!({}), "");
        damage(&scratch);
        let outcome = build(&scratch, &["--feature", "f"]);
        assert!(
            outcome.failed(1, "invalid_feature").contains(expected),
            "{outcome:#?}"
        );
        assert_eq!(scratch.read("calls"), "");
    }
}

#[test]
fn bad_arguments_are_refused_before_any_engine_call() {
    let scratch = scratch();
    scratch.write_feature(
        "f",
        json!({"options": {"size": {"type": "string", "default": ""}}}),
        "",
    );
    scratch.write_feature("needy", json!({"dependsOn": {"./f": {}}}), "");
    for (args, code) in [
        (["--feature", "absent"], "unknown_feature"),
        (["--feature", "builtin:../src"], "unknown_feature"),
        (["--feature", "f,Size=1"], "invalid_option"),
        (["--feature", "needy"], "missing_dependency"),
        (["--toolchain", "zig"], "unknown_toolchain"),
        (["--pip", "a >= 1"], "invalid_requirement"),
        (["--agent-version", "1"], "no_agent"),
        (["--user", "a\nRUN id"], "invalid_build_input"),
        (["--dockerfile", "absent"], "invalid_build_input"),
        (["--ca-bundle", "f/install.sh"], "invalid_build_input"),
    ] {
        build(&scratch, &args).failed(1, code);
        assert_eq!(scratch.read("calls"), "", "{args:?}");
    }
    build(&scratch, &["--feature", "f"]).failed(1, "engine_down");
    assert!(scratch.read("calls").contains("image inspect"));
}

#[test]
fn strict_refuses_by_name_what_is_otherwise_a_notice() {
    let scratch = scratch();
    scratch.write_feature(
        "a",
        json!({"privileged": true, "mounts": [], "colour": 1, "installsAfter": ["b"]}),
        "",
    );
    scratch.write_feature("b", json!({}), "");
    let args = ["--dry-run", "--feature", "a,extra=1", "--feature", "b"];
    let lenient = build(&scratch, &args);
    assert!(
        lenient
            .ok()
            .contains(r#"[{"id":"a","privileged":true,"mounts":[]},{"id":"b"}]"#),
        "{lenient:#?}"
    );
    let strict = build(&scratch, &[&args[..], &["--strict"]].concat());
    for named in ["privileged, mounts", "colour", "`extra`", "installsAfter"] {
        assert!(lenient.stderr.contains(named), "{lenient:#?}");
        assert!(
            strict.failed(1, "strict_refusal").contains(named),
            "{strict:#?}"
        );
    }
    build(&scratch, &["--dry-run", "--strict", "--feature", "b"]).ok();
}

#[test]
fn a_dry_run_shows_the_dockerfile_the_context_and_the_argv() {
    let scratch = scratch();
    scratch.write_feature("mine", json!({}), "");
    let line = "--dry-run --json --feature mine --toolchain container-runtime,go,rust --pip six --agent claude \
                --cache-from earlier --build-proxy --build-secret TOKEN --strict";
    let plan = build(&scratch, &line.split_whitespace().collect::<Vec<_>>()).json();
    let dockerfile = plan["dockerfile"].as_str().unwrap();
    let copied: Vec<_> = dockerfile
        .lines()
        .filter_map(|line| line.strip_prefix("COPY features/")?.split(' ').next())
        .collect();
    assert_eq!(
        copied,
        [
            "1-agent",
            "2-tools",
            "3-pip-extras",
            "4-rust",
            "5-go",
            "6-container-runtime",
            "7-mine"
        ]
    );
    assert!(
        dockerfile.ends_with("WORKDIR /workspace\nUSER agent\n"),
        "{dockerfile}"
    );
    assert!(
        plan["context"]
            .as_array()
            .unwrap()
            .contains(&json!("features/7-mine/devcontainer-features.env"))
    );
    let argv = json!([
        "docker",
        "build",
        "--force-rm",
        "--tag=TAG",
        "--cache-from=earlier",
        "--secret=id=TOKEN,env=TOKEN",
        "--build-arg=HTTPS_PROXY",
        "--build-arg=BASE_IMAGE=docker.io/library/debian:trixie-slim",
        "--build-arg=BUILDKIT_INLINE_CACHE=1",
        "--",
        "CONTEXT",
    ]);
    assert_eq!(plan["argv"], argv);
    assert!(
        scratch
            .read("calls")
            .lines()
            .all(|call| call.starts_with("image inspect") || call.starts_with("info "))
    );
}

#[test]
fn only_a_name_that_a_registry_may_have_is_pulled() {
    let scratch = scratch();
    scratch.write_program(
        "bin/docker",
        "#!/bin/sh\necho \"$*\" >>../calls\necho 'No such image' >&2\nexit 1\n",
    );
    for (base, pulled) in [
        ("localhost/a", false),
        ("0123456789ab", false),
        ("sha256:01", false),
        ("a.invalid/b", true),
    ] {
        build(&scratch, &["--base", base]).failed(1, "unknown_base");
        assert_eq!(scratch.read("calls").contains("pull"), pulled, "{base}");
    }
}

#[test]
fn metadata_saved_on_windows_builds_as_a_clean_file_does() {
    let scratch = scratch();
    let metadata =
        json!({"name": "Größe", "options": {"a": {"type": "string"}}, "containerEnv": {"B": "b"}});
    scratch.write_feature("f", metadata, "");
    let preview = || build(&scratch, &["--dry-run", "--strict", "--feature", "f,a=1"]).ok();
    let (clean, file) = (preview(), "work/f/devcontainer-feature.json");
    let saved = format!(
        "\u{feff}\n// why\n{}\n\n",
        scratch.read(file).replace("\"b\"", "\"b\",")
    );
    scratch.write(file, saved.replace('\n', " \r\n\t"));
    assert!(
        clean.contains("ENV B=\"b\"\n") && preview() == clean,
        "{clean}"
    );
}
