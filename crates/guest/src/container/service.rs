//! A service's container stays as its image made it, and its commands run as the image expects.

use std::io;

use cofferdam_wire::service::Part;
use cofferdam_wire::{Channel, Environment, Setup};

use super::DEFAULT_PATH;
use crate::handback::Handback;
use crate::places::Places;
use crate::privileges::User;
use crate::process::{Defaults, inherited_variables};
use crate::server::Prepared;
use crate::{engine, network};

/// `owner` has the ids of the host's user.
pub(super) fn prepare(setup: &Setup, owner: (u32, u32), channel: &Channel) -> io::Result<Prepared> {
    crate::copy::make_places(&setup.copy, owner)?;
    let wanted = match &setup.part {
        Part::Service { user, workdir } => {
            // As an engine does. If that fails, the command's start names the folder.
            let _ = std::fs::create_dir_all(workdir);
            user
        }
        Part::Main | Part::Engine => "",
    };
    let (account, home) = crate::accounts::Accounts::read()?.find(wanted)?;
    let mut env = Environment::from([("PATH".into(), DEFAULT_PATH.into()), ("HOME".into(), home)]);
    // The engine has set it for the guest, which is root.
    env.extend(inherited_variables().filter(|(name, value)| name != "HOME" || value != "/root"));
    env.extend(network::write_files(setup)?);
    let owner = match setup.part {
        Part::Engine => engine::enter(owner, &mut env)?,
        Part::Main | Part::Service { .. } => Some(owner),
    };
    let (network, network_env) = network::start(setup, channel)?;
    env.extend(setup.env.clone().into_iter().chain(network_env));

    let skipped = [setup.mount_points.clone(), setup.project.volumes.clone()].concat();
    let user = User::of_service(account, setup.mount_points.clone());
    let defaults = Defaults {
        user,
        handback: owner.map(|owner| Handback::new(setup.own_folders.clone(), skipped, owner)),
        has_other_users: !setup.own_folders.is_empty(),
        env,
        shell_variables: Places::in_container().shell_variables,
    };
    Ok(Prepared {
        defaults,
        network: Some(network),
    })
}
