//! `run`: who the command is, what it sees, and its streams.

use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use cofferdam_testkit::engine::{self, DEBIAN_12, docker};
use cofferdam_testkit::{Finish, Scratch, under};

use crate::scratch;

pub(crate) fn run(scratch: &Scratch, options: &[&str], script: &str) -> Command {
    let mut command = scratch.cofferdam(&["run", "--image", DEBIAN_12]);
    command.args(options).args(["-c", script]);
    command
}

/// An image that holds one file.
static BUSYBOX: LazyLock<&str> = LazyLock::new(|| {
    let (scratch, name) = (scratch(), "localhost/cofferdam-test-busybox");
    std::fs::copy("/bin/busybox", scratch.path("work/busybox")).unwrap();
    scratch
        .command("tar")
        .args(["-cf", "image.tar", "busybox"])
        .ok();
    docker(&["import"])
        .arg(scratch.path("work/image.tar"))
        .arg(name)
        .ok();
    name
});

/// The uid, and a way to run a command under it. Only root can choose one, and only with Docker;
/// others get their own.
pub(crate) fn ordinary_user(
    scratch: &Scratch,
    wanted: u32,
) -> (u32, impl Fn(&mut Command) -> Command) {
    let own = scratch.path("work").metadata().unwrap().uid();
    let binary = scratch.path("cofferdam");
    let mut group = String::new();
    let switches = own == 0 && engine::name() == "docker";
    if switches {
        let host = std::env::var("DOCKER_HOST").unwrap_or("unix:///var/run/docker.sock".into());
        group = std::fs::metadata(host.trim_start_matches("unix://"))
            .unwrap()
            .gid()
            .to_string();
        // The build's folder may be closed to other users.
        std::fs::copy(scratch.cofferdam(&[]).get_program(), &binary).unwrap();
        scratch
            .command("chown")
            .args(["-R", &format!("{wanted}:{wanted}")])
            .arg(scratch.path(""))
            .ok();
    }
    let become_user = move |command: &mut Command| {
        if !switches {
            return under(&["env"], command);
        }
        let id = wanted.to_string();
        let swap = format!("exec {} \"$@\"", binary.display());
        command.env_remove("DOCKER_CONFIG");
        under(
            &[
                "setpriv", "--reuid", &id, "--regid", &id, "--groups", &group, "sh", "-c", &swap,
            ],
            command,
        )
    };
    (if switches { wanted } else { own }, become_user)
}

const IDENTITY: &str = r#"id -u; getent passwd "$(id -u)" | cut -d: -f6; touch ~/a made && echo writable
    grep -E '^(Cap(Prm|Eff|Bnd)|NoNewPrivs)' /proc/self/status | tr -d '\t0'"#;
const UNPRIVILEGED: &str = "/home/agent\nwritable\nCapPrm:\nCapEff:\nCapBnd:\nNoNewPrivs:1";

#[test]
fn the_command_has_our_uid_a_home_and_no_privileges() {
    let scratch = scratch();
    let uid = scratch.path("work").metadata().unwrap().uid();
    assert_eq!(
        run(&scratch, &["--rm"], IDENTITY).ok(),
        format!("{uid}\n{UNPRIVILEGED}")
    );
    let unguarded = docker(&[
        "run",
        "--rm",
        "--network=none",
        DEBIAN_12,
        "sh",
        "-c",
        IDENTITY,
    ])
    .ok();
    assert!(
        !unguarded.contains("CapEff:\n") && !unguarded.contains("NoNewPrivs:1"),
        "{unguarded}"
    );
}

#[test]
fn an_ordinary_user_is_itself_inside_even_if_the_image_has_its_uid() {
    // Debian's www-data has uid 33.
    for wanted in [1234, 33] {
        let scratch = scratch();
        let (uid, as_user) = ordinary_user(&scratch, wanted);
        assert_eq!(
            as_user(&mut run(&scratch, &["--rm"], IDENTITY)).ok(),
            format!("{uid}\n{UNPRIVILEGED}")
        );
        assert_eq!(scratch.path("work/made").metadata().unwrap().uid(), uid);
    }
}

#[test]
fn an_image_of_one_static_file_is_enough() {
    let scratch = scratch();
    let (uid, as_user) = ordinary_user(&scratch, 1234);
    let inside = |args: &[&str]| {
        as_user(
            scratch
                .cofferdam(&["run", "--rm", "--image", *BUSYBOX])
                .args(args),
        )
        .finish()
    };
    let script = "/busybox id -u; /busybox whoami; : >~/a >/tmp/b";
    let name = if uid == 0 { "root" } else { "agent" };
    assert_eq!(
        inside(&["--", "/busybox", "sh", "-c", script]).ok(),
        format!("{uid}\n{name}")
    );
    assert!(
        inside(&["-c", "true"])
            .failed(127, "program_missing")
            .contains("/bin/sh")
    );
    inside(&["--", "/etc/passwd"]).failed(126, "program_unrunnable");
}

