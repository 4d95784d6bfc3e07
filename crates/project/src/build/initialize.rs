//! `initializeCommand`, the one command that runs on the host.

use std::io;
use std::process::{Command, Stdio};
use std::thread;

use cofferdam_diagnostic::log;
use cofferdam_image::Budget;
use cofferdam_store::child::Child;
use cofferdam_trust::{Inputs, Judge, Privilege};

use crate::ProjectError;
use crate::config::{Configuration, Location};

/// One exists only where the command is granted.
pub(crate) struct HostCommand<'a> {
    configuration: &'a Configuration,
    commands: Vec<Vec<String>>,
}

impl<'a> HostCommand<'a> {
    /// `None` unless it is granted as the configuration's folder now is.
    pub(crate) fn judge(
        configuration: &'a Configuration,
        known: &Inputs,
        judge: &mut Judge<'_>,
    ) -> Result<Option<Self>, ProjectError> {
        let Some(command) = configuration
            .config
            .initialize
            .as_ref()
            .filter(|it| !it.commands().is_empty())
        else {
            return Ok(None);
        };
        let Location {
            file, folder, root, ..
        } = &configuration.location;
        let mut above = file.ancestors().take_while(|above| above != root);
        let own_folder = above.find(|above| above.ends_with(".devcontainer"));
        let beside = file
            .parent()
            .filter(|parent| parent != folder && !root.starts_with(parent));
        let mut files = Inputs::default();
        files.add_tree(own_folder.or(beside).unwrap_or(file), known, &|_| false)?;
        let what = format!("initializeCommand {}", serde_json::json!(command));
        let origin = configuration.origin();
        let granted = judge.ask_while(Privilege::HostCommand, &what, &origin, &files.digest(root));
        Ok(granted.then_some(Self {
            configuration,
            commands: command.commands(),
        }))
    }

    /// Its commands run side by side.
    pub(crate) fn run(&self, budget: Budget) -> Result<(), ProjectError> {
        let mut failures = Vec::new();
        thread::scope(|scope| {
            let mut running = Vec::new();
            for argv in &self.commands {
                running.push(scope.spawn(log::carried(move || self.run_one(argv, budget))));
            }
            for thread in running {
                failures.extend(
                    thread
                        .join()
                        .unwrap_or_else(|_| Some("it could not be awaited".into())),
                );
            }
        });
        if failures.is_empty() {
            Ok(())
        } else {
            Err(ProjectError::Initialize(failures.join(", ")))
        }
    }

    /// Returns how it failed.
    fn run_one(&self, argv: &[String], budget: Budget) -> Option<String> {
        let Configuration {
            variables,
            location,
            ..
        } = self.configuration;
        let mut words = argv
            .iter()
            .map(|word| variables.expand_with(word, &|name| std::env::var(name).ok()));
        let mut command = Command::new(words.next().unwrap_or_default());
        command.args(words).current_dir(&location.folder);
        // The log gets it as it is written, without the values of the host's variables.
        let mut child =
            Child::new(command, budget.remaining()).shown_as(log::without_logins(&argv.join(" ")));
        child.command.stdout(io::stderr()).stderr(Stdio::inherit());
        match child.run() {
            Ok(output) if output.status.success() => None,
            Ok(output) => Some(output.status.to_string()),
            Err(error) => Some(error.to_string()),
        }
    }
}
