//! The name under which a forge serves HTTPS, given the one that ssh is told.

use std::net::IpAddr;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use cofferdam_diagnostic::log::OrLog;
use cofferdam_store::child::Child;

const DEADLINE: Duration = Duration::from_secs(5);
/// These take ssh on port 443, for networks that block port 22.
const SSH_ONLY: [(&str, &str); 3] = [
    ("ssh.github.com", "github.com"),
    ("altssh.gitlab.com", "gitlab.com"),
    ("altssh.bitbucket.org", "bitbucket.org"),
];

pub(super) fn web_host(name: &str, home: &Path) -> String {
    // A certificate is for a name, so an address serves only in place of a bare alias.
    let is_better = |real: &String| real.parse::<IpAddr>().is_err() || !name.contains('.');
    let real = real_name(name, home).filter(is_better);
    let real = real.unwrap_or_else(|| name.to_owned());
    let known = SSH_ONLY.iter().find(|(ssh, _)| *ssh == real);
    known.map_or(real, |(_, web)| (*web).to_owned())
}

/// `ssh -G` reads the user's settings, and connects to nothing.
fn real_name(alias: &str, home: &Path) -> Option<String> {
    let config = Some(home.join(".ssh/config")).filter(|file| file.exists())?;
    let mut ssh = Command::new("ssh");
    ssh.args(["-G", "-o", "CanonicalizeHostname=no", "-F"]);
    ssh.arg(config).args(["--", alias]).current_dir(home);
    let asked = Child::new(ssh, DEADLINE).limit(1 << 20).run();
    let settings = String::from_utf8(asked.or_log("ask ssh for a host's name")?.stdout).ok()?;
    let name = settings.lines().find_map(|it| it.strip_prefix("hostname "));
    name.map(str::to_owned)
}
