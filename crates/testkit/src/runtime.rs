//! What the runtime under test has of a scratch user's: an engine is asked, and the native runtime's files are read.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::engine::{self, docker};
use crate::{Finish, Scratch, signal};

const CONTAINERS: &str = "home/.cache/cofferdam/containers";
const IMAGES: &str = "home/.cache/cofferdam/images";
const SANDBOXES: &str = "home/.local/state/cofferdam/sandboxes";
const VOLUMES: &str = "home/.local/state/cofferdam/volumes";

impl Scratch {
    /// Its commands use the native runtime, whichever is under test. As an engine's are, the images
    /// are shared by all tests.
    pub fn on_native(mut self) -> Self {
        self.engine = "native".into();
        let shared = engine::tool(&format!("native/{}", rustix::process::geteuid().as_raw()));
        fs::create_dir_all(&shared).unwrap();
        fs::create_dir_all(self.path(IMAGES).with_file_name("")).unwrap();
        if !self.path(IMAGES).is_symlink() {
            std::os::unix::fs::symlink(shared, self.path(IMAGES)).unwrap();
        }
        self
    }

    /// From now on. The native runtime's `prune` would take the bases of other tests.
    pub fn with_own_images(self) -> Self {
        if self.is_native() {
            fs::remove_file(self.path(IMAGES)).unwrap();
        }
        self
    }

    fn is_native(&self) -> bool {
        self.engine == "native"
    }

    /// Those of a sandbox, running or not.
    pub fn containers(&self, sandbox: &str) -> Vec<String> {
        let state = self.path(SANDBOXES).join(sandbox);
        if self.is_native() {
            let is_its = |name: &String| {
                let blueprint = self.container(name).unwrap_or_default();
                blueprint["state"].as_str() == state.to_str()
            };
            return names(&self.path(CONTAINERS)).filter(is_its).collect();
        }
        let filter = format!("label=dev.cofferdam.state={}", state.display());
        let listed = docker(&["ps", "--all", "--quiet", "--filter", &filter]).ok();
        listed.lines().map(Into::into).collect()
    }

    /// All that the runtime says of it, in its own form. `None` if there is no such container.
    pub fn container(&self, name: &str) -> Option<Value> {
        match self.is_native() {
            true => read(&self.container_folder(name).join("blueprint.json")),
            false => first(&["container", "inspect", name]),
        }
    }

    /// Where the native runtime keeps it.
    pub fn container_folder(&self, name: &str) -> PathBuf {
        self.path(CONTAINERS).join(name)
    }

    pub fn kill_container(&self, name: &str) {
        if self.is_native() {
            let guest = self.read(self.container_folder(name).join("pid"));
            return signal(guest.parse().unwrap(), rustix::process::Signal::KILL);
        }
        docker(&["kill", name]).ok();
    }

    /// The member `config` of its configuration. `None` if there is no such image.
    pub fn image(&self, id: &str) -> Option<Value> {
        match self.is_native() {
            true => Some(self.stored(id)?.1["config"]["config"].take()),
            false => Some(first(&["image", "inspect", id])?["Config"].take()),
        }
    }

    /// All that the runtime says of an image and of how it was made.
    pub fn image_history(&self, id: &str) -> String {
        if self.is_native() {
            return self.stored(id).unwrap().1.to_string();
        }
        docker(&["image", "inspect", id]).ok() + &docker(&["history", "--no-trunc", id]).ok()
    }

    /// Files or folders that hold all of an image's content.
    pub fn image_files(&self, id: &str) -> Vec<PathBuf> {
        if !self.is_native() {
            let archive = self.path("image.tar");
            docker(&["save", id, "--output"]).arg(&archive).ok();
            return vec![archive];
        }
        let (store, record) = self.stored(id).unwrap();
        let keys = record["layers"].as_array().unwrap().iter();
        keys.map(|key| store.join("layers").join(key.as_str().unwrap()))
            .collect()
    }

    fn stored(&self, id: &str) -> Option<(PathBuf, Value)> {
        let file = format!("images/{}.json", id.trim_start_matches("sha256:"));
        let mut stores = names(&self.path(IMAGES)).map(|name| self.path(IMAGES).join(name));
        stores.find_map(|store| Some((store.clone(), read(&store.join(&file))?)))
    }

    /// Those that belong to this user's sandboxes.
    pub fn volumes(&self) -> Vec<String> {
        let digest = Sha256::digest(self.path(SANDBOXES).as_os_str().as_encoded_bytes());
        let start = format!("cofferdam-{:.8}-", format!("{digest:x}"));
        let mut all = Vec::from_iter(names(&self.path(VOLUMES)));
        if !self.is_native() {
            let listed = docker(&["volume", "ls", "--quiet"]).output();
            let listed = listed.map(|it| it.stdout).unwrap_or_default();
            all.extend(String::from_utf8_lossy(&listed).lines().map(Into::into));
        }
        all.retain(|it| it.starts_with(&start));
        all
    }

    /// Its files may belong to subordinate ids, or be closed to their owner.
    pub(crate) fn remove_native_files(&self) {
        let _ = self.cofferdam(&["stop", "--all"]).output();
        let folders = [CONTAINERS, IMAGES, VOLUMES].map(|it| self.path(it));
        for ids in [&["--map-auto"][..], &[]] {
            let mut remove = self.command("unshare");
            remove.args(ids).args(["--map-root-user", "rm", "-rf"]);
            let _ = remove.args(&folders).current_dir("/").output();
        }
    }
}

fn names(folder: &Path) -> impl Iterator<Item = String> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|it| it.file_name().into_string().unwrap())
}

fn read(file: &Path) -> Option<Value> {
    serde_json::from_slice(&fs::read(file).ok()?).ok()
}

fn first(question: &[&str]) -> Option<Value> {
    let answer = docker(question).finish();
    (answer.status == Some(0)).then(|| answer.json()[0].take())
}
