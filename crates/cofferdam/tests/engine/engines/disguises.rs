//! Podman under Docker's name. `scripts/test-engines` runs these.

use std::fs::File;
use std::os::unix::fs::{MetadataExt, symlink};
use std::process::{Child, Command};

use cofferdam_testkit::engine::{self, DEBIAN_12};
use cofferdam_testkit::{Finish, Scratch, eventually};

use super::{cofferdam, configure};
use crate::scratch;

/// Podman's API, until it is dropped.
struct Service(Child);

impl Drop for Service {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Builds, hides a folder, commits as this user, restarts, and carries any bytes over stdio.
fn works_as_podman(scratch: &Scratch, start: impl Fn(&[&str]) -> Command) {
    configure(scratch);
    start(&["build"]).ok();
    scratch.write("work/private/key", "");
    let script = "cat /built; ls private; touch mine; git commit -qm ours --allow-empty";
    for _ in 0..2 {
        assert_eq!(
            start(&["run", "--hide", "private", "-c", script]).ok(),
            "built"
        );
    }
    assert_eq!(
        scratch.git("main", &["log", "--format=%s", "task"]),
        "ours\nours\nfirst"
    );
    let owner = |file| scratch.path(file).metadata().unwrap().uid();
    assert_eq!(owner("work/mine"), owner("work/README"));
    start(&["rm"]).ok();

    let bytes = Vec::from_iter((0..1 << 20).map(|_| fastrand::u8(0x10..0x20)));
    let mut echo = start(&[
        "run",
        "--rm",
        "--transport=stdio",
        "--image",
        DEBIAN_12,
        "--",
        "cat",
    ]);
    let echoed = echo.stdin(File::open(scratch.write("bytes", &bytes)).unwrap());
    let echoed = echoed.output().unwrap();
    assert!(
        echoed.stdout == bytes,
        "{}",
        String::from_utf8_lossy(&echoed.stderr)
    );
    let report = start(&["doctor", "--image", DEBIAN_12]).ok();
    assert!(report.contains("docker as podman"), "{report}");
}

#[test]
#[ignore = "needs Podman"]
fn the_package_podman_docker_is_podman() {
    let scratch = scratch().with_worktree();
    std::fs::create_dir(scratch.path("bin")).unwrap();
    symlink(
        engine::tool("podman-docker/usr/bin/docker"),
        scratch.path("bin/docker"),
    )
    .unwrap();
    works_as_podman(&scratch, |args| cofferdam(&scratch, args));
}

#[test]
#[ignore = "needs Podman"]
fn dockers_command_on_podmans_socket_is_podman() {
    let scratch = scratch().with_worktree();
    let url = format!("unix://{}", scratch.path("podman.sock").display());
    let mut service = scratch.command("podman");
    let _service = Service(
        service
            .args(["system", "service", "--time=0", &url])
            .spawn()
            .unwrap(),
    );
    eventually("Podman listens", || scratch.path("podman.sock").exists());
    let start = |args: &[&str]| {
        let mut command = cofferdam(&scratch, args);
        command.env("DOCKER_HOST", &url);
        command
    };

    std::fs::create_dir(scratch.path("alone")).unwrap();
    for program in ["docker", "git"] {
        symlink(
            which::which(program).unwrap(),
            scratch.path("alone").join(program),
        )
        .unwrap();
    }
    let mut alone = start(&["run", "--image", DEBIAN_12, "--", "true"]);
    let alone = alone.env("PATH", scratch.path("alone")).finish();
    assert!(
        alone
            .failed(125, "engine_missing")
            .contains("Podman's socket")
    );
    works_as_podman(&scratch, start);
}
