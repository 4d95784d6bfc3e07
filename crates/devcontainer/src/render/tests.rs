use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

/// Runs the launcher under the real `/bin/sh`, with an `install.sh` that prints these variables.
fn seen_by_install(variables: &[(&str, &str)], printed: &[&str]) -> Vec<String> {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path().join("features/1-a");
    fs::create_dir_all(&folder).unwrap();
    let users = [("_CONTAINER_USER", "0:0"), ("_REMOTE_USER", "no-such-user")];
    fs::write(
        folder.join(ENV_FILE),
        env_file(users.iter().chain(variables).copied()),
    )
    .unwrap();
    fs::write(folder.join(LAUNCHER_FILE), LAUNCHER_SCRIPT).unwrap();
    let words: Vec<_> = printed
        .iter()
        .map(|variable| format!("\"${variable}\""))
        .collect();
    // Written by a child: a file that this process holds open while another test forks cannot be
    // run.
    let script = format!("#!/bin/sh\nprintf '%s\\0' {}\n", words.join(" "));
    let mut writer = Command::new("/bin/sh");
    writer
        .args(["-c", "printf %s \"$0\" >install.sh", &script])
        .current_dir(&folder)
        .status()
        .unwrap();
    fs::set_permissions(folder.join("install.sh"), fs::Permissions::from_mode(0o755)).unwrap();

    let output = Command::new("/bin/sh")
        .arg(folder.join(LAUNCHER_FILE))
        .output()
        .unwrap();
    assert!(
        output.status.success() && output.stderr.is_empty(),
        "{output:?}"
    );
    assert!(!scratch.path().join("features").exists());
    String::from_utf8(output.stdout)
        .unwrap()
        .split_terminator('\0')
        .map(str::to_owned)
        .collect()
}

proptest! {
    #![proptest_config(Config { cases: 96, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_value_reaches_the_script_byte_for_byte(
        nasty in r#"(['"\\$`(){}~:=*!#;&|<> \t\r\n]|\$\(id\)|\$HOME|a|é|\x01|\x7f){0,24}"#,
        any in r"[^\x00]{0,24}",
        plain in "[a-z:/~.-]{0,6}",
    ) {
        let seen = seen_by_install(&[("A", &nasty), ("B", &any), ("C", &plain)], &["A", "B", "C"]);
        prop_assert_eq!(seen, [nasty, any, plain]);
    }
}

#[test]
fn homes_are_looked_up_even_if_an_option_replaces_path() {
    let seen = seen_by_install(
        &[("PATH", "/nowhere")],
        &["_CONTAINER_USER_HOME", "_REMOTE_USER_HOME", "PATH"],
    );
    assert!(seen[0].ends_with("/root"), "{seen:?}");
    assert_eq!(seen[1..], ["", "/nowhere"]);
}

#[test]
fn each_feature_gets_its_environment_then_one_copy_and_one_run() {
    let env = IndexMap::from([
        ("Z".to_owned(), r#"a"\"#.to_owned()),
        ("PATH".to_owned(), "$Z:${PATH}".to_owned()),
    ]);
    let dockerfile = Dockerfile {
        installs: vec![Install {
            folder: "1-a",
            container_env: &env,
            archives: &[],
        }],
        secrets: vec!["token"],
        env: vec![("KEPT", "$it's")],
        labels: vec![("a.b", "[]")],
        workdir: Some("/my work"),
        user: "agent",
    };
    let expected = r#"ARG BASE_IMAGE
FROM ${BASE_IMAGE}
USER root
ENV Z="a\"\\"
ENV PATH="$Z:${PATH}"
COPY features/1-a /usr/src/cofferdam-features/1-a
RUN --mount=type=secret,id=token ["/bin/sh", "/usr/src/cofferdam-features/1-a/devcontainer-features-install.sh"]
ENV KEPT='$it'"'"'s'
LABEL a.b='[]'
WORKDIR '/my work'
USER agent
"#;
    assert_eq!(dockerfile.render().unwrap(), expected);
}

#[test]
fn no_value_can_add_an_instruction() {
    let extra = "x\nRUN id";
    let (in_value, in_key) = (
        [("A".into(), extra.into())].into(),
        [(extra.into(), "a".into())].into(),
    );
    for dockerfile in [
        Dockerfile {
            user: extra,
            ..Dockerfile::default()
        },
        Dockerfile {
            workdir: Some(extra),
            ..Dockerfile::default()
        },
        Dockerfile {
            secrets: vec![extra],
            ..Dockerfile::default()
        },
        Dockerfile {
            env: vec![("A", extra)],
            ..Dockerfile::default()
        },
        Dockerfile {
            installs: vec![Install {
                folder: "a",
                container_env: &in_value,
                archives: &[],
            }],
            ..Dockerfile::default()
        },
        Dockerfile {
            installs: vec![Install {
                folder: "a",
                container_env: &in_key,
                archives: &[],
            }],
            ..Dockerfile::default()
        },
    ] {
        assert!(dockerfile.render().is_err(), "{dockerfile:?}");
    }
}
