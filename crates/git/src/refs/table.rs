//! A repository's refs at one moment.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;

use super::names::{Head, Oid};
use super::packed::Packed;

pub(crate) const REF_LIMIT: u64 = 4 << 10;

#[derive(Debug, Clone, Default)]
pub(crate) struct Refs {
    pub(crate) packed: Arc<Packed>,
    /// These win over the packed ones. `None` stands for a deleted ref.
    pub(crate) loose: BTreeMap<String, Option<Oid>>,
    /// Such as `refs/remotes/origin/HEAD`, with their targets.
    pub(crate) symbolic: BTreeMap<String, String>,
    /// Files that hold no ref, with the reason.
    pub(crate) broken: BTreeMap<String, String>,
}

impl Refs {
    pub(crate) fn get(&self, name: &str) -> Option<&Oid> {
        match self.loose.get(name) {
            Some(value) => value.as_ref(),
            None if self.symbolic.contains_key(name) || self.broken.contains_key(name) => None,
            None => self.packed.get(name),
        }
    }

    /// Each ref's name and value, in no order.
    pub(crate) fn tips(&self) -> impl Iterator<Item = (&str, &str)> {
        let packed = self
            .packed
            .entries()
            .filter(|(name, _)| !self.loose.contains_key(*name));
        let loose = self
            .loose
            .iter()
            .filter_map(|(name, oid)| Some((name.as_str(), oid.as_ref()?.as_str())));
        packed.chain(loose)
    }

    pub(crate) fn set(&mut self, name: &str, value: Option<Oid>) {
        self.loose.insert(name.to_owned(), value);
    }

    pub(crate) fn resolve<'a>(&'a self, head: &'a Head) -> Option<&'a Oid> {
        match head {
            Head::Branch(name) => self.get(name),
            Head::Detached(oid) => Some(oid),
        }
    }

    /// The refs whose names start with `prefix`. One may come twice.
    pub(crate) fn under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a Oid)> {
        let range = (Bound::Included(prefix), Bound::Unbounded);
        let within = move |name: &&str| name.starts_with(prefix);
        let packed = self.packed.names_from(prefix).take_while(within);
        let loose = self
            .loose
            .range::<str, _>(range)
            .map(|(name, _)| name.as_str())
            .take_while(within);
        packed
            .chain(loose)
            .filter_map(|name| Some((name, self.get(name)?)))
    }

    /// Every ref that names an object, but for those in `except`.
    pub(crate) fn pack<'a>(&'a self, except: impl Iterator<Item = &'a String>) -> Arc<Packed> {
        let unpacked = self
            .loose
            .keys()
            .chain(self.symbolic.keys())
            .chain(self.broken.keys());
        let mut changes: BTreeMap<_, _> = unpacked
            .map(|name| (name.as_str(), self.get(name)))
            .collect();
        changes.extend(except.map(|name| (name.as_str(), None)));
        self.packed.with(&changes)
    }

    /// Whether a ref of this name could be made: git cannot hold both `a` and `a/b`.
    pub(crate) fn has_room_for(&self, name: &str) -> bool {
        let above = name.match_indices('/').map(|(end, _)| &name[..end]);
        above
            .chain([name])
            .all(|name| self.get(name).is_none() && !self.symbolic.contains_key(name))
            && self.under(&format!("{name}/")).next().is_none()
    }

    /// The names that have another value in `other`.
    pub(crate) fn differences(&self, other: &Self) -> BTreeSet<String> {
        let mut names: Vec<&str> = self
            .loose
            .keys()
            .chain(other.loose.keys())
            .map(String::as_str)
            .collect();
        if !Arc::ptr_eq(&self.packed, &other.packed) {
            names.extend(differing_keys(
                self.packed.entries(),
                other.packed.entries(),
            ));
        }
        names
            .into_iter()
            .filter(|name| self.get(name) != other.get(name))
            .map(str::to_owned)
            .collect()
    }
}

/// The keys that only one side has, or that have different values. Both must be sorted by key.
pub(crate) fn differing_keys<K: Ord, V: PartialEq>(
    one: impl IntoIterator<Item = (K, V)>,
    other: impl IntoIterator<Item = (K, V)>,
) -> Vec<K> {
    let (mut keys, mut others) = (Vec::new(), other.into_iter().peekable());
    for (key, value) in one {
        while let Some((earlier, _)) = others.next_if(|(other, _)| *other < key) {
            keys.push(earlier);
        }
        if others
            .next_if(|(other, _)| *other == key)
            .is_none_or(|(_, other)| other != value)
        {
            keys.push(key);
        }
    }
    keys.extend(others.map(|(key, _)| key));
    keys
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), ..ProptestConfig::default() })]
        #[test]
        fn one_pass_finds_every_difference(
            one in prop::collection::btree_map(0..12u8, 0..2u8, 0..10),
            other in prop::collection::btree_map(0..12u8, 0..2u8, 0..10),
        ) {
            let expected: Vec<u8> = (0..12).filter(|key| one.get(key) != other.get(key)).collect();
            prop_assert_eq!(differing_keys(&one, &other).into_iter().copied().collect::<Vec<_>>(), expected);
        }
    }
}
