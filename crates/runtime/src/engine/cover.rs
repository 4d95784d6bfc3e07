//! No engine adds a mount to a running container, so the guest does it from a second one.

use cofferdam_spec::Spec;
use cofferdam_wire::{COVER_HIDDEN, COVER_READ_ONLY, COVER_ROLE, GUEST_PATH};

use super::container::has_own_kernel;
use super::docker::{exact, mount_option};
use super::machine::Machine;
use crate::error::EngineError;
use crate::kind::Kind;
use crate::runtime::{Cover, Description};

/// It runs nothing of the image's, and ends in a few milliseconds.
const FIXED: &str = "run --rm --pull=never --network=none --no-healthcheck --init=false --log-driver=none \
    --user=0:0 --workdir=/ --security-opt=apparmor=unconfined --security-opt=label=disable --cap-drop=ALL \
    --cap-add=DAC_OVERRIDE --cap-add=SYS_ADMIN --cap-add=SYS_CHROOT --cap-add=SYS_PTRACE";

pub(super) fn args(
    kind: Kind,
    machine: Machine,
    spec: &Spec,
    description: &Description,
    covers: &[Cover],
) -> Result<Vec<String>, EngineError> {
    let mut mounts = description.mounts.iter();
    let guest = mounts.find(|mount| mount.target.as_os_str() == GUEST_PATH);
    let guest = guest.filter(|_| !has_own_kernel(kind, spec));
    let (flag, mount) = mount_option(guest.ok_or(EngineError::CannotCover)?, kind)?;
    let mut args = Vec::from_iter(FIXED.split(' ').map(str::to_owned));
    args.push(format!("--pid=container:{}", description.container));
    if kind == Kind::Podman && machine.rootless {
        args.push(format!("--userns=container:{}", description.container));
    }
    let rest = [
        flag,
        &mount,
        "--entrypoint",
        GUEST_PATH,
        &spec.image,
        COVER_ROLE,
    ];
    args.extend(rest.map(str::to_owned));
    for Cover { target, hides } in covers {
        let letter = if *hides {
            COVER_HIDDEN
        } else {
            COVER_READ_ONLY
        };
        args.push(format!("{letter}{}", exact(target)?));
    }
    Ok(args)
}
