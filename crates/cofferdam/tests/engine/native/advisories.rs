//! What has gone wrong in runc and bubblewrap, tried on images and layers of our own making.
//! docs/security.md lists the advisories.

use std::fs;
use std::os::unix::fs::symlink;

use cofferdam_testkit::{Finish, Outcome, Pty, Scratch, under};
use serde_json::json;

use super::{Ids, run, small_image};

const MISLED: &str = "is in the way of";

/// With a folder `outside`, which no sandbox is given, and `work/data` to mount.
fn scratch() -> Scratch {
    let scratch = super::scratch().with_own_images();
    scratch.write("outside/canary", "canary\n");
    scratch.write("work/data/file", "given\n");
    scratch
}

fn outside(scratch: &Scratch) -> String {
    scratch
        .command("sh")
        .args(["-c", "ls -A ../outside; cat ../outside/canary"])
        .ok()
}

const UNTOUCHED: &str = "canary\ncanary";

/// A build's step is the process that has the most rights.
fn as_root(scratch: &Scratch, image: &str, script: &str) -> std::process::Command {
    scratch.write_feature("probe", json!({}), &format!("set +e\n{script}\necho done"));
    scratch.cofferdam(&[
        "build",
        "--base",
        image,
        "--feature=probe",
        "--progress=plain",
    ])
}

#[track_caller]
fn printed(build: &Outcome) -> Vec<&str> {
    build.ok();
    let lines = build.stderr.lines();
    lines
        .filter_map(|it| it.strip_prefix("cofferdam:   "))
        .collect()
}

/// CVE-2021-30465, CVE-2024-45310 and CVE-2026-87766.
#[test]
fn no_link_leads_a_mount_point_out_of_the_root() {
    let scratch = scratch();
    let place = scratch.path("outside").display().to_string();
    let starts = [
        "",
        "../../../../../../../../../..",
        "/oldroot",
        "/proc/self/root",
        "/proc/self/fd/4/../../../../../../../..",
    ];
    for (number, start) in starts.into_iter().enumerate() {
        let image = small_image(
            &scratch,
            &format!("image{number}"),
            &format!("ln -s {start}{place} way"),
        );
        let options = [
            "--rm",
            "--mount=data:/way/new/folder",
            "--mount=data/file:/way/file",
        ];
        let outcome = run(
            &scratch,
            &image,
            &options,
            "cat /way/file /way/new/folder/file",
        )
        .finish();
        if start.starts_with("/proc") {
            assert!(outcome.failed(125, "sandbox_not_started").contains("/way/"));
        } else {
            assert_eq!(outcome.ok(), "given\ngiven");
        }
        assert_eq!(outside(&scratch), UNTOUCHED, "{start}");
    }
    fs::create_dir_all(scratch.path("image0/way/new")).unwrap();
    assert_ne!(outside(&scratch), UNTOUCHED, "the control");
}

/// CVE-2019-16884, CVE-2019-19921, CVE-2023-27561 and CVE-2023-28642.
#[test]
fn nothing_stands_in_for_the_kernels_folders_or_for_the_guest() {
    let scratch = scratch();
    let attempt = |name: &str, change: &str| {
        let image = small_image(
            &scratch,
            name,
            &format!("mkdir -p else .cofferdam; {change}"),
        );
        run(
            &scratch,
            &image,
            &["--rm", "--mount=data:/data"],
            "cat /data/file",
        )
        .finish()
    };
    assert_eq!(attempt("sound", "ln -s else data").ok(), "given");
    for (name, change) in [
        ("proc", "ln -s data proc"),
        ("sys", "ln -s else sys"),
        ("dev", "ln -s else dev"),
        ("own", "rmdir .cofferdam; ln -s else .cofferdam"),
        ("guest", "ln -s /else/guest .cofferdam/guest"),
        ("over", "ln -s proc data"),
        ("within", "ln -s proc/sys data"),
    ] {
        let outcome = attempt(name, change);
        assert!(
            outcome.failed(125, "sandbox_not_started").contains(MISLED),
            "{outcome:#?}"
        );
    }
}

/// CVE-2025-31133, CVE-2025-52565 and CVE-2025-52881.
#[test]
fn no_link_takes_the_place_of_a_device_a_mask_or_a_setting() {
    let scratch = scratch();
    let given = scratch.path("work/data/file").display().to_string();
    let links = "dev/null dev/console dev/pts/0 proc/interrupts proc/sys/net/ipv4/ip_unprivileged_port_start \
        etc/hosts etc/hostname etc/resolv.conf";
    let change =
        format!("for link in {links}; do mkdir -p ${{link%/*}}; ln -s {given} $link; done");
    let image = small_image(&scratch, "small", &change);
    let probe = format!(
        "for link in {links}; do [ ! -L $link ] || echo $link; done; stat -c %t:%T dev/null proc/interrupts"
    );
    let unmounted = scratch
        .command("sh")
        .args(["-c", &format!("cd ../small; {probe}")])
        .ok();
    assert!(
        unmounted.starts_with("dev/null\ndev/console\n"),
        "the control"
    );
    assert_eq!(
        run(&scratch, &image, &["--rm"], &format!("cd /; {probe}")).ok(),
        "1:3\n1:3"
    );
    assert_eq!(scratch.read(given), "given\n");
}

