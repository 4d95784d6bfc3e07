//! Gives each toolchain whose version the user left open a version and a source.

use std::collections::BTreeSet;

use crate::feature::files::digest;
use crate::toolchain::{AGENT, ALL, Asked, Hint, TOOLS, Toolchain};
use crate::{Feature, Recipe};

const SYSTEM: &str = "system";
const MIRROR_VARIABLE: &str = "COFFERDAM_MIRROR";

/// The ids of the toolchains whose sites do not answer.
pub(crate) type Silent = BTreeSet<String>;

/// Where toolchains come from, unless their options say.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Mirror {
    Vendors,
    /// It has a folder for each vendor.
    Common(String),
    /// No site is asked, and none counts as answering.
    None,
}

/// A recipe whose every toolchain has its options.
#[derive(Debug)]
pub(crate) struct Choice {
    pub(crate) recipe: Recipe,
    /// One line for the user, if anything was left open.
    pub(crate) summary: Option<String>,
}

/// A toolchain of a recipe, with all that bears on its version.
struct Open<'a> {
    toolchain: &'static Toolchain,
    feature: &'a Feature,
    hint: Option<&'a Hint>,
    mirror: &'a Mirror,
    /// Another Feature of the recipe installs the same program.
    is_provided: bool,
}

impl Mirror {
    pub(crate) fn from_env() -> Self {
        match std::env::var(MIRROR_VARIABLE).unwrap_or_default().as_str() {
            "" => Self::Vendors,
            "none" => Self::None,
            url => Self::Common(url.trim_end_matches('/').to_owned()),
        }
    }

    /// A hash of all that a choice depends on, but the sites and the base's content. `draft` is the
    /// hash of the recipe as given.
    pub(crate) fn key(&self, base: &str, recipe: &Recipe, draft: &str) -> String {
        digest([base, draft, &format!("{self:?} {:?}", recipe.hints)])
    }

    /// Asks the sites that the choice for this recipe depends on. `base_env` is the base's
    /// variables.
    pub(crate) fn ask(&self, recipe: &Recipe, base_env: &[String]) -> Silent {
        let open = recipe
            .features
            .iter()
            .filter_map(|feature| self.open(recipe, feature));
        let (ids, urls): (Vec<_>, Vec<_>) = open
            .filter(|open| !open.is_in(base_env))
            .filter_map(|open| Some((open.toolchain.id, open.probe()?)))
            .unzip();
        let answers = match self {
            Self::Vendors | Self::Common(_) if !urls.is_empty() => {
                cofferdam_registry::answering(&urls)
            }
            _ => vec![false; urls.len()],
        };
        ids.into_iter()
            .zip(answers)
            .filter(|(_, answers)| !answers)
            .map(|(id, _)| id.to_owned())
            .collect()
    }

    pub(crate) fn choose(&self, recipe: &Recipe, base_env: &[String], silent: &Silent) -> Choice {
        let (mut features, mut phrases, mut sites) = (Vec::new(), Vec::new(), BTreeSet::new());
        for feature in &recipe.features {
            let Some(open) = self.open(recipe, feature) else {
                features.push(feature.clone());
                continue;
            };
            if open.is_in(base_env) {
                phrases.push(format!("the base's {}", open.toolchain.title));
                continue;
            }
            let probe = open.probe().filter(|_| silent.contains(open.toolchain.id));
            if !open.is_named(open.toolchain.version_option) && !open.is_provided {
                phrases.push(open.phrase(probe.is_some()));
            }
            features.push(open.settled(probe.is_some()));
            sites.extend(probe.as_deref().map(host));
        }
        let reason = match self {
            _ if sites.is_empty() => String::new(),
            Self::None => format!("; {MIRROR_VARIABLE} is none"),
            _ => format!("; no answer from {}", Vec::from_iter(sites).join(", ")),
        };
        let summary =
            (!phrases.is_empty()).then(|| format!("using {}{reason}", phrases.join(", ")));
        Choice {
            recipe: Recipe {
                features,
                hints: Vec::new(),
                ..recipe.clone()
            },
            summary,
        }
    }

