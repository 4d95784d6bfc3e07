//! From settings to a plan. It looks at the host's paths, and changes nothing.

mod boundary;
mod bridges;
pub(crate) mod copied;
mod private;
mod services;
mod steps;

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use cofferdam_agent::{HomeFile, LOGIN_FOLDER, Need};
use cofferdam_broker::BrokerError;
use cofferdam_diagnostic::Failure;
use cofferdam_git::{Repository, Workspace};
use cofferdam_runtime::Endpoint;
use cofferdam_spec::service::volumes_of;
use cofferdam_spec::{Additions, HOME, Mount, Role, Spec, Step};
use cofferdam_store::digest;
use cofferdam_supervisor::{Bridges, Kept, Network, Plan, Publish};
use cofferdam_wire::{Job, ZONE_RULE_VARIABLE};

use self::boundary::Boundary;
use crate::memo::Memo;
use crate::mounts::read_mount;
use crate::options::{RunOptions, Tool};
use crate::settings::Settings;
use crate::user::User;

/// A sandbox, and what to do in it.
pub(crate) struct Launch {
    pub(crate) plan: Plan,
    pub(crate) agent: Option<String>,
    pub(crate) home_files: Vec<HomeFile>,
    /// The user's own, whichever agent runs.
    pub(crate) dotfiles: Vec<HomeFile>,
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
        .map(|text| read_mount(text, &user.folders.home))
        .collect::<Result<_, _>>()?;
    let asked = boundary::with_real_spellings(asked, &workspace.root);
    let mut mounts = boundary.admit(&[asked, additions.mounts.clone()].concat())?;
    for (index, other) in settings.others.iter().enumerate() {
        let own = Boundary::new(other, &user.folders);
        own.check_workspace()?;
        own.admit(
            &mounts
                .iter()
                .filter(|it| it.is_requested())
                .cloned()
                .collect::<Vec<_>>(),
        )?;
        settings.others[..index]
            .iter()
            .chain([workspace])
            .try_for_each(|it| own.check_apart(it))?;
        mounts.push(Mount::writable(Role::Workspace, &other.root, &other.root));
    }
    let writable = boundary.writable(&mounts);
    for path in &options.repositories {
        boundary::check_links(&std::path::absolute(path).unwrap_or_default(), &writable)?;
    }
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
    let limits = options
        .limits
        .clone()
        .with_project(additions.limits.clone());
    if limits.nested_engine {
        services::share_tmp(&mut mounts, &volumes_of(&user.folders, name));
    }
    mounts.extend(bridges.mounts(&user.folders, name));
    cofferdam_spec::merge(&mounts)?;
    let spec = Spec {
        name: name.clone(),
        image: image.to_owned(),
        mounts,
        limits,
        side: None,
        linked: !additions.services.wiring.names.is_empty(),
        networked: settings.network.is_direct(),
        transport: options.transport.or(user.config.transport),
        kept: settings.kept == Kept::All,
        copied: options.copy,
    };
    copied::check(&spec)?;
    Ok((spec, bridges))
}

/// What runs before the command, in order.
fn preparation(
    user: &User<'_>,
    spec: &Spec,
    options: &RunOptions,
    workspace: &Workspace,
    of_project: Vec<Step>,
    needs: Vec<Need>,
) -> Result<Vec<Step>, Failure> {
    let mut steps = Vec::new();
    if !options.no_install {
        let sandboxes = cofferdam_supervisor::Sandboxes::new(user.folders.clone());
        steps.extend(steps::install_again(sandboxes.packages(&spec.name)?));
    }
    if options.own.registries.contains(&Tool::Cargo) {
        steps.push(crate::registries::link_step());
    }
    if !options.skip_project_steps {
        steps.extend(of_project);
        // The main checkout is set up as its user wants it.
        let is_linked = workspace.project() != workspace.root;
        let setup = options
            .own
            .setup
            .as_deref()
            .filter(|it| is_linked && !it.trim().is_empty());
        steps.extend(setup.map(|command| steps::set_up(command, &workspace.root)));
    }
    steps.extend(steps::check_needs(needs));
    if workspace
        .repository
        .as_ref()
        .is_some_and(Repository::has_hooks)
    {
        steps.push(steps::check_hooks());
    }
    Ok(steps)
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
    let services = services::complete(user, &settings, &spec, additions.services.clone())?;
    let Settings {
        options,
        workspace,
        kept,
        hide,
        profile,
        mut agent,
        argv,
        mut env,
        mut network,
        secret_values,
        others,
        dotfiles,
        ..
    } = settings;
    add_project(&mut network, &additions)?;
    agent.add_to_briefing(&crate::briefing::of_services(&spec.name, &services));
    let project = additions.setup;
    env.retain(|name, _| {
        let name = if name == ZONE_RULE_VARIABLE {
            "TZ"
        } else {
            name
        };
        !options.variables.is_unasked(name) || project.env.iter().all(|(set, _)| set != name)
    });
    let steps = preparation(
        user,
        &spec,
        &options,
        &workspace,
        additions.steps,
        agent.needs,
    )?;
    let [home_files, dotfiles] = [agent.files, dotfiles].map(|mut files| {
        files.retain(|file| !is_covered(&spec, &file.path));
        files
    });
    let plan = Plan {
        groups: spec
            .limits
            .devices
            .iter()
            .flat_map(|device| device_groups(device))
            .collect(),
        spec,
        services,
        endpoint,
        kept,
        folders: user.folders.clone(),
        workspace: workspace.root,
        repository: workspace.repository,
        hide,
        network,
        secret_values,
        others: others.into_iter().filter_map(|it| it.repository).collect(),
        signs: !options.own.no_sign,
        // The image would come after its name.
        paste: profile
            .as_ref()
            .filter(|_| !options.copy)
            .and_then(|it| it.paste.clone()),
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
        dotfiles,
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

/// Devices such as a GPU's are open to one group. A folder stands for the devices in it.
fn device_groups(device: &str) -> impl Iterator<Item = u32> {
    let nodes = walkdir::WalkDir::new(device.split(':').next().unwrap_or(device)).max_depth(1);
    nodes
        .into_iter()
        .filter_map(|node| Some(node.ok()?.metadata().ok()?.gid()))
        .filter(|&group| group != 0)
}
