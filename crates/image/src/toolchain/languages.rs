//! Finds a project's languages, and the versions that its files ask for.
//!
//! A sandbox can write these files. So no link is followed, and nothing but a number leaves them.

use std::path::{Path, PathBuf};

use cofferdam_diagnostic::log::OrLog;
use cofferdam_store::Confined;

use super::range::{Range, Version};
use super::{GO, NODE, PYTHON, RUST};

const FILE_LIMIT: u64 = 1 << 20;
const FOLDER_LIMIT: usize = 64;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Language {
    /// Its toolchain's.
    pub id: &'static str,
    pub asked: Option<Asked>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Asked {
    /// Relative to the project's top.
    pub folder: PathBuf,
    pub file: &'static str,
    /// Digits and dots. `None` if the file gives a range that holds the usual version.
    pub version: Option<String>,
}

/// With its path from the top.
type Folder = (PathBuf, Confined);

struct Signs {
    id: &'static str,
    markers: &'static [&'static str],
    /// The first that gives a number wins.
    sources: &'static [(&'static str, Place)],
    /// What its Feature may install by default.
    usual: &'static [&'static str],
    /// The newest of these that a range admits comes next.
    older: &'static [&'static str],
}

/// Where in a file a version or a range is.
enum Place {
    FirstLine,
    /// On the line with this first word, after this prefix.
    Line(&'static str, &'static str),
    Json(&'static str),
    Toml(&'static [&'static str]),
    /// A bare number there is the oldest that will do.
    AtLeast(&'static Place),
}

const SIGNS: [Signs; 4] = [
    Signs {
        id: RUST.id,
        markers: &["Cargo.toml"],
        sources: &[
            ("rust-toolchain", Place::FirstLine),
            ("rust-toolchain", Place::Toml(&["toolchain", "channel"])),
            (
                "rust-toolchain.toml",
                Place::Toml(&["toolchain", "channel"]),
            ),
            (".tool-versions", Place::Line("rust", "")),
            ("mise.toml", Place::Toml(&["tools", "rust"])),
            (
                "Cargo.toml",
                Place::AtLeast(&Place::Toml(&["package", "rust-version"])),
            ),
            (
                "Cargo.toml",
                Place::AtLeast(&Place::Toml(&["workspace", "package", "rust-version"])),
            ),
        ],
        usual: &["1.92.0"],
        older: &[],
    },
    Signs {
        id: GO.id,
        markers: &["go.mod", "go.work"],
        sources: &[
            (".go-version", Place::FirstLine),
            (".tool-versions", Place::Line("golang", "")),
            ("mise.toml", Place::Toml(&["tools", "go"])),
            ("go.work", Place::Line("toolchain", "go")),
            ("go.work", Place::AtLeast(&Place::Line("go", ""))),
            ("go.mod", Place::Line("toolchain", "go")),
            ("go.mod", Place::AtLeast(&Place::Line("go", ""))),
        ],
        usual: &["1.23.12"],
        older: &[],
    },
    Signs {
        id: NODE.id,
        markers: &["package.json"],
        sources: &[
            (".nvmrc", Place::FirstLine),
            (".node-version", Place::FirstLine),
            (".tool-versions", Place::Line("nodejs", "")),
            ("mise.toml", Place::Toml(&["tools", "node"])),
            ("package.json", Place::Json("/volta/node")),
            ("package.json", Place::Json("/engines/node")),
        ],
        usual: &["24.21.0"],
        older: &["22", "20", "18", "16", "14"],
    },
    Signs {
        id: PYTHON.id,
        markers: &["pyproject.toml", "setup.py", "requirements.txt", "Pipfile"],
        sources: &[
            (".python-version", Place::FirstLine),
            (".tool-versions", Place::Line("python", "")),
            ("mise.toml", Place::Toml(&["tools", "python"])),
            (
                "pyproject.toml",
                Place::Toml(&["project", "requires-python"]),
            ),
            (
                "pyproject.toml",
                Place::Toml(&["tool", "poetry", "dependencies", "python"]),
            ),
            ("Pipfile", Place::Toml(&["requires", "python_version"])),
        ],
        // The default is `system`, and these are Debian 12's and 13's.
        usual: &["3.11", "3.13"],
        older: &["3.13", "3.12", "3.11", "3.10", "3.9", "3.8"],
    },
];

/// Those at the top of `root`. If there is none, those in the folders just below.
pub fn languages(root: &Path) -> Vec<Language> {
    let Some(top) = Confined::open(root).or_log("look for the project's languages") else {
        return Vec::new();
    };
    let top = (PathBuf::new(), top);
    let at_top = SIGNS.iter().filter(|signs| signs.mark(&top));
    let at_top = Vec::from_iter(at_top.map(|signs| signs.language(&[&top])));
    if !at_top.is_empty() {
        return at_top;
    }
    let folders = folders_in(&top.1);
    let below = |signs: &Signs| {
        let folder = folders.iter().find(|folder| signs.mark(folder))?;
        Some(signs.language(&[folder, &top]))
    };
    SIGNS.iter().filter_map(below).collect()
}

fn folders_in(top: &Confined) -> Vec<Folder> {
    let entries = top
        .entries("")
        .or_log("list the project's top")
        .unwrap_or_default();
    let mut names = Vec::from_iter(
        entries
            .into_iter()
            .filter(|it| it.kind.is_dir())
            .map(|it| it.name),
    );
    names.retain(|name| !name.as_encoded_bytes().starts_with(b"."));
    names.sort();
    let open = |name| {
        Some((
            PathBuf::from(name),
            top.folder(name).or_log("open a folder")?,
        ))
    };
    names.iter().take(FOLDER_LIMIT).filter_map(open).collect()
}

impl Signs {
    fn mark(&self, (_, folder): &Folder) -> bool {
        self.markers
            .iter()
            .any(|marker| folder.stat(marker).is_ok())
    }

