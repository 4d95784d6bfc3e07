//! Reads the user's instructions, skills and settings, on the host.

use std::collections::HashMap;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use cofferdam_spec::HOME;
use cofferdam_store::{StoreError, files, secrecy, text};
use walkdir::WalkDir;

use crate::document::{Document, Format};
use crate::error::ProfileError;
use crate::home::{Content, HomeFile};

const BYTE_LIMIT: u64 = 64 << 20;
const FILE_LIMIT: usize = 10_000;
const SETTINGS_LIMIT: u64 = 16 << 20;

pub(crate) struct Copier<'a> {
    pub(crate) home: &'a Path,
    /// The host's paths that are mounted, each with its place inside.
    shown: &'a [(PathBuf, PathBuf)],
    bytes_left: u64,
    parsed: HashMap<PathBuf, Result<Rc<Document>, String>>,
    pub(crate) files: Vec<HomeFile>,
    /// What was left out, and why.
    pub(crate) notices: Vec<String>,
}

/// Which files stay behind if they hold a token.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Search {
    None,
    Settings,
    All,
}

/// The user's files and folders at these paths, and what was left out of them.
pub fn dotfiles(
    home: &Path,
    paths: &[PathBuf],
) -> Result<(Vec<HomeFile>, Vec<String>), ProfileError> {
    let mut copier = Copier::new(home, &[]);
    for path in paths {
        let refusal = |why| ProfileError::Dotfile {
            path: path.clone(),
            why,
        };
        let whole = home.join(path.strip_prefix("~").unwrap_or(path));
        let below = copier
            .below_home(&whole)
            .ok_or(refusal("it is not below your home"))?;
        if !whole.exists() {
            return Err(refusal("it does not exist"));
        }
        copier.copy(&below, Search::All);
    }
    Ok((copier.files, copier.notices))
}

impl<'a> Copier<'a> {
    pub(crate) fn new(home: &'a Path, shown: &'a [(PathBuf, PathBuf)]) -> Self {
        Self {
            home,
            shown,
            bytes_left: BYTE_LIMIT,
            parsed: HashMap::new(),
            files: Vec::new(),
            notices: Vec::new(),
        }
    }

    /// The host's path that a setting spells, if it spells one.
    pub(crate) fn host_path(&self, text: &str) -> Option<PathBuf> {
        let text = text.strip_prefix("file://").unwrap_or(text);
        let in_home = ["~/", "$HOME/", "${HOME}/"]
            .iter()
            .find_map(|it| text.strip_prefix(it));
        let path = in_home.or(text.starts_with('/').then_some(text))?;
        Some(files::tidy(&self.home.join(path)))
    }

    pub(crate) fn below_home(&self, path: &Path) -> Option<PathBuf> {
        let below = files::tidy(path).strip_prefix(self.home).ok()?.to_owned();
        below.file_name().is_some().then_some(below)
    }

    /// Where a path of the host is inside, if it is shown there or has been copied.
    pub(crate) fn inside(&self, path: &Path) -> Option<PathBuf> {
        let through = |(source, target): &(PathBuf, PathBuf)| {
            Some(target.join(path.strip_prefix(source).ok()?))
        };
        if let Some(inside) = self.shown.iter().find_map(through) {
            return Some(files::tidy(&inside));
        }
        let below = self.below_home(path)?;
        let is_copied = self.files.iter().any(|file| file.path.starts_with(&below));
        is_copied.then(|| Path::new(HOME).join(below))
    }

