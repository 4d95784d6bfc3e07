//! From settings to a plan. It looks at the host's paths, and changes nothing.

mod boundary;
mod bridges;
mod private;

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use cofferdam_agent::{HomeFile, LOGIN_FOLDER};
use cofferdam_broker::BrokerError;
use cofferdam_diagnostic::Failure;
use cofferdam_git::Repository;
use cofferdam_runtime::Endpoint;
use cofferdam_spec::{Additions, HOME, Mount, Role, Spec, Step, When};
use cofferdam_store::digest;
use cofferdam_supervisor::{Bridges, Kept, Network, Plan, Publish};
use cofferdam_wire::{GUEST_PATH, Job, ZONE_RULE_VARIABLE};

use self::boundary::Boundary;
use crate::memo::Memo;
use crate::settings::Settings;
use crate::user::User;

/// Starts the image's own Docker engine, and waits up to a minute for it.
const START_NESTED: &str =
    "command -v dockerd >/dev/null || { echo 'add --toolchain container-runtime' >&2; exit 127; }
rm -f /var/run/docker.pid; dockerd >/var/log/dockerd.log 2>&1 &
for _ in $(seq 300); do docker version >/dev/null 2>&1 && exit; sleep 0.2; done
tail /var/log/dockerd.log >&2; exit 1";

/// A sandbox, and what to do in it.
pub(crate) struct Launch {
    pub(crate) plan: Plan,
    pub(crate) agent: Option<String>,
    pub(crate) home_files: Vec<HomeFile>,
    pub(crate) steps: Vec<Step>,
    pub(crate) job: Job,
    pub(crate) memo: Memo,
}

/// Before a build this is called with no image and no additions, so that a mistake costs no time.
pub(crate) fn spec(
    user: &User<'_>,
    settings: &Settings,
    image: &str,
    additions: &Additions,
) -> Result<(Spec, Bridges), Failure> {
    let Settings {
        options,
        workspace,
        name,
        ..
    } = settings;
    let boundary = Boundary::new(workspace, &user.folders);
    boundary.check_workspace()?;
    let asked: Vec<Mount> = options
        .mounts
        .iter()
        .map(|text| boundary::read_mount(text))
        .collect::<Result<_, _>>()?;
    let asked = boundary::with_real_spellings(asked, &workspace.root);
    let mut mounts = boundary.admit(&[asked, additions.mounts.clone()].concat())?;
    let bridges = bridges::resolve(&options.bridges, &boundary, &mounts)?;
    let sandboxes = cofferdam_supervisor::Sandboxes::new(user.folders.clone());
    let (home, shelf) = (sandboxes.home(name), sandboxes.private_folders(name));
    for mount in &mut mounts {
        *mount = private::in_place_of_volume(mount.clone(), workspace, &shelf);
    }
    mounts.extend(private::named(&options.private, workspace, &shelf)?);
    mounts.insert(
        0,
        Mount::writable(Role::Workspace, &workspace.root, &workspace.root),
    );
    mounts.insert(0, Mount::writable(Role::Home, home, HOME));
    mounts.extend(settings.agent.mount.clone());
    if settings.network.login.is_some() {
        mounts.push(Mount::writable(
            Role::Login,
            sandboxes.login(name),
            LOGIN_FOLDER,
        ));
    }
    mounts.extend(shared_caches(user, settings));
    mounts.extend(bridges.mounts(&user.folders, name));
    cofferdam_spec::merge(&mounts)?;
    let spec = Spec {
        name: name.clone(),
        image: image.to_owned(),
        mounts,
        limits: options
            .limits
            .clone()
            .with_project(additions.limits.clone()),
        networked: settings.network.is_direct(),
        transport: options.transport.or(user.config.transport),
        kept: settings.kept == Kept::All,
    };
    Ok((spec, bridges))
}

