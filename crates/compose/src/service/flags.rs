//! Limits and privileges, as flags of `docker run`.

use indexmap::{IndexMap, IndexSet};

use super::environment::assignments;
use crate::error::Result;
use crate::field::{Field, Fields};
use crate::reader::Reader;
use crate::reader::variables::Scope;

type Flag = (&'static str, Option<String>);

const TEXTS: [(&str, &str); 6] = [
    ("runtime", "--runtime"),
    ("pid", "--pid"),
    ("ipc", "--ipc"),
    ("uts", "--uts"),
    ("cgroup", "--cgroupns"),
    ("userns_mode", "--userns"),
];

const LISTS: [(&str, &str); 5] = [
    ("cap_add", "--cap-add"),
    ("cap_drop", "--cap-drop"),
    ("security_opt", "--security-opt"),
    ("device_cgroup_rules", "--device-cgroup-rule"),
    ("group_add", "--group-add"),
];

pub(super) fn read(reader: &mut Reader, fields: &mut Fields) -> Result<Vec<Flag>> {
    let mut flags = Flags {
        reader,
        found: IndexSet::new(),
    };
    flags.resources(fields)?;
    if flags.reader.is_true(fields.take("privileged"))? {
        flags.found.insert(("--privileged", None));
    }
    for (key, flag) in TEXTS {
        let value = flags.reader.optional(fields.take(key))?;
        flags.add(flag, value);
    }
    for (key, flag) in LISTS {
        let values = flags.reader.texts(fields.items(key)?)?;
        flags.add(flag, values);
    }
    flags.devices(fields.items("devices")?)?;
    match fields.take("gpus") {
        Some(field) if field.node.text().is_some() => {
            let all = |it: &str| (it == "all").then_some("all");
            let value = flags.reader.parsed(Some(field), "`all` or a list", all)?;
            flags.add("--gpus", value);
        }
        Some(field) => field.items()?.iter().try_for_each(|it| flags.gpu(it))?,
        None => {}
    }
    for (name, value) in assignments(flags.reader, fields.entries("sysctls")?, Scope::Project)? {
        flags.add("--sysctl", value.map(|it| format!("{name}={it}")));
    }
    for (name, field) in fields.entries("ulimits")? {
        flags.ulimit(name, field)?;
    }
    Ok(flags.found.into_iter().collect())
}

struct Flags<'a, 'r> {
    reader: &'a mut Reader<'r>,
    found: IndexSet<Flag>,
}

impl Flags<'_, '_> {
    fn add(&mut self, flag: &'static str, values: impl IntoIterator<Item: ToString>) {
        self.found
            .extend(values.into_iter().map(|it| (flag, Some(it.to_string()))));
    }

    /// A limit under `deploy` wins over the service's own. Zero is no limit.
    fn resources(&mut self, service: &mut Fields) -> Result<()> {
        let (mut memory, mut cpus) = (service.take("mem_limit"), service.take("cpus"));
        if let Some(mut deploy) = service.fields("deploy")? {
            deploy.ignore(&["labels"]);
            if let Some(mut resources) = deploy.fields("resources")? {
                if let Some(mut limits) = resources.fields("limits")? {
                    memory = limits.take("memory").or(memory);
                    cpus = limits.take("cpus").or(cpus);
                    self.reader.finish(limits)?;
                }
                if let Some(mut reservations) = resources.fields("reservations")? {
                    reservations
                        .items("devices")?
                        .iter()
                        .try_for_each(|it| self.gpu(it))?;
                    self.reader.finish(reservations)?;
                }
                self.reader.finish(resources)?;
            }
            self.reader.finish(deploy)?;
        }
        for (flag, field) in [
            ("--memory", memory),
            ("--shm-size", service.take("shm_size")),
        ] {
            let bytes = self.reader.bytes(field)?;
            self.add(flag, bytes.filter(|it| *it > 0));
        }
        let number = |it: &str| it.parse().ok().filter(|it| (0.0..1e6).contains(it));
        let cpus: Option<f64> = self.reader.parsed(cpus, "a number of processors", number)?;
        self.add("--cpus", cpus.filter(|it| *it > 0.0));
        Ok(())
    }

    /// Of two with the same target, the later one stays.
    fn devices(&mut self, items: Vec<Field>) -> Result<()> {
        let mut devices = IndexMap::new();
        for item in items {
            let device = if item.node.map().is_some() {
                let mut fields = item.fields()?;
                let source = self.reader.text(&fields.need("source")?)?;
                let target = self.reader.optional(fields.take("target"))?;
                let permissions = self.reader.optional(fields.take("permissions"))?;
                self.reader.finish(fields)?;
                let target = target.as_ref().unwrap_or(&source);
                format!(
                    "{source}:{target}:{}",
                    permissions.as_deref().unwrap_or("rwm")
                )
            } else {
                self.reader.text(&item)?
            };
            let target = device.split(':').nth(1).filter(|it| it.starts_with('/'));
            devices.insert(target.unwrap_or(&device).to_owned(), device);
        }
        self.add("--device", devices.values().filter(|it| !it.is_empty()));
        Ok(())
    }

    fn gpu(&mut self, item: &Field) -> Result<()> {
        let mut fields = item.fields()?;
        let capabilities = self.reader.texts(fields.items("capabilities")?)?;
        let driver = self.reader.optional(fields.take("driver"))?;
        let is_gpu = item.key.ends_with(".gpus")
            || capabilities.iter().any(|it| it == "gpu")
            || driver.as_deref() == Some("nvidia");
        if !is_gpu {
            return self
                .reader
                .no_effect(&item.entry(), "only a GPU can be reserved");
        }
        let count =
            self.reader
                .parsed(fields.take("count"), "a number or `all`", |it| match it {
                    "all" | "-1" => Some("all".to_owned()),
                    _ => it.parse::<u32>().ok().map(|it| it.to_string()),
                })?;
        // The flag's value is a line of CSV.
        let value = match &self.reader.texts(fields.items("device_ids")?)?[..] {
            [] => count.unwrap_or_else(|| "all".into()),
            ids => format!("\"device={}\"", ids.join(",").replace('"', "\"\"")),
        };
        self.add("--gpus", [value]);
        self.reader.finish(fields)
    }

    fn ulimit(&mut self, name: &str, field: Field) -> Result<()> {
        let mut parts = vec![field.clone()];
        if field.node.map().is_some() {
            let mut fields = field.fields()?;
            parts = vec![fields.need("soft")?, fields.need("hard")?];
            self.reader.finish(fields)?;
        }
        let mut numbers = Vec::new();
        for part in parts {
            let number = |it: &str| it.parse::<i64>().ok().map(|it| it.to_string());
            numbers.push(self.reader.parsed(Some(part), "a whole number", number)?);
        }
        let numbers = numbers.into_iter().collect::<Option<Vec<_>>>();
        self.add(
            "--ulimit",
            numbers.map(|it| format!("{name}={}", it.join(":"))),
        );
        Ok(())
    }
}
