//! `build --push`, against a real registry on the engine's loopback.

use std::process::{Child, Command};
use std::{env, fs};

use cofferdam_testkit::engine::docker;
use cofferdam_testkit::{Finish, Scratch, eventually};

use super::{Flavour, answer, build, salt};
use crate::scratch;

struct Registry {
    process: Child,
    address: String,
}

impl Registry {
    fn start(scratch: &Scratch) -> Self {
        let store = scratch.path("store");
        let config = format!(
            "version: 0.1\nhttp: {{addr: '127.0.0.1:0'}}\nstorage: {{filesystem: {{rootdirectory: {store:?}}}}}"
        );
        let has_own_loopback = docker(&[]).get_program() == "docker";
        let mut command = Command::new("env");
        if let Some(namespace) = env::var("COFFERDAM_TEST_NETNS").ok().filter(|_| has_own_loopback) {
            command.args(["nsenter", &format!("--net={namespace}")]);
        }
        let log = fs::File::create(scratch.path("registry.log")).unwrap();
        command.args(["docker-registry", "serve"]).arg(scratch.write("registry.yml", config));
        let process = command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
        let mut registry = Self { process, address: String::new() };
        eventually("the registry listens", || {
            let log = scratch.read("registry.log");
            assert!(registry.process.try_wait().unwrap().is_none(), "{log}");
            let address = log.split_once("listening on ").and_then(|(_, rest)| rest.split_once('"'));
            address.map(|(address, _)| registry.address = address.to_owned()).is_some()
        });
        // Docker speaks plain HTTP to loopback by itself. Podman has to be told.
        let insecure = format!("[[registry]]\nlocation = {:?}\ninsecure = true\n", registry.address);
        scratch.write("home/.config/containers/registries.conf", insecure);
        registry
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[test]
fn a_push_gives_the_registrys_digest_and_happens_once() {
    let scratch = scratch();
    let registry = Registry::start(&scratch);
    scratch.write("work/file", salt());
    scratch.write("work/Dockerfile", "FROM scratch\nCOPY file /\n");
    let push = |name: &str| {
        let repository = format!("{}/{name}", registry.address);
        build(
            &scratch,
            Flavour::Classic,
            &["--dockerfile", "Dockerfile", "--user", "7", "--push", &repository],
        )
        .finish()
    };
    let uploads = || scratch.read("registry.log").matches("\"PUT ").count();

    let first = push("team/image");
    let short = &answer(&first).0["sha256:".len()..][..12];
    let tags = "store/docker/registry/v2/repositories/team/image/_manifests/tags";
    let stored = scratch.read(format!("{tags}/{short}/current/link"));
    let pushed = &first.json()["pushed"];
    assert_eq!(pushed["digest"], format!("{}/team/image@{stored}", registry.address));
    assert_eq!(pushed["skipped"], false);

    let before = uploads();
    let second = &push("team/image").json()["pushed"];
    assert_eq!((&second["digest"], &second["skipped"]), (&pushed["digest"], &true.into()));
    assert!(before > 0 && uploads() == before);

    // The engine still remembers the digest that the registry has lost.
    fs::remove_dir_all(scratch.path(tags)).unwrap();
    assert_eq!(push("team/image").json()["pushed"]["skipped"], false);
    let other = &push("other").json()["pushed"];
    assert!(other["digest"].as_str().unwrap().starts_with(&format!("{}/other@sha256:", registry.address)));
    assert_eq!(push("team/image:tagged").json()["error"]["code"], "invalid_tag");

    let repository = format!("{}/team/image", registry.address);
    drop(registry);
    let unreachable =
        build(&scratch, Flavour::Classic, &["--base", &answer(&first).0, "--push", &repository]).finish();
    assert_eq!(unreachable.json()["error"]["code"], "push_failed");
}
