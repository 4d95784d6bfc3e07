//! A throwaway home and project folder, with commands that see nothing of the real user's.

use std::ffi::OsStr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;

use crate::Finish;
use crate::engine::docker;

/// What a command needs to find its programs and the engine.
const INHERITED: [&str; 8] = [
    "PATH",
    "DOCKER_HOST",
    "DOCKER_CONTEXT",
    "CONTAINERS_CONF",
    "CONTAINERS_STORAGE_CONF",
    "XDG_RUNTIME_DIR",
    "COFFERDAM_BUILD_NETWORK",
    "COFFERDAM_TRANSPORT",
];

/// Holds `home`, and `work`, where commands start.
pub struct Scratch {
    _folder: TempDir,
    root: PathBuf,
    binary: PathBuf,
    pub(crate) engine: String,
}

impl Scratch {
    pub fn new(binary: impl Into<PathBuf>) -> Self {
        Self::new_in(env::temp_dir(), binary)
    }

    pub fn new_in(parent: impl AsRef<Path>, binary: impl Into<PathBuf>) -> Self {
        let folder = tempfile::Builder::new()
            .prefix("cofferdam-test-")
            .tempdir_in(parent)
            .unwrap();
        let scratch = Self {
            root: folder.path().canonicalize().unwrap(),
            _folder: folder,
            binary: binary.into(),
            engine: crate::engine::name(),
        };
        fs::create_dir(scratch.path("work")).unwrap();
        scratch.write(
            "home/.gitconfig",
            "[user]\nname = Test User\nemail = test@example.invalid\n[init]\ndefaultBranch = main\n",
        );
        match crate::engine::is_native() {
            true => scratch.on_native(),
            false => scratch,
        }
    }

    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.root.join(relative)
    }

    /// Writes a file, and the folders above it.
    pub fn write(&self, relative: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn write_program(&self, relative: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.write(relative, content);
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    #[track_caller]
    pub fn read(&self, relative: impl AsRef<Path>) -> String {
        fs::read_to_string(self.path(relative)).unwrap()
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.path("work")).env_clear();
        command.envs(
            INHERITED
                .iter()
                .filter_map(|name| Some((name, env::var_os(name)?))),
        );
        command
            .env("HOME", self.path("home"))
            .env("GIT_CONFIG_NOSYSTEM", "1")
            // No test asks a vendor's site.
            .env("COFFERDAM_MIRROR", "none")
            // Each test has a cache of its own, and would download its agent again.
            .env("npm_config_registry", "none")
            .env("COFFERDAM_ENGINE", &self.engine);
        // Contexts and plugins are found through the real home. Podman refuses a folder with no
        // file.
        let docker_config = env::var_os("DOCKER_CONFIG").map(PathBuf::from);
        command.envs(
            docker_config
                .or_else(|| Some(env::home_dir()?.join(".docker")))
                .filter(|_| crate::engine::name() != "podman")
                .map(|dir| ("DOCKER_CONFIG", dir)),
        );
        command
    }

    pub fn cofferdam(&self, args: &[&str]) -> Command {
        let mut command = self.command(&self.binary);
        command.args(args);
        command
    }

    /// Runs the host's git in a folder of the scratch space, and returns its output.
    #[track_caller]
    pub fn git(&self, folder: impl AsRef<Path>, args: &[&str]) -> String {
        self.command("git")
            .current_dir(self.path(folder))
            .args(args)
            .ok()
    }

    /// Makes the repository `main`, with one commit, and `work` as its linked worktree on the
    /// branch `task`.
    pub fn with_worktree(self) -> Self {
        self.write("main/README", "one\n");
        self.git("main", &["init", "-q"]);
        self.git("main", &["add", "."]);
        self.git("main", &["commit", "-qm", "first"]);
        self.git("main", &["worktree", "add", "-q", "-b", "task", "../work"]);
        self
    }
}

/// Removes the containers and volumes that a test's sandboxes left.
impl Drop for Scratch {
    fn drop(&mut self) {
        if self.engine == "native" {
            return self.remove_native_files();
        }
        let sandboxes = fs::read_dir(self.path("home/.local/state/cofferdam/sandboxes"))
            .into_iter()
            .flatten()
            .flatten();
        let mut has_volumes = false;
        for record in
            sandboxes.filter_map(|folder| fs::read(folder.path().join("sandbox.json")).ok())
        {
            let record: serde_json::Value = serde_json::from_slice(&record).unwrap_or_default();
            has_volumes |= record["has_volumes"] == true;
            let services = record["services"]
                .as_object()
                .into_iter()
                .flat_map(|it| it.values());
            for container in services
                .chain([&record["container"]])
                .filter_map(|it| it.as_str())
            {
                let _ = docker(&["rm", "--force", "--volumes", container]).output();
            }
        }
        if has_volumes {
            let _ = docker(&["volume", "rm", "--force"])
                .args(self.volumes())
                .output();
        }
    }
}
