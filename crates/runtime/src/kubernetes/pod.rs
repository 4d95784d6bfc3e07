//! A spec as a pod.
//!
//! The image's shell waits in two containers. One is sent the guest, closes the network, and ends. The
//! sandbox's own has that file read-only, and becomes the guest. An init container would cost 2 s more.

use std::path::{Path, PathBuf};

use cofferdam_spec::{Content, HOME, Limits, Spec};
use cofferdam_wire::link::{BOOT_FOLDER, BOOT_GUEST};
use cofferdam_wire::{OWN_FOLDER, Setup};
use serde_json::{Value, json};

use super::status::items;
use crate::cluster_error::ClusterError;
use crate::engine::bytes;
use crate::far;
use crate::rights::Rights;

pub(super) const MAIN: &str = "sandbox";
pub(super) const BOOT: &str = "boot";
pub(super) const OWNER_LABEL: &str = "dev.cofferdam.owner";
pub(super) const POD_LABEL: &str = "dev.cofferdam.pod";
pub(super) const STATE_NOTE: &str = "dev.cofferdam.state";
pub(super) const LEASE_NOTE: &str = "dev.cofferdam.lease";
/// Commands of a user who is root run under this id, where root is forbidden.
const ORDINARY_ID: u32 = 1000;
/// How long the shells wait for a supervisor.
const BOOT_SECONDS: u64 = 180;

/// The levels of Pod Security. Each is tried in turn.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Level {
    Privileged,
    Baseline,
    Restricted,
}

/// As a part of a DNS name.
fn plain(text: &str) -> String {
    let text = text
        .to_ascii_lowercase()
        .replace(|it: char| !it.is_ascii_alphanumeric(), "-");
    format!("{text:.32}").trim_matches('-').to_owned()
}

pub(super) fn name(spec: &Spec) -> String {
    let side = spec.side.as_ref().map_or("", |it| &it.name);
    let whole = plain(&format!("{:.20}-{side}", spec.name.as_str()));
    format!("cofferdam-{whole}-{:012x}", fastrand::u64(..1 << 48))
}

/// Also returns those of them that the guest has only to make its link to the services.
pub(super) fn capabilities(spec: &Spec) -> (Vec<&'static str>, Vec<&'static str>) {
    let Rights {
        mut capabilities,
        mut lent,
        ..
    } = Rights::of(spec);
    if !spec.linked {
        capabilities.retain(|it| !lent.contains(it));
        lent.clear();
    }
    capabilities.sort_unstable();
    capabilities.dedup();
    (capabilities, lent)
}

fn lacks(what: impl Into<String>) -> ClusterError {
    ClusterError::Lacks { what: what.into() }
}

fn resources(limits: &Limits) -> Result<Value, ClusterError> {
    let unmapped = [
        ("--device", !limits.devices.is_empty()),
        (
            "--pids-limit, which is the kubelet's to set",
            limits.processes.is_some(),
        ),
        (
            "an engine's own flags, from --engine-arg or runArgs",
            !limits.engine_args.is_empty(),
        ),
        (
            "--gpus other than a count",
            limits.gpus.iter().any(|it| it.parse::<u32>().is_err()),
        ),
    ];
    if let Some((what, _)) = unmapped.into_iter().find(|it| it.1) {
        return Err(lacks(what));
    }
    let memory = limits
        .memory
        .as_deref()
        .and_then(bytes)
        .map(|it| it.to_string());
    let all = [
        ("memory", memory),
        ("cpu", limits.cpus.clone()),
        ("nvidia.com/gpu", limits.gpus.clone()),
    ];
    let given = all
        .into_iter()
        .filter_map(|(name, value)| Some((name, value?)));
    // The requests are then the same.
    Ok(json!({"limits": Value::from_iter(given)}))
}

/// The labels of the nodes that can run our guest.
pub(super) fn platform<'a>() -> [(&'a str, &'a str); 2] {
    let architecture = match std::env::consts::ARCH {
        "x86_64" => "amd64",
        _ => "arm64",
    };
    [
        ("kubernetes.io/os", "linux"),
        ("kubernetes.io/arch", architecture),
    ]
}

/// Adds what each pod of ours has: it runs once, and the cluster gives it no token, address or sidecar.
pub(super) fn of_ours(mut pod: Value) -> Value {
    (pod["apiVersion"], pod["kind"]) = ("v1".into(), "Pod".into());
    let metadata = &mut pod["metadata"];
    metadata["labels"]["app.kubernetes.io/managed-by"] = "cofferdam".into();
    metadata["labels"]["sidecar.istio.io/inject"] = "false".into();
    metadata["annotations"]["linkerd.io/inject"] = "disabled".into();
    let spec = &mut pod["spec"];
    spec["restartPolicy"] = "Never".into();
    spec["automountServiceAccountToken"] = false.into();
    spec["enableServiceLinks"] = false.into();
    spec["terminationGracePeriodSeconds"] = 1.into();
    pod
}

