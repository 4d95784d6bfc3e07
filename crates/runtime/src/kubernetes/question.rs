//! Runs a script in an image that only the cluster has, in a pod that holds nothing of the user's.

use std::time::Duration;

use cofferdam_diagnostic::log::OrLog;
use serde_json::{Value, json};

use super::kubectl::Kubectl;
use super::pod::{self, MAIN};
use super::status::Watch;
use crate::cluster_error::ClusterError;

const NOBODY: u32 = 65534;

/// `limit` is how long it may wait for a node, and then how long it lives.
pub(super) fn ask(
    kubectl: &Kubectl,
    image: &str,
    script: &str,
    limit: Duration,
) -> Result<String, ClusterError> {
    let name = format!("cofferdam-question-{:012x}", fastrand::u64(..1 << 48));
    kubectl.create(&manifest(&name, image, limit))?;
    // The caller may be on an event loop already.
    let started = std::thread::scope(|scope| {
        let waiting = scope.spawn(|| wait(kubectl, &name, limit));
        waiting
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    });
    let exec = ["exec", &name, "--container", MAIN, "--", "sh", "-c", script];
    let answer = started.and_then(|()| match kubectl.attempt(&exec, None) {
        (printed, None) => Ok(printed),
        (_, Some(failure)) => Err(failure),
    });
    kubectl
        .delete(&[&format!("pod/{name}")])
        .or_log("remove the question's pod");
    answer
}

fn wait(kubectl: &Kubectl, name: &str, patience: Duration) -> Result<(), ClusterError> {
    let events = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(|it| ClusterError::NotStarted {
            words: it.to_string(),
        })?;
    events.block_on(async {
        Watch::new(kubectl, name)
            .until_running(MAIN, patience)
            .await
    })
}

/// Every level of Pod Security admits it.
fn manifest(name: &str, image: &str, life: Duration) -> Value {
    pod::of_ours(json!({
        "metadata": {"name": name},
        "spec": {
            "dnsPolicy": "None",
            "dnsConfig": {"nameservers": ["127.0.0.1"]},
            "nodeSelector": Value::from_iter(pod::platform()),
            "securityContext": {
                "runAsNonRoot": true,
                "runAsUser": NOBODY,
                "runAsGroup": NOBODY,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "containers": [{
                "name": MAIN,
                "image": image,
                "command": ["sleep", life.as_secs().to_string()],
                "workingDir": "/",
                "resources": {"requests": {"cpu": "100m", "memory": "64Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}},
                "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
            }],
        },
    }))
}
