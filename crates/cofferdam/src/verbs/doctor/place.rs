//! The containers beside the sandbox's own in which the promises are tried.

use std::fmt;

use cofferdam_diagnostic::Failure;
use cofferdam_runtime::{EngineError, Runtime};
use cofferdam_spec::Spec;
use cofferdam_store::Folders;

const PROBE: &str = include_str!("beside.sh");
/// A rule denies it, so it is never looked up.
pub(super) const DENIED_HOST: &str = "doctor.example";
/// Runs its arguments in an inner container. That has the engine's own programs, so nothing is pulled.
const IN_A_CONTAINER: &str = r#"set -e; tar -cT /dev/null | docker import - empty >/dev/null
for it in /bin /lib /lib64 /usr "$5"; do [ ! -e "$it" ] || binds+=(-v "$it:$it"); done
exec docker run --interactive --privileged "${binds[@]}" empty "$@""#;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    Service,
    Engine,
    Inner,
}

impl Place {
    /// A runtime that has no services is not at fault for that.
    pub(super) fn all(
        runtime: &dyn Runtime,
        folders: &Folders,
        has_engine: bool,
    ) -> Result<Vec<Self>, Failure> {
        let linked = Spec {
            name: "doctor".parse()?,
            image: String::new(),
            mounts: Vec::new(),
            limits: Default::default(),
            networked: false,
            transport: None,
            kept: false,
            side: None,
            linked: true,
            copied: runtime.sharing() == cofferdam_runtime::Sharing::Copies,
        };
        let mut all = match runtime.check(&linked, folders) {
            Err(EngineError::Lacks { .. } | EngineError::NeedsIds { .. }) => Vec::new(),
            // Its probe needs a writable bind of the workspace.
            _ if linked.copied => Vec::new(),
            _ => vec![Self::Service],
        };
        if has_engine {
            all.extend([Self::Engine, Self::Inner]);
        }
        Ok(all)
    }

    pub(super) fn tag(self) -> &'static str {
        match self {
            Self::Service => "service",
            Self::Engine => "engine",
            Self::Inner => "inner",
        }
    }

    /// The arguments of `exec`, up to the probe's own.
    pub(super) fn probe(self) -> Vec<&'static str> {
        let way: &[&str] = match self {
            Self::Service => &["--service=probe", "--"],
            Self::Engine => &["--service=docker", "--"],
            Self::Inner => &["--", "bash", "-c", IN_A_CONTAINER, "inner"],
        };
        [way, &["bash", "-c", PROBE, self.tag()]].concat()
    }
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Service => "a service",
            Self::Engine => "the private engine",
            Self::Inner => "an inner container",
        })
    }
}
