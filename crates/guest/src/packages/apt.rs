//! Runs apt and dpkg with the image's own settings, and none of the caller's.

use std::collections::HashSet;
use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Without /usr/local, which images often give to their user.
const PATH: &str = "/usr/sbin:/usr/bin:/sbin:/bin";
/// The home and the temporary folder of all that runs.
pub(super) const OWN_FOLDER: &str = "/var/cache/cofferdam";
const LAST_LINES: usize = 15;

pub(super) struct Apt {
    options: Vec<String>,
}

impl Apt {
    /// With no capabilities, apt can neither become its own account nor use that account's folders.
    pub(super) fn find(lacks_capabilities: bool) -> io::Result<Self> {
        if !Path::new("/usr/bin/apt-get").exists() {
            return Err(io::Error::other(
                "this image has no apt-get; ask the user to add the package to the image",
            ));
        }
        let mut folders = DirBuilder::new();
        folders.recursive(true).mode(0o755).create(OWN_FOLDER)?;
        let mut options = vec![
            format!("DPkg::Path={PATH}"),
            "DPkg::Lock::Timeout=60".to_owned(),
            "Acquire::http::Timeout=60".to_owned(),
        ];
        if lacks_capabilities {
            options.push("APT::Sandbox::User=root".to_owned());
            for (option, name) in [("State::lists", "lists"), ("Cache::archives", "archives")] {
                folders.create(format!("{OWN_FOLDER}/{name}/partial"))?;
                options.push(format!("Dir::{option}={OWN_FOLDER}/{name}"));
            }
        }
        Ok(Self { options })
    }

    pub(super) fn installed(&self) -> io::Result<HashSet<String>> {
        let listed =
            output(program("dpkg-query").args(["-Wf", "${db:Status-Status} ${Package}\n"]))?;
        let names = listed
            .lines()
            .filter_map(|line| line.strip_prefix("installed "));
        Ok(names.map(str::to_owned).collect())
    }

    /// The folders among the sources.
    pub(super) fn local_sources(&self) -> io::Result<Vec<PathBuf>> {
        let args = [
            "indextargets",
            "--no-release-info",
            "--format",
            "$(REPO_URI)",
        ];
        let sources = output(self.apt("apt-get").args(args))?;
        let folder = |uri: &str| {
            let (scheme, path) = uri.split_once(':')?;
            let is_local = scheme == "copy" || scheme.ends_with("file");
            is_local.then(|| path.into())
        };
        Ok(sources.lines().filter_map(folder).collect())
    }

    /// It fails if any source did not answer.
    pub(super) fn update(&self) -> io::Result<()> {
        let args = ["-qq", "-o", "APT::Update::Error-Mode=any", "update"];
        output(self.apt("apt-get").args(args)).map(drop)
    }

    /// apt reads any other name as a pattern, if it has a dot or a plus.
    pub(super) fn offered(&self) -> io::Result<HashSet<String>> {
        let names = output(self.apt("apt-cache").arg("pkgnames"))?;
        Ok(names.lines().map(str::to_owned).collect())
    }

    pub(super) fn install(&self, names: &[&String]) -> io::Result<()> {
        // The sandbox may have ended during an earlier install. If this fails, apt says why.
        let _ = output(program("dpkg").args(["--configure", "--pending"]));
        let mut install = self.apt("apt-get");
        install.args([
            "install",
            "-qq",
            "--no-install-recommends",
            "--no-remove",
            "--fix-broken",
        ]);
        for option in ["--force-unsafe-io", "--force-confold"] {
            install.args(["-o", &format!("DPkg::Options::={option}")]);
        }
        output(install.arg("--").args(names)).map(drop)
    }

    fn apt(&self, name: &str) -> Command {
        let mut command = program(name);
        command.args(self.options.iter().flat_map(|option| ["-o", option]));
        command
    }
}

fn program(name: &str) -> Command {
    let mut command = Command::new(Path::new("/usr/bin").join(name));
    command.env_clear().stdin(Stdio::null()).envs([
        ("PATH", PATH),
        ("HOME", OWN_FOLDER),
        ("TMPDIR", OWN_FOLDER),
        ("LC_ALL", "C.UTF-8"),
        ("DEBIAN_FRONTEND", "noninteractive"),
    ]);
    for name in ["http_proxy", "https_proxy"] {
        command.envs(std::env::var_os(name).map(|url| (name, url)));
    }
    command
}

fn output(command: &mut Command) -> io::Result<String> {
    let ended = command.output()?;
    let [stdout, stderr] = [&ended.stdout, &ended.stderr].map(|it| String::from_utf8_lossy(it));
    if ended.status.success() {
        return Ok(stdout.into_owned());
    }
    let lines = Vec::from_iter(stdout.lines().chain(stderr.lines()));
    let last = lines[lines.len().saturating_sub(LAST_LINES)..].join("\n");
    let name = command.get_program().display();
    Err(io::Error::other(format!("{name} failed:\n{last}")))
}
