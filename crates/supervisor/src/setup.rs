//! What a container's guest is told before its first command.

use std::path::{Path, PathBuf};

use cofferdam_runtime::Description;
use cofferdam_spec::service::{MAIN, Member};
use cofferdam_spec::{Content, HOME, Mount, Role};
use cofferdam_store::Confined;
use cofferdam_wire::service::{Part, Peers};
use cofferdam_wire::walls::Walls;
use cofferdam_wire::{ProjectSetup, Route, Setup};

use crate::egress::Egress;
use crate::plan::{Plan, address_of};

pub(crate) fn of(plan: &Plan, member: Member, description: &Description, egress: &Egress) -> Setup {
    let targets = |is_wanted: &dyn Fn(&Mount) -> bool| {
        let wanted = description.mounts.iter().filter(|it| is_wanted(it));
        Vec::from_iter(wanted.map(|it| it.target.clone()))
    };
    let names = plan.wiring(member).names.iter();
    let names = Vec::from_iter(names.map(|(name, to)| (name.clone(), address_of(*to))));
    let mut network = egress.for_guest();
    network.has_engine = member == MAIN && plan.engine().is_some();
    network.peers = (!names.is_empty()).then(|| Peers {
        address: address_of(member),
        names,
    });
    let mut setup = Setup {
        walls: walls(plan, description),
        uid: rustix::process::geteuid().as_raw(),
        gid: rustix::process::getegid().as_raw(),
        home: HOME.into(),
        mount_points: targets(&|it| matches!(it.content, Content::Bind { .. } | Content::Hide)),
        own_folders: own_folders(plan, description),
        network,
        ..Setup::default()
    };
    let Some(service) = plan.service(member) else {
        let mut project = plan.project.clone();
        egress.conceal_project(&mut project);
        return Setup {
            private_folders: targets(&|it| {
                matches!(it.role, Role::Home | Role::Relay) && !plan.spec.copied
            }),
            groups: plan.groups.clone(),
            sudo: plan.spec.limits.sudo,
            links: plan.bridges.programs.clone(),
            env: egress.variables(),
            project,
            ..setup
        };
    };
    setup.network.brokered = true;
    if service.side.part != Part::Engine {
        // A service's localhost is its own.
        setup
            .network
            .routes
            .retain(|it| !matches!(it, Route::Local { .. }));
        setup.own_folders = targets(&|it| it.role != Role::Git && it.writable_source().is_some());
    }
    let env = service.env.iter();
    Setup {
        part: service.side.part.clone(),
        env: env
            .map(|(name, value)| (name.clone(), egress.without_secrets(value).into()))
            .collect(),
        project: ProjectSetup {
            volumes: targets(&|it| matches!(it.content, Content::Volume { .. })),
            ..ProjectSetup::default()
        },
        ..setup
    }
}

fn own_folders(plan: &Plan, description: &Description) -> Vec<PathBuf> {
    let roles = [
        Role::Workspace,
        Role::Home,
        Role::Git,
        Role::Private,
        Role::Cache,
    ];
    let own = roles.into_iter().flat_map(|role| {
        let mounts = description.mounts.iter();
        mounts.filter(move |it| it.role == role && it.writable_source().is_some_and(Path::is_dir))
    });
    let mut folders = Vec::from_iter(own.map(|mount| mount.target.clone()));
    folders.sort_by_key(|it| *it != plan.workspace);
    folders
}

fn walls(plan: &Plan, description: &Description) -> Walls {
    let empty_files = plan.each_isolation(|it| it.empty_file());
    let mut mounts = cofferdam_spec::mount_walls(&description.mounts, &empty_files);
    for (wall, mount) in mounts.iter_mut().zip(&description.mounts) {
        if let (Role::View, Some((source, _))) = (mount.role, mount.bind())
            && let Ok(part) = source.strip_prefix(&plan.workspace)
            && part != Path::new("")
        {
            // Behind a link there is none, and no file has the number 0.
            let found = Confined::open(&plan.workspace).and_then(|top| top.stat(part));
            wall.inode = Some(found.map_or(0, |it| it.st_ino));
        }
    }
    let mut is_mounted = description.mounts.iter().map(|it| plan.spec.is_mounted(it));
    mounts.retain(|_| is_mounted.next() == Some(true));
    Walls {
        mounts,
        ..description.walls.clone()
    }
}