    fn language(&self, folders: &[&Folder]) -> Language {
        let asked_in = |(path, folder): &&Folder| {
            self.sources.iter().find_map(|(file, place)| {
                let range = Range::parse(&place.find(&read(folder, file)?)?)?;
                let version = self.choose(&range).map(|version| self.spell(&version));
                Some(Asked {
                    folder: path.clone(),
                    file,
                    version,
                })
            })
        };
        Language {
            id: self.id,
            asked: folders.iter().find_map(asked_in),
        }
    }

    fn choose(&self, range: &Range) -> Option<Version> {
        let versions =
            |texts: &'static [&'static str]| texts.iter().filter_map(|text| Version::parse(text));
        if versions(self.usual).all(|usual| range.admits(&usual)) {
            return None;
        }
        versions(self.older)
            .find(|older| range.admits(older))
            .or_else(|| range.start().cloned())
    }

    /// Since 1.21, the first release of a Go series has all three numbers.
    fn spell(&self, version: &Version) -> String {
        match version.numbers() {
            [1, minor] if self.id == GO.id && *minor >= 21 => format!("{version}.0"),
            _ => version.to_string(),
        }
    }
}

/// Without a byte order mark. The digits of UTF-16, which PowerShell writes, survive too.
fn read(folder: &Confined, file: &str) -> Option<String> {
    let bytes = folder
        .read(file, FILE_LIMIT)
        .or_log("read a version file")??;
    let text = String::from_utf8_lossy(&bytes).replace(['\0', '\u{feff}', '\u{fffd}'], "");
    Some(text.replace("\r\n", "\n").replace('\r', "\n"))
}

impl Place {
    /// A file that does not parse asks for nothing. The project's own tools will say what is wrong.
    fn find(&self, text: &str) -> Option<String> {
        let mut lines = text
            .lines()
            .map(|line| line.split('#').next().unwrap_or_default().trim());
        match self {
            Self::FirstLine => lines.find(|line| !line.is_empty()).map(str::to_owned),
            Self::Line(key, prefix) => lines.find_map(|line| {
                let mut words = line.split_whitespace();
                words.next().filter(|word| word == key)?;
                words.next()?.strip_prefix(prefix).map(str::to_owned)
            }),
            Self::Json(pointer) => {
                let document: serde_json::Value = serde_json::from_str(text).ok()?;
                document.pointer(pointer)?.as_str().map(str::to_owned)
            }
            Self::Toml(keys) => {
                let document = toml::Value::Table(text.parse().ok()?);
                keys.iter()
                    .try_fold(&document, |value, key| value.get(key))?
                    .as_str()
                    .map(str::to_owned)
            }
            Self::AtLeast(place) => Some(format!(">={}", place.find(text)?)),
        }
    }
}

#[cfg(test)]
mod tests {
    use cofferdam_devcontainer::feature::Options;

    use super::*;
    use crate::Feature;

    /// Each language as `ID`, `ID FILE` or `ID FILE VERSION`.
    fn found(files: &[(&str, &[u8])]) -> String {
        let root = tempfile::tempdir().unwrap();
        for (name, content) in files {
            let path = root.path().join(name);
            fs_err::create_dir_all(path.parent().unwrap()).unwrap();
            fs_err::write(path, content).unwrap();
        }
        shown(root.path())
    }

    fn shown(root: &Path) -> String {
        let words = languages(root)
            .into_iter()
            .flat_map(|Language { id, asked }| {
                let (file, version) = asked
                    .map(|asked| (asked.file.to_owned(), asked.version))
                    .unzip();
                [Some(id.to_owned()), file, version.flatten()]
            });
        Vec::from_iter(words.flatten()).join(" ")
    }

