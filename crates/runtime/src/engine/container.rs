//! What every engine adds to a spec, before it is put in one engine's words.

use std::path::PathBuf;

use cofferdam_spec::{Mount, Role, Spec};
use cofferdam_store::{Folders, digest};
use cofferdam_wire::service::Part;
use cofferdam_wire::{CHANNEL_FOLDER, GUEST_PATH, Transport};

use super::machine::Machine;
use crate::error::EngineError;
use crate::guest;
use crate::kind::Kind;
use crate::seccomp::Filter;

/// Its value is the sandbox's state folder.
pub(super) const STATE_LABEL: &str = "dev.cofferdam.state";
/// The guest needs these to set up an account, to become it, to signal its commands, and to listen
/// on low ports. Its commands get none.
const GUEST_CAPABILITIES: [&str; 8] = [
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "KILL",
    "NET_BIND_SERVICE",
    "SETGID",
    "SETPCAP",
    "SETUID",
];
/// What root usually has besides, and what `sudo` and package managers need.
const SUDO_CAPABILITIES: [&str; 4] = ["AUDIT_WRITE", "FSETID", "NET_BIND_SERVICE", "SYS_CHROOT"];

fn runs_with(spec: &Spec, name: &str) -> bool {
    (spec.limits.oci_runtime.iter()).any(|runtime| runtime.contains(name))
}

pub(super) fn has_own_kernel(kind: Kind, spec: &Spec) -> bool {
    kind == Kind::Apple
        || ["runsc", "gvisor", "kata"]
            .into_iter()
            .any(|it| runs_with(spec, it))
}

/// The user's own flags may put it on a network that is not ours to change.
fn has_foreign_network(spec: &Spec) -> bool {
    (spec.limits.engine_args.iter()).any(|it| it.starts_with("--net"))
}

fn check_part(kind: Kind, spec: &Spec) -> Result<(), EngineError> {
    let what = match (spec.linked, spec.limits.nested_engine) {
        (true, _) => "services",
        (_, true) => "--nested-docker",
        _ => return Ok(()),
    };
    let what = if kind == Kind::Apple {
        what.to_owned()
    } else if runs_with(spec, "runsc") || runs_with(spec, "gvisor") {
        format!("{what} under gVisor")
    } else if spec.linked && has_foreign_network(spec) {
        format!("{what} beside a network of --engine-arg")
    } else {
        return Ok(());
    };
    Err(EngineError::Lacks { kind, what })
}

/// What the guest needs to make its link, unless the container is to keep it.
fn lent(spec: &Spec) -> Vec<&'static str> {
    let mut needed = match spec.linked {
        true => vec!["NET_ADMIN", "NET_RAW"],
        false if spec.networked || has_foreign_network(spec) => Vec::new(),
        false => vec!["NET_ADMIN"],
    };
    let given = spec.limits.engine_args.join(" ").to_uppercase();
    needed.retain(|name| {
        ![name, "PRIVILEGED", "=ALL"]
            .iter()
            .any(|it| given.contains(it))
    });
    needed
}

/// It starts the guest as root, with no logs, and only the capabilities named.
pub(super) struct Container<'a> {
    pub(super) kind: Kind,
    pub(super) machine: Machine,
    pub(super) spec: &'a Spec,
    pub(super) mounts: Vec<Mount>,
    /// Each as `KEY=VALUE`.
    pub(super) labels: [String; 2],
    pub(super) capabilities: Vec<&'static str>,
    pub(super) transport: Transport,
    pub(super) kept: bool,
    pub(super) lent: Vec<&'static str>,
    /// The file of its own filter of system calls, and its content.
    pub(super) filter: Option<(PathBuf, String)>,
}

impl<'a> Container<'a> {
    pub(super) fn new(
        kind: Kind,
        spec: &'a Spec,
        folders: &Folders,
        machine: Machine,
    ) -> Result<Self, EngineError> {
        check_part(kind, spec)?;
        let part = spec.side.as_ref().map_or(&Part::Main, |it| &it.part);
        let mut capabilities = GUEST_CAPABILITIES.to_vec();
        match part {
            Part::Main if !spec.limits.sudo => {}
            Part::Main | Part::Service { .. } => capabilities.extend(SUDO_CAPABILITIES),
            // A rootless engine's user is 0 in its containers, and mapping that id takes this.
            Part::Engine => capabilities.push("SETFCAP"),
        }
        let lent = if *part == Part::Engine {
            Vec::new()
        } else {
            lent(spec)
        };
        capabilities.extend(&lent);
        let writes_to_host = spec.mounts.iter().any(|it| it.writable_source().is_some());
        let filter = match part {
            Part::Engine => Some(Filter::Engine),
            Part::Service { .. } if writes_to_host => Some(Filter::NoSetId),
            Part::Main | Part::Service { .. } => None,
        };
        let filter = filter.map(Filter::profile).map(|text| {
            let name = format!("seccomp-{}.json", digest(&text, 12));
            (folders.cache.join(name), text)
        });
        // A mounted socket does not reach into a virtual machine, nor past another kernel.
        let usual = if !machine.is_virtual && !has_own_kernel(kind, spec) {
            Transport::Socket
        } else {
            Transport::Stdio
        };
        let transport = spec.transport.unwrap_or(usual);

        let state = folders.sandboxes().join(spec.name.as_str());
        let mut mounts = spec.mounts.clone();
        mounts.push(Mount::read_only(
            Role::Guest,
            guest::path(folders),
            GUEST_PATH,
        ));
        if transport == Transport::Socket {
            mounts.push(Mount::read_only(
                Role::Guest,
                match &spec.side {
                    Some(side) => state.join("services").join(&side.name).join("channel"),
                    None => state.join("channel"),
                },
                CHANNEL_FOLDER,
            ));
        }
        mounts.sort_by(|one, other| one.target.cmp(&other.target));
        let labels = [
            format!("dev.cofferdam.sandbox={}", spec.name),
            format!("{STATE_LABEL}={}", state.display()),
        ];
        // Apple's engine makes a virtual machine for each start anyway.
        let kept = spec.kept && kind != Kind::Apple;
        Ok(Self {
            kind,
            machine,
            spec,
            mounts,
            labels,
            capabilities,
            transport,
            kept,
            lent,
            filter,
        })
    }
}
