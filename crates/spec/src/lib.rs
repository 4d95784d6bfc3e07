//! A sandbox as data. Nothing here has an effect, or names an engine.

mod limits;
mod merge;
mod mount;
mod name;
pub mod service;
mod step;
mod walls;

use cofferdam_wire::{ProjectSetup, Transport};
use serde::{Deserialize, Serialize};

pub use limits::Limits;
pub use merge::{BadMount, merge, merge_for_service, reserved};
pub use mount::{Content, HOME, Mount, OWN_FOLDER, Role};
pub use name::{BadName, Name};
pub use step::{Step, When};
pub use walls::mount_walls;

/// What a runtime is asked to start.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spec {
    pub name: Name,
    pub image: String,
    /// A runtime gets them as [`merge`] gives them.
    pub mounts: Vec<Mount>,
    pub limits: Limits,
    /// Whether it is on the runtime's usual network. Otherwise it has none.
    pub networked: bool,
    /// The user's choice, in place of the runtime's.
    pub transport: Option<Transport>,
    /// Whether the container is to be started again later.
    pub kept: bool,
    /// `None` for the sandbox's own container.
    pub side: Option<service::Side>,
    /// Whether the guest is to make a link to the sandbox's other containers.
    pub linked: bool,
    /// Whether the host's folders are copied in, and not mounted.
    pub copied: bool,
}

impl Spec {
    /// Whether the runtime is to make this mount. Any other is a copy, or lies behind the link that
    /// stands for a view.
    pub fn is_mounted(&self, mount: &Mount) -> bool {
        !(self.copied && (mount.is_copyable() || mount.role == Role::Alias))
    }
}

/// What a project adds to the user's options. It is known only once the image is, and has been
/// judged by then.
#[derive(Debug, Default)]
pub struct Additions {
    pub setup: ProjectSetup,
    pub limits: Limits,
    /// A source is spelt as the project has it, and may lead through links.
    pub mounts: Vec<Mount>,
    pub steps: Vec<Step>,
    /// Each as the host's port, and the one inside.
    pub ports: Vec<(u16, u16)>,
    /// Network rules.
    pub allow: Vec<String>,
    pub services: service::Services,
}
