//! Gives the tools inside the user's own registries. Each login stays on the host, for reads alone.

mod cargo;
mod npm;
mod python;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use cofferdam_agent::HomeFile;
use cofferdam_broker::{Index, Secret, Source};
use cofferdam_diagnostic::Failure;
use cofferdam_store::{secrecy, text};
use cofferdam_wire::Environment;
use percent_encoding::percent_decode_str;

pub(crate) use self::cargo::link_step;
use crate::error::LaunchError;
use crate::options::Tool;

/// What they add to a launch.
#[derive(Default)]
pub(crate) struct Registries {
    pub(crate) sources: Vec<Source>,
    pub(crate) secrets: Vec<Secret>,
    pub(crate) values: BTreeMap<String, String>,
    pub(crate) files: Vec<HomeFile>,
    pub(crate) env: Environment,
    pub(crate) left_out: Vec<String>,
}

/// Reads one tool's settings on the host.
struct Reader<'a> {
    tool: Tool,
    home: &'a Path,
    variable: &'a dyn Fn(&str) -> Option<String>,
    found: &'a mut Registries,
}

impl Registries {
    pub(crate) fn of(
        tools: &[Tool],
        home: &Path,
        variable: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Self, Failure> {
        let mut found = Self::default();
        for &tool in BTreeSet::from_iter(tools) {
            let before = found.sources.len();
            let mut reader = Reader {
                tool,
                home,
                variable,
                found: &mut found,
            };
            match tool {
                Tool::Npm => npm::read(&mut reader),
                Tool::Pip => python::read_pip(&mut reader),
                Tool::Uv => python::read_uv(&mut reader),
                Tool::Cargo => cargo::read(&mut reader),
            }?;
            if reader.found.sources.len() == before {
                return Err(reader.fault("your own settings name no registry".into()));
            }
        }
        Ok(found)
    }
}

impl Reader<'_> {
    fn fault(&self, why: String) -> Failure {
        LaunchError::Registry {
            tool: self.tool.to_string(),
            why,
        }
        .into()
    }

    /// A path below the user's folder of settings.
    fn in_config(&self, path: &str) -> String {
        format!(
            "{}/{path}",
            (self.variable)("XDG_CONFIG_HOME").unwrap_or(".config".into())
        )
    }

    /// Empty if there is no such file. `path` is absolute, or in the home.
    fn text(&self, path: &str) -> Result<String, Failure> {
        let path = self.home.join(path);
        Ok(if path.exists() {
            text::read(&path)?
        } else {
            String::new()
        })
    }

    /// An error quotes nothing, since the file may hold tokens.
    fn table(&self, path: &str) -> Result<toml::Table, Failure> {
        let parsed = self.text(path)?.parse();
        parsed.map_err(|_| {
            self.fault(format!(
                "{} is not valid TOML",
                self.home.join(path).display()
            ))
        })
    }

    /// Allows a registry. `login` is the header that it wants. Returns that one's placeholder.
    fn admit(&mut self, url: &str, login: Option<String>) -> Result<Option<String>, Failure> {
        let index = match self.tool {
            Tool::Npm => Index::Other,
            Tool::Pip | Tool::Uv => Index::Python,
            Tool::Cargo => Index::Cargo,
        };
        let Some((source, target)) = Source::all_in(url, index)
            .pop()
            .and_then(|it| Some((it.clone(), it.target()?)))
        else {
            return Ok(None);
        };
        let is_protected = source.url.starts_with("https:") || target.host.is_local();
        if secrecy::holds_token(url) {
            return Err(self.fault(format!(
                "the URL on {target} holds what may be a token, and only a login can stay outside"
            )));
        }
        self.found.sources.push(source);
        let Some(login) = login else { return Ok(None) };
        if !is_protected {
            return Err(self.fault(format!(
                "the login for {target} would cross the network in the clear"
            )));
        }
        let name =
            format!("{}_REGISTRY_{}", self.tool, self.found.secrets.len() + 1).to_uppercase();
        let secret = Secret {
            for_reading: true,
            ..Secret::new(&name, &[target.to_string()], None)?
        };
        let placeholder = secret.placeholder();
        self.found.values.insert(name, login);
        self.found.secrets.push(secret);
        Ok(Some(placeholder))
    }
}

fn basic(user: &str, password: &str) -> String {
    format!(
        "Basic {}",
        BASE64_STANDARD.encode(format!("{user}:{password}"))
    )
}