/// As for [`Level::Privileged`].
pub(super) fn manifest(spec: &Spec, name: &str, state: &Path) -> Result<Value, ClusterError> {
    let (limits, resources) = (&spec.limits, resources(&spec.limits)?);
    let security = |added: &[&str], sudo: bool| {
        let capabilities = json!({"drop": ["ALL"], "add": added});
        json!({"allowPrivilegeEscalation": sudo, "capabilities": capabilities})
    };
    let nodes = platform()
        .into_iter()
        .chain(limits.nodes.iter().filter_map(|it| it.split_once('=')));
    // The first connection sends the signal.
    let words = far::guest_words(name, limits).join(" ");
    let guest = waiting_shell(&format!(
        "[ -z \"$!\" ] || kill $!; exec {BOOT_GUEST} {words}"
    ));
    let lent: &[&str] = if spec.networked { &[] } else { &["NET_ADMIN"] };
    let mut pod = of_ours(json!({
        "metadata": {
            "name": name,
            "labels": {
                OWNER_LABEL: far::owner(),
                POD_LABEL: name,
            },
            "annotations": {
                STATE_NOTE: state.to_string_lossy(),
                LEASE_NOTE: limits.lease().as_secs().to_string(),
                "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
            },
        },
        "spec": {
            "hostname": plain(spec.side.as_ref().map_or("cofferdam", |it| &it.hostname)),
            "runtimeClassName": limits.oci_runtime,
            "nodeSelector": Value::from_iter(nodes),
            "securityContext": {
                "runAsUser": 0,
                "runAsGroup": 0,
                "seccompProfile": {"type": "RuntimeDefault"},
                "sysctls": [{"name": "net.ipv4.ip_unprivileged_port_start", "value": "0"}],
            },
            "volumes": [{"name": BOOT, "emptyDir": {}}],
            "containers": [{
                "name": MAIN,
                "image": spec.image,
                "command": guest,
                "workingDir": "/",
                "resources": resources,
                "terminationMessagePolicy": "FallbackToLogsOnError",
                "securityContext": security(&capabilities(spec).0, limits.sudo),
                "volumeMounts": [{"name": BOOT, "mountPath": BOOT_FOLDER, "readOnly": true}],
            }, {
                "name": BOOT,
                "image": spec.image,
                "command": waiting_shell("exit 0"),
                "workingDir": "/",
                "resources": {"requests": {"cpu": "10m", "memory": "32Mi"}, "limits": {"cpu": "500m", "memory": "128Mi"}},
                "securityContext": security(lent, false),
                "volumeMounts": [{"name": BOOT, "mountPath": BOOT_FOLDER}],
            }],
        },
    }));
    if !spec.networked {
        pod["spec"]["dnsPolicy"] = "None".into();
        pod["spec"]["dnsConfig"] = json!({"nameservers": ["127.0.0.1"]});
    }
    for mount in spec.mounts.iter().filter(|it| spec.is_mounted(it)) {
        let (source, read_only) = match mount.content {
            Content::Tmpfs { read_only, .. } => (json!({"medium": "Memory"}), read_only),
            Content::Volume { read_only, .. } => (json!({}), read_only),
            Content::Bind { .. } | Content::Hide => return Err(lacks("a mount of the host's")),
        };
        add_volume(
            &mut pod,
            &mount.target,
            json!({"emptyDir": source}),
            json!({"readOnly": read_only}),
        );
    }
    if let Some(size) = limits.shm_size.as_deref().and_then(bytes) {
        let source = json!({"emptyDir": {"medium": "Memory", "sizeLimit": size.to_string()}});
        add_volume(&mut pod, "/dev/shm".as_ref(), source, json!({}));
    }
    Ok(pod)
}

/// It does `then` at a signal, or at once if the file `go` is there. It fails if neither comes.
pub(super) fn waiting_shell(then: &str) -> Value {
    let script = format!(
        "go() {{ {then}; }}; trap go USR1; [ ! -e {BOOT_FOLDER}/go ] || go; sleep {BOOT_SECONDS} & wait; exit 1"
    );
    json!(["sh", "-c", script])
}

fn add_volume(pod: &mut Value, target: &Path, mut volume: Value, mut mount: Value) {
    let name = format!("volume-{}", items(&pod["spec"]["volumes"]).count());
    (volume["name"], mount["name"]) = (name.clone().into(), name.into());
    mount["mountPath"] = target.to_string_lossy().into();
    for (list, item) in [
        ("/spec/volumes", volume),
        ("/spec/containers/0/volumeMounts", mount),
    ] {
        if let Some(list) = pod.pointer_mut(list).and_then(Value::as_array_mut) {
            list.push(item);
        }
    }
}

