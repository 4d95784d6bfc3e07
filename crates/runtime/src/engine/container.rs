//! A container as data, and the commands that make, start and remove it.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::apple;
use crate::{Engine, EngineError, Kind, Limits};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Mount {
    Bind {
        source: PathBuf,
        target: PathBuf,
        read_only: bool,
    },
    /// An empty folder over what is there.
    Hide {
        target: PathBuf,
    },
}

impl Mount {
    pub fn target(&self) -> &Path {
        let (Self::Bind { target, .. } | Self::Hide { target }) = self;
        target
    }

    /// The value of `--mount`, which engines read as one CSV record.
    fn render(&self, kind: Kind) -> Result<String, EngineError> {
        let mut fields = vec![path_field("dst", self.target())?];
        match self {
            Self::Bind { source, read_only, .. } => {
                fields.extend(["type=bind".into(), path_field("src", source)?]);
                fields.extend(read_only.then(|| "readonly".into()));
            }
            Self::Hide { .. } => {
                fields.extend(["type=tmpfs".into(), "tmpfs-mode=0555".into()]);
                // Podman would otherwise fill it with a copy of what it hides.
                fields.extend((kind == Kind::Podman).then(|| "notmpcopyup".into()));
            }
        }
        let quote = |field: &String| {
            if field.contains([',', '"', '\n']) {
                format!("\"{}\"", field.replace('"', "\"\""))
            } else {
                field.clone()
            }
        };
        Ok(fields.iter().map(quote).collect::<Vec<_>>().join(","))
    }
}

/// Engines drop a carriage return and trailing space, and so would mount another path.
fn path_field(key: &str, path: &Path) -> Result<String, EngineError> {
    match path.to_str() {
        Some(text) if !text.contains('\r') && text == text.trim_end() => Ok(format!("{key}={text}")),
        _ => Err(EngineError::Unmountable { path: path.to_owned() }),
    }
}

/// What the engine's machine is like.
#[derive(Debug, Clone, Copy)]
pub struct Host {
    pub root: bool,
    pub selinux: bool,
    pub old_cgroups: bool,
}

impl Host {
    pub fn this() -> Self {
        Self {
            root: rustix::process::geteuid().is_root(),
            selinux: Path::new("/sys/fs/selinux/enforce").exists(),
            old_cgroups: Path::new("/sys/fs/cgroup/memory").is_dir(),
        }
    }
}

/// It starts as root, with no logs, and only the capabilities named.
#[derive(Debug, Clone)]
pub struct Container {
    pub image: String,
    pub hostname: String,
    pub labels: Vec<(&'static str, String)>,
    pub mounts: Vec<Mount>,
    pub capabilities: Vec<&'static str>,
    pub limits: Limits,
    pub host: Host,
    /// Variables that are set to nothing, so that the engine does not fill them in.
    pub blanked: &'static [&'static str],
    pub entrypoint: &'static str,
    pub args: Vec<String>,
    /// Whether it is on the engine's usual network. Otherwise it has none.
    pub networked: bool,
    pub stdin: bool,
    pub remove_on_exit: bool,
}

impl Container {
    /// The arguments that make it, start it, and stay attached until it ends.
    pub fn run_args(&self, kind: Kind, name: &str) -> Result<Vec<String>, EngineError> {
        if kind == Kind::Apple {
            return apple::run_args(self, name);
        }
        let mut args = vec!["run".to_owned()];
        args.extend(attach_flags(kind, self.stdin));
        args.extend(self.remove_on_exit.then(|| "--rm".into()));
        args.extend(["--no-healthcheck", "--init=false"].map(Into::into));
        // The guest writes the account, and would keep one that Podman had made up.
        args.extend((kind == Kind::Podman).then(|| "--passwd=false".into()));
        let mut option = |flag: &str, value: &str| args.extend([flag.to_owned(), value.to_owned()]);
        option("--name", name);
        option("--hostname", &self.hostname);
        option("--pull", "never");
        if !self.networked {
            option("--network", "none");
        }
        option("--log-driver", "none");
        option("--user", "0:0");
        option("--workdir", "/");
        if !self.limits.sudo {
            option("--security-opt", "no-new-privileges");
        }
        // The alternative is to relabel the user's files, for good.
        if self.host.selinux {
            option("--security-opt", "label=disable");
        }
        if kind == Kind::Podman && !self.host.root {
            option("--userns", "keep-id");
        }
        option("--cap-drop", "ALL");
        self.capabilities.iter().for_each(|capability| option("--cap-add", capability));
        self.blanked.iter().for_each(|name| option("--env", &format!("{name}=")));
        self.labels.iter().for_each(|(key, value)| option("--label", &format!("{key}={value}")));
        for mount in &self.mounts {
            option("--mount", &mount.render(kind)?);
        }
        option("--entrypoint", self.entrypoint);
        args.extend(self.limits.render(kind));
        args.push(self.image.clone());
        args.extend(self.args.iter().cloned());
        Ok(args)
    }

