//! What a Dockerfile takes from outside itself: images, and files of its context.

use std::collections::HashMap;

use indexmap::IndexMap;
use parse_dockerfile::{Flag, Instruction, Source};

use super::arguments::Arguments;

/// Each image costs a call of the engine, and each request a question.
const MAX_STAGES: usize = 256;
const MAX_ENTITLEMENTS: usize = 256;
const MAX_NAME: usize = 1024;
/// Each costs a pass over the file.
const MAX_DOCUMENT_LINES: usize = 256;

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Needs {
    /// The image that the target stage descends from.
    pub(crate) base: String,
    /// Every image that a stage starts from.
    pub(crate) images: Vec<String>,
    /// Patterns for the files that it copies or mounts.
    pub(crate) sources: Vec<String>,
    /// What reaches beyond an ordinary build: flags of `RUN`, and a program of its own to read the
    /// file.
    pub(crate) entitlements: Vec<String>,
}

pub(crate) fn needs(
    text: &str,
    args: &IndexMap<String, String>,
    target: Option<&str>,
) -> Result<Needs, String> {
    // BuildKit looks for directives below a shebang too.
    let text = if text.starts_with("#!") {
        text.split_once('\n').map_or("", |(_, rest)| rest)
    } else {
        text
    };
    let text = without_documents(text);
    let dockerfile = parse_dockerfile::parse(&text).map_err(|error| error.to_string())?;
    if dockerfile.stages().len() > MAX_STAGES {
        return Err(format!("it has more than {MAX_STAGES} stages"));
    }
    let mut values = Arguments::default();
    for declared in dockerfile
        .global_args()
        .flat_map(|arg| shlex::split(&arg.arguments.value))
        .flatten()
    {
        let (name, default) = declared
            .split_once('=')
            .map_or((&*declared, None), |(name, it)| (name, Some(it)));
        values.declare(name, args.get(name), default)?;
    }
    let (mut needs, mut stages) = (Needs::default(), HashMap::<String, String>::new());
    let directive = dockerfile
        .parser_directives
        .syntax
        .as_ref()
        .map(|syntax| syntax.value.value);
    for frontend in directive
        .into_iter()
        .chain(args.get("BUILDKIT_SYNTAX").map(String::as_str))
    {
        let name = frontend
            .trim_start_matches("docker.io/")
            .split([':', '@'])
            .next();
        if name != Some("docker/dockerfile") {
            needs.entitlements.push(format!("# syntax={frontend}"));
        }
    }
    // A stage after the target can be drawn in with `from=`.
    let instructions = dockerfile.stages().flat_map(|stage| stage.instructions);
    needs
        .entitlements
        .extend(instructions.flat_map(entitlements));
    if needs.entitlements.len() > MAX_ENTITLEMENTS {
        return Err(format!(
            "it has more than {MAX_ENTITLEMENTS} flags that need a grant"
        ));
    }
    for stage in dockerfile.stages() {
        let from = values.expand(&stage.from.image.value.replace('"', ""))?;
        if from.len() > MAX_NAME {
            return Err(format!("an image's name is longer than {MAX_NAME} bytes"));
        }
        needs.base = stages.get(&from.to_lowercase()).cloned().unwrap_or(from);
        if !needs.images.contains(&needs.base) {
            needs.images.push(needs.base.clone());
        }
        if let Some((_, name)) = &stage.from.as_ {
            stages.insert(name.value.to_lowercase(), needs.base.clone());
        }
        for instruction in stage.instructions {
            needs.add(instruction);
        }
        if target.is_some_and(|target| stages.contains_key(&target.to_lowercase())) {
            return Ok(needs);
        }
    }
    target.map_or(Ok(needs), |target| {
        Err(format!("it has no stage named `{target}`"))
    })
}

/// The parser misses a here-document that starts within a command, as in `RUN cat <<EOF >file`, and
/// takes its lines for instructions. Only those that are no instruction are set aside, so nothing that
/// a builder would obey is lost.
fn without_documents(text: &str) -> String {
    let mut lines = Vec::from_iter(text.split('\n'));
    let first = lines.iter().position(|it| it.contains("<<"));
    for _ in 0..first.map_or(0, |_| MAX_DOCUMENT_LINES) {
        let fault = parse_dockerfile::parse(&lines.join("\n")).err();
        let unknown = fault.filter(|it| it.to_string().starts_with("unknown instruction"));
        let at = unknown.and_then(|it| it.line().checked_sub(1));
        match at
            .filter(|at| Some(*at) > first)
            .and_then(|at| lines.get_mut(at))
        {
            Some(line) => *line = "RUN :",
            None => break,
        }
    }
    lines.join("\n")
}

/// A flag's name and value. Builders take quotes and escapes out of both.
fn pair(flag: &Flag<'_>) -> (String, String) {
    let bare = |text: &str| text.replace(['"', '\'', '\\'], "");
    (
        bare(&flag.name.value),
        bare(flag.value.as_ref().map_or("", |value| &value.value)),
    )
}

