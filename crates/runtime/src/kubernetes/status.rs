//! Follows a pod, and says in the cluster's words why it does not run.

use std::process::Stdio;
use std::time::Duration;

use cofferdam_diagnostic::log::OrLog;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{ChildStdout, Command};
use tokio::time::{Instant, timeout_at};

use super::kubectl::Kubectl;
use crate::attached::Attached;
use crate::cluster_error::ClusterError;

/// Once it has a node. A large image takes minutes.
const START_DEADLINE: Duration = Duration::from_secs(600);
/// A container that waits for any other reason will not start by itself.
const PASSING: &str = "ContainerCreating";
const MAX_WATCHES: u32 = 5;

pub(super) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn words(of: &Value) -> String {
    let parts = ["reason", "message"]
        .into_iter()
        .filter_map(|it| of[it].as_str());
    Vec::from_iter(parts.map(str::trim).filter(|it| !it.is_empty())).join(": ")
}

fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    items(&pod["status"]["containerStatuses"])
}

fn condition<'a>(pod: &'a Value, kind: &str, status: &str) -> Option<&'a Value> {
    items(&pod["status"]["conditions"]).find(|it| it["type"] == kind && it["status"] == status)
}

/// Why the pod has ended, or will never start. `pod` is null for one that is gone.
fn ending(pod: &Value) -> Option<String> {
    let of_container = |it: &Value| match (&it["state"]["waiting"], &it["state"]["terminated"]) {
        (waiting, _) if waiting["reason"].as_str().is_some_and(|it| it != PASSING) => {
            Some(words(waiting))
        }
        (_, ended) if ended["exitCode"].as_i64().is_some_and(|it| it != 0) => Some(format!(
            "{}, with the status {}",
            words(ended),
            ended["exitCode"]
        )),
        _ => None,
    };
    let own = Some(words(&pod["status"])).filter(|it| !it.is_empty());
    if let Some(disrupted) = condition(pod, "DisruptionTarget", "True") {
        Some(words(disrupted))
    } else if pod.is_null() || !pod["metadata"]["deletionTimestamp"].is_null() {
        Some("the pod was deleted".into())
    } else if pod["status"]["phase"] == "Succeeded" {
        Some("its lease ran out; --lease gives it longer".into())
    } else if pod["status"]["phase"] == "Failed" && own.is_some() {
        own
    } else {
        containers(pod).find_map(of_container)
    }
}

pub(super) fn ask_ending(kubectl: &Kubectl, name: &str) -> Option<String> {
    let args = [
        "get",
        "pod",
        name,
        "--ignore-not-found",
        "--request-timeout=10s",
    ];
    ending(&kubectl.json(&args).or_log("ask for the pod's state")?)
}

pub(super) struct Watch {
    kubectl: Kubectl,
    name: String,
    lines: Option<(Lines<BufReader<ChildStdout>>, Attached)>,
    began: Instant,
    pub(super) pod: Value,
}

impl Watch {
    pub(super) fn new(kubectl: &Kubectl, name: &str) -> Self {
        Self {
            kubectl: kubectl.clone(),
            name: name.to_owned(),
            lines: None,
            began: Instant::now(),
            pod: Value::Null,
        }
    }

    /// `patience` is how long it may wait for a node.
    pub(super) async fn until_running(
        &mut self,
        container: &str,
        patience: Duration,
    ) -> Result<(), ClusterError> {
        let is_running = |it: &Value| it["name"] == container && it["state"]["running"].is_object();
        while !containers(&self.pod).any(is_running) {
            let unplaced = condition(&self.pod, "PodScheduled", "False").map(words);
            let limit = unplaced
                .as_ref()
                .map_or(patience + START_DEADLINE, |_| patience);
            let why = match timeout_at(self.began + limit, self.next()).await {
                Ok(next) => next.map(|()| ending(&self.pod))?,
                Err(_) => Some(unplaced.unwrap_or_else(|| self.last_warning(limit))),
            };
            if let Some(words) = why {
                return Err(ClusterError::NotStarted { words });
            }
        }
        Ok(())
    }

    async fn next(&mut self) -> Result<(), ClusterError> {
        let failed = |words| ClusterError::Failed {
            verb: "get".into(),
            words,
        };
        let mut last_words = String::new();
        for _ in 0..MAX_WATCHES {
            if self.lines.is_none() {
                let args = [
                    "get",
                    "pod",
                    &self.name,
                    "--watch",
                    r#"--output=jsonpath={@}{"\n"}"#,
                ];
                let mut command = Command::from(self.kubectl.command(&args));
                command
                    .stdin(Stdio::null())
                    .stdout(Stdio::piped())
                    .stderr(Stdio::piped());
                let mut child = command.spawn().map_err(|it| failed(it.to_string()))?;
                let lines = child.stdout.take().map(|it| BufReader::new(it).lines());
                self.lines = lines.zip(Some(Attached::of(child)));
            }
            if let Some((lines, _)) = &mut self.lines
                && let Ok(Some(line)) = lines.next_line().await
            {
                self.pod = serde_json::from_str(&line).map_err(|it| failed(it.to_string()))?;
                return Ok(());
            } else if let Some((_, command)) = self.lines.take() {
                last_words = command.exit().await.words();
            }
        }
        Err(failed(last_words))
    }

    /// Some causes, such as a network plugin's failure, are told only in events.
    fn last_warning(&self, waited: Duration) -> String {
        let selector = format!(
            "--field-selector=involvedObject.name={},type=Warning",
            self.name
        );
        let events = self
            .kubectl
            .json(&["get", "events", &selector, "--request-timeout=5s"]);
        let last = events
            .ok()
            .and_then(|all| items(&all["items"]).last().map(words));
        last.unwrap_or_else(|| format!("it is still pending after {} s", waited.as_secs()))
    }
}
