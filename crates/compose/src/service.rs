//! Reads one service of the merged tree.

mod build;
mod environment;
mod flags;
mod mounts;
mod network;
mod ports;
mod process;

pub(crate) use network::Aliases;

use crate::declared::Declared;
use crate::error::Result;
use crate::field::Field;
use crate::reader::Reader;
use crate::reader::variables::Scope;
use crate::{Restart, Service};

const SILENT: &[&str] = &[
    "annotations",
    "attach",
    "develop",
    "expose",
    "init",
    "labels",
    "logging",
    "pull_policy",
    "stdin_open",
    "tty",
];

pub(crate) fn read(
    reader: &mut Reader,
    declared: &Declared,
    name: &str,
    field: &Field,
    aliases: &mut Aliases,
) -> Result<Service> {
    let mut fields = field.fields()?;
    fields.ignore(SILENT);
    let image = |it: &str| (!it.starts_with('-')).then(|| it.to_owned());
    let mut service = Service {
        image: reader.parsed(
            fields.take("image"),
            "an image's name, which cannot start with `-`",
            image,
        )?,
        build: build::read(reader, fields.take("build"))?,
        entrypoint: process::words(reader, fields.take("entrypoint"))?,
        command: process::words(reader, fields.take("command"))?,
        environment: environment::read(reader, &mut fields)?,
        user: reader.optional(fields.take("user"))?,
        working_dir: reader.optional(fields.take("working_dir"))?,
        mounts: mounts::read(reader, declared, &mut fields)?,
        ports: ports::read(reader, fields.items("ports")?)?,
        healthcheck: process::healthcheck(reader, fields.fields("healthcheck")?)?,
        profiles: reader.texts(fields.items("profiles")?)?,
        restart: restart(reader, fields.take("restart"))?,
        stop_signal: reader.optional(fields.take("stop_signal"))?,
        stop_grace_period: reader.duration(fields.take("stop_grace_period"), Scope::Project)?,
        flags: flags::read(reader, &mut fields)?,
        ..Service::default()
    };
    network::Ties {
        reader,
        declared,
        service: &mut service,
        aliases,
    }
    .read(name, &mut fields)?;
    reader.finish(fields)?;
    Ok(service)
}

fn restart(reader: &mut Reader, field: Option<Field>) -> Result<Restart> {
    let Some(field) = field else {
        return Ok(Restart::Never);
    };
    match reader.text(&field)?.as_str() {
        "" | "no" => Ok(Restart::Never),
        "always" | "unless-stopped" => Ok(Restart::Always),
        "on-failure" => Ok(Restart::OnFailure),
        text if text.starts_with("on-failure:") => {
            let count = field.child("max-retries", field.node);
            reader.no_effect(&count, "it is taken as plain `on-failure`")?;
            Ok(Restart::OnFailure)
        }
        _ => Err(field.invalid("`no`, `always`, `on-failure` or `unless-stopped`")),
    }
}
