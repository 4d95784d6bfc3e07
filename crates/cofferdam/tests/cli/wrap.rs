//! `wrap`, whose output goes through real shells.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

use cofferdam_testkit::{Finish, Scratch};

use crate::scratch;

fn wrap(scratch: &Scratch, options: &[&str], string: &[u8]) -> Command {
    let mut command = scratch.cofferdam(&["wrap", "--config-dir", "../config"]);
    command
        .args(options)
        .arg("--")
        .arg(OsStr::from_bytes(string))
        .env("PATH", "/absent");
    command
}

/// The arguments that a shell would give cofferdam for this launch string.
fn arguments(
    scratch: &Scratch,
    shell: &str,
    launch: &[u8],
    variables: &[(&str, &str)],
) -> Vec<Vec<u8>> {
    let script = [br"printf '%s\0' ", launch].concat();
    let output = scratch
        .command(shell)
        .arg("-c")
        .arg(OsStr::from_bytes(&script))
        .envs(variables.to_vec())
        .output()
        .unwrap();
    assert_eq!(output.stderr, b"");
    output
        .stdout
        .strip_suffix(b"\0")
        .unwrap()
        .split(|&byte| byte == 0)
        .skip(1)
        .map(Vec::from)
        .collect()
}

fn strings() -> Vec<Vec<u8>> {
    let pieces: [&[u8]; 20] = [
        b"'",
        b"\"",
        b"\n",
        b"\r",
        b"$(touch made)",
        b"`id`",
        b"\\",
        b" ",
        b"!",
        b"*",
        b"#",
        b"~",
        b"-x",
        b"${A}",
        b"\t",
        b";",
        b"^",
        b"\xff",
        "\u{2063}".as_bytes(),
        "größe".as_bytes(),
    ];
    let mut random = fastrand::Rng::with_seed(7);
    (0..40)
        .map(|length| {
            (0..length)
                .flat_map(|_| random.choice(pieces).unwrap())
                .copied()
                .collect()
        })
        .collect()
}

#[test]
fn with_no_switch_the_string_is_printed_byte_for_byte() {
    let scratch = scratch();
    for string in strings() {
        let output = wrap(&scratch, &["--name=task"], &string).output().unwrap();
        assert_eq!(
            (output.status.code(), output.stdout, output.stderr),
            (Some(0), string, Vec::new())
        );
    }
}

#[test]
fn any_string_survives_sh_and_bash() {
    let scratch = scratch();
    scratch.write("config/crew-container", "docker\n");
    for string in strings() {
        let launch = wrap(&scratch, &[], &string).output().unwrap().stdout;
        for shell in ["sh", "bash"] {
            let wanted: [&[u8]; 5] = [b"run", b"--rm", b"--engine=docker", b"-c", &string];
            assert_eq!(arguments(&scratch, shell, &launch, &[]), wanted);
        }
    }
    assert!(!scratch.path("work/made").exists());
}

#[test]
fn the_files_and_options_become_a_run_with_names_and_no_values() {
    let scratch = scratch();
    scratch.write("config/crew-container", "\u{feff}\r\nPodman \r\n");
    scratch.write("config/crew-container-image", "\u{feff}localhost/tools\r\n");
    scratch.write(
        "config/crew-container-args",
        "# caches\r\n--mount '/a b:ro'\r\n\r\n--sudo\r\n",
    );
    scratch.write(
        "config/launch-env-allowlist",
        "KEPT\r\nPATH\nTMPDIR\nTMUX\n# note\nGH_TOKEN\n",
    );
    let variables = [("KEPT", "hunter2"), ("GH_TOKEN", "hunter2")];
    let outcome = wrap(
        &scratch,
        &[
            "--name",
            "a",
            "--as=claude",
            "--rm",
            "-e",
            "B",
            "--relay",
            "/s/x y",
        ],
        b"go",
    )
    .envs(variables)
    .finish();
    assert!(
        outcome.stderr.contains("stay outside: PATH, TMPDIR, TMUX")
            && !outcome.stdout.contains("hunter2")
    );

    let words = |variables| {
        String::from_utf8(
            arguments(&scratch, "sh", outcome.stdout.as_bytes(), variables).join(&b'|'),
        )
        .unwrap()
    };
    let start = "run|--rm|--engine=podman|--image=localhost/tools|--env=KEPT|--mount|/a b:ro|--sudo|--as=claude|--env=B|--name=a|--relay=/s/x y";
    assert_eq!(
        words(&variables),
        format!("{start}|--secret=GH_TOKEN|-c|go")
    );
    assert_eq!(words(&[]), format!("{start}|-c|go"));
}

#[test]
fn a_bad_file_prints_no_launch() {
    let cases = [
        ("crew-container", "lxc", "bad_file"),
        ("crew-container", "", "bad_file"),
        ("crew-container", "docker podman", "bad_file"),
        ("crew-container-args", "'open", "bad_file"),
        ("crew-container-args", "--privileged", "bad_options"),
        (
            "crew-container-args",
            "--allow http://x/",
            "bad_network_rule",
        ),
        ("crew-container-args", "--agent nope", "unknown_agent"),
        ("launch-env-allowlist", "A=b", "bad_variable"),
    ];
    for (file, content, code) in cases {
        let scratch = scratch();
        scratch.write("config/crew-container", "docker");
        scratch.write(format!("config/{file}"), content);
        let outcome = wrap(&scratch, &[], b"go").finish();
        outcome.failed(1, code);
        assert_eq!(outcome.stdout, "");
    }
    let scratch = scratch();
    std::os::unix::fs::symlink(
        "absent",
        scratch
            .write("config/x", "")
            .with_file_name("crew-container"),
    )
    .unwrap();
    wrap(&scratch, &[], b"go").finish().failed(1, "bad_file");
}
