//! Gives the loader the project's own files, and what the user has granted besides.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use cofferdam_compose::{Found, Surroundings};
use cofferdam_diagnostic::Failure;
use cofferdam_git::Hiding;
use cofferdam_store::files;
use cofferdam_trust::{Inputs, Judge, Privilege};

use super::{Asked, Texts};
use crate::config;

pub(super) struct Reader<'a> {
    pub(super) asked: &'a Asked<'a>,
    pub(super) judge: Judge<'a>,
    pub(super) inputs: Inputs,
    pub(super) texts: Texts,
    pub(super) known: &'a Inputs,
    last: &'a Texts,
    /// With these, the last texts stand in.
    held: Option<&'a BTreeSet<PathBuf>>,
    /// Finding them takes a walk of the whole worktree.
    hidden: Option<Vec<PathBuf>>,
    /// What the request for the `.env` beside the first file is called.
    dotenv: Option<String>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(
        asked: &'a Asked<'a>,
        last: &'a Texts,
        held: Option<&'a BTreeSet<PathBuf>>,
        known: &'a Inputs,
    ) -> Self {
        let (inputs, texts, hidden) = Default::default();
        let judge = asked.configuration.judge(asked.grants);
        Self {
            asked,
            judge,
            inputs,
            texts,
            known,
            last,
            held,
            hidden,
            dotenv: None,
        }
    }

    pub(super) fn hidden(&mut self) -> Result<&[PathBuf], Failure> {
        if self.hidden.is_none() {
            let root = &self.asked.configuration.location.root;
            self.hidden = Some(cofferdam_git::hidden_paths(root, &self.asked.choices.hide)?);
        }
        Ok(self.hidden.as_deref().unwrap_or_default())
    }

    /// Many projects have a `.env` that is not meant for Compose. Their users are not asked for it.
    pub(super) fn withdraw_dotenv(&mut self) {
        let what = self.dotenv.take();
        (self.judge.requests).retain(|it| it.granted || Some(&it.what) != what.as_ref());
    }

    /// An archive that an image's name stands for is an input like any other.
    pub(super) fn confine_image(&mut self, name: &mut String) -> Result<(), Failure> {
        let (location, files) = (&self.asked.configuration.location, self.asked.files());
        let folder = files
            .first()
            .and_then(|it| it.parent())
            .unwrap_or(&location.root);
        let archive = config::transport::confine(name, folder, location, &self.asked.choices.hide)?;
        if let Some(held) = self.held.filter(|_| archive.is_some()) {
            return Err(crate::ProjectError::Unapproved(location.all_short(held)).into());
        }
        let inputs = Inputs::of(archive, self.known).map_err(crate::ProjectError::from)?;
        self.inputs.extend(&inputs);
        Ok(())
    }

    /// Whether no sandbox can read it, and whether it may hold a credential.
    fn secrecy(&mut self, path: &Path, real: &Path) -> Result<(bool, bool), Failure> {
        let Asked {
            configuration,
            choices,
            ..
        } = self.asked;
        let location = &configuration.location;
        let named = choices
            .compose
            .files
            .iter()
            .filter(|it| !it.starts_with(&location.root));
        let is_users = named.clone().any(|it| it == path);
        if is_users
            || (path == real
                && location.holds(real)
                && self.asked.files().iter().any(|it| it == path))
        {
            return Ok((false, false));
        }
        if !location.holds(real) || real.ancestors().any(|it| location.bars(it, &[])) {
            return Ok((true, true));
        }
        let is_in = |all: &[PathBuf]| all.iter().any(|it| real.starts_with(it));
        let is_hidden = is_in(self.hidden()?);
        let unshown = Hiding {
            show: Vec::new(),
            ..choices.hide.clone()
        };
        let is_shown = !choices.hide.show.is_empty()
            && is_in(&cofferdam_git::hidden_paths(&location.root, &unshown)?);
        Ok((is_hidden, is_hidden || is_shown))
    }

    fn read_now(&mut self, path: &Path) -> Result<Found, Failure> {
        let failure = |error: io::Error| Failure::from(crate::ProjectError::from(error));
        let real = files::optional(fs_err::canonicalize(path)).map_err(failure)?;
        // Python's environments are often named `.env`.
        let Some(real) = real.filter(|it| !it.is_dir()) else {
            return Ok(Found::Missing);
        };
        let (is_closed, is_secret) = self.secrecy(path, &real)?;
        let (location, files) = (&self.asked.configuration.location, self.asked.files());
        let what = format!("{}, for Compose", location.short(&real).display());
        let origin = location.short(&files[0]).display().to_string();
        if path == files[0].with_file_name(".env") {
            self.dotenv = Some(what.clone());
        }
        let is_suspect = self
            .held
            .is_some_and(|held| held.contains(&real) || held.contains(path));
        if (is_closed && !self.judge.ask(Privilege::HostFile, &what, &origin)) || is_suspect {
            return Ok(Found::Withheld);
        }
        let bytes = config::read(&real).map_err(failure)?;
        // One that has been hidden since it was last read cannot be a sandbox's work.
        let is_users = is_closed && self.last.contains_key(path) && path == real;
        if !is_users && bytes.len() <= cofferdam_compose::MAX_FILE_BYTES {
            let links = path
                .ancestors()
                .filter(|it| it.starts_with(&location.root) && it.is_symlink());
            self.inputs
                .extend(&Inputs::of(links.chain([real.as_path()]), self.known).map_err(failure)?);
            self.inputs.require_bytes(&real, &bytes)?;
        }
        let text = (!is_secret).then(|| String::from_utf8_lossy(&bytes).into_owned());
        self.texts.insert(path.to_owned(), text);
        Ok(Found::Bytes(bytes))
    }
}

impl Surroundings for Reader<'_> {
    fn read(&mut self, path: &Path) -> Result<Found, String> {
        match (self.held, self.last.get(path)) {
            (Some(_), Some(Some(text))) => Ok(Found::Bytes(text.clone().into_bytes())),
            (Some(_), None) => Ok(Found::Withheld),
            _ => self.read_now(path).map_err(|failure| failure.message),
        }
    }

    fn host_variable(&mut self, name: &str, usage: &str, file: &Path) -> Option<String> {
        let origin = self
            .asked
            .configuration
            .location
            .short(file)
            .display()
            .to_string();
        let is_granted = self.judge.ask(Privilege::HostVariable, usage, &origin);
        is_granted.then(|| std::env::var(name).ok())?
    }
}
