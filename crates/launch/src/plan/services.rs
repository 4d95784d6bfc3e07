//! Holds the project's services to the user's limits, and adds the private engine.

use std::path::Path;
use std::time::Duration;

use cofferdam_diagnostic::Failure;
use cofferdam_spec::service::{
    Awaited, Borrow, Health, MAIN, Restart, Service, Services, Side, Until, Wiring, volumes_of,
};
use cofferdam_spec::{Content, Limits, Mount, Role, Spec};
use cofferdam_wire::Signal;
use cofferdam_wire::service::{ENGINE_DATA, ENGINE_SOCKET, Part};

use super::boundary::Boundary;
use crate::settings::Settings;
use crate::user::User;

const ENGINE: &str = "dockerd --rootless --log-level=warn --group=0 --exec-root=/run/docker --pidfile=/run/docker.pid";

pub(super) fn complete(
    user: &User<'_>,
    settings: &Settings,
    spec: &Spec,
    mut services: Services,
) -> Result<Services, Failure> {
    let asked = &settings.options.limits;
    let limits = Limits {
        memory: asked.memory.clone(),
        cpus: asked.cpus.clone(),
        processes: asked.processes,
        oci_runtime: asked.oci_runtime.clone(),
        lease: asked.lease,
        nodes: asked.nodes.clone(),
        ..Limits::default()
    };
    let boundary = Boundary::new(&settings.workspace, &user.folders);
    for service in &mut services.all {
        service.limits = limits.clone().with_project(service.limits.clone());
        service.mounts = boundary.admit(&service.mounts)?;
        keep_read_only(&mut service.mounts, &spec.mounts);
        super::copied::check_service(spec, service)?;
    }
    if spec.limits.nested_engine {
        let limits = Limits {
            memory: spec.limits.memory.clone(),
            nested_engine: true,
            ..limits
        };
        add_engine(
            &mut services,
            spec,
            limits,
            &volumes_of(&user.folders, &spec.name),
        );
    }
    Ok(services)
}

/// What the user has mounted read-only, a service cannot write either.
fn keep_read_only(mounts: &mut Vec<Mount>, own: &[Mount]) {
    let users = own
        .iter()
        .filter(|it| it.role == Role::User)
        .filter_map(Mount::bind);
    for (frozen, _) in users.filter(|(_, read_only)| *read_only) {
        for at in 0..mounts.len() {
            let Mount { role, target, .. } = mounts[at].clone();
            match mounts[at].writable_source().map(Path::to_owned) {
                Some(source) if source.starts_with(frozen) => {
                    mounts[at] = Mount::read_only(role, source, target)
                }
                Some(source) if let Ok(below) = frozen.strip_prefix(&source) => {
                    mounts.push(Mount::read_only(Role::Alias, frozen, target.join(below)));
                }
                _ => {}
            }
        }
    }
}

fn volume(name: String, target: &str) -> Mount {
    Mount {
        content: Content::Volume {
            name,
            read_only: false,
            options: Vec::new(),
        },
        target: target.into(),
        role: Role::Project,
    }
}

/// Tests often bind a temporary folder, which the engine must then have at the same path.
pub(super) fn share_tmp(mounts: &mut Vec<Mount>, volumes: &str) {
    if !mounts
        .iter()
        .any(|it| Path::new("/tmp").starts_with(&it.target))
    {
        mounts.push(volume(format!("{volumes}..tmp"), "/tmp"));
    }
}

/// It is the sandbox's own image, and has its folders at the same paths, so that binds work.
fn add_engine(services: &mut Services, spec: &Spec, limits: Limits, volumes: &str) {
    let (member, mut name) = (services.all.len() + 1, "docker".to_owned());
    while services.all.iter().any(|it| it.side.name == name) {
        name.push('_');
    }
    let mut mounts = spec.mounts.clone();
    mounts.retain(|it| {
        !matches!(it.role, Role::Login | Role::Relay | Role::HostCommand)
            && !it.target.starts_with(ENGINE_DATA)
    });
    mounts.push(volume(format!("{volumes}..docker"), ENGINE_DATA));
    // It reaches whom the sandbox reaches.
    let mut names = services.wiring.names.clone();
    if !names.is_empty() {
        let own = (name.clone(), member);
        for service in services
            .all
            .iter_mut()
            .filter(|it| it.wiring.names.iter().any(|it| it.1 == MAIN))
        {
            service.wiring.names.push(own.clone());
        }
        services.wiring.names.push(own.clone());
        names.push(own);
    }
    let words = |line: String| Vec::from_iter(line.split(' ').map(str::to_owned));
    services.all.push(Service {
        side: Side {
            name,
            hostname: "cofferdam".into(),
            part: Part::Engine,
        },
        image: spec.image.clone(),
        command: words(format!(
            "{ENGINE} --host=unix://{ENGINE_SOCKET} --data-root={ENGINE_DATA}"
        )),
        workdir: "/".into(),
        env: vec![("XDG_RUNTIME_DIR".into(), "/run".into())],
        mounts,
        limits,
        wiring: Wiring {
            names,
            borrows: Vec::new(),
        },
        is_online: true,
        health: Some(Health {
            command: words(format!(
                "docker --config=/run --host=unix://{ENGINE_SOCKET} version"
            )),
            interval: Duration::from_secs(60),
            timeout: Duration::from_secs(60),
            patience: Duration::from_secs(120),
            retries: 3,
        }),
        after: Vec::new(),
        restart: Restart::OnFailure,
        stop_signal: Signal::Terminate,
        stop_grace: Duration::from_secs(3),
    });
    services.wiring.borrows.push(Borrow {
        from: member,
        port: None,
    });
    services.after.push(Awaited {
        member,
        until: Until::Healthy,
        is_required: true,
    });
}