/// Every flag of `RUN` that is not known to stay within the build.
fn entitlements(instruction: &Instruction<'_>) -> Vec<String> {
    let is_ordinary = |(name, value): &(String, String)| {
        matches!(
            (&**name, &**value),
            ("mount", _) | ("network", "none" | "default") | ("security", "sandbox")
        )
    };
    match instruction {
        Instruction::Onbuild(trigger) => entitlements(&trigger.instruction),
        Instruction::Run(run) => {
            let others = run
                .options
                .iter()
                .map(pair)
                .filter(|flag| !is_ordinary(flag));
            others
                .map(|(name, value)| format!("RUN --{name}={value}"))
                .collect()
        }
        _ => Vec::new(),
    }
}

impl Needs {
    fn add(&mut self, instruction: &Instruction<'_>) {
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
                    if field(&["type"]).is_none_or(|kind| kind == "bind")
                        && field(&["from"]).is_none() =>
                {
                    self.add_source(field(&["source", "src"]).unwrap_or("."));
                }
                _ => {}
            }
        }
        for source in sources {
            match source {
                Source::Path(path)
                    if !path.value.contains("://") && !path.value.starts_with("git@") =>
                {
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

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "ARG V=\"1\" R\nARG IMAGE=${R:-reg}/img:$V\nFROM ${IMAGE} AS Dev\r\n\
        COPY --chown=1 a.txt \\\n  lib/*.sh /x/\nADD https://h.example/f conf/${V}.d /y/\n\
        RUN --mount=type=bind,source=m,target=/m --mount=type=cache,target=/c --network=host true\n\
        RUN <<EOF\nFROM not-a-stage\nEOF\nFROM dev AS more\nCOPY --from=dev /x /x\nFROM other\n";

    #[test]
    fn a_document_within_a_command_hides_nothing_after_it() {
        let text = "FROM a\nRUN cat <<-EOF >f\n[client]\nssl=OFF \\\nEOF\nCOPY kept /\n";
        let needs = |text| needs(text, &IndexMap::new(), None);
        assert_eq!(needs(text).unwrap().sources, ["kept"]);
        assert!(needs("FROM a\n[client]\n").is_err());
    }

    #[test]
    fn stages_arguments_and_sources_are_followed() {
        let args = IndexMap::from([("V".to_owned(), "2".to_owned())]);
        let found = needs(TEXT, &args, Some("more")).unwrap();
        assert_eq!(found.base, "reg/img:2");
        assert_eq!(found.images, ["reg/img:2"]);
        assert_eq!(found.sources, ["a.txt", "lib/*.sh", "conf", "m"]);
        assert_eq!(found.entitlements, ["RUN --network=host"]);
        assert_eq!(needs(TEXT, &args, None).unwrap().base, "other");
        assert!(
            needs(TEXT, &args, Some("absent"))
                .unwrap_err()
                .contains("`absent`")
        );
    }

    #[test]
    fn a_default_without_a_colon_is_for_an_unset_argument_alone() {
        let text = "ARG UNSET EMPTY=\nFROM ${UNSET-a}${EMPTY-b}${EMPTY+c}${UNSET+d}${EMPTY:-e}\n";
        assert_eq!(needs(text, &IndexMap::new(), None).unwrap().base, "ace");
    }

    #[test]
    fn no_spelling_or_place_hides_an_entitlement() {
        for (text, asked) in [
            (
                "FROM a AS t\nRUN --\"network\"=host true",
                "RUN --network=host",
            ),
            (
                "FROM a AS t\nRUN --net\\work='host' true",
                "RUN --network=host",
            ),
            ("FROM a AS t\nRUN --device=gpu true", "RUN --device=gpu"),
            (
                "FROM a AS t\nRUN --mount=from=b,target=/b true\nFROM a AS b\nRUN --security=insecure true",
                "RUN --security=insecure",
            ),
            (
                "#!/usr/bin/env x\n# syntax=other\nFROM a AS t",
                "# syntax=other",
            ),
        ] {
            assert_eq!(
                needs(text, &IndexMap::new(), Some("t"))
                    .unwrap()
                    .entitlements,
                [asked],
                "{text}"
            );
        }
    }

    #[test]
    fn only_dockers_own_frontend_needs_no_grant() {
        let asks = |syntax: &str| {
            needs(
                &format!("# syntax={syntax}\nFROM a\n"),
                &IndexMap::new(),
                None,
            )
        };
        assert!(
            asks("docker.io/docker/dockerfile:1.7-labs")
                .unwrap()
                .entitlements
                .is_empty()
        );
        assert_eq!(
            asks("docker/dockerfile-x:1").unwrap().entitlements,
            ["# syntax=docker/dockerfile-x:1"]
        );
    }
}
