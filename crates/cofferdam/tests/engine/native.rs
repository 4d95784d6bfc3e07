//! The native runtime, whichever is under test: when it is chosen, what it refuses, and `doctor`.

mod advisories;
mod builds;
mod images;
mod walls;

use std::os::unix::fs::symlink;
use std::process::Command;
use std::{env, fs};

use cofferdam_testkit::engine::DEBIAN_12;
use cofferdam_testkit::{Finish, Scratch, under};
use serde_json::json;

const ENGINES: [&str; 4] = ["buildah", "container", "docker", "podman"];

/// Makes `NAME.tar`, an image of one layer, from the folder `NAME`.
const PACK: &str = r#"tar --owner=0 --group=0 -cf ../layer.tar . && cd ..
    printf '{"os": "linux", "architecture": "%s", "config": {"Env": ["PATH=/bin"]},
        "rootfs": {"type": "layers", "diff_ids": ["sha256:%.64s"]}}' "${ARCHITECTURE-}" "$(sha256sum layer.tar)" >config.json
    echo '[{"Config": "config.json", "Layers": ["layer.tar"]}]' >manifest.json
    tar -cf "$0.tar" manifest.json config.json layer.tar"#;

fn scratch() -> Scratch {
    crate::scratch().on_native()
}

/// The name of an archive of BusyBox, in whose root `change` has run.
fn small_image(scratch: &Scratch, name: &str, change: &str) -> String {
    let script = format!(
        "mkdir -p $0/bin; cd $0; cp /bin/busybox bin/
        for name in $(bin/busybox --list); do [ -e bin/$name ] || ln -s busybox bin/$name; done
        {change}
        {PACK}"
    );
    let mut shell = scratch.command("sh");
    shell.current_dir(scratch.path(""));
    shell.args(["-ec", &script, name]).ok();
    format!("docker-archive:{}.tar", scratch.path(name).display())
}

fn run(scratch: &Scratch, image: &str, options: &[&str], script: &str) -> Command {
    let mut command = scratch.cofferdam(&["run", "--net=none", "--image", image]);
    command.args(options).args(["--", "sh", "-c", script]);
    command
}

