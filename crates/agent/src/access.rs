//! Decides how an agent reaches its model.

use crate::error::ProfileError;
use crate::profile::{Key, Profile};

#[derive(Debug, PartialEq)]
pub(crate) enum Access<'a> {
    /// The user's options provide for it, by this key if by any of the profile's.
    Given(Option<&'a Key>),
    /// The user passes a variable that gives it a model in another way.
    Keyless,
    /// These are exported on the host, and stay there.
    Brokered(Vec<&'a Key>),
    Login,
}

/// The most deliberate of the user's choices wins: an option, an exported key, a stored login.
pub(crate) fn choose(
    profile: &Profile,
    given: impl Fn(&str) -> bool,
    exported: impl Fn(&str) -> bool,
    logged_in: bool,
) -> Result<Access<'_>, ProfileError> {
    let key = profile.keys.iter().find(|key| given(&key.variable));
    if key.is_some() {
        return Ok(Access::Given(key));
    }
    if profile.keyless.iter().any(|name| given(name)) {
        return Ok(Access::Keyless);
    }
    if profile.keys.is_empty() && profile.login.is_none() {
        return Ok(Access::Given(None));
    }
    let mut brokered: Vec<&Key> = Vec::new();
    for key in profile.keys.iter().filter(|key| exported(&key.variable)) {
        if brokered.iter().all(|earlier| earlier.host != key.host) {
            brokered.push(key);
        }
    }
    match (brokered.is_empty(), logged_in) {
        (false, _) => Ok(Access::Brokered(brokered)),
        (true, true) => Ok(Access::Login),
        (true, false) => Err(ProfileError::MissingKey {
            agent: profile.name.clone(),
            variables: profile
                .keys
                .iter()
                .map(|key| key.variable.clone())
                .collect(),
            can_log_in: profile.login.is_some(),
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_option_beats_an_exported_key_which_beats_a_login() {
        let profile = Profile::parse(
            "program = 'p'\nfeature = 'f'\nkeyless = ['CLOUD']\nlogin = { args = [], file = 'f' }\nkeys = [
                { variable = 'A', host = 'one', header = 'h' },
                { variable = 'B', host = 'one', header = 'h' },
                { variable = 'C', host = 'two', header = 'h' },
            ]",
        )
        .unwrap();
        let [a, b, c] = [0, 1, 2].map(|index| &profile.keys[index]);
        let with = |given: &str, exported: &str, logged_in| {
            choose(
                &profile,
                |name| given == name,
                |name| exported.split(' ').any(|it| it == name),
                logged_in,
            )
            .ok()
        };
        assert_eq!(with("B", "A", true), Some(Access::Given(Some(b))));
        assert_eq!(with("CLOUD", "A", true), Some(Access::Keyless));
        assert_eq!(with("", "A B C", true), Some(Access::Brokered(vec![a, c])));
        assert_eq!(with("", "CLOUD", true), Some(Access::Login));
        assert_eq!(with("", "CLOUD", false), None);
    }
}