    #[test]
    fn each_kind_of_file_gives_its_version_however_it_was_saved() {
        for (marker, file, text, expected) in [
            (
                "package.json",
                ".nvmrc",
                "# ours\nv22.3.0\n",
                "node .nvmrc 22.3.0",
            ),
            (
                "package.json",
                ".node-version",
                "20\n",
                "node .node-version 20",
            ),
            (
                "package.json",
                ".tool-versions",
                "ruby 3.3\nnodejs 18.1.0 16\n",
                "node .tool-versions 18.1.0",
            ),
            (
                "package.json",
                "mise.toml",
                "[tools]\nnode = '22'\n",
                "node mise.toml 22",
            ),
            (
                "package.json",
                "package.json",
                "{\"volta\":\n{\"node\": \"20.1.0\"}}",
                "node package.json 20.1.0",
            ),
            (
                "setup.py",
                ".python-version",
                "3.12\n3.11\n",
                "python .python-version 3.12",
            ),
            (
                "Pipfile",
                "Pipfile",
                "[requires]\npython_version = '3.9'\n",
                "python Pipfile 3.9",
            ),
            (
                "go.mod",
                "go.mod",
                "module a\ngo 1.19 // old\n",
                "go go.mod",
            ),
            (
                "go.mod",
                "go.mod",
                "module a\ngo 1.25\n",
                "go go.mod 1.25.0",
            ),
            (
                "go.mod",
                "go.mod",
                "go 1.21\ntoolchain go1.22.4\n",
                "go go.mod 1.22.4",
            ),
            (
                "Cargo.toml",
                "rust-toolchain",
                "1.80\n",
                "rust rust-toolchain 1.80",
            ),
            (
                "Cargo.toml",
                "rust-toolchain",
                "[toolchain]\nchannel = '1.80.1'\n",
                "rust rust-toolchain 1.80.1",
            ),
            (
                "Cargo.toml",
                "Cargo.toml",
                "[package]\nrust-version = '1.60'\n",
                "rust Cargo.toml",
            ),
            (
                "Cargo.toml",
                "Cargo.toml",
                "[workspace.package]\nrust-version = '1.95'\n",
                "rust Cargo.toml 1.95",
            ),
        ] {
            let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
            let wide = Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes));
            for content in [text.as_bytes(), windows.as_bytes(), &wide] {
                assert_eq!(
                    found(&[(marker, b""), (file, content)]),
                    expected,
                    "{content:?}"
                );
            }
        }
    }

    #[test]
    fn a_range_gives_the_usual_version_or_else_the_nearest_that_it_admits() {
        for (range, expected) in [
            (">=18", ""),
            ("^20.19.0 || >= 22.12.0", ""),
            ("^18 || ^20.11", " 20"),
            (">=18 <23", " 22"),
            ("16 - 20", " 20"),
            ("18.x", " 18"),
            ("~20.11.1", " 20.11.1"),
            (">=26", " 26"),
        ] {
            let manifest = serde_json::json!({"engines": {"node": range}}).to_string();
            let expected = format!("node package.json{expected}");
            assert_eq!(
                found(&[("package.json", manifest.as_bytes())]),
                expected,
                "{range}"
            );
        }
        for (range, expected) in [
            (">=3.8, !=3.9.0", ""),
            ("~=3.10", ""),
            (">=3.12", " 3.13"),
            (">=3.9,<3.12", " 3.11"),
            ("==3.10.*", " 3.10"),
            ("~=3.12.2", " 3.12"),
            (">= 3.14", " 3.14"),
        ] {
            let manifest = format!("[project]\nrequires-python = '{range}'");
            let expected = format!("python pyproject.toml{expected}");
            assert_eq!(
                found(&[("pyproject.toml", manifest.as_bytes())]),
                expected,
                "{range}"
            );
        }
    }

    #[test]
    fn nothing_but_a_number_is_taken() {
        let long = "9".repeat(30);
        for text in [
            "lts/iron",
            "22; reboot",
            "22,mirror=http://a",
            "../22",
            "+22",
            "1.2.3.4",
            "２２",
            &long,
        ] {
            assert_eq!(
                found(&[("package.json", b"{"), (".nvmrc", text.as_bytes())]),
                "node",
                "{text}"
            );
        }
    }

    #[test]
    fn no_link_is_followed() {
        let (root, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        for (file, text) in [("package.json", ""), (".nvmrc", "20")] {
            fs_err::write(outside.path().join(file), text).unwrap();
        }
        assert_eq!(shown(outside.path()), "node .nvmrc 20");
        std::os::unix::fs::symlink(outside.path(), root.path().join("web")).unwrap();
        assert_eq!(shown(root.path()), "");
        for file in ["package.json", ".nvmrc"] {
            std::os::unix::fs::symlink(outside.path().join(file), root.path().join(file)).unwrap();
        }
        assert_eq!(shown(root.path()), "node");
    }

    #[test]
    fn the_folders_below_count_only_where_the_top_has_no_language() {
        let mut files: Vec<(&str, &[u8])> = vec![
            ("web/package.json", b""),
            (".nvmrc", b"20"),
            ("api/go.mod", b""),
            (".ci/setup.py", b""),
        ];
        assert_eq!(found(&files), "go node .nvmrc 20");
        files.push(("Cargo.toml", b""));
        assert_eq!(found(&files), "rust");
    }

    #[test]
    fn the_usual_versions_are_the_features_defaults() {
        for Signs { id, usual, .. } in &SIGNS {
            let feature = Feature::built_in(id, Options::new()).unwrap();
            let expected = if *id == PYTHON.id { "system" } else { usual[0] };
            assert_eq!(feature.option("version").as_deref(), Some(expected));
        }
    }
}
