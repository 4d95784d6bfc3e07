//! `runArgs`, and the properties that stand for one of its flags.

use cofferdam_devcontainer::config::{Mount, RunArg, split_run_args};
use cofferdam_store::files::tidy;
use cofferdam_trust::Privilege;

use super::Decision;
use crate::config::Text;

/// Every sandbox has these already.
const IN_EFFECT: [&str; 6] = [
    "--init",
    "--cap-drop",
    "--interactive",
    "--tty",
    "-it",
    "-ti",
];
/// cofferdam names and removes its containers itself.
const OURS: [&str; 5] = ["--name", "--hostname", "--label", "--rm", "--workdir"];
const NAMESPACES: [&str; 5] = ["--pid", "--ipc", "--uts", "--userns", "--cgroupns"];

impl Decision<'_, '_> {
    pub(super) fn run_args(&mut self) {
        let origin = self.configuration.origin();
        for arg in split_run_args(&self.configuration.config.run_args) {
            self.flag(&arg, &origin);
        }
    }

    pub(super) fn flag(&mut self, arg: &RunArg, origin: &str) {
        let (flag, value, written) = (arg.flag.as_str(), arg.value.as_deref(), arg.to_string());
        let mut given =
            |value| Some(self.text(flag, value, origin)).filter(|text| !text.is_empty());
        match (flag, value) {
            _ if IN_EFFECT.contains(&flag) => {}
            _ if OURS.contains(&flag) => {
                self.unsupported(&written, origin, "cofferdam manages the container")
            }
            ("--privileged", Some("false")) => {}
            (
                "--security-opt",
                Some("no-new-privileges" | "no-new-privileges=true" | "no-new-privileges:true"),
            ) => {}
            ("--memory", Some(size)) => self.result.limits.memory = given(size),
            ("--memory-swap", _) => {
                self.unsupported(&written, origin, "a sandbox gets no swap beyond --memory")
            }
            ("--cpus", Some(count)) => self.result.limits.cpus = given(count),
            ("--shm-size", Some(size)) => self.result.limits.shm_size = given(size),
            ("--user", Some(user)) => self.user = given(user),
            ("--publish", Some(port)) => self.port(port, origin),
            ("--env", Some(assignment)) => self.assign(assignment, origin),
            ("--env-file", Some(path)) => self.env_file(path, origin),
            ("--volume", Some(mount)) => {
                self.parsed_mount(Mount::from_volume_flag(mount), &written, origin)
            }
            ("--mount", Some(mount)) => self.parsed_mount(mount.parse(), &written, origin),
            ("--tmpfs", Some(tmpfs)) => self.tmpfs(tmpfs, origin),
            ("--network", _) => self.unsupported(
                &written,
                origin,
                "the network is yours to choose, with --net",
            ),
            _ if !flag.starts_with('-') => {
                self.unsupported(&written, origin, "it is not a flag, nor a flag's value")
            }
            _ => self.request(flag, value, &written, origin),
        }
    }

    fn request(&mut self, flag: &str, value: Option<&str>, written: &str, origin: &str) {
        let kind = match flag {
            "--privileged" => Privilege::Privileged,
            "--cap-add" => Privilege::Capability,
            "--security-opt" => Privilege::SecurityOption,
            "--device" | "--device-cgroup-rule" | "--gpus" => Privilege::Device,
            _ if NAMESPACES.contains(&flag) => Privilege::HostNamespace,
            _ => Privilege::RunArgument,
        };
        if !self.judge.ask(kind, written, origin) {
            return;
        }
        let (arg, value) = (
            self.granted_text(written),
            value.map(|value| self.granted_text(value)),
        );
        let limits = &mut self.result.limits;
        match (flag, value) {
            ("--gpus", gpus @ Some(_)) => limits.gpus = gpus,
            ("--runtime", runtime @ Some(_)) => limits.oci_runtime = runtime,
            ("--device", Some(device)) => limits.devices.push(device),
            _ if limits.engine_args.contains(&arg) => {}
            _ => limits.engine_args.push(arg),
        }
    }

    fn parsed_mount(&mut self, mount: Result<Mount, String>, written: &str, origin: &str) {
        match mount {
            Ok(mount) => self.mount(&mount, origin),
            Err(why) => self.unsupported(written, origin, &why),
        }
    }

    /// A name alone takes the host's value.
    fn assign(&mut self, assignment: &str, origin: &str) {
        let (name, value) = match assignment.split_once('=') {
            Some((name, value)) => (
                name,
                Some(self.text(&format!("--env {name}"), value, origin)),
            ),
            None => {
                let granted = self.judge.ask(
                    Privilege::HostVariable,
                    &format!("--env {assignment}"),
                    origin,
                );
                (
                    assignment,
                    granted.then(|| (self.host)(assignment)).flatten(),
                )
            }
        };
        self.env.extend(value.map(|value| (name.to_owned(), value)));
    }

    /// Even one in the worktree needs a grant, since it may be a hidden file. The grant names its
    /// real path.
    fn env_file(&mut self, written: &str, origin: &str) {
        let location = &self.configuration.location;
        let path = location.folder.join(self.granted_text(written));
        let real = path.canonicalize().unwrap_or(path.clone());
        let mut what = format!("--env-file {written}");
        if real != tidy(&path) && path.starts_with(&location.root) {
            what = format!("{what}, which leads to {}", location.short(&real).display());
        }
        if !self.judge.ask(Privilege::HostFile, &what, origin) {
            return;
        }
        let text = match Text::read(&real) {
            Ok(text) => text,
            Err(why) => return self.unsupported(&what, origin, &why.to_string()),
        };
        for line in text
            .as_str()
            .lines()
            .map(str::trim_start)
            .filter(|line| !line.is_empty() && !line.starts_with('#'))
        {
            match line.split_once('=') {
                Some((name, value)) => {
                    self.env.insert(name.to_owned(), value.to_owned());
                }
                None => self.unsupported(
                    &format!("a line without `=` in {written}"),
                    origin,
                    "pass it with --env",
                ),
            }
        }
    }
}
