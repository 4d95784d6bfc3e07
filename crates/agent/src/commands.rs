//! Fits the user's hooks and status line to a sandbox.

use std::ffi::OsStr;
use std::path::Path;

use cofferdam_spec::HOME;
use cofferdam_store::secrecy;
use serde_json::Value;

use crate::copied::{Copier, Search};
use crate::document::Document;
use crate::home::Content;

const SCRIPTS: [&str; 8] = ["bash", "cjs", "js", "mjs", "py", "rb", "sh", "ts"];

/// A program that the image may lack.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Need {
    pub program: String,
    /// What cannot work without it.
    pub user: String,
}

pub(crate) struct Fitter<'a, 'b> {
    pub(crate) copier: &'a mut Copier<'b>,
    pub(crate) needs: &'a mut Vec<Need>,
    /// The user's file, relative to the home. Scripts are taken only from its folder.
    pub(crate) file: &'a Path,
}

impl Fitter<'_, '_> {
    /// Leaves out each command that cannot work inside. `place` leads to `settings`.
    pub(crate) fn fit_all(&mut self, place: &str, settings: &mut Document) {
        settings.retain(|name, value| {
            let is_top = place.split(' ').count() < 3;
            self.fit(
                &if is_top {
                    format!("{place} {name}")
                } else {
                    place.into()
                },
                value,
            )
        });
    }

    /// Returns whether it stays.
    fn fit(&mut self, place: &str, value: &mut Value) -> bool {
        match value {
            Value::Array(items) => items.retain_mut(|item| self.fit(place, item)),
            Value::Object(entry) if entry.contains_key("type") || entry.contains_key("command") => {
                let what = format!(
                    "`{}` of ~/{}",
                    place.trim().replace(' ', "."),
                    self.file.display()
                );
                if let Err(why) = self.fit_entry(&what, entry) {
                    self.copier
                        .notices
                        .push(format!("a command in {what} is left out: {why}"));
                    return false;
                }
            }
            Value::Object(table) => self.fit_all(place, table),
            _ => {}
        }
        true
    }

    fn fit_entry(&mut self, what: &str, entry: &mut Document) -> Result<(), String> {
        let whole = Value::from(entry.clone()).to_string().replace("\\\"", "\"");
        if secrecy::holds_token(&whole)
            || whole
                .to_lowercase()
                .split("bearer ")
                .skip(1)
                .any(|it| !it.starts_with('$'))
        {
            return Err(
                "it may hold a secret. Have it read a variable, and give that with --secret".into(),
            );
        }
        let Some(Value::String(command)) = entry.get_mut("command") else {
            return Ok(());
        };
        let words = shlex::split(command).unwrap_or_default();
        let mut program = words.first().cloned().unwrap_or_default();
        for word in &words {
            let word = word.trim_end_matches(';');
            let Some((source, below)) = self
                .copier
                .host_path(word)
                .and_then(|it| Some((it.clone(), self.copier.below_home(&it)?)))
            else {
                continue;
            };
            let is_program = program.trim_end_matches(';') == word;
            let is_script = source
                .extension()
                .and_then(OsStr::to_str)
                .is_some_and(|it| SCRIPTS.contains(&it));
            if is_program || is_script {
                self.bring(&source, &below)?;
            }
            let inside = self
                .copier
                .inside(&source)
                .unwrap_or_else(|| Path::new(HOME).join(&below));
            if word.starts_with('/') || inside == source {
                *command = command.replace(word, &inside.to_string_lossy());
            }
            if is_program {
                program = self.interpreter(&below).unwrap_or_default();
            }
        }
        if !program.is_empty()
            && program
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c))
        {
            // An agent would show an error at each call.
            *command = format!("command -v {program} >/dev/null || exit 0; {command}");
            self.needs.push(Need {
                program,
                user: format!("a command in {what}"),
            });
        }
        Ok(())
    }

    /// A script in a folder of its own comes with what is beside it.
    fn bring(&mut self, source: &Path, below: &Path) -> Result<(), String> {
        let own = self.file.parent().unwrap_or(self.file);
        if self.copier.inside(source).is_none() && below.starts_with(own) {
            let whole = below
                .parent()
                .filter(|folder| *folder != own)
                .unwrap_or(below);
            self.copier.copy(whole, Search::All);
        }
        let why = || {
            format!(
                "it runs ~/{0}, which is not inside. To bring it: --dotfile '~/{0}'",
                below.display()
            )
        };
        self.copier.inside(source).map(drop).ok_or_else(why)
    }

    fn interpreter(&self, script: &Path) -> Option<String> {
        let Content::Bytes { bytes, .. } = &self
            .copier
            .files
            .iter()
            .find(|it| it.path == script)?
            .content
        else {
            return None;
        };
        let line = str::from_utf8(bytes)
            .ok()?
            .lines()
            .next()?
            .strip_prefix("#!")?;
        let mut words = line.split_whitespace();
        words
            .find(|word| !word.ends_with("/env") && !word.starts_with('-'))
            .map(str::to_owned)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::copied::tests::home_with;

    #[test]
    fn a_command_comes_with_its_script_or_is_named() {
        let home = home_with(&[
            (".a/hooks/check", "#!/usr/bin/env -S uv run\n"),
            (".a/hooks/lib.py", ""),
            ("bin/x.sh", ""),
        ]);
        let commands = [
            format!("{}/.a/hooks/check >> ~/log", home.path().display()),
            "bash ~/bin/x.sh".into(),
            "x=$(jq -r .a); exit 2".into(),
            "curl -H \"Authorization: Bearer hunter2\" a.test".into(),
        ];
        let hooks = commands.map(|command| json!({"type": "command", "command": command}));
        let mut settings =
            serde_json::from_value(json!({"hooks": {"Stop": [{"hooks": hooks}]}})).unwrap();
        let (mut copier, mut needs) = (Copier::new(home.path(), &[]), Vec::new());
        Fitter {
            copier: &mut copier,
            needs: &mut needs,
            file: ".a/settings.json".as_ref(),
        }
        .fit_all("", &mut settings);
        assert_eq!(
            settings["hooks"]["Stop"][0]["hooks"],
            json!([{"type": "command", "command": "command -v uv >/dev/null || exit 0; /home/agent/.a/hooks/check >> ~/log"}, {"type": "command", "command": "x=$(jq -r .a); exit 2"}])
        );
        assert_eq!(
            (copier.files.len(), needs[0].user.as_str()),
            (2, "a command in `hooks.Stop` of ~/.a/settings.json")
        );
        assert!(
            matches!(&copier.notices[..], [one, two] if one.ends_with("--dotfile '~/bin/x.sh'") && !two.contains("hunter2"))
        );
    }
}
