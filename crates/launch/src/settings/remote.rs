//! The hosts behind a repository's remotes, and the https URLs that stand in for ssh ones.

mod ssh;

use std::collections::BTreeMap;
use std::path::Path;

use cofferdam_broker::{Rule, Secret, Target};

const HTTPS: u16 = 443;

#[derive(Debug)]
pub(super) struct Remote {
    /// For ssh, the host's HTTPS port: no ssh key is ever inside.
    pub(super) target: Target,
    ssh: Option<Ssh>,
}

#[derive(Debug)]
struct Ssh {
    /// The URL, up to its path.
    start: String,
    target: Target,
}

impl Remote {
    /// `None` for a path, or a transport that names no host.
    pub(super) fn parse(url: &str) -> Option<Self> {
        let (scheme, login, start) = match url.split_once("://") {
            Some((scheme, rest)) => {
                let login = rest.split('/').next()?;
                (scheme, login, format!("{scheme}://{login}/"))
            }
            None => {
                let (login, _) = url
                    .split_once(':')
                    .filter(|(login, path)| !login.contains('/') && !path.starts_with(':'))?;
                ("ssh", login, format!("{login}:"))
            }
        };
        let target = |port| Target::parse(login.rsplit('@').next()?, port).ok();
        let (target, ssh) = match scheme {
            "https" => (target(HTTPS)?, None),
            "http" => (target(80)?, None),
            "git" => (target(9418)?, None),
            "ssh" | "git+ssh" | "ssh+git" => (
                Target {
                    port: HTTPS,
                    ..target(22)?
                },
                Some(Ssh {
                    start,
                    target: target(22)?,
                }),
            ),
            _ => return None,
        };
        Some(Self { target, ssh })
    }

    /// An ssh URL may name an alias. A secret's host is taken as it is.
    pub(super) fn unaliased(mut self, home: &Path, secrets: &[Secret]) -> Self {
        if self.ssh.is_some() && forges(secrets).all(|forge| forge.host != self.target.host) {
            let name = ssh::web_host(&self.target.host.to_string(), home);
            self.target = Target::parse(&name, HTTPS).unwrap_or(self.target);
        }
        self
    }
}

/// Those that git has a token for.
fn forges(secrets: &[Secret]) -> impl Iterator<Item = Target> {
    let tokens = secrets.iter().filter(|secret| secret.serves_git());
    tokens.flat_map(|secret| &secret.hosts).filter_map(|rule| {
        Some(Target {
            host: rule.host()?.clone(),
            port: rule.port()?,
        })
    })
}

/// For each host that git has a token for, and for each remote's, unless a rule in `allowed` shows
/// that the user brings a key for it.
pub(super) fn rewrites(
    remotes: &[Remote],
    secrets: &[Secret],
    allowed: &[Rule],
) -> BTreeMap<String, String> {
    let by_ssh = |remote: &&Remote| {
        let reaches = |ssh: &Ssh| {
            let port = ssh.target.port;
            let real = Target {
                port,
                ..remote.target.clone()
            };
            allowed
                .iter()
                .any(|rule| port != HTTPS && (rule.allows(&ssh.target) || rule.allows(&real)))
        };
        remote.ssh.as_ref().is_some_and(reaches)
    };
    let keyed = Vec::from_iter(remotes.iter().filter(by_ssh).map(|it| &it.target.host));
    let open = remotes
        .iter()
        .filter(|remote| remote.ssh.is_some() && !keyed.contains(&&remote.target.host));
    let mut rewrites = BTreeMap::new();
    for forge in forges(secrets).chain(open.map(|remote| remote.target.clone())) {
        // The usual forms serve submodules and dependencies too.
        let usual = [
            format!("git@{}:", forge.host),
            format!("ssh://git@{}/", forge.host),
        ];
        let of_remotes = remotes
            .iter()
            .filter(|remote| remote.target.host == forge.host)
            .filter_map(|remote| Some(remote.ssh.as_ref()?.start.clone()));
        for start in of_remotes.chain(usual) {
            rewrites
                .entry(start)
                .or_insert_with(|| format!("https://{}/", forge.authority(true)));
        }
    }
    rewrites
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remote_gives_its_host_and_never_its_login() {
        let target = |url| Remote::parse(url).map(|remote| remote.target.to_string());
        for url in [
            "https://me:pw@Git.test/a.git",
            "git@git.test:a/b.git",
            "ssh://git@git.test:2222/a",
            "git.test:a",
        ] {
            assert_eq!(target(url).as_deref(), Some("git.test:443"), "{url}");
        }
        assert_eq!(
            target("http://git.test:3000/a").as_deref(),
            Some("git.test:3000")
        );
        for url in ["/srv/a.git", "../a:b", "file:///srv/a", "ext::sh -c x", ""] {
            assert_eq!(target(url), None, "{url}");
        }
    }

    #[test]
    fn ssh_urls_are_rewritten_unless_ssh_is_allowed_and_there_is_no_token() {
        let starts = |secrets: &[&str], allowed: &[&str]| {
            let remotes = [Remote::parse("ssh://odd@git.test:2222/a/b.git").unwrap()];
            let secrets = Vec::from_iter(secrets.iter().map(|it| it.parse().unwrap()));
            let allowed = Vec::from_iter(allowed.iter().map(|it| it.parse().unwrap()));
            let rewrites = rewrites(&remotes, &secrets, &allowed);
            assert!(rewrites.values().all(|to| to == "https://git.test/"));
            Vec::from_iter(rewrites.into_keys()).join(" ")
        };
        let all = "git@git.test: ssh://git@git.test/ ssh://odd@git.test:2222/";
        assert_eq!(starts(&[], &["git.test"]), all);
        assert_eq!(starts(&[], &["git.test:2222"]), "");
        assert_eq!(starts(&["T=git.test"], &["git.test:2222"]), all);
    }

    #[test]
    fn an_alias_gives_the_name_that_serves_https() {
        let home = tempfile::tempdir().unwrap();
        let config = "Host work git.test-work\nHostName git.test\nHost lan.test\nHostName 10.0.0.5\n\
            Host github.com\nHostName ssh.github.com\nPort 443\n";
        fs_err::create_dir(home.path().join(".ssh")).unwrap();
        fs_err::write(home.path().join(".ssh/config"), config).unwrap();
        for (url, host) in [
            ("git@work:a", "git.test"),
            ("git@git.test-work:a", "git.test"),
            ("https://work/a", "work"),
            ("git@lan.test:a", "lan.test"),
            ("git@github.com:a", "github.com"),
            ("ssh://git@altssh.gitlab.com:443/a", "gitlab.com"),
        ] {
            let remote = Remote::parse(url).unwrap().unaliased(home.path(), &[]);
            assert_eq!(remote.target.to_string(), format!("{host}:443"), "{url}");
        }
    }
}
