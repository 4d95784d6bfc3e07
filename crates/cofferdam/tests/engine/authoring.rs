//! `feature test`

use cofferdam_testkit::engine::{DEBIAN_12, docker};
use cofferdam_testkit::{Finish, eventually};
use serde_json::json;

use crate::scratch;

const HEAD: &str = "#!/bin/bash\nsource dev-container-features-test-lib\n";

#[test]
fn a_new_feature_passes_its_tests_until_it_is_broken() {
    let scratch = scratch();
    scratch.cofferdam(&["feature", "new", "one"]).ok();
    let test = || {
        scratch.cofferdam(&[
            "feature",
            "test",
            "--base",
            DEBIAN_12,
            "--base-for-scenarios",
        ])
    };
    assert_eq!(
        test().ok(),
        "passed one/test\npassed one/duplicate\npassed one/other_greeting"
    );

    let checks = "check first false\ncheckMultiple second 2 true false\ncheckMultiple third 1 false 'test a'\nreportResults";
    scratch.write("work/test/one/test.sh", format!("{HEAD}{checks}"));
    let variables = "[ \"$GREETING,$GREETING__DEFAULT\" = hi,hello ]";
    scratch.write("work/test/one/duplicate.sh", format!("{HEAD}{variables}"));
    let outcome = test()
        .args(["--json", "--only", "one/test", "--only", "one/duplicate"])
        .finish();
    assert_eq!(outcome.status, Some(1));
    let tests = &outcome.json()["tests"];
    assert_eq!(
        (&tests[0]["passed"], &tests[1]["passed"]),
        (&json!(false), &json!(true))
    );
    let message = tests[0]["error"]["message"].as_str().unwrap();
    assert!(
        message.ends_with("ok: third\nfailed check: first\nfailed check: second"),
        "{message}"
    );
}

#[test]
fn a_scenario_gets_its_base_order_users_hooks_and_environment_but_no_privileges() {
    let scratch = scratch();
    let late = json!({
        "options": {"version": {"type": "string", "default": "0"}},
        "dependsOn": {"./user": {}},
        "containerEnv": {"PATH": "/opt/late:${PATH}"},
        "entrypoint": "id -un >/tmp/entered",
        "postCreateCommand": "id -un >>hooks",
        "capAdd": ["SYS_PTRACE"],
    });
    let profile = "echo 'export PROFILE=read' >/etc/profile.d/late.sh";
    scratch.write_feature(
        "src/late",
        late,
        &format!("echo $VERSION $_REMOTE_USER_HOME $(cat /base) >/late\n{profile}"),
    );
    scratch.write_feature(
        "src/user",
        json!({}),
        "useradd --create-home --shell /bin/bash dev",
    );
    let scenario = json!({"whole": {
        "build": {"dockerfile": "Dockerfile", "args": {"WORD": "built"}},
        "features": {"late": "7"},
        "remoteUser": "dev",
        "containerEnv": {"A": "a"},
        "remoteEnv": {"B": "${containerEnv:A}b"},
        "onCreateCommand": ["sh", "-c", "echo first >hooks"],
        "runArgs": ["--privileged"],
    }});
    scratch.write("work/test/_global/scenarios.json", scenario.to_string());
    scratch.write(
        "work/test/_global/whole/Dockerfile",
        format!("FROM {DEBIAN_12}\nARG WORD\nRUN echo $WORD >/base\n"),
    );
    let ptrace = "$(( 0x$(sed -n 's/CapBnd:.//p' /proc/self/status) >> 19 & 1 ))";
    let seen = format!("echo seen $(cat /late /tmp/entered hooks) $(id -un) $B $PROFILE {ptrace}");
    scratch.write(
        "work/test/_global/whole.sh",
        format!("{HEAD}{seen}\n[[ $PATH = *'/opt/late:/usr/local/sbin'* ]]"),
    );

    let test = || scratch.cofferdam(&["feature", "test", "--only", "_global"]);
    let outcome = test().finish();
    assert_eq!(outcome.ok(), "passed _global/whole");
    for expected in [
        "seen 7 /home/dev built root first dev dev ab read 0\n",
        "capAdd SYS_PTRACE",
        "`runArgs`",
    ] {
        assert!(
            outcome.stderr.contains(expected),
            "{expected}: {}",
            outcome.stderr
        );
    }
    let granted = test().arg("--grant-privileges").finish();
    if cofferdam_testkit::engine::is_native() {
        assert!(
            granted
                .failed(1, "engine_unsupported")
                .contains("SYS_PTRACE")
        );
        return;
    }
    assert!(granted.stderr.contains("ab read 1\n"), "{granted:#?}");
}

#[test]
fn a_variable_in_an_option_expands_as_it_does_in_a_project() {
    let scratch = scratch();
    let metadata = json!({"options": {"text": {"type": "string", "default": ""}}});
    scratch.write_feature("src/f", metadata, "echo \"$TEXT\" >/text");
    let options = json!({"text": "$_REMOTE_USER ${localEnv:UNSET:default}"});
    let scenario = json!({"one": {"image": DEBIAN_12, "features": {"f": options}}});
    scratch.write("work/test/_global/scenarios.json", scenario.to_string());
    scratch.write(
        "work/test/_global/one.sh",
        format!("{HEAD}grep -x 'root default' /text"),
    );
    assert_eq!(
        scratch
            .cofferdam(&["feature", "test", "--only", "_global"])
            .ok(),
        "passed _global/one"
    );
}

#[test]
fn a_sibling_stands_in_for_the_published_feature_that_is_to_come_first() {
    let scratch = scratch();
    scratch.write_feature(
        "src/a",
        json!({"installsAfter": ["registry.example/n/z"]}),
        "echo a >>/order",
    );
    scratch.write_feature("src/z", json!({}), "echo z >>/order");
    scratch.write(
        "work/test/a/test.sh",
        format!("{HEAD}xargs </order | grep -x 'z a'"),
    );
    let mut test = scratch.cofferdam(&["feature", "test", "--only", "a/test", "--base", DEBIAN_12]);
    assert_eq!(test.ok(), "passed a/test");
}

#[test]
fn a_test_that_hangs_is_stopped_and_its_container_removed() {
    const HANG: &str = "echo waiting in $(cat /etc/hostname); sleep 600";
    for (metadata, step) in [
        (json!({}), "test.sh"),
        (json!({"entrypoint": HANG}), "the container's start"),
    ] {
        let scratch = scratch();
        scratch.write_feature("src/slow", metadata, "true");
        scratch.write("work/test/slow/test.sh", format!("#!/bin/sh\n{HANG}"));
        // A busy machine may spend a short limit before the step has started.
        let attempt = |seconds: u32| {
            let mut command =
                scratch.cofferdam(&["feature", "test", "--json", "--base", DEBIAN_12]);
            let error =
                command.arg(format!("--timeout={seconds}")).finish().json()["tests"][0]["error"]
                    .take();
            assert_eq!(error["code"], "feature_test_timeout", "{error}");
            let expected =
                format!("the test was stopped after {seconds} s, at {step}:\nwaiting in ");
            error["message"]
                .as_str()
                .unwrap()
                .strip_prefix(&expected)
                .map(str::to_owned)
        };
        let container = [2, 4, 8, 16, 32, 64].into_iter().find_map(attempt).unwrap();
        eventually("the container is gone", || {
            docker(&["container", "inspect", &container])
                .finish()
                .status
                != Some(0)
        });
    }
}
