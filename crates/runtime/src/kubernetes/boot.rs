//! Makes the pod, sends it the guest, closes its network, and only then lets the guest start.

use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use cofferdam_wire::Setup;
use cofferdam_wire::link::{BOOT_GUEST, UNPLUG_ROLE};
use serde_json::Value;

use super::kubectl::Kubectl;
use super::pod::{self, BOOT, LEASE_NOTE, Level, MAIN};
use super::policy::{self, Fence};
use super::shell::Shell;
use super::status::{self, Watch};
use crate::attached::Started;
use crate::cluster_error::ClusterError;
use crate::error::EngineError;
use crate::far::{self, Way, off_loop};
use crate::runtime::Description;

struct Pod {
    kubectl: Kubectl,
    name: String,
}

impl Way for Pod {
    fn exec(&self, words: &[&str]) -> Command {
        let args = [
            "exec",
            "--stdin",
            &self.name,
            "--container",
            MAIN,
            "--",
            BOOT_GUEST,
        ];
        self.kubectl.command(&[&args, words].concat())
    }

    fn ending(&self) -> Option<String> {
        status::ask_ending(&self.kubectl, &self.name)
    }
}

pub(super) async fn start(
    kubectl: &Kubectl,
    description: &Description,
    mut setup: Setup,
) -> Result<Started, EngineError> {
    let name = &description.container;
    let manifest = description
        .files
        .first()
        .and_then(|it| serde_json::from_str(&it.1).ok());
    let (manifest, is_offline): (Value, _) = (manifest.unwrap_or_default(), setup.walls.offline);
    let lease = manifest["metadata"]["annotations"][LEASE_NOTE].as_str();
    let patience = Duration::from_secs(lease.and_then(|it| it.parse().ok()).unwrap_or_default());
    setup.borrowed.clone_from(&description.lent);

    let ours = kubectl.clone();
    let (stored, setup, level) = off_loop(move || Ok(create(&ours, manifest, setup)?)).await?;
    tracing::debug!("the namespace admits the pod as {level:?}");
    let (mut watch, shell) = (Watch::new(kubectl, name), Shell::new(kubectl, name));
    if is_offline && level != Level::Privileged {
        let (ours, pod) = (kubectl.clone(), stored.clone());
        let fence = off_loop(move || Ok(Fence::raise(&ours, &pod)?)).await?;
        let mut witness = Watch::new(kubectl, &policy::witness_name(name));
        tokio::try_join!(
            watch.until_running(BOOT, patience),
            witness.until_running(BOOT, patience)
        )?;
        off_loop(move || {
            fence.prove(&shell, &witness.pod)?;
            Ok(shell.release("", false)?)
        })
        .await?;
    } else {
        watch.until_running(BOOT, patience).await?;
        let first = if is_offline {
            format!("{BOOT_GUEST} {UNPLUG_ROLE}")
        } else {
            String::new()
        };
        off_loop(move || Ok(shell.release(&first, true)?)).await?;
    }
    watch.until_running(MAIN, patience).await?;
    drop(watch);
    let pod = Pod {
        kubectl: kubectl.clone(),
        name: name.clone(),
    };
    far::meet(Arc::new(pod), name, setup, true).await
}

/// At the first level that the namespace admits. Returns the pod as it is stored.
fn create(
    kubectl: &Kubectl,
    mut pod: Value,
    mut setup: Setup,
) -> Result<(Value, Setup, Level), ClusterError> {
    let mut words = String::new();
    for level in [Level::Privileged, Level::Baseline, Level::Restricted] {
        pod::lower(&mut pod, &mut setup, level)?;
        match kubectl.create(&pod) {
            Ok(stored) => return pod::check_stored(&pod, &stored).map(|()| (stored, setup, level)),
            Err(ClusterError::Failed { words: refusal, .. }) if is_refusal(&refusal) => {
                words = refusal
            }
            Err(failure) => return Err(failure),
        }
        // No lower level would help.
        if words.contains("quota") || words.contains("cannot create resource") {
            break;
        }
    }
    Err(ClusterError::Refused { words })
}

/// By Pod Security, or by any other admission policy.
fn is_refusal(words: &str) -> bool {
    ["is forbidden", "denied", "is invalid"]
        .iter()
        .any(|it| words.contains(it))
}
