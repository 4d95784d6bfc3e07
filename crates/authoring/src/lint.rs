//! Checks a collection against the rules that keep Features independent, and their builds from
//! hanging.

mod network;
mod shell;

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use cofferdam_devcontainer::config::Document;
use cofferdam_devcontainer::feature::{Options, short_id, variable_name};
use cofferdam_image::{Feature, ImageError, METADATA_FILE, check_script};
use serde::Serialize;

use crate::AuthoringError;
use crate::layout::{Collection, HELPERS_FILE};

/// In a comment, followed by rule names, it silences findings on its own line and the next.
const SKIP_MARK: &str = "lint-skip:";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[serde(into = "&str")]
#[schemars(!into, rename = "LintRule", rename_all = "kebab-case")]
pub enum Rule {
    InvalidFeature,
    Metadata,
    OptionDefault,
    OptionUnread,
    TestMissing,
    UndeclaredSibling,
    BareNetwork,
    HelpersDiffer,
}

impl Rule {
    pub const ALL: [Self; 8] = [
        Self::InvalidFeature,
        Self::Metadata,
        Self::OptionDefault,
        Self::OptionUnread,
        Self::TestMissing,
        Self::UndeclaredSibling,
        Self::BareNetwork,
        Self::HelpersDiffer,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::InvalidFeature => "invalid-feature",
            Self::Metadata => "metadata",
            Self::OptionDefault => "option-default",
            Self::OptionUnread => "option-unread",
            Self::TestMissing => "test-missing",
            Self::UndeclaredSibling => "undeclared-sibling",
            Self::BareNetwork => "bare-network",
            Self::HelpersDiffer => "helpers-differ",
        }
    }
}

impl From<Rule> for &str {
    fn from(rule: Rule) -> Self {
        rule.name()
    }
}

impl FromStr for Rule {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let known = Self::ALL.into_iter().find(|rule| rule.name() == name);
        known.ok_or_else(|| format!("choose from {}", Self::ALL.map(Self::name).join(", ")))
    }
}

#[derive(Debug, Serialize, schemars::JsonSchema)]
pub struct Finding {
    pub rule: Rule,
    pub file: String,
    /// 1 for a finding about a whole file.
    pub line: usize,
    pub message: String,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}:{}: {}: {}",
            self.file,
            self.line,
            self.rule.name(),
            self.message
        )
    }
}

/// A Feature that could be built, with its text files.
struct Subject<'a> {
    id: &'a str,
    folder: PathBuf,
    feature: Feature,
}

pub fn lint(collection: &Collection, skipped: &[Rule]) -> Result<Vec<Finding>, AuthoringError> {
    let mut findings = Vec::new();
    let mut subjects = Vec::new();
    for id in &collection.ids {
        let folder = collection.source(id);
        match Feature::from_folder(&folder, Options::new()) {
            Ok(feature) => subjects.push(Subject {
                id,
                folder,
                feature,
            }),
            Err(error) => findings.push(unusable(error)?),
        }
        let test = collection.tests(id).join("test.sh");
        if !test.is_file() {
            findings.push(finding(
                Rule::TestMissing,
                &test,
                1,
                "every Feature needs this test".into(),
            ));
        } else if let Err(error) = check_script(&test, &crate::layout::read(&test)?) {
            findings.push(unusable(error)?);
        }
    }
    for subject in &subjects {
        let found = [
            subject.metadata()?,
            subject.siblings(&collection.ids),
            subject.network(),
        ];
        findings.extend(
            found
                .into_iter()
                .flatten()
                .filter(|finding| !subject.silences(finding)),
        );
    }
    findings.extend(differing_helpers(&subjects));
    findings.retain(|finding| !skipped.contains(&finding.rule));
    findings.sort_by(|a, b| (&a.file, a.line).cmp(&(&b.file, b.line)));
    Ok(findings)
}

fn finding(rule: Rule, file: &Path, line: usize, message: String) -> Finding {
    Finding {
        rule,
        file: file.display().to_string(),
        line,
        message,
    }
}

fn unusable(error: ImageError) -> Result<Finding, ImageError> {
    let ImageError::InvalidFeature { file, line, reason } = error else {
        return Err(error);
    };
    Ok(finding(
        Rule::InvalidFeature,
        &file,
        line.unwrap_or(1),
        reason,
    ))
}

