//! `volumes`, `tmpfs`, `configs` and `secrets`.

use std::path::Path;

use indexmap::IndexMap;

use crate::declared::{Declared, Files};
use crate::error::Result;
use crate::field::{Field, Fields};
use crate::reader::Reader;
use crate::reader::variables::Scope;
use crate::{Mount, Source, paths, template};

/// The engine's hints for caching and labelling, and the default propagation.
const SILENT_OPTIONS: &[&str] = &[
    "",
    "cached",
    "consistent",
    "delegated",
    "rprivate",
    "z",
    "Z",
];

/// Of two with the same target, the later one stays.
pub(super) fn read(
    reader: &mut Reader,
    declared: &Declared,
    fields: &mut Fields,
) -> Result<Vec<Mount>> {
    let mut mounts = IndexMap::new();
    for key in ["volumes", "tmpfs", "configs", "secrets"] {
        for item in fields.items(key)? {
            let mut entry = Entry {
                unset_before: reader.unset_count,
                reader,
                declared,
                item,
            };
            let mount = match key {
                "volumes" if entry.item.node.map().is_some() => entry.long()?,
                "volumes" => entry.short()?,
                "tmpfs" => entry.tmpfs()?,
                "configs" => entry.file(key, &declared.configs, "/")?,
                _ => entry.file(key, &declared.secrets, "/run/secrets")?,
            };
            mounts.extend(mount.map(|it| (it.target.clone(), it)));
        }
    }
    Ok(mounts.into_values().collect())
}

struct Entry<'a, 'r> {
    reader: &'a mut Reader<'r>,
    declared: &'a Declared,
    item: Field<'a>,
    unset_before: usize,
}

impl Entry<'_, '_> {
    fn skip<T>(&mut self, why: &str) -> Result<Option<T>> {
        self.reader
            .no_effect(&self.item.entry(), why)
            .map(|()| None)
    }

    /// Not an error if a variable is to blame, since the file may be right with the host's.
    fn malformed<T>(&mut self, why: &str) -> Result<Option<T>> {
        if self.reader.unset_count == self.unset_before {
            return Err(self.item.entry().error(why));
        }
        self.skip(why)
    }

    fn mount(
        &mut self,
        source: Option<Source>,
        target: &str,
        read_only: bool,
    ) -> Result<Option<Mount>> {
        let Some(source) = source else {
            return Ok(None);
        };
        let target = paths::clean(Path::new(target));
        if !target.is_absolute() || target.parent().is_none() {
            return self.malformed("the target must be an absolute path, and not `/`");
        }
        Ok(Some(Mount {
            source,
            target,
            read_only,
        }))
    }

    fn bind(&mut self, field: &Field, path: &str) -> Result<Option<Source>> {
        if path.is_empty() {
            return self.malformed("the source is empty");
        }
        Ok(Some(Source::Bind(self.reader.bind_source(field, path)?)))
    }

    fn volume(&mut self, field: &Field, name: &str) -> Result<Option<Source>> {
        let source = self.declared.volumes.get(name).cloned();
        match &source {
            Some(Source::External(name)) => self.reader.spend(field, 0, name.len())?,
            Some(_) => {}
            None => {
                let written = field.written()?;
                let name = template::split_once(written, ':').map_or(written, |it| it.0);
                self.reader.undefined(&self.item.entry(), name, "volumes")?;
            }
        }
        Ok(source)
    }

    fn short(&mut self) -> Result<Option<Mount>> {
        let item = self.item.clone();
        let written = item.written()?;
        let first = template::split_once(written, ':').map_or(written, |it| it.0);
        let text = self.reader.expand(&item, first, Scope::MountSource)?
            + &self
                .reader
                .expand(&item, &written[first.len()..], Scope::Project)?;
        let (source, target, options) = match Vec::from_iter(text.splitn(4, ':'))[..] {
            [target] => return self.mount(Some(Source::Anonymous), target, false),
            [source, target] => (source, target, ""),
            [source, target, options] => (source, target, options),
            _ => return self.malformed("the form is `SOURCE:TARGET:OPTIONS`"),
        };
        let source = if source.is_empty() || source.starts_with(['.', '/', '~']) {
            self.bind(&item, source)?
        } else {
            self.volume(&item, source)?
        };
        let is_known = |it| ["ro", "rw"].contains(&it) || SILENT_OPTIONS.contains(&it);
        if !options.split(',').all(is_known) {
            let options = item.entry().child("options", item.node);
            self.reader
                .no_effect(&options, "only `ro` and `rw` are applied")?;
        }
        self.mount(source, target, is_read_only(options))
    }

