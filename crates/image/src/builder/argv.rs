//! How a build runs, and the engine's arguments that say so.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use cofferdam_devcontainer::render::BASE_ARGUMENT;
use cofferdam_runtime::Kind;

use crate::plan::{Image, Plan};
use crate::{Budget, DockerfileBase, ImageError, OWNER_LABEL, REPOSITORY, Recipe};

pub(super) type Args = Vec<OsString>;

/// Builders pass these to each step, and keep them out of the image's history and the cache key.
const PROXY_VARIABLES: [&str; 6] =
    ["HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy"];

/// Of these, only the secrets' ids are part of an image's tag.
#[derive(Debug, Clone, Default)]
pub struct Settings {
    pub budget: Budget,
    pub no_cache: bool,
    pub cache_from: Vec<String>,
    pub secrets: Vec<Secret>,
    /// Whether the steps get this process's proxy variables.
    pub proxy: bool,
    /// The engine's network that the steps run in.
    pub network: Option<String>,
}

/// Appears as `/run/secrets/ID` while a step runs. Only the engine reads its value.
#[derive(Debug, Clone)]
pub struct Secret {
    pub id: String,
    /// Without a file, the value is that of the variable named like the id.
    pub file: Option<PathBuf>,
}

impl Settings {
    pub(super) fn plan(&self, recipe: &Recipe, base: &Image) -> Result<Plan, ImageError> {
        Plan::new(recipe, base, &Vec::from_iter(self.secrets.iter().map(|secret| secret.id.as_str())))
    }

    pub(super) fn feature_args(&self, kind: Kind, from: &str, tag: &str, context: &Path) -> Args {
        let mut args = self.common_args(kind, tag);
        args.push(format!("--build-arg={BASE_ARGUMENT}={from}").into());
        args.push(match kind {
            // So that the image can serve as another build's --cache-from.
            Kind::Docker => "--build-arg=BUILDKIT_INLINE_CACHE=1".into(),
            _ => "--pull=never".into(),
        });
        args.extend(["--".into(), context.into()]);
        args
    }

    pub(super) fn base_args(
        &self,
        kind: Kind,
        base: &DockerfileBase,
        from: Option<&str>,
        name: &str,
    ) -> Args {
        let mut args = self.common_args(kind, &format!("{REPOSITORY}:{name}"));
        args.extend([
            format!("--label={OWNER_LABEL}={name}").into(),
            "--file".into(),
            base.file.clone().into(),
        ]);
        args.extend(base.target.iter().map(|target| format!("--target={target}").into()));
        args.extend(base.args.iter().map(|(name, value)| format!("--build-arg={name}={value}").into()));
        args.extend(from.map(|from| format!("--build-arg={BASE_ARGUMENT}={from}").into()));
        args.extend(base.options.iter().map(Into::into));
        // Without the dot, an engine takes some folder names for URLs.
        args.extend(["--".into(), Path::new(".").join(&base.context).into()]);
        args
    }

    fn common_args(&self, kind: Kind, tag: &str) -> Args {
        let mut args = vec!["build".to_owned(), "--force-rm".into(), format!("--tag={tag}")];
        args.extend(self.no_cache.then(|| "--no-cache".into()));
        args.extend(self.cache_from.iter().map(|image| format!("--cache-from={image}")));
        args.extend(self.network.iter().map(|network| format!("--network={network}")));
        args.extend(self.secrets.iter().map(|Secret { id, file }| match file {
            Some(file) => format!("--secret=id={id},{}", csv_field(&format!("src={}", file.display()))),
            None => format!("--secret=id={id},env={id}"),
        }));
        // Podman would hand the proxy variables to every step unasked.
        args.extend((kind == Kind::Podman).then(|| "--http-proxy=false".into()));
        // By name alone: a proxy's URL may hold a password.
        let proxies = PROXY_VARIABLES.iter().filter(|name| self.proxy && std::env::var_os(name).is_some());
        args.extend(proxies.map(|name| format!("--build-arg={name}")));
        args.into_iter().map(Into::into).collect()
    }

    /// The classic builder rejects BuildKit's flags, but ignores their variables.
    pub(super) fn engine_env(&self) -> Vec<(&'static str, &'static str)> {
        // An attestation holds the time, which would give each build another ID.
        let mut env = vec![("BUILDKIT_PROGRESS", "plain"), ("BUILDX_NO_DEFAULT_ATTESTATIONS", "1")];
        env.extend((!self.secrets.is_empty()).then_some(("DOCKER_BUILDKIT", "1")));
        env
    }

    /// An engine would mount a missing secret as an empty file.
    pub(super) fn check_secrets(&self) -> Result<(), ImageError> {
        for Secret { id, file } in &self.secrets {
            let fault = match file {
                Some(file) => fs_err::metadata(file).err().map(|error| error.to_string()),
                None => std::env::var_os(id)
                    .is_none_or(|value| value.is_empty())
                    .then(|| format!("${id} is not set")),
            };
            if let Some(reason) = fault {
                return Err(ImageError::MissingSecret { id: id.clone(), reason });
            }
        }
        Ok(())
    }
}

fn csv_field(text: &str) -> String {
    if text.contains([',', '"', '\n']) {
        format!("\"{}\"", text.replace('"', "\"\""))
    } else {
        text.to_owned()
    }
}