impl Subject<'_> {
    fn texts(&self) -> impl Iterator<Item = (&Path, &str)> {
        self.feature
            .files()
            .filter_map(|(path, content)| Some((path, str::from_utf8(content).ok()?)))
    }

    fn text(&self, name: &str) -> Option<&str> {
        self.texts()
            .find(|(path, _)| path.as_os_str() == name)
            .map(|(_, text)| text)
    }

    /// The numbered lines of what may run at install time, without lines that are only a comment.
    fn code(&self) -> impl Iterator<Item = (&Path, usize, &str)> {
        let runs = |(path, text): &(&Path, &str)| is_shell(path, text) || text.starts_with("#!");
        let lines = self.texts().filter(runs).flat_map(|(path, text)| {
            text.lines()
                .zip(1..)
                .map(move |(line, number)| (path, number, line))
        });
        lines.filter(|(.., line)| !line.trim_start().starts_with('#'))
    }

    fn metadata(&self) -> Result<Vec<Finding>, AuthoringError> {
        let file = self.folder.join(METADATA_FILE);
        let document = Document::parse(
            file.clone(),
            self.text(METADATA_FILE).unwrap_or_default().as_bytes(),
        )?;
        let metadata = &self.feature.metadata;
        let mut findings = Vec::new();
        let mut add = |rule, keys: &[&str], message| {
            findings.push(finding(rule, &file, document.locate(keys).line, message));
        };
        if metadata.id != self.id {
            add(
                Rule::Metadata,
                &["id"],
                format!("the id must be the folder's name, `{}`", self.id),
            );
        }
        if metadata.version.is_none() {
            add(Rule::Metadata, &[], "there is no `version`".into());
        }
        for field in metadata.unknown_fields() {
            add(
                Rule::Metadata,
                &[field],
                format!("the specification has no field `{field}`"),
            );
        }
        for (option, spec) in &metadata.options {
            let variable = variable_name(option);
            if spec.default.is_none() {
                add(
                    Rule::OptionDefault,
                    &["options", option],
                    format!("the option `{option}` has no default"),
                );
            }
            if !self.code().any(|(.., line)| has_word(line, &variable, "_")) {
                add(
                    Rule::OptionUnread,
                    &["options", option],
                    format!("no script reads ${variable}"),
                );
            }
        }
        Ok(findings)
    }

    fn siblings(&self, ids: &[String]) -> Vec<Finding> {
        let metadata = &self.feature.metadata;
        let declared: Vec<_> = metadata
            .installs_after
            .iter()
            .chain(metadata.depends_on.keys())
            .collect();
        let undeclared = ids.iter().filter(|id| {
            *id != self.id && !declared.iter().any(|reference| short_id(reference) == *id)
        });
        let first_mention = |id: &String| {
            let mut own = self
                .code()
                .filter(|(path, ..)| path.as_os_str() != HELPERS_FILE);
            let (path, number, _) = own.find(|(.., line)| has_word(line, id, "_-"))?;
            let message =
                format!("it names the Feature `{id}`; list that in installsAfter or dependsOn");
            Some(finding(
                Rule::UndeclaredSibling,
                &self.folder.join(path),
                number,
                message,
            ))
        };
        undeclared.filter_map(first_mention).collect()
    }

    fn network(&self) -> Vec<Finding> {
        let scripts = self
            .texts()
            .filter(|(path, text)| is_shell(path, text) && path.as_os_str() != HELPERS_FILE);
        let of_script = |(path, text): (&Path, &str)| {
            let file = self.folder.join(path);
            network::bare_calls(text)
                .into_iter()
                .map(move |(line, program)| {
                    let message = format!(
                        "`{program}` can hang or fail once; call it through {HELPERS_FILE}"
                    );
                    finding(Rule::BareNetwork, &file, line, message)
                })
        };
        scripts.flat_map(of_script).collect()
    }

    fn silences(&self, finding: &Finding) -> bool {
        let mut texts = self
            .texts()
            .filter(|(path, _)| self.folder.join(path) == Path::new(&finding.file));
        let Some((_, text)) = texts.next() else {
            return false;
        };
        let near = text
            .lines()
            .take(finding.line)
            .skip(finding.line.saturating_sub(2));
        near.filter_map(|line| line.split_once(SKIP_MARK))
            .any(|(_, rules)| has_word(rules, finding.rule.name(), "-"))
    }
}

/// The copies that differ from the most common one.
fn differing_helpers(subjects: &[Subject<'_>]) -> Vec<Finding> {
    let copies = subjects
        .iter()
        .filter_map(|it| Some((it.folder.join(HELPERS_FILE), it.text(HELPERS_FILE)?)));
    let copies: Vec<_> = copies.collect();
    let count = |text: &str| copies.iter().filter(|(_, other)| *other == text).count();
    let Some((model_file, model)) = copies.iter().rev().max_by_key(|(_, text)| count(text)) else {
        return vec![];
    };
    let differing = copies
        .iter()
        .filter(|(_, text)| text != model)
        .map(|(file, text)| {
            let same = text
                .lines()
                .zip(model.lines())
                .take_while(|(ours, theirs)| ours == theirs)
                .count();
            finding(
                Rule::HelpersDiffer,
                file,
                same + 1,
                format!("it differs from {}", model_file.display()),
            )
        });
    differing.collect()
}

fn is_shell(path: &Path, text: &str) -> bool {
    let first_line = text.lines().next().filter(|line| line.starts_with("#!"));
    match first_line {
        Some(line) => ["sh", "bash", "dash", "ash", "zsh"]
            .iter()
            .any(|shell| has_word(line, shell, "")),
        None => path
            .extension()
            .is_some_and(|extension| extension == "sh" || extension == "bash"),
    }
}

/// `joiners` are the characters, besides letters and digits, that continue a word.
fn has_word(text: &str, word: &str, joiners: &str) -> bool {
    let continues = |c: char| c.is_alphanumeric() || joiners.contains(c);
    text.match_indices(word).any(|(at, _)| {
        !text[..at].ends_with(continues) && !text[at + word.len()..].starts_with(continues)
    })
}
