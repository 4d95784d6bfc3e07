//! The files through which the guest and its commands meet.

use std::path::{Path, PathBuf};

use cofferdam_wire::GUEST_FOLDER_VARIABLE;

pub(crate) struct Places {
    pub(crate) callback_socket: PathBuf,
    /// What `guest probe` found.
    pub(crate) shell_variables: PathBuf,
}

impl Places {
    pub(crate) fn in_container() -> Self {
        Self {
            callback_socket: "/.cofferdam/callback".into(),
            shell_variables: "/tmp/.cofferdam-shell-variables".into(),
        }
    }

    pub(crate) fn within(folder: &Path) -> Self {
        Self {
            callback_socket: folder.join("callback"),
            shell_variables: folder.join("shell-variables"),
        }
    }

    /// Those of the guest that started this command.
    pub(crate) fn of_our_guest() -> Self {
        match std::env::var_os(GUEST_FOLDER_VARIABLE) {
            Some(folder) => Self::within(folder.as_ref()),
            None => Self::in_container(),
        }
    }
}
