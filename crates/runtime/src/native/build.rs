//! Installs each Feature in a container of its own, whose layer becomes the image's next.

use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use cofferdam_depot::Stored;
use cofferdam_devcontainer::render::{CONTEXT_FOLDER, INSTALL_FOLDER, LAUNCHER_FILE};
use cofferdam_store::digest;
use cofferdam_wire::native::{self, End, Ids, Share, Shared};
use cofferdam_wire::{GUEST_PATH, Job, OWN_FOLDER};
use serde_json::json;

use super::Native;
use super::errand::{self, Errand};
use super::sweeper::Sweeper;
use crate::builder::{Build, BuildError, Image, Install, Progress, Secret, Step, Steps};
use crate::error::EngineError;

type Result<T> = std::result::Result<T, BuildError>;

const FEATURE: &str = "/.cofferdam/feature";
const APT_SETTINGS: &str = "/.cofferdam/apt.conf";
const SECRETS: &str = "/run/secrets";
/// An engine mounts these, so no step's change to them lasts.
const NOT_KEPT: [&str; 5] = [
    OWN_FOLDER,
    SECRETS,
    "/etc/hosts",
    "/etc/hostname",
    "/etc/resolv.conf",
];
const USUAL_PATH: &str = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

impl Native {
    pub(super) fn build_steps(
        &self,
        build: &Build<'_>,
        steps: &Steps<'_>,
        mut image: Stored,
        limit: Duration,
        report: &dyn Fn(Progress),
    ) -> Result<Stored> {
        steps.render()?;
        let _sweeper = Sweeper::of(build.context)?;
        let (depot, began) = (self.depot(), Instant::now());
        let Image {
            mut env,
            mut labels,
            ..
        } = Image::configured(&image.config["config"]);
        if env.iter().all(|it| !it.starts_with("PATH=")) {
            env.insert(0, USUAL_PATH.into());
        }
        if !image.config["config"].is_object() {
            image.config =
                json!({"architecture": image.config["architecture"], "os": "linux", "config": {}});
        }
        for (index, install) in steps.installs.iter().enumerate() {
            for (name, value) in install.container_env {
                let value = expand(value, &env);
                set(&mut env, name, &value);
            }
            image.config["config"]["Env"] = json!(env);
            let recipe = json!([
                image.layers,
                env,
                steps.secrets,
                inputs(build.context, install)?
            ])
            .to_string();
            let cached = depot.layer(&recipe).filter(|_| !build.no_cache);
            let step = Step::Install(index);
            report(if cached.is_some() {
                Progress::Cached(step)
            } else {
                Progress::Running(step)
            });
            let installed = || {
                let draft = depot.draft().map_err(EngineError::from)?;
                let left = limit.saturating_sub(began.elapsed());
                self.install(build, install, &image, draft.path(), left, report)
                    .map_err(|error| at_step(error, index))?;
                Ok::<_, BuildError>(
                    depot
                        .commit(draft, native::LAYER, &recipe)
                        .map_err(EngineError::from)?,
                )
            };
            let key = cached.map_or_else(installed, Ok)?;
            image.layers.push(key);
        }
        for (name, value) in &steps.env {
            set(&mut env, name, value);
        }
        labels.extend(
            steps
                .labels
                .iter()
                .map(|(key, value)| ((*key).into(), (*value).into())),
        );
        let config = &mut image.config["config"];
        (config["Env"], config["Labels"], config["User"]) =
            (json!(env), json!(labels), json!(steps.user));
        if let Some(workdir) = steps.workdir {
            config["WorkingDir"] = workdir.into();
        }
        Ok(depot
            .add(image.config, image.layers)
            .map_err(EngineError::from)?)
    }

