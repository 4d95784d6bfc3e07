//! Signs a sandbox's commits and tags on the host, as the user's own git would.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use cofferdam_store::child::Child;
use cofferdam_store::files;

use super::config::{Config, Setting};
use crate::refs::names::Oid;

const SWITCHES: [&str; 2] = ["commit.gpgsign", "tag.gpgsign"];
/// Long enough to touch a key, or to answer a dialog.
const DEADLINE: Duration = Duration::from_secs(60);
const MAX_SIGNATURE: usize = 64 << 10;

/// A commit or a tag that has no signature yet.
pub struct Unsigned {
    /// `commit` or `tag`.
    pub kind: &'static str,
    /// A commit's tree, or what a tag points at.
    pub object: String,
    /// The first line of a commit's message, or a tag's name.
    pub title: String,
    bytes: Vec<u8>,
}

impl Unsigned {
    /// `None` for any other text, such as a push's certificate or a mail.
    pub fn parse(bytes: Vec<u8>) -> Option<Self> {
        let text = String::from_utf8_lossy(&bytes);
        let (head, message) = text.split_once("\n\n")?;
        let lines = head.split('\n').filter(|line| !line.starts_with(' '));
        let fields: Vec<_> = lines
            .map(|line| line.split_once(' '))
            .collect::<Option<_>>()?;
        let is_parent =
            |(name, value): &(&str, &str)| *name == "parent" && Oid::parse(value).is_some();
        let is_extra =
            |(name, _): &(&str, &str)| ["encoding", "mergetag", "change-id"].contains(name);
        let (kind, object, title) = match &fields[..] {
            [
                ("object", object),
                ("type", _),
                ("tag", name),
                ("tagger", _),
            ] => ("tag", object, *name),
            [("tree", tree), rest @ ..] => match &rest
                [rest.iter().take_while(|it| is_parent(it)).count()..]
            {
                [("author", _), ("committer", _), extras @ ..] if extras.iter().all(is_extra) => {
                    ("commit", tree, message.lines().next().unwrap_or_default())
                }
                _ => return None,
            },
            _ => return None,
        };
        Oid::parse(object).filter(|_| !text.starts_with(' '))?;
        Some(Self {
            kind,
            object: (*object).to_owned(),
            title: format!("{title:.100}"),
            bytes,
        })
    }
}

/// The host's settings for one worktree, whose user signs.
#[derive(Clone)]
pub struct Signer {
    pub worktree: PathBuf,
    config: Config,
}

impl Signer {
    pub(crate) fn of(worktree: &Path, config: &Config) -> Option<Self> {
        SWITCHES.iter().any(|key| config.is_on(key)).then(|| Self {
            worktree: worktree.to_owned(),
            config: config.clone(),
        })
    }

    /// Git inside takes `program` for gpg, and stores whichever kind of signature it prints.
    pub(crate) fn settings(&self, program: &str) -> Vec<Setting> {
        let switches = SWITCHES.iter().filter(|key| self.config.is_on(key));
        let mut settings = Vec::from_iter(switches.map(|key| Setting::new(key, "true")));
        settings.extend([
            Setting::new("gpg.format", "openpgp"),
            Setting::new("gpg.program", program),
            Setting::new("user.signingkey", self.worktree.to_string_lossy()),
        ]);
        settings
    }