    fn long(&mut self) -> Result<Option<Mount>> {
        let mut fields = self.item.fields()?;
        fields.ignore(&["consistency"]);
        let kind = self.reader.text(&fields.need("type")?)?;
        let target = self.reader.text(&fields.need("target")?)?;
        let read_only = self.reader.is_true(fields.take("read_only"))?;
        let source = match kind.as_str() {
            "bind" => {
                let field = fields.need("source")?;
                let path = self.reader.text_in(&field, Scope::MountSource)?;
                self.bind(&field, &path)?
            }
            "volume" => {
                let field = fields.take("source");
                match (self.reader.optional(field.clone())?, field) {
                    (Some(name), Some(field)) => self.volume(&field, &name)?,
                    _ => Some(Source::Anonymous),
                }
            }
            "tmpfs" => Some(Source::Tmpfs(self.tmpfs_options(fields.fields("tmpfs")?)?)),
            _ => return self.skip("the types of mount are `bind`, `volume` and `tmpfs`"),
        };
        for key in ["bind", "volume"] {
            if let Some(mut options) = fields.fields(key)? {
                options.ignore(&["selinux", "labels"]);
                self.reader.finish(options)?;
            }
        }
        self.reader.finish(fields)?;
        self.mount(source, &target, read_only)
    }

    fn tmpfs_options(&mut self, fields: Option<Fields>) -> Result<Vec<String>> {
        let Some(mut fields) = fields else {
            return Ok(Vec::new());
        };
        let size = self.reader.bytes(fields.take("size"))?;
        let mode = self
            .reader
            .parsed(fields.take("mode"), "a mode, such as 0o1777", |it| {
                u32::from_str_radix(it, if it.starts_with('0') { 8 } else { 10 }).ok()
            })?;
        self.reader.finish(fields)?;
        let size = size.map(|it| format!("size={it}"));
        Ok(size
            .into_iter()
            .chain(mode.map(|it| format!("mode={it:o}")))
            .collect())
    }

    fn tmpfs(&mut self) -> Result<Option<Mount>> {
        let text = self.reader.text(&self.item)?;
        let (target, options) = text.split_once(':').unwrap_or((&text, ""));
        let others = options
            .split(',')
            .filter(|it| !["", "ro", "rw"].contains(it));
        let source = Source::Tmpfs(others.map(String::from).collect());
        self.mount(Some(source), target, is_read_only(options))
    }

    /// A config or a secret.
    fn file(&mut self, section: &str, files: &Files, folder: &str) -> Result<Option<Mount>> {
        let (mut source, mut target) = (self.item.clone(), None);
        if self.item.node.map().is_some() {
            let mut fields = self.item.fields()?;
            source = fields.need("source")?;
            target = self.reader.optional(fields.take("target"))?;
            self.reader.finish(fields)?;
        }
        let name = self.reader.text(&source)?;
        match files.get(&name) {
            Some(Some(file)) => {
                self.reader.spend(&source, 0, file.as_os_str().len())?;
                let target = Path::new(folder).join(target.unwrap_or(name));
                self.mount(
                    Some(Source::Bind(file.clone())),
                    &target.to_string_lossy(),
                    true,
                )
            }
            Some(None) => self.skip("only one that has a `file` is mounted"),
            None => self
                .reader
                .undefined(&source, source.written()?, section)
                .map(|()| None),
        }
    }
}

fn is_read_only(options: &str) -> bool {
    options.rsplit(',').find(|it| ["ro", "rw"].contains(it)) == Some("ro")
}