pub(crate) fn launch(
    user: &User<'_>,
    settings: Settings,
    endpoint: Endpoint,
    image: &str,
    additions: Additions,
) -> Result<Launch, Failure> {
    let (spec, bridges) = spec(user, &settings, image, &additions)?;
    let memo = Memo::of(&settings);
    let Settings {
        options,
        workspace,
        kept,
        hide,
        profile,
        agent,
        argv,
        mut env,
        mut network,
        secret_digests,
        ..
    } = settings;
    add_project(&mut network, &additions)?;
    let project = additions.setup;
    env.retain(|name, _| {
        let name = if name == ZONE_RULE_VARIABLE {
            "TZ"
        } else {
            name
        };
        !options.variables.is_unasked(name) || project.env.iter().all(|(set, _)| set != name)
    });
    let mut steps = Vec::from_iter(spec.limits.nested_engine.then(start_nested));
    if !options.no_install {
        let sandboxes = cofferdam_supervisor::Sandboxes::new(user.folders.clone());
        steps.extend(install_again(sandboxes.packages(&spec.name)?));
    }
    if !options.skip_project_steps {
        steps.extend(additions.steps);
    }
    if workspace
        .repository
        .as_ref()
        .is_some_and(Repository::has_hooks)
    {
        steps.push(check_hooks());
    }
    let home_files = agent
        .files
        .into_iter()
        .filter(|file| !is_covered(&spec, &file.path))
        .collect();
    let plan = Plan {
        groups: spec
            .limits
            .devices
            .iter()
            .flat_map(|device| device_groups(device))
            .collect(),
        spec,
        endpoint,
        kept,
        folders: user.folders.clone(),
        workspace: workspace.root,
        repository: workspace.repository,
        hide,
        network,
        secret_digests,
        bridges,
        project,
        installs: !options.no_install,
        notify: options
            .notify
            .or_else(|| user.config.notify.clone())
            .filter(|it| !it.trim().is_empty()),
        reports_state: profile.is_some_and(|profile| profile.reports_state),
    };
    Ok(Launch {
        plan,
        agent: options.agent,
        memo,
        home_files,
        steps,
        job: Job {
            argv,
            env,
            cwd: workspace.cwd,
            ..Job::default()
        },
    })
}

/// The sandboxes of one repository share these. No tool of the host ever uses them.
fn shared_caches(user: &User<'_>, Settings { workspace, .. }: &Settings) -> Vec<Mount> {
    let owner = workspace
        .repository
        .as_ref()
        .map_or_else(|| workspace.name().to_string(), Repository::label);
    let shelf = user.folders.cache.join("shared").join(owner);
    // Side by side, since a sandbox could swap a folder that lay in another cache for a link.
    let mount = |cache: &Path| {
        Mount::writable(
            Role::Cache,
            shelf.join(digest(cache.as_os_str().as_bytes(), 12)),
            Path::new(HOME).join(cache),
        )
    };
    user.config
        .worktree
        .shared_caches()
        .into_iter()
        .map(mount)
        .collect()
}

/// The user's own ports and rules come first: what would clash with them is left out.
fn add_project(network: &mut Network, additions: &Additions) -> Result<(), BrokerError> {
    crate::settings::network::allow(network, &additions.allow)?;
    for &(host_port, port) in &additions.ports {
        let wanted = Publish { port, host_port };
        let loops = network
            .policy
            .allow
            .iter()
            .any(|rule| Publish::check_free(&[wanted], rule).is_err());
        if !loops
            && !network
                .publish
                .iter()
                .any(|other| other.port == port || other.host_port == host_port)
        {
            network.publish.push(wanted);
        }
    }
    Ok(())
}

/// What the user or the project mounts into the home is left as it is.
pub(crate) fn is_covered(spec: &Spec, in_home: &Path) -> bool {
    let path = Path::new(HOME).join(in_home);
    spec.mounts.iter().any(|mount| {
        mount.is_requested() && mount.bind().is_some() && path.starts_with(&mount.target)
    })
}

/// It asks as any command would, so these names never reach a build.
fn install_again(packages: Vec<String>) -> Option<Step> {
    let command = [GUEST_PATH, "reinstall"].map(String::from).into_iter();
    (!packages.is_empty()).then(|| Step {
        label: "installing packages again".into(),
        when: When::Create,
        as_root: false,
        optional: true,
        commands: vec![command.chain(packages).map(Into::into).collect()],
    })
}

fn check_hooks() -> Step {
    Step {
        label: "checking git's hooks".into(),
        when: When::Start,
        as_root: false,
        optional: true,
        commands: vec![
            ["/bin/sh", "-c", include_str!("plan/hooks.sh")]
                .map(Into::into)
                .into(),
        ],
    }
}

fn start_nested() -> Step {
    let commands = vec![["/bin/sh", "-c", START_NESTED].map(Into::into).into()];
    Step {
        label: "starting Docker".into(),
        when: When::Start,
        as_root: true,
        optional: false,
        commands,
    }
}

/// Devices such as a GPU's are open to one group. A folder stands for the devices in it.
fn device_groups(device: &str) -> impl Iterator<Item = u32> {
    let nodes = walkdir::WalkDir::new(device.split(':').next().unwrap_or(device)).max_depth(1);
    nodes
        .into_iter()
        .filter_map(|node| Some(node.ok()?.metadata().ok()?.gid()))
        .filter(|&group| group != 0)
}
