//! Calls the user's `kubectl`, always in the context and the namespace that a sandbox began in.

use std::collections::BTreeMap;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use crate::cluster_error::ClusterError;
use cofferdam_store::child::Child;
use serde_json::Value;

const DEADLINE: Duration = Duration::from_secs(120);
const MAX_ANSWER: usize = 64 << 20;
const SETTINGS: &str = "KUBECONFIG";
const FLAGS: [&str; 2] = ["context", "namespace"];

#[derive(Clone)]
pub(super) struct Kubectl {
    program: PathBuf,
    pub(super) address: BTreeMap<String, String>,
}

impl Kubectl {
    pub(super) fn at(address: Option<&BTreeMap<String, String>>) -> Result<Self, ClusterError> {
        let mut kubectl = Self {
            program: which::which("kubectl").map_err(|_| ClusterError::Missing)?,
            address: address.cloned().unwrap_or_default(),
        };
        if address.is_some() {
            return Ok(kubectl);
        }
        // The supervisor has another folder.
        let files = std::env::var_os(SETTINGS).unwrap_or_default();
        let files = std::env::split_paths(&files).filter_map(|it| std::path::absolute(it).ok());
        let files = Vec::from_iter(files.map(|it| it.display().to_string())).join(":");
        kubectl
            .address
            .extend((!files.is_empty()).then(|| (SETTINGS.into(), files)));
        let settings = kubectl.json(&["config", "view", "--minify"])?;
        let context = &settings["contexts"][0];
        let values = [&context["name"], &context["context"]["namespace"]];
        let values = values.map(|it| it.as_str().unwrap_or("default").to_owned());
        kubectl
            .address
            .extend(FLAGS.map(String::from).into_iter().zip(values));
        Ok(kubectl)
    }

    pub(super) fn shown(&self, args: &[&str]) -> Vec<String> {
        let flags = FLAGS
            .iter()
            .filter_map(|it| Some(format!("--{it}={}", self.address.get(*it)?)));
        let args = args.iter().map(|it| (*it).to_owned());
        ["kubectl".into()]
            .into_iter()
            .chain(flags)
            .chain(args)
            .collect()
    }

    /// In a process group of its own: keys pressed at the terminal are ours to handle.
    pub(super) fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        command
            .process_group(0)
            .env_remove(SETTINGS)
            .args(&self.shown(args)[1..]);
        command.envs(self.address.get_key_value(SETTINGS));
        command
    }

    /// Returns what it printed, and the failure, if any.
    pub(super) fn attempt(
        &self,
        args: &[&str],
        input: Option<Vec<u8>>,
    ) -> (String, Option<ClusterError>) {
        let child = Child::new(self.command(args), DEADLINE).limit(MAX_ANSWER);
        let failed = |words: &str| ClusterError::Failed {
            verb: args.first().copied().unwrap_or_default().into(),
            words: words.trim().to_owned(),
        };
        match input.into_iter().fold(child, Child::input).run() {
            Ok(output) => (
                String::from_utf8_lossy(&output.stdout).into_owned(),
                (!output.status.success())
                    .then(|| failed(&String::from_utf8_lossy(&output.stderr))),
            ),
            Err(error) => (String::new(), Some(failed(&error.to_string()))),
        }
    }

    fn answer(&self, args: &[&str], input: Option<Vec<u8>>) -> Result<Value, ClusterError> {
        match self.attempt(&[args, &["--output=json"]].concat(), input) {
            (_, Some(failure)) => Err(failure),
            // With `--ignore-not-found`, there may be nothing.
            (text, None) => Ok(serde_json::from_str(&text).unwrap_or_default()),
        }
    }

    pub(super) fn json(&self, args: &[&str]) -> Result<Value, ClusterError> {
        self.answer(args, None)
    }

    /// Returns the object as the cluster has stored it. The server checks it, so no schema is fetched.
    pub(super) fn create(&self, object: &Value) -> Result<Value, ClusterError> {
        self.answer(
            &["create", "--validate=false", "--filename=-"],
            Some(object.to_string().into()),
        )
    }

    pub(super) fn delete(&self, objects: &[&str]) -> Result<(), ClusterError> {
        let args = [&["delete", "--ignore-not-found", "--wait=false"], objects].concat();
        self.attempt(&args, None).1.map_or(Ok(()), Err)
    }
}