    fn open<'a>(&'a self, recipe: &'a Recipe, feature: &'a Feature) -> Option<Open<'a>> {
        let toolchain = ALL
            .into_iter()
            .find(|it| feature.is_built_in && it.id == feature.metadata.id)?;
        let hint = recipe.hints.iter().find(|hint| hint.id == toolchain.id);
        let has_tools = |it: &Feature| it.is_built_in && it.metadata.id == TOOLS.id;
        Some(Open {
            is_provided: toolchain.id == AGENT.id && recipe.features.iter().any(has_tools),
            toolchain,
            feature,
            hint,
            mirror: self,
        })
    }
}

impl Open<'_> {
    fn is_named(&self, option: &str) -> bool {
        self.feature.options.contains_key(option)
    }

    fn is_in(&self, base_env: &[String]) -> bool {
        let Toolchain {
            variables, in_path, ..
        } = self.toolchain;
        let shows = |(name, value): (&str, &str)| {
            variables.contains(&name)
                || (name == "PATH" && in_path.iter().any(|part| value.contains(part)))
        };
        self.hint.is_some_and(|hint| hint.is_implied)
            && base_env
                .iter()
                .filter_map(|variable| variable.split_once('='))
                .any(shows)
    }

    fn asked(&self) -> Option<&Asked> {
        self.hint?.asked.as_ref()
    }

    /// The user's, else the project's, else the Feature's default.
    fn version(&self) -> String {
        let option = self.toolchain.version_option;
        if self.is_provided && !self.is_named(option) {
            return SYSTEM.into();
        }
        let asked = self
            .asked()
            .filter(|_| !self.is_named(option))
            .and_then(|it| it.version.clone());
        asked
            .or_else(|| self.feature.option(option))
            .unwrap_or_default()
    }

    /// The URL whose silence means `system`. A version or a mirror that the user named is not given
    /// up.
    fn probe(&self) -> Option<String> {
        let &(option, _) = self.toolchain.mirrors.first()?;
        if self.is_named(self.toolchain.version_option)
            || self.is_named(option)
            || self.version() == SYSTEM
        {
            return None;
        }
        let site = self
            .common_mirrors()
            .next()
            .map(|(_, url)| url)
            .or_else(|| self.feature.option(option))?;
        // Such a path is in the image, where the host cannot look.
        (!site.starts_with("file:")).then(|| format!("{site}/{}", self.toolchain.probe))
    }

    fn common_mirrors(&self) -> impl Iterator<Item = (String, String)> {
        let open = self
            .toolchain
            .mirrors
            .iter()
            .filter(|(option, _)| !self.is_named(option));
        open.filter_map(|(option, folder)| match self.mirror {
            Mirror::Common(url) => Some(((*option).to_owned(), format!("{url}/{folder}"))),
            _ => None,
        })
    }

    fn settled(&self, is_silent: bool) -> Feature {
        let version = if is_silent {
            SYSTEM.to_owned()
        } else {
            self.version()
        };
        let mut feature = self.feature.clone();
        if version != SYSTEM {
            feature.options.extend(self.common_mirrors());
        }
        feature
            .options
            .insert(self.toolchain.version_option.to_owned(), version);
        feature
    }

    fn phrase(&self, is_silent: bool) -> String {
        let (title, version) = (self.toolchain.title, self.version());
        match self.asked() {
            Some(Asked {
                file,
                version: Some(_),
                ..
            }) if is_silent => {
                format!("the distribution's {title} (not {version}, for {file})")
            }
            _ if is_silent || version == SYSTEM => format!("the distribution's {title}"),
            Some(Asked { file, .. }) => format!("{title} {version} (for {file})"),
            None => format!("{title} {version}"),
        }
    }
}

