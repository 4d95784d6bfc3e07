//! AppArmor's part in whether the private engine can start.

use super::error::DoctorError;

/// It is a fault only if the trial has not shown otherwise.
pub(super) fn explain(has_started: bool) -> Result<&'static str, DoctorError> {
    let holds = |path, value| std::fs::read_to_string(path).is_ok_and(|it| it.trim() == value);
    let is_on = holds("/sys/module/apparmor/parameters/enabled", "Y");
    let limit = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";
    if !is_on {
        Ok(
            "is off on this machine. Where it is on, the private engine's container is unconfined, and must be allowed a user namespace",
        )
    } else if holds(limit, "1") && !has_started {
        Err(DoctorError::AppArmor)
    } else {
        Ok(
            "does not confine the private engine's container, since the engine's own profile forbids every mount",
        )
    }
}
