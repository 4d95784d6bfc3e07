//! Paths in a build context, matched as `.dockerignore` and `COPY` match them.

use std::path::{Path, PathBuf};

use cofferdam_store::files::tidy;
use globset::{Glob, GlobBuilder, GlobSet};

const MAX_PATTERNS: usize = 10_000;
/// Of those that have a wildcard, and so must be compiled.
const MAX_WILD_BYTES: usize = 32 << 10;
const WILDCARDS: [char; 4] = ['*', '?', '[', '\\'];

/// A pattern matches a path and all that is below it. The last one to match decides.
#[derive(Debug, Default)]
pub(super) struct Patterns {
    globs: GlobSet,
    patterns: Vec<Pattern>,
}

#[derive(Debug)]
struct Pattern {
    /// The components before the first wildcard.
    fixed: PathBuf,
    /// The most components of a path that it matches.
    depth: usize,
    negated: bool,
}

impl Patterns {
    pub(super) fn ignore_file(text: &str) -> Result<Self, String> {
        let lines = text
            .lines()
            .filter(|line| !line.starts_with('#'))
            .map(str::trim)
            .filter(|line| !line.is_empty());
        // Engines do not let `.` exclude the whole context.
        let written = lines
            .filter(|line| *line != ".")
            .map(|line| match line.strip_prefix('!') {
                Some(rest) => (rest.trim(), true),
                None => (line, false),
            });
        Self::new(written.collect())
    }

    pub(super) fn sources(sources: &[String]) -> Result<Self, String> {
        Self::new(sources.iter().map(|source| (&**source, false)).collect())
    }

    /// Each with whether it is negated.
    fn new(written: Vec<(&str, bool)>) -> Result<Self, String> {
        let wild = written.iter().filter(|(text, _)| text.contains(WILDCARDS));
        if written.len() > MAX_PATTERNS
            || wild.map(|(text, _)| text.len()).sum::<usize>() > MAX_WILD_BYTES
        {
            let kibibytes = MAX_WILD_BYTES >> 10;
            return Err(format!(
                "it names more than {MAX_PATTERNS} paths, or has more than {kibibytes} KiB of them with a wildcard"
            ));
        }
        let compiled = written
            .into_iter()
            .map(|(text, negated)| Pattern::new(text, negated));
        let (globs, patterns): (Vec<_>, _) = compiled.collect::<Result<_, _>>()?;
        let globs = GlobSet::new(globs).map_err(|error| error.to_string())?;
        Ok(Self { globs, patterns })
    }

    pub(super) fn matches(&self, path: &Path) -> bool {
        let last = path
            .ancestors()
            .flat_map(|part| self.globs.matches(part))
            .max();
        last.is_some_and(|index| !self.patterns[index].negated)
    }

    /// Whether something below the folder could match, though the folder does not.
    pub(super) fn may_match_below(&self, folder: &Path) -> bool {
        self.reaching(folder).any(|pattern| !pattern.negated)
    }

    /// Whether something below a folder that matches could be excepted.
    pub(super) fn may_except_below(&self, folder: &Path) -> bool {
        self.reaching(folder).any(|pattern| pattern.negated)
    }

    fn reaching(&self, folder: &Path) -> impl Iterator<Item = &Pattern> {
        let depth = folder.iter().count();
        self.patterns.iter().filter(
            move |Pattern {
                      fixed, depth: most, ..
                  }| {
                *most > depth && (fixed.starts_with(folder) || folder.starts_with(fixed))
            },
        )
    }
}

impl Pattern {
    fn new(text: &str, negated: bool) -> Result<(Glob, Self), String> {
        let path = tidy(Path::new(text.trim_start_matches('/')));
        let is_plain = |part: &&std::ffi::OsStr| !part.to_string_lossy().contains(WILDCARDS);
        let glob = path
            .to_string_lossy()
            .replace('{', "\\{")
            .replace('}', "\\}");
        // To an engine, `**.log` means any depth.
        let glob = if glob.is_empty() {
            "**".to_owned()
        } else {
            glob.replace("**.", "**/*.")
        };
        let pattern = Self {
            fixed: path.iter().take_while(is_plain).collect(),
            // A class such as `[^a]` matches a slash too.
            depth: match glob.contains("**") {
                true => usize::MAX,
                false => glob.split(['/', '[']).count(),
            },
            negated,
        };
        let glob = GlobBuilder::new(&glob)
            .literal_separator(true)
            .backslash_escape(true)
            .build();
        Ok((glob.map_err(|error| error.to_string())?, pattern))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_are_anchored_and_the_last_one_wins() {
        let ignored =
            Patterns::ignore_file("# c\r\n/target\r\n*.md\n! README.md\n**/*.log\nd/\n!d/keep\n")
                .unwrap();
        for path in ["target/a/b", "x.md", "a/b.log", "b.log", "d/other"] {
            assert!(ignored.matches(Path::new(path)), "{path}");
        }
        for path in ["src/target", "a/x.md", "README.md", "d/keep/f"] {
            assert!(!ignored.matches(Path::new(path)), "{path}");
        }
        assert!(
            ignored.may_except_below(Path::new("d"))
                && !ignored.may_except_below(Path::new("target"))
        );
    }

    #[test]
    fn only_folders_that_can_hold_a_source_are_searched() {
        let sources = Patterns::sources(&["./a/*/f".into(), "*.lock".into()]).unwrap();
        assert!(
            sources.may_match_below(Path::new("a/b"))
                && !sources.may_match_below(Path::new("target"))
        );
        assert!(
            Patterns::sources(&["./".into()])
                .unwrap()
                .matches(Path::new("a/.b"))
        );
    }
}
