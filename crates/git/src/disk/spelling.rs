//! Names are bytes, and JSON and terminals take text. So a byte that is not UTF-8 is spelled as git
//! quotes it, `\351`, and so is a backslash, which no ref's name has. No two names share a spelling.

use std::borrow::Cow;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

pub(crate) fn spell(name: &[u8]) -> Cow<'_, str> {
    match str::from_utf8(name) {
        Ok(text) if !name.contains(&b'\\') => return text.into(),
        _ => {}
    }
    let mut text = String::new();
    for chunk in name.utf8_chunks() {
        text += &chunk.valid().replace('\\', r"\134");
        text.extend(chunk.invalid().iter().map(|byte| format!("\\{byte:o}")));
    }
    text.into()
}

/// The reverse of [`spell`].
pub(crate) fn bytes(spelled: &str) -> Cow<'_, [u8]> {
    let Some((first, rest)) = spelled.split_once('\\') else {
        return spelled.as_bytes().into();
    };
    let mut name = first.as_bytes().to_vec();
    for part in rest.split('\\') {
        let byte = part.get(..3).and_then(|it| u8::from_str_radix(it, 8).ok());
        let (byte, digits) = match byte {
            Some(byte @ (b'\\' | 0x80..)) => (byte, 3),
            _ => (b'\\', 0),
        };
        name.push(byte);
        name.extend(&part.as_bytes()[digits..]);
    }
    name.into()
}

/// As [`bytes`], for a path or an argument.
pub(crate) fn os(spelled: &str) -> OsString {
    OsString::from_vec(bytes(spelled).into_owned())
}

/// For a path that is only shown. One that is UTF-8 stays as it is.
pub(crate) fn shown(path: &[u8]) -> String {
    str::from_utf8(path).map_or_else(|_| spell(path).into_owned(), str::to_owned)
}

/// Stores a path, for `#[serde(with)]`.
pub(crate) mod path {
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serializer};

    pub(crate) fn serialize<S: Serializer>(path: &Path, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&super::spell(crate::disk::bytes_of(path)))
    }

    pub(crate) fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<PathBuf, D::Error> {
        Ok(super::os(&String::deserialize(from)?).into())
    }
}

/// Stores a list of paths.
pub(crate) mod paths {
    use std::path::PathBuf;

    use serde::{Deserialize, Deserializer, Serializer};

    pub(crate) fn serialize<S: Serializer>(paths: &[PathBuf], to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(
            paths
                .iter()
                .map(|it| super::spell(crate::disk::bytes_of(it))),
        )
    }

    pub(crate) fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<Vec<PathBuf>, D::Error> {
        let spelled = Vec::<String>::deserialize(from)?;
        Ok(spelled.iter().map(|it| super::os(it).into()).collect())
    }
}

/// Stores a map by path.
pub(crate) mod keys {
    use std::collections::BTreeMap;
    use std::path::PathBuf;

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub(crate) fn serialize<S: Serializer>(
        map: &BTreeMap<PathBuf, impl Serialize>,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        to.collect_map(
            map.iter()
                .map(|(path, it)| (super::spell(crate::disk::bytes_of(path)), it)),
        )
    }

    pub(crate) fn deserialize<'a, D: Deserializer<'a>, T: Deserialize<'a>>(
        from: D,
    ) -> Result<BTreeMap<PathBuf, T>, D::Error> {
        let spelled = BTreeMap::<String, T>::deserialize(from)?.into_iter();
        Ok(spelled
            .map(|(path, it)| (super::os(&path).into(), it))
            .collect())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), ..ProptestConfig::default() })]
        #[test]
        fn every_name_is_read_back(name in prop::collection::vec(prop::sample::select(&b"\\\\1345a\xc3\xa9\xe9\xff"[..]), 0..12)) {
            let spelled = spell(&name);
            prop_assert_eq!(&*bytes(&spelled), &name[..]);
        }
    }
}
