//! The hosts behind a repository's remotes, and the https URLs that stand in for ssh ones.

use std::collections::BTreeMap;

use cofferdam_broker::{Rule, Secret, Target};

const HTTPS: u16 = 443;

#[derive(Debug)]
pub(super) struct Remote {
    /// For ssh, the host's HTTPS port: no ssh key is ever inside.
    pub(super) target: Target,
    /// An ssh URL, up to its path.
    ssh_start: Option<String>,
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
        let (target, ssh_start) = match scheme {
            "https" => (target(HTTPS)?, None),
            "http" => (target(80)?, None),
            "git" => (target(9418)?, None),
            "ssh" | "git+ssh" | "ssh+git" => (
                Target {
                    port: HTTPS,
                    ..target(22)?
                },
                Some(start),
            ),
            _ => return None,
        };
        Some(Self { target, ssh_start })
    }
}

/// For each host that git has a token for.
pub(super) fn rewrites(remotes: &[Remote], secrets: &[Secret]) -> BTreeMap<String, String> {
    let tokens = secrets
        .iter()
        .filter(|secret| secret.header == "authorization");
    let target = |rule: &Rule| {
        Some(Target {
            host: rule.host()?.clone(),
            port: rule.port()?,
        })
    };
    let mut rewrites = BTreeMap::new();
    for forge in tokens.flat_map(|secret| &secret.hosts).filter_map(target) {
        // The usual forms serve submodules and dependencies too.
        let usual = [
            format!("git@{}:", forge.host),
            format!("ssh://git@{}/", forge.host),
        ];
        let of_remotes = remotes
            .iter()
            .filter(|remote| remote.target.host == forge.host);
        for start in of_remotes
            .filter_map(|remote| remote.ssh_start.clone())
            .chain(usual)
        {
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
    fn ssh_urls_are_rewritten_only_for_hosts_with_a_token() {
        let urls = ["ssh://odd@git.test:2222/a/b.git", "git@other.test:a/b.git"];
        let rewrites = rewrites(
            &urls.map(|url| Remote::parse(url).unwrap()),
            &["T=git.test".parse().unwrap()],
        );
        let starts = [
            "git@git.test:",
            "ssh://git@git.test/",
            "ssh://odd@git.test:2222/",
        ];
        assert_eq!(
            rewrites,
            starts
                .map(|start| (start.into(), "https://git.test/".into()))
                .into()
        );
    }
}
