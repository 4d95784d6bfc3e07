//! Gives a build the agent CLIs from the host's cache, so that no second base downloads them again.
//!
//! The Feature downloads whatever it does not find, and the image is the same either way. So a
//! failure here is only logged. The archives never come from another image, whose base could have
//! changed them.

use std::path::Path;

use cofferdam_devcontainer::render::Archive;
use cofferdam_diagnostic::log::OrLog;
use cofferdam_registry::Npm;

use crate::{Budget, Event, Feature};

/// The Feature's own table of packages.
const TABLE: &str = "clis.txt";
/// Where its script looks for `CLI-VERSION/package`.
const TARGET: &str = "/opt/agent/clis";

#[derive(Debug, PartialEq, Eq)]
struct Cli<'a> {
    name: &'a str,
    /// A version, or a tag of the package `tagged`.
    version: String,
    tagged: &'a str,
    package: &'a str,
    version_end: &'a str,
}

pub(crate) struct Downloads<'a> {
    pub(crate) cache: &'a Path,
    pub(crate) context: &'a Path,
    pub(crate) budget: Budget,
    pub(crate) report: &'a dyn Fn(Event),
}

impl Downloads<'_> {
    /// Puts the archives that the Feature needs in the context.
    pub(crate) fn stage(&self, feature: &Feature, architecture: &str) -> Vec<Archive> {
        let clis = clis(feature, architecture);
        let Some(npm) = clis.first().and_then(|_| Npm::of_user(self.cache)) else {
            return Vec::new();
        };
        clis.iter()
            .filter_map(|cli| self.stage_one(&npm, cli))
            .collect()
    }

    fn stage_one(&self, npm: &Npm, cli: &Cli<'_>) -> Option<Archive> {
        let mut version = cli.version.clone();
        if !version.starts_with(|c: char| c.is_ascii_digit()) {
            let resolved = npm.resolve(cli.tagged, &version, self.budget.remaining());
            version = resolved
                .or_log("look up an agent's version")
                .filter(|it| is_plain(it))?;
        }
        let full = format!("{version}{}", cli.version_end);
        let kept = match npm.kept(cli.package, &full) {
            Some(kept) => kept,
            None => {
                (self.report)(Event::Downloading {
                    features: vec![format!("{} {version}", cli.name)],
                });
                npm.download(cli.package, &full, self.budget.remaining())
                    .or_log("download an agent")?
            }
        };
        let name = format!("{}-{version}", cli.name);
        let file = format!("{name}.tgz");
        let staged = self.context.join(&file);
        // A copy onto a link from an earlier Feature would empty the kept file.
        if !staged.exists() && fs_err::hard_link(&kept, &staged).is_err() {
            fs_err::copy(&kept, &staged).or_log("copy an agent's archive")?;
        }
        Some(Archive {
            file,
            target: format!("{TARGET}/{name}/"),
        })
    }
}

fn clis<'a>(feature: &'a Feature, architecture: &str) -> Vec<Cli<'a>> {
    let table = feature.files.get(TABLE).filter(|_| feature.is_built_in);
    let table = table
        .and_then(|bytes| str::from_utf8(bytes).ok())
        .unwrap_or_default();
    let chosen = feature
        .option("clis")
        .unwrap_or_default()
        .to_ascii_lowercase();
    let cli = |line: &'a str| {
        let mut words = line.split_whitespace();
        let name = words
            .next()
            .filter(|name| chosen.split([',', ' ']).any(|it| it == *name))?;
        words.next().filter(|word| *word == architecture)?;
        let version = feature
            .option(&format!("{name}Version"))
            .filter(|it| is_plain(it))?;
        let (tagged, package) = (words.next()?, words.next()?);
        Some(Cli {
            name,
            version,
            tagged,
            package,
            version_end: words.next().unwrap_or_default(),
        })
    };
    table.lines().filter_map(cli).collect()
}

/// Whether it can be part of a URL and of a file's name.
fn is_plain(version: &str) -> bool {
    version.starts_with(|c: char| c.is_ascii_alphanumeric())
        && version
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || ".-".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(request: &str) -> Feature {
        Feature::load(&request.parse().unwrap()).unwrap()
    }

    #[test]
    fn the_table_gives_the_chosen_clis_for_the_bases_architecture() {
        for architecture in ["amd64", "arm64"] {
            assert_eq!(clis(&load("builtin:agent"), architecture).len(), 4);
        }
        let feature = load("builtin:agent,clis=Codex,codexVersion=latest");
        let (package, version) = ("@openai/codex", "latest".into());
        let expected = Cli {
            name: "codex",
            version,
            tagged: package,
            package,
            version_end: "-linux-arm64",
        };
        assert_eq!(clis(&feature, "arm64"), [expected]);
        assert_eq!(clis(&feature, "riscv64"), []);
    }

    #[test]
    fn neither_an_odd_version_nor_a_foreign_table_makes_the_host_download() {
        assert_eq!(
            clis(
                &load("builtin:agent,clis=claude,claudeVersion=1/../../x"),
                "amd64"
            ),
            []
        );
        let copy = load(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/../../features/src/agent"
        ));
        assert_eq!(clis(&copy, "amd64"), []);
    }
}
