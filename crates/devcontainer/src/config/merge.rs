//! The specification's rules for merging a base image's label, the Features and the configuration.

use indexmap::IndexMap;

use super::{Hook, Lifecycle, Metadata, Mount, Port, Probe, RunArg, Settings};

/// One party's metadata. The origin names that party to the user.
#[derive(Debug, Clone)]
pub struct Entry {
    pub origin: String,
    pub metadata: Metadata,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Sourced<'a, T> {
    pub origin: &'a str,
    pub value: T,
}

/// Entries in rising precedence: the base image's, the Features in install order, the
/// configuration.
#[derive(Debug, Clone, Copy)]
pub struct Merged<'a>(pub &'a [Entry]);

impl<'a> Merged<'a> {
    /// What every entry lists, in order.
    pub fn all<I: IntoIterator>(
        self,
        list: impl Fn(&'a Metadata) -> I,
    ) -> Vec<Sourced<'a, I::Item>> {
        let of_entry = |entry: &'a Entry| {
            list(&entry.metadata).into_iter().map(|value| Sourced {
                origin: &entry.origin,
                value,
            })
        };
        self.0.iter().flat_map(of_entry).collect()
    }

    /// What the last entry to set it says.
    pub fn last<T>(self, scalar: impl Fn(&'a Metadata) -> Option<T>) -> Option<T> {
        self.0
            .iter()
            .rev()
            .find_map(|entry| scalar(&entry.metadata))
    }

    pub fn hooks(self, hook: Hook) -> Vec<Sourced<'a, &'a Lifecycle>> {
        self.all(|metadata| metadata.hook(hook))
    }

    /// The `runArgs` that `privileged`, `capAdd`, `securityOpt` and `hostRequirements.gpu` stand
    /// for.
    pub fn privileges(self) -> Vec<Sourced<'a, RunArg>> {
        let each = |flag: &str, values: &[String]| -> Vec<_> {
            values
                .iter()
                .map(|value| RunArg::new(flag, Some(value)))
                .collect()
        };
        let needs_gpu = |metadata: &Metadata| {
            metadata
                .host_requirements
                .get("gpu")
                .is_some_and(|gpu| gpu == true || gpu.is_object())
        };
        [
            self.all(|metadata| {
                metadata
                    .privileged
                    .then(|| RunArg::new("--privileged", None))
            }),
            self.all(|metadata| each("--cap-add", &metadata.cap_add)),
            self.all(|metadata| each("--security-opt", &metadata.security_opt)),
            self.all(|metadata| needs_gpu(metadata).then(|| RunArg::new("--gpus", Some("all")))),
        ]
        .concat()
    }

    /// The last for each target.
    pub fn mounts(self) -> Vec<Sourced<'a, &'a Mount>> {
        let by_target = self
            .all(|metadata| &metadata.mounts)
            .into_iter()
            .map(|mount| (&mount.value.target, mount));
        by_target
            .collect::<IndexMap<_, _>>()
            .into_values()
            .collect()
    }

    pub fn container_env(self) -> IndexMap<&'a str, Sourced<'a, &'a str>> {
        let all = self.all(|metadata| &metadata.container_env).into_iter();
        all.map(
            |Sourced {
                 origin,
                 value: (name, value),
             }| {
                (
                    &**name,
                    Sourced {
                        origin,
                        value: &*value.0,
                    },
                )
            },
        )
        .collect()
    }

    pub fn remote_env(self) -> IndexMap<&'a str, Sourced<'a, Option<&'a str>>> {
        let all = self.all(|metadata| &metadata.remote_env).into_iter();
        all.map(
            |Sourced {
                 origin,
                 value: (name, value),
             }| {
                (
                    &**name,
                    Sourced {
                        origin,
                        value: value.as_ref().map(|value| &*value.0),
                    },
                )
            },
        )
        .collect()
    }

    pub fn container_user(self) -> Option<&'a str> {
        self.last(|metadata| metadata.container_user.as_deref())
    }

    pub fn remote_user(self) -> Option<&'a str> {
        self.last(|metadata| metadata.remote_user.as_deref())
    }

    pub fn probe(self) -> Probe {
        self.last(|metadata| metadata.user_env_probe)
            .unwrap_or_default()
    }

    pub fn ports(self) -> Vec<Sourced<'a, &'a Port>> {
        self.all(|metadata| &metadata.forward_ports)
    }

    pub fn settings(self) -> Vec<Sourced<'a, &'a Settings>> {
        self.all(|metadata| [&metadata.customizations.cofferdam])
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn lists_add_up_and_the_last_scalar_wins() {
        let entry = |origin: &str, value| Entry {
            origin: origin.into(),
            metadata: serde_json::from_value(value).unwrap(),
        };
        let entries = [
            entry(
                "base",
                json!({"remoteUser": "a", "containerUser": "c", "onCreateCommand": "one",
                       "mounts": ["source=x,target=/t"], "remoteEnv": {"A": "1", "B": "2"}}),
            ),
            entry(
                "config",
                json!({"remoteUser": "b", "onCreateCommand": ["two"],
                       "mounts": ["source=y,target=/t"], "remoteEnv": {"A": null}}),
            ),
        ];
        let merged = Merged(&entries);
        assert_eq!(
            (merged.remote_user(), merged.container_user()),
            (Some("b"), Some("c"))
        );
        let hooks = merged.hooks(Hook::OnCreate);
        assert_eq!(
            hooks.iter().map(|hook| hook.origin).collect::<Vec<_>>(),
            ["base", "config"]
        );
        assert_eq!(
            merged
                .mounts()
                .iter()
                .map(|mount| &mount.value.source)
                .collect::<Vec<_>>(),
            ["y"]
        );
        assert_eq!(
            (
                merged.remote_env()["A"].value,
                merged.remote_env()["B"].value
            ),
            (None, Some("2"))
        );
    }
}
