//! Pulls and pushes, against the real `docker-registry` on loopback.

#![cfg(target_os = "linux")]
#![cfg(test)]

mod common;

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command};
use std::thread;
use std::time::{Duration, Instant};

use cofferdam_registry::Remote;
use common::*;
use serde_json::json;

/// The password is `secret`.
const USERS: &str = "me:$2y$04$cofferdamcofferdamcofednXD/ZjLd.Oqpdrkj0LHPFKDXfo4Zl6\n";

struct Registry {
    process: Child,
    address: String,
    bench: Bench,
}

impl Registry {
    fn start(wants_login: bool) -> Self {
        let bench = Bench::new();
        let (store, users) = (bench.path("store"), bench.path("users"));
        let mut settings = json!({
            "version": "0.1",
            "http": { "addr": "127.0.0.1:0" },
            "storage": { "filesystem": { "rootdirectory": store } },
        });
        if wants_login {
            fs::write(&users, USERS).unwrap();
            settings["auth"] = json!({ "htpasswd": { "realm": "test", "path": users } });
        }
        fs::write(bench.path("settings.yml"), settings.to_string()).unwrap();
        let log = File::create(bench.path("log")).unwrap();
        let mut command = Command::new("docker-registry");
        command.arg("serve").arg(bench.path("settings.yml"));
        let process = command
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .spawn()
            .unwrap();
        let mut registry = Self {
            process,
            address: String::new(),
            bench,
        };
        loop {
            let log = registry.log();
            assert!(registry.process.try_wait().unwrap().is_none(), "{log}");
            if let Some((address, _)) = log
                .split_once("listening on ")
                .and_then(|it| it.1.split_once('"'))
            {
                address.clone_into(&mut registry.address);
                return registry;
            }
            thread::sleep(Duration::from_millis(10));
        }
    }

    fn log(&self) -> String {
        fs::read_to_string(self.bench.path("log")).unwrap()
    }

    fn name(&self, version: &str) -> String {
        format!("{}/app{version}", self.address)
    }

    /// Returns its manifest.
    fn put(&self, tag: &str, config: &[u8], blobs: &[&[u8]]) -> Vec<u8> {
        let remote = Remote::for_push(&self.address, "app", None).unwrap();
        for blob in blobs.iter().chain([&config]) {
            let mut file = tempfile::tempfile().unwrap();
            file.write_all(blob).unwrap();
            remote.upload(&digest(blob), &file).unwrap();
        }
        let manifest = manifest(config, blobs);
        remote.put_manifest(tag, &manifest).unwrap();
        manifest
    }

    /// Returns its digest.
    fn put_index(&self, tag: &str, offers: &[(&str, &[u8])]) -> String {
        let offers = offers.iter().map(|(architecture, manifest)| {
            let mut offer = descriptor("manifest.v1+json", manifest);
            offer["platform"] = json!({ "os": "linux", "architecture": architecture });
            offer
        });
        let index = json!({ "schemaVersion": 2, "manifests": Vec::from_iter(offers) }).to_string();
        let request = format!(
            "PUT /v2/app/manifests/{tag} HTTP/1.0\r\nHost: {}\r\nContent-Length: {}\r\n\
             Content-Type: application/vnd.oci.image.index.v1+json\r\n\r\n{index}",
            self.address,
            index.len()
        );
        let (mut stream, mut answer) = (TcpStream::connect(&self.address).unwrap(), String::new());
        stream.write_all(request.as_bytes()).unwrap();
        stream.read_to_string(&mut answer).unwrap();
        assert!(answer.contains(" 201 "), "{answer}");
        digest(index.as_bytes())
    }