#[test]
fn only_named_variables_and_mounts_go_in() {
    let scratch = scratch();
    let private = scratch
        .write("home/.ssh/key", "canary")
        .display()
        .to_string();
    let (shared, fixed) = (
        scratch.write("shared/file", "shared\n"),
        scratch.write("fixed/file", "fixed\n"),
    );
    let mounts = [
        shared.parent().unwrap().display().to_string(),
        format!("{}:/fixed:ro", fixed.parent().unwrap().display()),
    ];
    let script = format!(
        "echo $NAMED/$GIVEN/$OTHER/$LANG; cat {private} /fixed/file {0}; echo more >>{0}; touch /fixed/new || echo refused",
        shared.display()
    );
    let options = [
        "--rm",
        "--env",
        "NAMED",
        "--env",
        "GIVEN=a=b",
        "--mount",
        &mounts[0],
        "--mount",
        &mounts[1],
    ];
    let mut command = run(&scratch, &options, &script);
    command.envs([("NAMED", "n"), ("OTHER", "canary"), ("LANG", "C.UTF-8")]);
    assert_eq!(command.ok(), "n/a=b//C.UTF-8\nfixed\nshared\nrefused");
    assert_eq!(scratch.read("shared/file"), "shared\nmore\n");

    let mut exposed = run(
        &scratch,
        &["--rm", "--env", "OTHER", "--mount", &private],
        &format!("echo $OTHER; cat {private}"),
    );
    assert_eq!(exposed.env("OTHER", "canary").ok(), "canary\ncanary");
}

#[test]
fn odd_paths_work_and_the_working_folder_is_kept() {
    let scratch = scratch();
    let top = "a b,c:d'e\"f größe 日本";
    scratch.write(format!("{top}/repo/sub/file"), "x");
    let extra = scratch.write(format!("{top}/extra, \"too\""), "extra\n");
    scratch.git(format!("{top}/repo"), &["init", "-q"]);
    let folder = scratch.path(format!("{top}/repo/sub"));
    let mut command = scratch.cofferdam(&[
        "-C",
        folder.to_str().unwrap(),
        "run",
        "--image",
        DEBIAN_12,
        "--mount",
    ]);
    command
        .arg(&extra)
        .args([
            "--",
            "sh",
            "-c",
            "pwd; cat \"$0\"; git add file; git commit -qm odd",
        ])
        .arg(&extra);
    command
        .env("XDG_STATE_HOME", scratch.path(format!("{top}/state")))
        .env("XDG_CACHE_HOME", scratch.path(format!("{top}/cache")));
    assert_eq!(command.ok(), format!("{}\nextra", folder.display()));
    assert_eq!(
        scratch.git(format!("{top}/repo"), &["log", "--format=%s"]),
        "odd"
    );
    scratch
        .cofferdam(&["rm", "--all"])
        .env("XDG_STATE_HOME", scratch.path(format!("{top}/state")))
        .ok();
}

#[test]
fn streams_are_separate_binary_clean_and_end_over_both_transports() {
    let scratch = scratch();
    let mut random = fastrand::Rng::with_seed(1);
    let bytes: Vec<u8> = std::iter::repeat_with(|| random.u8(..))
        .take(3 << 20)
        .collect();
    for transport in ["socket", "stdio"] {
        let mut command = run(
            &scratch,
            &["--rm", "--transport", transport],
            r"cat; printf 'err\377\r\n' >&2; exit 7",
        );
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let (mut stdin, input) = (child.stdin.take().unwrap(), bytes.clone());
        std::thread::spawn(move || stdin.write_all(&input));
        let output = child.wait_with_output().unwrap();
        let lines = output.stderr.split_inclusive(|byte| *byte == b'\n');
        let own =
            Vec::from_iter(lines.filter(|it| !it.starts_with(b"cofferdam: the default limit")));
        assert_eq!(
            (output.status.code(), own),
            (Some(7), vec![&b"err\xff\r\n"[..]])
        );
        assert!(output.stdout == bytes, "{transport} altered the bytes");
    }
}

#[test]
fn a_closed_pipe_and_a_signal_end_a_command_as_usual() {
    let scratch = scratch();
    let piped = under(
        &[
            "bash",
            "-c",
            r#""$0" "$@" | head -n 1; echo ${PIPESTATUS[0]}"#,
        ],
        &run(&scratch, &[], "exec yes"),
    )
    .ok();
    assert_eq!(piped, "y\n141");
    assert_eq!(
        run(&scratch, &[], "sleep 1000 & kill -USR1 $$")
            .finish()
            .status,
        Some(138)
    );
}

