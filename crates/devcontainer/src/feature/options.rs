//! Turns a Feature's options into the variables that its `install.sh` reads.

use indexmap::IndexMap;

use super::{Metadata, option_text};

/// Values by option id, in written order.
pub type Options = IndexMap<String, String>;

#[derive(Debug, thiserror::Error)]
pub enum OptionError {
    #[error("the options `{first}` and `{second}` both map to the variable {variable}")]
    Collision {
        first: String,
        second: String,
        variable: String,
    },
    #[error("the option `{0}` holds a NUL character, which no variable can")]
    Nul(String),
    #[error("an option has an empty name")]
    Unnamed,
}

/// The specification's rule: `my-opt.x` becomes `MY_OPT_X`, and `1_2x` becomes `_X`.
pub fn variable_name(option: &str) -> String {
    let safe: String = option
        .chars()
        .map(|c| {
            if c.is_ascii_alphanumeric() {
                c.to_ascii_uppercase()
            } else {
                '_'
            }
        })
        .collect();
    match safe.trim_start_matches(|c: char| c.is_ascii_digit() || c == '_') {
        rest if rest.len() < safe.len() => format!("_{rest}"),
        _ => safe,
    }
}

/// The declared options in their order, then the undeclared. One with neither value nor default is
/// left unset.
pub fn variables(
    metadata: &Metadata,
    given: &Options,
) -> Result<IndexMap<String, String>, OptionError> {
    let undeclared = given
        .keys()
        .filter(|option| !metadata.options.contains_key(*option));
    let mut owners = IndexMap::new();
    let mut variables = IndexMap::new();
    for option in metadata.options.keys().chain(undeclared) {
        let variable = variable_name(option);
        if variable.is_empty() {
            return Err(OptionError::Unnamed);
        }
        if let Some(first) = owners.insert(variable.clone(), option) {
            return Err(OptionError::Collision {
                first: first.clone(),
                second: option.clone(),
                variable,
            });
        }
        let default = || option_text(metadata.options.get(option)?.default.as_ref()?);
        match given.get(option).cloned().or_else(default) {
            Some(value) if value.contains('\0') => return Err(OptionError::Nul(option.clone())),
            Some(value) => {
                variables.insert(variable, value);
            }
            None => {}
        }
    }
    Ok(variables)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_follow_the_specification() {
        for (option, variable) in [
            ("my-opt.x", "MY_OPT_X"),
            ("1_2x", "_X"),
            ("__u", "_U"),
            ("größe", "GR__E"),
        ] {
            assert_eq!(variable_name(option), variable);
        }
    }

    #[test]
    fn given_values_replace_defaults_and_a_shared_variable_is_refused() {
        let metadata = Metadata::sample(
            r#"{"id": "a", "options": {"on": {"type": "boolean", "default": true},
                "a-b": {"type": "string", "default": "x"}, "bare": {"type": "string"}}}"#,
        )
        .unwrap();
        let given = |pairs: &[(&str, &str)]| {
            pairs
                .iter()
                .map(|&(k, v)| (k.to_owned(), v.to_owned()))
                .collect()
        };
        let found = variables(&metadata, &given(&[("extra", "1"), ("a-b", "")])).unwrap();
        assert_eq!(
            found.as_slice(),
            given(&[("ON", "true"), ("A_B", ""), ("EXTRA", "1")]).as_slice()
        );
        assert!(matches!(
            variables(&metadata, &given(&[("a.b", "")])),
            Err(OptionError::Collision { .. })
        ));
        assert!(matches!(
            variables(&metadata, &given(&[("on", "\0")])),
            Err(OptionError::Nul(_))
        ));
    }
}
