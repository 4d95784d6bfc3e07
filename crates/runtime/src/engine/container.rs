//! What every engine adds to a spec, before it is put in one engine's words.

use std::path::PathBuf;

use cofferdam_spec::{Mount, Role, Spec};
use cofferdam_store::{Folders, digest};
use cofferdam_wire::Transport;

use super::machine::Machine;
use crate::error::EngineError;
use crate::kind::Kind;
use crate::rights::{Rights, all_mounts, has_foreign_network, state_folder};
use crate::seccomp::Filter;

/// Its value is the sandbox's state folder.
pub(super) const STATE_LABEL: &str = "dev.cofferdam.state";
/// On an engine that other machines may use too, which of them made it.
pub(super) const OWNER_LABEL: &str = "dev.cofferdam.owner";

fn runs_with(spec: &Spec, name: &str) -> bool {
    (spec.limits.oci_runtime.iter()).any(|runtime| runtime.contains(name))
}

pub(super) fn has_own_kernel(kind: Kind, spec: &Spec) -> bool {
    kind == Kind::Apple
        || ["runsc", "gvisor", "kata"]
            .into_iter()
            .any(|it| runs_with(spec, it))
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
        let Rights {
            capabilities,
            lent,
            filter,
        } = Rights::of(spec);
        let filter = (filter != Filter::Usual)
            .then(|| filter.profile())
            .map(|text| {
                let name = format!("seccomp-{}.json", digest(&text, 12));
                (folders.cache.join(name), text)
            });
        // A mounted socket does not reach into a virtual machine, nor past another kernel.
        let usual = if !machine.is_virtual && !has_own_kernel(kind, spec) {
            Transport::Socket
        } else {
            Transport::Stdio
        };
        let transport = match machine.is_remote {
            true => Transport::Stdio,
            false => spec.transport.unwrap_or(usual),
        };

        let (state, mut mounts) = (
            state_folder(spec, folders),
            all_mounts(spec, folders, transport),
        );
        mounts.retain(|it| !(machine.is_remote && it.role == Role::Guest));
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