    fn install(
        &self,
        build: &Build<'_>,
        install: &Install<'_>,
        image: &Stored,
        folder: &Path,
        limit: Duration,
        report: &dyn Fn(Progress),
    ) -> Result<()> {
        let mut blueprint = self.blueprint(Some(image), &errand::rights());
        blueprint.end = End::Without(NOT_KEPT.map(Into::into).into());
        let mut share = |source: PathBuf, target: PathBuf| {
            blueprint.shares.push(Share {
                source: Shared::Host(source),
                target,
                read_only: true,
            });
        };
        share(
            build.context.join(CONTEXT_FOLDER).join(install.folder),
            FEATURE.into(),
        );
        // The store is private, and the launcher removes this also if we are killed.
        let own = folder.join(native::GIVEN);
        fs_err::create_dir(&own)?;
        for Secret { id, file } in build.secrets {
            let copy = own.join(id);
            match file {
                Some(file) => fs_err::write(&copy, fs_err::read(file)?)?,
                None => fs_err::write(
                    &copy,
                    std::env::var_os(id).unwrap_or_default().as_encoded_bytes(),
                )?,
            }
            share(copy, Path::new(SECRETS).join(id));
        }
        if *self.ids() == Ids::Own {
            // apt checks that it has become its own user.
            fs_err::write(own.join(".apt"), "APT::Sandbox::User \"root\";\n")?;
            share(own.join(".apt"), APT_SETTINGS.into());
            blueprint.env.push(format!("APT_CONFIG={APT_SETTINGS}"));
        }
        let errand = Errand::start(
            self,
            folder,
            blueprint,
            build.network != Some("none"),
            limit,
        )?;
        let run = |argv: &[&str], input: &mut dyn Read| {
            let job = Job {
                argv: argv.iter().map(Into::into).collect(),
                cwd: "/".into(),
                ..Job::default()
            };
            errand.run(job, input, &|_, line| report(Progress::Output(line.into())))
        };
        for archive in install.archives {
            let file = io::BufReader::new(fs_err::File::open(build.context.join(&archive.file))?);
            let extract = [GUEST_PATH, native::ROLE, native::EXTRACT, &archive.target];
            run(&extract, &mut flate2::bufread::GzDecoder::new(file))?;
        }
        let script = r#"mkdir -p "${1%/*}" && cp -R "$0" "$1" && exec /bin/sh "$1/$2""#;
        let place = format!("{INSTALL_FOLDER}/{}", install.folder);
        run(
            &["/bin/sh", "-c", script, FEATURE, &place, LAUNCHER_FILE],
            &mut io::empty(),
        )
    }
}

fn at_step(error: BuildError, index: usize) -> BuildError {
    let step = Some(Step::Install(index));
    match error {
        BuildError::Failed { output, .. } => BuildError::Failed { step, output },
        BuildError::Late { output, .. } => BuildError::Late { step, output },
        other => other,
    }
}

/// A digest of each file that the step gets.
fn inputs(context: &Path, install: &Install<'_>) -> io::Result<Vec<String>> {
    let archives = install.archives.iter().map(|it| context.join(&it.file));
    let mut all = Vec::from_iter(install.archives.iter().map(|it| it.target.clone()));
    for top in archives.chain([context.join(CONTEXT_FOLDER).join(install.folder)]) {
        for entry in walkdir::WalkDir::new(top).sort_by_file_name() {
            let (entry, mut content) = (entry?, Vec::new());
            if entry.file_type().is_symlink() {
                content = fs_err::read_link(entry.path())?
                    .into_os_string()
                    .into_encoded_bytes();
            } else if entry.file_type().is_file() {
                content = fs_err::read(entry.path())?;
            }
            let name = entry.path().strip_prefix(context).unwrap_or(entry.path());
            all.push(format!(
                "{name:?} {:o} {}",
                entry.metadata()?.mode(),
                digest(content, 64)
            ));
        }
    }
    Ok(all)
}

fn set(env: &mut Vec<String>, name: &str, value: &str) {
    let pair = format!("{name}={value}");
    match env.iter_mut().find(|it| it.split('=').next() == Some(name)) {
        Some(known) => *known = pair,
        None => env.push(pair),
    }
}

/// As a Dockerfile's `ENV` does: `$NAME`, `${NAME}`, `${NAME:-word}` and `${NAME:+word}`.
fn expand(text: &str, env: &[String]) -> String {
    let value = |name: &str| {
        env.iter()
            .find_map(|it| it.strip_prefix(name)?.strip_prefix('='))
            .unwrap_or_default()
    };
    let (mut done, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once('$') {
        done += before;
        let mut depth = 0;
        let closes = |c: char| {
            depth += i32::from(c == '{') - i32::from(c == '}');
            depth == 0
        };
        let bare = after
            .find(|c: char| !c.is_ascii_alphanumeric() && c != '_')
            .unwrap_or(after.len());
        let (inside, next) = match after.find(closes).filter(|_| after.starts_with('{')) {
            Some(end) => (&after[1..end], &after[end + 1..]),
            None => after.split_at(bare),
        };
        done += &match inside.split_once(':') {
            None if inside.is_empty() => "$".into(),
            Some((name, form)) => match (form.split_at_checked(1), value(name)) {
                (Some(("-", word)), "") => expand(word, env),
                (Some(("+", word)), set) if !set.is_empty() => expand(word, env),
                (_, set) => set.into(),
            },
            None => value(inside).into(),
        };
        rest = next;
    }
    done + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_expand_as_in_a_dockerfile() {
        let env = ["PATH=/bin".into(), "EMPTY=".into()];
        let written = "/a:$PATH:${PATH}x ${EMPTY:-d} ${PATH:+:${PATH}} ${NONE:+n}$NONE $ 5$";
        assert_eq!(expand(written, &env), "/a:/bin:/binx d :/bin  $ 5$");
    }
}
