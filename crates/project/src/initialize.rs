//! `initializeCommand`, the one command that runs on the host.

use std::io;
use std::os::fd::AsFd;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use cofferdam_image::Budget;

use crate::inputs::Inputs;
use crate::location::Location;
use crate::trust::Judge;
use crate::{Privilege, Project, ProjectError};

impl Project {
    /// The commands of `initializeCommand`, if it is granted as the configuration's folder now is.
    pub(crate) fn judge_initialize(&self, judge: &mut Judge<'_>) -> Result<Vec<Vec<String>>, ProjectError> {
        let Some(command) = self.config.initialize.as_ref().filter(|command| !command.commands().is_empty())
        else {
            return Ok(Vec::new());
        };
        let Location { file, root, .. } = &self.location;
        let mut files = Inputs::default();
        let mut folders = file.ancestors().take_while(|folder| folder != root);
        let own_folder = folders.find(|folder| folder.ends_with(".devcontainer"));
        let beside =
            file.parent().filter(|folder| *folder != self.location.folder && !root.starts_with(folder));
        files.add_tree(own_folder.or(beside).unwrap_or(file), &self.record.approval.known, &|_| false)?;
        let what = format!("initializeCommand {}", serde_json::json!(command));
        let granted = judge.ask_while(Privilege::HostCommand, &what, &self.origin(), &files.digest(root));
        Ok(if granted { command.commands() } else { Vec::new() })
    }

    /// Runs a granted `initializeCommand` on the host.
    pub(crate) fn initialize(&self, budget: Budget) -> Result<(), ProjectError> {
        let start = |argv: &Vec<String>| {
            let mut words =
                argv.iter().map(|word| self.variables.expand_with(word, &|name| std::env::var(name).ok()));
            let mut command = Command::new(words.next().unwrap_or_default());
            command.args(words).current_dir(&self.location.folder).stdin(Stdio::null());
            command.stdout(io::stderr().as_fd().try_clone_to_owned()?).spawn()
        };
        let running: Vec<_> = self.judge_initialize(&mut self.new_judge())?.iter().map(start).collect();
        let failures =
            running.into_iter().filter_map(|child| match child.and_then(|child| wait(child, budget)) {
                Ok(status) => (!status.success()).then(|| status.to_string()),
                Err(error) => Some(error.to_string()),
            });
        let failures: Vec<_> = failures.collect();
        if failures.is_empty() { Ok(()) } else { Err(ProjectError::Initialize(failures.join(", "))) }
    }
}

/// Kills it once the time has run out.
fn wait(mut child: Child, budget: Budget) -> io::Result<ExitStatus> {
    while budget.deadline().is_some() && child.try_wait()?.is_none() {
        if budget.remaining().is_zero() {
            child.kill()?;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    child.wait()
}