    fn tamper(&self, blob: &[u8], content: &[u8]) {
        let digits = &digest(blob)[7..];
        let file = format!(
            "store/docker/registry/v2/blobs/sha256/{}/{digits}/data",
            &digits[..2]
        );
        fs::write(self.bench.path(&file), content).unwrap();
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[test]
fn an_index_leads_to_this_machines_layers_in_each_compression() {
    let (registry, bench) = (Registry::start(false), Bench::new());
    let [a, b, c] = ["a", "b", "c"].map(|mark| tar(&[("f", mark)]));
    let ours = registry.put("ours", &config(&[&a, &b, &c]), &[&gzip(&a), &zstd(&b), &c]);
    let other = registry.put("other", &config(&[&c]), &[&c]);
    let index = registry.put_index("1", &[("mips", &other), ("amd64", &ours), ("arm64", &ours)]);
    let (depot, name) = (&bench.depot, registry.name(":1"));
    let image = with_progress(|progress| depot.pull(&name, None, progress)).unwrap();
    assert_eq!(image.id, digest(&config(&[&a, &b, &c])));
    assert_eq!(
        String::from_iter(image.layers.iter().map(|key| bench.read(key, "f"))),
        "abc"
    );
    let pinned = registry.name(&format!("@{index}"));
    assert_eq!(depot.find(&pinned).unwrap().unwrap(), image);

    registry.put("1", &config(&[&a]), &[&zstd(&a)]);
    assert_eq!(depot.find(&name).unwrap().unwrap(), image);
    assert_eq!(
        depot.pull(&name, None, QUIET).unwrap().layers,
        image.layers[..1]
    );
    assert_eq!(depot.pull(&pinned, None, QUIET).unwrap().id, image.id);
    assert_eq!(bench.unpacks(), 3);

    registry.put_index("foreign", &[("mips", &other)]);
    assert_eq!(
        code(depot.pull(&registry.name(":foreign"), None, QUIET)),
        "image_platform"
    );
    assert!(
        depot
            .pull(&registry.name(":none"), None, QUIET)
            .unwrap_err()
            .is_not_found()
    );
}

#[test]
fn what_does_not_match_its_digest_never_becomes_visible() {
    let (registry, bench) = (Registry::start(false), Bench::new());
    let (good, evil) = (tar(&[("f", "good")]), tar(&[("f", "evil")]));
    let pull = |version: &str| bench.depot.pull(&registry.name(version), None, QUIET);
    let config = config(&[&good]);
    let lying = registry.put("lying", &config, &[&evil]);
    assert_eq!(code(pull(":lying")), "image_digest_mismatch");

    let manifest = registry.put("1", &config, &[&good]);
    let pinned = format!("@{}", digest(&manifest));
    let other_config = String::from_utf8_lossy(&config)
        .replace("A=b", "A=c")
        .into_bytes();
    for (blob, forged, expected) in [
        (&good, &evil, "image_digest_mismatch"),
        (&good, &good.repeat(100), "image_invalid"),
        (&config, &other_config, "image_digest_mismatch"),
        (&manifest, &lying, "image_digest_mismatch"),
    ] {
        registry.tamper(blob, forged);
        assert_eq!(code(pull(&pinned)), expected);
        assert_eq!(
            ["layers", "drafts", "images"].map(|it| bench.count(it)),
            [0; 3]
        );
        registry.tamper(blob, blob);
    }
    pull(&pinned).unwrap();
}

#[test]
fn racing_pulls_fetch_a_layer_once() {
    let (registry, bench) = (Registry::start(false), Bench::new());
    let layer = tar(&[("f", "1")]);
    registry.put("1", &config(&[&layer]), &[&layer]);
    let pulls = [(); 4].map(|()| bench.program("pull", &registry.name(":1")).spawn().unwrap());
    for mut pull in pulls {
        assert!(pull.wait().unwrap().success());
    }
    let request = format!("\"GET /v2/app/blobs/{} ", digest(&layer));
    assert_eq!(
        (registry.log().matches(&request).count(), bench.unpacks()),
        (1, 1)
    );
}

#[test]
fn an_image_is_pushed_and_pulled_with_the_users_login() {
    let (registry, from, to) = (Registry::start(true), Bench::new(), Bench::new());
    let mut noise = vec![0; 1 << 20];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    let (name, layers) = (
        registry.name(":1"),
        [tar(&[("f", &noise)]), tar(&[(".wh.g", "")])],
    );
    from.import(&saved(&[&layers[0], &layers[1]]), &name)
        .unwrap();
    let run = |bench: &Bench, verb, password: &str| {
        let logins =
            json!({ "auths": { &registry.address: { "username": "me", "password": password } } });
        fs::write(bench.path("config.json"), logins.to_string()).unwrap();
        let output = bench
            .program(verb, &name)
            .env("DOCKER_CONFIG", bench.path(""))
            .output();
        String::from_utf8(output.unwrap().stderr).unwrap()
    };
    for (bench, verb) in [(&from, "push"), (&to, "pull")] {
        assert!(run(bench, verb, "wrong").starts_with("registry_denied"));
        assert_eq!(run(bench, verb, "secret"), "");
    }
    let [pushed, pulled] = [&from, &to].map(|bench| bench.depot.find(&name).unwrap().unwrap());
    assert_eq!(
        (pushed.digests.len(), &pushed.digests),
        (1, &pulled.digests)
    );
    assert_eq!(pushed.config["config"], pulled.config["config"]);
    let file = |at: usize, name| to.depot.layer_folder(&pulled.layers[at]).join(name);
    assert!(fs::read(file(0, "f")).unwrap() == noise && file(1, "g").exists());
}

#[test]
fn a_silent_registry_is_given_up_at_the_deadline() {
    let (silent, bench) = (TcpListener::bind("127.0.0.1:0").unwrap(), Bench::new());
    let (name, began) = (
        format!("{}/app", silent.local_addr().unwrap()),
        Instant::now(),
    );
    let outcome = bench
        .depot
        .pull(&name, Some(began + Duration::from_millis(200)), QUIET);
    assert_eq!(code(outcome), "registry_unreachable");
    assert!(began.elapsed() < Duration::from_secs(20));
}
