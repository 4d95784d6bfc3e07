//! What a Dockerfile takes from outside itself: images, and files of its context.

use std::collections::HashMap;

use indexmap::IndexMap;
use parse_dockerfile::{Flag, Instruction, Source};

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Needs {
    /// The image that the target stage descends from.
    pub(crate) base: String,
    /// Every image that a stage starts from.
    pub(crate) images: Vec<String>,
    /// Patterns for the files that it copies or mounts.
    pub(crate) sources: Vec<String>,
    /// What reaches beyond an ordinary build: flags of `RUN`, and a program of its own to read the file.
    pub(crate) entitlements: Vec<String>,
}

pub(crate) fn needs(
    text: &str,
    args: &IndexMap<String, String>,
    target: Option<&str>,
) -> Result<Needs, String> {
    let dockerfile = parse_dockerfile::parse(text).map_err(|error| error.to_string())?;
    let mut values = HashMap::new();
    for declared in dockerfile.global_args().flat_map(|arg| shlex::split(&arg.arguments.value)).flatten() {
        let (name, default) = declared.split_once('=').unwrap_or((&declared, ""));
        values.insert(name.to_owned(), args.get(name).cloned().unwrap_or_else(|| expand(default, &values)));
    }
    let (mut needs, mut stages) = (Needs::default(), HashMap::<String, String>::new());
    let directive = dockerfile.parser_directives.syntax.as_ref().map(|syntax| syntax.value.value);
    for frontend in directive.into_iter().chain(args.get("BUILDKIT_SYNTAX").map(String::as_str)) {
        let name = frontend.trim_start_matches("docker.io/").split([':', '@']).next();
        needs
            .entitlements
            .extend((name != Some("docker/dockerfile")).then(|| format!("# syntax={frontend}")));
    }
    for stage in dockerfile.stages() {
        let from = expand(&stage.from.image.value.replace('"', ""), &values);
        needs.base = stages.get(&from.to_lowercase()).cloned().unwrap_or(from);
        if !needs.images.contains(&needs.base) {
            needs.images.push(needs.base.clone());
        }
        if let Some((_, name)) = &stage.from.as_ {
            stages.insert(name.value.to_lowercase(), needs.base.clone());
        }
        stage.instructions.iter().for_each(|instruction| needs.add(instruction));
        // No builder runs the stages after the target.
        if target.is_some_and(|target| stages.contains_key(&target.to_lowercase())) {
            return Ok(needs);
        }
    }
    target.map_or(Ok(needs), |target| Err(format!("it has no stage named `{target}`")))
}

impl Needs {
    fn add(&mut self, instruction: &Instruction<'_>) {
        let pair = |flag: &Flag<'_>| {
            (
                flag.name.value.to_string(),
                flag.value.as_ref().map_or("", |value| &value.value).replace(['"', '\''], ""),
            )
        };
        let (flags, sources) = match instruction {
            Instruction::Copy(copy) => (&copy.options, &copy.src[..]),
            Instruction::Add(add) => (&add.options, &add.src[..]),
            Instruction::Run(run) => (&run.options, &[][..]),
            Instruction::Onbuild(trigger) => return self.add(&trigger.instruction),
            _ => return,
        };
        for (name, value) in flags.iter().map(pair) {
            let field = |keys: &[&str]| {
                value
                    .split(',')
                    .filter_map(|field| field.split_once('='))
                    .find(|(key, _)| keys.contains(key))
                    .map(|f| f.1)
            };
            match name.as_str() {
                "from" => return,
                "mount"
                    if field(&["type"]).is_none_or(|kind| kind == "bind") && field(&["from"]).is_none() =>
                {
                    self.add_source(field(&["source", "src"]).unwrap_or("."));
                }
                "network" | "security" if !matches!(value.as_str(), "none" | "default" | "sandbox") => {
                    self.entitlements.push(format!("RUN --{name}={value}"));
                }
                _ => {}
            }
        }
        for source in sources {
            match source {
                Source::Path(path) if !path.value.contains("://") && !path.value.starts_with("git@") => {
                    self.add_source(path.value.trim_matches(['"', '\'']));
                }
                _ => {}
            }
        }
    }

    /// A variable may stand for any path, so the folder before it is taken whole.
    fn add_source(&mut self, source: &str) {
        let known = source
            .split_once('$')
            .map(|(before, _)| before.rsplit_once('/').map_or(".", |(folder, _)| folder));
        self.sources.push(known.unwrap_or(source).to_owned());
    }
}

/// Expands `$NAME`, `${NAME}`, `${NAME:-word}` and `${NAME:+word}`.
fn expand(text: &str, values: &HashMap<String, String>) -> String {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once('$') {
        let bare = after.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(after.len());
        let braced = after.strip_prefix('{').and_then(|inner| inner.split_once('}'));
        let (inside, next) = braced.unwrap_or_else(|| after.split_at(bare));
        let (name, modifier) = inside.split_once(':').unwrap_or((inside, ""));
        let value = values.get(name).map_or("", String::as_str);
        expanded.push_str(before);
        expanded.push_str(&match (modifier.split_at_checked(1), value.is_empty()) {
            (Some(("-", word)), true) | (Some(("+", word)), false) => expand(word, values),
            _ => value.to_owned(),
        });
        rest = next;
    }
    expanded + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "ARG V=\"1\" R\nARG IMAGE=${R:-reg}/img:$V\nFROM ${IMAGE} AS Dev\r\n\
        COPY --chown=1 a.txt \\\n  lib/*.sh /x/\nADD https://h.example/f conf/${V}.d /y/\n\
        RUN --mount=type=bind,source=m,target=/m --mount=type=cache,target=/c --network=host true\n\
        RUN <<EOF\nFROM not-a-stage\nEOF\nFROM dev AS more\nCOPY --from=dev /x /x\nFROM other\n";

    #[test]
    fn stages_arguments_and_sources_are_followed() {
        let args = IndexMap::from([("V".to_owned(), "2".to_owned())]);
        let found = needs(TEXT, &args, Some("more")).unwrap();
        assert_eq!(found.base, "reg/img:2");
        assert_eq!(found.images, ["reg/img:2"]);
        assert_eq!(found.sources, ["a.txt", "lib/*.sh", "conf", "m"]);
        assert_eq!(found.entitlements, ["RUN --network=host"]);
        assert_eq!(needs(TEXT, &args, None).unwrap().base, "other");
        assert!(needs(TEXT, &args, Some("absent")).unwrap_err().contains("`absent`"));
    }

    #[test]
    fn only_dockers_own_frontend_needs_no_grant() {
        let asks = |syntax: &str| needs(&format!("# syntax={syntax}\nFROM a\n"), &IndexMap::new(), None);
        assert!(asks("docker.io/docker/dockerfile:1.7-labs").unwrap().entitlements.is_empty());
        assert_eq!(asks("docker/dockerfile-x:1").unwrap().entitlements, ["# syntax=docker/dockerfile-x:1"]);
    }
}