    /// Copies a file or a folder, if the user has it.
    pub(crate) fn copy(&mut self, path: &Path, search: Search) {
        let top = self.home.join(path);
        if top.symlink_metadata().is_err() {
            return;
        }
        let walk = WalkDir::new(&top).follow_links(true).sort_by_file_name();
        let mut entries = walk
            .into_iter()
            .filter_entry(|entry| entry.file_name() != ".git");
        while let Some(entry) = entries.next() {
            let entry = match entry {
                Ok(entry) => entry,
                Err(error) => {
                    let why = error
                        .io_error()
                        .map_or("it links to a folder above it".into(), ToString::to_string);
                    self.leave_out(error.path().unwrap_or(&top), &why);
                    continue;
                }
            };
            if entry.path().is_symlink() && (entry.depth() > 1 || !is_direct(entry.path())) {
                self.leave_out(entry.path(), "it is a link that a sandbox could have made");
                if entry.file_type().is_dir() {
                    entries.skip_current_dir();
                }
            } else if entry.file_type().is_file() {
                let size = entry.metadata().map_or(0, |found| found.len());
                if size > self.bytes_left || self.files.len() >= FILE_LIMIT {
                    return self.leave_out(
                        &top,
                        "some of it is past the limit of 64 MiB and 10,000 files",
                    );
                }
                self.bytes_left -= size;
                if let Err(error) = self.add(entry.path(), size, search) {
                    self.leave_out(entry.path(), &error.to_string());
                }
            }
        }
    }

    /// The user's file of this path, which is empty if there is none. An error quotes nothing.
    pub(crate) fn settings(&mut self, path: &Path) -> Result<Rc<Document>, String> {
        let source = self.home.join(path);
        let read = || match Format::of(path).filter(|_| source.exists()) {
            Some(format) => match text::read_up_to(&source, SETTINGS_LIMIT) {
                Ok(text) => format.parse_users(&text).map(Rc::new),
                Err(StoreError::BadFile { source, .. }) => Err(source.to_string()),
                Err(error) => Err(error.to_string()),
            },
            None => Ok(Rc::default()),
        };
        self.parsed
            .entry(path.to_owned())
            .or_insert_with(read)
            .clone()
    }

    /// As [`Self::settings`], for a file that a run can do without.
    pub(crate) fn settings_or_none(&mut self, path: &Path) -> Rc<Document> {
        self.settings(path).unwrap_or_else(|why| {
            self.leave_out(&self.home.join(path), &why);
            Rc::default()
        })
    }

    /// Takes back the user's file of this path, if it was copied.
    pub(crate) fn take(&mut self, path: &Path) -> Vec<u8> {
        let copy = self.files.extract_if(.., |file| file.path == path).last();
        match copy.map(|file| file.content) {
            Some(Content::Bytes { bytes, .. }) => bytes,
            _ => Vec::new(),
        }
    }

    fn add(&mut self, source: &Path, size: u64, search: Search) -> std::io::Result<()> {
        let file = std::fs::File::open(source)?;
        let executable = file.metadata()?.mode() & 0o100 != 0;
        let mut bytes = Vec::new();
        file.take(size).read_to_end(&mut bytes)?;
        let path = source
            .strip_prefix(self.home)
            .map_err(std::io::Error::other)?
            .to_owned();
        if search != Search::None && self.shown.iter().any(|(shown, _)| shown == source) {
            return Ok(());
        }
        let is_settings = Format::of(source).is_some();
        let is_searched = search == Search::All || (search == Search::Settings && is_settings);
        let holds_token = || secrecy::holds_token(&String::from_utf8_lossy(&bytes));
        if (search != Search::None && cofferdam_git::holds_credential(source))
            || (is_searched && holds_token())
        {
            let path = path.display();
            return Err(std::io::Error::other(format!(
                "it may hold a secret. To let it in: --mount '~/{path}:~/{path}:ro'"
            )));
        }
        self.files.push(HomeFile {
            path,
            content: Content::Bytes { bytes, executable },
        });
        Ok(())
    }

    pub(crate) fn leave_out(&mut self, path: &Path, why: &str) {
        self.notices
            .push(format!("{} is not copied in: {why}", path.display()));
    }
}

/// Users link skills to their projects, where a sandbox can plant further links. Those are the
/// user's own by uid, unlike the links in a package store or a system's `/home`.
fn is_direct(link: &Path) -> bool {
    let target = link
        .read_link()
        .ok()
        .zip(link.parent().and_then(|folder| folder.canonicalize().ok()));
    let Some(target): Option<PathBuf> = target.map(|(target, folder)| folder.join(target)) else {
        return false;
    };
    let own = rustix::process::geteuid().as_raw();
    let mut steps = target
        .ancestors()
        .filter_map(|step| step.components().as_path().symlink_metadata().ok());
    !steps.any(|step| step.is_symlink() && step.uid() == own)
}

