//! The options that say how a project's devcontainer.json is used.

use std::path::PathBuf;

use crate::options::ConfigChoice;
use cofferdam_project::Locking;
use cofferdam_registry::Freshness;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Project")]
pub(super) struct ProjectFlags {
    /// Use this devcontainer.json [default: the nearest, up to the worktree's top]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Read no devcontainer.json
    #[arg(long, conflicts_with_all = ["config", "frozen_lockfile", "write_lockfile"])]
    no_config: bool,
    /// Start the services of this Compose file beside the sandbox. Several are merged
    #[arg(long, value_name = "FILE")]
    pub(super) compose: Vec<PathBuf>,
    /// Leave out what config.toml stores under [run]
    #[arg(long)]
    no_defaults: bool,
    /// Use only the Features that have been downloaded
    #[arg(long)]
    offline: bool,
    /// Ask again what each Feature's tag or URL stands for
    #[arg(long, conflicts_with = "offline")]
    refresh: bool,
    /// Fail unless devcontainer-lock.json pins exactly the Features in use
    #[arg(long)]
    frozen_lockfile: bool,
    /// Pin the Features in devcontainer-lock.json. With --refresh, move the pins
    #[arg(long, conflicts_with = "frozen_lockfile")]
    write_lockfile: bool,
}

impl ProjectFlags {
    pub(super) fn freshness(&self) -> Freshness {
        match (self.offline, self.refresh) {
            (true, _) => Freshness::Offline,
            (_, true) => Freshness::Refresh,
            _ => Freshness::Cached,
        }
    }

    pub(super) fn locking(&self) -> Locking {
        match (self.frozen_lockfile, self.write_lockfile) {
            (true, _) => Locking::Frozen,
            (_, true) => Locking::Write,
            _ => Locking::Read,
        }
    }

    pub(super) fn config(self) -> ConfigChoice {
        if self.no_config {
            ConfigChoice::None
        } else {
            self.config.map(ConfigChoice::File).unwrap_or_default()
        }
    }
}
