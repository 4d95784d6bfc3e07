//! The container of a Feature's test.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use cofferdam_depot::Draft;
use cofferdam_wire::Job;
use cofferdam_wire::native::{Share, Shared};

use super::Native;
use super::errand::{self, Errand};
use crate::builder::{BuildError, Image, Test, TestContainer};
use crate::error::EngineError;

const SHARED: &str = "/.cofferdam/test";
/// The modes stay, since the test's user writes in the copy.
const COPY: &str = r#"umask 0 && exec cp -R "$0" "$1""#;

pub(super) struct Running<'a> {
    errand: Errand,
    _folder: Draft,
    user: String,
    workdir: PathBuf,
    output: &'a dyn Fn(&str),
}

pub(super) fn start<'a>(
    native: &Native,
    test: &Test<'_>,
    output: &'a dyn Fn(&str),
) -> Result<Running<'a>, BuildError> {
    if let Some(privilege) = test.privileges.first() {
        return Err(EngineError::NotNative {
            what: format!("a test's privilege, {privilege:?}"),
        }
        .into());
    }
    let image = native.stored(test.image_id)?;
    let mut blueprint = native.blueprint(Some(&image), &errand::rights());
    blueprint.env.extend(
        test.env
            .iter()
            .map(|(name, value)| format!("{name}={value}")),
    );
    blueprint.shares.push(Share {
        source: Shared::Host(test.folder.into()),
        target: SHARED.into(),
        read_only: true,
    });
    let folder = native.depot().draft().map_err(EngineError::from)?;
    let running = Running {
        errand: Errand::start(native, folder.path(), blueprint, true, test.limit)?,
        _folder: folder,
        user: test
            .user
            .map_or(Image::configured(&image.config["config"]).user, Into::into),
        workdir: format!("/{}", test.folder.file_name().unwrap_or_default().display()).into(),
        output,
    };
    let script = "for line; do (eval \"$line\") 2>&1; done; true";
    let entrypoints = ["/bin/sh", "-c", script, "sh"]
        .into_iter()
        .chain(test.entrypoints.iter().map(String::as_str));
    let job = |argv: Vec<&str>, user: &str| Job {
        argv: argv.into_iter().map(Into::into).collect(),
        cwd: "/".into(),
        user: Some(user.into()),
        ..Job::default()
    };
    running.show(job(entrypoints.collect(), &running.user))?;
    running.show(job(
        vec![
            "/bin/sh",
            "-c",
            COPY,
            SHARED,
            &running.workdir.to_string_lossy(),
        ],
        "0",
    ))?;
    Ok(running)
}

impl Running<'_> {
    fn job(&self, user: Option<&str>, argv: &[impl AsRef<str>]) -> Job {
        Job {
            argv: argv.iter().map(|it| it.as_ref().into()).collect(),
            cwd: self.workdir.clone(),
            user: Some(user.unwrap_or(&self.user).into()),
            ..Job::default()
        }
    }

    fn show(&self, job: Job) -> Result<(), BuildError> {
        self.errand
            .run(job, &mut io::empty(), &|_, line| (self.output)(line))
    }
}

impl TestContainer for Running<'_> {
    fn environment(&self) -> Result<BTreeMap<String, String>, BuildError> {
        let (job, lines) = (
            self.job(None, &["cat", "/proc/self/environ"]),
            RefCell::new(Vec::new()),
        );
        self.errand.run(job, &mut io::empty(), &|_, line| {
            lines.borrow_mut().push(line.to_owned())
        })?;
        let block = lines.take().join("\n");
        let pairs = block.split('\0').filter_map(|pair| pair.split_once('='));
        Ok(pairs
            .map(|(name, value)| (name.into(), value.into()))
            .collect())
    }

    fn run(&self, user: Option<&str>, argv: &[String]) -> Result<(), BuildError> {
        self.show(self.job(user, argv))
    }
}