/// A URL without its login, and that login as a header.
fn split_login(url: &str) -> (String, Option<String>) {
    let split = || {
        let (_, rest) = url.split_once("://")?;
        let (login, _) = rest.split('/').next()?.rsplit_once('@')?;
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let [user, password] =
            [user, password].map(|it| percent_decode_str(it).decode_utf8_lossy());
        Some((secrecy::without_login(url), Some(basic(&user, &password))))
    };
    split().unwrap_or((url.to_owned(), None))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The logins, and all that goes in.
    fn read(
        tool: Tool,
        files: &[(&str, &str)],
        variables: &[(&str, &str)],
    ) -> (Vec<String>, String) {
        let (home, inside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        for (path, text) in files {
            let path = home.path().join(path);
            fs_err::create_dir_all(path.parent().unwrap()).unwrap();
            fs_err::write(path, format!("\u{feff}{}", text.replace('\n', "\r\n\r\n"))).unwrap();
        }
        let variable = |name: &str| Some(variables.iter().find(|it| it.0 == name)?.1.to_owned());
        let found = Registries::of(&[tool], home.path(), &variable).unwrap();
        cofferdam_agent::write_home(inside.path(), &found.files).unwrap();
        let files = found
            .files
            .iter()
            .map(|it| fs_err::read_to_string(inside.path().join(&it.path)).unwrap());
        let env = found
            .env
            .iter()
            .map(|(name, value)| format!("{name}={}\n", value.display()));
        let given = String::from_iter(files.chain(env)).replace("cofferdam-placeholder-", "");
        assert!(!given.contains("hunter"), "{given}");
        (found.values.into_values().collect(), given)
    }

    #[test]
    fn npm_gets_its_registries_and_scopes() {
        let npmrc = "proxy=http://me:hunter0@p.test\n@a:registry = \"https://a.test/npm/\"\n//a.test/npm/:_authToken=${T}\n\
            ; //c.test/:_authToken=hunter3\n//b.test/:username=me\n//b.test/:_password=aHVudGVyMg==\n//d.test/:_authToken=${UNSET}";
        let (logins, given) = read(Tool::Npm, &[(".npmrc", npmrc)], &[("T", "hunter1")]);
        assert_eq!(logins, ["Bearer hunter1".into(), basic("me", "hunter2")]);
        assert_eq!(
            given,
            "@a:registry=https://a.test/npm/\n//a.test/npm/:_authToken=NPM_REGISTRY_1\n//b.test/:_authToken=NPM_REGISTRY_2\n"
        );
    }

    #[test]
    fn pip_gets_logins_from_a_url_or_netrc() {
        let files = [
            (
                ".config/pip/pip.conf",
                "[install]\nIndex_URL = https://me:hunter%401@a.test/simple\n[global]\nindex-url = https://no.test\nextra-index-url =\n  https://b.test/\n  https://c.test/\ntimeout = 5",
            ),
            (
                ".netrc",
                "machine z.test login no password hunter0\nmachine b.test\n login you\n password hunter2",
            ),
        ];
        let (logins, given) = read(Tool::Pip, &files, &[]);
        assert_eq!(logins, [basic("you", "hunter2"), basic("me", "hunter@1")]);
        assert_eq!(
            given,
            "PIP_EXTRA_INDEX_URL=https://cofferdam:PIP_REGISTRY_1@b.test/ https://c.test/\nPIP_INDEX_URL=https://cofferdam:PIP_REGISTRY_2@a.test/simple\n"
        );
    }

    #[test]
    fn uv_gets_a_named_index_with_the_login_of_its_variables() {
        let settings = "cache-dir = '/x'\n[[index]]\nname = 'my-own'\nurl = 'https://a.test/simple'\ndefault = true";
        let (logins, given) = read(
            Tool::Uv,
            &[(".config/uv/uv.toml", settings)],
            &[("UV_INDEX_MY_OWN_PASSWORD", "hunter1")],
        );
        assert_eq!(logins, [basic("", "hunter1")]);
        assert!(
            given.contains("cofferdam:UV_REGISTRY_1@a.test/simple") && !given.contains("cache-dir"),
            "{given}"
        );
    }

    #[test]
    fn cargo_gets_its_registries_and_replacements() {
        let files = [
            (
                ".cargo/config.toml",
                "[registries.own]\nindex = 'sparse+https://a.test/'\n[source.crates-io]\nreplace-with = 'own'\n[build]\njobs = 1",
            ),
            (
                ".cargo/credentials.toml",
                "[registry]\ntoken = 'hunter0'\n[registries.own]\ntoken = 'hunter1'",
            ),
        ];
        let (logins, given) = read(Tool::Cargo, &files, &[]);
        assert_eq!(logins, ["hunter1"]);
        assert!(
            given.contains("CARGO_REGISTRY_1")
                && given.contains("replace-with")
                && !given.contains("jobs"),
            "{given}"
        );
    }
}
