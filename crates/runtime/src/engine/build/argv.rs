//! A build, as an engine's arguments and variables.

use std::ffi::OsString;
use std::path::Path;

use cofferdam_devcontainer::render::BASE_ARGUMENT;
use cofferdam_diagnostic::log::without_logins;

use crate::builder::{Build, Secret, Source};
use crate::kind::Kind;

/// Engines pass these to each step, and keep them out of the image's history and the cache key.
const PROXY_VARIABLES: [&str; 6] = [
    "HTTP_PROXY",
    "http_proxy",
    "HTTPS_PROXY",
    "https_proxy",
    "NO_PROXY",
    "no_proxy",
];

pub(super) fn args(kind: Kind, build: &Build<'_>) -> Vec<OsString> {
    let mut args = Vec::from_iter(common(kind, build).into_iter().map(OsString::from));
    let base = build
        .base
        .map(|base| format!("--build-arg={BASE_ARGUMENT}={base}").into());
    match build.source {
        Source::Steps(_) => {
            args.extend(base);
            args.push(match kind {
                // So that the image can serve as another build's --cache-from.
                Kind::Docker => "--build-arg=BUILDKIT_INLINE_CACHE=1".into(),
                _ => "--pull=never".into(),
            });
            args.extend(["--".into(), build.context.into()]);
        }
        Source::Dockerfile {
            file,
            target,
            args: values,
            options,
            label: (key, value),
        } => {
            args.extend([
                format!("--label={key}={value}").into(),
                "--file".into(),
                file.into(),
            ]);
            args.extend(target.map(|target| format!("--target={target}").into()));
            for (name, value) in values {
                args.push(format!("--build-arg={name}={value}").into());
            }
            args.extend(base);
            args.extend(options.iter().map(Into::into));
            // Without the dot, an engine takes some folder names for URLs.
            args.extend(["--".into(), Path::new(".").join(build.context).into()]);
        }
    }
    args
}

fn common(kind: Kind, build: &Build<'_>) -> Vec<String> {
    let mut args = vec![
        "build".to_owned(),
        "--force-rm".into(),
        format!("--tag={}", build.tag),
    ];
    if build.no_cache {
        args.push("--no-cache".into());
    }
    args.extend(
        build
            .cache_from
            .iter()
            .map(|image| format!("--cache-from={image}")),
    );
    args.extend(build.network.map(|network| format!("--network={network}")));
    args.extend(build.secrets.iter().map(|Secret { id, file }| match file {
        Some(file) => format!(
            "--secret=id={id},{}",
            csv_field(&format!("src={}", file.display()))
        ),
        None => format!("--secret=id={id},env={id}"),
    }));
    if kind == Kind::Podman {
        // It would hand the proxy variables to every step unasked.
        args.push("--http-proxy=false".into());
    }
    if build.proxy {
        // By name alone: a proxy's URL may hold a password.
        let set = PROXY_VARIABLES
            .iter()
            .filter(|name| std::env::var_os(name).is_some());
        args.extend(set.map(|name| format!("--build-arg={name}")));
    }
    args
}

/// The classic builder rejects BuildKit's flags, but ignores their variables.
pub(super) fn env(build: &Build<'_>) -> Vec<(&'static str, &'static str)> {
    // An attestation holds the time, which would give each build another ID.
    let mut env = vec![
        ("BUILDKIT_PROGRESS", "plain"),
        ("BUILDX_NO_DEFAULT_ATTESTATIONS", "1"),
    ];
    if !build.secrets.is_empty() {
        env.push(("DOCKER_BUILDKIT", "1"));
    }
    env
}

/// The whole command.
pub(super) fn words(kind: Kind, build: &Build<'_>) -> Vec<String> {
    let args = args(kind, build)
        .into_iter()
        .map(|arg| arg.to_string_lossy().into_owned());
    [kind.program().to_owned()]
        .into_iter()
        .chain(args)
        .collect()
}

/// The command for the log. A build argument's value may be a secret, and so may any of the
/// options.
pub(super) fn masked(kind: Kind, build: &Build<'_>) -> String {
    let (names, blanks): (Vec<_>, Vec<_>);
    let mut build = *build;
    if let Source::Dockerfile { args, options, .. } = &mut build.source {
        names = args
            .iter()
            .map(|(name, _)| (name.clone(), "…".to_owned()))
            .collect();
        blanks = vec!["…".to_owned(); options.len()];
        (*args, *options) = (&names, &blanks);
    }
    without_logins(&words(kind, &build).join(" "))
}

fn csv_field(text: &str) -> String {
    if text.contains([',', '"', '\n']) {
        format!("\"{}\"", text.replace('"', "\"\""))
    } else {
        text.to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_log_gets_no_value_of_a_build_argument_or_option() {
        let source = Source::Dockerfile {
            file: Path::new("Dockerfile"),
            target: None,
            args: &[("TOKEN".into(), "canary".into())],
            options: &["--build-arg".into(), "OTHER=canary".into()],
            label: ("owner", "us"),
        };
        let build = Build {
            source,
            base: Some("below"),
            context: Path::new("here"),
            tag: "made",
            no_cache: false,
            cache_from: &[],
            secrets: &[],
            proxy: false,
            network: None,
        };
        assert_eq!(
            words(Kind::Docker, &build)
                .concat()
                .matches("canary")
                .count(),
            2
        );
        assert_eq!(
            masked(Kind::Docker, &build),
            "docker build --force-rm --tag=made --label=owner=us --file Dockerfile \
             --build-arg=TOKEN=… --build-arg=BASE_IMAGE=below … … -- ./here"
        );
    }
}