    /// The arguments that start it again, and stay attached until it ends.
    pub fn restart_args(&self, kind: Kind, name: &str) -> Vec<String> {
        let mut args = vec!["start".to_owned(), "--attach".to_owned()];
        args.extend(attach_flags(kind, self.stdin));
        args.push(name.to_owned());
        args
    }
}

fn attach_flags(kind: Kind, stdin: bool) -> Vec<String> {
    match (stdin, kind) {
        (false, _) => Vec::new(),
        (true, Kind::Docker | Kind::Apple) => vec!["--interactive".into()],
        // Podman looks for its detach keys even when stdin is no terminal.
        (true, Kind::Podman) => vec!["--interactive".into(), "--detach-keys=".into()],
    }
}

impl Engine {
    /// Returns once nothing in the container runs. One that does not exist is no error.
    pub fn stop_container(&self, name: &str) -> Result<(), EngineError> {
        self.call_if_present(&["stop", "-t", "0", name])
    }

    /// Removes it with its anonymous volumes. One that does not exist is no error.
    pub fn remove_container(&self, name: &str) -> Result<(), EngineError> {
        let args: &[&str] = match self.kind() {
            Kind::Docker => &["rm", "--force", "--volumes", name],
            // Podman would first ask it to stop, and wait.
            Kind::Podman => &["rm", "--force", "--volumes", "--time=0", name],
            Kind::Apple => &["delete", "--force", name],
        };
        match self.call_if_present(args) {
            Err(EngineError::Failed { stderr, .. }) if stderr.contains("already in progress") => Ok(()),
            removed => removed,
        }
    }

    /// The name of each container that has this label, running or not, and the label's value.
    pub fn labelled_containers(&self, label: &str) -> Result<Vec<(String, String)>, EngineError> {
        if self.kind() == Kind::Apple {
            return apple::labelled_containers(self, label);
        }
        let names =
            self.call(["ps", "--all", "--format", "{{.Names}}", "--filter", &format!("label={label}")])?;
        let template = format!("{{{{index .Config.Labels {label:?}}}}}");
        let value = |name: &str| match self.call(["container", "inspect", "--format", &template, name]) {
            Err(error) if error.is_not_found() => None,
            value => Some(value.map(|value| (name.to_owned(), value.trim_end_matches('\n').to_owned()))),
        };
        names.lines().filter_map(value).collect()
    }

    fn call_if_present(&self, args: &[&str]) -> Result<(), EngineError> {
        match self.call(args) {
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bind(path: &str) -> Result<String, EngineError> {
        Mount::Bind { source: path.into(), target: "/t".into(), read_only: true }.render(Kind::Docker)
    }

    #[test]
    fn selinux_and_rootless_podman_each_add_one_option() {
        let args = |kind, root, selinux| {
            let container = Container {
                image: "image".into(),
                hostname: "host".into(),
                labels: Vec::new(),
                mounts: Vec::new(),
                capabilities: Vec::new(),
                limits: Limits::default(),
                host: Host { root, selinux, old_cgroups: false },
                blanked: &[],
                entrypoint: "/guest",
                args: Vec::new(),
                networked: false,
                stdin: false,
                remove_on_exit: false,
            };
            container.run_args(kind, "name").unwrap().join(" ").replace(" --passwd=false", "")
        };
        let plain = args(Kind::Docker, false, false);
        let with = |option: &str| plain.replace("--cap-drop", &format!("{option} --cap-drop"));
        assert_eq!(args(Kind::Docker, false, true), with("--security-opt label=disable"));
        assert_eq!(args(Kind::Podman, false, false), with("--userns keep-id"));
        assert_eq!(args(Kind::Podman, true, false), plain);
    }

    #[test]
    fn a_path_cannot_add_a_mount_option() {
        assert_eq!(bind("/a b:ü").unwrap(), "dst=/t,type=bind,src=/a b:ü,readonly");
        assert_eq!(bind("/a\",src=/etc").unwrap(), r#"dst=/t,type=bind,"src=/a"",src=/etc",readonly"#);
    }

    #[test]
    fn a_path_that_the_engine_would_alter_is_refused() {
        for path in ["/a ", "/a\r\nb"] {
            assert!(matches!(bind(path), Err(EngineError::Unmountable { .. })), "{path:?}");
        }
    }
}
