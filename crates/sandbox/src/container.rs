//! Renders a plan as a container.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use cofferdam_diagnostic::Failure;
use cofferdam_runtime::{Container, EngineError, Host, Mount};
use cofferdam_wire::{CHANNEL_FOLDER, Environment, GUEST_PATH, PROXY_VARIABLES, Setup, Transport};
use serde::Serialize;

use crate::plan::Kept;
use crate::state::SandboxFolder;
use crate::{Launch, Name, Network, Plan, Workspace, git, guest_binary, host_command, name, relay};

pub const HOME: &str = "/home/agent";
/// Holds the guest and its channel.
pub const OWN_FOLDER: &str = "/.cofferdam";

/// The guest needs these to set up an account, to become it, to signal its commands, and to listen
/// on low ports. Its commands get none.
const GUEST_CAPABILITIES: [&str; 8] =
    ["CHOWN", "DAC_OVERRIDE", "FOWNER", "KILL", "NET_BIND_SERVICE", "SETGID", "SETPCAP", "SETUID"];

/// What root usually has besides, and what `sudo` and package managers need.
const SUDO_CAPABILITIES: [&str; 4] = ["AUDIT_WRITE", "FSETID", "NET_BIND_SERVICE", "SYS_CHROOT"];
/// Its value is the sandbox's folder.
pub(crate) const STATE_LABEL: &str = "dev.cofferdam.state";

pub(crate) fn describe(plan: &Plan, git_mounts: Vec<Mount>) -> Container {
    let folder = SandboxFolder::new(&plan.folders, &plan.name);
    let bind = |source: PathBuf, target: &Path, read_only| Mount::Bind {
        source,
        target: target.to_owned(),
        read_only,
    };
    let mut mounts = vec![
        bind(guest_binary::path(&plan.folders), GUEST_PATH.as_ref(), true),
        bind(folder.home(), HOME.as_ref(), false),
        bind(plan.workspace.clone(), &plan.workspace, false),
    ];
    mounts.extend(
        (plan.transport == Transport::Socket).then(|| bind(folder.channel(), CHANNEL_FOLDER.as_ref(), true)),
    );
    // What git hides or guards needs no more, and a project's mount keeps its place.
    let is_open = |alias: &&Mount| {
        git_mounts.iter().all(|guard| !alias.target().starts_with(guard.target()))
            && plan.mounts.iter().all(|taken| taken.target() != alias.target())
    };
    mounts.extend(plan.aliases.iter().filter(is_open).cloned());
    mounts.extend(plan.mounts.iter().cloned().chain(git_mounts));
    mounts.extend(relay::mounts(&folder, &plan.hooks.relays));
    mounts.extend(host_command::mounts(&folder, &plan.hooks.host_commands));
    mounts.sort_by(|one, other| one.target().cmp(other.target()));
    Container {
        image: plan.image.clone(),
        hostname: "cofferdam".into(),
        labels: vec![
            ("dev.cofferdam.sandbox", plan.name.to_string()),
            (STATE_LABEL, folder.path().display().to_string()),
        ],
        mounts,
        capabilities: GUEST_CAPABILITIES
            .into_iter()
            .chain(SUDO_CAPABILITIES.into_iter().filter(|_| plan.limits.sudo))
            .collect(),
        limits: plan.limits.clone(),
        host: Host::this(),
        blanked: &PROXY_VARIABLES,
        entrypoint: GUEST_PATH,
        args: vec![plan.transport.name().into()],
        networked: plan.network.is_direct(),
        stdin: plan.transport == Transport::Stdio,
        remove_on_exit: plan.kept != Kept::All,
    }
}

/// What the guest needs to know of its container.
pub(crate) fn setup(container: &Container, env: Environment, network: cofferdam_wire::Network) -> Setup {
    Setup {
        uid: rustix::process::geteuid().as_raw(),
        gid: rustix::process::getegid().as_raw(),
        home: HOME.into(),
        mount_points: container.mounts.iter().map(|mount| mount.target().to_owned()).collect(),
        private_folders: vec![HOME.into()],
        groups: container.limits.devices.iter().flat_map(|device| device_groups(device)).collect(),
        sudo: container.limits.sudo,
        links: Vec::new(),
        env,
        network,
        project: Default::default(),
    }
}

/// Adds what the plan's hooks need of the guest.
pub(crate) fn with_hooks(mut setup: Setup, plan: &Plan) -> Setup {
    setup.private_folders.extend(plan.hooks.relays.iter().map(|relayed| relayed.target.clone()));
    Setup { links: plan.hooks.programs.clone(), project: plan.project.clone(), ..setup }
}

/// Devices such as a GPU's are open to one group. A folder stands for the devices in it.
fn device_groups(device: &str) -> impl Iterator<Item = u32> {
    let nodes = walkdir::WalkDir::new(device.split(':').next().unwrap_or(device)).max_depth(1);
    nodes.into_iter().filter_map(|node| Some(node.ok()?.metadata().ok()?.gid())).filter(|&group| group != 0)
}

/// The name holds a digest of every option, so a container of this name can be started again as it is.
pub(crate) fn name_of(plan: &Plan, container: &Container) -> Result<String, EngineError> {
    let mut identity = container.run_args(plan.engine, "")?.join("\0");
    if container.remove_on_exit {
        // The engine may still be removing the last one.
        identity += &fastrand::u64(..).to_string();
    }
    // Apple's engine takes 63 characters.
    Ok(format!("cofferdam-{:.40}-{}", plan.name.as_str(), name::digest(identity.as_bytes())))
}

/// What `run` would do. It holds the names of variables, and never their values.
#[derive(Debug, Serialize, schemars::JsonSchema)]
#[schemars(rename = "RunPreview")]
pub struct Preview {
    pub sandbox: Name,
    pub workspace: PathBuf,
    pub workdir: PathBuf,
    /// The steps that may run first.
    pub preparation: Vec<String>,
    pub command: Vec<String>,
    pub env: Vec<String>,
    pub mounts: Vec<Mount>,
    pub network: Network,
    #[schemars(schema_with = "crate::settings::transport_schema")]
    pub transport: Transport,
    pub argv: Vec<String>,
}

pub fn preview(
    Launch { plan, preparation, job, .. }: Launch,
    workspace: &Workspace,
) -> Result<Preview, Failure> {
    let container = describe(&plan, git::mounts(&plan, workspace.repository.as_ref())?);
    let mut argv = vec![plan.engine.to_string()];
    argv.extend(container.run_args(plan.engine, &name_of(&plan, &container)?)?);
    Ok(Preview {
        sandbox: plan.name,
        workspace: plan.workspace,
        workdir: job.cwd,
        preparation: preparation.into_iter().map(|step| step.label).collect(),
        command: job.argv.iter().map(|arg| arg.to_string_lossy().into_owned()).collect(),
        env: job.env.into_keys().collect(),
        mounts: container.mounts,
        network: plan.network,
        transport: plan.transport,
        argv,
    })
}
