//! Makes each of a profile's files from the user's own, and from what the profile sets.

use serde_json::Value;

use crate::commands::{Fitter, Need};
use crate::copied::Copier;
use crate::document::{self, Format};
use crate::error::ProfileError;
use crate::home::{Content, HomeFile};
use crate::imports;
use crate::profile::{File, HomePath};

pub(crate) type Values = Vec<(&'static str, String)>;

/// One pass, so that a value which looks like `${name}` stays as it is.
pub(crate) fn expand(text: &str, values: &Values) -> String {
    let mut parts = text.split("${");
    let mut expanded = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let known = values
            .iter()
            .find_map(|(name, value)| Some((value, part.strip_prefix(name)?.strip_prefix('}')?)));
        expanded.extend(known.map_or(["${", part], |(value, rest)| [value, rest]));
    }
    expanded
}

/// `repositories` are those of `--repo`.
pub(crate) fn render(
    file: &File,
    values: &Values,
    repositories: &[Value],
    copier: &mut Copier<'_>,
    needs: &mut Vec<Need>,
) -> Result<Option<HomeFile>, ProfileError> {
    let HomePath(path) = &file.path;
    let (None, Some(format)) = (&file.text, Format::of(path)) else {
        let mut bytes = copier.take(path);
        if !bytes.is_empty() {
            bytes.extend(b"\n\n");
        }
        bytes.extend(expand(file.text.as_deref().unwrap_or_default(), values).bytes());
        return Ok(Some(HomeFile::new(path, bytes)));
    };
    let HomePath(source) = file.from.as_ref().unwrap_or(&file.path);
    let own = if file.denies {
        let path = copier.home.join(source);
        copier
            .settings(source)
            .map_err(|why| ProfileError::Settings { path, why })?
    } else if [&file.keep, &file.commands, &file.paths]
        .iter()
        .all(|it| it.is_empty())
        && file.needs.is_none()
    {
        Default::default()
    } else {
        copier.settings_or_none(source)
    };
    if file
        .needs
        .as_ref()
        .is_some_and(|name| !own.contains_key(name))
    {
        return Ok(None);
    }
    for (name, way) in file.left.iter().filter(|(name, _)| own.contains_key(*name)) {
        copier.notices.push(format!(
            "`{name}` of ~/{} stays on the host: {way}",
            source.display()
        ));
    }
    let mut settings = document::pick(&own, &file.keep);
    let mut commands = document::pick(&own, &file.commands);
    if file
        .commands_off
        .as_ref()
        .is_some_and(|name| own.get(name) == Some(&true.into()))
    {
        commands.clear();
    }
    Fitter {
        copier,
        needs,
        file: source,
    }
    .fit_all("", &mut commands);
    document::merge(&mut settings, &commands);
    document::merge(
        &mut settings,
        &imports::relocate(
            copier,
            source.parent().unwrap_or(source),
            document::pick(&own, &file.paths),
        ),
    );
    let lists = [("${repositories}", repositories.to_vec())];
    document::join(
        &mut settings,
        &document::map_text(&file.set, &|text| expand(text, values), &lists),
    );
    Ok(Some(HomeFile {
        path: path.clone(),
        content: Content::Settings(format, settings),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_known_names_are_expanded_and_only_once() {
        let values = vec![
            ("workspace", "/a/${key}".to_owned()),
            ("key", "k".to_owned()),
            ("key_end", "e".to_owned()),
        ];
        assert_eq!(
            expand("${workspace} ${key}${key_end} ${HOME} $key ${", &values),
            "/a/${key} ke ${HOME} $key ${"
        );
    }
}
