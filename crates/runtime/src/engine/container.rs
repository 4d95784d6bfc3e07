//! What every engine adds to a spec, before it is put in one engine's words.

use cofferdam_spec::{Mount, Role, Spec};
use cofferdam_store::Folders;
use cofferdam_wire::{CHANNEL_FOLDER, GUEST_PATH, Transport};

use super::machine::Machine;
use crate::error::EngineError;
use crate::guest;
use crate::kind::Kind;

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
    pub(super) lends_net_admin: bool,
}

impl<'a> Container<'a> {
    pub(super) fn new(
        kind: Kind,
        spec: &'a Spec,
        folders: &Folders,
        machine: Machine,
    ) -> Result<Self, EngineError> {
        let mut capabilities = GUEST_CAPABILITIES.to_vec();
        if spec.limits.sudo {
            capabilities.extend(SUDO_CAPABILITIES);
        }
        if spec.limits.nested_engine {
            // Sysbox confines these to the container's own user namespace.
            if !runs_with(spec, "sysbox") {
                return Err(EngineError::NeedsRuntime);
            }
            capabilities.push("ALL");
        }
        let is_given = |arg: &String| {
            let arg = arg.to_uppercase();
            ["NET_ADMIN", "PRIVILEGED", "=ALL"]
                .iter()
                .any(|it| arg.contains(it))
        };
        let has_it = spec.limits.nested_engine || spec.limits.engine_args.iter().any(is_given);
        // The user's own flags may put it on a network that is not ours to change.
        let has_network = spec.networked
            || spec
                .limits
                .engine_args
                .iter()
                .any(|it| it.starts_with("--net"));
        let lends_net_admin = !has_it && !has_network;
        capabilities.extend(lends_net_admin.then_some("NET_ADMIN"));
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
                state.join("channel"),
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
            lends_net_admin,
        })
    }
}
