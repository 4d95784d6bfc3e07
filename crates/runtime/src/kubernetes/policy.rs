//! Closes a pod's network with a NetworkPolicy, and proves that the cluster enforces it.
//!
//! A plugin that does not gives no sign of that. So a second pod of ours listens, and the sandbox's
//! must reach it while the policy says so, and then no longer.

use std::net::{IpAddr, SocketAddr};

use cofferdam_diagnostic::log::OrLog;
use cofferdam_wire::link::{BOOT_FOLDER, BOOT_GUEST, REACH_ROLE, WITNESS_PORT, WITNESS_ROLE};
use serde_json::{Value, json};

use super::kubectl::Kubectl;
use super::pod::{BOOT, POD_LABEL, of_ours, waiting_shell};
use super::shell::Shell;
use super::status::{ask_ending, items};
use crate::cluster_error::ClusterError;

pub(super) struct Fence {
    kubectl: Kubectl,
    name: String,
}

pub(super) fn witness_name(pod: &str) -> String {
    format!("{pod}-witness")
}

fn open(why: impl Into<String>) -> ClusterError {
    let why = format!(
        "this namespace does not allow NET_ADMIN, and {}",
        why.into()
    );
    ClusterError::NetworkOpen { why }
}

impl Fence {
    /// `pod` is as the cluster has stored it. All that this makes goes when the pod does.
    pub(super) fn raise(kubectl: &Kubectl, pod: &Value) -> Result<Self, ClusterError> {
        let name = pod["metadata"]["name"].as_str().unwrap_or_default();
        let policies = kubectl
            .json(&["get", "networkpolicies"])
            .map_err(|it| open(it.to_string()))?;
        if let Some(other) =
            items(&policies["items"]).find(|it| opens(it, &pod["metadata"]["labels"]))
        {
            let other = &other["metadata"]["name"];
            return Err(open(format!(
                "the NetworkPolicy {other} allows it traffic, which no other can take back"
            )));
        }
        let witness = witness_name(name);
        let owner = json!([{"apiVersion": "v1", "kind": "Pod", "name": name, "uid": pod["metadata"]["uid"]}]);
        let selector = |name: &str| json!({"matchLabels": {POD_LABEL: name}});
        let policy = |name: &str, way: &str, rule: Value| {
            json!({
                "apiVersion": "networking.k8s.io/v1",
                "kind": "NetworkPolicy",
                "metadata": {"name": name, "ownerReferences": owner},
                "spec": {"podSelector": selector(name), "policyTypes": ["Ingress", "Egress"], way: [rule]},
            })
        };
        let all = [
            policy(
                name,
                "egress",
                json!({"to": [{"podSelector": selector(&witness)}]}),
            ),
            policy(
                &witness,
                "ingress",
                json!({"from": [{"podSelector": selector(name)}]}),
            ),
            witness_of(pod, &witness, &owner),
        ];
        let made = kubectl.create(&json!({"apiVersion": "v1", "kind": "List", "items": all}));
        made.map_err(|it| open(it.to_string()))?;
        Ok(Self {
            kubectl: kubectl.clone(),
            name: name.to_owned(),
        })
    }

    /// Both pods' shells are waiting. This also sends `shell` the guest.
    pub(super) fn prove(&self, shell: &Shell, witness: &Value) -> Result<(), ClusterError> {
        let name = witness_name(&self.name);
        let address = witness["status"]["podIP"]
            .as_str()
            .and_then(|it| it.parse::<IpAddr>().ok());
        let address = SocketAddr::new(
            address.ok_or_else(|| open("the witness has no address"))?,
            WITNESS_PORT,
        );
        Shell::new(&self.kubectl, &name).release("", true)?;
        let reach = |wanted| format!("{BOOT_GUEST} {REACH_ROLE} {address} {wanted}");
        let unreached = |it| {
            open(format!(
                "it cannot reach a pod that its policy allows, so nothing can be proved: {it}"
            ))
        };
        shell.run(&reach("open"), true).map_err(unreached)?;
        let patch = r#"--patch={"spec": {"egress": null}}"#;
        self.kubectl
            .json(&["patch", "networkpolicy", &self.name, "--type=merge", patch])?;
        let reached = |it| open(format!("the cluster does not enforce NetworkPolicy: {it}"));
        shell.run(&reach("closed"), false).map_err(reached)?;
        // Its silence proves nothing if it has gone.
        let witness = Shell::new(&self.kubectl, &name);
        let own = format!("{BOOT_GUEST} {REACH_ROLE} {address} open");
        witness.run(&own, false).map_err(|it| {
            let why = ask_ending(&self.kubectl, &name).unwrap_or(it.to_string());
            open(format!("the witness has ended: {why}"))
        })?;
        let objects = ["pod", "networkpolicy"].map(|kind| format!("{kind}/{name}"));
        self.kubectl
            .delete(&[&objects[0], &objects[1]])
            .or_log("remove the witness");
        Ok(())
    }
}

fn witness_of(pod: &Value, name: &str, owner: &Value) -> Value {
    let (spec, mut labels) = (&pod["spec"], pod["metadata"]["labels"].clone());
    let boot = &spec["containers"][1];
    labels[POD_LABEL] = name.into();
    of_ours(json!({
        "metadata": {"name": name, "labels": labels, "ownerReferences": owner},
        "spec": {
            "nodeSelector": spec["nodeSelector"],
            "securityContext": spec["securityContext"],
            "volumes": [{"name": BOOT, "emptyDir": {}}],
            "containers": [{
                "name": BOOT,
                "image": boot["image"],
                "command": waiting_shell(&format!("exec {BOOT_GUEST} {WITNESS_ROLE}")),
                "workingDir": "/",
                "resources": boot["resources"],
                "securityContext": boot["securityContext"],
                "volumeMounts": [{"name": BOOT, "mountPath": BOOT_FOLDER}],
            }],
        },
    }))
}

/// Whether the policy allows anything to or from a pod with these labels. Policies only add up.
fn opens(policy: &Value, labels: &Value) -> bool {
    let (spec, selector) = (&policy["spec"], &policy["spec"]["podSelector"]);
    let mut wanted = selector["matchLabels"].as_object().into_iter().flatten();
    let holds = |rule: &Value| {
        let value = &labels[rule["key"].as_str().unwrap_or_default()];
        match rule["operator"].as_str() {
            Some("In") => items(&rule["values"]).any(|it| it == value),
            Some("NotIn") => items(&rule["values"]).all(|it| it != value),
            Some("Exists") => !value.is_null(),
            Some("DoesNotExist") => value.is_null(),
            _ => true,
        }
    };
    ["ingress", "egress"]
        .iter()
        .any(|way| items(&spec[way]).next().is_some())
        && wanted.all(|(key, value)| labels[key] == *value)
        && items(&selector["matchExpressions"]).all(holds)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_policy_counts_if_it_selects_the_pod_and_has_a_rule() {
        let counts = |selector: Value, rules: Value| {
            opens(
                &json!({"spec": {"podSelector": selector, "egress": rules}}),
                &json!({"a": "b"}),
            )
        };
        let by = |operator| json!({"matchExpressions": [{"key": "a", "operator": operator, "values": ["b"]}]});
        assert!(counts(json!({}), json!([{}])) && !counts(json!({}), json!([])));
        assert!(!counts(json!({"matchLabels": {"a": "c"}}), json!([{}])));
        let all = ["In", "NotIn", "Exists", "DoesNotExist"].map(|it| counts(by(it), json!([{}])));
        assert_eq!(all, [true, false, true, false]);
    }
}