/// A PATH that has every program but these.
fn path_without(scratch: &Scratch, absent: &[&str]) -> std::path::PathBuf {
    let folder = scratch.path(format!("without-{}", absent.join("-")));
    if fs::create_dir(&folder).is_ok() {
        let path = env::var_os("PATH").unwrap();
        let programs = env::split_paths(&path)
            .flat_map(fs::read_dir)
            .flatten()
            .flatten();
        for program in programs.filter(|it| absent.iter().all(|name| it.file_name() != *name)) {
            // The first of a name counts.
            let _ = symlink(program.path(), folder.join(program.file_name()));
        }
    }
    folder
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Ids {
    /// Subordinate ids, or root's.
    Many,
    One,
}

impl Ids {
    const BOTH: [Self; 2] = [Self::Many, Self::One];

    fn give(self, scratch: &Scratch, command: &mut Command) -> Command {
        if self == Self::Many {
            return under(&["env"], command);
        }
        command.env("PATH", path_without(scratch, &["newuidmap"]));
        match rustix::process::geteuid().is_root() {
            true => under(&["unshare", "--map-user=1234", "--map-group=1234"], command),
            false => under(&["env"], command),
        }
    }
}

#[test]
fn it_is_the_default_with_no_engine_and_the_hint_for_one_that_is_down() {
    let scratch = scratch().with_own_images().with_worktree();
    let image = small_image(&scratch, "small", "");
    let unchosen = |absent: &[&str]| {
        let mut command = run(&scratch, &image, &["--rm"], "echo inside");
        let nowhere = format!("unix://{}", scratch.path("absent.sock").display());
        (command.env_remove("COFFERDAM_ENGINE"))
            .env("PATH", path_without(&scratch, absent))
            .env("DOCKER_HOST", nowhere)
            .finish()
    };
    assert_eq!(unchosen(&ENGINES).ok(), "inside");
    let down = unchosen(&["podman"]);
    assert!(down.failed(125, "engine_down").contains("--engine native"));
}

#[test]
fn what_it_cannot_do_is_refused_by_name_before_any_work() {
    let scratch = scratch().with_own_images().with_worktree();
    let image = small_image(&scratch, "small", "");
    scratch.write_feature("a", json!({}), "true");
    scratch.write(
        "work/compose.yaml",
        "services: {db: {image: localhost/absent}}",
    );
    let attempt = |option: &str| {
        let mut command = scratch.cofferdam(&["run", "--base", &image, "--feature=./a", option]);
        command.args(["--", "true"]).env_remove("XDG_RUNTIME_DIR");
        Ids::One.give(&scratch, &mut command).finish()
    };
    for (option, code, named) in [
        ("--nested-docker", "engine_unsupported", "--nested-docker"),
        ("--net=direct", "engine_unsupported", "--net direct"),
        ("--runtime=runsc", "engine_unsupported", "--runtime"),
        ("--gpus=all", "engine_unsupported", "--gpus"),
        ("--engine-arg=--init", "engine_unsupported", "--engine-arg"),
        (
            "--device=/dev/zero:r",
            "engine_unsupported",
            "permissions in --device",
        ),
        ("--memory=1g", "limit_unenforced", "--memory"),
        ("--cpus=1", "limit_unenforced", "--cpus"),
        (
            "--sudo",
            "engine_unsupported",
            "sudo needs a second user id",
        ),
        (
            "--compose=compose.yaml",
            "engine_unsupported",
            "a service needs a second user id",
        ),
    ] {
        let outcome = attempt(option);
        assert!(outcome.failed(125, code).contains(named), "{outcome:#?}");
        assert!(
            !scratch.path("home/.cache/cofferdam/images").exists(),
            "{option}"
        );
    }
    attempt("--rm").ok();
    assert!(scratch.path("home/.cache/cofferdam/images").exists());
}

#[test]
fn doctor_finds_every_promise_kept() {
    for ids in Ids::BOTH {
        let scratch = scratch();
        let mut doctor = scratch.cofferdam(&["doctor", "--image", DEBIAN_12]);
        let shown = ids.give(&scratch, &mut doctor).ok();
        assert_eq!(shown.contains("with one id"), ids == Ids::One, "{shown}");
        assert!(shown.contains("pass  lifeline"), "{shown}");
    }
}

#[test]
fn doctor_prints_the_cure_where_user_namespaces_are_refused() {
    let scratch = scratch();
    // The setting is that of the new namespace alone.
    let closed = r#"echo 0 >/proc/sys/user/max_user_namespaces && exec "$0" "$@""#;
    let starter = ["unshare", "--map-root-user", "sh", "-c", closed];
    let outcome = under(&starter, &scratch.cofferdam(&["doctor"])).finish();
    assert_eq!(outcome.status, Some(1));
    crate::services::assert_has(
        &outcome.stdout,
        &["cannot make a user namespace", "| sudo tee /etc/"],
    );
}

#[test]
fn a_service_runs_as_its_own_user_on_a_volume_that_the_image_fills() {
    let scratch = scratch().with_own_images().with_worktree();
    let image = small_image(&scratch, "small", "mkdir -m 777 www; echo first >www/page");
    fs::copy(scratch.path("small.tar"), scratch.path("work/small.tar")).unwrap();
    let service = json!({
        "image": "docker-archive:small.tar", "user": "70:70", "volumes": ["pages:/www"],
        "command": ["sh", "-c", "id -u >>/www/starts; exec httpd -f -h /www"],
        "healthcheck": {"test": "wget -Y off -qO- 127.0.0.1/page", "interval": "1s"},
    });
    let stack = json!({"services": {"web": service}, "volumes": {"pages": {}}});
    scratch.write("work/compose.yaml", stack.to_string());
    let script = "wget -Y off -qO- web/page web/starts";
    let visit = || run(&scratch, &image, &["--compose=compose.yaml"], script).ok();
    assert_eq!([visit(), visit()], ["first\n70", "first\n70\n70"]);
}
