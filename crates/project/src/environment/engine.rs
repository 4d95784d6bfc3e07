//! A project that asks for Docker inside, or for the host's socket, gets a private engine.

use std::path::Path;

use cofferdam_devcontainer::config::{Entry, Metadata};
use cofferdam_trust::{Judge, Privilege};
use cofferdam_wire::service::ENGINE_SOCKET;

use super::Decision;

/// Each with whether it installs an engine, and not only the client.
const FEATURES: [(&str, bool); 3] = [
    ("docker-in-docker", true),
    ("docker-outside-of-docker", false),
    ("docker-from-docker", false),
];

/// One grant, however it is asked for.
pub(crate) fn ask(judge: &mut Judge<'_>, origin: &str) -> bool {
    judge.ask(Privilege::NestedEngine, "Docker inside the sandbox", origin)
}

/// Takes from such Features what they would start an engine with, or reach the host's with.
/// Returns the origin of each, and whether it installs one.
pub(super) fn take_over(entries: &mut [Entry]) -> Vec<(String, bool)> {
    let mut found = Vec::new();
    for Entry { origin, metadata } in entries {
        let id = origin
            .rsplit(['/', ' '])
            .next()
            .and_then(|it| it.split([':', '@']).next());
        if let Some((_, installs)) = FEATURES.into_iter().find(|(name, _)| id == Some(name)) {
            let Metadata {
                privileged,
                mounts,
                entrypoint,
                security_opt,
                ..
            } = metadata;
            (*privileged, *mounts, *entrypoint, *security_opt) = Default::default();
            found.push((origin.clone(), installs));
        }
    }
    found
}

impl Decision<'_, '_> {
    pub(super) fn engine(&mut self, origin: &str) -> bool {
        self.result.limits.nested_engine |= ask(self.judge, origin);
        self.result.limits.nested_engine
    }

    pub(super) fn engine_socket(&mut self, target: &str, origin: &str) {
        let is_usual = target.strip_prefix("/var").unwrap_or(target) == ENGINE_SOCKET;
        if self.engine(origin)
            && !is_usual
            && let Ok(target) = self.target(target)
        {
            self.link(target, Path::new(ENGINE_SOCKET), true);
        }
    }
}
