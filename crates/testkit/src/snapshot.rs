//! Compares what commands print with a committed file. `scripts/generate` writes those files anew.

use std::fmt::Write;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use serde_json::Value;

use crate::{Finish, Scratch};

/// A value that is no longer than this stays on one line.
const WIDTH: usize = 100;

/// Commands, each with its output, in a form that is the same on every machine.
pub struct Transcript<'a> {
    scratch: &'a Scratch,
    text: String,
    /// The output of the last command that was shown whole.
    baseline: String,
    /// Digests that depend on no path, and so must not change.
    stable: Vec<String>,
}

impl<'a> Transcript<'a> {
    pub fn new(scratch: &'a Scratch) -> Self {
        Self {
            scratch,
            text: String::new(),
            baseline: String::new(),
            stable: Vec::new(),
        }
    }

    /// Shows this digest as it is.
    pub fn keep_digest(&mut self, digest: &str) {
        self.stable.push(digest.to_owned());
    }

    pub fn note(&mut self, text: &str) {
        writeln!(self.text, "# {text}\n").unwrap();
    }

    /// Runs the command, and shows all its output.
    pub fn whole(&mut self, command: &mut Command) {
        self.baseline = self.output(command);
        writeln!(
            self.text,
            "$ {}\n{}",
            self.command_line(command),
            self.baseline
        )
        .unwrap();
    }

    /// Runs the command, and shows how its output differs from the last whole one. A failure is
    /// shown whole.
    pub fn change(&mut self, command: &mut Command) {
        let mut shown = self.output(command);
        if !shown.contains("\nstatus: ") {
            let hunks = difference(self.scratch, &self.baseline, &shown, 0);
            shown = hunks
                .split_inclusive('\n')
                .filter(|line| !line.starts_with("@@"))
                .collect();
        }
        writeln!(self.text, "$ {}\n{shown}", self.command_line(command)).unwrap();
    }

    #[track_caller]
    pub fn assert_matches(self, file: &Path) {
        let fresh = format!("{}\n", self.text.trim_end());
        if env::var_os("COFFERDAM_REGENERATE").is_some() {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, &fresh).unwrap();
        }
        let pinned = fs::read_to_string(file).unwrap_or_default();
        assert!(
            pinned == fresh,
            "{} differs; if that is meant, run scripts/generate\n{}",
            file.display(),
            difference(self.scratch, &pinned, &fresh, 3)
        );
    }

    fn command_line(&self, command: &Command) -> String {
        let args = command
            .get_args()
            .map(|arg| self.portable(arg.to_str().unwrap()));
        let quoted = args.map(|arg| {
            if arg.contains(' ') {
                format!("'{arg}'")
            } else {
                arg
            }
        });
        format!("cofferdam {}", quoted.collect::<Vec<_>>().join(" "))
    }

    fn output(&self, command: &mut Command) -> String {
        let outcome = command.finish();
        let mut text = self.portable(&outcome.stdout);
        if let Ok(value) = serde_json::from_str::<Value>(&text) {
            text = layout("", &value, 0);
        }
        for line in self.portable(&outcome.stderr).lines() {
            writeln!(text, "stderr: {line}").unwrap();
        }
        if outcome.status != Some(0) {
            writeln!(text, "status: {}", outcome.status.unwrap()).unwrap();
        }
        text
    }

    fn portable(&self, text: &str) -> String {
        let root = self.scratch.path("");
        let mut text = text.replace(root.to_str().unwrap().trim_end_matches('/'), "/ROOT");
        // SELinux and rootless Podman each add an option.
        for (flag, value) in [("--security-opt", "label=disable"), ("--userns", "keep-id")] {
            text = text.replace(&format!(r#""{flag}","{value}","#), "");
            text = text.replace(&format!("{flag} {} ", shlex::try_quote(value).unwrap()), "");
        }
        // The default limit is a share of this machine's memory.
        let share = regex::Regex::new(r#"(--memory(-swap)?(=|","| ))\d{3,}m"#).unwrap();
        let text = share.replace_all(&text, "${1}SHARE");
        // A volume's name holds a short digest of the state folder.
        let user = regex::Regex::new(r"\bcofferdam-[0-9a-f]{8}-").unwrap();
        let text = user.replace_all(&text, "cofferdam-USER-");
        let mut portable = String::new();
        for piece in text.split_inclusive(|c: char| !c.is_ascii_alphanumeric()) {
            let word = piece.trim_end_matches(|c: char| !c.is_ascii_alphanumeric());
            let hides = is_digest(word) && self.stable.iter().all(|stable| stable != word);
            portable += if hides { "DIGEST" } else { word };
            portable += &piece[word.len()..];
        }
        portable
    }
}

/// In hexadecimal, or a throwaway sandbox's suffix, or a `${devcontainerId}`.
fn is_digest(word: &str) -> bool {
    let is_hex =
        |text: &str, least| text.len() >= least && text.bytes().all(|it| it.is_ascii_hexdigit());
    is_hex(word, 12)
        || word.strip_prefix("rm").is_some_and(|rest| is_hex(rest, 8))
        || word.len() == 52
}

/// JSON as an outline. An option in a list of arguments shares a line with its value.
fn layout(label: &str, value: &Value, depth: usize) -> String {
    let (indent, short) = ("  ".repeat(depth), value.to_string());
    let mut text = if depth == 0 {
        String::new()
    } else {
        format!("{}{label}\n", &indent[2..])
    };
    match value {
        Value::Object(members)
            if depth == 0 || (depth == 1 || label != "-") && short.len() > WIDTH =>
        {
            for (name, member) in members {
                text += &layout(&format!("{name}:"), member, depth + 1);
            }
        }
        Value::Array(items) if short.len() > WIDTH => {
            let mut items = items.iter().peekable();
            while let Some(item) = items.next() {
                let is_flag =
                    |item: &Value| item.as_str().is_some_and(|word| word.starts_with('-'));
                let takes_value = is_flag(item) && !item.to_string().contains('=');
                match items.next_if(|next| takes_value && !is_flag(next)) {
                    Some(next) => writeln!(text, "{indent}- {item} {next}").unwrap(),
                    None => text += &layout("-", item, depth + 1),
                }
            }
        }
        Value::String(lines) if lines.contains('\n') => {
            text.extend(lines.lines().map(|line| format!("{indent}|{line}\n")));
        }
        _ => text = format!("{} {short}\n", text.trim_end()),
    }
    text
}

/// The hunks of a unified diff.
fn difference(scratch: &Scratch, before: &str, after: &str, context: u8) -> String {
    let mut git = scratch.command("git");
    git.args([
        "diff",
        "--no-index",
        "--minimal",
        "--no-indent-heuristic",
        &format!("-U{context}"),
    ]);
    git.arg(scratch.write("before", before))
        .arg(scratch.write("after", after));
    let diff = git.finish().stdout;
    diff[diff.find("\n@@").map_or(0, |start| start + 1)..].to_owned()
}
