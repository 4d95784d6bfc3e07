//! Pairs the words of `runArgs` or `build.options` into flags and their values.

use std::fmt;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RunArg {
    /// In its long form, where a short one is known.
    pub flag: String,
    pub value: Option<String>,
}

const ALIASES: [(&str, &str); 11] = [
    ("-e", "--env"),
    ("-v", "--volume"),
    ("-u", "--user"),
    ("-p", "--publish"),
    ("-m", "--memory"),
    ("-h", "--hostname"),
    ("-w", "--workdir"),
    ("-l", "--label"),
    ("-i", "--interactive"),
    ("-t", "--tty"),
    ("--net", "--network"),
];

impl RunArg {
    pub fn new(flag: &str, value: Option<&str>) -> Self {
        Self {
            flag: flag.to_owned(),
            value: value.map(str::to_owned),
        }
    }
}

/// Those of the aliases that take a value.
const WITH_VALUE: usize = 8;

/// No flag starts with a digit, and a flag that is known to take a value takes any word.
fn is_value(word: &str, flag: &str) -> bool {
    word.strip_prefix('-')
        .is_none_or(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
        || ALIASES[..WITH_VALUE]
            .iter()
            .any(|(short, long)| flag == *short || flag == *long)
}

pub fn split_run_args(words: &[String]) -> Vec<RunArg> {
    let mut words = words.iter().filter(|word| !word.is_empty()).peekable();
    let mut args = Vec::new();
    while let Some(word) = words.next() {
        let joined_short = word.split_at_checked(2).filter(|(flag, rest)| {
            !rest.is_empty() && ALIASES[..WITH_VALUE].iter().any(|(short, _)| short == flag)
        });
        let (flag, value) = match (joined_short, word.split_once('=')) {
            (Some((flag, rest)), _) => (
                flag,
                Some(
                    rest.strip_prefix('=')
                        .unwrap_or(rest)
                        .trim_start()
                        .to_owned(),
                ),
            ),
            (None, Some((flag, value))) => (flag, Some(value.to_owned())),
            (None, None) => (
                word.as_str(),
                words.next_if(|next| is_value(next, word)).cloned(),
            ),
        };
        let long = ALIASES
            .iter()
            .find(|(alias, _)| *alias == flag)
            .map_or(flag, |(_, long)| long);
        args.push(RunArg {
            flag: long.to_owned(),
            value,
        });
    }
    args
}

/// As one word, so that a value can never be taken for a flag or an image.
impl fmt::Display for RunArg {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.value {
            Some(value) => write!(f, "{}={value}", self.flag),
            None => f.write_str(&self.flag),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_may_start_with_a_dash() {
        let words = [
            "--oom-score-adj",
            "-500",
            "--init",
            "-it",
            "--pids-limit",
            "-1",
            "-l",
            "-x",
        ];
        let args = split_run_args(&words.map(str::to_owned));
        assert_eq!(
            args.iter().map(RunArg::to_string).collect::<Vec<_>>(),
            [
                "--oom-score-adj=-500",
                "--init",
                "-it",
                "--pids-limit=-1",
                "--label=-x"
            ]
        );
    }

    #[test]
    fn every_spelling_gives_one_long_word() {
        let words = [
            "--init",
            "-e",
            "A=b c",
            "-e B=1",
            "-v=/a:/b",
            "--net=host",
            "--cap-add",
            "X",
            "--rm",
        ];
        let args = split_run_args(&words.map(str::to_owned));
        assert_eq!(
            args.iter().map(RunArg::to_string).collect::<Vec<_>>(),
            [
                "--init",
                "--env=A=b c",
                "--env=B=1",
                "--volume=/a:/b",
                "--network=host",
                "--cap-add=X",
                "--rm"
            ]
        );
    }
}
