//! `build`.

use super::environment::assignments;
use crate::error::Result;
use crate::field::{Field, Fields};
use crate::reader::Reader;
use crate::reader::variables::Scope;
use crate::{Build, paths};

pub(super) fn read(reader: &mut Reader, field: Option<Field>) -> Result<Option<Build>> {
    let Some(field) = field else { return Ok(None) };
    let mut fields = field.fields()?;
    fields.ignore(&["labels"]);
    if let Some(inline) = fields.take("dockerfile_inline") {
        reader.no_effect(&inline, "nothing is built unless the Dockerfile is a file")?;
        return Ok(None);
    }
    let context = match fields.take("context") {
        Some(context) => {
            let text = reader.text_in(&context, Scope::BuildPath)?;
            if paths::is_remote(&text) {
                reader.no_effect(
                    &context,
                    "a remote context is never fetched, so nothing is built",
                )?;
                return Ok(None);
            }
            reader.path(&context, &context.node.origin.folder, &text)?
        }
        None => Some(reader.folder.clone()),
    };
    let Some(context) = context else {
        return Ok(None);
    };
    let dockerfile = match fields.take("dockerfile") {
        Some(file) => match reader.text_in(&file, Scope::BuildPath)?.as_str() {
            "" => Some(context.join("Dockerfile")),
            text => reader.path(&file, &context, text)?,
        },
        None => Some(context.join("Dockerfile")),
    };
    let Some(dockerfile) = dockerfile else {
        return Ok(None);
    };
    let args = assignments(reader, fields.entries("args")?, Scope::Project)?;
    let build = Build {
        context,
        dockerfile,
        target: reader.optional(fields.take("target"))?,
        args: args
            .into_iter()
            .filter_map(|(name, value)| Some((name, value?)))
            .collect(),
        cache_from: reader.texts(fields.items("cache_from")?)?,
        options: options(reader, &mut fields)?,
    };
    reader.finish(fields)?;
    Ok(Some(build))
}

fn options(reader: &mut Reader, fields: &mut Fields) -> Result<Vec<String>> {
    let network = reader.optional(fields.take("network"))?;
    let mut options = Vec::from_iter(network.map(|it| format!("--network={it}")));
    for (key, option) in [("no_cache", "--no-cache=true"), ("pull", "--pull=true")] {
        if reader.is_true(fields.take(key))? {
            options.push(option.into());
        }
    }
    Ok(options)
}
