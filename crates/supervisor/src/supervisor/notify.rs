//! Runs the user's command when a detached one needs input or finishes, unless somebody is watching.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use cofferdam_store::child::Child;

use super::shared::{Running, Shared};
use crate::off_loop::off_loop;
use crate::state::State;

const DEADLINE: Duration = Duration::from_secs(30);
/// The sandbox can change its state as often as it likes.
const REST: Duration = Duration::from_secs(1);

pub(super) async fn follow(shared: Arc<Shared>, running: Arc<Running>) -> io::Result<()> {
    let mut states = shared.journal.states();
    while shared.plan.notify.is_some() && states.changed().await.is_ok() {
        let state = *states.borrow_and_update();
        let news = match state {
            State::NeedsInput => "needs input",
            State::Idle if *running.prompts.borrow() > 0 => "has finished its turn",
            _ => continue,
        };
        let is_unseen = running
            .console
            .borrow()
            .as_ref()
            .is_some_and(|it| !it.is_watched());
        if is_unseen {
            shared.journal.flush().await;
            tell(&shared, state, news).await;
            tokio::time::sleep(REST).await;
        }
    }
    Ok(())
}

/// By now its work is on the host, and the sandbox is free for the command to use.
pub(super) async fn at_end(shared: &Shared) {
    if shared.ended_unseen.load(Ordering::Relaxed) && !shared.stop_waits.load(Ordering::Relaxed) {
        tell(shared, State::Exited, "has exited").await;
    }
}

/// No word of it is the sandbox's.
async fn tell(shared: &Shared, state: State, news: &str) {
    let (plan, name) = (&shared.plan, shared.plan.spec.name.as_str());
    let Some(script) = &plan.notify else { return };
    let mut command = Command::new("/bin/sh");
    command.args([
        "-c",
        &format!("{} \"$@\"", script.trim_end()),
        "sh",
        &format!("{name} {news}"),
    ]);
    command.envs([
        ("COFFERDAM_SANDBOX", name),
        ("COFFERDAM_STATE", state.name()),
    ]);
    command.current_dir("/").process_group(0);
    let mut child = Child::new(command, DEADLINE).shown_as("the notify command".into());
    child.command.stdout(Stdio::null());
    let why = match off_loop(|| child.run()).await {
        Ok(output) if output.status.success() => return,
        Ok(output) => format!(
            "{}: {:.200}",
            output.status,
            String::from_utf8_lossy(&output.stderr).trim()
        ),
        Err(error) => error.to_string(),
    };
    shared
        .journal
        .notice(format!("the notify command failed: {why}"));
    shared.journal.flush().await;
}