#[test]
fn a_sandbox_keeps_its_container_and_home_unless_told() {
    let scratch = scratch();
    let visit = |options: &[&str]| {
        let outcome = run(
            &scratch,
            options,
            "echo x >>/tmp/n; echo x >>~/n; wc -l </tmp/n; wc -l <~/n",
        )
        .finish();
        let said = outcome.stderr.split(';').next().unwrap();
        outcome.ok().replace('\n', " ") + said
    };
    assert_eq!(
        [visit(&[]), visit(&[]), visit(&["--rm"])],
        ["1 1", "2 2", "1 1"]
    );
    assert_eq!(
        visit(&["--shm-size=32m"]),
        "1 3cofferdam: the container is made anew, since the limits or privileges changed"
    );
    assert_eq!(
        [(); 2].map(|()| visit(&["--rm", "--name=kept"])),
        ["1 1", "1 2"]
    );
    scratch.cofferdam(&["rm"]).ok();
    scratch.cofferdam(&["rm", "kept"]).ok();
    assert_eq!(visit(&[]), "1 1");
}

#[test]
fn an_unknown_image_is_named() {
    let outcome = scratch()
        .cofferdam(&["run", "--image", "localhost/cofferdam-absent", "--", "true"])
        .finish();
    assert!(
        outcome
            .failed(125, "unknown_image")
            .contains("localhost/cofferdam-absent")
    );
}

#[test]
fn limits_hold_and_a_kill_for_memory_is_named() {
    let scratch = scratch();
    let hungry = "head -c 200M /dev/zero | tail | wc -c | grep -q 209715200 || exit 9";
    let outcome = run(&scratch, &["--rm", "--memory=64m"], hungry).finish();
    if !engine::has_cgroup() {
        assert!(outcome.failed(125, "limit_unenforced").contains("--memory"));
        return;
    }
    assert!(
        outcome.status == Some(9) && outcome.stderr.contains("ran out of memory"),
        "{outcome:?}"
    );
    run(&scratch, &["--rm"], hungry).ok();

    let script = "cd /sys/fs/cgroup; cat pids.max pids/pids.max cpu.max cpu/cpu.cfs_quota_us 2>/dev/null | cut -d' ' -f1
        df -m --output=size /dev/shm | tail -n 1 | tr -d ' '; head -c 3 /dev/nothing | wc -c";
    let options = [
        "--rm",
        "--cpus=0.5",
        "--shm-size=32M",
        "--device=/dev/zero:/dev/nothing",
    ];
    assert_eq!(run(&scratch, &options, script).ok(), "4096\n50000\n32\n3");
    run(&scratch, &["--runtime=absent"], "true")
        .finish()
        .failed(
            125,
            if engine::is_native() {
                "engine_unsupported"
            } else {
                "unknown_runtime"
            },
        );
}

#[test]
fn sudo_works_only_when_asked_for() {
    let scratch = scratch();
    scratch.write(
        "work/sudo/devcontainer-feature.json",
        r#"{"id": "sudo", "version": "1.0.0"}"#,
    );
    let install = "#!/bin/sh -e\napt-get update -q\napt-get install -qy sudo\necho 'ALL ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/all\n";
    scratch.write_program("work/sudo/install.sh", install);
    let image = scratch
        .cofferdam(&["build", "--base", DEBIAN_12, "--feature", "./sudo"])
        .ok();
    let (_, as_user) = ordinary_user(&scratch, 1234);
    let attempt = |image: &str, options: &[&str]| {
        let mut command = scratch.cofferdam(&["run", "--rm", "--image", image]);
        as_user(command.args(options).args([
            "-c",
            "sudo -n sh -c 'id -u; echo ${https_proxy:+proxy}; : >/etc/made'",
        ]))
        .finish()
    };
    let allowed = attempt(&image, &["--sudo"]);
    assert_eq!(
        (allowed.ok().as_str(), allowed.stderr.as_str()),
        ("0\nproxy", "")
    );
    // Root is refused too, for want of capabilities.
    let refused = attempt(&image, &[]);
    assert!(
        refused.stdout.is_empty() && refused.stderr.starts_with("sudo: "),
        "{refused:#?}"
    );
    assert!(
        attempt(DEBIAN_12, &["--sudo"])
            .failed(125, "sandbox_not_started")
            .contains("no program `sudo`")
    );
}

#[test]
fn a_commit_arrives_from_under_gvisor_where_the_engine_has_it() {
    let scratch = scratch().with_worktree();
    let script = "dmesg | grep -c 'Starting gVisor'; git commit -qm inside --allow-empty; curl -s http://a.test";
    let outcome = run(&scratch, &["--rm", "--runtime=runsc", "--net=none"], script).finish();
    // Only the engine of scripts/testbed is known to have it.
    if outcome.status == Some(0) || std::env::var_os("COFFERDAM_TEST_NETNS").is_some() {
        assert!(
            outcome.ok().starts_with("1\ncofferdam refused a.test"),
            "{outcome:#?}"
        );
        assert_eq!(scratch.git("work", &["log", "-1", "--format=%s"]), "inside");
    } else {
        assert_eq!(outcome.status, Some(125), "{outcome:#?}");
    }
}