#[cfg(test)]
pub(crate) mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    pub(crate) fn home_with(files: &[(&str, &str)]) -> tempfile::TempDir {
        let home = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = home.path().join(path);
            fs_err::create_dir_all(path.parent().unwrap()).unwrap();
            fs_err::write(path, text).unwrap();
        }
        home
    }

    #[test]
    fn the_users_links_are_followed_but_none_beyond_them() {
        let folder = home_with(&[
            ("skills/a/x", ""),
            ("skills/a/.git/config", ""),
            ("project/b/y", ""),
            ("ssh/key", ""),
        ]);
        let home = folder.path().canonicalize().unwrap();
        for (link, target) in [
            ("skills/b", "../project/b"),
            ("project/b/planted", "../../ssh"),
            ("skills/c", "../project/c/"),
            ("project/c", "../ssh"),
        ] {
            symlink(target, home.join(link)).unwrap();
        }
        let mut copier = Copier::new(&home, &[]);
        for path in ["skills", "absent"] {
            copier.copy(path.as_ref(), Search::None);
        }
        let copied: Vec<_> = copier
            .files
            .iter()
            .map(|file| file.path.to_str().unwrap())
            .collect();
        assert_eq!(copied, ["skills/a/x", "skills/b/y"]);
        assert!(
            matches!(&copier.notices[..], [one, two] if one.contains("b/planted") && two.contains("skills/c"))
        );
    }

    #[test]
    fn a_dotfile_is_below_the_home_and_holds_no_secret() {
        let home = home_with(&[
            (".vim/rc", "set number"),
            (".vim/.env", "A=b"),
            (".zshrc", "export MY_KEY=0a1b2c3d4e5f6a7b8c9d"),
        ]);
        let (files, notices) =
            dotfiles(home.path(), &["~/.vim".into(), home.path().join(".zshrc")]).unwrap();
        assert!(matches!(&files[..], [only] if only.path == Path::new(".vim/rc")));
        assert!(notices.len() == 2 && notices[1].ends_with("--mount '~/.zshrc:~/.zshrc:ro'"));
        for path in ["~", "/etc/hosts", "../x", "absent"] {
            assert!(dotfiles(home.path(), &[path.into()]).is_err(), "{path}");
        }
    }

    #[test]
    fn a_folder_past_the_limit_is_reported() {
        let home = home_with(&[("skills/big", "")]);
        fs_err::File::create(home.path().join("skills/big"))
            .unwrap()
            .set_len(BYTE_LIMIT + 1)
            .unwrap();
        let mut copier = Copier::new(home.path(), &[]);
        copier.copy("skills".as_ref(), Search::None);
        assert!(copier.files.is_empty() && copier.notices[0].contains("64 MiB"));
    }

    #[test]
    fn only_named_settings_are_taken_and_no_notice_quotes_the_rest() {
        let home = home_with(&[
            (
                "a.json",
                "\u{feff}{\r\n// mine\r\n\"model\": \"m\", \"env\": {\"KEY\": \"hunter2\"},\r\n}",
            ),
            ("empty.json", "\n"),
            ("b.toml", "model = 'm'\nkey = hunter2"),
        ]);
        let mut copier = Copier::new(home.path(), &[]);
        let mut take = |name: &str| {
            crate::document::pick(&copier.settings_or_none(name.as_ref()), &["model".into()])
        };
        assert_eq!(
            serde_json::Value::from(take("a.json")),
            serde_json::json!({"model": "m"})
        );
        assert!(take("empty.json").is_empty() && take("b.toml").is_empty());
        assert!(
            matches!(&copier.notices[..], [one] if one.ends_with("b.toml is not copied in: line 2 is not valid TOML"))
        );
    }
}
