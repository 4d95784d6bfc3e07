//! Cargo's registries, and the sources that they replace.

use cofferdam_agent::HomeFile;
use cofferdam_diagnostic::Failure;
use cofferdam_spec::{HOME, Step, When};
use toml::{Table, Value};

use super::{Reader, split_login};

const FILE: &str = ".config/cofferdam/cargo.toml";

pub(super) fn read(reader: &mut Reader<'_>) -> Result<(), Failure> {
    let folder = (reader.variable)("CARGO_HOME").unwrap_or(".cargo".into());
    let settings = Value::from(reader.table(&format!("{folder}/config.toml"))?);
    let credentials = Value::from(reader.table(&format!("{folder}/credentials.toml"))?);
    let each = |table: &str| {
        settings
            .get(table)
            .and_then(Value::as_table)
            .into_iter()
            .flatten()
    };
    let text = |table: &Value, key: &str| Some(table.get(key)?.as_str()?.to_owned());

    let mut registries = Table::new();
    for (name, own) in each("registries") {
        let variable = |key: &str| {
            (reader.variable)(
                &format!("CARGO_REGISTRIES_{name}_{key}")
                    .to_uppercase()
                    .replace('-', "_"),
            )
        };
        let Some(index) = variable("index").or(text(own, "index")) else {
            continue;
        };
        let stored = credentials
            .get("registries")
            .and_then(|all| text(all.get(name)?, "token"));
        let token = variable("token").or(stored).or(text(own, "token"));
        let (index, login) = split_login(&index);
        let placeholder = reader.admit(&index, token.or(login))?;
        let mut inside = Table::from_iter([("index".into(), index.into())]);
        if let Some(placeholder) = placeholder {
            inside.extend([
                ("token".to_owned(), placeholder.into()),
                ("credential-provider".to_owned(), Value::from("cargo:token")),
            ]);
        }
        registries.insert(name.clone(), inside.into());
    }
    let mut sources = Table::new();
    for (name, own) in each("source") {
        let mut inside = Table::from_iter(
            text(own, "replace-with").map(|it| ("replace-with".into(), it.into())),
        );
        if let Some((url, _)) = text(own, "registry").as_deref().map(split_login) {
            reader.admit(&url, None)?;
            inside.insert("registry".into(), url.into());
        }
        sources.extend((!inside.is_empty()).then(|| (name.clone(), Value::from(inside))));
    }
    let all = Table::from_iter([
        ("registries".into(), registries.into()),
        ("source".into(), sources.into()),
    ]);
    reader
        .found
        .files
        .push(HomeFile::new(FILE, all.to_string()));
    Ok(())
}

/// Cargo looks in every folder above a project's, wherever the image has put its own home.
pub(crate) fn link_step() -> Step {
    let script = format!("mkdir -p /.cargo && ln -sf {HOME}/{FILE} /.cargo/config.toml");
    Step {
        label: "giving Cargo your registries".into(),
        when: When::Create,
        as_root: true,
        optional: false,
        commands: vec![["/bin/sh", "-c", &script].map(Into::into).into()],
    }
}
