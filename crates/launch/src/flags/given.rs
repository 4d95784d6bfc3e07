//! Options as they were given, before the stored ones join them.

use std::any::TypeId;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::marker::PhantomData;
use std::sync::{Mutex, PoisonError};

use clap::parser::ValueSource;
use clap::{ArgMatches, Args, Command, FromArgMatches};

/// Values by the long names of `F`'s options. A switch has none.
#[derive(Debug)]
pub struct Given<F> {
    pub(crate) values: BTreeMap<String, Vec<OsString>>,
    form: PhantomData<F>,
}

impl<F> Default for Given<F> {
    fn default() -> Self {
        Self {
            values: BTreeMap::new(),
            form: PhantomData,
        }
    }
}

impl<F> Clone for Given<F> {
    fn clone(&self) -> Self {
        Self {
            values: self.values.clone(),
            form: PhantomData,
        }
    }
}

/// A command with only the options of `F`.
pub(crate) fn definition<F: Args + 'static>() -> &'static Command {
    static MADE: Mutex<BTreeMap<TypeId, &Command>> = Mutex::new(BTreeMap::new());
    let make = || {
        let mut command = F::augment_args(
            Command::new("run")
                .no_binary_name(true)
                .disable_help_flag(true),
        );
        command.build();
        &*Box::leak(Box::new(command))
    };
    let mut made = MADE.lock().unwrap_or_else(PoisonError::into_inner);
    made.entry(TypeId::of::<F>()).or_insert_with(make)
}

impl<F: Args + 'static> Given<F> {
    /// One more value, or with `None` a switch. An option that takes one value keeps the last.
    pub fn add(&mut self, name: &str, value: Option<OsString>) {
        let is_list = |it: &clap::Arg| {
            it.get_long() == Some(name) && matches!(it.get_action(), clap::ArgAction::Append)
        };
        let values = self.values.entry(name.to_owned()).or_default();
        if !definition::<F>().get_arguments().any(is_list) {
            values.clear();
        }
        values.extend(value);
    }

    pub fn remove(&mut self, name: &str) {
        self.values.remove(name);
    }

    pub fn has(&self, name: &str) -> bool {
        self.values.contains_key(name)
    }

    pub fn value(&self, name: &str) -> Option<&str> {
        self.values.get(name)?.last()?.to_str()
    }

    /// Each option as one word of a command line.
    pub fn words(&self) -> Vec<OsString> {
        let each = self
            .values
            .iter()
            .flat_map(|(name, values)| match &values[..] {
                [] => vec![format!("--{name}").into()],
                _ => values
                    .iter()
                    .map(|value| [format!("--{name}=").as_ref(), &**value].join(OsStr::new("")))
                    .collect(),
            });
        each.collect()
    }

    pub(crate) fn parse(&self) -> Result<F, clap::Error> {
        F::from_arg_matches(
            &definition::<F>()
                .clone()
                .try_get_matches_from(self.words())?,
        )
    }
}

impl<F: Args + 'static> FromArgMatches for Given<F> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut given = Self::default();
        given.update_from_arg_matches(matches).map(|()| given)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        for option in definition::<F>().get_arguments() {
            let id = option.get_id().as_str();
            if let (Some(name), Some(ValueSource::CommandLine)) =
                (option.get_long(), matches.value_source(id))
            {
                let values = matches
                    .get_raw(id)
                    .filter(|_| option.get_action().takes_values());
                self.values.insert(
                    name.into(),
                    values.into_iter().flatten().map(Into::into).collect(),
                );
            }
        }
        Ok(())
    }
}

impl<F: Args + 'static> Args for Given<F> {
    fn augment_args(command: Command) -> Command {
        F::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        F::augment_args_for_update(command)
    }
}

/// The first paragraph, as one line.
pub fn summary(error: &clap::Error) -> String {
    let text = error.to_string();
    let lines = text
        .trim_start_matches("error: ")
        .lines()
        .take_while(|line| !line.is_empty());
    lines.map(str::trim).collect::<Vec<_>>().join(" ")
}
