//! From a spec to what the guest is told, and the command that starts it.

use std::path::{Path, PathBuf};

use cofferdam_depot::Stored;
use cofferdam_spec::{Content, Mount, Spec};
use cofferdam_store::Folders;
use cofferdam_wire::Transport;
use cofferdam_wire::native::{self, Blueprint, End, Ids, Share, Shared};
use cofferdam_wire::walls::{self, Walls};

use super::{Native, host};
use crate::builder::Image;
use crate::engine::{Machine, asked_walls, bytes};
use crate::error::EngineError;
use crate::guest;
use crate::kind::Kind;
use crate::rights::{Rights, all_mounts, container_name, state_folder};
use crate::runtime::Description;

const SHARED_MEMORY: u64 = 64 << 20;

pub(super) fn check(spec: &Spec, ids: &Ids) -> Result<(), EngineError> {
    let limits = &spec.limits;
    let has_options =
        |it: &&Mount| matches!(&it.content, Content::Volume { options, .. } if !options.is_empty());
    let lacking = [
        limits.nested_engine.then(|| "--nested-docker".into()),
        spec.networked.then(|| "--net direct".into()),
        limits.oci_runtime.as_ref().map(|_| "--runtime".into()),
        limits.gpus.as_ref().map(|_| "--gpus".into()),
        limits.engine_args.first().map(|it| {
            format!(
                "--engine-arg, or a granted flag: {}",
                it.split('=').next().unwrap_or(it)
            )
        }),
        (limits.devices.iter())
            .find(|it| is_narrowed(it))
            .map(|it| format!("the permissions in --device {it}")),
        spec.mounts
            .iter()
            .find(has_options)
            .map(|it| format!("the options of the volume at {}", it.target.display())),
    ];
    if let Some(what) = lacking.into_iter().flatten().next() {
        return Err(EngineError::NotNative { what });
    }
    let rooted = [("a service", spec.linked), ("sudo", limits.sudo)];
    if let Some((what, _)) = rooted
        .into_iter()
        .find(|(_, is_asked)| *is_asked && *ids == Ids::Own)
    {
        return Err(EngineError::NeedsIds { what });
    }
    let capped = [
        ("--memory", limits.memory.is_some()),
        ("--cpus", limits.cpus.is_some()),
        // The kernel counts any other user's processes without a cgroup.
        (
            "--pids-limit",
            limits.processes.is_some() && *ids == Ids::All,
        ),
    ];
    match capped.into_iter().find(|(_, is_asked)| *is_asked) {
        Some((flag, _)) if host::scope_starter().is_none() => Err(EngineError::NoCgroup { flag }),
        _ => Ok(()),
    }
}

impl Native {
    pub(super) fn description(
        &self,
        spec: &Spec,
        folders: &Folders,
    ) -> Result<Description, EngineError> {
        match check(spec, self.ids()) {
            // A project's limit then has no effect, and the user is told.
            Ok(()) | Err(EngineError::NoCgroup { .. }) => {}
            refused => refused?,
        }
        let (rights, transport) = (
            Rights::of(spec),
            spec.transport.unwrap_or(Transport::Socket),
        );
        let mounts = all_mounts(spec, folders, transport);
        let image = self.depot().find(&spec.image).ok().flatten();
        let mut shares = Vec::from_iter(mounts.iter().map(|it| self.share(it)));
        shares.extend(spec.limits.devices.iter().map(|it| device(it)));
        let blueprint = Blueprint {
            shares,
            hostname: spec
                .side
                .as_ref()
                .map_or("cofferdam".into(), |it| it.hostname.clone()),
            transport,
            may_gain_privileges: spec.limits.sudo,
            processes: spec.limits.most_processes().into(),
            shm_size: spec
                .limits
                .shm_size
                .as_deref()
                .and_then(bytes)
                .unwrap_or(SHARED_MEMORY)
                .to_string(),
            end: if spec.kept { End::Kept } else { End::Removed },
            state: Some(state_folder(spec, folders)),
            ..self.blueprint(image.as_ref(), &rights)
        };
        let text = serde_json::to_string(&blueprint).map_err(|_| unmountable(&mounts))?;
        let container = container_name(spec, format!("{}\0{text}", spec.image), spec.kept);
        let folder = self.container_folder(&container);

        let mut walls = Walls {
            host_boot: walls::boot_id(),
            host_namespaces: ["net", "ipc"]
                .into_iter()
                .filter_map(walls::namespace)
                .collect(),
            ..asked_walls(
                spec,
                &rights.capabilities,
                Machine::assumed(Kind::Docker).memory,
                false,
            )
        };
        let mut argv = host::scope_starter().unwrap_or_default();
        if argv.is_empty() {
            walls.cpus = None;
            walls.memory.iter_mut().for_each(|it| it.is_default = true);
        } else {
            argv.extend(host::scope_properties(&walls));
        }
        let guest = guest::path(&self.folders);
        argv.extend(
            [
                guest.as_path(),
                native::ROLE.as_ref(),
                native::START.as_ref(),
                &folder,
            ]
            .map(|it| it.display().to_string()),
        );
        Ok(Description {
            container,
            mounts,
            transport,
            kept: spec.kept,
            lent: rights.lent.into_iter().map(Into::into).collect(),
            files: vec![(folder.join(native::BLUEPRINT), text)],
            walls,
            argv,
        })
    }

