//! What ties a service to others: its networks, its names and what it waits for.

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};

use crate::declared::{Declared, MAX_ALIAS_BYTES, NAME_RULE, is_name};
use crate::error::Result;
use crate::field::{Field, Fields};
use crate::reader::Reader;
use crate::reader::variables::Scope;
use crate::{Condition, Dependency, Membership, Network, Service, template};

/// By service, the further names that it has on all its networks.
pub(crate) type Aliases = HashMap<String, IndexSet<String>>;

const STARTED: Dependency = Dependency {
    condition: Condition::Started,
    required: true,
};

pub(super) struct Ties<'a, 'r> {
    pub(super) reader: &'a mut Reader<'r>,
    pub(super) declared: &'a Declared,
    pub(super) service: &'a mut Service,
    pub(super) aliases: &'a mut Aliases,
}

impl Ties<'_, '_> {
    pub(super) fn read(mut self, name: &str, fields: &mut Fields) -> Result<()> {
        for (written, field) in fields.entries("depends_on")? {
            self.dependency(written, &field)?;
        }
        for item in fields.items("links")? {
            self.link(&item)?;
        }
        let container_name = self.own_name(fields.take("container_name"))?;
        self.service.hostname = self.own_name(fields.take("hostname"))?;
        let names = container_name
            .into_iter()
            .chain(self.service.hostname.clone());
        self.aliases.entry(name.into()).or_default().extend(names);

        let joined = self.networks(fields.entries("networks")?)?;
        let mode = match fields.take("network_mode") {
            Some(field) => match self.mode(&field)? {
                Some(_) if !joined.is_empty() => {
                    return Err(field.error("a service cannot have both this and `networks`"));
                }
                mode => mode,
            },
            None => None,
        };
        self.service.network = mode.unwrap_or_else(|| self.or_default(joined));
        Ok(())
    }

    /// Makes the service wait for `name`, if there is such a one.
    fn wait_for(
        &mut self,
        field: &Field,
        written: &str,
        name: &str,
        dependency: Dependency,
    ) -> Result<bool> {
        if !self.declared.services.contains(name) {
            return self
                .reader
                .undefined(field, written, "services")
                .map(|()| false);
        }
        self.service
            .depends_on
            .entry(name.into())
            .or_insert(dependency);
        Ok(true)
    }

    fn dependency(&mut self, written: &str, field: &Field) -> Result<()> {
        let mut fields = field.fields()?;
        let expected = "`service_started`, `service_healthy` or `service_completed_successfully`";
        let condition = self
            .reader
            .parsed(fields.take("condition"), expected, |it| match it {
                "service_started" => Some(Condition::Started),
                "service_healthy" => Some(Condition::Healthy),
                "service_completed_successfully" => Some(Condition::Completed),
                _ => None,
            })?;
        let dependency = Dependency {
            condition: condition.unwrap_or(Condition::Started),
            required: self
                .reader
                .boolean(fields.take("required"))?
                .unwrap_or(true),
        };
        self.reader.finish(fields)?;
        let name = self.reader.expand(field, written, Scope::Project)?;
        self.wait_for(field, written, &name, dependency).map(drop)
    }

    fn link(&mut self, item: &Field) -> Result<()> {
        let (text, written, entry) = (self.reader.text(item)?, item.written()?, item.entry());
        let (name, alias) = text.split_once(':').unwrap_or((&text, ""));
        let written = template::split_once(written, ':').map_or(written, |it| it.0);
        if self.wait_for(&entry, written, name, STARTED)? && alias != name {
            let alias = self.alias(&entry, alias)?;
            self.aliases.entry(name.into()).or_default().extend(alias);
        }
        Ok(())
    }

    fn own_name(&mut self, field: Option<Field>) -> Result<Option<String>> {
        let Some(field) = field else { return Ok(None) };
        let text = self.reader.text(&field)?;
        self.alias(&field, &text)
    }

    fn alias(&mut self, field: &Field, text: &str) -> Result<Option<String>> {
        let is_valid = is_name(text, MAX_ALIAS_BYTES);
        if !is_valid && !text.is_empty() {
            let why = format!("a host's name has 1 to {MAX_ALIAS_BYTES} {NAME_RULE}");
            self.reader.no_effect(field, &why)?;
        }
        Ok(is_valid.then(|| text.into()))
    }

    fn networks(&mut self, entries: Vec<(&str, Field)>) -> Result<IndexMap<String, Membership>> {
        let mut joined = IndexMap::new();
        for (written, field) in entries {
            let name = self.reader.expand(&field, written, Scope::Project)?;
            let (mut fields, mut aliases) = (field.fields()?, IndexSet::new());
            for item in fields.items("aliases")? {
                let text = self.reader.text(&item)?;
                aliases.extend(self.alias(&item.entry(), &text)?);
            }
            self.reader.finish(fields)?;
            if let Some(&is_internal) = self.declared.networks.get(&name) {
                let aliases = aliases.into_iter().collect();
                joined.insert(
                    name,
                    Membership {
                        aliases,
                        is_internal,
                    },
                );
            } else {
                self.reader.undefined(&field, written, "networks")?;
            }
        }
        Ok(joined)
    }

    fn or_default(&self, mut joined: IndexMap<String, Membership>) -> Network {
        if joined.is_empty() {
            let is_internal = self.declared.networks.get("default") == Some(&true);
            joined.insert(
                "default".into(),
                Membership {
                    aliases: Vec::new(),
                    is_internal,
                },
            );
        }
        Network::Joined(joined)
    }

    /// `None` leaves it to `networks`.
    fn mode(&mut self, field: &Field) -> Result<Option<Network>> {
        let text = self.reader.text(field)?;
        if let Some(name) = text.strip_prefix("service:") {
            let exists = self.wait_for(field, field.written()?, name, STARTED)?;
            return Ok(exists.then(|| Network::Of(name.into())));
        }
        match text.as_str() {
            "" | "bridge" | "default" => Ok(None),
            "host" => Ok(Some(Network::Host)),
            "none" => Ok(Some(Network::None)),
            _ => {
                let why = "the modes are `service:NAME`, `bridge`, `host` and `none`";
                self.reader.no_effect(field, why).map(|()| None)
            }
        }
    }
}