/// With its port, and without a login.
fn host(url: &str) -> String {
    let authority = url.split('/').nth(2).unwrap_or(url);
    authority.rsplit('@').next().unwrap_or_default().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::TOOLCHAINS;

    /// The project asks for Node 22, and nobody named Node.
    fn recipe(features: &[&str]) -> Recipe {
        let features = features
            .iter()
            .map(|text| Feature::load(&text.parse().unwrap()).unwrap());
        let asked = Some(Asked {
            folder: "".into(),
            file: ".nvmrc",
            version: Some("22".into()),
        });
        let hints = vec![Hint {
            id: "node",
            asked,
            is_implied: true,
        }];
        Recipe {
            features: features.collect(),
            hints,
            ..Recipe::default()
        }
    }

    fn options(choice: &Choice) -> String {
        let options = choice
            .recipe
            .features
            .iter()
            .flat_map(|feature| &feature.options);
        Vec::from_iter(options.map(|(name, value)| format!("{name}={value}"))).join(" ")
    }

    #[test]
    fn the_version_is_the_users_then_the_projects_then_the_default() {
        let choose = |features| Mirror::Vendors.choose(&recipe(features), &[], &Silent::new());
        let open = choose(&["builtin:node", "builtin:go"]);
        assert_eq!(options(&open), "version=22 version=1.23.12");
        assert_eq!(
            open.summary.unwrap(),
            "using Node 22 (for .nvmrc), Go 1.23.12"
        );
        let named = choose(&["builtin:node,version=20"]);
        assert_eq!(
            (options(&named).as_str(), named.summary),
            ("version=20", None)
        );
    }

    #[test]
    fn only_what_the_user_left_open_falls_back() {
        let all = Silent::from(TOOLCHAINS.map(String::from));
        let recipe = recipe(&[
            "builtin:node",
            "builtin:go,version=1.22.0",
            "builtin:rust,mirror=http://a",
        ]);
        assert_eq!(
            Mirror::None.ask(&recipe, &[]),
            Silent::from(["node".into()])
        );
        let choice = Mirror::Common("https://me:secret@b".into()).choose(&recipe, &[], &all);
        let versions = choice
            .recipe
            .features
            .iter()
            .map(|feature| feature.option("version").unwrap());
        assert_eq!(Vec::from_iter(versions), ["system", "1.22.0", "1.92.0"]);
        assert_eq!(
            choice.recipe.features[1].option("mirror").unwrap(),
            "https://me:secret@b/go"
        );
        assert_eq!(
            choice.summary.unwrap(),
            "using the distribution's Node (not 22, for .nvmrc), Rust 1.92.0; no answer from b"
        );
    }

    #[test]
    fn an_agent_gets_a_current_gh_once() {
        let choose = |features, silent| Mirror::Vendors.choose(&recipe(features), &[], &silent);
        let alone = choose(&["builtin:agent"], Silent::new());
        assert_eq!(options(&alone), "ghVersion=2.102.0");
        let offline = choose(&["builtin:agent"], Silent::from(["agent".into()]));
        assert_eq!(options(&offline), "ghVersion=system");
        let both = choose(&["builtin:tools", "builtin:agent"], Silent::new());
        assert_eq!(options(&both), "ghVersion=2.102.0 ghVersion=system");
        assert_eq!(both.summary, alone.summary);
    }

    #[test]
    fn a_base_keeps_its_own_toolchain_unless_the_user_names_ours() {
        let base = [
            "NODE_VERSION=18.0.0".to_owned(),
            "PATH=/usr/local/go/bin:/bin".to_owned(),
        ];
        let choice = Mirror::Vendors.choose(
            &recipe(&["builtin:node", "builtin:go"]),
            &base,
            &Silent::new(),
        );
        assert_eq!(choice.summary.unwrap(), "using the base's Node, Go 1.23.12");
        assert_eq!(choice.recipe.features.len(), 1);
    }

    #[test]
    fn each_feature_has_the_options_that_its_toolchain_names() {
        for Toolchain {
            id,
            version_option,
            mirrors,
            ..
        } in ALL
        {
            let feature = Feature::built_in(id, Default::default()).unwrap();
            for option in mirrors
                .iter()
                .map(|(option, _)| option)
                .chain([version_option])
            {
                assert!(feature.option(option).is_some(), "{id} lacks {option}");
            }
        }
    }
}
