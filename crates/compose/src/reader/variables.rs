//! Where a variable's value may come from, which depends on where it is used.

use std::cell::Cell;
use std::collections::HashMap;
use std::path::Path;

use indexmap::IndexMap;

use super::Reader;
use crate::dotenv::{Assigned, Entries, Format};
use crate::error::Result;
use crate::field::Field;
use crate::node::Origin;
use crate::template::{self, TemplateError};

pub(crate) type Variables = IndexMap<String, String>;

/// The variables of the project's `.env`.
#[derive(Default)]
pub(crate) struct Dotenv {
    pub(crate) values: Variables,
    /// Whether the outcome may depend on the file.
    pub(crate) is_needed: Cell<bool>,
}

impl Dotenv {
    pub(crate) fn get(&self, name: &str) -> Option<&String> {
        self.is_needed.set(true);
        self.values.get(name)
    }
}

/// What stands in for a name that `.env` lacks.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scope {
    Project,
    /// `PWD`.
    BuildPath,
    /// `PWD`, and `HOME` as `~`.
    MountSource,
    /// Whatever the host grants. It is for what only the service's processes see.
    Host,
}

/// A service's use of env files.
pub(crate) struct EnvUse<'a> {
    pub(crate) key: &'a str,
    pub(crate) environment: &'a Variables,
}

impl Reader<'_> {
    /// Interpolates `text`, which is written at `field`.
    pub(crate) fn expand(&mut self, field: &Field, text: &str, scope: Scope) -> Result<String> {
        if !text.contains('$') {
            return Ok(text.into());
        }
        let usage = format!("{}={text}", field.key);
        let mut asked = HashMap::<String, Option<String>>::new();
        let expanded = template::expand(text, &mut |name| {
            let value = match (self.dotenv.get(name), scope, name) {
                (Some(value), ..) => Some(value.clone()),
                (_, Scope::MountSource, "HOME") => Some("~".into()),
                (_, Scope::MountSource | Scope::BuildPath, "PWD") => {
                    self.folder.to_str().map(String::from)
                }
                (_, Scope::Host, _) => {
                    if !asked.contains_key(name) {
                        asked.insert(
                            name.into(),
                            self.ask(name, &usage, &field.node.origin.file)?,
                        );
                    }
                    asked.get(name).cloned().flatten()
                }
                _ => None,
            };
            self.substituted(value)
        });
        let expanded = expanded.map_err(|it| field.error(explain(&it, scope, true)))?;
        if scope != Scope::Host {
            for name in &expanded.unset {
                self.note_unset(&field.key, &field.node.origin, name)?;
            }
        }
        Ok(expanded.text)
    }

    /// The value of a name that stands alone at `field`.
    pub(crate) fn inherit(
        &mut self,
        field: &Field,
        name: &str,
        scope: Scope,
    ) -> Result<Option<String>> {
        let origin = &field.node.origin;
        let value = match self.dotenv.get(name) {
            Some(value) => Ok(Some(value.clone())),
            None if scope == Scope::Host => {
                self.ask(name, &format!("{}=${{{name}}}", field.key), &origin.file)
            }
            None => return self.note_unset(&field.key, origin, name).map(|()| None),
        };
        value
            .and_then(|it| self.substituted(it))
            .map_err(|it| field.error(it))
    }

    /// Adds a file's entries to `defined`. The host is asked only on behalf of a service.
    pub(crate) fn read_env(
        &mut self,
        (origin, text, format): (&Origin, &str, Format),
        service: Option<&EnvUse>,
        defined: &mut Variables,
    ) -> Result<()> {
        self.budget
            .spend(0, text.len())
            .map_err(|it| origin.error(None, it))?;
        let scope = if service.is_some() {
            Scope::Host
        } else {
            Scope::Project
        };
        let mut entries = Entries::new(text, format);
        while let Some(entry) = entries
            .next()
            .map_err(|it| origin.error(Some(entries.line), it))?
        {
            let mut lookup = |name: &str| {
                let known = (self.dotenv.get(name))
                    .or_else(|| service?.environment.get(name))
                    .or_else(|| defined.get(name));
                let value = match (known, service) {
                    (None, Some(service)) => {
                        // The rest of the line may be a secret.
                        let usage = format!("{}.{}=${{{name}}}", service.key, entry.name);
                        self.ask(name, &usage, &origin.file)?
                    }
                    _ => known.cloned(),
                };
                self.substituted(value)
            };
            let mut has_unset = false;
            let value = match entry.value {
                Assigned::Inherited => lookup(entry.name),
                Assigned::Literal(value) => Ok(Some(value)),
                Assigned::Template(text) => template::expand(&text, &mut lookup).map(|it| {
                    has_unset = !it.unset.is_empty();
                    Some(it.text)
                }),
            };
            let value =
                value.map_err(|it| origin.error(Some(entry.line), explain(&it, scope, false)))?;
            defined.extend(value.map(|it| (entry.name.into(), it)));
            if has_unset && scope != Scope::Host {
                // What follows a `$` may be the rest of a password.
                self.note_unset(entry.name, origin, "a variable")?;
            }
        }
        Ok(())
    }

    fn ask(
        &mut self,
        name: &str,
        usage: &str,
        file: &Path,
    ) -> Result<Option<String>, TemplateError> {
        self.budget.spend(1, usage.len())?;
        match self.around.host_variable(name, usage, file) {
            Some(value) if value.contains('\0') => Err(TemplateError::Nul(name.into())),
            value => Ok(value),
        }
    }

    fn substituted(&mut self, value: Option<String>) -> Result<Option<String>, TemplateError> {
        self.budget
            .spend(0, value.as_ref().map_or(0, String::len))?;
        Ok(value)
    }
}

/// The text of a Compose file may be quoted, and that of an env file may not.
fn explain(error: &TemplateError, scope: Scope, may_quote: bool) -> String {
    let TemplateError::Required { message, .. } = error else {
        return error.to_string();
    };
    let message = if may_quote && !message.is_empty() {
        format!(" ({message})")
    } else {
        String::new()
    };
    let remedy = match scope {
        Scope::Host => "`cofferdam trust` can grant the host's, or `.env` can set it",
        _ => "only `.env` can set it here",
    };
    format!("{error}{message}: {remedy}")
}
