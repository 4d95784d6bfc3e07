//! Brings in the documents that the user's instructions and settings point to.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use cofferdam_store::{files, secrecy};

use crate::copied::{Copier, Search};
use crate::document::{self, Document};
use crate::home::Content;

/// As deep as agents follow them.
const MAX_DEPTH: usize = 5;
const DOCUMENTS: [&str; 4] = ["markdown", "md", "mdx", "txt"];

/// Follows each `@PATH` in the copied file at `path`, which is relative to the home. `own` is
/// the agent's folder there.
pub(crate) fn follow(copier: &mut Copier<'_>, own: &Path, path: &Path, depth: usize) {
    let Some(index) = copier.files.iter().rposition(|file| file.path == path) else {
        return;
    };
    let Content::Bytes { bytes, .. } = &copier.files[index].content else {
        return;
    };
    let (original, mut text, mut is_code) = (
        String::from_utf8_lossy(bytes).into_owned(),
        String::new(),
        false,
    );
    for word in original.split_inclusive(char::is_whitespace) {
        is_code ^= word.starts_with("```");
        let bare = cofferdam_store::text::without_bom(word).trim_end();
        let spelt = bare
            .strip_prefix('@')
            .filter(|_| !is_code && depth < MAX_DEPTH);
        let moved = spelt.and_then(|spelt| {
            let spelt = spelt.trim_end_matches([',', '.', ';', ':', ')']);
            let beside = || files::tidy(&copier.home.join(path).with_file_name(spelt));
            let source = copier.host_path(spelt).unwrap_or_else(beside);
            // Any other folder may be a project's, and then has no say over what lies outside it.
            let folder = path.parent().filter(|_| !path.starts_with(own));
            let top = copier.home.join(folder.unwrap_or("".as_ref()));
            let inside = bring(
                copier,
                own,
                &top,
                Some(source).filter(|it| it.is_file())?,
                depth + 1,
            )?;
            spelt
                .starts_with(['/', '~'])
                .then(|| word.replacen(spelt, &inside.to_string_lossy(), 1))
        });
        text += moved.as_deref().unwrap_or(word);
    }
    if let (Content::Bytes { bytes, .. }, true) =
        (&mut copier.files[index].content, text != original)
    {
        *bytes = text.into();
    }
}

/// Makes each path of the host in these settings one that is inside, or names it.
pub(crate) fn relocate(copier: &mut Copier<'_>, own: &Path, mut settings: Document) -> Document {
    let mut visit = |name: &str, text: &mut String| {
        *text = secrecy::without_login(text);
        if secrecy::holds_token(text) {
            text.clear();
            copier.notices.push(format!(
                "a `{name}` in ~/{} is left out, since it may hold a secret",
                own.display()
            ));
        }
        // A plugin may be installed for another project.
        let source = copier
            .host_path(text)
            .filter(|it| it.exists() && name != "projectPath");
        if let Some(inside) = source.and_then(|source| bring(copier, own, copier.home, source, 1)) {
            let scheme = if text.starts_with("file://") {
                "file://"
            } else {
                ""
            };
            *text = format!("{scheme}{}", inside.display());
        }
    };
    for (name, value) in &mut settings {
        document::each_string(name, value, &mut visit);
    }
    settings
}

/// Returns its place inside. A sandbox may have written the file that points to it, so only a
/// document below `top` is taken, and through no link that a sandbox could have made.
fn bring(
    copier: &mut Copier<'_>,
    own: &Path,
    top: &Path,
    source: PathBuf,
    depth: usize,
) -> Option<PathBuf> {
    if let Some(inside) = copier.inside(&source) {
        return Some(inside);
    }
    let real = files::real(&source);
    let is_document = real
        .extension()
        .and_then(OsStr::to_str)
        .is_some_and(|it| DOCUMENTS.contains(&it.to_lowercase().as_str()));
    let is_plain = |below: &PathBuf| {
        below.parent() == Some(own) || real == files::real(copier.home).join(below)
    };
    match copier.below_home(&source) {
        Some(below)
            if is_document && real.is_file() && source.starts_with(top) && is_plain(&below) =>
        {
            copier.copy(&below, Search::All);
            follow(copier, own, &below, depth);
        }
        _ => {
            let why = format!(
                "your settings point to it. To let it in: --mount {}:ro",
                source.display()
            );
            copier.leave_out(&source, &why);
        }
    }
    copier.inside(&source)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::copied::tests::home_with;

    #[test]
    fn documents_are_imported_in_turn_and_no_other_file() {
        let home = home_with(&[
            (
                ".a/MAIN.md",
                "\u{feff}@~/notes/one.md, @near.md @someone\r\n```\n@~/code.md\n```\n",
            ),
            (".a/near.md", "@MAIN.md"),
            ("notes/one.md", "@two.md @~/.aws/config @link.md @~/code.md"),
            ("notes/two.md", ""),
            ("code.md", ""),
            (".aws/config", ""),
        ]);
        std::os::unix::fs::symlink("../.aws/config", home.path().join("notes/link.md")).unwrap();
        let (mut copier, main) = (Copier::new(home.path(), &[]), Path::new(".a/MAIN.md"));
        copier.copy(main, Search::None);
        follow(&mut copier, ".a".as_ref(), main, 0);
        assert_eq!(
            Vec::from_iter(copier.files.iter().map(|it| it.path.to_str().unwrap())),
            [".a/MAIN.md", "notes/one.md", "notes/two.md", ".a/near.md"]
        );
        assert!(
            copier
                .take(main)
                .starts_with("\u{feff}@/home/agent/notes/one.md, @near.md".as_bytes())
        );
        assert!(copier.notices.len() == 3 && copier.notices[0].ends_with(".aws/config:ro"));
    }
}