/// The same, where an earlier run has left the link.
#[test]
fn a_kept_layer_with_a_link_in_the_way_is_refused_and_dropped() {
    let scratch = scratch();
    let image = small_image(&scratch, "small", "");
    let visit = || {
        let mut command = run(
            &scratch,
            &image,
            &["--name=box"],
            "echo >>/visits; wc -l </visits",
        );
        Ids::One.give(&scratch, &mut command).finish()
    };
    assert_eq!([visit().ok(), visit().ok()], ["1", "2"]);
    let point = scratch
        .container_folder(&scratch.containers("box")[0])
        .join("layer/proc");
    fs::remove_dir(&point).unwrap();
    symlink(scratch.path("outside"), point).unwrap();
    assert!(visit().failed(125, "sandbox_not_started").contains(MISLED));
    assert_eq!([visit().ok(), outside(&scratch)], ["1", UNTOUCHED]);
}

/// CVE-2021-30465, for what a volume is filled with.
#[test]
fn a_volume_gets_nothing_of_the_worktree() {
    let scratch = scratch();
    let work = scratch.path("work").display().to_string();
    let image = small_image(
        &scratch,
        "small",
        &format!("mkdir -p .{work}/data; touch .{work}/data/images"),
    );
    let volume = format!("source=${{devcontainerId}},target={work}/data,type=volume");
    let mount = format!("source={work},target={work},type=bind");
    scratch
        .configure(&json!({"workspaceMount": mount, "workspaceFolder": work, "mounts": [volume]}));
    let mut look = scratch.cofferdam(&["run", "--base", &image, "--", "ls", "data"]);
    assert_eq!(look.ok(), "images");
}

/// CVE-2016-9962 and CVE-2024-21626.
#[test]
fn no_descriptor_and_no_working_folder_of_the_hosts_gets_in() {
    let scratch = scratch();
    let image = small_image(&scratch, "small", "");
    let place = scratch.path("outside").display().to_string();
    let probe = |process: &str| {
        format!(
            "for way in /proc/{process}/fd/* /proc/{process}/cwd /proc/{process}/root; do
            cat $way/canary $way/../../../../../../../..{place}/canary 2>/dev/null; done; true"
        )
    };
    let leaky = |command: &std::process::Command| {
        under(&["sh", "-c", r#"exec "$0" "$@" 7<../outside"#], command).finish()
    };
    let control = leaky(scratch.command("sh").args(["-c", &probe("self")]));
    assert!(control.ok().contains("canary"));
    assert_eq!(
        leaky(&run(&scratch, &image, &["--rm"], &probe("*"))).ok(),
        ""
    );
    assert_eq!(
        printed(&leaky(&as_root(&scratch, &image, &probe("*")))),
        ["done"]
    );
}

/// CVE-2019-5736. Each mode is the one that the file has.
#[test]
fn root_changes_neither_the_guest_nor_a_device_of_the_hosts() {
    let scratch = scratch();
    let image = small_image(&scratch, "small", "");
    let script = "cp /.cofferdam/guest /copy
        for file in /copy /.cofferdam/guest /proc/1/exe; do chmod 555 $file 2>/dev/null && echo $file; done
        chmod 666 /dev/null 2>/dev/null && echo device";
    for ids in Ids::BOTH {
        let build = ids
            .give(&scratch, &mut as_root(&scratch, &image, script))
            .finish();
        assert_eq!(printed(&build), ["/copy", "done"]);
    }
}

/// CVE-2017-5226. To type on a terminal, a process must have it as its own.
#[test]
fn no_step_of_a_build_has_the_users_terminal() {
    let scratch = scratch();
    let image = small_image(&scratch, "small", "");
    let probe = "(true </dev/tty) 2>/dev/null && echo terminal=open || echo terminal=none";
    Pty::spawn(scratch.command("sh").args(["-c", probe])).expect("terminal=open");
    let mut build = Pty::spawn(&as_root(&scratch, &image, probe));
    assert!(build.expect("sha256:").contains("terminal=none"));
    assert!(build.wait().success());
}

/// CVE-2022-29162. With one id, the guest's own capabilities are of this kind.
#[test]
fn a_command_inherits_no_capability() {
    let scratch = scratch();
    let image = small_image(&scratch, "small", "");
    let probe = "grep -cE '^Cap(Inh|Amb|Eff):.*[1-9a-f]' /proc/self/status || true";
    let mut control = scratch.command("unshare");
    assert_eq!(
        control
            .args(["--map-user=1234", "--keep-caps", "sh", "-c", probe])
            .ok(),
        "3"
    );
    for ids in Ids::BOTH {
        assert_eq!(
            ids.give(&scratch, &mut run(&scratch, &image, &["--rm"], probe))
                .ok(),
            "0"
        );
    }
}
