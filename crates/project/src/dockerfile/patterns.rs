//! Paths in a build context, matched as `.dockerignore` and `COPY` match them.

use std::path::{Path, PathBuf};

use cofferdam_store::files::tidy;
use globset::{GlobBuilder, GlobMatcher};

/// A pattern matches a path and all that is below it. The last one to match decides.
#[derive(Debug, Default)]
pub(super) struct Patterns(Vec<Pattern>);

#[derive(Debug)]
struct Pattern {
    glob: GlobMatcher,
    /// The components before the first wildcard.
    fixed: PathBuf,
    negated: bool,
}

impl Patterns {
    pub(super) fn ignore_file(text: &str) -> Result<Self, String> {
        let lines = text
            .lines()
            .filter(|line| !line.starts_with('#'))
            .map(str::trim)
            .filter(|line| !line.is_empty());
        let pattern = |line: &str| match line.strip_prefix('!') {
            Some(rest) => Pattern::new(rest.trim(), true),
            None => Pattern::new(line, false),
        };
        // Engines do not let `.` exclude the whole context.
        lines
            .filter(|line| *line != ".")
            .map(pattern)
            .collect::<Result<_, _>>()
            .map(Self)
    }

    pub(super) fn sources(sources: &[String]) -> Result<Self, String> {
        sources
            .iter()
            .map(|source| Pattern::new(source, false))
            .collect::<Result<_, _>>()
            .map(Self)
    }

    pub(super) fn matches(&self, path: &Path) -> bool {
        let hit = |pattern: &&Pattern| path.ancestors().any(|part| pattern.glob.is_match(part));
        self.0
            .iter()
            .rfind(hit)
            .is_some_and(|pattern| !pattern.negated)
    }

    /// Whether something below the folder could match, though the folder does not.
    pub(super) fn may_match_below(&self, folder: &Path) -> bool {
        self.0
            .iter()
            .any(|pattern| !pattern.negated && pattern.reaches(folder))
    }

    /// Whether something below a folder that matches could be excepted.
    pub(super) fn may_except_below(&self, folder: &Path) -> bool {
        self.0
            .iter()
            .any(|pattern| pattern.negated && pattern.reaches(folder))
    }
}

impl Pattern {
    fn new(text: &str, negated: bool) -> Result<Self, String> {
        let path = tidy(Path::new(text.trim_start_matches('/')));
        let is_plain =
            |part: &&std::ffi::OsStr| !part.to_string_lossy().contains(['*', '?', '[', '\\']);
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
        let glob = GlobBuilder::new(&glob)
            .literal_separator(true)
            .backslash_escape(true)
            .build();
        let glob = glob.map_err(|error| error.to_string())?.compile_matcher();
        Ok(Self {
            glob,
            fixed: path.iter().take_while(is_plain).collect(),
            negated,
        })
    }

    fn reaches(&self, folder: &Path) -> bool {
        let text = self.glob.glob().glob();
        let is_deeper = text.contains("**") || text.split('/').count() > folder.iter().count();
        is_deeper && (self.fixed.starts_with(folder) || folder.starts_with(&self.fixed))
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
