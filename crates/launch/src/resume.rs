//! Starts a stopped sandbox again, as its last run had it.

use cofferdam_agent::Profile;
use cofferdam_diagnostic::Failure;
use cofferdam_spec::Name;
use cofferdam_supervisor::{SandboxError, Sandboxes, State, Supervision};

use crate::error::LaunchError;
use crate::memo::Memo;
use crate::options::{Command, Variable};
use crate::run::{Ready, launch};
use crate::user::User;

/// Those that were stopped or cut off, and did not end by themselves.
pub fn resumable(sandboxes: &Sandboxes) -> Vec<Name> {
    let all = sandboxes.list().into_iter().flatten();
    let cut_off =
        all.filter(|it| it.state == State::Exited && it.interrupted && it.worktree.exists());
    cut_off
        .map(|it| it.name)
        .filter(|name| sandboxes.launch_record(name).exists())
        .collect()
}

/// `variables` go on top of the stored ones. With `detach`, so is a run that was not.
pub fn resume(
    user: &User<'_>,
    name: &Name,
    variables: Vec<Variable>,
    detach: bool,
    supervision: Supervision,
) -> Result<Ready, Failure> {
    let (sandboxes, name) = (Sandboxes::new(user.folders.clone()), name.clone());
    let Some(status) = sandboxes.status(&name)? else {
        return Err(SandboxError::Unknown { name }.into());
    };
    if status.state != State::Exited {
        return Err(LaunchError::StillRunning { name }.into());
    }
    let cannot = |why: String| LaunchError::NotResumable {
        name: name.clone(),
        worktree: status.worktree.clone(),
        why,
    };
    let memo = Memo::load(&sandboxes, &name)?
        .ok_or_else(|| cannot("its options were not stored".into()))?;
    if !memo.unkept.is_empty() {
        return Err(cannot(format!(
            "{} may hold a secret, and was not stored",
            memo.unkept.join(" and ")
        ))
        .into());
    }
    let is_given = |wanted: &String| {
        std::env::var_os(wanted).is_some() || variables.iter().any(|it| it.name() == wanted)
    };
    if let Some(variable) = memo.withheld.into_iter().find(|it| !is_given(it)) {
        return Err(LaunchError::ValueWithheld { name, variable }.into());
    }

    let mut options = memo.options;
    options.variables.named.extend(variables);
    (options.resumes, options.detach) = (true, options.detach || detach);
    if !options.folder.is_dir() {
        options.folder = status.worktree;
    }
    if let (Command::Agent(args), Some(agent)) = (&mut options.command, &options.agent)
        && sandboxes.prompt_mark(&name).exists()
    {
        let continuing = Profile::load(agent, &user.folders.config)?.resume;
        if continuing.is_empty() {
            user.observer.notice(&format!(
                "the profile of {agent} has no `resume`, so a new conversation begins"
            ));
        }
        args.splice(..0, continuing.into_iter().map(Into::into));
    }
    if !memo.dropped.is_empty() {
        user.observer.notice(&format!(
            "{name} goes on without the agent's {}",
            memo.dropped.join(" ")
        ));
    }
    let user = User {
        engine: user.engine.or(Some(&status.engine)),
        ..User::current(None, user.observer)?
    };
    launch(&user, options, supervision)
}