    /// Programs run in `home`, where a sandbox has written nothing.
    pub fn sign(&self, Unsigned { bytes, .. }: Unsigned, home: &Path) -> io::Result<Vec<u8>> {
        let program = |keys: &[&str], usual: &str| {
            let program = keys.iter().find_map(|key| self.config.path(key));
            let program = program.unwrap_or(usual.into());
            if files::real(&home.join(&program)).starts_with(&self.worktree) {
                return Err(io::Error::other(
                    "the program that signs is in the worktree",
                ));
            }
            Ok(Command::new(program))
        };
        let mut gpg = match self.config.get("gpg.format") {
            Some("ssh") => {
                return self.sign_with_ssh(
                    program(&["gpg.ssh.program"], "ssh-keygen")?,
                    &bytes,
                    home,
                );
            }
            Some("x509") => program(&["gpg.x509.program"], "gpgsm")?,
            _ => program(&["gpg.openpgp.program", "gpg.program"], "gpg")?,
        };
        let [name, email] =
            ["user.name", "user.email"].map(|key| self.config.get(key).unwrap_or_default());
        let key = self.config.get("user.signingkey");
        gpg.args(["-bsau", key.unwrap_or(&format!("{name} <{email}>"))]);
        // The terminal is the agent's.
        gpg.env_remove("GPG_TTY");
        run(gpg, bytes, home)
    }

    fn sign_with_ssh(&self, mut ssh: Command, bytes: &[u8], home: &Path) -> io::Result<Vec<u8>> {
        let folder = tempfile::tempdir()?;
        let [text, public] = ["text", "key.pub"].map(|name| folder.path().join(name));
        fs_err::write(&text, bytes)?;
        let key = match ["user.signingkey", "gpg.ssh.defaultkeycommand"]
            .map(|key| self.config.get(key))
        {
            [Some(key), _] => key.to_owned(),
            [None, Some(script)] => {
                let mut shell = Command::new("/bin/sh");
                shell.args(["-c", script]);
                let keys = run(shell, Vec::new(), home)?;
                String::from_utf8_lossy(&keys)
                    .lines()
                    .next()
                    .unwrap_or_default()
                    .to_owned()
            }
            [None, None] => return Err(io::Error::other("git has no user.signingkey")),
        };
        ssh.args(["-Y", "sign", "-n", "git", "-f"]);
        match key
            .strip_prefix("key::")
            .or(key.starts_with("ssh-").then_some(&key))
        {
            Some(literal) => {
                fs_err::write(&public, literal)?;
                ssh.arg(public).arg("-U")
            }
            None => ssh.arg(Setting::new("", key).path()),
        };
        ssh.arg(&text);
        run(ssh, Vec::new(), home)?;
        fs_err::read(text.with_extension("sig"))
    }
}

fn run(mut command: Command, input: Vec<u8>, home: &Path) -> io::Result<Vec<u8>> {
    let name = command
        .current_dir(home)
        .get_program()
        .display()
        .to_string();
    let child = Child::new(command, DEADLINE)
        .limit(MAX_SIGNATURE)
        .input(input);
    let failed = |why: &dyn std::fmt::Display| io::Error::other(format!("{name} failed: {why}"));
    let output = child.run().map_err(|error| failed(&error))?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    let said = String::from_utf8_lossy(&output.stderr);
    Err(failed(
        &said.trim().lines().last().unwrap_or("it gave no reason"),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_commit_or_a_tag_can_be_signed() {
        let kind = |text: &str| {
            let text = text.replace("ID", &"a".repeat(40));
            Unsigned::parse(text.into()).map(|it| format!("{} {}", it.kind, it.title))
        };
        let commit = "tree ID\nparent ID\nauthor a\ncommitter c\nmergetag object ID\n type commit\n\nFix\n\nMore";
        assert_eq!(kind(commit).unwrap(), "commit Fix");
        assert_eq!(
            kind("object ID\ntype commit\ntag v1\ntagger t\n\n").unwrap(),
            "tag v1"
        );
        for other in [
            "",
            "I owe you\n\nmoney",
            "certificate version 0.1\npusher p\n\nID ID refs/heads/main",
            "tree x\nauthor a\ncommitter c\n\n",
            "tree ID\nauthor a\n\n",
            " first\ntree ID\nauthor a\ncommitter c\n\n",
            "tree ID\nauthor a\ncommitter c\nOrigin: Debian\n\n",
        ] {
            assert_eq!(kind(other), None, "{other}");
        }
    }
}
