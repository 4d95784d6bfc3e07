//! Reads the user's instructions, skills and settings, on the host.

use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use cofferdam_store::text;
use walkdir::WalkDir;

use crate::document::{Document, Format};
use crate::home::{Content, HomeFile};

const BYTE_LIMIT: u64 = 64 << 20;
const FILE_LIMIT: usize = 10_000;

pub(crate) struct Copier<'a> {
    home: &'a Path,
    bytes_left: u64,
    pub(crate) files: Vec<HomeFile>,
    /// What was left out, and why.
    pub(crate) notices: Vec<String>,
}

impl<'a> Copier<'a> {
    pub(crate) fn new(home: &'a Path) -> Self {
        Self {
            home,
            bytes_left: BYTE_LIMIT,
            files: Vec::new(),
            notices: Vec::new(),
        }
    }

    /// Copies a file or a folder, if the user has it.
    pub(crate) fn copy(&mut self, path: &Path) {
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
                if let Err(error) = self.add(entry.path(), size) {
                    self.leave_out(entry.path(), &error.to_string());
                }
            }
        }
    }

    /// The settings named in `keep`, from the user's file of this path.
    pub(crate) fn settings(&mut self, path: &Path, format: Format, keep: &[String]) -> Document {
        let source = self.home.join(path);
        if keep.is_empty() || !source.exists() {
            return Document::new();
        }
        let text = text::read(&source).map_err(|error| error.to_string());
        let mut document = text
            .and_then(|text| format.parse_users(&text))
            .unwrap_or_else(|why| {
                self.leave_out(&source, &why);
                Document::new()
            });
        document.retain(|name, _| keep.contains(name));
        document
    }

    /// Takes back the user's file of this path, if it was copied.
    pub(crate) fn take(&mut self, path: &Path) -> Vec<u8> {
        let copy = self.files.extract_if(.., |file| file.path == path).last();
        match copy.map(|file| file.content) {
            Some(Content::Bytes { bytes, .. }) => bytes,
            _ => Vec::new(),
        }
    }

    fn add(&mut self, source: &Path, size: u64) -> std::io::Result<()> {
        let file = std::fs::File::open(source)?;
        let executable = file.metadata()?.mode() & 0o100 != 0;
        let mut bytes = Vec::new();
        file.take(size).read_to_end(&mut bytes)?;
        let path = source
            .strip_prefix(self.home)
            .map_err(std::io::Error::other)?
            .to_owned();
        self.files.push(HomeFile {
            path,
            content: Content::Bytes { bytes, executable },
        });
        Ok(())
    }

    fn leave_out(&mut self, path: &Path, why: &str) {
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
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    fn home_with(files: &[(&str, &str)]) -> tempfile::TempDir {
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
        let mut copier = Copier::new(&home);
        for path in ["skills", "absent"] {
            copier.copy(path.as_ref());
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
    fn a_folder_past_the_limit_is_reported() {
        let home = home_with(&[("skills/big", "")]);
        fs_err::File::create(home.path().join("skills/big"))
            .unwrap()
            .set_len(BYTE_LIMIT + 1)
            .unwrap();
        let mut copier = Copier::new(home.path());
        copier.copy("skills".as_ref());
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
        let mut copier = Copier::new(home.path());
        let mut take =
            |name: &str, format| copier.settings(name.as_ref(), format, &["model".into()]);
        assert_eq!(
            serde_json::Value::from(take("a.json", Format::Json)),
            serde_json::json!({"model": "m"})
        );
        assert!(
            take("empty.json", Format::Json).is_empty() && take("b.toml", Format::Toml).is_empty()
        );
        assert!(
            matches!(&copier.notices[..], [one] if one.ends_with("b.toml is not copied in: line 2 is not valid TOML"))
        );
    }
}