/// Takes from the pod, and from what its guest is asked, all that the level forbids.
pub(super) fn lower(pod: &mut Value, setup: &mut Setup, level: Level) -> Result<(), ClusterError> {
    if level == Level::Privileged {
        return Ok(());
    } else if !setup.borrowed.is_empty() {
        return Err(lacks(
            "services in this namespace, which does not allow NET_ADMIN",
        ));
    }
    pod["spec"]["containers"][1]["securityContext"]["capabilities"]["add"] = json!([]);
    setup.walls.offline = false;
    if level == Level::Baseline {
        return Ok(());
    } else if setup.sudo {
        return Err(lacks("--sudo in this namespace, which allows no root"));
    }
    [setup.uid, setup.gid] =
        [setup.uid, setup.gid].map(|id| if id == 0 { ORDINARY_ID } else { id });
    let (uid, gid) = (setup.uid, setup.gid);
    setup.is_rootless = true;
    setup.walls.capabilities = Some(Vec::new());
    pod["spec"]["containers"][0]["securityContext"]["capabilities"]["add"] = json!([]);
    let security = &mut pod["spec"]["securityContext"];
    security["runAsNonRoot"] = true.into();
    (security["runAsUser"], security["runAsGroup"]) = (uid.into(), gid.into());
    let accounts = [
        (
            "passwd",
            format!("root:x:0:0::/root:/bin/sh\nagent:x:{uid}:{gid}::{HOME}:/bin/sh\n"),
        ),
        ("group", format!("root:x:0:\nagent:x:{gid}:\n")),
    ];
    for (file, text) in accounts {
        let note = format!("dev.cofferdam.{file}");
        let field = json!({"fieldPath": format!("metadata.annotations['{note}']")});
        pod["metadata"]["annotations"][note] = text.into();
        let volume = json!({"downwardAPI": {"items": [{"path": file, "fieldRef": field}]}});
        add_volume(
            pod,
            &Path::new("/etc").join(file),
            volume,
            json!({"subPath": file}),
        );
    }
    // The image's own folders are root's.
    let links = setup
        .copy
        .links
        .iter()
        .map(|it| &it.0)
        .chain(setup.project.links.iter().map(|it| &it.path));
    let beside_links = links
        .filter_map(|it| it.parent())
        .filter(|it| *it == Path::new("/workspaces"));
    let copied = setup
        .copy
        .folders
        .iter()
        .map(PathBuf::as_path)
        .filter(|it| !it.starts_with(OWN_FOLDER));
    let own = [OWN_FOLDER, "/tmp"]
        .map(Path::new)
        .into_iter()
        .chain(copied)
        .chain(beside_links);
    for folder in std::collections::BTreeSet::from_iter(own) {
        add_volume(pod, folder, json!({"emptyDir": {}}), json!({}));
    }
    Ok(())
}

/// Admission may change a pod. What could give it a credential or another way out is refused.
pub(super) fn check_stored(sent: &Value, stored: &Value) -> Result<(), ClusterError> {
    let (sent, stored) = (&sent["spec"], &stored["spec"]);
    let kinds = [
        ("containers", "container"),
        ("initContainers", "container"),
        ("volumes", "volume"),
    ];
    let added = kinds.into_iter().find_map(|(list, kind)| {
        let is_new = |it: &&Value| items(&sent[list]).all(|ours| ours["name"] != it["name"]);
        Some(format!(
            "the {kind} {}",
            items(&stored[list]).find(is_new)?["name"]
        ))
    });
    let shared = ["hostNetwork", "hostPID", "hostIPC", "shareProcessNamespace"];
    let shared = shared
        .into_iter()
        .find(|it| stored[it] == true)
        .map(String::from);
    added
        .or(shared)
        .map_or(Ok(()), |what| Err(ClusterError::Altered { what }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pod(limits: Limits) -> Result<Value, ClusterError> {
        let spec = Spec {
            name: "My_box".parse().unwrap(),
            image: "image".into(),
            mounts: Vec::new(),
            limits,
            networked: false,
            transport: None,
            kept: true,
            side: None,
            linked: false,
            copied: true,
        };
        manifest(&spec, &name(&spec), "/state".as_ref())
    }

    #[test]
    fn limits_are_put_in_the_clusters_words_or_refused() {
        let text = |it: &str| Some(it.to_owned());
        let limits = Limits {
            memory: text("2g"),
            cpus: text("1.5"),
            gpus: text("2"),
            oci_runtime: text("gvisor"),
            nodes: vec!["pool=agents".into()],
            ..Limits::default()
        };
        let made = pod(limits.clone()).unwrap();
        let expected = json!({"memory": "2147483648", "cpu": "1.5", "nvidia.com/gpu": "2"});
        assert_eq!(
            made["spec"]["containers"][0]["resources"]["limits"],
            expected
        );
        assert_eq!(made["spec"]["runtimeClassName"], "gvisor");
        assert_eq!(made["spec"]["nodeSelector"]["pool"], "agents");
        assert!(
            made["metadata"]["name"]
                .as_str()
                .unwrap()
                .starts_with("cofferdam-my-box-")
        );
        pod(Limits {
            gpus: text("all"),
            ..limits
        })
        .unwrap_err();
    }

    #[test]
    fn a_sidecar_or_a_token_that_admission_adds_is_refused() {
        let sent = pod(Limits::default()).unwrap();
        check_stored(&sent, &sent).unwrap();
        for list in ["containers", "initContainers", "volumes"] {
            let mut stored = sent.clone();
            stored["spec"][list] = json!([{"name": "added"}]);
            assert!(
                check_stored(&sent, &stored)
                    .unwrap_err()
                    .to_string()
                    .contains("added\"")
            );
        }
    }
}
