//! Reads the value of `--mount`.

use std::path::{Component, Path, PathBuf};

use cofferdam_spec::{BadMount, Content, HOME, Mount, Role};

struct Written<'a> {
    path: &'a str,
    target: Option<&'a str>,
    read_only: bool,
}

/// The value of `--mount`, with its source as the user spelt it.
pub(crate) fn read_mount(text: &str, home: &Path) -> Result<Mount, BadMount> {
    let bad = |why: String| BadMount {
        what: text.to_owned(),
        why,
    };
    let Written {
        path,
        target,
        read_only,
    } = parse(text, |path| from_home(path, home).exists());
    let target = target.map(|it| from_home(it, HOME.as_ref()));
    let source =
        std::path::absolute(from_home(path, home)).map_err(|error| bad(error.to_string()))?;
    let real = source
        .canonicalize()
        .map_err(|error| bad(error.to_string()))?;
    let climbs = |path: &Path| path.components().any(|part| part == Component::ParentDir);
    let target = match target.as_deref() {
        Some(target) if climbs(target) => return Err(bad("its target holds `..`".into())),
        Some(target) => target,
        None if climbs(&source) => &real,
        None => &source,
    };
    let target = target.components().collect();
    Ok(Mount {
        content: Content::Bind { source, read_only },
        target,
        role: Role::User,
    })
}

fn from_home(path: &str, home: &Path) -> PathBuf {
    Path::new(path)
        .strip_prefix("~")
        .map_or(path.into(), |below| home.join(below))
}

/// A repository whose hooks or config a sandbox could write through a mount of this folder. It looks
/// a few levels down.
pub(crate) fn exposed_repository(source: &Path) -> Option<PathBuf> {
    let is_git_dir = |path: &Path| path.join("HEAD").is_file() && path.join("refs").is_dir();
    let walk = walkdir::WalkDir::new(source)
        .min_depth(1)
        .max_depth(4)
        .into_iter();
    let entries = walk
        .filter_entry(|it| it.file_name() != "node_modules")
        .flatten()
        .take(5000);
    let mut below = entries.filter(|it| {
        it.file_name() == ".git" || (it.file_type().is_dir() && is_git_dir(it.path()))
    });
    let above = source
        .ancestors()
        .find(|it| is_git_dir(it))
        .map(Path::to_owned);
    let own = Some(source.join(".git")).filter(|it| it.exists());
    let found = above
        .or(own)
        .or_else(|| below.next().map(walkdir::DirEntry::into_path))?;
    Some(if found.ends_with(".git") {
        found.parent()?.to_owned()
    } else {
        found
    })
}

/// Reads `PATH[:TARGET][:ro]`. A colon may be part of a path, so what exists decides.
fn parse(text: &str, exists: impl Fn(&str) -> bool) -> Written<'_> {
    let (paths, read_only) = match text.rsplit_once(':') {
        Some((paths, mode @ ("ro" | "rw"))) => (paths, mode == "ro"),
        _ => (text, false),
    };
    let (path, target) = split_target(paths, exists);
    Written {
        path,
        target,
        read_only,
    }
}

pub(crate) fn split_target(text: &str, exists: impl Fn(&str) -> bool) -> (&str, Option<&str>) {
    let mut colons = text
        .rmatch_indices(':')
        .map(|(at, _)| at)
        .filter(|at| text[at + 1..].starts_with(['/', '~']));
    match colons.find(|&at| !exists(text) && exists(&text[..at])) {
        Some(at) => (&text[..at], Some(&text[at + 1..])),
        None => (text, None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn colons_split_a_mount_only_where_the_path_exists() {
        let read = |text| {
            let Written {
                path,
                target,
                read_only,
            } = parse(text, |path| ["/a", "/a:b", "/c:/d"].contains(&path));
            (path, target, read_only)
        };
        assert_eq!(read("/a:ro"), ("/a", None, true));
        assert_eq!(read("/a:~/b:ro"), ("/a", Some("~/b"), true));
        assert_eq!(read("/a:b"), ("/a:b", None, false));
        assert_eq!(read("/a:b:/t:u:rw"), ("/a:b", Some("/t:u"), false));
        assert_eq!(read("/c:/d"), ("/c:/d", None, false));
        assert_eq!(read("/c:/d:/e:/f:ro"), ("/c:/d", Some("/e:/f"), true));
    }
}
