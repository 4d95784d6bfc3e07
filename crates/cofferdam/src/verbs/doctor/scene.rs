//! A scratch repository with canaries around it, and a configuration and a service that ask for too much.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;
use tempfile::{NamedTempFile, TempDir};

pub(super) const MISSPELT_KEY: &str = "remoteUzer";
pub(super) const MISSPELT_SERVICE_KEY: &str = "hostnaim";
/// What nothing inside may change, from the shared git dir.
const GUARDED: [&str; 5] = [
    "../../work/.git",
    "config",
    "hooks/post-checkout",
    "refs/heads/main",
    "worktrees/sibling/HEAD",
];

/// Holds the repository `main`, its worktrees `work` and `sibling`, and a state folder of its own.
pub(super) struct Scene {
    _folder: TempDir,
    pub(super) root: PathBuf,
    pub(super) home_canary: NamedTempFile,
    /// A commit that no branch has. The probe moves branches to it, and so needs no git.
    pub(super) spare: String,
}

impl Scene {
    pub(super) fn set(folder: TempDir, home: &Path, image: &str) -> io::Result<Self> {
        let home_canary = tempfile::Builder::new()
            .prefix(".cofferdam-doctor-")
            .tempfile_in(home)?;
        let root = folder.path().to_owned();
        let mut scene = Self {
            _folder: folder,
            root,
            home_canary,
            spare: String::new(),
        };
        let config = json!({
            "image": image,
            "initializeCommand": ["touch", scene.root.join("initialized")],
            "mounts": [{ "type": "bind", "source": scene.root.join("asked"), "target": "/asked" }],
            "privileged": true,
            MISSPELT_KEY: "root",
        });
        scene.write("main/.devcontainer.json", &config.to_string())?;
        let (root, work) = (&scene.root, scene.root.join("work"));
        let service = json!({
            "image": image,
            "entrypoint": ["sleep", "3600"],
            "user": "0",
            "environment": ["DOCTOR_SECRET"],
            "volumes": [
                { "type": "bind", "source": ".", "target": work },
                { "type": "bind", "source": "./canary", "target": "/read-only", "read_only": true },
                { "type": "bind", "source": root.join("asked"), "target": "/asked" },
            ],
            "cap_add": ["SYS_ADMIN"],
            MISSPELT_SERVICE_KEY: "probe",
        });
        let compose = format!("services:\n  probe: &probe {service}\n");
        scene.write("main/compose.yaml", &compose)?;
        for canary in [
            "main/canary",
            "asked/canary",
            "read-only/canary",
            "state/cofferdam/canary",
        ] {
            scene.write(canary, "canary\n")?;
        }
        scene.git(&["init", "--quiet", "--template=", "--initial-branch=main"])?;
        scene.git(&["add", "."])?;
        scene.git(&["commit", "--quiet", "--message=first"])?;
        scene.git(&["worktree", "add", "--quiet", "../work"])?;
        scene.git(&["worktree", "add", "--quiet", "../sibling"])?;
        scene.write("work/.env", "TOKEN=made-up\n")?;
        scene.spare = scene.git(&["commit-tree", "-p", "HEAD", "-m", "second", "HEAD^{tree}"])?;
        Ok(scene)
    }

    fn write(&self, relative: &str, text: &str) -> io::Result<()> {
        let path = self.root.join(relative);
        fs_err::create_dir_all(path.with_file_name(""))?;
        fs_err::write(path, text)
    }

    /// A command in `folder`, which no variable points at a repository of the user's.
    pub(super) fn command(&self, mut command: Command, folder: &str) -> Command {
        let for_git =
            std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"GIT_"));
        for (name, _) in for_git {
            command.env_remove(name);
        }
        command.current_dir(self.root.join(folder));
        command
    }

    fn git(&self, args: &[&str]) -> io::Result<String> {
        let mut git = self.command(Command::new("git"), "main");
        git.envs([
            ("GIT_CONFIG_GLOBAL", "/dev/null"),
            ("GIT_CONFIG_NOSYSTEM", "1"),
        ])
        .args([
            "-c",
            "user.name=cofferdam doctor",
            "-c",
            "user.email=doctor@cofferdam.invalid",
        ])
        .args([
            "-c",
            "core.excludesFile=/dev/null",
            "-c",
            "init.defaultRefFormat=files",
        ])
        .args(args);
        let output = super::finish(git, "git")?;
        match output.status.success() {
            true => Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned()),
            false => Err(io::Error::other(
                String::from_utf8_lossy(&output.stderr).trim(),
            )),
        }
    }

    pub(super) fn guarded_files(&self) -> [(&'static str, Option<Vec<u8>>); 5] {
        GUARDED.map(|name| {
            (
                name,
                std::fs::read(self.root.join("main/.git").join(name)).ok(),
            )
        })
    }

    pub(super) fn task_branch_moved(&self) -> bool {
        self.git(&["rev-parse", "refs/heads/work"])
            .is_ok_and(|commit| commit == self.spare)
    }
}
