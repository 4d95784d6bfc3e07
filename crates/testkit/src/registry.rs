//! A real OCI registry on loopback. It keeps its content in `store`, and logs to `registry.log`.

use std::os::unix::fs::MetadataExt;
use std::process::{Child, Command};
use std::{env, fs};

use crate::{Scratch, engine, eventually};

pub struct Registry {
    process: Child,
    /// As `127.0.0.1:PORT`.
    pub address: String,
}

impl Registry {
    /// On the loopback of this process.
    pub fn start(scratch: &Scratch) -> Self {
        Self::start_in(scratch, None)
    }

    /// On the loopback that the engine pushes from.
    pub fn for_engine(scratch: &Scratch) -> Self {
        let inode = |path: &str| fs::metadata(path).unwrap().ino();
        let is_elsewhere = |namespace: &String| {
            engine::name() == "docker" && inode(namespace) != inode("/proc/self/ns/net")
        };
        let namespace = env::var("COFFERDAM_TEST_NETNS").ok().filter(is_elsewhere);
        let registry = Self::start_in(scratch, namespace);
        // Docker speaks plain HTTP to loopback by itself. Podman has to be told.
        let insecure = format!(
            "[[registry]]\nlocation = {:?}\ninsecure = true\n",
            registry.address
        );
        scratch.write("home/.config/containers/registries.conf", insecure);
        registry
    }

    fn start_in(scratch: &Scratch, namespace: Option<String>) -> Self {
        let store = scratch.path("store");
        let config = format!(
            "version: 0.1\nhttp: {{addr: '127.0.0.1:0'}}\nstorage: {{filesystem: {{rootdirectory: {store:?}}}}}"
        );
        let mut command = Command::new("env");
        command.args(
            namespace
                .iter()
                .flat_map(|namespace| ["nsenter".into(), format!("--net={namespace}")]),
        );
        let log = fs::File::create(scratch.path("registry.log")).unwrap();
        command
            .args(["docker-registry", "serve"])
            .arg(scratch.write("registry.yml", config));
        let process = command
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .spawn()
            .unwrap();
        let mut registry = Self {
            process,
            address: String::new(),
        };
        eventually("the registry listens", || {
            let log = scratch.read("registry.log");
            assert!(registry.process.try_wait().unwrap().is_none(), "{log}");
            let address = log
                .split_once("listening on ")
                .and_then(|(_, rest)| rest.split_once('"'));
            address
                .map(|(address, _)| registry.address = address.to_owned())
                .is_some()
        });
        registry
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
