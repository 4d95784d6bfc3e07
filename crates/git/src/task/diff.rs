//! All that a task has changed since its base, committed or not.

use std::path::{Path, PathBuf};

use serde::{Serialize, Serializer};

use super::Task;
use super::hazards::Hazards;
use super::snapshot::Snapshot;
use crate::disk::path_of;
use crate::error::Result;
use crate::repo::command::records;
use crate::summary::Change;

/// These often lie among the files that the host may run, as in `.github`.
const PICTURES: [&str; 6] = ["gif", "ico", "jpeg", "jpg", "png", "webp"];

#[derive(Debug, Default, Serialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Diff {
    /// The commit that it is compared with. Null if there is none yet.
    pub base: Option<String>,
    pub files: Vec<ChangedFile>,
    /// New or changed, but too large to show, or a repository of its own.
    pub omitted: Vec<String>,
    /// In JSON, bytes that are not UTF-8 are replaced.
    #[serde(serialize_with = "as_text")]
    #[schemars(with = "String")]
    pub patch: Vec<u8>,
}

#[derive(Debug, Serialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct ChangedFile {
    pub path: String,
    pub change: Change,
    /// A count of lines. Null for a binary file.
    pub added: Option<u64>,
    pub removed: Option<u64>,
    /// Whether a tool on the host may run or obey it.
    pub host_may_run: bool,
}

fn as_text<S: Serializer>(bytes: &[u8], to: S) -> std::result::Result<S::Ok, S::Error> {
    to.serialize_str(&String::from_utf8_lossy(bytes))
}

/// Each file's counts of lines. One NUL makes a script binary to git, and must not hide it from its reviewer.
fn counts(snapshot: &Snapshot<'_>, base: &str, may_run: impl Fn(&Path) -> bool) -> Result<Vec<u8>> {
    let count = || snapshot.compare(base, &["-z", "--numstat"]);
    let first = count()?;
    let binary = records(&first).filter_map(|it| it.strip_prefix(b"-\t-\t"));
    let is_picture = |path: &Path| {
        PICTURES
            .iter()
            .any(|it| path.extension() == Some(it.as_ref()))
    };
    let (mut shown, others): (Vec<_>, Vec<_>) = binary
        .map(path_of)
        .partition(|it| may_run(it) && !is_picture(it));
    let were_texts = snapshot.texts(base, &others)?;
    shown.extend(were_texts.iter().map(PathBuf::as_path));
    if shown.is_empty() {
        return Ok(first);
    }
    snapshot.take_as_text(&shown)?;
    count()
}

impl Task {
    /// The shell command that the user's git shows a diff with.
    pub fn pager(&self) -> Option<String> {
        let own = self.config.all.get("pager.diff");
        match own.filter(|it| !["true", "yes", "on", "1"].contains(it)) {
            Some(own) => self.config.all.is_on("pager.diff").then(|| own.to_owned()),
            None => self.git().args(["var", "GIT_PAGER"]).text().ok(),
        }
    }

    /// It changes nothing in the worktree or the repository.
    pub fn diff(&self) -> Result<Diff> {
        let checkout = match self.onto()? {
            Some(onto) => self.repository.checkout_of(&onto.name)?,
            None => None,
        };
        let mut diff = Diff {
            base: self.base()?,
            ..Diff::default()
        };
        let hazards = self.hazards(checkout.as_ref());
        self.add_changes(diff.base.clone(), "".as_ref(), &hazards, &mut diff)?;
        Ok(diff)
    }

    pub(super) fn empty_tree(&self) -> Result<String> {
        self.git()
            .args(["hash-object", "-t", "tree", "--stdin"])
            .text()
    }

    /// `folder` is this worktree's path in the outermost one.
    fn add_changes(
        &self,
        base: Option<String>,
        folder: &Path,
        hazards: &Hazards,
        diff: &mut Diff,
    ) -> Result<()> {
        let base = match base {
            Some(commit) => commit,
            None => self.empty_tree()?,
        };
        let snapshot = Snapshot::take(self, &self.pending()?, false)?;
        let shown = |path: &Path| folder.join(path).display().to_string();
        diff.omitted
            .extend(snapshot.omitted.iter().map(|it| shown(it)));

        let kinds = snapshot.compare(&base, &["-z", "--name-status"])?;
        let counts = counts(&snapshot, &base, |path| hazards.may_run(&folder.join(path)))?;
        let kinds = Vec::from_iter(records(&kinds));
        for ([kind, path], counts) in kinds.as_chunks().0.iter().zip(records(&counts)) {
            let counts = String::from_utf8_lossy(counts);
            let mut counts = counts.split('\t').map(|count| count.parse().ok());
            diff.files.push(ChangedFile {
                path: shown(path_of(path)),
                change: match *kind {
                    b"A" => Change::Added,
                    b"D" => Change::Removed,
                    _ => Change::Changed,
                },
                added: counts.next().flatten(),
                removed: counts.next().flatten(),
                host_may_run: hazards.may_run(&folder.join(path_of(path))),
            });
        }
        let [from, to] = [("src", "a"), ("dst", "b")]
            .map(|(side, top)| format!("--{side}-prefix={top}/{}", shown("".as_ref())));
        diff.patch
            .extend(snapshot.compare(&base, &["--binary", "-M", &from, &to])?);

        for (path, submodule) in self.submodules()? {
            let link = self
                .git()
                .args(["rev-parse", &format!("{base}:{}", path.display())]);
            let was = match link.text() {
                Ok(commit) => submodule.repository.commit_of(&commit)?,
                Err(_) => None,
            };
            submodule.add_changes(was.or(submodule.head()?), &folder.join(path), hazards, diff)?;
        }
        Ok(())
    }
}