    /// With nothing mounted. A dry run may have no image.
    pub(super) fn blueprint(&self, image: Option<&Stored>, rights: &Rights) -> Blueprint {
        let (depot, keys) = (self.depot(), image.iter().flat_map(|it| &it.layers));
        Blueprint {
            ids: self.ids().clone(),
            layers: keys.map(|key| depot.layer_folder(key)).collect(),
            shares: Vec::new(),
            hostname: "cofferdam".into(),
            env: image
                .map(|it| Image::configured(&it.config["config"]).env)
                .unwrap_or_default(),
            transport: Transport::Stdio,
            capabilities: rights.capabilities.iter().map(|it| (*it).into()).collect(),
            may_gain_privileges: true,
            calls: rights.filter.calls(),
            processes: cofferdam_spec::Limits::default().most_processes().into(),
            shm_size: SHARED_MEMORY.to_string(),
            end: End::Removed,
            state: None,
        }
    }

    fn share(&self, mount: &Mount) -> Share {
        let (source, read_only) = match &mount.content {
            Content::Bind { source, read_only } => (Shared::Host(source.clone()), *read_only),
            Content::Hide => (Shared::Memory(vec!["mode=555".into()]), false),
            Content::Volume {
                name, read_only, ..
            } => {
                let place = match name.as_str() {
                    // In the container's own folder, with which it goes.
                    "" => Path::new("volumes").join(cofferdam_store::digest(
                        mount.target.as_os_str().as_encoded_bytes(),
                        12,
                    )),
                    name => self
                        .volume_folder()
                        .join(name.replace(['/', '%'], "%"))
                        .join("data"),
                };
                (Shared::Volume(place), *read_only)
            }
            Content::Tmpfs { read_only, options } => {
                let plain = options
                    .iter()
                    .map(|it| it.trim_start_matches("tmpfs-").to_owned());
                (
                    Shared::Memory(plain.collect()),
                    *read_only || options.iter().any(|it| it == "ro"),
                )
            }
        };
        Share {
            source,
            target: mount.target.clone(),
            read_only,
        }
    }
}

/// Only an engine's cgroup can keep a device from being read, or from being written.
fn is_narrowed(device: &str) -> bool {
    let permissions = device.split(':').skip(1).find(|it| !it.starts_with('/'));
    permissions.is_some_and(|it| !(it.contains('r') && it.contains('w')))
}

/// `PATH[:TARGET][:PERMISSIONS]`. Its own mode says who may use it.
fn device(written: &str) -> Share {
    let mut parts = written.split(':');
    let source = PathBuf::from(parts.next().unwrap_or_default());
    Share {
        target: parts
            .next()
            .filter(|it| it.starts_with('/'))
            .map_or(source.clone(), Into::into),
        source: Shared::Host(source),
        read_only: false,
    }
}

fn unmountable(mounts: &[Mount]) -> EngineError {
    let mut paths = mounts.iter().flat_map(|it| {
        it.bind()
            .map(|it| it.0)
            .into_iter()
            .chain([it.target.as_path()])
    });
    EngineError::Unmountable {
        path: paths
            .find(|it| it.to_str().is_none())
            .unwrap_or("".as_ref())
            .into(),
    }
}
