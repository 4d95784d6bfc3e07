//! What a container may do, and what it has of ours. They are the same on every runtime.

use std::path::PathBuf;

use cofferdam_spec::{Mount, Role, Spec};
use cofferdam_store::Folders;
use cofferdam_wire::service::Part;
use cofferdam_wire::{CHANNEL_FOLDER, CHANNEL_SOCKET, GUEST_PATH, Transport};

use crate::guest;
use crate::seccomp::Filter;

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

pub(crate) struct Rights {
    pub(crate) capabilities: Vec<&'static str>,
    /// Those of them that the guest has for its own sake alone.
    pub(crate) lent: Vec<&'static str>,
    pub(crate) filter: Filter,
}

impl Rights {
    pub(crate) fn of(spec: &Spec) -> Self {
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
        let writes_to_host =
            !spec.copied && spec.mounts.iter().any(|it| it.writable_source().is_some());
        let filter = match part {
            Part::Engine => Filter::Engine,
            Part::Service { .. } if writes_to_host => Filter::NoSetId,
            Part::Main | Part::Service { .. } => Filter::Usual,
        };
        Self {
            capabilities,
            lent,
            filter,
        }
    }
}

/// The user's own flags may put it on a network that is not ours to change.
pub(crate) fn has_foreign_network(spec: &Spec) -> bool {
    (spec.limits.engine_args.iter()).any(|it| it.starts_with("--net"))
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

pub(crate) fn state_folder(spec: &Spec, folders: &Folders) -> PathBuf {
    folders.sandboxes().join(spec.name.as_str())
}

/// The spec's, the guest and its channel, by target.
pub(crate) fn all_mounts(spec: &Spec, folders: &Folders, transport: Transport) -> Vec<Mount> {
    let (state, mut mounts) = (state_folder(spec, folders), spec.mounts.clone());
    mounts.push(Mount::read_only(
        Role::Guest,
        guest::path(folders),
        GUEST_PATH,
    ));
    if transport == Transport::Socket {
        let own = spec
            .side
            .as_ref()
            .map_or(state.clone(), |it| state.join("services").join(&it.name));
        mounts.push(Mount::read_only(
            Role::Guest,
            own.join("channel"),
            CHANNEL_FOLDER,
        ));
    }
    mounts.sort_by(|one, other| one.target.cmp(&other.target));
    mounts
}

/// Where the host awaits the guest, unless it does so on stdio.
pub(crate) fn channel_socket(mounts: &[Mount]) -> Option<PathBuf> {
    let channel = mounts
        .iter()
        .find(|it| it.target.as_os_str() == CHANNEL_FOLDER)?;
    Some(channel.bind()?.0.join(CHANNEL_SOCKET))
}

/// `options` are all that the container is made from.
pub(crate) fn container_name(spec: &Spec, mut options: String, is_kept: bool) -> String {
    if !is_kept {
        // The last one may not be gone yet.
        options += &fastrand::u64(..).to_string();
    }
    let side = spec.side.as_ref().map(|it| format!("{}-", it.name));
    // Apple's engine takes 63 characters.
    format!(
        "cofferdam-{:.40}-{}{}",
        spec.name,
        side.unwrap_or_default(),
        cofferdam_store::digest(options, 12)
    )
}
