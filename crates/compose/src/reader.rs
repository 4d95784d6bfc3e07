//! The state of one load, and the reading of plain values.

pub(crate) mod files;
pub(crate) mod variables;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use indexmap::IndexSet;

use self::files::Contents;
use self::variables::{Dotenv, Scope};
use crate::error::{Result, excerpt};
use crate::field::{Field, Fields};
use crate::limits::Budget;
use crate::node::{Node, Origin};
use crate::{Surroundings, paths, scalar};

const MAX_PATH_BYTES: usize = 4096;

pub(crate) struct Reader<'a> {
    pub(crate) around: &'a mut dyn Surroundings,
    /// The first file's.
    pub(crate) folder: PathBuf,
    pub(crate) budget: Budget,
    pub(crate) files: HashMap<PathBuf, Contents>,
    /// The files that `extends` has named.
    pub(crate) extended: HashMap<PathBuf, Node>,
    pub(crate) dotenv: Dotenv,
    /// Some file was not read, and may define a name that the others use.
    pub(crate) is_partial: bool,
    /// How often a variable has read as unset.
    pub(crate) unset_count: usize,
    notices: IndexSet<String>,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(folder: PathBuf, around: &'a mut dyn Surroundings) -> Self {
        Self {
            around,
            folder,
            budget: Budget::default(),
            files: HashMap::new(),
            extended: HashMap::new(),
            dotenv: Dotenv::default(),
            is_partial: false,
            unset_count: 0,
            notices: IndexSet::new(),
        }
    }

    pub(crate) fn spend(&mut self, field: &Field, nodes: usize, text_bytes: usize) -> Result<()> {
        self.budget
            .spend(nodes, text_bytes)
            .map_err(|it| field.error(it))
    }

    pub(crate) fn text(&mut self, field: &Field) -> Result<String> {
        self.text_in(field, Scope::Project)
    }

    pub(crate) fn text_in(&mut self, field: &Field, scope: Scope) -> Result<String> {
        self.expand(field, field.written()?, scope)
    }

    /// An empty string is as good as no key.
    pub(crate) fn optional(&mut self, field: Option<Field>) -> Result<Option<String>> {
        self.parsed(field, "a string", |it| Some(it.into()))
    }

    pub(crate) fn parsed<T>(
        &mut self,
        field: Option<Field>,
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        self.parsed_in(field, Scope::Project, expected, parse)
    }

    pub(crate) fn parsed_in<T>(
        &mut self,
        field: Option<Field>,
        scope: Scope,
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some(field) = field else { return Ok(None) };
        match self.text_in(&field, scope)?.as_str() {
            "" => Ok(None),
            text => parse(text).map(Some).ok_or_else(|| field.invalid(expected)),
        }
    }

    pub(crate) fn boolean(&mut self, field: Option<Field>) -> Result<Option<bool>> {
        self.parsed(field, "`true` or `false`", scalar::boolean)
    }

    pub(crate) fn is_true(&mut self, field: Option<Field>) -> Result<bool> {
        Ok(self.boolean(field)? == Some(true))
    }

    pub(crate) fn duration(
        &mut self,
        field: Option<Field>,
        scope: Scope,
    ) -> Result<Option<Duration>> {
        self.parsed_in(
            field,
            scope,
            "a duration, such as `1m30s`",
            scalar::duration,
        )
    }

    pub(crate) fn bytes(&mut self, field: Option<Field>) -> Result<Option<u64>> {
        self.parsed(field, "a size, such as `512m`", scalar::bytes)
    }

    /// Each once, and none empty.
    pub(crate) fn texts(&mut self, items: Vec<Field>) -> Result<Vec<String>> {
        let texts = items
            .iter()
            .map(|it| self.text(it))
            .collect::<Result<IndexSet<_>>>()?;
        Ok(texts.into_iter().filter(|it| !it.is_empty()).collect())
    }

    /// `text` as an absolute path. The home folder is not known here.
    pub(crate) fn path(
        &mut self,
        field: &Field,
        start: &Path,
        text: &str,
    ) -> Result<Option<PathBuf>> {
        if text.starts_with('~') {
            self.no_effect(field, "only a mount's path may start with `~`")?;
            return Ok(None);
        }
        let path = paths::clean(&start.join(text));
        if path.as_os_str().len() > MAX_PATH_BYTES {
            return Err(field.error(format!("the path is longer than {MAX_PATH_BYTES} bytes")));
        }
        self.spend(field, 0, path.as_os_str().len())?;
        Ok(Some(path))
    }

    pub(crate) fn bind_source(&mut self, field: &Field, text: &str) -> Result<PathBuf> {
        let path = match text.strip_prefix('~') {
            Some(rest) => {
                let inside = paths::clean(Path::new(rest.trim_start_matches('/')));
                (!inside.starts_with("..")).then(|| Path::new("~").iter().chain(&inside).collect())
            }
            None => self.path(field, &field.node.origin.folder, text)?,
        };
        path.ok_or_else(|| field.error("a path that starts with `~` must stay in the home folder"))
    }

    /// Names each key that nothing has read.
    pub(crate) fn finish(&mut self, fields: Fields) -> Result<()> {
        fields
            .rest()?
            .iter()
            .try_for_each(|(key, field)| self.no_effect(field, why_unread(key)))
    }

    pub(crate) fn no_effect(&mut self, field: &Field, why: &str) -> Result<()> {
        self.note(
            &field.key,
            &field.node.origin,
            &format!("has no effect: {why}"),
        )
    }

    /// An error, unless a file that was not read may define the name.
    pub(crate) fn undefined(&mut self, field: &Field, name: &str, section: &str) -> Result<()> {
        let why = format!("`{}` names nothing under `{section}`", excerpt(name));
        if self.is_partial {
            self.no_effect(field, &format!("{why} in the files that were read"))
        } else {
            Err(field.error(why))
        }
    }

    pub(crate) fn note_unset(&mut self, key: &str, origin: &Origin, name: &str) -> Result<()> {
        self.unset_count += 1;
        let why = "`.env` does not set it, and the host's variables are not read here";
        self.note(
            key,
            origin,
            &format!("reads {} as unset: {why}", excerpt(name)),
        )
    }

    fn note(&mut self, key: &str, origin: &Origin, rest: &str) -> Result<()> {
        let file = paths::relative(&origin.shown, &self.folder);
        let notice = format!("{key} ({}) {rest}", file.display());
        self.budget
            .spend(0, notice.len())
            .map_err(|it| origin.error(None, it))?;
        self.notices.insert(notice);
        Ok(())
    }

    /// Those since the last call.
    pub(crate) fn take_notices(&mut self) -> Vec<String> {
        self.notices.drain(..).collect()
    }
}

fn why_unread(key: &str) -> &'static str {
    match key {
        "include" => "included files are not read, so list them in `dockerComposeFile`",
        "provider" => "it would run a program on the host",
        "use_api_socket" => "it would hand over the container engine",
        "volumes_from" => "name the volumes under `volumes` instead",
        "driver_opts" => "it could reach the host's files or network",
        "label_file" => "the file is not read",
        "pre_start" | "post_start" | "pre_stop" => "hooks are not run",
        "dns" | "dns_opt" | "dns_search" | "extra_hosts" | "external_links" => {
            "the sandbox resolves names itself"
        }
        "ipam" | "ipv4_address" | "ipv6_address" | "mac_address" => {
            "the sandbox chooses addresses itself"
        }
        _ => "cofferdam does not support this key",
    }
}
