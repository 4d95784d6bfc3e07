//! Has the guest install the packages that a command names, and remembers them for the next
//! container.

use std::io;
use std::time::Duration;

use cofferdam_store::StoreError;
use cofferdam_wire::message::{self, Author};
use cofferdam_wire::package::{self, Fate};
use cofferdam_wire::{Answer, Channel, Event, Stdio, ToGuest};
use tokio::io::AsyncReadExt;

use super::shared::{Running, Shared};
use crate::bridge::refusal;
use crate::off_loop::off_loop;
use crate::state::{Packages, SandboxFolder};

const DEADLINE: Duration = Duration::from_secs(30 * 60);
const OUTPUT_LIMIT: u64 = 64 << 10;

pub(super) async fn install(shared: &Shared, running: &Running, names: Vec<String>) -> Answer {
    if !shared.plan.installs {
        return refusal("the sandbox was started with --no-install; ask the user for the package");
    }
    if let Some(bad) = names.iter().find(|name| !package::is_name(name)) {
        return refusal(&format!(
            "{bad:?} is not a package's bare name; give no option, version or path"
        ));
    }
    if !(1..=package::LIMIT).contains(&names.len()) {
        return refusal(&format!("name from 1 to {} packages", package::LIMIT));
    }
    // One that waited would keep a worker from the agent's hooks.
    let Ok(_turn) = running.install_turn.try_lock() else {
        return refusal("another install is going on; try again when it has ended");
    };
    let answer = match tokio::time::timeout(DEADLINE, run(&running.channel, names.clone())).await {
        Ok(Ok(answer)) => answer,
        Ok(Err(error)) => return refusal(&format!("the install broke off: {error}")),
        Err(_) => return refusal("the install took over 30 minutes"),
    };
    let (folder, said) = (
        shared.plan.folder(),
        String::from_utf8_lossy(&answer.stdout).into_owned(),
    );
    match off_loop(move || remember(&folder, names, &said)).await {
        Ok(new) if new.is_empty() => {}
        Ok(new) => shared.journal.notice(format!(
            "installed inside: {}; `--apt {}` builds that into the image",
            new.join(", "),
            new.join(",")
        )),
        Err(error) => shared.journal.notice(format!(
            "a new container will lack what was just installed: {error}"
        )),
    }
    answer
}

async fn run(channel: &Channel, names: Vec<String>) -> io::Result<Answer> {
    let mut events = channel.open(&ToGuest::Install(names)).await?;
    let Event::Started { process } = message::receive(&mut events, Author::Sandbox).await? else {
        return Err(io::Error::other("the installer did not start"));
    };
    let read = async |which| {
        let (stream, mut bytes) = (
            channel.open(&ToGuest::Stdio { process, which }).await?,
            Vec::new(),
        );
        stream.take(OUTPUT_LIMIT).read_to_end(&mut bytes).await?;
        Ok::<_, io::Error>(bytes)
    };
    let (stdout, stderr) = tokio::try_join!(read(Stdio::Out), read(Stdio::Err))?;
    loop {
        if let Event::Exited { status } = message::receive(&mut events, Author::Sandbox).await? {
            return Ok(Answer {
                status,
                stdout,
                stderr,
            });
        }
    }
}

/// Returns the names that are new on the list. One that the sources no longer have leaves it.
fn remember(
    folder: &SandboxFolder,
    names: Vec<String>,
    said: &str,
) -> Result<Vec<String>, StoreError> {
    let (mut packages, mut new) = (Packages::load(folder)?, Vec::new());
    for name in names {
        let met = |fate: Fate| said.lines().any(|line| line == fate.line(&name));
        if met(Fate::Unknown) {
            packages.names.remove(&name);
        } else if met(Fate::Installed)
            && packages.names.len() < package::LIMIT
            && packages.names.insert(name.clone())
        {
            new.push(name);
        }
    }
    packages.save(folder)?;
    Ok(new)
}
