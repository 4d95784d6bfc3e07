//! Network options and settings that are refused before any engine is asked.

use cofferdam_testkit::{Finish, Outcome, Scratch};

use crate::scratch;

fn run(scratch: &Scratch, options: &[&str]) -> Outcome {
    let mut command = scratch.cofferdam(&["run", "--image", "any"]);
    command.args(options).args(["--", "true"]).env(
        "DOCKER_HOST",
        format!("unix://{}", scratch.path("absent").display()),
    );
    command.env("KEY", "made-up").env("BLANK", " ").finish()
}

#[test]
fn a_bad_or_idle_option_is_named() {
    let scratch = scratch();
    let cases: [(&[&str], &str, &str); 14] = [
        (&["--net", "open"], "bad_network_rule", "allowlist"),
        (
            &["--allow", "https://a.test/"],
            "bad_network_rule",
            "not a URL",
        ),
        (
            &["--allow", "a.test\nb.test"],
            "bad_network_rule",
            r"a.test\nb.test",
        ),
        (
            &["--allow", "localhost"],
            "bad_network_rule",
            "needs a port",
        ),
        (&["--deny", "10.0.0.0/8"], "bad_network_rule", "range"),
        (
            &["--net", "none", "--allow", "a.test"],
            "network_conflict",
            "--allow",
        ),
        (
            &["--net", "direct", "--deny", "a.test"],
            "network_conflict",
            "--deny",
        ),
        (
            &["--net", "direct", "--secret", "KEY=a.test"],
            "network_conflict",
            "--secret",
        ),
        (&["--secret", "KEY=*.a.test"], "bad_secret", "exact hosts"),
        (
            &["--secret", "KEY=a.test", "--secret", "KEY=b.test"],
            "bad_secret",
            "twice",
        ),
        (
            &["--secret", "UNSET=a.test"],
            "secret_missing",
            "export UNSET",
        ),
        (&["--secret", "BLANK=a.test"], "secret_missing", "empty"),
        (
            &["--publish", "0.0.0.0:80:80"],
            "bad_publish",
            "HOSTPORT:PORT",
        ),
        (
            &["--publish", "3000", "--allow", "localhost:3000"],
            "network_conflict",
            "port 3000",
        ),
    ];
    for (options, code, words) in cases {
        let outcome = run(&scratch, options);
        assert!(
            outcome.failed(125, code).contains(words),
            "{options:?}: {outcome:?}"
        );
    }
}

#[test]
fn a_bad_setting_is_named_with_its_line() {
    let scratch = scratch();
    for setting in [
        "allow = ['a b']",
        "alow = []",
        "mode = 'open'",
        "publish = [70000]",
        "secrets.K.value = 1",
    ] {
        scratch.write(
            "home/.config/cofferdam/config.toml",
            format!("\u{feff}[network]\r\n\r\n{setting}\r\n"),
        );
        let outcome = run(&scratch, &[]);
        assert!(
            outcome.failed(125, "bad_file").contains("line 3"),
            "{outcome:?}"
        );
    }
}

#[test]
fn net_names_a_sandbox_that_does_not_exist() {
    for action in [&["log"][..], &["suggest"], &["ports"], &["allow", "a.test"]] {
        scratch()
            .cofferdam(&["net", "--name", "absent"])
            .args(action)
            .finish()
            .failed(1, "unknown_sandbox");
    }
}
