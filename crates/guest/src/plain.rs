//! The guest as an ordinary process of the host, for tests of the supervisor. It contains nothing.
//!
//! It changes nothing on the machine but for a private temporary folder, and it does by hand what
//! the kernel does for a container: when it ends, so does all that it started.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

use cofferdam_wire::{Channel, Environment, GUEST_FOLDER_VARIABLE, Setup};
use rustix::io::retry_on_intr;
use rustix::process::{self, Pid, Signal, WaitOptions};
use tokio::signal::unix::{SignalKind, signal};

use crate::family;
use crate::places::Places;
use crate::process::{Defaults, inherited_variables};
use crate::server::{Machine, Prepared};

pub(crate) struct Plain {
    folder: PathBuf,
}

impl Plain {
    pub(crate) fn new() -> io::Result<Self> {
        // Orphans then become our children, however they detach themselves.
        process::set_child_subreaper(Some(process::getpid()))?;
        let now = SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default();
        let name = format!(
            "cofferdam-guest-{}-{:x}",
            std::process::id(),
            now.subsec_nanos()
        );
        let folder = std::path::absolute(std::env::temp_dir().join(name))?;
        DirBuilder::new().mode(0o700).create(&folder)?;
        let plain = Self { folder };
        fs_err::os::unix::fs::symlink(std::env::current_exe()?, plain.folder.join("guest"))?;
        Ok(plain)
    }
}

impl Machine for Plain {
    fn places(&self) -> Places {
        Places::within(&self.folder)
    }

    async fn prepare(&self, setup: Setup, _: &Channel) -> io::Result<Prepared> {
        let mut env: Environment = inherited_variables().collect();
        env.insert("HOME".into(), setup.home.into());
        env.extend(
            setup
                .project
                .env
                .into_iter()
                .map(|(name, value)| (name, value.into())),
        );
        env.extend(setup.env);
        let rest = env.get("PATH").into_iter().flat_map(std::env::split_paths);
        let path = std::env::join_paths([self.folder.clone()].into_iter().chain(rest));
        env.insert("PATH".into(), path.map_err(io::Error::other)?);
        env.insert(GUEST_FOLDER_VARIABLE.into(), self.folder.clone().into());
        let defaults = Defaults {
            has_other_users: false,
            user: None,
            handback: None,
            env,
            shell_variables: self.places().shell_variables,
        };
        Ok(Prepared {
            defaults,
            network: None,
        })
    }

    async fn stopped(&self) -> io::Result<()> {
        signal(SignalKind::terminate())?.recv().await;
        Ok(())
    }
}

impl Drop for Plain {
    fn drop(&mut self) {
        kill_descendants();
        // Nobody is left to tell, and the system clears its temporary files.
        let _ = std::fs::remove_dir_all(&self.folder);
    }
}

/// Only children are signalled, whose ids cannot pass to a stranger until we reap them.
/// Each one's own children then become ours.
fn kill_descendants() {
    loop {
        let mut killed = children();
        killed.retain(|&child| process::kill_process(child, Signal::KILL).is_ok());
        if killed.is_empty() {
            return;
        }
        for child in killed {
            // It fails only for one that is gone.
            let _ = retry_on_intr(|| process::waitpid(Some(child), WaitOptions::empty()));
        }
    }
}

fn children() -> Vec<Pid> {
    let members = family::members().into_iter();
    let own = members.filter(|member| member.parent == process::getpid());
    own.map(|member| member.id).collect()
}
